"""The pass that puts the checks into a kernel."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._passes.checking.barriers import Barriers
from lanewise._passes.checking.order import Order
from lanewise._passes.checking.probe import Probe
from lanewise._passes.checking.races import Races
from lanewise._passes.checking.survey import Access, Survey, is_barrier
from lanewise._passes.checking.unwritten import Unwritten
from lanewise._passes.checking.warps import Warps
from lanewise._types.scalars import int64


def instrument(function: ir.Function, assumptions: Assumptions) -> tuple[ir.Function, Probe]:
    """Return the kernel with its checks, and the probe whose `needs` are its further parameters.

    Each access must move one scalar. No pass that takes a thread to be alone with its memory may follow.
    """
    checker = _Checker(function, Survey(function, assumptions))
    body = ir.Block(checker.block.statements)
    body.end = checker.inline(function.body)
    parameters = (*function.parameters, *checker.probe.needs.values())
    checked = replace(function, parameters=parameters, allocations=tuple(checker.allocations), body=body)
    return checked, checker.probe


class _Checker(Rewriter):
    def __init__(self, function: ir.Function, survey: Survey) -> None:
        super().__init__(function)
        self.survey, self.probe = survey, Probe(self, survey)
        self.order = Order(self.probe)
        self.races, self.unwritten = (
            Races(self.probe, self.order),
            Unwritten(self.probe, function.allocations),
        )
        self.barriers = Barriers(self.probe, function.body)
        self.warps = Warps(self.probe) if survey.uses_warps else None
        self.loops = {each.body for each in walk.statements(function.body) if isinstance(each, ir.Loop)}

    def inline(self, old: ir.Block, start: int = 0) -> ir.Terminator:
        if old in self.loops:
            self.unwritten.trip()
        end = super().inline(old, start)
        if self.warps and isinstance(old.end, ir.Exit):
            self.warps.end()
        return end

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if self.warps and old in self.survey.sites and not isinstance(old, ir.Load | ir.Warp):
            self.warps.act()
        self.barriers.act(old)
        if isinstance(old, Access):
            roots = sorted(self.survey.roots[old.address.base], key=self.probe.root_numbers.__getitem__)
            self.bind(walk.results(old), self._among(old, roots))
            return None
        end = super().statement(old)
        if is_barrier(old):
            self.barriers.barrier(old)
            self.order.barrier(old)
            self.races.barrier()
        elif isinstance(old, ir.Fence):
            self.order.fence(old)
        elif self.warps and isinstance(old, ir.Warp) and old.name != "active":
            self.warps.act()
            self.warps.operation(old, [self.probe.term(each) for each in self.mapped(old.operands)])
            if old.name == "sync":
                self.order.warp_barrier()
        return end

    def _among(self, old: Access, roots: list[Value]) -> Values:
        """Make the access in whichever of these arrays its pointer has come to be."""
        address = self.address(old.address)
        access = partial(self._access, old, replace(address, base=roots[0]))
        if len(roots) == 1:
            return access()
        is_first = self.op(
            "eq", *(self.apply("address", (each,), int64) for each in (address.base, roots[0]))
        )
        return self.branch(is_first, access, partial(self._among, old, roots[1:]))

    def _access(self, old: Access, address: ir.Address) -> Values:
        if isinstance(old, ir.Store):
            self._store(old, address)
            return ()
        probe, unwritten = self.probe, self.unwritten.is_unwritten(old, address)
        if isinstance(old, ir.Atomic):
            self.races.update(old, address)
            result = self.atomic(old.name, address, *self.mapped(old.operands))
            hears = old in self.survey.listening
            if old.name == "exch" and not hears:
                self.unwritten.write(old, address)
            else:
                self.unwritten.report(old, address, unwritten, at_once=hears)
            self.order.signal(address, sends=True, hears=hears)
            return (result,)
        result, polls = self.load(address, old.results[0].type), old in self.survey.polls
        if polls:
            self.order.signal(address, sends=False, hears=True)
        elif old not in self.survey.rewrites:
            self.races.read(old, address)
        may_race = not polls and ir.Store in self.survey.rivals(old, self.survey.memories[address.base])
        self.unwritten.report(old, address, unwritten, at_once=not may_race)
        return (
            unwritten.choose(probe.term(constant(result.type, 0)), probe.term(result)).value
            if may_race
            else result,
        )

    def _store(self, old: ir.Store, address: ir.Address) -> None:
        probe, value = self.probe, self.value(old.values[0])
        perform = partial(self.store, address, value)
        self.unwritten.write(old, address)
        if not (self.survey.has_fences and self.survey.memories[address.base].signals):
            self.races.write(old, address, probe.term(value), perform)
            return
        # After a fence, a plain store may raise a flag or open a lock.
        has_fenced = self.order.has_fenced.get().differs(0)
        with probe.when(has_fenced):
            perform()
        with probe.when(~has_fenced):
            self.races.write(old, address, probe.term(value), perform)
        self.order.signal(address, sends=True, hears=False)
