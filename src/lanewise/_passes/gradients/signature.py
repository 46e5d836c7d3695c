"""The parameters that a derived kernel takes after those of the user's, and the memory of its shadows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.terms import Term
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.gradients.marks import erase_marks
from lanewise._types.scalars import ScalarType, float32, int64, integer_type, pointer

# Each of these is an array of words of 8 bytes. `tapes.py` says what they hold.
TABLES = "records", "scratch", "places", "counts"
_STATIC_SHARED_BYTES = 48 * 1024
_ALIGNMENT = 16


def summed_type(type: ScalarType) -> ScalarType:
    """Return the type of a float's adjoint. In 16 bits, a sum of ones would stop growing at 256 or 2,048."""
    return float32 if type.is_float and type.itemsize == 2 else type


def untyped_memories(function: ir.Function) -> set[Value]:
    """Return those in which an integer may overwrite a float, and so must clear its shadow."""
    return {each.pointer for each in function.allocations if each.size is None}


class DerivedKernel(NamedTuple):
    """A kernel whose parameters are the user's, then those that `further_numbers` lists."""

    function: ir.Function
    shadowed: tuple[tuple[int, bool], ...]  # for each shadow, the number of its array and whether it is wide
    moved_bytes: int  # of shared shadows that have had to become dynamic
    dynamic_scale: int  # the bytes of shadow for each byte of dynamic shared memory
    block_private: tuple[int, ...] = ()  # as in `Assumptions`

    def shared_bytes(self, given: int) -> int:
        """Return the dynamic shared memory to launch with, if the user's launch has `given` bytes."""
        return (given + -given % _ALIGNMENT) * (1 + self.dynamic_scale) + self.moved_bytes


