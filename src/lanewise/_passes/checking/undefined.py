"""Follows the undefined values that shuffles read from lanes that take no part.

Such a read is often harmless: in a reduction over half a warp, the upper lanes add up junk that nobody uses.
So each value that may stem from a shuffle has a *taint*, which is 0 unless it is undefined, and then says
which shuffle read it from which lane. A taint is reported when its value is stored, or decides what a thread
does. A branch that only chooses among values passes the taint on to those.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, reduce

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.terms import Term
from lanewise._passes.checking.bypasses import has_effect
from lanewise._passes.checking.interface import Finding
from lanewise._passes.checking.probe import WARP, Word
from lanewise._passes.checking.roles import Access, is_barrier
from lanewise._passes.checking.shadows import Shadows
from lanewise._passes.checking.survey import Survey, WatchedMemory, scalar_of
from lanewise._types.scalars import boolean, int32, int64, integer_type, uint32

_Construct = ir.If | ir.Loop | ir.Scope
_CLEAN = Constant(int32, 0)


def is_shuffle(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Warp) and statement.name.startswith("shuffle")


class _Reach:
    """Finds the values, local arrays and constructs that a taint may get to."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.takers: dict[ir.Block | ir.Label, Values] = {}  # of what each block yields, and each break gives
        self.around: dict[ir.Statement, tuple[_Construct, ...]] = {}  # from the innermost out
        # For a branch, the construct whose results are all that it can change, if there is one.
        self.confined_to: dict[ir.If, _Construct] = {}
        self.reached: set[object] = set()
        pending: list[object] = [
            each.results[0] for each in survey.statements if isinstance(each, ir.Warp) and is_shuffle(each)
        ]
        if not pending:
            return
        self._is_closed, self._has_effects = cache(_is_closed), cache(self._find_effects)
        self._follow(survey.function.body, ())
        onward = defaultdict[object, list[object]](list)
        for source, target in self._edges():
            onward[source].append(target)
        while pending:
            if (each := pending.pop()) not in self.reached:
                self.reached.add(each)
                pending += onward[each]

    def _follow(self, block: ir.Block, around: tuple[_Construct, ...]) -> None:
        for statement in block.statements:
            self.around[statement] = around
            if not isinstance(statement, _Construct):
                continue
            if isinstance(statement, ir.If):
                closed = next(filter(self._is_closed, (statement, *around)), None)
                if closed and not self._has_effects(closed):
                    self.confined_to[statement] = closed
            else:
                self.takers[statement.label] = statement.results
            for inner in walk.blocks(statement):
                self.takers[inner] = (
                    statement.carried if isinstance(statement, ir.Loop) else statement.results
                )
                self._follow(inner, (statement, *around))

    def _find_effects(self, construct: _Construct) -> bool:
        return any(
            has_effect(each, self.survey) or is_barrier(each) or isinstance(each, ir.Warp)
            for each in walk.statements(ir.Block([construct]))
        )

    def _edges(self) -> Iterator[tuple[object, object]]:
        for value, sources in walk.sources(self.survey.function.body).items():
            yield from ((source, value) for source in sources)
        for branch, construct in self.confined_to.items():
            yield branch.condition, construct
            yield from ((construct, result) for result in construct.results)
        for each in self.survey.statements:
            if isinstance(each, ir.Operation):
                yield from ((operand, each.result) for operand in each.operands)
            elif isinstance(each, ir.Load | ir.Store):
                for memory in (memory for memory in self.survey.memories_of(each) if memory.space == "local"):
                    if isinstance(each, ir.Load):
                        yield memory, each.results[0]
                    else:
                        yield from ((source, memory) for source in (*each.values, *self.around[each]))


def _is_closed(construct: _Construct) -> bool:
    """Say whether every thread that enters a construct comes out at its end."""
    whole = ir.Block([construct], ir.Yield())
    labels = {each.label for each in walk.statements(whole) if isinstance(each, ir.Loop | ir.Scope)}
    return all(
        isinstance(block.end, ir.Yield) or (isinstance(block.end, ir.Break) and block.end.label in labels)
        for block in walk.all_blocks(whole)
    )


