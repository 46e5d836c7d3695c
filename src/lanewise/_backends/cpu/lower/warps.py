"""Lowers warp operations among the lanes that are on. In a kernel that has any, a gang is one whole warp."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.cpu.abi.geometry import WARP
from lanewise._backends.cpu.lower.addressing import Scattered
from lanewise._backends.cpu.lower.gang import SCRATCH, Gang
from lanewise._backends.cpu.lower.gathers import gather
from lanewise._backends.cpu.lower.tables import picked_from
from lanewise._ir import nodes as ir
from lanewise._ir.evaluate import evaluate
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import int32, int64, uint32


def lower_warp(gang: Gang, warp: ir.Warp) -> list[Value]:
    code = gang.code
    if warp.name == "sync":  # the lanes are in step already
        return []
    if warp.name == "active":
        return [gang.bits(gang.mask).value]
    members = code.term(gang.operand(warp.operands[0]))
    if warp.name == "absent":
        return [_absent(gang, members)]
    value = gang.operand(warp.operands[1])
    if warp.name == "ballot":
        return [(members & gang.bits(gang.both(gang.mask, value))).value]
    if warp.name == "match":
        return [(members & _peers(gang, value)).value]
    return [_shuffle(gang, warp, value, members & gang.bits(gang.mask))]


def folded(gang: Gang, name: str, vector: Value, distances: Sequence[int]) -> Value:
    """Return what a butterfly leaves in lane 0. Each step needs only half of the lanes before it."""
    code, lanes = gang.code, list(range(WARP))
    for distance in distances[:-1]:
        kept = [lane for lane in lanes if not lane & distance]
        halves = (tuple(lanes.index(lane ^ flip) for lane in kept) for flip in (0, distance))
        parts = [code.pure("shuffle", vector.type, len(kept), vector, details=each) for each in halves]
        vector, lanes = code.op(name, *parts), kept
    return code.op(name, *(gang.extract(vector, code.term(lane)) for lane in range(2)))


def peers_of(gang: Gang, key: Value) -> Value:
    """As `_peers`, for a value of the thread. Lanes that differ by a stride are each alone."""
    if not gang.width:  # one lane of the warp is taking its turn
        lane = gang.context.position[0].cast(uint32) & WARP - 1
        return (lane.like(1) << lane).value
    if gang.shapes[key].is_exact and gang.shapes[key].stride:
        return gang.numbers(uint32, [1 << lane for lane in range(WARP)])
    return _peers(gang, gang.operand(key)).value


def _peers(gang: Gang, value: Value) -> Term:
    """Return, for each lane, the lanes that are on and hold the same value."""
    if not value.lanes:
        return gang.bits(gang.mask)
    code = gang.code
    peers = code.variable(uint32, gang.width, 0)
    remaining = code.variable(uint32, initial=gang.bits(gang.mask))
    code.write(space := gang.scratch(0), value, SCRATCH)
    with code.forever() as done:  # a trip for each different value
        place = code.advance(space, gang.lowest_lane(remaining.term()) * value.type.itemsize)
        are_equal = code.op("eq", value, code.read(place, value.type, SCRATCH))
        group = gang.bits(are_equal) & remaining.term()
        peers.set(code.op("select", are_equal, group.value, peers.get()))
        remaining.set(rest := remaining.term() & ~group)
        code.leave_if(rest.equals(0), done)
    return peers.term()


def _absent(gang: Gang, members: Term) -> Value:
    """Return nonzero if a lane's mask names a live thread that is not here with the same mask."""
    assert gang.context.alive
    missing = members & gang.bits(gang.context.alive) & ~_peers(gang, members.value)
    return (
        gang.bits(gang.both(gang.mask, missing.differs(0).value)).value
        if missing.value.lanes
        else missing.value
    )


def _shuffle(gang: Gang, warp: ir.Warp, own: Value, taking_part: Term) -> Value:
    """Return each lane's source's value, or its `own` if the source is not `taking_part`."""
    code, amount, step = gang.code, warp.operands[2], ir.SHUFFLE_STEPS.get(warp.name)
    if not own.lanes:
        return own
    distance = code.term(gang.operand(amount)) & WARP - 1
    if isinstance(distance.value, Constant):
        number = distance.value.value
        picks = [
            int(evaluate(step, [lane, number], int64, int64) if step else number) for lane in range(WARP)
        ]
        picks = [pick if 0 <= pick < WARP else lane for lane, pick in enumerate(picks)]
        source = code.term(gang.numbers(uint32, picks))
        others = code.value("shuffle", own.type, WARP, own, details=tuple(picks))
    elif not step and not distance.value.lanes:
        source, others = distance, gang.extract(own, distance.cast(int64))
    else:
        lane = code.term(gang.steps(uint32))
        source = lane.apply(step, distance) if step else distance
        source = (source < WARP).choose(source, lane)
        others = _from_lanes(gang, own, source.cast(int32).value)
    if taking_part.value == Constant(uint32, 2**WARP - 1):
        return others
    return code.op("select", ((taking_part >> source) & 1).differs(0).value, others, own)


def _from_lanes(gang: Gang, vector: Value, sources: Value) -> Value:
    code, width = gang.code, gang.code.target.register_bytes // 4
    if code.target.permutes and vector.type.itemsize == 4:
        words, parts = code.bitcast(vector, int32), [range(at, at + width) for at in range(0, WARP, width)]
        table = [code.pure("shuffle", int32, width, words, details=tuple(each)) for each in parts]
        return code.bitcast(picked_from(gang, table, sources), vector.type)
    code.write(space := gang.scratch(2), vector, SCRATCH)
    return gather(gang, Scattered(space, sources, vector.type.itemsize), SCRATCH, vector.type, 1, True)[0]
