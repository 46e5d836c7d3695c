"""Races through views that are strided, sparse, misaligned or overlapping."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from lanewise import cuda, int32
from lanewise.errors import RaceError


@cuda.jit
def mark(first, second):
    i = cuda.grid(1)
    if i < first.size:
        first.flat[i] = 1
    elif i - first.size < second.size:
        second.flat[i - first.size] += 2


def test_memory_goes_by_the_elements_of_sparse_views():
    a = np.zeros((512, 2**16), np.uint8)
    mark[1, 1024](a[:, :1], a[:, 1:2])
    tracemalloc.start()
    try:
        mark[1, 1024](a[:, :1], a[:, 1:2])
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()
    assert a[:, :3].tolist() == [[1, 4, 0]] * 512


def test_sparse_views_race_just_where_they_share_an_element(rng):
    a, raced = np.zeros((300, 300), np.int32), 0

    def view():
        row, column = rng.integers(0, 4, 2)
        steps = rng.choice([2, 18, -14], 2)
        return a[:: steps[0], :: steps[1]][row:, column:][: rng.integers(12, 40), : rng.integers(2, 9)]

    for _ in range(150):
        first, second = view(), view()
        if not np.shares_memory(first, second):
            mark[4, 256](first, second)
            continue
        raced += 1
        with pytest.raises(RaceError):
            mark[4, 256](first, second)
    assert raced > 5


def test_the_element_of_a_sparse_view_is_named():
    a = np.zeros((400, 400), np.int32)
    with pytest.raises(RaceError, match=r"`second\[0, 7\]`"):
        mark[1, 500](a[:, 7:8], a[300:301, :20])


def test_views_that_overlap_by_part_of_an_element():
    space = np.zeros(64, np.uint8)
    first = space[:16].view(np.int32)
    mark[1, 8](first, space[17:33].view(np.int32))
    with pytest.raises(RaceError):
        mark[1, 8](first, space[15:31].view(np.int32))


def test_an_index_of_the_threads_own_is_no_proof_of_an_element_of_its_own():
    @cuda.jit
    def kernel(a):
        for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
            a[i, 0] += 1
            a[i, 1] += 1

    a = np.zeros((8, 2), np.int32)
    kernel[1, 4](a)
    assert a.all()
    with pytest.raises(RaceError):
        kernel[1, (4, 2)](a)
    with pytest.raises(RaceError):
        kernel[1, 4](as_strided(a, (8, 2), (4, 4)))


def transposed(a, x, y):
    a[x, y] = a[y, x] + 1


def flattened(a, x, y):
    a[y, x] = a.ravel()[x] + 1


def widened(a, x, y):
    a[y, x] = a[y, x:].view(np.int64)[0] + 1 if x == 2 else 1


def next_in_the_row(a, x, y):
    a[y, x] = a[y, x:][1] + 1 if x == 2 else 1


@pytest.mark.parametrize("body", [transposed, flattened, widened, next_in_the_row])
def test_accesses_that_only_look_like_the_threads_own(body):
    with pytest.raises(RaceError):
        cuda.jit(lambda a: body(a, *cuda.grid(2)))[1, (4, 4)](np.zeros((4, 4), np.int32))


def test_parts_of_dynamic_shared_memory_with_different_types():
    @cuda.jit
    def kernel(out, start):
        words, t = cuda.shared.array(0, int32), cuda.threadIdx.x
        flags = cuda.shared.array(0, np.uint8)[start:]
        words[t], flags[t] = t, 200
        cuda.syncthreads()
        out[cuda.grid(1)] = words[7 - t] + flags[7 - t]

    kernel[2, 8, 0, 40](out := np.zeros(16), 32)
    assert out.tolist() == [*range(207, 199, -1)] * 2
    with pytest.raises(RaceError):
        kernel[2, 8, 0, 40](out, 31)
