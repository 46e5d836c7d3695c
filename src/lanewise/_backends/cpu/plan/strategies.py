"""Chooses how to run divergent code: under a mask, with no mask at first, or lane by lane as scalar code.

A gang pays for all its lanes, however few are on, and a gather costs it more than scalar loads would. So
divergent code with gathers is written both ways, and the count of the lanes that are on chooses between them
at run time. Costs are rough counts of cycles.
"""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from lanewise._analysis.loops import Counter, counter_of, has_one_exit
from lanewise._backends.cpu.plan.access_patterns import AccessPatterns
from lanewise._backends.cpu.plan.plan import Plan
from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._backends.cpu.plan.sweeps import Sweep, find_sweep, separate_arrays
from lanewise._backends.cpu.plan.tallies import kind_of
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._limits import LIMITS

_NEED_THE_GANG = (ir.Warp, ir.Barrier, ir.Suspend, ir.Spill, ir.Reload, ir.Call, ir.Fence, ir.Instruction)
_SLOW = frozenset({"div", "sqrt", "floordiv", "mod"})
_TRIPS = 6  # that an inner loop is taken to make
_MISPREDICTED = 14  # cycles that a mispredicted jump costs


class _Cost(NamedTuple):
    gang: float = 0  # of the whole gang as vector code
    lane: float = 0  # of one lane as scalar code
    is_scattered: bool = False  # whether the code gathers, scatters or divides integers

    def plus(self, other: _Cost, times: float = 1) -> _Cost:
        return _Cost(
            self.gang + other.gang * times,
            self.lane + other.lane * times,
            self.is_scattered or other.is_scattered,
        )


def side_by_side_counter(loop: ir.Loop, shapes: Shapes) -> Counter | None:
    """Return the counter of a loop whose lanes count side by side, and diverge only at its end."""
    counter = counter_of(loop) if loop in shapes.divergent else None
    if counter is None or not shapes[counter.stop].is_uniform or not shapes[counter.value].is_exact:
        return None
    inside = list(walk.statements(loop.body))
    is_plain = has_one_exit(loop) and not any(isinstance(each, ir.Loop) for each in inside)
    return counter if is_plain and len(inside) <= LIMITS.copied_statements else None


