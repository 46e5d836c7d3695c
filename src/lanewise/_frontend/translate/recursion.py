"""Notices that a function calls itself, and finds the type of its result."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial

from lanewise._frontend.translate.call_stack import NEW, UNIT, Routine, chooses_arrays, emit_routine
from lanewise._frontend.translate.flow import attempt, errors_put_off
from lanewise._frontend.translate.frame import Frame, PathEnds, TooLarge
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Value, Values
from lanewise._language.items import Item, Tuple
from lanewise._language.joins import common, conform, type_key
from lanewise._options import Options
from lanewise._types.scalars import int64, pointer
from lanewise.errors import TypingError

_MAX_ROUNDS = 8
_MAX_COPIES = 6  # of one function within itself, for its arrays in other orders
_SKEW = 64  # bytes after each thread's stack, so that the lanes' frames fall in different sets of the cache


class _CallsItself(Exception):
    """Unwinds to the call that has this instance, to translate it again as a routine."""


@dataclass
class _Active:
    instance: Hashable
    routine: Routine
    result: Item | None  # a model, once some path has returned


class Recursion:
    """The calls that are under way in one translation."""

    def __init__(self, stack_bytes: int) -> None:
        self._stack_bytes = stack_bytes
        self._inlining: set[Hashable] = set()
        self._routines: dict[Hashable, _Active] = {}  # from the outermost in
        self._results: dict[Hashable, Item | None] = {}  # for each instance that is known to call itself

    def enter(self, frame: Frame, options: Options, inline: Callable[[Frame], Item]) -> Item:
        """Translate a call. A recursive one with other types or other arrays gets a copy of the function."""
        variables = frame.variables
        leaves = [leaf for item in variables.values() for leaf in item.leaves()]
        key = frame.instance, frame.enclosing, options, *(leaf for leaf in leaves if leaf.type is pointer)
        arguments = tuple(leaf for leaf in leaves if leaf.type is not pointer)
        if key in self._routines:
            return self._call(frame, self._routines[key], arguments)
        if frame.instance in self._inlining:
            raise _CallsItself(frame.instance)
        if sum(active.instance == frame.instance for active in self._routines.values()) > _MAX_COPIES:
            raise chooses_arrays(frame.source.name)
        if frame.instance not in self._results:
            self._inlining.add(frame.instance)
            try:
                return inline(frame)
            except _CallsItself as signal:
                if signal.args[0] != frame.instance:
                    raise
            finally:
                self._inlining.remove(frame.instance)
        return self._routine(replace(frame, variables=variables), key, arguments, inline)

    def _top(self) -> Value:
        return next(reversed(self._routines.values())).routine.top if self._routines else NEW

    def _call(self, frame: Frame, active: _Active, arguments: Values) -> Item:
        if active.result is None:
            raise PathEnds
        results = tuple(map(frame.build.choice_like, active.result.leaves()))
        active.routine.call(frame.build, self._top(), arguments, results)
        return active.result.rebuilt(iter(results))

    def _routine(
        self, frame: Frame, key: Hashable, arguments: Values, inline: Callable[[Frame], Item]
    ) -> Item:
        """Read the body again until what its calls are taken to return is what it does return."""
        build, name = frame.build, frame.source.name
        stack = build.allocate_once("stack", "local", self._stack_bytes + _SKEW, UNIT, "stack")
        given = Tuple(tuple(frame.variables.values()))
        model = self._results.setdefault(frame.instance, None)
        for _ in range(_MAX_ROUNDS):
            routine, body = Routine(name, stack, tuple(Value(leaf.type) for leaf in arguments)), ir.Block()
            parameters = iter(routine.parameters)
            items = given.rebuilt(
                leaf if leaf.type is pointer else next(parameters) for leaf in given.leaves()
            )
            variables = dict(zip(frame.variables, items.items, strict=True))
            entered = replace(frame, variables=variables, literals=frozenset(), loops=[])
            self._routines[key] = _Active(frame.instance, routine, model)
            outer, build.on_stack = build.on_stack, partial(_on_stack, frame, routine)
            try:
                with errors_put_off(frame.translation) as errors:
                    edge = attempt(entered, body, partial(inline, entered))
            finally:
                del self._routines[key]
                build.on_stack = outer
            build.span = frame.caller
            if edge is None:
                raise errors[0] if errors else self._endless(name)
            widened = common([model, edge.value] if model else [edge.value])
            if model and type_key(widened) == type_key(model):
                if errors:
                    raise errors[0]
                with build.into(body):
                    body.end = ir.Yield(conform(build, edge.value, model).leaves())
                results = emit_routine(build, routine, body, self._top(), arguments, self._stack_bytes)
                return model.rebuilt(iter(results))
            model = widened
            if all(leaf.type is not pointer for leaf in model.leaves()):
                self._results[frame.instance] = model
        raise TooLarge(f"the type that the recursive function `{name}` returns grows with each call")

    def _endless(self, name: str) -> Exception:
        if any(active.result is None for active in self._routines.values()):
            return PathEnds()  # it may return once the function around it is known to
        return TypingError(f"`{name}` never returns: it calls itself on every path", hint="add a base case")


def _on_stack(
    frame: Frame, routine: Routine, key: Hashable, size: int, alignment: int
) -> tuple[Value, Value]:
    if alignment > UNIT:
        raise TypingError(f"a local array in a recursive function can be aligned to at most {UNIT} bytes")
    build = frame.build
    start = build.op("mul", build.cast(routine.frame, int64), UNIT)
    return routine.stack, build.op("add", start, routine.reserve(key, size, alignment))
