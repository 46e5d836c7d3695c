"""The reference interpreter: scheduling, barriers, warps and memory."""

import numpy as np
import pytest
from ir.handwritten import Kernel

from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE, text
from lanewise._ir.interpreter.scheduler import interpret
from lanewise._ir.verifier import verify
from lanewise._types.scalars import int32, int64, uint32
from lanewise.errors import BarrierError

ZERO, ONE = ir.Constant(int64, 0), ir.Constant(int64, 1)
EVERYONE = ir.Constant(uint32, 2**32 - 1)


def run(kernel, blocks, threads, slots, shared_bytes=0, seed=0):
    function, memory = kernel.finish(), np.zeros(slots, np.int64)
    verify(function)
    interpret(function, [memory.ctypes.data], (blocks, 1, 1), (threads, 1, 1), shared_bytes, seed=seed)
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

    with pytest.raises(BarrierError, match=r"different barriers\n.* waits here\n.* waits here"):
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


def test_the_seed_decides_the_order_of_threads():
    k = Kernel()
    k.store(k.slot(k.op("add", k.atomic("add", k.slot(0), ONE), 1)), k.query("global"))

    first, again, other = (run(k, 2, 8, 17, seed=seed)[1:] for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(first) == list(range(16)) != first


def test_the_lanes_of_a_warp_are_not_in_step():
    k = Kernel()
    k.store(k.slot(0), k.op("add", k.load(k.slot(0), int64), 1))

    assert 1 < run(k, 1, 32, 1)[0] < 32  # some updates are lost, and some are not


@pytest.mark.parametrize("setter", [0, 2, 7])
def test_a_vote_waits_for_a_lane_that_waits_for_any_other_thread(setter):
    k = Kernel()
    k.when(k.op("eq", k.query("global"), setter), lambda: k.store(k.slot(8), ONE))
    k.when(k.op("eq", k.query("thread"), 1), lambda: k.spin(lambda: k.op("eq", k.load(k.slot(8), int64), 0)))
    k.store(k.slot(k.query("global")), k.warp("ballot", EVERYONE, TRUE, result=uint32))

    assert run(k, 2, 4, 9) == [15] * 8 + [1]


def test_votes_pair_up_in_the_order_of_each_lane_and_leave_out_those_that_have_ended():
    k = Kernel()
    t = k.query("thread")

    def step(trip, seen):
        vote = k.warp("ballot", EVERYONE, TRUE, result=uint32)
        return k.op("add", trip, 1), k.op("add", k.op("mul", seen, 16), vote)

    _, seen = k.repeat((ZERO, ZERO), lambda trip, _: k.op("lt", trip, t), step)
    k.store(k.slot(t), step(ZERO, seen)[1])

    assert run(k, 1, 4, 4) == [0xF, 0xFE, 0xFEC, 0xFEC8]


@pytest.mark.parametrize(
    "other",
    [
        ir.Barrier("block", None),
        ir.Warp("sync", (ir.Constant(uint32, 15),), (), None),
        ir.Warp("ballot", (EVERYONE, TRUE), (ir.Value(uint32),), None),
    ],
    ids=["barrier", "mask", "kind"],
)
def test_lanes_that_can_never_meet_are_an_error(other):
    k = Kernel()
    k.when(k.op("lt", k.query("thread"), 2), lambda: k.warp("sync", EVERYONE), lambda: k.emit(other))

    with pytest.raises(BarrierError, match="can never meet"):
        run(k, 1, 4, 1)


def test_a_wait_that_nobody_can_end_is_an_error():
    k = Kernel()
    k.spin(lambda: k.op("eq", k.load(k.slot(0), int64), 0))

    with pytest.raises(BarrierError, match="no other can change"):
        run(k, 2, 4, 1)


def test_the_active_lanes_are_any_that_agree_on_it():
    k = Kernel()
    k.store(k.slot(k.query("thread")), k.warp("active", result=uint32))

    masks = run(k, 1, 32, 32)
    assert masks == [sum(1 << lane for lane in range(32) if masks[lane] == mask) for mask in masks]
    assert 1 < len(set(masks)) < 32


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
    t = k.query("thread")
    odd, mask = k.op("and", t, 1), k.op("select", k.op("lt", t, 3), ir.Constant(uint32, 0b0111), 0b1000)
    k.store(k.slot(t), k.warp("ballot", mask, k.op("eq", odd, 1), result=uint32))
    k.store(k.slot(k.op("add", t, 4)), k.warp("match", mask, k.cast(odd, uint32), result=uint32))

    assert run(k, 1, 4, 8) == [2, 2, 2, 8, 5, 2, 5, 8]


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
    k.emit(ir.Print(text(i, ";"), None))
    k.emit(ir.Barrier("grid", None))
    k.check(k.op("ne", i, 3), ValueError, "too far: ", i)

    with pytest.raises(ValueError, match=r"too far: 3\n  in block \(1, 0, 0\), thread \(1, 0, 0\)"):
        run(k, 2, 2, 1)
    assert sorted(capsys.readouterr().out.split(";")) == ["", "0", "1", "2", "3"]
