"""Lowers one body for one gang, statement by statement. A body is a region, or a subroutine that it calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from lanewise._analysis.waits import PAST_THE_CACHE
from lanewise._backends.cpu.abi.geometry import POSITIONS, WARP
from lanewise._backends.cpu.abi.job import Header, Job, Outcome
from lanewise._backends.cpu.lower.addressing import root_of
from lanewise._backends.cpu.lower.arithmetic import lower_operation
from lanewise._backends.cpu.lower.atomics import lower_atomic, lower_tally_row
from lanewise._backends.cpu.lower.code import RARELY, USUALLY, Routine, Variable, new_value
from lanewise._backends.cpu.lower.control import Control
from lanewise._backends.cpu.lower.gang import Gang, GangContext
from lanewise._backends.cpu.lower.memory import Access
from lanewise._backends.cpu.lower.suspensions import reload, spill, suspend
from lanewise._backends.cpu.lower.warps import folded, lower_warp, peers_of
from lanewise._backends.cpu.plan.access_patterns import AccessPatterns
from lanewise._backends.cpu.plan.shapes import UNIFORM, Shape, Shapes, across_call
from lanewise._backends.cpu.plan.strategies import Strategies
from lanewise._backends.cpu.plan.sweeps import Sweep
from lanewise._backends.cpu.prepare.addresses import ANYWHERE
from lanewise._backends.cpu.prepare.speculation import GuardFailed, RangeHint
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.terms import Term
from lanewise._types.scalars import boolean, int32, int64, pointer

_WIDEST_STEP = 8  # in bytes, between the places of lanes that run a hot subroutine together


def lower_body(gang: Gang, subroutine: ir.Subroutine, arguments: Sequence[Value] = ()) -> list[Value]:
    """Run a subroutine on the lanes of the gang's mask.

    Arguments and results are held as their shapes say.
    """
    for parameter, argument in zip(subroutine.parameters, arguments, strict=True):
        gang.define(parameter, argument)
    return _Body(gang, subroutine.body).lower()


def _one_lane(gang: Gang, lane: Term, callee: ir.Subroutine) -> Gang:
    """Return a gang in which one lane of another runs a subroutine."""
    plan, position = gang.launch.plan, list(gang.context.position)
    position[plan.geometry.axis] += lane
    shapes = plan.shapes.one_lane.of_subroutine(callee.label, (UNIFORM,) * len(callee.parameters))
    return Gang(gang.launch, shapes, GangContext(position, gang.context.frame, False), TRUE)


def _lower_in_turns(gang: Gang, subroutine: ir.Subroutine, arguments: Sequence[Value]) -> None:
    """As `lower_body`, in a loop over the lanes. That is faster than several gathers and scatters."""
    vectors = [each for each in arguments if each.lanes]
    for parameter, argument in zip(subroutine.parameters, arguments, strict=True):
        gang.define(parameter, argument)
    with gang.each_lane(gang.mask, *vectors) as (lane, scalars):
        picked = dict(zip(vectors, scalars, strict=True))
        pairs = zip(subroutine.parameters, arguments, strict=True)
        own = [picked.get(argument) or gang.in_lane(parameter, lane) for parameter, argument in pairs]
        lower_body(_one_lane(gang, lane, subroutine), subroutine, own)


def _takes_turns(gang: Gang, subroutine: ir.Subroutine) -> bool:
    if subroutine.style != "hot" or not subroutine.parameters or walk.operands(subroutine.body.end):
        return False
    stride = gang.shapes[subroutine.parameters[0]].stride
    return stride is None or abs(stride) > _WIDEST_STEP


class _Body:
    def __init__(self, gang: Gang, body: ir.Block) -> None:
        self.gang = gang
        self.code = gang.code
        self.launch = gang.launch
        self.plan = gang.launch.plan
        self.body = body
        self.used = walk.used_values(body)
        self.patterns = AccessPatterns(self.plan, body, gang.shapes, gang.context.is_usual)
        self.local_fuel: Variable | None = None  # the fuel, while loops may spend it

    def lower(self) -> list[Value]:
        gang, code, yielded = self.gang, self.code, walk.operands(self.body.end)
        if yielded and not any(map(walk.blocks, self.body.statements)):
            # Straight code, as a region's bounds are, needs no variables. It can then be hoisted from loops.
            for statement in self.body.statements:
                code.span = statement.span
                self._statement(statement)
            return [gang.held(each) if gang.shapes[each].is_exact else gang.vector(each) for each in yielded]
        results = [
            code.variable(each.type, 0 if gang.shapes[each].is_exact else gang.width) for each in yielded
        ]

        def finish(values: Values) -> None:
            for variable, value in zip(results, values, strict=True):
                variable.set(gang.operand(value) if variable.name.lanes else gang.held(value))

        loops = (each for each in walk.statements(self.body) if isinstance(each, ir.Loop))
        if any(each not in self.plan.costs.trips for each in loops):
            self.local_fuel = code.variable(int64, initial=self.launch.fuel.get())
        self._control().body(self.body, finish)
        if self.local_fuel:
            self.launch.fuel.set(self.local_fuel.term())
        return [each.get() for each in results]

    def _control(self) -> Control:
        context = self.gang.context  # the trips of a sweep must stay in step, so that they can start again
        return Control(
            self.gang,
            Strategies(self.plan, self.gang.shapes, self.patterns, context.is_usual and not context.in_sweep),
            self._statement,
            self._end_trip,
            self._for_one_lane,
            self._sweep,
        )

    def _for_one_lane(self, alone: Gang, block: ir.Block) -> Control:
        inner = _Body(alone, block)
        inner.local_fuel, inner.used = self.local_fuel, self.used
        return inner._control()

    def _sweep(self, loop: ir.Loop, sweep: Sweep, counter: Variable, stop: Term) -> None:
        """Make whole gangs of trips. Scalar code makes the rest, and any in which a check fails."""
        alone, code, lanes = self.gang, self.code, sweep.shapes.rules.lanes
        stale, lane = alone.context.stale, alone.context.alone.lane if alone.context.alone else code.term(0)
        with code.when(TRUE if stale is None else lane >= stale), code.forever() as done:
            first = counter.term()
            code.leave_if((first >= stop) | (stop - first < lanes), done)
            context = alone.context._replace(on_failed_guard=done, in_sweep=True, stale=None)
            gang = Gang(self.launch, sweep.shapes, context, TRUE)
            for value in sweep.inputs:
                gang.define(value, alone.held(value))
            gang.define(sweep.counter.value, first.value)
            inner = _Body(gang, sweep.trip)
            inner.local_fuel = self.local_fuel
            inner._control().body(sweep.trip, lambda _: None)
            counter.set(first + lanes)
            self._end_trip(loop)

    def _end_trip(self, loop: ir.Loop) -> None:
        if loop not in self.plan.costs.trips:
            self.launch.spend(self.plan.costs.work(loop.body), self.local_fuel)

    def _statement(self, statement: ir.Statement) -> None:
        for result, held in zip(walk.results(statement), self._results(statement), strict=False):
            self.gang.define(result, held)

    def _results(self, statement: ir.Statement) -> Sequence[Value]:
        gang, code = self.gang, self.code
        match statement:
            case ir.Operation(name="address", operands=(base,)):
                return [code.apply("address", (root_of(gang, base).start,), int64)]
            case ir.Operation():
                lower_operation(gang, statement)
            case ir.Query(quantity, axis):
                return [self._query(quantity, axis).value]
            case ir.Load() | ir.Store():
                scalars = walk.moved(statement)
                access = Access(gang, statement.address, scalars[0].type, len(scalars), self.patterns)
                if statement in self.patterns.prefetches:
                    access.prefetch(self.patterns.prefetches[statement])
                if isinstance(statement, ir.Load):
                    loaded = access.load()
                    if statement.caching in PAST_THE_CACHE and not access.root.private:
                        self._acquire()
                    return loaded
                self._store(access, scalars)
            case ir.Check():
                self._check(statement)
            case ir.Atomic() if statement in self.patterns.tally_rows:
                lower_tally_row(gang, self.patterns.tally_rows[statement])
            case ir.Atomic():
                return [lower_atomic(gang, statement, statement.result in self.used)]
            case ir.Warp():
                return lower_warp(gang, statement)
            case ir.Fence(scope):
                # Where gangs span blocks, the threads of one block may be on several cores.
                code.do("fence", details=(scope != "block" or not self.plan.geometry.by_block,))
            case ir.Print(text):
                with gang.each_lane(gang.mask, *map(gang.operand, text.values)) as (_, shown):
                    self.launch.print(statement, shown)
            case ir.Call(callee) if gang.width and self.plan.subroutines[callee].style == "serial":
                self._call_for_each_lane(statement)
            case ir.Call(callee, results=()) if self.plan.subroutines[callee].style == "hot":
                self._call_on_guesses(statement)
            case ir.Call():
                results = self._call(statement, statement.arguments)
                if results:
                    self._acquire()
                return results
            case ir.Instruction("lane", (value, lane)):
                return [gang.in_lane(value, (code.term(gang.held(lane)) & WARP - 1).cast(int64))]
            case ir.Instruction("fold", (value,), details=(str(name), tuple(distances))):
                return [folded(gang, name, gang.vector(value), distances)]
            case ir.Instruction("peers", (key,)):
                return [peers_of(gang, key)]
            case ir.Instruction("call_address", (address, *arguments)):
                assert not gang.width
                function = code.advance(ANYWHERE, gang.held(address))
                return [code.value("call_pointer", int64, 0, function, *map(gang.held, arguments))]
            case ir.Spill(slot, value):
                spill(gang, slot, value)
            case ir.Reload(slot):
                return [reload(gang, slot)]
            case ir.Barrier():
                pass  # the whole block is in this gang
            case ir.Suspend():
                suspend(gang, statement)
            case _:
                raise AssertionError(f"an earlier pass should have replaced {statement}")
        return ()

    def _acquire(self) -> None:
        """Follow what may be the read of a flag that a thread waits for.

        An Arm core runs ahead of a branch, so it could otherwise read the data before the flag.
        """
        if "pause" in self.plan.reasons:
            self.code.do("acquire")

    def _store(self, access: Access, values: Values) -> None:
        """Store, but not from the lanes of an overlapping gang that have run already."""
        gang, stale, mask = self.gang, self.gang.context.stale, self.gang.mask
        if stale is None or access.root.private:
            access.store(values)
            return

        def in_fresh_lanes() -> None:
            lanes = (
                gang.context.alone.lane.cast(int32)
                if gang.context.alone
                else self.code.term(gang.steps(int32))
            )
            gang.mask = gang.both(mask, (lanes >= stale.cast(int32)).value)
            with self.code.when(gang.any(gang.mask)):
                access.store(values)
            gang.mask = mask

        self.code.either(stale.equals(0), lambda: access.store(values), in_fresh_lanes, odds=8)

    def _query(self, quantity: ir.Quantity, axis: int) -> Term:
        launch, geometry, position = self.launch, self.plan.geometry, self.gang.context.position[axis]
        if quantity in POSITIONS:
            if quantity == geometry.position:
                return position
            origin = launch.team.block[axis] * launch.block_size(axis)
            return position + origin if quantity == "global" else position - origin
        alone = self.gang.context.alone
        answers: dict[str, Callable[[], Term]] = {
            "block": lambda: launch.team.block[axis],
            "block_size": lambda: launch.block_size(axis),
            "grid_size": lambda: launch.grid_size(axis),
            "shared_bytes": lambda: self.code.term(launch.setting(Job.SHARED_BYTES)),
            "gang_lane": lambda: alone.lane if alone else self.code.term(0),
            "first": lambda: position if axis == geometry.axis else launch.team.first[axis],
            "last": lambda: launch.team.stop[axis] - 1,
        }
        return answers[quantity]()

    def _check(self, check: ir.Check) -> None:
        gang, code, shape = self.gang, self.code, self.gang.shapes[check.condition]

        if check.error is RangeHint:
            return

        def fail(wrong: Value) -> None:
            if check.error is GuardFailed or gang.context.in_sweep:
                assert gang.context.on_failed_guard
                code.goto(gang.context.on_failed_guard)
                return
            lane, position = gang.lowest_lane(gang.bits(wrong)), list(gang.context.position)
            position[self.plan.geometry.axis] += lane
            if check.thread:
                position[0] = code.term(gang.in_lane(check.thread, lane))
            values = [gang.in_lane(each, lane) for each in check.message.values]
            self.launch.fail(Outcome.CHECK_FAILED, self.plan.sites[check], position, values)

        if shape.is_uniform:
            with code.when(code.op("not", gang.held(check.condition)), RARELY):
                fail(gang.mask)
            return
        # One scalar test usually serves the whole gang.
        is_sure = (
            gang.both(gang.holds(check.condition), gang.held(check.condition)) if shape.guesses else FALSE
        )
        with code.when(code.op("not", is_sure), -USUALLY):
            wrong = gang.both(gang.mask, code.op("not", gang.operand(check.condition)))
            with code.when(gang.any(wrong), RARELY):
                fail(wrong)

    def _call_for_each_lane(self, call: ir.Call) -> None:
        """Each lane makes the call as a gang of one."""
        gang, callee = self.gang, self.plan.subroutines[call.callee]
        with gang.each_lane(gang.mask, *map(gang.operand, call.arguments)) as (lane, scalars):
            single = _one_lane(gang, lane, callee)
            for parameter, scalar in zip(callee.parameters, scalars, strict=True):
                single.define(parameter, scalar)
            body = _Body(single, ir.Block())
            body.local_fuel = self.local_fuel
            body._call(call, callee.parameters)

    def _call_on_guesses(self, call: ir.Call) -> None:
        """Pass the arguments that are guesses as scalars if the guesses hold, and else as vectors."""
        gang = self.gang
        self.code.either(
            reduce(gang.both, map(gang.holds, call.arguments), TRUE),
            lambda: self._call(call, call.arguments, guesses_hold=True),
            lambda: self._call(call, call.arguments, guesses_hold=False),
            USUALLY,
        )

    def _call(self, call: ir.Call, values: Values, guesses_hold: bool | None = None) -> Values:
        """Call a subroutine. It is lowered once for each shape of its arguments, with and without a mask."""
        gang, code, launch = self.gang, self.code, self.launch
        given = tuple(
            Shape(gang.shapes[each].stride) if guesses_hold else across_call(gang.shapes[each])
            for each in values
        )
        shapes, is_masked = gang.shapes.rules.of_subroutine(call.callee, given), gang.mask != TRUE
        arguments = [
            gang.held(each) if shape.is_exact else gang.vector(each)
            for each, shape in zip(values, given, strict=True)
        ]
        is_rare = guesses_hold is False or self.plan.subroutines[call.callee].style == "rare"
        is_usual = gang.context.is_usual and not is_rare
        key = shapes, is_masked, is_usual
        routine = launch.shared(
            key, lambda: self._routine(call.callee, shapes, arguments, is_masked, is_usual)
        )
        launch.header(Header.CALLERS + self.plan.callees[call.callee]).set(self.plan.sites[call])
        if self.local_fuel:
            launch.fuel.set(self.local_fuel.term())
        context, mask = gang.context, [gang.spread(gang.mask)] * is_masked
        results = code.call(
            routine, context.frame, *(each.value for each in context.position), *mask, *arguments
        )
        if self.local_fuel:
            self.local_fuel.set(launch.fuel.get())
        return results or tuple(constant(each.type, 0) for each in call.results)

    def _routine(
        self, label: ir.Label, shapes: Shapes, arguments: Sequence[Value], is_masked: bool, is_usual: bool
    ) -> Routine:
        code, callee = self.code, self.plan.subroutines[label]
        frame, position = Value(pointer), [Value(int64) for _ in range(3)]
        mask = new_value(boolean, self.gang.width) if is_masked else TRUE
        parameters = [new_value(each.type, each.lanes) for each in arguments]
        gang = Gang(
            self.launch,
            shapes,
            GangContext(list(map(code.term, position)), frame, is_usual),
            mask,
        )
        span, every = code.span, (frame, *position, *[mask] * is_masked, *parameters)
        lower = _lower_in_turns if _takes_turns(gang, callee) else lower_body
        routine = code.function(callee.name, every, lambda: lower(gang, callee, parameters))
        code.span = span
        return routine
