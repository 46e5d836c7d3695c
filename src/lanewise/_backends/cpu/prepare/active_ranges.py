"""Finds, for each row, the *active range* of positions outside which a region's threads have nothing to do.

The threads past `if i < n` are idle, as are most of those at each level of a tree reduction. Gangs outside
the range are skipped. The search follows the path of an idle thread, and gives up at the first thing that it
would do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.predictions import predict_conditions
from lanewise._backends.cpu.prepare.linear import NOWHERE, Linear, LinearForms
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._limits import LIMITS
from lanewise._passes.algebra import Algebra
from lanewise._types.scalars import int64


class _Range(NamedTuple):
    low: Value
    high: Value  # excluded


_ALL = _Range(Constant(int64, 0), Constant(int64, NOWHERE))
_NONE = _Range(_ALL.high, _ALL.low)
# How the search goes on after a block: under each label for a break to it, and under None for a yield.
_Continuations: TypeAlias = Mapping[ir.Label | None, Callable[[Values], _Range]]


def add_active_ranges(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    if not function.in_lockstep:  # even a thread that does nothing must note where it waits
        return function
    subroutines, regions = walk.subroutines(function.body), []
    for region in function.regions:
        general = subroutines[region.body]
        search = _Search(function, assumptions, geometry, general.body)
        active = search.rest(general.body, 0, {None: lambda _: _NONE})
        if active != _ALL:
            region = replace(region, active_range=(label := ir.Label()))
            body = ir.Block(search.forms.row.block.statements, ir.Yield(tuple(active)))
            subroutines[label] = replace(general, label=label, name=f"{general.name} active range", body=body)
        regions.append(region)
    return replace(function, body=ir.Block(list(subroutines.values())), regions=tuple(regions))


class _Search(Algebra):
    """Follows the paths through a region. It copies their operations only so that it can find their forms."""

    def __init__(
        self, function: ir.Function, assumptions: Assumptions, geometry: Geometry, body: ir.Block
    ) -> None:
        super().__init__(function)
        self.forms = LinearForms(function, assumptions, geometry, self.definitions)
        self.row = self.forms.row
        self.predictions = predict_conditions(body)
        self.reloaded: dict[ir.Slot, Value] = {}
        self.steps = LIMITS.active_range_branches

    def rest(self, block: ir.Block, start: int, onward: _Continuations) -> _Range:
        """Return the positions that may do something from this statement of a block on."""
        for index in range(start, len(block.statements)):
            each = block.statements[index]
            if isinstance(each, ir.If | ir.Loop | ir.Scope):
                return self._construct(each, partial(self._after, block, index, onward), onward)
            if isinstance(each, ir.Operation | ir.Query | ir.Reload):
                self.statement(each)
                self.forms.note(each, self.value(each.result))
                if isinstance(each, ir.Reload):
                    self.reloaded[each.slot] = self.value(each.result)
            elif not self._is_no_work(each):
                return _ALL
        if isinstance(block.end, ir.Exit):
            return _NONE
        way = block.end.label if isinstance(block.end, ir.Break) else None
        return onward[way](self.mapped(block.end.values))

    def _is_no_work(self, statement: ir.Statement) -> bool:
        """The first gang suspends the team, and makes its spills. Another spill may change nothing."""
        if isinstance(statement, ir.Spill):
            return statement.slot.owner == "team" or self.reloaded.get(statement.slot) is self.value(
                statement.value
            )
        return isinstance(statement, ir.Suspend)

    def _after(self, block: ir.Block, index: int, onward: _Continuations, values: Values) -> _Range:
        self.bind(walk.results(block.statements[index]), values)
        return self.rest(block, index + 1, onward)

    def _construct(
        self, old: ir.If | ir.Loop | ir.Scope, after: Callable[[Values], _Range], onward: _Continuations
    ) -> _Range:
        self.steps -= 1
        if self.steps < 0:
            return _ALL
        if isinstance(old, ir.Loop):
            self.bind(old.carried, self.mapped(old.initial))
            return self.rest(old.body, 0, {**onward, old.label: after, None: lambda _: _ALL})
        if isinstance(old, ir.Scope):
            return self.rest(old.body, 0, {**onward, old.label: after, None: after})
        condition, onward, op = self.value(old.condition), {**onward, None: after}, self.row.op
        if (fixed := self.forms.copied(condition)) is not None:
            first, second = (self.rest(arm, 0, onward) for arm in walk.blocks(old))
            return _Range(*(op("select", fixed, *pair) for pair in zip(first, second, strict=True)))
        predicted = self.predictions.get(old.condition, True)
        busy = _ALL
        for low, high in self._limits(condition, predicted):
            busy = _Range(op("max", busy.low, low), op("min", busy.high, high))
        idle = _ALL if busy == _ALL else self.rest(old.else_block if predicted else old.then_block, 0, onward)
        if idle in (_ALL, _NONE):
            return busy if idle == _NONE else idle
        return _Range(op("min", busy.low, idle.low), op("max", busy.high, idle.high))

    def _limits(self, condition: Value, outcome: bool) -> Iterator[_Range]:
        """Yield ranges outside each of which a condition cannot have this outcome."""
        forms, op, pending = self.forms, self.row.op, [(condition, outcome)]
        for condition, outcome in pending:
            operation = self.definitions.get(condition)
            name, operands = (operation.name, operation.operands) if operation else ("", ())
            if (fixed := forms.copied(condition)) is not None:
                yield _Range(_ALL.low, op("select", fixed if outcome else op("not", fixed), _ALL.high, 0))
            elif name in ("not", "and" if outcome else "or") and len(pending) < LIMITS.active_range_branches:
                pending += [(each, outcome != (name == "not")) for each in operands]
            elif name in ("lt", "le", "eq" if outcome else "ne"):
                left, right = map(forms.exact, operands if outcome else operands[::-1])
                if left and right:
                    gap = forms.constant(int(name == ("lt" if outcome else "le")))
                    yield self._at_least_zero(forms.difference(right, forms.sum(left, gap)))
                if left and right and name in ("eq", "ne"):
                    yield self._at_least_zero(forms.difference(left, right))

    def _at_least_zero(self, margin: Linear) -> _Range:
        """Return the positions at which `margin >= 0` is possible.

        The form is trusted only if its conditions hold at both ends of the row, and so all along it.
        """
        op, axis, stride, is_exact = self.row.op, self.forms.geometry.axis, margin.stride, TRUE
        if not stride:
            return _ALL
        for each in margin.conditions:
            position = self.row.query("first" if each.stride > 0 else "last", axis)
            is_exact = op(
                "and",
                is_exact,
                op("le", 0, op("add", op("mul", position, self.forms.slope(each)), each.rest)),
            )
        edge = op("floordiv", margin.high, op("mul", margin.factor, abs(stride)))
        found = _Range(op("neg", edge), _ALL.high) if stride > 0 else _Range(_ALL.low, op("add", edge, 1))
        return _Range(*(op("select", is_exact, *pair) for pair in zip(found, _ALL, strict=True)))
