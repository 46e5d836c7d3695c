"""The checker skips what an earlier block, barrier or search has settled, and misses nothing by that."""

import numpy as np
import pytest

from lanewise import cuda, int32
from lanewise.errors import RaceError, UninitializedError


def by_its_index(tile, t, b, a):
    tile[t] = t
    a[b, t] = tile[t ^ b // 2]


def by_its_data(tile, t, b, a):
    tile[t ^ (a[b, t] & t)] = t


def by_a_branch(tile, t, b, a):
    tile[t] = t
    if b == 2:
        a[b, t] = tile[63 - t]


def by_its_trips(tile, t, b, a):
    for k in range(b // 2 + 1):
        tile[t ^ k] = t


def after_the_others_return(tile, t, b, a):
    if b < 2:
        return
    tile[t // 2] = t


def without_the_barrier(tile, t, b, a):
    tile[t] = t
    if b < 2:
        cuda.syncthreads()
    a[b, t] = tile[63 - t]


def by_its_mask(tile, t, b, a):
    tile[t] = t
    cuda.syncwarp(0xFFFFFFFF if b < 2 else 0xFFFF << (t & 16))
    a[b, t] = tile[t ^ 16]


def by_its_values(tile, t, b, a):
    tile[t // 2] = a[b, t] * t


def beside_an_access_that_every_block_makes(tile, t, b, a):
    a[b, t] = tile[t]
    if b == 2:
        tile[63 - t] = 1


@pytest.mark.parametrize(
    "body",
    [
        by_its_index,
        by_its_data,
        by_a_branch,
        by_its_trips,
        after_the_others_return,
        without_the_barrier,
        by_its_mask,
        by_its_values,
        beside_an_access_that_every_block_makes,
    ],
)
@pytest.mark.sampled(2)
def test_only_the_third_block_has_a_race(body):
    @cuda.jit
    def kernel(a):
        tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
        tile[t] = 0
        cuda.syncthreads()
        body(tile, t, cuda.blockIdx.x, a)

    def rows():
        return np.repeat(np.int32([[0], [0], [1]]), 64, axis=1)

    kernel[2, 64](rows())
    with pytest.raises(RaceError, match=r"block \(2, 0, 0\)"):
        kernel[3, 64](rows())


def test_one_element_stays_unwritten_in_a_later_block():
    @cuda.jit
    def kernel(out, gap):
        tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
        for half in range(2):
            if t // 32 == half and cuda.grid(1) != gap:
                tile[t] = t
            cuda.syncthreads()
        out[cuda.grid(1)] = tile[63 - t]

    kernel[2, 64](out := np.zeros(128), -1)
    assert out.tolist() == list(range(63, -1, -1)) * 2
    for element in (0, 40, 63):
        with pytest.raises(UninitializedError, match=rf"`tile\[{element}\]`"):
            kernel[2, 64](out, 64 + element)


@pytest.mark.parametrize("barrier", ["none", "block", "grid"])
def test_launches_do_not_race_with_each_other_or_hide_races(barrier):
    @cuda.jit
    def kernel(a, start, distance, rounds):
        for _ in range(rounds):
            if barrier == "block":
                cuda.syncthreads()
            elif barrier == "grid":
                cuda.cg.this_grid().sync()
        i = start + cuda.grid(1)
        a[i] = a[i + distance] + i

    a = np.zeros(2000, np.int64)
    for start, (blocks, rounds) in enumerate([(9, 50), (1, 0), (30, 3), (2, 0), (2, 9)]):
        kernel[blocks, 32](a, start, 1000, rounds)
        kernel[blocks, 32](a, 1000 + start, -1000, 0)
        with pytest.raises(RaceError):
            kernel[blocks, 32](a, start, 31, rounds)


def test_a_barrier_from_a_counter_orders_only_those_who_wait_and_what_came_before():
    @cuda.jit
    def kernel(arrived, a, out, late, hasty):
        i, t = cuda.grid(1), cuda.threadIdx.x
        if i != late:
            a[i] = i
        cuda.syncthreads()
        if i == late:
            a[i] = i
        if t == 0:
            cuda.threadfence()
            cuda.atomic.add(arrived, 0, 1)
            while cuda.blockIdx.x != hasty and cuda.atomic.add(arrived, 0, 0) < cuda.gridDim.x:
                pass
        cuda.syncthreads()
        out[i] = a[(t + 64) % len(a)] if cuda.blockIdx.x != 1 else -1

    def run(late, hasty):
        kernel[4, 64](np.zeros(1, np.int32), np.zeros(256), out := np.zeros(256), late, hasty)
        return out

    assert run(-1, -1)[-64:].tolist() == list(range(64, 128))
    for late, hasty in ((127, -1), (-1, 0), (-1, 3)):
        with pytest.raises(RaceError):
            run(late, hasty)
