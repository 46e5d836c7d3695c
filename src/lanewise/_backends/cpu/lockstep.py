"""Whether all the threads of a block are sure to meet every barrier together."""

from __future__ import annotations

from lanewise._backends.cpu.divergence import Divergence
from lanewise._ir import nodes as ir
from lanewise._ir import walk


def in_lockstep(body: ir.Block) -> bool:
    """Whatever comes from memory counts as differing, since it can change between one gang and the next."""
    statements, sources = list(walk.statements(body)), walk.sources(body)
    differing = {
        result
        for each in statements
        if isinstance(each, ir.Load | ir.Atomic | ir.Warp | ir.BlockCount)
        or (isinstance(each, ir.Query) and each.quantity in ("thread", "global", "lane"))
        for result in walk.results(each)
    }
    while True:
        before = len(differing)
        for each in statements:
            if isinstance(each, ir.Operation):
                if not differing.isdisjoint(each.operands):
                    differing.add(each.result)
            elif isinstance(each, ir.If | ir.Loop | ir.Scope):
                merged = (*each.results, *(each.carried if isinstance(each, ir.Loop) else ()))
                differing.update(value for value in merged if not differing.isdisjoint(sources[value]))
        divergence = Divergence(body, differing.__contains__)
        differing.update(result for each in divergence.divergent for result in walk.results(each))
        if len(differing) == before or not divergence.stays_whole:
            return divergence.stays_whole
