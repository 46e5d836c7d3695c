"""Finds the *sweeps*: loops whose trips are independent, and in which a thread goes along an array.

If each thread has a row or a chunk of its own, neighbouring threads are far apart but neighbouring trips are
not. So the threads take turns, and the lanes run one thread's next few trips.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple, TypeAlias

from lanewise._analysis.loops import Counter, counter_of, has_one_exit
from lanewise._backends.cpu.abi.geometry import WARP
from lanewise._backends.cpu.plan.shapes import UNIFORM, Shape, ShapeRules, Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value
from lanewise._limits import LIMITS
from lanewise._types.scalars import pointer

_Access: TypeAlias = ir.Load | ir.Store
_PLAIN = (ir.Operation, ir.Load, ir.Store, ir.Check, ir.If, ir.Scope, ir.Loop)


class Sweep(NamedTuple):
    counter: Counter
    trip: ir.Block  # the loop's body without its exit
    inputs: list[Value]  # that it uses from outside
    shapes: Shapes  # where the lanes are consecutive trips


def separate_arrays(function: ir.Function, assumptions: Assumptions) -> set[Value]:
    constants = (each.pointer for each in function.allocations if each.space == "constant")
    return {*function.parameters, *constants} if assumptions.disjoint else set()


def find_sweep(loop: ir.Loop, arrays: Container[Value], rules: ShapeRules, gang_bytes: int) -> Sweep | None:
    """It may use only the `separate_arrays`. The widest of its accesses is to take `gang_bytes`."""
    counter = counter_of(loop) if len(loop.carried) == 1 and not loop.results else None
    if not (
        counter and counter.rises and counter.step == Constant(counter.value.type, 1) and has_one_exit(loop)
    ):
        return None
    trip = ir.Block(counter.trip(loop).statements, ir.Yield())
    inside = list(walk.statements(trip))
    accesses = [each for each in inside if isinstance(each, _Access)]
    if not (
        len(inside) <= LIMITS.copied_statements
        and counter.value.type.signed
        and counter.value.type.itemsize >= 4
        and all(isinstance(each, _PLAIN) for each in inside)
        and all(each.address.base in arrays and not each.caching for each in accesses)
        and any(isinstance(each, ir.Store) for each in accesses)
    ):
        return None
    inputs = [
        each for each in walk.free_values(trip) if each is not counter.value and each.type is not pointer
    ]
    lanes = min(gang_bytes // max(walk.moved(each)[0].type.itemsize for each in accesses), WARP)
    shapes = rules.with_lanes(lanes).of_body(trip, dict.fromkeys(inputs, UNIFORM) | {counter.value: Shape(1)})
    is_wide = all(_is_wide(each, shapes) for each in accesses)
    suits = (
        is_wide and _are_independent(accesses, shapes) and _can_restart(trip) and _stay_put(inside, shapes)
    )
    return Sweep(counter, trip, inputs, shapes) if suits else None


def _is_wide(access: _Access, shapes: Shapes) -> bool:
    stride, row = shapes[access.address.offset].stride, _bytes(access)
    return abs(stride or 0) == row or (stride == 0 and isinstance(access, ir.Load))


def _bytes(access: _Access) -> int:
    return sum(each.type.itemsize for each in walk.moved(access))


def _are_independent(accesses: list[_Access], shapes: Shapes) -> bool:
    """Say whether a trip stores just one scalar to an array, or else keeps to elements of its own."""
    by_array = defaultdict[Value, list[_Access]](list)
    for each in accesses:
        by_array[each.address.base].append(each)
    return all(
        shapes[own[0].address.offset].is_exact
        and len({(each.address.offset, each.address.displacement, _bytes(each)) for each in own}) == 1
        for own in by_array.values()
        if sum(len(walk.moved(each)) for each in own) > 1 and any(isinstance(each, ir.Store) for each in own)
    )


def _stay_put(inside: list[ir.Statement], shapes: Shapes) -> bool:
    """Say whether each store in an inner loop goes to one element, which is the trip's own."""
    return all(
        shapes[each.address.offset].is_exact and each.address.offset in walk.free_values(ir.Block([loop]))
        for loop in inside
        if isinstance(loop, ir.Loop)
        for each in walk.statements(loop.body)
        if isinstance(each, ir.Store)
    )


def _can_restart(trip: ir.Block) -> bool:
    """Say whether the trips can be made again after a check has failed, to find the first that fails."""
    inside = list(walk.statements(trip))
    read = {each.address.base for each in inside if isinstance(each, ir.Load)}
    has_changed = False
    for statement in trip.statements:
        own = list(walk.statements(ir.Block([statement])))
        changes = [isinstance(each, ir.Store) and each.address.base in read for each in own]
        has_changed |= any(changes) and any(isinstance(each, ir.Loop) for each in own)
        for each, is_change in zip(own, changes, strict=True):
            if has_changed and isinstance(each, ir.Check):
                return False
            has_changed |= is_change
    return True