def further_numbers(
    shadows: Iterable[Sequence[int]],
    tables: Iterable[tuple[int, int]],
    first_block: int,
    grid: Sequence[int],
    shared_bytes: int,
) -> list[int]:
    """Each shadow has its address, and its strides if it is wide. Each table has its address and bytes."""
    arrays = (number for address, size in tables for number in (address, size // 8, 8))
    return [*itertools.chain(*shadows), *arrays, first_block, *grid, shared_bytes]


class Extension:
    """Adds to a kernel's parameters and allocations.

    A shadow has the layout of its memory. If this `widens`, a memory with floats of 16 bits has a *wide*
    shadow, in which every offset is doubled and those floats have 32 bits. An array's other floats stay in
    its plain shadow, since another view of it may hold only them.
    """

    def __init__(self, function: ir.Function, active: Container[Value] = (), widens: bool = False) -> None:
        self.function = function
        self.parameters, self.arrays = list(function.parameters), list(function.arrays)
        self.shadows: dict[Value, Value] = {}
        self.wide_shadows: dict[Value, Value] = {}
        self.shadowed: list[tuple[int, bool]] = []
        widths = _widths(function.body) if widens else {}
        for number, array in enumerate(function.arrays):
            if (root := self.parameters[array.pointer]) in active:
                for is_wide in sorted(widths.get(root, [False])):
                    self.shadowed.append((number, is_wide))
                    (self.wide_shadows if is_wide else self.shadows)[root] = self._shadow(array, is_wide)
        self.tables = {name: self._table(name) for name in TABLES}
        self.first_block, *self.grid, self.shared_bytes = (self._parameter(int64) for _ in range(5))
        self.own_shadows: list[ir.Allocation] = []
        for each in function.allocations:
            if each.pointer in active:
                shadow = replace(each, pointer=Value(pointer), name=f"gradient of {each.name}")
                # A stack only passes values on, and the back end sets its size.
                if is_wide := any(widths.get(each.pointer, ())) and not each.stack_bytes:
                    size, alignment = each.size and 2 * each.size, max(each.alignment, 4)
                    shadow = replace(shadow, size=size, alignment=alignment, strides=None)
                self.own_shadows.append(shadow)
                (self.wide_shadows if is_wide else self.shadows)[each.pointer] = shadow.pointer
        self.allocations = [*function.allocations, *self.own_shadows]

    def shadows_of(self, roots: Iterable[Value]) -> list[Value]:
        return [each[root] for root in roots for each in (self.shadows, self.wide_shadows) if root in each]

    def _shadow(self, array: ir.ArrayParameter, is_wide: bool) -> Value:
        start = len(self.parameters)
        array = replace(array, name=f"gradient of {array.name}", pointer=start)
        self._parameter(pointer)
        if is_wide:
            self.parameters += (Value(int64) for _ in array.strides)
            strides = tuple(range(start + 1, len(self.parameters)))
            array = replace(array, strides=strides, itemsize=2 * array.itemsize)
        self.arrays.append(array)
        return self.parameters[start]

    def _scale(self, allocation: ir.Allocation) -> int:
        return 2 if allocation.pointer in self.wide_shadows.values() else 1

    def _parameter(self, type: ScalarType) -> Value:
        self.parameters.append(Value(type))
        return self.parameters[-1]

    def _table(self, name: str) -> Value:
        start = len(self.parameters)
        self.arrays.append(ir.ArrayParameter(name, start, (start + 1,), (start + 2,), 8))
        self.parameters += map(Value, (pointer, int64, int64))
        return self.parameters[start]

    def cleared(self, memories: Container[Value]) -> list[ir.Statement]:
        """Return statements that fill those of these that are allocations with zeros."""
        build, chosen = Builder(), [each for each in self.allocations if each.pointer in memories]
        for each in chosen:
            self._clear(build, each)
        if any(each.space == "shared" for each in chosen):
            build.emit(ir.Barrier("block", self.function.span))
        return build.block.statements

    def _clear(self, build: Builder, allocation: ir.Allocation) -> None:
        build.span = allocation.span
        word = integer_type(8 * math.gcd(4, allocation.size or 0, allocation.alignment), signed=False)
        size = constant(int64, allocation.size or 0)
        end = Term(build, build.query("stack_bytes") if allocation.stack_bytes else size)
        if allocation.size is None:
            end = Term(build, self.shared_bytes) * self._scale(allocation) & -word.itemsize
        rank, threads = (
            rank_and_count(build, "thread") if allocation.space == "shared" else (end.like(0), end.like(1))
        )
        stride = threads * word.itemsize

        def step(at: Value) -> Values:
            build.store(ir.Address(allocation.pointer, at), constant(word, 0))
            return (build.op("add", at, stride.value),)

        build.loop_while(((rank * word.itemsize).value,), lambda at: build.op("lt", at, end.value), step)

    def with_body(self, body: ir.Block) -> ir.Function:
        parameters, arrays, allocations = tuple(self.parameters), tuple(self.arrays), tuple(self.allocations)
        return replace(
            self.function, parameters=parameters, arrays=arrays, allocations=allocations, body=body
        )

    def finished(self, function: ir.Function, suffix: str) -> DerivedKernel:
        """A GPU allows little static shared memory, so shadows that would pass that go after the dynamic."""
        function = remove_dead_code(erase_marks(function), Assumptions())
        shared = {each.pointer: each for each in function.allocations if each.space == "shared"}
        shadows = [shared[each.pointer] for each in self.own_shadows if each.pointer in shared]
        overflows = sum((each.size or 0) + each.alignment for each in shared.values()) > _STATIC_SHARED_BYTES
        moved = sorted(
            (each for each in shadows if overflows or each.size is None), key=lambda each: each.size is None
        )
        sizes = [(each.size or 0) + -(each.size or 0) % _ALIGNMENT for each in moved]
        starts = dict(
            zip((each.pointer for each in moved), itertools.accumulate(sizes, initial=0), strict=False)
        )
        allocations = tuple(
            replace(each, size=None, alignment=_ALIGNMENT) if each.pointer in starts else each
            for each in function.allocations
        )
        function = replace(function, name=f"{function.name}_{suffix}", allocations=allocations)
        scale = sum(self._scale(each) for each in moved if each.size is None)
        return DerivedKernel(
            _Mover(function, starts, self.shared_bytes).run(), tuple(self.shadowed), sum(sizes), scale
        )


def _widths(body: ir.Block) -> dict[Value, set[bool]]:
    """Say of each memory whether the floats in it need a wide shadow, a plain one, or both."""
    found: dict[Value, set[bool]] = {}
    for each in walk.statements(body):
        if isinstance(each, ir.Load | ir.Store | ir.Atomic) and (type := walk.moved(each)[0].type).is_float:
            found.setdefault(each.address.base, set()).add(summed_type(type) is not type)
    return found


def rank_and_count(build: Builder, unit: Literal["thread", "block"]) -> tuple[Term, Term]:
    """Return the number of the thread in its block, or of the block in the grid, and how many there are."""
    x, y, z = (Term(build, build.query(unit, axis)) for axis in range(3))
    size: ir.Quantity = "block_size" if unit == "thread" else "grid_size"
    width, height, depth = (Term(build, build.query(size, axis)) for axis in range(3))
    return x + width * (y + height * z), width * height * depth


class _Mover(Rewriter):
    def __init__(self, function: ir.Function, starts: Mapping[Value, int], shared_bytes: Value) -> None:
        super().__init__(function)
        self.starts, self.shared_bytes = starts, shared_bytes

    def query(self, quantity: ir.Quantity, axis: int = 0) -> Value:
        return self.shared_bytes if quantity == "shared_bytes" else super().query(quantity, axis)

    def address(self, old: ir.Address) -> ir.Address:
        if old.base not in self.starts:
            return super().address(old)
        after = (Term(self, self.shared_bytes) + (_ALIGNMENT - 1) & -_ALIGNMENT) + self.starts[old.base]
        return replace(old, offset=(after + Term(self, self.value(old.offset))).value)
