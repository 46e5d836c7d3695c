"""Computes varying integers in 32 bits where they fit, which doubles the lanes in a register.

Uniform and affine integers stay 64 bits wide: they are scalars, and mostly end up in addresses.
"""

from __future__ import annotations

from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.plan import RegionShapes
from lanewise._backends.cpu.plan.strategies import side_by_side_counter
from lanewise._backends.cpu.plan.sweeps import find_sweep, separate_arrays
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._passes.algebra import Algebra
from lanewise._passes.narrow import narrowed
from lanewise._types.scalars import uint32, uint64

_ANY_GANG = 64  # bytes


def narrow_vectors(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    shuffles_meet = any(each.after and each.after.reason == "warp" for each in function.regions)
    if not shuffles_meet and any(isinstance(each, ir.Warp) for each in walk.statements(function.body)):
        function = _HalfExchanges(function).run()
    ranges = Ranges(function, assumptions)
    bodies = RegionShapes(function, ranges, geometry).of.values()
    scalars = {
        value
        for each in bodies
        for value, shape in each.shapes.items()
        if shape.is_uniform or (shape.is_exact and value.type.is_integer)
    }
    operations = (each for each in walk.statements(function.body) if isinstance(each, ir.Operation))
    divisions = {each.result for each in operations if each.name in ("floordiv", "mod")}  # quicker in 32 bits
    # One scalar makes the test of such a loop, and casts would hide that it counts.
    tests = {
        counter.test.condition
        for each in bodies
        for loop in each.divergent
        if isinstance(loop, ir.Loop) and (counter := side_by_side_counter(loop, each))
    }
    arrays = separate_arrays(function, assumptions)
    for shapes in bodies:
        for loop in shapes.divergent:
            if isinstance(loop, ir.Loop) and (sweep := find_sweep(loop, arrays, shapes.rules, _ANY_GANG)):
                tests |= {*loop.carried, sweep.counter.test.condition, *walk.operands(loop.body.end)}
    return narrowed(function, ranges, (scalars - divisions) | tests, shuffles_meet)


class _HalfExchanges(Algebra):
    """Shuffles or matches 32 bits in place of 64, where the value was widened from so few."""

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not (isinstance(old, ir.Warp) and old.name.startswith(("shuffle", "match"))):
            return super().statement(old)
        mask, value, *rest = self.mapped(old.operands)
        (source,) = self.made_by("cast", value) or (value,)
        if not (value.type is uint64 and source.type.is_integer and source.type.bitwidth <= 32):
            return super().statement(old)
        low = Value(uint32)
        self.emit(ir.Warp(old.name, (mask, self.cast(source, uint32), *rest), (low,), old.span))
        self.bind(
            old.results, [low if old.name == "match" else self.cast(self.cast(low, source.type), uint64)]
        )
        return None