class Undefined:
    """`value` gives the new value that stands for an old one. Taints go by the old values."""

    def __init__(self, shadows: Shadows, survey: Survey, value: Callable[[Value], Value]) -> None:
        self.shadows, self.probe, self.survey, self.value = shadows, shadows.probe, survey, value
        self.reach = _Reach(survey)
        self.reached = self.reach.reached
        self.taints: dict[Value, Term] = {}
        # The taints of values where paths meet, and of the branches taken within each construct.
        self.variables = defaultdict[object, Word](self.probe.variable)

    def _of(self, old: Value) -> Term:
        return self.taints.get(old, self.probe.term(_CLEAN))

    def _worst(self, taints: Iterable[Term]) -> Term:
        found = [each for each in taints if each.value != _CLEAN]
        return reduce(lambda a, b: a.apply("max", b), found) if found else self.probe.term(_CLEAN)

    def _report(self, old: ir.Statement, used: Iterable[Value]) -> None:
        taint = self._worst(map(self._of, used))
        if taint.value != _CLEAN:
            self.probe.stop_if(
                taint.differs(0), Finding.UNDEFINED_VALUE, self.survey.sites[old], taint.cast(int64)
            )

    def before(self, old: ir.Statement) -> None:
        if not self.reached:
            return
        if old in self.reached:
            self.variables[old].set(0)
        match old:
            case ir.If() if construct := self.reach.confined_to.get(old):
                if old.condition in self.reached:
                    taken = self.variables[construct]
                    taken.set(self._worst((taken.get(), self._of(old.condition))))
            case ir.Loop():
                self._hand_over(old.carried, old.initial)
            case ir.Warp() if is_shuffle(old):
                self._report(old, old.operands[:1])
            case ir.Store() if not has_effect(old, self.survey):
                self._report(old, (old.address.base, old.address.offset))
            case ir.Check():
                self._report(old, (old.condition,))
            case _ if old in self.survey.sites:
                self._report(old, walk.operands(old))

    def after(self, old: ir.Statement) -> None:
        match old:
            case ir.Operation() if old.result in self.reached:
                self.taints[old.result] = self._of_operation(old)
            case ir.Warp() if is_shuffle(old):
                self.taints[old.results[0]] = self._of_shuffle(old)
            case ir.If() | ir.Loop() | ir.Scope():
                self._take_over(old.results, [self.variables[old].get()] if old in self.reached else [])
            case ir.Load() if old.results[0] in self.reached:
                self._take_over(old.results, [])

    def start_trip(self, loop: ir.Loop) -> None:
        self._take_over(loop.carried, [])

    def end_block(self, block: ir.Block) -> None:
        takers = self.reach.takers.get(block.end.label if isinstance(block.end, ir.Break) else block)
        if takers and not isinstance(block.end, ir.Exit):
            self._hand_over(takers, block.end.values)

    def _hand_over(self, takers: Values, given: Values) -> None:
        for taker, value in zip(takers, given, strict=True):
            if taker in self.reached:
                self.variables[taker].set(self._of(value))

    def _take_over(self, takers: Values, further: list[Term]) -> None:
        for taker in filter(self.reached.__contains__, takers):
            self.taints[taker] = self._worst((self.variables[taker].get(), *further))

    def access(self, old: Access, address: ir.Address) -> None:
        """Follow an access to one array. A local array keeps a taint for each cell."""
        memory = self.survey.memories[address.base]
        entries = list(self._entries(old, memory, address)) if memory in self.reached else []
        if isinstance(old, ir.Load) and old.results[0] in self.reached:
            self.variables[old.results[0]].set(self._worst(each.get().cast(int32) for each in entries))
        elif isinstance(old, ir.Store) and entries:
            taken = [self.variables[each].get() for each in self.reach.around[old] if each in self.reached]
            for entry in entries:
                entry.set(self._worst((self._of(old.values[0]), *taken)).cast(entry.type))

    def _entries(self, old: Access, memory: WatchedMemory, address: ir.Address) -> Iterator[Word]:
        place, type = self.shadows.place(memory, address), integer_type(8 * max(memory.cell_bytes, 4), True)
        for skipped in range(0, scalar_of(old).type.itemsize, memory.cell_bytes):
            yield self.shadows.entry(memory, "taint", place + skipped, type)

    def _of_operation(self, old: ir.Operation) -> Term:
        taints, operands = (
            list(map(self._of, old.operands)),
            [self.probe.term(self.value(each)) for each in old.operands],
        )
        if old.name == "select":
            return self._worst((taints[0], operands[0].choose(taints[1], taints[2])))
        if old.name in ("mul", "fma", "and") or (old.name == "or" and old.result.type is boolean):
            # One defined operand can settle the result, as in `other * (lane < 16)`.
            settles = [operands[k].equals(old.name == "or") & taints[k].equals(0) for k in range(2)]
            taints[:2] = [(settles[0] | settles[1]).choose(0, self._worst(taints[:2]))]
        return self._worst(taints)

    def _of_shuffle(self, old: ir.Warp) -> Term:
        """Shuffle the taint too, with the number of its lane. A lane whose source is missing gets its own."""
        probe, (mask, _, amount) = self.probe, (self.value(each) for each in old.operands)
        lane, sent = probe.lane.cast(uint32), self._of(old.operands[1]).cast(uint32)
        answer = probe.term(Value(uint32))
        probe.build.emit(
            ir.Warp(old.name, (mask, (sent * WARP + lane).value, amount), (answer.value,), old.span)
        )
        source, step = probe.term(amount) & WARP - 1, ir.SHUFFLE_STEPS.get(old.name)
        source = lane.apply(step, source) if step else source
        is_missing = (source < WARP) & source.differs(answer & WARP - 1)
        taint = is_missing.choose(source + self.survey.sites[old] * WARP, answer >> 5).cast(int32)
        return self._worst((taint, self._of(old.operands[2])))
