"""Tiles that are loaded by rows, stored in another order, or counted into without a turn for each lane."""

import numpy as np
import pytest
from compiling import compiled_for

from lanewise import cuda, float32, int32, uint64


def halo_kernel(rows, columns, early=False):
    high, wide = rows + 2, columns + 2

    def kernel(image, out):
        tile = cuda.shared.array((high, wide), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = cuda.blockIdx.x * columns, cuda.blockIdx.y * rows
        for k in range(ty * columns + tx, high * wide, rows * columns):
            tile[k // wide, k % wide] = image[top + k // wide, left + k % wide]
        own = tile[(ty * columns + tx) // wide, (ty * columns + tx) % wide] if early else 0
        cuda.syncthreads()
        out[top + ty, left + tx] = tile[ty, tx + 1] - 2 * tile[ty + 2, tx] + 3 * tile[ty + 1, tx + 2] + own

    return kernel


@pytest.mark.parametrize(("rows", "columns", "early"), [(16, 16, False), (3, 24, False), (8, 8, True)])
def test_a_halo_that_is_loaded_by_a_flat_number(rng, rows, columns, early):
    image = rng.integers(0, 256, (2 * rows + 2, 3 * columns + 2), np.uint8)
    out, wide = np.zeros((2 * rows, 3 * columns), np.float32), image.astype(np.float32)
    cuda.jit(halo_kernel(rows, columns, early))[(3, 2), (columns, rows)](image, out)
    expected = wide[:-2, 1:-1] - 2 * wide[2:, :-2] + 3 * wide[1:-1, 2:]
    if early:  # a thread may read what it has stored itself, before the barrier
        y, x = np.indices(out.shape)
        down, across = np.divmod(y % rows * columns + x % columns, columns + 2)
        expected += wide[y - y % rows + down, x - x % columns + across]
    assert (out == expected).all()


def test_a_tile_is_loaded_with_no_division_and_an_error_names_the_thread_that_was_written():
    arguments = np.zeros((18, 17), np.uint8), np.zeros((16, 16), np.float32)
    compiled = compiled_for("haswell", halo_kernel(16, 16), *arguments, grid=1, block=(16, 16))
    assert not compiled.usual("floordiv")
    # Element 17 is the first that is missing, and it belongs to thread 17.
    with pytest.raises(IndexError, match=r"(?s)index 17 .*thread \(1, 1, 0\)"):
        cuda.jit(halo_kernel(16, 16))[1, (16, 16)](*arguments)


def wavefront(costs, out):
    cells = cuda.shared.array((17, 17), int32)
    t = cuda.threadIdx.x
    cells[0, t + 1], cells[t + 1, 0], cells[0, 0] = t, -t, 0
    cuda.syncthreads()
    for wave in range(31):
        row = wave - t
        if 0 <= row < 16:
            cells[row + 1, t + 1] = max(cells[row, t] + costs[t], cells[row, t + 1] - cells[row + 1, t])
        cuda.syncthreads()
    out[0, t], out[1, t] = cells[16, t + 1], cells[t * t % 17, 5]


@pytest.mark.parametrize("largest", [9, 2**31])
def test_a_wavefront_whose_sums_may_overflow(rng, largest):
    costs, out = rng.integers(-largest, largest, 16, np.int32), np.zeros((2, 16), np.int32)
    cells = np.zeros((17, 17), np.int64)
    cells[0, 1:], cells[1:, 0] = np.arange(16), -np.arange(16)
    for i, j in np.ndindex(16, 16):
        cells[i + 1, j + 1] = max(cells[i, j] + costs[j], cells[i, j + 1] - cells[i + 1, j]).astype(np.int32)
    cuda.jit(wavefront)[1, 16](costs, out)
    assert out.tolist() == [cells[16, 1:].tolist(), cells[np.arange(16) ** 2 % 17, 5].tolist()]


def test_explain_names_an_array_that_is_stored_in_another_order():
    text = cuda.jit(wavefront)[1, 16].explain(np.zeros(16, np.int32), np.zeros((2, 16), np.int32))
    assert "`cells` is stored in another order" in text


def count_digits(keys, counts):
    own, beside = cuda.shared.array(10, int32), cuda.shared.array(10, int32)
    t = cuda.threadIdx.x
    if t < 10:
        own[t], beside[t] = 0, t
    cuda.syncthreads()
    if keys[t] >= 0:
        cuda.atomic.add(own, keys[t], 3)
    cuda.syncthreads()
    if t < 10:
        counts[t] = own[t] + beside[t]


@pytest.mark.parametrize("least", [-3, 9])
def test_counting_into_a_few_shared_bins(rng, least):
    keys, counts = rng.integers(least, 10, 96, np.int32), np.zeros(10, np.int32)
    cuda.jit(count_digits)[1, 96](keys, counts)
    assert (counts == 3 * np.bincount(keys[keys >= 0], minlength=10) + np.arange(10)).all()
    shifts = compiled_for("haswell", count_digits, keys, counts, block=96).lowered("shl")
    assert any(each.result.type is uint64 and each.result.lanes for each in shifts)  # a word for each lane


def test_a_thread_that_stores_to_its_element_again_keeps_the_last():
    @cuda.jit
    def kernel(a, out):
        last, t = cuda.shared.array(24, int32), cuda.threadIdx.y * 8 + cuda.threadIdx.x
        for k in range(t, 96, 24):
            last[k % 24] = a[k]
        cuda.syncthreads()
        out[t] = last[23 - t]

    kernel[1, (8, 3)](np.arange(96, dtype=np.int32), out := np.zeros(24, np.int32))
    assert out.tolist() == [*range(95, 71, -1)]


def test_the_lanes_of_a_tiled_product_lie_along_the_rows_of_its_matrices():
    def kernel(a, b, c):
        left, right = cuda.shared.array((16, 16), float32), cuda.shared.array((16, 16), float32)
        (x, y), tx, ty, total = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y, float32(0)
        for start in range(0, a.shape[1], 16):
            left[ty, tx], right[ty, tx] = a[y, start + tx], b[start + ty, x]
            cuda.syncthreads()
            for k in range(16):
                total += left[ty, k] * right[k, tx]
            cuda.syncthreads()
        c[y, x] = total

    compiled = compiled_for(
        "haswell", kernel, *np.zeros((3, 32, 32), np.float32), grid=(2, 2), block=(16, 16)
    )
    assert (compiled.plan.geometry.axis, compiled.remarks) == (0, set())


def test_a_tile_whose_threads_each_read_a_row_is_transposed(rng):
    def kernel(a, out):
        tile = cuda.shared.array((16, 17), int32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        tile[ty, tx] = a[ty, tx]
        cuda.syncthreads()
        total = 0
        for k in range(16):
            total += tile[tx, k] * a[ty, k]
        out[ty, tx] = total

    a, out = rng.integers(0, 99, (16, 16), np.int32), np.zeros((16, 16), np.int32)
    (tile,) = compiled_for("haswell", kernel, a, out, block=(16, 16)).plan.function.allocations
    assert tile.strides is None
    cuda.jit(kernel)[1, (16, 16)](a, out)
    assert (out == a @ a.T).all()
