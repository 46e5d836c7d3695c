"""Writes the code with which a core reads its job, polls, prints and reports a failure."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from lanewise._backends.cpu.abi.job import Core, Header, Job, Outcome, Report
from lanewise._backends.cpu.lower.code import RARELY, Code, Routine, Variable, stored
from lanewise._backends.cpu.plan.plan import Plan
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Number, Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, int64, integer_type, pointer, uint64

OWN = "own"  # the name of the memory that holds the core's words, the job, the arena's header and the slots


class Team(NamedTuple):
    """The threads that a core runs together: a box of positions, from `first` up to `stop` on each axis."""

    first: Sequence[Term]
    stop: Sequence[Term]
    block: Sequence[Term]  # its indices, as far as the geometry knows them
    arena: Value


class MemoryWord(NamedTuple):
    """A 64-bit word in that memory."""

    code: Code
    place: Value

    def get(self) -> Term:
        return Term(self.code, self.code.read(self.place, int64, OWN))

    def set(self, value: Term | Number) -> None:
        self.code.write(self.place, self.code.typed(value, int64), OWN)


class LaunchView:
    """The launch as one core's code sees it. All of lowering shares one, and finds the plan and the builder
    here.
    """

    team: Team  # set by the loop over the items, around all else

    def __init__(self, plan: Plan) -> None:
        self.plan, self.code = plan, Code(plan.target)
        self.core_words, self.job, self.arena = Value(pointer), Value(pointer), Value(pointer)
        self.inputs = {value: Job.PARAMETERS + position for position, value in enumerate(plan.inputs)}
        self._routines: dict[Hashable, Routine] = {}

    def shared(self, key: Hashable, make: Callable[[], Routine]) -> Routine:
        """Return the function that `make` writes, which all its callers share."""
        if key not in self._routines:
            self._routines[key] = make()
        return self._routines[key]

    def setting(self, word: int, type: ScalarType = int64) -> Value:
        """Return a word of the job that stays the same during the launch."""
        return self.code.cast(self.code.pure("job", stored(type), 0, self.job, details=(int(word),)), type)

    def block_size(self, axis: int) -> Term:
        known = self.plan.assumptions.block
        return self.code.term(known[axis] if known else self.setting(Job.BLOCK + axis))

    def grid_size(self, axis: int) -> Term:
        return self.code.term(self.setting(Job.GRID + axis))

    def word(self, base: Value, index: int) -> MemoryWord:
        return MemoryWord(self.code, self.code.advance(base, 8 * index))

    def header(self, index: int) -> MemoryWord:
        return self.word(self.team.arena, index)

    @property
    def fuel(self) -> MemoryWord:
        return self.word(self.core_words, Core.FUEL)

    def spend(self, work: Term | int, local_fuel: Variable | None = None) -> None:
        """Take work done from the core's *fuel*, and poll when none is left.

        A loop counts in `local_fuel`, which can stay in a register.
        """
        code, fuel = self.code, local_fuel or self.fuel
        left = (local_fuel.term() if local_fuel else self.fuel.get()) - work
        fuel.set(left)
        with code.when(left < 0, RARELY):
            poll = code.read(self.word(self.core_words, Core.POLL).place, pointer, OWN)
            refill = code.term(code.value("call_pointer", int64, 0, poll, self.core_words))
            fuel.set(refill)
            with code.when(refill.equals(0), RARELY):
                code.stop()

    def print(self, site: ir.Print, values: Sequence[Value]) -> None:
        code, size = self.code, 8 * self.plan.report_words
        report = code.stack(size, "report")
        self.word(report, Report.SITE).set(self.plan.sites[site])
        for index, value in enumerate(values):
            self.word(report, Report.VALUES + index).set(self._as_word(value))
        code.do("call_pointer", self.setting(Job.PRINT, pointer), self.job, report)

    def fail(self, state: Outcome, site: int, position: Sequence[Term], values: Sequence[Value]) -> None:
        """End the launch with a report, unless another core has been first."""
        words = [
            Constant(int64, site),
            *(each.value for each in position),
            *(self._as_word(each).value for each in values),
        ]
        parameters = [Value(int64) for _ in words]
        routine = self.shared(
            (state, len(words)),
            lambda: self.code.function("fail", parameters, lambda: self._report(state, parameters)),
        )
        self.code.call(routine, *words)
        self.code.stop()

    def _report(self, state: Outcome, words: Sequence[Value]) -> None:
        code, plan = self.code, self.plan
        running, failed = Constant(int64, Outcome.RUNNING.value), Constant(int64, state.value)
        before = code.value("swap", int64, 0, self.word(self.job, Job.OUTCOME).place, running, failed)
        with code.when(code.op("eq", before, running)):
            site, *rest = map(code.term, words)
            callers = [self.header(Header.CALLERS + number).get() for number in plan.callees.values()]
            fields = [*enumerate([site, *self.team.block, *rest]), *enumerate(callers, plan.callers_start)]
            for index, word in fields:
                self.word(self.job, plan.report_start + index).set(word)

    def _as_word(self, value: Value) -> Term:
        term = self.code.term(value)
        unsigned = (
            term.bits
            if value.type.is_float
            else term.cast(integer_type(8 * value.type.itemsize, signed=False))
        )
        return unsigned.cast(uint64).cast(int64)
