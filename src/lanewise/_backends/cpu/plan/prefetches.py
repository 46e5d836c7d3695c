"""Chooses the accesses to prefetch for.

A processor's own prefetcher stops at each page, and follows only a few streams of addresses.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS


class Prefetch(NamedTuple):
    ahead: int  # bytes
    level: int  # of the cache to fill


_NEXT_GANGS = Prefetch(512, 1)
_IN_LOOPS = Prefetch(256, 2)  # each trip is a stream of its own, and all must fit the cache
_MAX_STRIDE = 32  # bytes from lane to lane
_APART, _LARGEST_TILE = 512, 8192  # bytes


def find_prefetches(body: ir.Block, shapes: Shapes) -> dict[ir.Statement, Prefetch]:
    """Return a prefetch for each access that moves steadily through memory from gang to gang."""
    by_array = defaultdict[Value, dict[tuple[Value, int], tuple[ir.Load | ir.Store, Prefetch]]](dict)

    def search(block: ir.Block, prefetch: Prefetch | None) -> None:
        for statement in block.statements:
            if isinstance(statement, ir.Load | ir.Store):
                address, shape = statement.address, shapes[statement.address.offset]
                if prefetch and shape.is_exact and 0 < shape.known_stride <= _MAX_STRIDE:
                    place = address.offset, round(address.displacement / _APART)
                    by_array[address.base].setdefault(place, (statement, prefetch))
            elif isinstance(statement, ir.Loop) and isinstance(statement.body.end, ir.Yield):
                search(statement.body, _IN_LOOPS if _leaps(statement, shapes) else None)
            else:
                for inner in walk.blocks(statement):
                    search(inner, prefetch)

    search(body, _NEXT_GANGS)
    prefetches: dict[ir.Statement, Prefetch] = {}
    most = LIMITS.prefetched_streams
    for accesses in by_array.values():
        found = list(accesses.values())
        # If a block reads a tile in several parts, the prefetch must reach past the whole tile.
        starts = [each.address.displacement for each, _ in found]
        tile = min(max(starts) - min(starts), _LARGEST_TILE) if shapes.rules.geometry.by_block else 0
        for access, prefetch in found[: most // 2] + found[-most // 2 :]:  # a stencil's outer rows
            prefetches[access] = prefetch._replace(ahead=prefetch.ahead + tile)
    return prefetches


def _leaps(loop: ir.Loop, shapes: Shapes) -> bool:
    """Say whether a loop strides over the grid, goes down an array's columns, or looks up where to go."""
    if any(shapes[value].stride for value in loop.carried):
        return True
    moving = set(loop.carried)
    for each in loop.body.statements:
        if (
            isinstance(each, ir.Operation)
            and each.result.type.is_integer
            and not moving.isdisjoint(each.operands)
        ):
            if each.name == "mul" and not isinstance(each.operands[1], ir.Constant):
                return True
            moving.add(each.result)
        looked_up = each.results if isinstance(each, ir.Load) and each.address.offset in moving else ()
        if any(value.type.is_integer and shapes[value].is_uniform for value in looked_up):
            return True
    return False
