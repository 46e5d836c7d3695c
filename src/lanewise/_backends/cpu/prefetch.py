"""Ask early for the memory that later gangs will use.

A processor's own prefetcher stops at each page, and follows only so many streams at once.
"""

from __future__ import annotations

from collections import defaultdict

from lanewise._backends.cpu.memory import Memory, Place
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS

_LINE = 64  # bytes in a cache line
_MAX_STRIDE = 32  # bytes from lane to lane
_AHEAD = 1536  # bytes
_AHEAD_IN_LOOPS = 256  # each trip is a stream of its own, and all must fit the cache


def find_streams(body: ir.Block, strides: dict[Value, int | None]) -> dict[ir.Statement, int]:
    """Return the accesses whose memory the following gangs go on from, each with the bytes to look ahead."""
    by_array: dict[Value, dict[Value, tuple[ir.Statement, int]]] = defaultdict(dict)

    def search(block: ir.Block, ahead: int) -> None:
        for statement in block.statements:
            if isinstance(statement, ir.Load | ir.Store):
                address = statement.address
                if ahead and 0 < (strides.get(address.offset) or 0) <= _MAX_STRIDE:
                    by_array[address.base].setdefault(address.offset, (statement, ahead))
            elif isinstance(statement, ir.Loop):
                leaps = any(strides[value] for value in statement.carried)
                search(statement.body, _AHEAD_IN_LOOPS if leaps else 0)
            else:
                for inner in walk.blocks(statement):
                    search(inner, ahead)

    search(body, _AHEAD)
    streams: dict[ir.Statement, int] = {}
    for accesses in by_array.values():
        found, most = list(accesses.values()), LIMITS.prefetched_streams
        streams.update(found[: most // 2] + found[-most // 2 :])  # a stencil's outer rows
    return streams


def prefetch(memory: Memory, address: ir.Address, ahead: int) -> None:
    root, offset = memory.roots.get(address.base), memory.gang[address.offset]
    if root is None or root.private:
        return
    place, gang_bytes = Place(root, offset, address.displacement), offset.stride * memory.gang.lanes
    locality = 3 if ahead == _AHEAD else 2  # the first or the second level of cache
    for line in range(0, gang_bytes, _LINE):
        pointer = memory.pointer(place, offset.scalar, max(ahead, 2 * gang_bytes) + line)
        hints = ("i32", 0), ("i32", locality), ("i32", 1)
        memory.writer.call("void", "llvm.prefetch.p0", ("ptr", pointer), *hints)
