"""Compares each access with the stamps that earlier ones left on the same cells.

A cell keeps its last writer, two readers and two threads that used atomics. Two are enough: one is the
earliest that is not yet ordered, and the other differs from it, so no thread can be both. The lanes of a
gang all see a cell as it was, so each reads back its stamp to learn whether another lane took the cell.
"""

from __future__ import annotations

from collections.abc import Callable

from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.terms import Term
from lanewise._passes.checking.order import Order
from lanewise._passes.checking.probe import MULTIPLE, Cell, Finding, Need, Probe
from lanewise._passes.checking.survey import Access, scalar_of
from lanewise._types.scalars import uint64

_READERS = Need.READER, Need.LATER_READER
_UPDATERS = Need.UPDATER, Need.LATER_UPDATER


class Races:
    def __init__(self, probe: Probe, order: Order) -> None:
        self.probe, self.order, survey = probe, order, probe.survey
        self.rewriting = set(survey.rewrites.values())
        mixed = any(
            {ir.Load, ir.Store} <= kinds for each in survey.memories.values() for kinds in each.kinds.values()
        )
        self.own_stores = probe.variable() if mixed else None  # a bit for each site, since the last barrier

    def barrier(self) -> None:
        if self.own_stores:
            self.own_stores.set(0)

    def read(self, load: ir.Load, address: ir.Address) -> None:
        for cell in self._cells(load, address, ir.Store, ir.Atomic):
            if ir.Store in cell.rivals:
                assert self.own_stores
                writer = cell.entry(Need.WRITER).get()
                with self.probe.when(~cell.is_before(writer)):
                    # A thread may read what it stored itself, although others store the same.
                    own = self.own_stores.get() >> (self.probe.site_of(writer) & 63)
                    cell.report_if((own & writer & MULTIPLE).equals(0), writer)
            cell.require_after(ir.Atomic, _UPDATERS)
            cell.join(_READERS)

    def update(self, atomic: ir.Atomic, address: ir.Address) -> None:
        for cell in self._cells(atomic, address, ir.Load, ir.Store):
            cell.require_after(ir.Store, (Need.WRITER,))
            cell.require_after(ir.Load, _READERS)
            cell.join(_UPDATERS)

    def write(self, store: ir.Store, address: ir.Address, value: Term, perform: Callable[[], None]) -> None:
        probe, cells = self.probe, self._cells(store, address, ir.Store)

        def differs() -> Term:
            if store in self.rewriting:  # its value may be the same only by a lost update
                return probe.term(TRUE)
            held = probe.term(probe.build.load(address, value.type))
            return held.bits.differs(value.bits) if value.type.is_float else held.differs(value)

        for cell in cells:
            entry = cell.entry(Need.WRITER)
            writer = entry.get()
            is_free, is_multiple = cell.is_before(writer), (writer & MULTIPLE).differs(0)

            def changes_a_common_value(
                cell: _Cell = cell, writer: Term = writer, is_free: Term = is_free
            ) -> Term:
                changes = differs()
                cell.report_if(changes & ~is_free, writer)
                if ir.Load not in cell.rivals:  # the others that stored it count as readers
                    with probe.when(changes):
                        cell.require_after(ir.Store, _READERS)
                return changes

            with_others = (~is_free | is_multiple).value
            (takes,) = probe.build.branch(
                with_others, lambda: [changes_a_common_value().value], lambda: [TRUE]
            )
            with probe.when(probe.term(takes)):
                cell.require_after(ir.Load, _READERS)
                entry.set(cell.stamp)
            cell.require_after(ir.Atomic, _UPDATERS)
        perform()
        for cell in cells:
            entry = cell.entry(Need.WRITER)
            writer = entry.get()
            with probe.when(writer.differs(cell.stamp)):
                cell.report_if(differs(), writer)
                entry.set(writer | MULTIPLE)
                cell.join(_READERS)
        if self.own_stores and any(ir.Load in cell.rivals for cell in cells):
            self.own_stores.set(self.own_stores.get() | 1 << probe.survey.sites[store] % 64)

    def _cells(self, access: Access, address: ir.Address, *conflicting: type) -> list[_Cell]:
        memory = self.probe.survey.memories[address.base]
        rivals = self.probe.survey.rivals(access, memory)
        if rivals.isdisjoint(conflicting):
            return []
        count, stamp = scalar_of(access).type.itemsize // memory.cell, self.order.stamp(access)
        return [_Cell(self.order, address, index, rivals, stamp) for index in range(count)]


class _Cell:
    """One of the cells that an access covers."""

    def __init__(self, order: Order, address: ir.Address, index: int, rivals: set[type], stamp: Term) -> None:
        self.order, self.probe, self.address, self.index = order, order.probe, address, index
        self.rivals, self.stamp, self.memory = rivals, stamp, order.survey.memories[address.base]

    def entry(self, need: Need) -> Cell:
        return self.probe.shadow(need, self.address, uint64, self.memory.cell, self.index)

    def is_before(self, stamp: Term) -> Term:
        return self.order.is_before(stamp, self.memory.space)

    def report_if(self, condition: Term, other: Term) -> None:
        self.probe.stop_if(condition, Finding.RACE, self.stamp, other, self.address)

    def require_after(self, kind: type, needs: tuple[Need, ...]) -> None:
        for need in needs if kind in self.rivals else ():
            other = self.entry(need).get()
            self.report_if(~self.is_before(other), other)

    def join(self, needs: tuple[Need, Need]) -> None:
        probe, (first, second) = self.probe, map(self.entry, needs)
        with probe.when(self.is_before(first.get())):
            first.set(self.stamp)
        holder = first.get()
        with probe.when(holder.differs(self.stamp)):
            if not probe.survey.syncs_warps:
                second.set(self.stamp)
                return
            # `syncwarp` may order a whole warp at once, so a thread of another warp must not be forgotten.
            is_far = (((holder ^ self.stamp) & (probe.tick - 1)) >> probe.thread_shift) >= 32
            with probe.when(is_far | self.is_before(second.get())):
                second.set(self.stamp)
