"""Lowers `Suspend`, `Spill` and `Reload`.

A team is in *lockstep* if all its threads go from region to region together. Otherwise each thread has a
*state*: 0 if it has ended or is running, and else the point at which it is suspended, with one of the flags
below if that is no barrier.
"""

from __future__ import annotations

from lanewise._backends.cpu.abi.job import Header, Outcome
from lanewise._backends.cpu.lower.code import RARELY
from lanewise._backends.cpu.lower.gang import Gang, Lanes
from lanewise._backends.cpu.lower.launch import OWN
from lanewise._backends.cpu.plan.plan import STATES
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Value
from lanewise._types.scalars import int32, int64

PAUSED = 1 << 29
MEETING = 1 << 30  # it waits for others of its warp, and may go on once this flag is cleared


def resumable_state(after: ir.Suspend) -> int:
    """Return the state of the threads that may go on from a suspension."""
    return after.point | PAUSED * (after.reason == "pause")


def slot_place(lanes: Lanes, frame: Value, slot: ir.Slot) -> Value:
    launch, arena = lanes.launch, lanes.launch.plan.arena
    if slot.owner == "team":
        return lanes.code.advance(launch.team.arena, arena.offsets[slot])
    return lanes.code.advance(frame, arena.frame[slot])


def read_lanes(lanes: Lanes, frame: Value, slot: ir.Slot) -> Value:
    return lanes.code.read(slot_place(lanes, frame, slot), slot.type, OWN, lanes.width)


def write_lanes(lanes: Lanes, frame: Value, slot: ir.Slot, value: Value, mask: Value) -> None:
    """Set a thread's slot in the lanes of a mask.

    The others may belong to threads that are suspended already.
    """
    lanes.code.blend(slot_place(lanes, frame, slot), lanes.spread(value), mask, OWN)


def spill(gang: Gang, slot: ir.Slot, value: Value) -> None:
    if slot.owner == "thread":
        if gang.reloaded.get(slot) is not gang.operand(value):
            write_lanes(gang, gang.context.frame, slot, gang.operand(value), gang.mask)
    else:
        gang.code.write(slot_place(gang, gang.context.frame, slot), gang.as_shape(value, slot.stride), OWN)


def reload(gang: Gang, slot: ir.Slot) -> Value:
    if slot.owner == "team":
        return gang.context.team_slots[slot]
    if slot.owner == "thread":
        gang.reloaded[slot] = read_lanes(gang, gang.context.frame, slot)
        return gang.reloaded[slot]
    return gang.code.read(slot_place(gang, gang.context.frame, slot), slot.type, OWN)


def suspend(gang: Gang, suspension: ir.Suspend) -> None:
    launch, code, point = gang.launch, gang.code, suspension.point
    if not launch.plan.function.in_lockstep:
        state = resumable_state(suspension) | MEETING * (suspension.reason == "warp")
        write_lanes(gang, gang.context.frame, STATES, Constant(int32, state), gang.mask)
        if suspension.reason in ("warp", "pause"):
            launch.header(Header.PENDING).set(1)
            return
        other = launch.header(Header.BARRIER).get()
        with code.when(other.differs(0) & other.differs(point), RARELY):
            launch.fail(
                Outcome.BARRIERS_DIFFER, 0, gang.context.position, [other.value, Constant(int64, point)]
            )
    launch.header(Header.BARRIER).set(point)
