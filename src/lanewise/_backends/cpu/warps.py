"""Warp operations, for a gang that is one whole warp."""

from __future__ import annotations

from lanewise._backends.cpu.gang import I32, Gang, Wide
from lanewise._backends.cpu.geometry import WARP
from lanewise._backends.llvm.writer import Form
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant
from lanewise._types.scalars import uint32

_LANES = Form("i32", WARP)
_NUMBERS = _LANES.each(range(WARP))


def emit_warp(gang: Gang, warp: ir.Warp) -> list[Wide]:
    writer = gang.writer
    if warp.name == "sync":  # the lanes are in step already
        return []
    if warp.name == "active":
        return [Wide(uint32, gang.bits(gang.mask))]
    members, value = gang[warp.operands[0]], gang[warp.operands[1]]

    def among_members(lanes: str) -> str:
        return writer.value(f"and {_LANES} {gang.vector(members)}, {lanes}")

    if warp.name == "ballot":
        votes = gang.bits(gang.both(gang.mask, gang.vector(value)))
        return [Wide(uint32, vector=among_members(writer.splat(_LANES, votes)))]
    if warp.name == "match":
        form, values, peers = gang.form(value.type), gang.vector(value), gang.collector(uint32, 1)
        with gang.each_lane(value) as (lane, (own,)):
            equal = writer.value(f"icmp eq {form} {values}, {writer.splat(form, own)}")
            peers.put(lane, gang.bits(gang.both(gang.mask, equal)))
        return [Wide(uint32, vector=among_members(peers.vector()))]
    return [_shuffle(gang, warp, value, among_members(writer.splat(_LANES, gang.bits(gang.mask))))]


def _shuffle(gang: Gang, warp: ir.Warp, value: Wide, taking_part: str) -> Wide:
    writer, form, own = gang.writer, gang.form(value.type), gang.vector(value)
    amount = warp.operands[2]
    source = writer.value(f"and {_LANES} {gang.vector(gang[amount])}, {_LANES.all(WARP - 1)}")
    if warp.name != "shuffle":
        source = writer.value(f"{ir.SHUFFLE_STEPS[warp.name]} {_LANES} {_NUMBERS}, {source}")
    inside = writer.value(f"icmp ult {_LANES} {source}, {_LANES.all(WARP)}")
    source = writer.select(_LANES, inside, source, _NUMBERS)
    if isinstance(amount, Constant):
        step = int(amount.value) % WARP
        sources = {
            "shuffle": [step] * WARP,
            "shuffle_up": [lane - step if lane >= step else lane for lane in range(WARP)],
            "shuffle_down": [lane + step if lane + step < WARP else lane for lane in range(WARP)],
            "shuffle_xor": [lane ^ step for lane in range(WARP)],
        }
        others = writer.shuffle(form, own, "poison", sources[warp.name])
    else:
        writer.do(f"store {form} {own}, ptr {gang.scratch(0)}, align 8")
        pointers = writer.value(f"getelementptr {form.element}, ptr {gang.scratch(0)}, {_LANES} {source}")
        arguments = (
            (form.of("ptr"), pointers),
            (I32, 4),
            (gang.mask_form, gang.mask_form.all("true")),
            (form, own),
        )
        others = writer.call(form, f"llvm.masked.gather.{form.mangled}.{form.of('ptr').mangled}", *arguments)
    present = writer.value(
        f"trunc {_LANES} {writer.value(f'lshr {_LANES} {taking_part}, {source}')} to {gang.mask_form}"
    )
    return Wide(value.type, vector=writer.select(form, present, others, own))
