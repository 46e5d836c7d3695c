"""Removes the repeats of coverage's counters that inlining and unrolling leave, which would split up runs."""

from __future__ import annotations

from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions

COUNTERS = "the counts of lines"  # the name of their arrays


def drop_repeated_counters(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    arrays = {function.parameters[each.pointer] for each in function.arrays if each.name == COUNTERS}

    def counter_of(statement: ir.Statement) -> object:
        match statement:
            case ir.If(_, ir.Block([ir.Atomic(_, ir.Address(base, offset, displacement))]), _, ()):
                return (base, offset, displacement) if base in arrays else None
        return None

    def thinned(block: ir.Block, earlier: set[object]) -> ir.Block:
        passed, kept = set(earlier), list[ir.Statement]()
        for each in block.statements:
            if (counter := counter_of(each)) is None or counter not in passed:
                inner = [thinned(part, passed) for part in walk.blocks(each)]
                kept.append(walk.with_blocks(each, inner) if inner else each)
                passed.add(counter)
        return ir.Block(kept, block.end)

    return replace(function, body=thinned(function.body, set())) if arrays else function
