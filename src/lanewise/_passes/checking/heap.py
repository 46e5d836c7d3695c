"""Memory for the checker's lists and graphs. The launcher frees it all when the launch ends."""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir.terms import Term
from lanewise._passes.checking.interface import Finding, Input, State
from lanewise._passes.checking.probe import Probe
from lanewise._types.scalars import int64

_CHUNK_BYTES = 2**16


class Heap:
    """For use in serial subroutines."""

    def __init__(self, probe: Probe) -> None:
        self.probe, self.cursor, self.limit = probe, probe.launch_word(), probe.launch_word()

    def allocate(self, words: int) -> Term:
        """Return the address of so many zeros."""
        probe = self.probe
        with probe.when(self.cursor.get() + 8 * words > self.limit.get()):
            probe.call(self._grow)
        self.cursor.set((start := self.cursor.get()) + 8 * words)
        return start

    def _grow(self) -> None:
        probe, chunks = self.probe, self.probe.state(State.CHUNKS)
        operands = probe.input(Input.CALLOC), probe.term(1), probe.term(_CHUNK_BYTES)
        chunk = probe.term(ir.Value(int64))
        probe.build.emit(
            ir.Instruction("call_address", tuple(each.value for each in operands), (chunk.value,), None)
        )
        probe.stop_if(chunk.equals(0), Finding.OUT_OF_MEMORY)
        probe.at(chunk).set(chunks.get())
        chunks.set(chunk)
        self.cursor.set(chunk + 8)
        self.limit.set(chunk + _CHUNK_BYTES)
