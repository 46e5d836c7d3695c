"""Collects all that is known or guessed about the addresses in one body, besides their shapes."""

from __future__ import annotations

from lanewise._backends.cpu.plan.lattices import Lattices
from lanewise._backends.cpu.plan.plan import Plan
from lanewise._backends.cpu.plan.prefetches import find_prefetches
from lanewise._backends.cpu.plan.runs import (
    find_broken_runs,
    find_butterflies,
    find_row_splits,
    find_weak_guesses,
)
from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._backends.cpu.plan.tallies import find_tally_rows
from lanewise._ir import nodes as ir


class AccessPatterns:
    """Patterns are looked for only in code that most gangs run. Elsewhere they would only lengthen it."""

    def __init__(self, plan: Plan, body: ir.Block, shapes: Shapes, is_usual: bool) -> None:
        is_wide = is_usual and shapes.rules.lanes > 1
        self.lattices = Lattices(body, shapes) if is_wide else None
        self.broken_runs = find_broken_runs(body, shapes) if is_wide else {}
        self.butterflies = find_butterflies(body, shapes) if is_wide and plan.target.permutes else set()
        self.weak_guesses = find_weak_guesses(body, shapes) if is_wide else set()
        self.row_splits = find_row_splits(body, shapes) if is_wide else {}
        self.prefetches = find_prefetches(body, shapes) if is_wide and plan.geometry.band == 1 else {}
        self.tally_rows = find_tally_rows(body, plan.tallies) if is_usual else {}
