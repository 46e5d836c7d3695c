"""The reference interpreter: scheduling, barriers, warps and memory."""

import numpy as np
import pytest
from ir.handwritten import Kernel

from lanewise._ir import nodes as ir
from lanewise._ir.builder import text
from lanewise._ir.interpreter.scheduler import interpret
from lanewise._ir.verifier import verify
from lanewise._types.scalars import int32, int64, uint32
from lanewise.errors import BarrierError

ZERO, ONE = ir.Constant(int64, 0), ir.Constant(int64, 1)
EVERYONE = ir.Constant(uint32, 2**32 - 1)


def run(kernel, blocks, threads, slots, shared_bytes=0):
    function, memory = kernel.finish(), np.zeros(slots, np.int64)
    verify(function)
    interpret(function, [memory.ctypes.data], (blocks, 1, 1), (threads, 1, 1), shared_bytes)
    return memory.tolist()


def test_a_barrier_orders_shared_memory_and_ignores_ended_threads():
    k = Kernel()
    tile, alias = (k.allocate("shared", None, 8, name) for name in ("tile", "alias"))
    t = k.query("thread")
    k.emit(ir.If(k.op("lt", t, 5), ir.Block([], ir.Yield()), ir.Block([], ir.Exit()), (), None))
    k.store(k.slot(t, tile), k.query("global"))
    count = ir.Value(int32)
    k.emit(ir.BlockCount(k.op("lt", t, 3), count, None))
    mirrored = k.load(k.slot(k.op("sub", 4, t), alias), int64)
    k.store(k.slot(k.query("global")), k.op("mul", mirrored, k.cast(count, int64)))

    assert run(k, 2, 6, 12, shared_bytes=40) == [12, 9, 6, 3, 0, 0, 30, 27, 24, 21, 18, 0]


@pytest.mark.parametrize("scopes", [("block", "block"), ("block", "grid"), ("grid", "grid")])
def test_different_barriers_are_an_error(scopes):
    k = Kernel()
    first, second = (ir.Barrier(scope, None) for scope in scopes)
    k.when(k.op("lt", k.query("thread"), 2), lambda: k.emit(first), lambda: k.emit(second))

    with pytest.raises(BarrierError, match=r"thread \(2, 0, 0\)"):
        run(k, 1, 4, 1)


def test_a_grid_barrier_waits_for_the_last_block():
    k = Kernel()
    k.atomic("add", k.slot(6), ONE)
    k.emit(ir.Barrier("grid", None))
    k.store(k.slot(k.query("global")), k.load(k.slot(6), int64))

    assert run(k, 3, 2, 7) == [6] * 7


def test_a_spin_lock_with_a_warp_operation_inside_finishes():
    k = Kernel()
    k.spin(lambda: k.op("ne", k.atomic("cas", k.slot(0), ZERO, ONE), 0))
    total = k.load(k.slot(1), int64)
    k.store(k.slot(1), k.op("add", total, k.op("popcount", k.warp("active", result=uint32))))
    k.atomic("exch", k.slot(0), ZERO)

    assert run(k, 2, 5, 2) == [0, 10]


def test_a_warp_waits_for_its_thread_that_waits_for_a_later_block():
    k = Kernel()
    k.when(k.op("eq", k.query("global"), 7), lambda: k.store(k.slot(8), ONE))
    k.when(k.op("eq", k.query("global"), 0), lambda: k.spin(lambda: k.op("eq", k.load(k.slot(8), int64), 0)))
    k.store(k.slot(k.query("global")), k.warp("active", result=uint32))

    assert run(k, 2, 4, 9) == [15] * 8 + [1]


def test_threads_meet_again_after_loops_of_different_lengths():
    k = Kernel()
    t = k.query("thread")

    def step(trip, total):
        return k.op("add", trip, 1), k.op("add", total, k.op("popcount", k.warp("active", result=uint32)))

    _, total = k.repeat((ZERO, ZERO), lambda trip, _: k.op("lt", trip, t), step)
    k.repeat(
        (ZERO,), lambda trip: k.op("lt", trip, k.op("mul", t, 300)), lambda trip: (k.op("add", trip, 1),)
    )
    k.store(k.slot(t), total)
    k.store(k.slot(k.op("add", t, 4)), k.warp("active", result=uint32))

    assert run(k, 1, 4, 8) == [0, 3, 5, 6, 15, 15, 15, 15]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("shuffle", lambda lane: 3),
        ("shuffle_up", lambda lane: lane - 3),
        ("shuffle_down", lambda lane: lane + 3),
        ("shuffle_xor", lambda lane: lane ^ 3),
    ],
)
def test_a_shuffle_keeps_its_own_value_when_the_source_is_absent(name, source):
    k = Kernel()
    t = k.query("thread")
    k.store(k.slot(t), k.warp(name, EVERYONE, k.cast(t, uint32), ir.Constant(uint32, 35), result=uint32))

    warps = range(32), range(32, 38)
    expected = [
        warp[source(t % 32)] if 0 <= source(t % 32) < len(warp) else t for warp in warps for t in warp
    ]
    assert run(k, 1, 38, 38) == expected


def test_votes_count_only_the_mask():
    k = Kernel()
    t, mask = k.query("thread"), ir.Constant(uint32, 0b0111)
    odd = k.op("and", t, 1)
    k.store(k.slot(t), k.warp("ballot", mask, k.op("eq", odd, 1), result=uint32))
    k.store(k.slot(k.op("add", t, 4)), k.warp("match", mask, k.cast(odd, uint32), result=uint32))

    assert run(k, 1, 4, 8) == [2, 2, 2, 2, 5, 2, 5, 2]


def test_local_memory_is_per_thread_and_constant_memory_has_its_data():
    k = Kernel()
    own = k.allocate("local", 8, 8, "own")
    table = k.allocate("constant", 24, 8, "table", data=np.array([7, 8, 9], np.int64).tobytes())
    t = k.query("thread")
    k.store(k.slot(0, own), k.load(k.slot(t, table), int64))
    k.emit(ir.Barrier("block", None))
    k.store(k.slot(t), k.load(k.slot(0, own), int64))

    assert run(k, 1, 3, 3) == [7, 8, 9]


def test_a_failed_check_ends_the_launch(capsys):
    k = Kernel()
    i = k.query("global")
    k.check(k.op("lt", i, 3), ValueError, "too far: ", i)
    k.emit(ir.Print(text(i, ";"), None))

    with pytest.raises(ValueError, match=r"too far: 3\n  in block \(1, 0, 0\), thread \(1, 0, 0\)"):
        run(k, 4, 2, 1)
    assert capsys.readouterr().out == "0;1;2;"
