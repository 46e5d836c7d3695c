"""Proves that the lanes at a warp operation give consistent masks, so that they can exchange at once."""

from __future__ import annotations

from functools import cache

from lanewise._backends.cpu.abi.geometry import WARP
from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.evaluate import evaluate
from lanewise._ir.nodes import Constant, Number, Value
from lanewise._limits import LIMITS


def masks_agree(body: ir.Block, shapes: Shapes) -> bool:
    """Say whether every lane that a mask names gives that same mask, if it is at that operation too."""
    statements = list(walk.statements(body))
    definitions = {value: each for each in statements for value in walk.results(each)}

    @cache
    def agrees(mask: Value, depth: int) -> bool:
        if shapes[mask].is_uniform:
            return True
        match definitions.get(mask) if depth else None:
            case ir.Warp("match" | "ballot", (among, _)):
                return agrees(among, depth - 1)
            case ir.Operation("and" | "cast", operands) if all(
                each.type.is_integer and each.type.bitwidth >= WARP and agrees(each, depth - 1)
                for each in operands
            ):
                return True
        masks = [int(each) for each in by_lane(mask, depth)]
        return bool(masks) and all(
            masks[lane] == own for own in masks for lane in range(WARP) if own >> lane & 1
        )

    @cache
    def by_lane(value: Value, depth: int) -> list[Number]:
        """Return a value's number in each lane, or an empty list if it depends on more than the lane."""
        if isinstance(value, Constant):
            return [value.value] * WARP
        match definitions.get(value) if depth else None:
            case ir.Operation("and", (position, Constant(value=bits))) if 0 <= bits < WARP and is_lane_number(
                position
            ):
                return [lane & int(bits) for lane in range(WARP)]
            case ir.Operation(name, operands):
                rows = zip(*(by_lane(each, depth - 1) for each in operands), strict=False)
                return [evaluate(name, row, operands[-1].type, value.type) for row in rows]
        return []

    def is_lane_number(position: Value) -> bool:
        shape = shapes[position]
        return shape.is_exact and shape.stride == 1 and shape.multiple >= WARP

    meetings = (each for each in statements if isinstance(each, ir.Warp) and each.name != "active")
    return all(agrees(each.operands[0], LIMITS.linear_depth) for each in meetings)
