"""Finds the *tallies*: arrays that a kernel only updates atomically, such as a histogram.

A GPU fixes no order for atomics. So if no thread uses what they return, or reads the array in any other way,
each core can update a private copy with plain stores, and merge that into the array when it has finished.
An array with several kinds of atomic, each on elements of its own, has a copy for each kind.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Term
from lanewise._limits import LIMITS
from lanewise._types.scalars import ScalarType, float64, int64

COPY_LANES = 16  # in which a copy is filled and searched
_ROW_BYTES = 32
_TRIPS = 16  # that a loop is taken to make
Kind: TypeAlias = tuple[Value, ir.AtomicName, ScalarType]  # an array, and what an atomic does to it


class Tally(NamedTuple):
    number: int
    array: ir.ArrayParameter
    name: ir.AtomicName
    type: ScalarType
    updates: int  # that one thread makes, at a guess
    # In a kernel that strides over its grid, the other arrays, whose sizes say more than the threads do.
    inputs: tuple[ir.ArrayParameter, ...] = ()

    @property
    def vector_bytes(self) -> int:
        return COPY_LANES * self.type.itemsize

    def copy_bytes(self, build: Builder, parameter: Callable[[int], Term]) -> Term:
        """Return the bytes from the first element to the end of the last, rounded up to whole vectors."""
        size = Term(build, constant(int64, self.array.itemsize))
        for extent, stride in zip(self.array.shape, self.array.strides, strict=True):
            size += (parameter(extent) - 1) * parameter(stride)
        return (size + (self.vector_bytes - 1)) & -self.vector_bytes

    def is_worth_copying(self, parameter: Callable[[int], Term], threads: Term, cores: Term) -> Term:
        """A copy must be small, and worth the time to clear and search it. Otherwise the core uses locks.

        `parameter` reads an int64 of the launch, and the counts of its threads and of cores are float64.
        """
        size, updates = self.copy_bytes(threads.build, parameter), threads * self.updates
        for array in self.inputs:
            elements = math.prod(
                (parameter(each).cast(float64) for each in array.shape), start=threads.like(1)
            )
            updates = updates.apply("max", elements * max(self.updates // _TRIPS, 1))
        most = updates / cores * (2 * self.type.itemsize)
        pays = (size > 0) & (size <= LIMITS.tally_bytes) & (size.cast(float64) <= most + self.vector_bytes)
        for extent, stride in zip(self.array.shape, self.array.strides, strict=True):
            pays &= (parameter(extent) > 0) & (parameter(stride) >= 0)
        # A copy is searched in steps from its start, which would cut in two the elements at odd offsets.
        return pays & (parameter(self.array.pointer) & self.type.itemsize - 1).equals(0)


def neutral(name: ir.AtomicName, type: ScalarType) -> Constant | None:
    """Return the operand with which an atomic changes nothing, if its operands can be combined beforehand."""
    if not (type.is_integer or (type.is_float and type.bitwidth >= 32)):
        return None
    least, greatest = (-math.inf, math.inf) if type.is_float else (type.minval, type.maxval)
    missing = (
        {"nanmin": math.nan, "nanmax": math.nan} if type.is_float else {"nanmin": greatest, "nanmax": least}
    )
    numbers = {
        "add": -0.0 if type.is_float else 0,
        "or": 0,
        "xor": 0,
        "and": -1,
        "min": greatest,
        "max": least,
        **missing,
    }
    return constant(type, numbers[name]) if name in numbers else None


def kind_of(atomic: ir.Atomic) -> Kind:
    return atomic.address.base, atomic.name, atomic.result.type


def find_tallies(function: ir.Function, assumptions: Assumptions) -> dict[Kind, Tally]:
    statements = list(walk.statements(function.body))
    atomics = [each for each in statements if isinstance(each, ir.Atomic)]
    # After a fence or a wait, an atomic may be a signal that someone is waiting for.
    signals = any(
        isinstance(each, ir.Fence) or (isinstance(each, ir.Suspend) and each.reason in ("pause", "grid"))
        for each in statements
    )
    if not atomics or signals or not assumptions.disjoint:
        return {}
    # A kernel cannot reach memory through an address that it has turned into an integer.
    reaching = (
        each for each in statements if not (isinstance(each, ir.Operation) and each.name == "address")
    )
    used, otherwise = walk.used_values(function.body), walk.read_by_others(reaching, ir.Atomic)
    in_loops = {
        inner for each in statements if isinstance(each, ir.Loop) for inner in walk.statements(each.body)
    }
    by_base = defaultdict[Value, list[ir.Atomic]](list)
    for atomic in atomics:
        by_base[atomic.address.base].append(atomic)
    strides = walk.asks_for(statements, "grid_size")
    operations = {each.result: each for each in statements if isinstance(each, ir.Operation)}
    tallies: dict[Kind, Tally] = {}
    for array in function.arrays:
        base = function.parameters[array.pointer]
        own, kinds = by_base[base], dict.fromkeys(map(kind_of, by_base[base]))
        if base in otherwise or any(each.result in used or not neutral(*kind_of(each)[1:]) for each in own):
            continue
        # The merges into an exclusive array write whole vectors, which could undo another kind's atomics.
        if len(kinds) > 1 and (array.pointer in assumptions.exclusive or not _are_apart(own, operations)):
            continue
        inputs = tuple(each for each in function.arrays if strides and each is not array)
        for kind in kinds:
            updates = sum(_TRIPS if each in in_loops else 1 for each in own if kind_of(each) == kind)
            # The interior is a second copy of the same atomics.
            tallies[kind] = Tally(len(tallies), array, *kind[1:], max(updates // 2, 1), inputs)
    return tallies


def _are_apart(atomics: list[ir.Atomic], operations: Mapping[Value, ir.Operation]) -> bool:
    """Say whether no byte has atomics of two kinds, as with `stats[0]` and `stats[1]`, or two columns."""
    period, starts = 0, []
    for each in atomics:
        offset, made = each.address.offset, operations.get(each.address.offset)
        if made and made.name == "mul" and isinstance(factor := made.operands[1], Constant):
            period, offset = math.gcd(period, int(factor.value)), Constant(int64, 0)
        if not isinstance(offset, Constant):
            return False
        starts.append(int(offset.value) + each.address.displacement)
    owners: dict[int, Kind] = {}
    return all(
        owners.setdefault(at % period if period else at, kind_of(each)) == kind_of(each)
        for each, start in zip(atomics, starts, strict=True)
        for at in range(start, start + each.result.type.itemsize)
    )


def find_tally_rows(body: ir.Block, tallies: Mapping[Kind, Tally]) -> dict[ir.Atomic, list[ir.Atomic]]:
    """Find the atomic adds to adjacent elements of a tally, which one vector addition can make for a thread.

    The last add of such a row is mapped to all of them, from the lowest address up. The others are mapped to
    an empty list.
    """
    rows: dict[ir.Atomic, list[ir.Atomic]] = {}
    for block in walk.all_blocks(body) if tallies else ():
        open_rows: dict[tuple[Value, Value], list[ir.Atomic]] = {}
        for each in block.statements:
            if not isinstance(each, ir.Operation | ir.Query | ir.Load | ir.Check | ir.Atomic):
                open_rows.clear()
            if not (isinstance(each, ir.Atomic) and each.name == "add" and kind_of(each) in tallies):
                continue
            row = open_rows.get(key := (each.address.base, each.address.offset), [])
            size = each.result.type.itemsize
            if (
                not row
                or kind_of(each) != kind_of(row[-1])
                or each.address.displacement != row[-1].address.displacement + size
                or len(row) * size >= _ROW_BYTES
            ):
                row = []
            if row:
                rows[row[-1]], rows[each] = [], [*row, each]
            open_rows[key] = [*row, each]
    return rows
