"""Computes varying integers in 32 bits where they fit, which doubles the lanes in a register.

Uniform and affine integers stay 64 bits wide: they are scalars, and mostly end up in addresses.
"""

from __future__ import annotations

from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.plan import RegionShapes
from lanewise._backends.cpu.plan.strategies import side_by_side_counter
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._passes.narrow import narrowed


def narrow_vectors(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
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
    return narrowed(function, ranges, (scalars - divisions) | tests)
