"""Reads of memory that nothing has written."""

import numpy as np
import pytest

from lanewise import cuda, float32, int32
from lanewise.cuda import float32x4
from lanewise.errors import UninitializedError


@cuda.jit
def copy(source, target):
    target[cuda.grid(1)] = source[cuda.grid(1)]


def read(array, count=None):
    copy[1, count or len(array)](array, host := np.zeros(array.shape, array.dtype))
    return host[:count].tolist()


def test_shared_memory_is_new_in_every_block():
    @cuda.jit
    def kernel(out):
        tile = cuda.shared.array(4, int32)
        if cuda.blockIdx.x == 0:
            tile[cuda.threadIdx.x] = 1
        cuda.syncthreads()
        out[cuda.grid(1)] = tile[2]

    kernel[1, 4](out := np.zeros(8))
    assert out.sum() == 4
    with pytest.raises(UninitializedError, match=r"(?s)`tile\[2\]`.*block \(1, 0, 0\)"):
        kernel[2, 4](out)


def test_a_local_array_is_new_in_every_thread():
    @cuda.jit
    def kernel(out):
        own, i = cuda.local.array((2, 3), float32), cuda.grid(1)
        own[0] = 1
        own[1, : 3 - (i == 70)] = 2
        out[i] = own.sum()

    kernel[1, 70](out := np.zeros(80))
    assert out.sum() == 630
    with pytest.raises(UninitializedError, match=r"(?s)`own\[1, 2\]`.*thread \(70, 0, 0\)"):
        kernel[1, 80](out)


def test_counting_in_bins_that_were_not_cleared():
    @cuda.jit
    def kernel(bins):
        cuda.atomic.add(bins, 3, 1)

    with pytest.raises(UninitializedError, match=r"`bins\[3\]`"):
        kernel[2, 8](cuda.device_array_like(np.zeros(4, np.int32)))


def test_the_record_lasts_from_launch_to_launch_and_follows_views():
    a = cuda.device_array(8, np.int16)
    copy[1, 3](np.arange(3), a[::2])
    a[1::2] = 9
    assert read(a, 6) == [0, 9, 1, 9, 2, 9]
    with pytest.raises(UninitializedError, match=r"`source\[4\]`"):
        read(a[2:])
    a[6] = 5
    assert read(a[6:]) == [5, 9]


@pytest.mark.parametrize(
    "fill",
    [
        lambda a: a.copy_to_device(np.ones(4)),
        lambda a: a.copy_to_device(cuda.to_device(np.ones(4))),
        lambda a: np.asarray(a, copy=False).fill(1),
        lambda a: cuda.jit(check=False)(copy)[1, 4](np.ones(4), a),
    ],
)
def test_every_way_of_filling_counts(fill):
    for _ in range(3):  # a new array may take the place of the last
        a = cuda.device_array(4)
        with pytest.raises(UninitializedError):
            read(a)
        fill(a)
        assert read(a) == [1] * 4
        del a


def test_padding_and_unused_components_may_stay_unwritten():
    @cuda.jit
    def kernel(records, vectors, out):
        records[0].a, records[0].b, vectors[0].y = 1, 2, 3
        records[1] = records[0]
        out[0] = records[1].a + records[1].b + vectors[0].y

    padded = np.dtype([("a", "u1"), ("b", "f8")], align=True)
    kernel[1, 1](cuda.device_array(2, padded), cuda.device_array(1, float32x4), out := np.zeros(1))
    assert out[0] == 6


def test_a_loop_that_the_junk_makes_endless():
    @cuda.jit
    def collatz(a):
        n = a[0]
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
        a[0] = 0

    with pytest.raises(UninitializedError):
        collatz[1, 1](cuda.device_array(1, np.int64))


def test_a_local_array_is_new_each_time_its_line_runs():
    @cuda.jit
    def kernel(out, filled):
        for trip in range(len(out)):
            own = cuda.local.array(2, int32)
            if trip < filled:
                own[1] = trip
            out[trip] = own[1]

    kernel[1, 1](out := np.zeros(3), 3)
    assert out.tolist() == [0, 1, 2]
    with pytest.raises(UninitializedError, match=r"`own\[1\]`"):
        kernel[1, 1](out, 2)


def test_each_call_of_a_recursive_function_has_new_local_arrays():
    def total(n, forgotten):
        own = cuda.local.array(3, int32)
        if n != forgotten:
            own[n % 3] = n
        return (total(n - 1, forgotten) + total(n - 2, forgotten) if n > 1 else 0) + own[n % 3]

    @cuda.jit
    def kernel(out, forgotten):
        out[cuda.grid(1)] = total(4, forgotten)

    kernel[1, 3](out := np.zeros(3), -1)
    assert out.tolist() == [14] * 3
    with pytest.raises(UninitializedError, match=r"(?s)local array.*own\[n % 3\]"):
        kernel[1, 3](out, 0)


def test_a_copy_between_device_arrays_carries_the_gaps_along():
    source, target = cuda.device_array(4), cuda.device_array(4)
    copy[1, 3](np.ones(3), source)
    target.copy_to_device(source[::-1])
    assert read(target[1:]) == [1] * 3
    with pytest.raises(UninitializedError, match=r"`source\[0\]`"):
        read(target)
