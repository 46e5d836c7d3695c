"""Which accesses to prefetch for.

A processor's own prefetcher stops at each page, and follows few streams.
"""

from __future__ import annotations

from collections import defaultdict

from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS

NEXT_GANGS = 1536  # bytes to look ahead
_IN_LOOPS = 256  # each trip is a stream of its own, and all must fit the cache
_MAX_STRIDE = 32  # bytes from lane to lane


def find_streams(body: ir.Block, shapes: Shapes) -> dict[ir.Statement, int]:
    """Return the accesses whose memory the following gangs go on from, each with the bytes to look ahead."""
    by_array: dict[Value, dict[Value, tuple[ir.Statement, int]]] = defaultdict(dict)

    def search(block: ir.Block, ahead: int) -> None:
        for statement in block.statements:
            if isinstance(statement, ir.Load | ir.Store):
                address, shape = statement.address, shapes[statement.address.offset]
                if ahead and shape.is_exact and 0 < (shape.stride or 0) <= _MAX_STRIDE:
                    by_array[address.base].setdefault(address.offset, (statement, ahead))
            elif isinstance(statement, ir.Loop):
                leaps = any(shapes[value].stride for value in statement.carried)
                search(statement.body, _IN_LOOPS if leaps else 0)
            else:
                for inner in walk.blocks(statement):
                    search(inner, ahead)

    search(body, NEXT_GANGS)
    streams: dict[ir.Statement, int] = {}
    most = LIMITS.prefetched_streams
    for accesses in by_array.values():
        found = list(accesses.values())
        streams.update(found[: most // 2] + found[-most // 2 :])  # a stencil's outer rows
    return streams
