"""Barriers and warp instructions: a thread waits at one until its partners have come or ended.

Partners need not be at the same instruction. Those of a warp instruction are the threads in its mask, at any
instruction with the same qualifiers and the same mask.
"""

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

    kind: object  # equal for the instructions at which threads can meet
    mask: Callable | None = None  # reads the partners in the warp; None for the whole block
    give: Callable = lambda frame: 0  # reads what a thread brings
    # Is given, for each thread, a row of what the lanes of its warp brought and the mask of its partners.
    take: Callable = lambda frame, brought, partners: None
    step: Callable = lambda frame: None  # runs afterwards, for all those at this instruction


def _bits_by_group(groups, lanes, count=0):
    return np.bincount(groups, 1 << lanes, count).astype(np.uint32)


def _bits(rows):
    return (rows.astype(np.int64) << np.arange(32)).sum(axis=1)


def meet_in_block(frame, arrivals, alive):
    """Return those of the threads in `arrivals`, pairs of a meeting and who waits there, that may go on."""
    waiting, block = np.concatenate([threads for _, threads in arrivals]), frame.batch.block
    return waiting[np.bincount(block[waiting])[block[waiting]] == np.bincount(block[alive])[block[waiting]]]


def meet_in_warp(frame, arrivals, alive):
    """The same for warp instructions. Those that may go on exchange their values first."""
    batch, warps = frame.batch, frame.batch.warp[-1] + 1
    masks, partners = np.zeros((2, len(batch.warp)), np.int64)
    brought = np.zeros((warps, 32), np.uint64)
    for meeting, threads in arrivals:
        frame.select(threads)
        masks[threads] = meeting.mask(frame)
        brought[batch.warp[threads], batch.lane[threads]] = meeting.give(frame)
    waiting = np.concatenate([threads for _, threads in arrivals])
    _, groups = np.unique(batch.warp[waiting] << 32 | masks[waiting], return_inverse=True)
    partners[waiting] = _bits_by_group(groups, batch.lane[waiting])[groups]
    awaited = masks & _bits_by_group(batch.warp[alive], batch.lane[alive], warps)[batch.warp]
    for meeting, threads in arrivals:
        if len(met := threads[partners[threads] == awaited[threads]]):
            frame.select(met)
            meeting.take(frame, brought[batch.warp[met]], partners[met])
    return waiting[partners[waiting] == awaited[waiting]]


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
        return Meeting("warp", _mask(code))
    if code.need("sync", "red") == "sync":
        if code.operands != [Literal(0)]:
            raise code.unknown()
        return Meeting("block")
    name = code.need("popc", "and", "or")
    target, _, predicate = code.operands
    read, write = code.reader(predicate, "pred"), code.writer(target, code.type)

    def reduce(frame):
        blocks = frame.batch.block[frame.threads]
        count = np.bincount(blocks, np.broadcast_to(read(frame), blocks.shape))[blocks]
        write(frame, count == np.bincount(blocks)[blocks] if name == "and" else count)

    return Meeting(reduce, step=reduce)


@opcode("activemask")
def _active(code):
    write = code.writer(code.operands[0], "b32")

    def active(frame):
        warps = frame.batch.warp[frame.threads]
        write(frame, _bits_by_group(warps, frame.batch.lane[frame.threads])[warps])

    return active


@opcode("vote")
def _vote(code):
    code.need("sync")
    name, mask = code.need("ballot", "all", "any", "uni"), _mask(code)
    write, read = code.writer(code.operands[0], code.type), code.reader(code.operands[1], "pred")

    def vote(frame, brought, voters):
        yes = _bits(brought) & voters
        write(frame, {"all": yes == voters, "uni": (yes == voters) | (yes == 0)}.get(name, yes))

    return Meeting(("vote", name), mask, read, vote)


@opcode("match")
def _match(code):
    code.need("sync"), code.need("any")
    write, read = code.writer(code.operands[0], "b32"), code.reader(code.operands[1], code.type)

    def match(frame, brought, partners):
        own = brought[np.arange(len(brought)), frame.batch.lane[frame.threads]]
        write(frame, _bits(brought == own[:, None]) & partners)

    return Meeting(("match", code.type), _mask(code), read, match)


@opcode("shfl")
def _shuffle(code):
    code.need("sync")
    mode, mask = code.need("up", "down", "bfly", "idx"), _mask(code)
    targets = code.operands[0] if isinstance(code.operands[0], tuple) else (code.operands[0],)
    writes = [code.writer(*pair) for pair in zip(targets, ("b32", "pred"), strict=False)]
    give, *reads = (code.reader(operand, "b32") for operand in code.operands[1:4])

    def shuffle(frame, brought, partners):
        b, c = (read(frame) for read in reads)
        lane, b, segment = frame.batch.lane[frame.threads], b & 31, c >> 8 & 31
        bound = lane & segment | c & 31 & ~segment
        sources = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}
        valid = sources[mode] >= bound if mode == "up" else sources[mode] <= bound
        source = np.where(valid, sources[mode], lane)
        result = np.where(partners >> source & 1, brought[np.arange(len(lane)), source], UNDEFINED)
        for write, column in zip(writes, (result, valid), strict=False):
            write(frame, column)

    return Meeting(("shfl", mode), mask, give, shuffle)
