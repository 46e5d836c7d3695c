"""Exchanges among the 32 threads of a warp: shuffles, votes and matches."""

from __future__ import annotations

from lanewise._builtins.numbers.comparisons import truth
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE, Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._language.bundles import Struct
from lanewise._language.intrinsic import intrinsic
from lanewise._language.items import NONE, Item, Packed, Scalar, Tuple
from lanewise._language.weak_typing import (
    REARRANGES,
)
from lanewise._types.scalars import ScalarType, int32, integer_type, pointer, uint32, uint64
from lanewise.errors import TypingError

_ALL = Scalar(constant(uint32, uint32.maxval))


def _exchange(build: Builder, name: ir.WarpName, type: ScalarType, *operands: Value) -> Value:
    result = Value(type)
    build.emit(ir.Warp(name, operands, (result,), build.span))
    return result


def _uint32(build: Builder, item: Item, role: str = "mask") -> Value:
    if not isinstance(item, Scalar) or not item.type.is_integer:
        raise TypingError(f"the {role} of a warp operation must be an integer, not `{item.type}`")
    return build.cast(item.value, uint32)


def _word(build: Builder, value: Value) -> Value:
    bits = value.type.bitwidth
    unsigned = build.bitcast(value, integer_type(bits, signed=False)) if value.type.is_float else value
    return build.cast(unsigned, uint64 if bits == 64 else uint32)


def _from_word(build: Builder, word: Value, type: ScalarType) -> Value:
    if not type.is_float:
        return build.cast(word, type)
    return build.bitcast(build.cast(word, integer_type(type.bitwidth, signed=False)), type)


def _shuffle(build: Builder, name: ir.WarpName, mask: Item, value: Item, source: Item) -> Item:
    if not isinstance(value, Scalar | Packed | Tuple | Struct) or any(
        leaf.type is pointer for leaf in value.leaves()
    ):
        raise TypingError(f"a shuffle moves numbers, vectors and structs, not `{value.type}`")
    members, lane, moved = _uint32(build, mask), _uint32(build, source, "lane"), []
    for leaf in value.leaves():
        word = _word(build, leaf)
        moved.append(_from_word(build, _exchange(build, name, word.type, members, word, lane), leaf.type))
    return value.rebuilt(iter(moved))


@intrinsic("shfl_sync", weak=REARRANGES)
def shfl_sync(build: Builder, mask: Item, value: Item, src_lane: Item) -> Item:
    """Return the `value` of the thread in lane `src_lane`."""
    return _shuffle(build, "shuffle", mask, value, src_lane)


@intrinsic("shfl_up_sync", weak=REARRANGES)
def shfl_up_sync(build: Builder, mask: Item, value: Item, delta: Item) -> Item:
    """Return the `value` of lane `laneid - delta`, or this thread's own if there is no such lane."""
    return _shuffle(build, "shuffle_up", mask, value, delta)


@intrinsic("shfl_down_sync", weak=REARRANGES)
def shfl_down_sync(build: Builder, mask: Item, value: Item, delta: Item) -> Item:
    """Return the `value` of lane `laneid + delta`, or this thread's own if there is no such lane."""
    return _shuffle(build, "shuffle_down", mask, value, delta)


@intrinsic("shfl_xor_sync", weak=REARRANGES)
def shfl_xor_sync(build: Builder, mask: Item, value: Item, lane_mask: Item) -> Item:
    """Return the `value` of lane `laneid ^ lane_mask`."""
    return _shuffle(build, "shuffle_xor", mask, value, lane_mask)


def _ballot(build: Builder, mask: Item, predicate: Value) -> Value:
    return _exchange(build, "ballot", uint32, _uint32(build, mask), predicate)


def _nobody(build: Builder, mask: Item, predicate: Value) -> Value:
    return build.op("eq", _ballot(build, mask, predicate), 0)


@intrinsic("ballot_sync")
def ballot_sync(build: Builder, mask: Item, predicate: Item) -> Item:
    """Return an int32 with a bit set for each thread of `mask` whose `predicate` is true."""
    return Scalar(build.cast(_ballot(build, mask, truth(build, predicate)), int32))


@intrinsic("all_sync")
def all_sync(build: Builder, mask: Item, predicate: Item) -> Item:
    """Return whether `predicate` is true in every thread of `mask`."""
    return Scalar(_nobody(build, mask, build.op("not", truth(build, predicate))))


@intrinsic("any_sync")
def any_sync(build: Builder, mask: Item, predicate: Item) -> Item:
    """Return whether `predicate` is true in any thread of `mask`."""
    return Scalar(build.op("not", _nobody(build, mask, truth(build, predicate))))


@intrinsic("eq_sync")
def eq_sync(build: Builder, mask: Item, predicate: Item) -> Item:
    """Return whether the threads of `mask` agree on the truth of `predicate`."""
    vote = truth(build, predicate)
    return Scalar(build.op("or", _nobody(build, mask, vote), _nobody(build, mask, build.op("not", vote))))


def _match(build: Builder, mask: Item, value: Scalar) -> Value:
    return _exchange(build, "match", uint32, _uint32(build, mask), _word(build, value.value))


@intrinsic("match_any_sync", Item, Scalar)
def match_any_sync(build: Builder, mask: Item, value: Scalar) -> Item:
    """Return an int32 with a bit set for each thread of `mask` whose `value` has the same bits."""
    return Scalar(build.cast(_match(build, mask, value), int32))


@intrinsic("match_all_sync", Item, Scalar)
def match_all_sync(build: Builder, mask: Item, value: Scalar) -> Item:
    """Return the threads of `mask` and `True` if `value` has the same bits in all, or else `(0, False)`."""
    matching = _match(build, mask, value)
    same = build.op("eq", matching, _ballot(build, mask, TRUE))
    return Tuple((Scalar(build.cast(build.op("select", same, matching, 0), int32)), Scalar(same)))


@intrinsic("syncwarp")
def syncwarp(build: Builder, mask: Item = _ALL) -> Item:
    """Wait for the threads of `mask`, by default the whole warp."""
    build.emit(ir.Warp("sync", (_uint32(build, mask),), (), build.span))
    return NONE


@intrinsic("activemask")
def activemask(build: Builder) -> Item:
    """Return a uint32 with a bit set for each thread of the warp that runs this call together."""
    return Scalar(_exchange(build, "active", uint32))


@intrinsic("lanemask_lt")
def lanemask_lt(build: Builder) -> Item:
    """Return a uint32 with a bit set for each lane before this thread's."""
    return Scalar(build.op("sub", build.op("shl", 1, build.cast(build.query("lane"), uint32)), 1))
