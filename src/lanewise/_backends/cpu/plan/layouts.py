"""All that is known or guessed, besides their shapes, about where the accesses of one body go."""

from __future__ import annotations

from lanewise._backends.cpu.plan.lattices import Lattices
from lanewise._backends.cpu.plan.plan import Plan
from lanewise._backends.cpu.plan.runs import find_broken_runs, find_butterflies, find_doubtful, find_pieces
from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._backends.cpu.plan.streams import find_streams
from lanewise._backends.cpu.plan.tallies import find_rows
from lanewise._ir import nodes as ir


class Layouts:
    """Off the usual path nothing is looked for, since it would only make the code longer."""

    def __init__(self, plan: Plan, body: ir.Block, shapes: Shapes, is_usual: bool) -> None:
        is_wide = is_usual and shapes.rules.lanes > 1
        self.lattices = Lattices(body, shapes) if is_wide else None
        self.runs = find_broken_runs(body, shapes) if is_wide else set()
        self.butterflies = find_butterflies(body, shapes) if is_wide and plan.target.permutes else set()
        self.doubtful = find_doubtful(body, shapes) if is_wide else set()
        self.pieces = find_pieces(body, shapes) if is_wide else {}
        self.streams = find_streams(body, shapes) if is_wide and plan.geometry.band == 1 else {}
        self.rows = find_rows(body, plan.tallies) if is_usual else {}
