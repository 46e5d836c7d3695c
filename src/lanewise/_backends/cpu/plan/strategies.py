"""Chooses how to run divergent code: under a mask, with no mask at first, or lane by lane as scalar code.

A gang pays for all its lanes, however few are on, and for a gather it pays more than scalar code would. So
sparse code that gathers is written both ways, and the count of the lanes that are on chooses between them.
Costs are rough counts of cycles.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise._analysis.loops import Counter, counter_of
from lanewise._backends.cpu.plan.plan import Plan
from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._limits import LIMITS

_NEED_THE_GANG = (ir.Warp, ir.Suspend, ir.Spill, ir.Reload, ir.Call, ir.Fence)
_SLOW = frozenset({"div", "sqrt", "floordiv", "mod"})
_TRIPS = 6  # that an inner loop is taken to make
_MISPREDICTED = 14


class _Cost(NamedTuple):
    gang: float = 0
    lane: float = 0  # of one lane as scalar code
    is_scattered: bool = False

    def plus(self, other: _Cost, times: float = 1) -> _Cost:
        return _Cost(
            self.gang + other.gang * times,
            self.lane + other.lane * times,
            self.is_scattered or other.is_scattered,
        )


class Strategies:
    def __init__(self, plan: Plan, shapes: Shapes, is_usual: bool) -> None:
        self.plan, self.shapes, self.lanes = plan, shapes, shapes.rules.lanes
        self.is_wanted = is_usual and plan.has_shortcuts and self.lanes > 1
        self.registers = max(self.lanes * 4 / plan.target.register_bytes, 1)

    def side_by_side(self, loop: ir.Loop) -> Counter | None:
        """Return the counter of a loop whose lanes count side by side, and so part only on its last trip."""
        counter = counter_of(loop) if self.is_wanted and loop in self.shapes.divergent else None
        if (
            counter is None
            or not self.shapes[counter.stop].is_uniform
            or not self.shapes[counter.value].is_exact
        ):
            return None
        inside = list(walk.statements(loop.body))
        labels = {each.label for each in inside if isinstance(each, ir.Scope)}
        leaving = [
            block
            for block in walk.all_blocks(loop.body)
            if not isinstance(block.end, ir.Yield) and not walk.has_raised(block)
            if not (isinstance(block.end, ir.Break) and block.end.label in labels)
        ]
        is_plain = len(leaving) == 1 and not any(isinstance(each, ir.Loop) for each in inside)
        return counter if is_plain and len(inside) <= LIMITS.copied_statements else None

    def fewest_in_loop(self, loop: ir.Loop) -> int:
        """Return the fewest lanes for which a trip of a divergent loop is better made by the gang, or 0."""
        return self._fewest(loop.body, _Cost(2 + self.registers, 1 + 6 * self._chases_pointers(loop)))

    def fewest_in_arm(self, arm: ir.Block) -> int:
        """Likewise for an arm of a divergent branch. Loops in it see to themselves."""
        if not self.is_wanted or any(isinstance(each, ir.Loop) for each in walk.statements(arm)):
            return 0
        return self._fewest(arm, _Cost(-_MISPREDICTED, 3))

    def _fewest(self, block: ir.Block, overhead: _Cost) -> int:
        inside = list(walk.statements(block)) if self.is_wanted else []
        if not 0 < len(inside) <= LIMITS.copied_statements or any(map(self._needs_the_gang, inside)):
            return 0
        cost = self._block(block).plus(overhead)
        fewest = min(int(cost.gang / cost.lane), self.lanes)
        return fewest if cost.is_scattered and fewest >= LIMITS.fewest_scalar_lanes else 0

    def _needs_the_gang(self, statement: ir.Statement) -> bool:
        """Threads that rely on running in step must store to shared memory together."""
        if self.plan.geometry.in_step and isinstance(statement, ir.Store | ir.Atomic):
            return statement.address.base in self.plan.arena.offsets or isinstance(
                statement.address.base, ir.Constant
            )
        return isinstance(statement, _NEED_THE_GANG)

    def _chases_pointers(self, loop: ir.Loop) -> bool:
        """Say whether each trip waits for a load of the last one. A gang waits once for all its lanes."""
        inside = list(walk.statements(loop.body))
        needs = walk.sources(ir.Block([loop])) | {
            each.result: list(each.operands) for each in inside if isinstance(each, ir.Operation)
        }
        loads = [each for each in inside if isinstance(each, ir.Load)]
        steering = walk.closure((each.address.offset for each in loads), needs).intersection(loop.carried)
        return not walk.closure(steering, needs).isdisjoint(value for each in loads for value in each.results)

    def _block(self, block: ir.Block) -> _Cost:
        total = _Cost()
        for statement in block.statements:
            total = total.plus(self._statement(statement))
        return total

    def _statement(self, statement: ir.Statement) -> _Cost:
        shapes, registers, parts = self.shapes, self.registers, statement in self.shapes.divergent
        match statement:
            case ir.Operation(name, operands, result):
                cycles = 4 if name in _SLOW and not isinstance(operands[-1], ir.Constant) else 0.3
                wide = registers * max(operands[-1].type.bitwidth / 32, 1) * 1.3
                return _Cost(cycles * (wide if shapes[result].stride is None else 1), cycles)
            case ir.Load() | ir.Store() | ir.Atomic():
                count, stride = len(walk.moved(statement)), shapes[statement.address.offset].stride
                if (
                    stride is not None
                    and abs(stride) <= 8 * count * LIMITS.sparseness
                    and not isinstance(statement, ir.Atomic)
                ):
                    return _Cost(count * registers, count * 0.5)
                if isinstance(statement, ir.Load):
                    return _Cost(4 + self.lanes * (0.5 + 0.6 * count), count * 0.5, True)
                return _Cost(_MISPREDICTED + self.lanes / 2, count * 0.5, True)
            case ir.Check():
                return _Cost(
                    0.5 if shapes[statement.condition].stride is not None else 1 + registers / 2, 0.3
                )
            case ir.If(_, then, otherwise):
                is_exit = not (isinstance(then.end, ir.Yield) and isinstance(otherwise.end, ir.Yield))
                arms = self._block(then).plus(self._block(otherwise))
                if not parts:
                    return _Cost(0.5, 0.5).plus(arms, 0.5)
                return _Cost(
                    2 + 2 * registers + arms.gang,
                    0.5 + 4 * (not is_exit) + arms.lane / (2 - is_exit),
                    arms.is_scattered,
                )
            case ir.Loop():
                body = self._block(statement.body)
                return _Cost(
                    body.gang * _TRIPS * (1 + parts),
                    body.lane * _TRIPS + _MISPREDICTED * parts,
                    body.is_scattered,
                )
            case ir.Scope():
                return self._block(statement.body)
        return _Cost()
