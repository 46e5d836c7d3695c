"""The barrier for a whole grid. As at a block's barrier, threads that have ended take no part.

One word of the module counts the blocks that wait, the blocks that have ended, and the rounds. The block
that completes the sum starts the next round; the last to end clears the count for the next launch.
"""

from __future__ import annotations

from lanewise._backends.cuda import threads
from lanewise._backends.cuda.memory import RELAXED
from lanewise._backends.llvm.writer import Writer
from lanewise._ir.nodes import Quantity

SHARED_BYTES = 8

_FIELD_BITS = 20  # a cooperative launch has thousands of blocks at most
_WAITING, _ENDED, _ROUND = (1 << _FIELD_BITS * field for field in range(3))
_STATE = "ptr addrspace(1) @grid_state"
_LEADER, _ENDED_THREADS = "ptr addrspace(3) @grid_leader", "ptr addrspace(3) @grid_ended_threads"


class GridBarrier:
    """Make it where the kernel starts, and call `leave` where every thread ends."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        writer.declarations["grid_state"] = "@grid_state = internal addrspace(1) global i64 0, align 8"
        for name in ("grid_leader", "grid_ended_threads"):
            writer.declarations[name] = f"@{name} = internal addrspace(3) global i32 undef, align 4"
        writer.do(f"store volatile i32 0, {_ENDED_THREADS}")
        threads.barrier(writer)

    def wait(self) -> None:
        writer = self._writer
        # Any one thread may have ended, so the block's leader is whichever writes its name last.
        name = "0"
        for axis in range(3):
            name = writer.value(f"shl i64 {name}, 10")
            name = writer.value(f"or i64 {name}, {threads.query(writer, 'thread', 2 - axis)}")
        name = writer.value(f"trunc i64 {name} to i32")
        writer.do(f"store volatile i32 {name}, {_LEADER}")
        threads.barrier(writer)
        with writer.only_if(
            writer.value(f"icmp eq i32 {name}, {writer.value(f'load volatile i32, {_LEADER}')}")
        ):
            before = self._arrive(_WAITING)
            head, after = writer.label(), writer.label()
            writer.jump(head)
            writer.start(head)
            change = writer.value(f"xor i64 {before}, {writer.value(f'load volatile i64, {_STATE}')}")
            writer.branch(writer.value(f"icmp ult i64 {change}, {_ROUND}"), head, after)
            writer.start(after)
            threads.fence(writer, "device")
        threads.barrier(writer)

    def leave(self) -> None:
        writer = self._writer
        threads.fence(writer, "block")
        earlier = writer.value(f"atomicrmw add {_ENDED_THREADS}, i32 1 {RELAXED}")
        ended = writer.value(f"add i64 {writer.value(f'zext i32 {earlier} to i64')}, 1")
        with writer.only_if(writer.value(f"icmp eq i64 {ended}, {self._volume('block_size')}")):
            self._arrive(_ENDED)

    def _arrive(self, field: int) -> str:
        """Count this block in a field, and return the state that results."""
        writer = self._writer
        threads.fence(writer, "device")
        state = writer.value(
            f"add i64 {writer.value(f'atomicrmw add {_STATE}, i64 {field} {RELAXED}')}, {field}"
        )
        waiting = writer.value(f"and i64 {state}, {_ENDED - 1}")
        ended_field = writer.value(f"and i64 {state}, {_ROUND - _ENDED}")
        present = writer.value(f"add i64 {waiting}, {writer.value(f'lshr i64 {ended_field}, {_FIELD_BITS}')}")
        with writer.only_if(writer.value(f"icmp eq i64 {present}, {self._volume('grid_size')}")):
            all_ended = writer.value(f"icmp eq i64 {waiting}, 0")
            cleared = writer.value(f"select i1 {all_ended}, i64 {ended_field}, i64 {waiting}")
            step = writer.value(f"sub i64 {_ROUND}, {cleared}")
            threads.fence(writer, "device")
            writer.value(f"atomicrmw add {_STATE}, i64 {step} {RELAXED}")
        return state

    def _volume(self, quantity: Quantity) -> str:
        total = "1"
        for axis in range(3):
            total = self._writer.value(f"mul i64 {total}, {threads.query(self._writer, quantity, axis)}")
        return total
