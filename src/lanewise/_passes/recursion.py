"""Turn each recursive subroutine into a loop over frames on a stack in the thread's local memory.

Each trip runs the subroutine's body for one frame, until it calls itself or returns. After a return the body
is entered again from the top, and skips to the call that is waiting: calls are numbered in program order,
and `state` is that number, or 0 for a new frame. No code is copied, so a barrier stays one barrier.

The calls cut the body into *runs* of statements. A value that is used outside its run gets a slot.
A frame holds the local arrays, then the caller's frame and the number of its waiting call, then the slots.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import fresh
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.respan import CallCopier
from lanewise._ir.rewrite import Rewriter
from lanewise._span import Span
from lanewise._types.scalars import int32, int64, pointer
from lanewise.errors import TypingError

UNIT = 16  # bytes; places on the stack are counted in these, so that later passes see their alignment
NEW = Constant(int32, 0)  # the state of a frame that waits for no call
BOTTOM = Constant(int32, 0)


def remove_recursion(function: ir.Function) -> ir.Function:
    """A subroutine that has a `StackUse` must call no subroutine that lacks one."""
    callees = {label: each for label, each in walk.subroutines(function.body).items() if each.recursion}
    return _Expander(function, callees).run() if callees else function


def chooses_arrays(name: str, span: Span | None = None) -> TypingError:
    return TypingError(
        f"the recursive function `{name}` chooses between arrays at run time",
        span=span,
        hint="choose before the first call, or give each array a call of its own",
    )


@dataclass(eq=False, repr=False)
class _Routine:
    """A recursive subroutine, as it is copied to the place of its first call."""

    name: str
    use: ir.StackUse
    parameters: Values  # those that may differ from frame to frame
    # A call of this label passes the top of the stack, and then the arguments.
    label: ir.Label = field(default_factory=ir.Label)
    arrays: Value = field(default_factory=lambda: Value(int64))  # the offset in bytes of the current frame
    top: Value = field(default_factory=lambda: Value(int32))  # where that frame ends


class _Expander(CallCopier):
    """Replaces first calls with loops. Where recursions nest, the inner loop is made first."""

    def __init__(self, function: ir.Function, callees: dict[ir.Label, ir.Subroutine]) -> None:
        super().__init__(function)
        self.callees = callees
        self.entered: dict[ir.Label, _Routine] = {}  # from the outermost in

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Subroutine) and old.recursion:
            return None
        if not isinstance(old, ir.Call) or old.callee not in self.callees:
            return super().statement(old)
        top = next(reversed(self.entered.values())).top if self.entered else BOTTOM
        arguments = self.mapped(old.arguments[1:])
        numbers = tuple(value for value in arguments if value.type is not pointer)
        if routine := self.entered.get(old.callee):
            self.emit(
                ir.Call(routine.label, (top, *numbers), self.renewed(old.results), self.respanned(old.span))
            )
            return None
        callee = self.callees[old.callee]
        assert callee.recursion
        routine = self.entered[old.callee] = _Routine(callee.name, callee.recursion, fresh(numbers))
        parameters = iter(routine.parameters)
        inner = (value if value.type is pointer else next(parameters) for value in arguments)
        with self.into(ir.Block()) as body:
            body.end = self.inline_call(old, callee, (routine.arrays, *inner))
        del self.entered[old.callee]
        lowering = _Lowering(routine, body, numbers, self.span)
        self.bind(old.results, lowering.trampoline(top))
        self.block.statements += lowering.block.statements
        return None


class _Lowering(Rewriter):
    def __init__(self, routine: _Routine, body: ir.Block, arguments: Values, span: Span | None) -> None:
        super().__init__(ir.Function(routine.name, (), (), (), body, span))
        self.routine, self.arguments = routine, arguments
        self.calls: dict[ir.Statement, Values] = {}  # the top of the stack, then the arguments
        self.last_call: dict[ir.Statement, int] = {}  # for each statement that is a call or holds one
        self._number(body)
        # What is the same in every frame needs no place in them.
        self.fixed = {
            parameter: argument
            for at, (parameter, argument) in enumerate(zip(routine.parameters, arguments, strict=True), 1)
            if all(operands[at] is parameter for operands in self.calls.values())
        }
        assert isinstance(body.end, ir.Yield)
        self.results = body.end.values
        self.scopes = {
            each.label: each.results for each in self.last_call if isinstance(each, ir.Loop | ir.Scope)
        }
        self.caller_place = _aligned(routine.use.array_bytes, 4)
        self.site_place = self.caller_place + 4
        start = end = self.site_place + 4
        self.slots: dict[Value, int] = {}
        for value in sorted(self._kept(body), key=lambda value: -value.type.itemsize):
            if value.type is pointer:
                self.fixed[value] = self._only_origin(value)
            else:
                self.slots[value] = _aligned(end, value.type.itemsize)
                end = self.slots[value] + value.type.itemsize
        self.result_start = _aligned(start, 8)  # over the slots, which are done with by then
        self.units = _aligned(max(end, self.result_start + 8 * len(self.results)), UNIT) // UNIT
        self.step, self.here = ir.Label(), Value(int32)  # the scope of one trip, and where its frame starts

    def _number(self, block: ir.Block) -> None:
        for statement in block.statements:
            before = len(self.calls)
            if isinstance(statement, ir.Call) and statement.callee is self.routine.label:
                self.calls[statement] = statement.arguments
            for inner in walk.blocks(statement):
                self._number(inner)
            if len(self.calls) > before:
                self.last_call[statement] = len(self.calls)

    def _kept(self, body: ir.Block) -> list[Value]:
        kept, made, borrowed = list(self.routine.parameters), list[Value](), set[Value]()
        blocks = [body]
        for statement in self.last_call:
            kept += (*walk.results(statement), *(statement.carried if isinstance(statement, ir.Loop) else ()))
            borrowed.update(walk.operands(statement))
            blocks += walk.blocks(statement)
        for block in blocks:
            for run, _ in self._runs(block):
                made += (result for statement in run.statements for result in walk.results(statement))
                borrowed.update(_borrowed(run))
        return [value for value in (*kept, *filter(borrowed.__contains__, made)) if value not in self.fixed]

    def _runs(self, block: ir.Block) -> Iterator[tuple[ir.Block, ir.Statement | None]]:
        """Yield each run, with the statement that follows it. The last run ends as the block does."""
        run: list[ir.Statement] = []
        for statement in block.statements:
            if statement in self.last_call:
                yield ir.Block(run, ir.Yield()), statement
                run = []
            else:
                run.append(statement)
        yield ir.Block(run, block.end), None

    def _only_origin(self, value: Value) -> Value:
        """A frame cannot hold a pointer, so it must be known whose memory this is."""
        among, unknown = walk.sources(self.function.body), set[Value]()
        for statement in walk.statements(self.function.body):
            if statement in self.calls:
                pairs = zip(walk.results(statement), self.results, strict=True)
                among |= {result: [returned] for result, returned in pairs}
            elif isinstance(statement, ir.Call):  # of a routine further out
                unknown.update(statement.results)
            elif isinstance(statement, ir.Operation):
                among[statement.result] = list(statement.operands[1:])
        origins = walk.closure([value], among) - among.keys()
        if len(origins) != 1 or origins <= unknown:
            raise chooses_arrays(self.routine.name, self.function.span)
        return origins.pop()

    def trampoline(self, top: Value) -> Values:
        """Emit the loop that runs the first call, whose frame starts at `top`, and return its results."""
        self.span = span = self.function.span
        label, state = ir.Label(), Value(int32)
        carried = self.here, state
        self._push(top, self.arguments, NEW, 0)
        with self.into(ir.Block()) as trip:
            self.fixed |= {
                self.routine.arrays: self._at(self.here, 0).offset,
                self.routine.top: self.op("add", self.here, self.units),
            }
            with self.into(ir.Block()) as step:
                step.end = self._block(self.function.body, state, 0, self._give_results)
                if isinstance(step.end, ir.Yield):
                    caller = self.load(self._at(self.here, self.caller_place), int32)
                    site = self.load(self._at(self.here, self.site_place), int32)
                    done = ir.Block([], ir.Break(label))
                    self.emit(ir.If(self.op("eq", site, 0), done, ir.Block([], ir.Yield()), (), span))
                    step.end = ir.Yield((caller, site))
            trip.end = ir.Yield(following := fresh(carried))
            self.emit(ir.Scope(self.step, step, following, span))
        self.emit(ir.Loop(label, (top, NEW), carried, trip, (), span))
        return self._take_results(top)

    def _at(self, frame: Value, place: int) -> ir.Address:
        return ir.Address(self.routine.use.stack, self.op("mul", self.cast(frame, int64), UNIT), place)

    def _push(self, top: Value, arguments: Values, caller: Value, site: int) -> None:
        room = self.query("stack_bytes")
        self.check(
            self.op(
                "le", top, self.cast(self.op("sub", self.op("floordiv", room, UNIT), self.units), top.type)
            ),
            RecursionError,
            f"the calls of `{self.routine.name}`, at {self.units * UNIT} bytes each, overflow a thread's "
            "stack of ",
            room,
            " bytes; `cuda.jit(stack_bytes=...)` on the kernel sets its size",
        )
        self.store(self._at(top, self.caller_place), caller)
        self.store(self._at(top, self.site_place), Constant(int32, site))
        self._keep(self.routine.parameters, arguments, top)

    def _give_results(self, values: Values) -> ir.Terminator:
        for at, value in enumerate(values):
            if value.type is not pointer:
                self.store(self._at(self.here, self.result_start + 8 * at), value)
        return ir.Yield()

    def _take_results(self, frame: Value) -> Values:
        return tuple(
            self._only_origin(value)
            if value.type is pointer
            else self.load(self._at(frame, self.result_start + 8 * at), value.type)
            for at, value in enumerate(self.results)
        )

    def _keep(self, old: Sequence[Value], new: Sequence[Value], frame: Value | None = None) -> ir.Terminator:
        for before, after in zip(old, new, strict=True):
            if before in self.slots:
                self.store(self._at(frame or self.here, self.slots[before]), after)
        return ir.Yield()

    def _recall(self, values: Sequence[Value]) -> Values:
        """Start a run, which uses these values from outside it."""
        self.values = dict(self.fixed)
        for value in values:
            if value in self.slots and value not in self.values:
                self.values[value] = self.load(self._at(self.here, self.slots[value]), value.type)
        return self.mapped(values)

    def _when(self, condition: Value, build: Callable[[], ir.Terminator]) -> None:
        with self.into(ir.Block()) as taken:
            taken.end = build()
        self.emit(ir.If(condition, taken, ir.Block([], ir.Yield()), (), self.span))

    def _block(
        self, old: ir.Block, state: Value, passed: int, on_yield: Callable[[Values], ir.Terminator]
    ) -> ir.Terminator:
        """Copy a block that follows `passed` calls. No frame waits for a call beyond it."""
        for run, cut in self._runs(old):
            if cut is None:
                self._recall(_borrowed(run))
                end = self.inline(run)
                return on_yield(end.values) if isinstance(end, ir.Yield) else end
            if run.statements:
                self._when(self.op("le", state, passed), partial(self._run, run))
            self.span, last = cut.span, self.last_call[cut]
            self._when(self.op("le", state, last), partial(self._cut, cut, state, passed))
            passed = last
        raise AssertionError

    def _run(self, run: ir.Block) -> ir.Terminator:
        self._recall(_borrowed(run))
        end = self.inline(run)
        if isinstance(end, ir.Yield):
            made = [result for statement in run.statements for result in walk.results(statement)]
            self._keep(made, self.mapped(made))
        return end

    def _cut(self, old: ir.Statement, state: Value, passed: int) -> ir.Terminator:
        def arm(block: ir.Block, takers: Values, state: Value = state, passed: int = passed) -> ir.Block:
            with self.into(ir.Block()) as new:
                new.end = self._block(block, state, passed, lambda values: self._keep(takers, values))
            return new

        def suspend() -> ir.Terminator:
            top, *arguments = self._recall(self.calls[old])
            self._push(top, tuple(arguments), self.here, self.last_call[old])
            return ir.Break(self.step, (top, NEW))

        is_running = self.op("le", state, passed)
        if old in self.calls:
            self._when(is_running, suspend)
            self._keep(walk.results(old), self._take_results(*self._recall(self.calls[old][:1])))
        elif isinstance(old, ir.If):
            (condition,), first = self._recall((old.condition,)), arm(old.then_block, old.results)
            passed = (
                max((self.last_call.get(each, 0) for each in old.then_block.statements), default=0) or passed
            )
            self.emit(ir.If(condition, first, arm(old.else_block, old.results, passed=passed), (), old.span))
        elif isinstance(old, ir.Loop):
            self._when(is_running, lambda: self._keep(old.carried, self._recall(old.initial)))
            label, trip_state = self.relabelled(old.label), Value(int32)
            body = arm(old.body, old.carried, trip_state)
            body.end = ir.Yield((NEW,)) if isinstance(body.end, ir.Yield) else body.end
            self.emit(ir.Loop(label, (state,), (trip_state,), body, (), old.span))
        else:
            assert isinstance(old, ir.Scope)
            self.emit(ir.Scope(self.relabelled(old.label), arm(old.body, old.results), (), old.span))
        return ir.Yield()

    def terminator(self, old: ir.Terminator) -> ir.Terminator:
        if isinstance(old, ir.Break) and old.label in self.scopes:
            self._keep(self.scopes[old.label], self.mapped(old.values))
            return ir.Break(self.labels[old.label])
        return super().terminator(old)


def _aligned(place: int, alignment: int) -> int:
    return place + -place % alignment


def _borrowed(run: ir.Block) -> list[Value]:
    """Return what a run uses and does not define."""
    own = {result for statement in run.statements for result in walk.results(statement)}
    return [value for value in walk.used_values(run) if value not in own]
