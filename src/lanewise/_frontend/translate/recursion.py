"""Makes a subroutine of a function that calls itself, and finds the type of its result."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial

from lanewise._frontend.translate.flow import attempt, errors_put_off
from lanewise._frontend.translate.frame import Frame, PathEnds, TooLarge
from lanewise._frontend.translate.inputs import Inputs
from lanewise._frontend.translate.outlining import outlined
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import Changed
from lanewise._language.constants import ZERO
from lanewise._language.items import Item
from lanewise._language.joins import common, conform, type_key
from lanewise._options import CPU_STACK_BYTES, Options
from lanewise._passes.recursion import UNIT, chooses_arrays
from lanewise._types.scalars import int64, pointer
from lanewise.errors import TypingError

_MAX_ROUNDS = 8
_MAX_COPIES = 6  # of one function within itself, for its arrays in other orders
_SKEW = 64  # bytes after each thread's stack, so that the lanes' frames fall in different sets of the cache


@dataclass(eq=False, repr=False)
class _Round:
    """One reading of the body of a recursive function."""

    instance: Hashable
    result: Item | None  # a model of what its calls are taken to return, once some path has returned
    stack: Value
    label: ir.Label = field(default_factory=ir.Label)
    start: Value = field(default_factory=lambda: Value(int64))  # of a call's local arrays, in the stack
    array_bytes: int = 0
    places: dict[Hashable, int] = field(default_factory=dict)

    def local_array(
        self, build: KernelBuilder, key: Hashable, size: int, alignment: int
    ) -> tuple[Value, Value]:
        """Return the base and the offset of the array that `key` names."""
        if alignment > UNIT:
            raise TypingError(f"a local array in a recursive function can be aligned to at most {UNIT} bytes")
        if key not in self.places:
            self.places[key] = self.array_bytes + -self.array_bytes % alignment
            self.array_bytes = self.places[key] + size
        base = self.stack
        if build.options.check:  # which watches the arrays, but not the rest of each frame
            base = _stack(build, "stack arrays")
        return base, build.op("add", self.start, self.places[key])


def _stack(build: KernelBuilder, key: str) -> Value:
    room = build.options.stack_bytes or CPU_STACK_BYTES
    return build.allocate_once(key, "local", room + _SKEW, UNIT, "stack", stack_bytes=room)


class Recursion:
    """The recursive functions of one translation."""

    def __init__(self) -> None:
        self._rounds: dict[Hashable, _Round] = {}  # those under way
        self._results: dict[Hashable, Item] = {}  # a model of what each instance was last found to return
        # For each parameter that is a pointer, what the first call passed.
        self._origins: dict[Value, Value] = {}

    def call(self, frame: Frame, options: Options, inline: Callable[[Frame], Item]) -> Item:
        """Translate a call. One that passes other arrays than those around it gets a new subroutine."""
        build, inputs = frame.build, Inputs(frame)
        leaves, passed = inputs.items.leaves(), _passed(frame, inputs)
        memory = (self._origins.get(leaf, leaf) for leaf in leaves if leaf.type is pointer)
        key = frame.instance, frame.enclosing, options, *memory
        if (round := self._rounds.get(key)) is None:
            if sum(other.instance == frame.instance for other in self._rounds.values()) > _MAX_COPIES:
                raise chooses_arrays(frame.source.name)
            with build.uncounted():
                round = self._define(frame, key, inputs, passed, inline)
        if round.result is None:
            raise PathEnds
        results = tuple(map(build.choice_like, round.result.leaves()))
        build.emit(ir.Call(round.label, (ZERO, *(leaves[at] for at in passed)), results, frame.caller))
        return round.result.rebuilt(iter(results))

    def _define(
        self, frame: Frame, key: Hashable, inputs: Inputs, passed: list[int], inline: Callable[[Frame], Item]
    ) -> _Round:
        """Read the body again until what its calls are taken to return is what it does return."""
        build, name = frame.build, frame.source.name
        stack = _stack(build, "stack")
        model = self._results.get(frame.instance)
        leaves = list(inputs.items.leaves())
        for at in passed:
            leaves[at] = self._parameter_for(build, leaves[at])
        for _ in range(_MAX_ROUNDS):
            round, body = _Round(frame.instance, model, stack), ir.Block()
            self._rounds[key] = round
            outer, build.on_stack = build.on_stack, partial(round.local_array, build)
            try:
                with (
                    inputs.replaced_by(inputs.items.rebuilt(iter(leaves))) as entered,
                    errors_put_off(frame.translation) as errors,
                ):
                    entered.literals = frozenset()
                    edge = attempt(entered, body, partial(inline, entered))
            finally:
                del self._rounds[key]
                build.on_stack = outer
            build.span = frame.caller
            if edge is None:
                raise errors[0] if errors else self._endless(name)
            earlier = model
            if model and isinstance(edge.value, Changed) and not isinstance(model, Changed):
                earlier = Changed((model, edge.value.parts[1]))  # the change lay behind a recursive call
            widened = common([earlier, edge.value] if earlier else [edge.value])
            if model and type_key(widened) == type_key(model):
                if errors:
                    raise errors[0]
                with build.into(body):
                    body.end = ir.Yield(conform(build, edge.value, model).leaves())
                build.subroutines.append(_subroutine(frame, round, tuple(leaves[at] for at in passed), body))
                return round
            model = widened
            if all(leaf.type is not pointer for leaf in model.leaves()):
                self._results[frame.instance] = model
        raise TooLarge(f"the type that the recursive function `{name}` returns grows with each call")

    def _parameter_for(self, build: KernelBuilder, argument: Value) -> Value:
        parameter = build.choice_like(argument)
        if parameter.type is pointer:
            self._origins[parameter] = self._origins.get(argument, argument)
        return parameter

    def _endless(self, name: str) -> Exception:
        """Return the exception for a function in which no path has returned."""
        if any(round.result is None for round in self._rounds.values()):
            return PathEnds()  # it may return once the function around it is known to
        return TypingError(f"`{name}` never returns: it calls itself on every path", hint="add a base case")


def _passed(frame: Frame, inputs: Inputs) -> list[int]:
    """Return the places of the leaves to pass. A number that is an argument may change with each call."""
    build, argument_leaves = frame.build, sum(len(item.leaves()) for item in frame.variables.values())
    return [
        at
        for at, leaf in enumerate(inputs.items.leaves())
        if (at < argument_leaves and leaf.type is not pointer)
        or not (isinstance(leaf, Constant) or build.is_global(leaf))
    ]


def _subroutine(frame: Frame, round: _Round, parameters: Values, body: ir.Block) -> ir.Subroutine:
    return ir.Subroutine(
        round.label,
        frame.source.name,
        (round.start, *parameters),
        outlined(body, frame.caller),
        frame.source.span(frame.source.node, frame.owner, None),
        recursion=ir.StackUse(round.stack, round.array_bytes),
    )
