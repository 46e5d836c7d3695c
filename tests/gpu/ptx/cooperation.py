"""Barriers and warp instructions: a thread waits at one until its partners have come or ended."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from gpu.ptx.decoding import opcode
from gpu.ptx.memory import BrokenRule
from gpu.ptx.parser import Literal

UNDEFINED = 0xDEADBEEF  # what a shuffle reads from a thread that takes no part


@dataclass
class Meeting:
    """An instruction that threads run together."""

    step: Callable
    kind: str  # threads can meet at different instructions of one kind: "block" or "warp"; else ""
    mask: Callable | None = None  # reads the partners in the warp; None for the whole block


def warp_bits(batch, threads, truth=True):
    """Return, for every warp, the mask of those of `threads` for which `truth` holds."""
    bits = np.bincount(batch.warp[threads], (1 << batch.lane[threads]) * truth, batch.warp[-1] + 1)
    return bits.astype(np.uint32)


def _in_my_warp(frame, truth=True):
    return warp_bits(frame.batch, frame.threads, truth)[frame.batch.warp[frame.threads]]


def _mask(code):
    read = code.reader(code.operands[-1], "u32")

    def mask(frame):
        masks = np.broadcast_to(read(frame), frame.threads.shape)
        if not (masks >> frame.batch.lane[frame.threads] & 1).all():
            raise BrokenRule(f"a thread is not in its own mask: {code.text}")
        return masks

    return mask


@opcode("bar", "barrier")
def _barrier(code):
    code.take("cta"), code.take("aligned")
    if code.take("warp"):
        code.need("sync")
        return Meeting(lambda frame: None, "warp", _mask(code))
    if code.need("sync", "red") == "sync":
        if code.operands != [Literal(0)]:
            raise code.unknown()
        return Meeting(lambda frame: None, "block")
    name = code.need("popc", "and", "or")
    target, _, predicate = code.operands
    read, write = code.reader(predicate, "pred"), code.writer(target, code.type)

    def reduce(frame):
        blocks = frame.batch.block[frame.threads]
        count = np.bincount(blocks, np.broadcast_to(read(frame), blocks.shape))[blocks]
        write(frame, count == np.bincount(blocks)[blocks] if name == "and" else count)

    return Meeting(reduce, "")


@opcode("activemask")
def _active(code):
    write = code.writer(code.operands[0], "b32")
    return lambda frame: write(frame, _in_my_warp(frame))


@opcode("vote")
def _vote(code):
    code.need("sync")
    name, mask = code.need("ballot", "all", "any", "uni"), _mask(code)
    write, read = code.writer(code.operands[0], code.type), code.reader(code.operands[1], "pred")

    def vote(frame):
        yes, voters = _in_my_warp(frame, read(frame)) & mask(frame), _in_my_warp(frame) & mask(frame)
        write(frame, {"all": yes == voters, "uni": (yes == voters) | (yes == 0)}.get(name, yes))

    return Meeting(vote, "", mask)


def _by_warp(frame, values):
    """Return a row for each thread, with the values of the 32 lanes of its warp."""
    batch, threads = frame.batch, frame.threads
    table = np.zeros((batch.warp[-1] + 1, 32), values.dtype)
    table[batch.warp[threads], batch.lane[threads]] = values
    return table[batch.warp[threads]]


@opcode("match")
def _match(code):
    code.need("sync"), code.need("any")
    mask, write, read = (
        _mask(code),
        code.writer(code.operands[0], "b32"),
        code.reader(code.operands[1], code.type),
    )

    def match(frame):
        same = _by_warp(frame, read(frame)) == read(frame)[:, None]
        write(frame, (same << np.arange(32)).sum(axis=1) & _in_my_warp(frame) & mask(frame))

    return Meeting(match, "", mask)


@opcode("shfl")
def _shuffle(code):
    code.need("sync")
    mode, mask = code.need("up", "down", "bfly", "idx"), _mask(code)
    targets = code.operands[0] if isinstance(code.operands[0], tuple) else (code.operands[0],)
    writes = [code.writer(*pair) for pair in zip(targets, ("b32", "pred"), strict=False)]
    reads = [code.reader(operand, "b32") for operand in code.operands[1:4]]

    def shuffle(frame):
        values, b, c = (read(frame) for read in reads)
        lane, b, segment = frame.batch.lane[frame.threads], b & 31, c >> 8 & 31
        bound = lane & segment | c & 31 & ~segment
        sources = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}
        valid = sources[mode] >= bound if mode == "up" else sources[mode] <= bound
        source = np.where(valid, sources[mode], lane)
        present = (_in_my_warp(frame) & mask(frame)) >> source & 1
        result = np.where(present, _by_warp(frame, values)[np.arange(len(lane)), source], UNDEFINED)
        for write, column in zip(writes, (result, valid), strict=False):
            write(frame, column)

    return Meeting(shuffle, "", mask)