class Strategies:
    def __init__(self, plan: Plan, shapes: Shapes, patterns: AccessPatterns, is_usual: bool) -> None:
        self.patterns = patterns
        self.plan, self.shapes, self.lanes = plan, shapes, shapes.rules.lanes
        self.has_fast_paths = is_usual and plan.has_fast_paths
        self.is_wanted = self.has_fast_paths and self.lanes > 1
        self.registers = max(self.lanes * 4 / plan.target.register_bytes, 1)

    def side_by_side(self, loop: ir.Loop) -> Counter | None:
        """Return the counter of a loop that is to make its first trips with no mask."""
        return side_by_side_counter(loop, self.shapes) if self.is_wanted else None

    def sweep(self, loop: ir.Loop) -> Sweep | None:
        """Return a loop as a sweep, if one lane is running it alone, or if a gang would have to scatter."""
        stores = (each for each in walk.statements(loop.body) if isinstance(each, ir.Store))
        if not self.has_fast_paths or (self.lanes > 1 and all(map(self._is_dense, stores))):
            return None
        arrays = separate_arrays(self.plan.function, self.plan.assumptions)
        return find_sweep(loop, arrays, self.shapes.rules, 2 * self.plan.target.register_bytes)

    def has_whole_copy(self, arm: ir.Block) -> bool:
        """Say whether an arm is worth a copy with no mask, for the gangs in which every lane takes it."""
        if not self.is_wanted or self.plan.geometry.one_gang:
            return False
        inside = list(islice(walk.statements(arm), LIMITS.whole_arm_statements + 1))
        return len(inside) <= LIMITS.whole_arm_statements and any(
            isinstance(each, ir.Access) for each in inside
        )

    def is_monotonic(self, test: ir.Operation) -> bool:
        """Say whether a test can hold in all the lanes, and does so if it holds in the first and the last."""
        shapes, seen = [self.shapes[each] for each in test.operands], self.shapes.rules.ranges.seen.get(test)
        if not (test.name in ("lt", "le") and seen and all(each.is_exact for each in shapes)):
            return False
        (left, right), type = seen, test.operands[0].type
        span = abs(shapes[0].known_stride - shapes[1].known_stride) * (self.lanes - 1)
        return right.high - left.low >= span + (test.name == "lt") and all(
            interval.fits(type, margin=abs(shape.known_stride) * self.lanes)
            for interval, shape in zip(seen, shapes, strict=True)
        )

    def picks_one_lane(self, test: ir.Operation) -> bool:
        """Say whether a test is like `t == 0`, which holds in one lane at most."""
        shapes = [self.shapes[each] for each in test.operands]
        return (
            test.name == "eq"
            and all(each.is_exact for each in shapes)
            and shapes[0].stride != shapes[1].stride
        )

    def suits_one_lane(self, arm: ir.Block) -> bool:
        """Say whether such a lane would be quicker by itself, with no masks on its accesses."""
        inside = list(islice(walk.statements(arm), LIMITS.copied_statements + 1)) if self.is_wanted else []
        is_masked = any(
            isinstance(each, ir.Access) and self.shapes[each.address.offset].stride != 0 for each in inside
        )
        return is_masked and self._can_be_scalar(inside)

    def is_uneven(self, loop: ir.Loop) -> bool:
        """Say whether lanes may leave a loop many trips apart, as those that count side by side do not."""
        shapes, body = self.shapes, loop.body.statements
        by_position = {
            each.result
            for each in body
            if isinstance(each, ir.Operation) and all(shapes[value].is_exact for value in each.operands)
        }
        only_counts = any(shapes[each].stride for each in loop.carried) and all(
            isinstance(each, ir.If) and each.condition in by_position for each in body if each in shapes.leaky
        )
        return loop in shapes.divergent and not only_counts

    def fewest_in_loop(self, loop: ir.Loop) -> int:
        """Return how many lanes must be on for a trip to be quicker as vector code than as scalar code.

        With 0 the loop is always vector code, and with more lanes than the gang has it is always scalar code.
        """
        diverges, sums = loop in self.shapes.divergent, any(each.type.is_float for each in loop.carried)
        overhead = _Cost(1 + (1 + self.registers) * diverges, 0.5 + 8 * self._chased_loads(loop))
        fewest = self._fewest(ir.Block([loop]), self._block(loop.body).plus(overhead), 3 * sums)
        if diverges:
            return fewest
        if any(isinstance(each, ir.Loop) for each in walk.statements(loop.body)):
            fewest = min(fewest, self.lanes // 4)  # the estimate rests on a guess at the inner loops' trips
        return fewest if counter_of(loop) and has_one_exit(loop) else 0

    def fewest_in_arm(self, arm: ir.Block) -> int:
        """As `fewest_in_loop`, for an arm of a divergent branch. If it has loops, each decides for itself."""
        if not self.is_wanted or any(isinstance(each, ir.Loop) for each in walk.statements(arm)):
            return 0
        return self._fewest(arm, self._block(arm).plus(_Cost(-_MISPREDICTED, 1.5)))

    def _fewest(self, block: ir.Block, cost: _Cost, latency: float = 0) -> int:
        fewest = min(
            int(100 * cost.gang / (max(cost.lane, latency) * LIMITS.scalar_cost_percent)), self.lanes + 1
        )
        if not (self.is_wanted and cost.is_scattered and fewest >= LIMITS.fewest_scalar_lanes):
            return 0
        return fewest if self._can_be_scalar(list(walk.statements(block))) else 0

    def _can_be_scalar(self, inside: list[ir.Statement]) -> bool:
        needs_the_gang = any(isinstance(each, _NEED_THE_GANG) for each in inside) or self._is_in_step(inside)
        return not needs_the_gang and len(inside) <= LIMITS.copied_statements

    def _is_in_step(self, statements: list[ir.Statement]) -> bool:
        """Say whether one lane may touch shared memory that another stores to, so that order matters."""
        if not self.plan.geometry.in_step:
            return False
        accesses = [
            each
            for each in statements
            if isinstance(each, ir.Load | ir.Store | ir.Atomic)
            and (each.address.base in self.plan.arena.offsets or isinstance(each.address.base, ir.Constant))
        ]
        has_loop = any(isinstance(each, ir.Loop) for each in statements)
        return any(
            has_loop or self._may_meet(a, b) for a in accesses if not isinstance(a, ir.Load) for b in accesses
        )

    def _may_meet(self, a: ir.Access, b: ir.Access) -> bool:
        """Say whether two accesses, made by different lanes, may have a byte in common."""
        offsets, shape = self.plan.arena.offsets, self.shapes[a.address.offset]
        if a.address.base is not b.address.base:
            return len({offsets.get(each.address.base) for each in (a, b)} - {None}) < 2
        if a.address.offset is not b.address.offset or not (shape.is_exact and shape.stride):
            return True
        a_size, b_size = (len(walk.moved(each)) * walk.moved(each)[0].type.itemsize for each in (a, b))
        apart = (lanes * shape.stride for lanes in range(1 - self.lanes, self.lanes) if lanes)
        return any(
            -b_size < b.address.displacement + each - a.address.displacement < a_size for each in apart
        )

    def _chased_loads(self, loop: ir.Loop) -> int:
        """Count the loads that give the next trip its addresses, as in a linked list. Lanes overlap those."""
        inside = list(walk.statements(loop.body))
        needs = walk.inputs(ir.Block([loop]))
        loads = [each for each in inside if isinstance(each, ir.Load)]
        needs |= {value: [each.address.offset] for each in loads for value in each.results}
        awaited = walk.closure(
            walk.closure((each.address.offset for each in loads), needs) & {*loop.carried}, needs
        )
        return sum(not awaited.isdisjoint(each.results) for each in loads)

    def _is_dense(self, access: ir.Access) -> bool:
        """Say whether a few wide accesses will do for the whole gang."""
        offset, lattices = access.address.offset, self.patterns.lattices
        most = 8 * len(walk.moved(access)) * LIMITS.sparseness
        if offset in self.patterns.row_splits:
            return True
        if (stride := self.shapes[offset].stride) is not None:
            return abs(stride) <= most
        lattice = lattices and lattices.of(offset)
        is_near = lattice and max(lattice.offsets) - min(lattice.offsets) <= most * self.lanes
        return bool(is_near) or offset in self.patterns.butterflies

    def _block(self, block: ir.Block) -> _Cost:
        total = _Cost()
        for statement in block.statements:
            total = total.plus(self._statement(statement))
        return total

    def _statement(self, statement: ir.Statement) -> _Cost:
        shapes, registers, diverges = self.shapes, self.registers, statement in self.shapes.divergent
        match statement:
            case ir.Operation(name, operands, result):
                cycles = 4 if name in _SLOW and not isinstance(operands[-1], ir.Constant) else 0.3
                wide = registers * max(operands[-1].type.bitwidth / 32, 1) * 1.3
                is_free = result.type.is_integer and (name == "cast" or isinstance(operands[-1], ir.Constant))
                if is_free:  # it is mostly part of an address
                    return _Cost(0.1 * (wide if shapes[result].stride is None else 1), 0.1)
                is_varying = shapes[result].stride is None
                divides = is_varying and cycles > 1 and result.type.is_integer
                return _Cost(cycles * (wide if is_varying else 1), cycles * (1 + divides), divides)
            case ir.Load() | ir.Store() | ir.Atomic():
                count, is_atomic = len(walk.moved(statement)), isinstance(statement, ir.Atomic)
                if self._is_dense(statement) and not is_atomic:
                    return _Cost(count * registers, count * 0.5)
                if isinstance(statement, ir.Load):
                    return _Cost(4 + self.lanes * (0.6 + 0.6 * count), count * 0.5, True)
                if shapes[statement.address.offset].is_uniform:
                    is_tally = isinstance(statement, ir.Atomic) and kind_of(statement) in self.plan.tallies
                    return _Cost(8 + registers, 4 if is_tally else 20)
                return _Cost(_MISPREDICTED + self.lanes * (1 + is_atomic), count * 0.7 + is_atomic, True)
            case ir.Check():
                return _Cost(
                    0.5 if shapes[statement.condition].stride is not None else 1 + registers / 2, 0.3
                )
            case ir.If(_, _, otherwise) if statement.odds < 0:
                return _Cost(1 + registers / 2, 0.5).plus(self._block(otherwise))
            case ir.If(_, then, otherwise):
                is_exit = not (isinstance(then.end, ir.Yield) and isinstance(otherwise.end, ir.Yield))
                arms = self._block(then).plus(self._block(otherwise))
                if not diverges:
                    return _Cost(0.5, 0.5).plus(arms, 0.5)
                return _Cost(
                    2 + 2 * registers + arms.gang,
                    0.5 + 4 * (not is_exit) + arms.lane / (2 - is_exit),
                    arms.is_scattered,
                )
            case ir.Loop():
                body = self._block(statement.body)
                return _Cost(
                    body.gang * _TRIPS * (1 + diverges),
                    body.lane * _TRIPS + _MISPREDICTED * diverges,
                    body.is_scattered,
                )
            case ir.Scope():
                return self._block(statement.body)
        return _Cost()
