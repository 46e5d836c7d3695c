"""A shuffle, vote, match or `syncwarp` waits for the lanes in its mask, wherever they are."""

import numpy as np
import pytest

import lanewise
from lanewise import cuda, int32, int64
from lanewise.errors import BarrierError

ALL = 0xFFFFFFFF


def in_two_arms(t, two):
    if t % 32 < 16:
        return cuda.shfl_xor_sync(ALL, t, 16) + 1000
    return cuda.shfl_xor_sync(ALL, 2 * t, 16)


def in_two_branches(t, two):
    found = 0
    if t % 2:
        found = cuda.popc(cuda.ballot_sync(ALL, t % 32 < 8))
    if t % 2 == 0:
        found = -cuda.popc(cuda.ballot_sync(ALL, True))
    return found


def on_different_trips(t, two):
    for trip in range(2 * two):
        if trip == t % 4:
            return cuda.shfl_xor_sync(ALL, 10 * t + trip, 1)
    return -1


def at_depth(t, depth):
    return at_depth(t, depth - 1) + 100 if depth else cuda.match_any_sync(ALL, t % 32 // 4) & 0xFF


def at_different_depths(t, two):
    return at_depth(t, t % (two + 1))


def as_lanes_end(t, two):
    total = 0
    for _ in range(t % 4 + 1):
        total = total * 100 + cuda.popc(cuda.ballot_sync(ALL, True))
    return total


def with_masks_that_cross(t, two):
    """At each call, one half of the warp meets on its own while the other half waits for it."""
    total = 0
    for trip in range(two):
        mask = ALL if trip == t % 32 // 16 else 0xFFFF << (t & 16)
        total = total * 100 + cuda.popc(cuda.ballot_sync(mask, trip == t % 32 // 16))
    return total


def after_an_early_return(t, two):
    tile = cuda.shared.array(64, int32)
    if t % 32 >= 16:
        cuda.syncwarp()
        return tile[t - 16]
    tile[t] = 3 * t
    cuda.syncwarp()
    return 0


def after_a_wait(t, two):
    flag = cuda.shared.array(1, int32)
    flag[0] = 0
    cuda.syncthreads()
    if t == 63:
        cuda.atomic.exch(flag, 0, two)
    seen = 0
    while t % 32 == 5 and not seen:
        seen = cuda.atomic.add(flag, 0, 0)
    return cuda.shfl_sync(ALL, int64(seen), 5)


T = np.arange(64)
ANSWERS = {
    in_two_arms: np.where(T % 32 < 16, 2 * (T ^ 16) + 1000, T ^ 16),
    in_two_branches: np.where(T % 2, 20, -20),
    on_different_trips: 10 * (T ^ 1) + (T ^ 1) % 4,
    at_different_depths: (15 << T % 32 // 4 * 4 & 0xFF) + T % 3 * 100,
    as_lanes_end: np.array([32, 3224, 322416, 32241608])[T % 4],
    with_masks_that_cross: np.where(T % 32 < 16, 3200, 32),
    after_an_early_return: np.where(T % 32 < 16, 0, 3 * (T - 16)),
    after_a_wait: np.full(64, 2),
}


# Checking mode reports lanes that leave such a loop early and then store.
@pytest.mark.parametrize(
    ("function", "check"),
    [(each, check) for each in ANSWERS for check in (False, True) if not (check and each is as_lanes_end)],
)
@pytest.mark.sampled(2)
def test_lanes_meet(function, check):
    @cuda.jit(check=check)
    def kernel(out, two):
        t = cuda.threadIdx.y * 8 + cuda.threadIdx.x
        out[cuda.blockIdx.x, t] = function(t, two)

    kernel[2, (8, 8)](out := np.zeros((2, 64), np.int64), 2)
    assert out.tolist() == [ANSWERS[function].tolist()] * 2


def past_a_barrier(t):
    if t < 16:
        cuda.shfl_xor_sync(ALL, t, 16)
    cuda.syncthreads()


def at_different_kinds(t):
    if t < 16:
        cuda.shfl_up_sync(ALL, t, 0)
    else:
        cuda.shfl_down_sync(ALL, t, 0)


def with_different_masks(t):
    cuda.syncwarp(ALL if t < 2 else ALL - 1)


@pytest.mark.parametrize("device", ["cpu", "_interpreter"])
@pytest.mark.parametrize(
    ("function", "names"),
    [
        (past_a_barrier, ["shfl_xor_sync", "syncthreads"]),
        (at_different_kinds, ["shfl_up_sync", "shfl_down_sync"]),
        (with_different_masks, ["syncwarp"]),
    ],
)
def test_lanes_that_can_never_meet_are_an_error_with_both_lines(function, names, device):
    @cuda.jit
    def kernel():
        function(cuda.threadIdx.x)

    with lanewise.device(device), pytest.raises(BarrierError, match="can never meet") as caught:
        kernel[1, 32]()
    assert all(f"cuda.{name}(" in str(caught.value) for name in names)


@pytest.mark.parametrize("check", [False, True])
def test_calls_of_syncwarp_in_three_arms_meet(check):
    @cuda.jit(check=check)
    def kernel(out):
        tile, t = cuda.shared.array(64, int64), cuda.threadIdx.x
        if t % 3 == 0:
            tile[t] = own = out[t] + t
            cuda.syncwarp()
            found = tile[t ^ 1] + own
            cuda.syncwarp()
        elif t % 3 == 1:
            tile[t] = t
            cuda.syncwarp()
            found = 2 * tile[t ^ 1]
            cuda.syncwarp()
        else:
            tile[t] = t
            cuda.syncwarp()
            found = -tile[t ^ 1]
            cuda.syncwarp()
        tile[t] = 0
        out[t] = found

    kernel[1, 64](out := np.zeros(64, np.int64))
    assert out.tolist() == [((t ^ 1) + t, 2 * (t ^ 1), -(t ^ 1))[t % 3] for t in range(64)]


def test_syncwarp_waits_for_a_lane_that_only_reads_and_ends(capsys):
    @cuda.jit
    def kernel(a):
        if cuda.threadIdx.x == 0:
            cuda.syncwarp()
            a[0] = 99
        else:
            print(a[0])

    kernel[1, 2](a := np.array([7]))
    assert (capsys.readouterr().out, a[0]) == ("7\n", 99)


def test_calls_of_syncwarp_in_two_loops_meet():
    @cuda.jit
    def kernel(out, split):
        t = cuda.threadIdx.x
        if t < split:
            for _ in range(len(out)):
                cuda.syncwarp()
                out[t] += 1
        else:
            for _ in range(len(out)):
                out[t] += 2
                cuda.syncwarp()

    kernel[1, 64](out := np.zeros(64, np.int64), 32)
    assert out.tolist() == [64] * 32 + [128] * 32
    kernel[1, 64](out := np.zeros(64, np.int64), 5)
    assert out.tolist() == [64] * 5 + [128] * 59
