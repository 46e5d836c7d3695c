"""An index out of range is reported in full, and nothing outside the array is touched."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lanewise import cuda, int32


@pytest.mark.parametrize("with_barrier", [False, True])
@pytest.mark.parametrize("block", [(4, 4), (16, 2), (64, 1)])
def test_the_report_names_line_array_index_shape_block_and_thread(block, with_barrier):
    @cuda.jit
    def kernel(picture):
        x, y = cuda.grid(2)
        if with_barrier:
            cuda.syncthreads()
        picture[y, 777 if x == 70 and y == 5 else 0] = 1

    with pytest.raises(IndexError) as caught:
        kernel[(128 // block[0], 8 // block[1]), block](np.zeros((8, 23)))
    message = str(caught.value)
    for part in ("test_bounds.py", "picture[y, 777", "`picture`", "index 777", "(8, 23)"):
        assert part in message
    assert (
        f"block ({70 // block[0]}, {5 // block[1]}, 0), thread ({70 % block[0]}, {5 % block[1]}, 0)"
        in message
    )


@pytest.mark.parametrize("index", [-11, 10, 2**31, -(2**31), 2**32, 2**32 + 1, 2**63 - 1, -(2**63)])
def test_no_index_wraps_into_range(index):
    @cuda.jit
    def kernel(a, start):
        a[start + cuda.grid(1) * 0] = 1

    a = np.zeros(10)
    with pytest.raises(IndexError, match=f"index {index} "):
        kernel[1, 32](a, index)
    assert not a.any()


def test_shared_and_local_arrays_are_checked():
    @cuda.jit
    def kernel(out, shared_index, local_index):
        tile, own = cuda.shared.array(8, int32), cuda.local.array(4, int32)
        tile[shared_index] = own[local_index] = 5
        out[0] = tile[shared_index] + own[local_index]

    out = np.zeros(1)
    for name, indices in (("tile", (8, 0)), ("own", (0, -5))):
        with pytest.raises(IndexError, match=f"`{name}`"):
            kernel[1, 8](out, *indices)
    kernel[1, 8](out, -8, 3)
    assert out[0] == 10


def test_checks_can_be_switched_off():
    @cuda.jit(boundscheck=False)
    def kernel(a):
        a[cuda.grid(1)] = 1

    memory = np.zeros(64)
    kernel[1, 40](memory[:10])
    assert memory.sum() == 40


def fenced(count, dtype):
    """Return two arrays: one that starts at an unreadable page and one that ends at one."""
    memory = np.frombuffer(mmap.mmap(-1, 4 * mmap.PAGESIZE), np.uint8)
    for page in (0, 3):
        span = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE), mmap.PAGESIZE
        if sys.platform == "win32":
            assert ctypes.windll.kernel32.VirtualProtect(*span, 1, ctypes.byref(ctypes.c_ulong()))
        else:
            assert ctypes.CDLL(None).mprotect(*span, 0) == 0
    usable = memory[mmap.PAGESIZE : 3 * mmap.PAGESIZE].view(dtype)
    return usable[:count], usable[-count:]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_wide_accesses_stop_at_both_ends_of_an_array(instruction_set, dtype):
    @cuda.jit
    def kernel(first, last):
        i, n = cuda.grid(1), len(first)
        if 0 < i <= n:
            last[n - i] += first[i - 1]
        if 2 * i < n:
            first[2 * i] += last[2 * i] * 0

    for count in (63, 127):  # every lane is on, and the gap after the last one is outside
        first, last = fenced(count, dtype)
        first[:] = np.arange(count)
        kernel[1, 256](first, last)
        assert_array_equal(last, np.arange(count)[::-1])


def test_offsets_past_32_bits():
    @cuda.jit
    def kernel(a, order, out):
        i = cuda.grid(1)
        a[i] = i + 1
        out[i] = a[order[i]] * 0 + a[i]

    memory = np.zeros(2**32 + 2**28, np.uint8)  # untouched pages cost nothing
    a, out = memory[:: 2**27], np.zeros(34, np.int64)
    kernel[1, 34](a, np.arange(34), out)
    assert a.tolist() == out.tolist() == list(range(1, 35))
