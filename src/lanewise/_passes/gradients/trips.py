"""Numbers the trips of each loop, and notes who takes part in each warp operation."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

from lanewise._analysis.loops import Counter, counter_of
from lanewise._analysis.uniformity import Dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.terms import Term
from lanewise._passes.gradients.barriers import THREAD_INDICES
from lanewise._passes.gradients.flatten import is_pure
from lanewise._passes.gradients.marks import is_shuffle, partners
from lanewise._types.scalars import int64, uint32, uint64

_ZERO = Constant(int64, 0)


@dataclass(eq=False, repr=False)
class Trips:
    """The values that count one loop's trips. Each trip has a *frame* on the tape, for what must be kept."""

    trip: Value  # in the loop, from zero
    frame: Value  # in the loop: a number that no other trip of this thread has, even on another visit
    count: Value  # after the loop
    end: ir.Store  # after the loop, which notes in a local number how many frames the thread has used
    is_nested: bool
    is_computed: bool  # whether `count` is known without running the loop
    is_uniform: bool  # whether the threads of a block agree on it

    @property
    def total(self) -> ir.Address:
        return self.end.address


class Numbered(NamedTuple):
    function: ir.Function
    trips: dict[ir.Label, Trips]
    members: set[Value]  # the masks that depend on which threads have ended
    uniform: set[Value]  # the results of shuffles on whose distance the threads agree
    shuffled: set[Value]  # what each shuffle gives, made safe to keep


def number_trips(function: ir.Function) -> Numbered:
    """The function must be flat, and stays so."""
    numberer = _Numberer(function)
    function = numberer.run()
    starts = [ir.Store(each.total, (_ZERO,), None) for each in numberer.trips.values()]
    body = ir.Block([*starts, *function.body.statements], function.body.end)
    return Numbered(
        replace(function, body=body), numberer.trips, numberer.members, numberer.uniform, numberer.shuffled
    )


class _Numberer(Rewriter):
    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.dependence = Dependence(function, THREAD_INDICES)
        self.trips: dict[ir.Label, Trips] = {}
        self.members, self.uniform, self.shuffled = set[Value](), set[Value](), set[Value]()
        self.frame: Value | None = None  # of the innermost loop
        self.is_divergent = False
        self.partners = set(itertools.chain(*partners(function.body)))
        self.changing: set[Value] = set()  # the old values that may differ from one trip to the next

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if self.frame and not (is_pure(old) and self.changing.isdisjoint(walk.operands(old))):
            self.changing.update(walk.results(old))
        if isinstance(old, ir.Warp) and old.operands:
            self._warp(old)
            return None
        saved = self.is_divergent
        self.is_divergent |= old in self.dependence.divergent
        end = super().statement(old)
        self.is_divergent = saved
        return end

    def _warp(self, old: ir.Warp) -> None:
        """In the backward kernel no thread has ended, so a mask must name just those that come."""
        mask, *others = self.mapped(old.operands)
        if self.is_divergent or is_shuffle(old):
            self.emit(ir.Warp("ballot", (mask, TRUE), (members := Value(uint32),), old.span))
        if self.is_divergent:
            self.members.add(mask := members)
        self.emit(replace(old, operands=(mask, *others), results=self.renewed(old.results)))
        if not is_shuffle(old):
            return
        if self.dependence.is_uniform(old.operands[2]) and not (self.is_divergent and old in self.partners):
            self.uniform.update(self.mapped(old.results))
        # What comes from a lane that takes no part is undefined, and must not go on a tape.
        is_defined = takes_part(Term(self, members), source_lane(old.name, Term(self, others[1])))
        self.bind(old.results, [self.op("select", is_defined.value, *self.mapped(old.results), others[0])])
        self.shuffled.update(self.mapped(old.results))

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        counter, outer = counter_of(old), self.frame
        if counter and not _cannot_wrap(counter):
            counter = None
        count = counter and self._counted(counter)
        total = ir.Address(self.allocate("local", 8, 8, "frames"), _ZERO)
        if outer is None:
            first: Value = _ZERO
        elif counter and count and self.changing.isdisjoint((counter.start, counter.stop, counter.step)):
            first = self.op("mul", outer, count)
        else:
            first = self.load(total, int64)
        label, trip, last = self.relabelled(old.label), Value(int64), Value(int64)
        carried = *self.renewed(old.carried), trip
        self.changing.update(old.carried)
        with self.into(ir.Block()) as body:
            self.frame = frame = self.op("add", first, trip)
            following = walk.operands(self.inline(old.body))
            body.end = ir.Yield((*following, self.op("add", trip, 1)))
        self.frame, self.span = outer, old.span
        next(each for each in body.statements if isinstance(each, ir.If)).else_block.end = ir.Break(
            label, carried
        )
        initial, results = (*self.mapped(old.initial), _ZERO), (*self.renewed(old.results), last)
        self.emit(ir.Loop(label, initial, carried, body, results, old.span))
        self.emit(end := ir.Store(total, (self.op("add", first, count or last),), old.span))
        is_uniform = old not in self.dependence.divergent
        self.trips[label] = Trips(trip, frame, count or last, end, bool(outer), bool(count), is_uniform)
        return None

    def _counted(self, counter: Counter) -> Value:
        start, stop, step = (Term(self, self.value(each)).cast(int64) for each in counter[1:4])
        low, high, stride = (start, stop, step) if counter.rises else (stop, start, -step)
        whole = (high - low - 1).cast(uint64).apply("floordiv", stride.cast(uint64)).cast(int64)
        return (low < high).choose(whole + 1, 0).value


def _cannot_wrap(counter: Counter) -> bool:
    """A loop of 64 bits that wrapped round would never end."""
    by_one = isinstance(counter.step, Constant) and counter.step.value == (1 if counter.rises else -1)
    return counter.value.type is int64 or (by_one and counter.value.type.bitwidth < 64)


def source_lane(name: ir.WarpName, distance: Term) -> Term:
    """Return the lane that a shuffle reads from. It is 32 or more if that is outside the warp."""
    lane = Term(distance.build, distance.build.query("lane")).cast(uint32)
    return distance & 31 if name == "shuffle" else lane.apply(ir.SHUFFLE_STEPS[name], distance & 31)


def takes_part(members: Term, lane: Term) -> Term:
    return (members >> lane & 1).differs(0)
