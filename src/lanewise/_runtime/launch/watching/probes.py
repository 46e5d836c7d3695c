"""Makes a thread that is being debugged report its line and its variables before each statement."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import partial
from typing import Any, Literal, NamedTuple, cast

from lanewise._frontend.source.liveness import if_chain
from lanewise._frontend.source.rewriting import as_written
from lanewise._frontend.source.syntax import Source
from lanewise._frontend.translate.flow import TypeConflict
from lanewise._frontend.translate.frame import Frame, Observer
from lanewise._frontend.translate.names import dereferenced
from lanewise._ir import nodes as ir
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.failures import Culprit
from lanewise._ir.nodes import Constant, Number, Value, Values
from lanewise._language.bundles import EnumMember, Optional, Pointer, Struct
from lanewise._language.constants import ZERO
from lanewise._language.items import Array, Complex, Item, Matrix, Record, Scalar, Static, Time, Tuple, Vector
from lanewise._runtime.addresses import host_array
from lanewise._runtime.layout import ArrayLayout
from lanewise._types.scalars import boolean, int64, pointer
from lanewise._values.bridge import object_of

_QUERIES: tuple[ir.Quantity, ...] = ("thread", "block", "block_size", "grid_size")


class Position(NamedTuple):
    """What `cuda.threadIdx` and its like are in one thread."""

    threadIdx: tuple[int, ...]
    blockIdx: tuple[int, ...]
    blockDim: tuple[int, ...]
    gridDim: tuple[int, ...]


class Call(NamedTuple):
    """A call that is under way."""

    source: Source
    function: Any
    line: int
    last_line: int  # of the statement, without any suite
    variables: Mapping[str, Any]


class Event(NamedTuple):
    kind: Literal["line", "breakpoint", "end"]
    position: Position
    calls: Callable[[], list[Call]]  # from the kernel in. It works only while the thread waits


class Prober(Observer):
    """A thread starts to report at a `breakpoint`, or from its start if it is the `culprit`."""

    def __init__(self, listen: Callable[[Event], None], culprit: Culprit | None = None) -> None:
        self._listen, self._culprit = listen, culprit

    def _flag(self, frame: Frame) -> ir.Address:
        return ir.Address(frame.build.allocate_once(Prober, "local", 1, 1, "is debugged"), ZERO)

    def starting(self, frame: Frame) -> None:
        build, is_wanted = frame.build, TRUE if self._culprit else FALSE
        build.inlines_all = True  # so that each statement knows its callers
        for quantity, indices in zip(
            _QUERIES[1::-1], self._culprit[:2] if self._culprit else (), strict=False
        ):
            for axis, index in enumerate(indices):
                is_wanted = build.op("and", is_wanted, build.op("eq", build.query(quantity, axis), index))
        build.store(self._flag(frame), is_wanted)

    def reading(self, frame: Frame, statement: ast.stmt) -> None:
        self._report(frame, "line")

    def breaking(self, frame: Frame) -> None:
        if not self._culprit:
            frame.build.store(self._flag(frame), TRUE)
            self._report(frame, "breakpoint")

    def ending(self, frame: Frame) -> None:
        self._report(frame, "end")

    def _report(self, frame: Frame, kind: Any) -> None:
        build = frame.build
        frames = [
            each
            for each in frame.translation.frames
            if each.statement and not each.is_builtin and kind != "end"
        ]
        calls = [
            Call(each.source, each.function, *_lines(cast(ast.stmt, each.statement)), _shown(each))
            for each in frames
        ]

        # After a failed launch, its shared and local memory is gone.
        gone = {each.pointer for each in build.allocations if self._culprit}
        leaves = [leaf for call in calls for item in call.variables.values() for leaf in item.leaves()]
        copied = frozenset(leaf for leaf in leaves if build.root(leaf) in gone)

        def report() -> Values:
            values = [build.query(quantity, axis) for quantity in _QUERIES for axis in range(3)]
            values += (
                build.apply("address", (each,), int64) if each.type is pointer else each for each in leaves
            )
            text = ir.Text(
                ("",) * (len(values) + 1), tuple(values), probe=_Probe(self._listen, kind, calls, copied)
            )
            build.emit(ir.Print(text, build.span))
            return ()

        with build.uncounted():
            build.branch(build.load(self._flag(frame), boolean), report, tuple)


def _lines(statement: ast.stmt) -> tuple[int, int]:
    if isinstance(statement, ast.If):  # which has the tests of its `elif`s too
        return statement.lineno, max(if_chain(statement)[-1].body[0].lineno - 1, statement.lineno)
    body = getattr(statement, "body", None)
    return statement.lineno, max(body[0].lineno - 1 if body else statement.end_lineno or 0, statement.lineno)


def _shown(frame: Frame) -> dict[str, Item]:
    variables, cells = dict(frame.variables), frame.cells
    for inner in frame.translation.frames[frame.translation.frames.index(frame) + 1 :]:
        lent = ((cells[cell], name) for cell, name in inner.borrowed.items() if cell in cells)
        variables.update((own, inner.variables[name]) for own, name in lent if name in inner.variables)
    items = ((as_written(name), dereferenced(frame.build, item)) for name, item in variables.items())
    return {name: item for name, item in items if name.isidentifier() and not isinstance(item, TypeConflict)}


class _Probe:
    def __init__(
        self, listen: Callable[[Event], None], kind: Any, calls: Sequence[Call], copied: Set[Value]
    ) -> None:
        self._listen, self._kind, self._calls, self._copied = listen, kind, calls, copied

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self._kind,)  # for the key of the disk cache, where only the values matter

    def __call__(self, numbers: Sequence[Number]) -> None:
        position = Position(*(tuple(map(int, numbers[at : at + 3])) for at in range(0, 12, 3)))
        self._listen(Event(self._kind, position, partial(self._with_values, numbers[12:])))

    def _with_values(self, numbers: Iterable[Number]) -> list[Call]:
        rest = iter(numbers)

        def value_of(item: Item) -> Any:
            found = _object(item.rebuilt(Constant(leaf.type, next(rest)) for leaf in item.leaves()))
            return found if self._copied.isdisjoint(item.leaves()) else copy.deepcopy(found)

        return [
            call._replace(variables={name: value_of(item) for name, item in call.variables.items()})
            for call in self._calls
        ]


def _object(item: Item) -> Any:
    """Return what stands for an item of constants. An array is a view of the kernel's own memory."""
    if isinstance(item, Record):
        return _object(item.as_array())[()]
    if isinstance(item, Array):
        base, offset, *sizes = (int(cast(Constant, each).value) for each in item.leaves())
        layout = ArrayLayout(
            tuple(sizes[: item.type.ndim]), tuple(sizes[item.type.ndim :]), item.type.dtype.dtype
        )
        return host_array(base + offset, layout, None, item.type.readonly)
    if isinstance(item, Pointer):  # as the array from there on
        return _object(item.memory)[_object(item.parts[1]) :]
    if isinstance(item, Tuple):
        parts = map(_object, item.items)
        return list(parts) if item.named is list else tuple.__new__(item.named or tuple, parts)
    if isinstance(item, Optional):
        return _object(item.parts[1]) if _object(item.parts[0]) else None
    if isinstance(item, Struct):
        return item.struct_type.cls(*map(_object, item.parts))
    return (
        object_of(item)
        if isinstance(item, Scalar | Static | Complex | Time | Vector | Matrix | EnumMember)
        else item
    )
