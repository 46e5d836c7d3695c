"""The driver's functions on bytes, pointers, and what a context makes."""

import ctypes
import gc

import numpy as np
import pytest

import lanewise
from lanewise import cuda, diff
from lanewise.cuda.cudadrv import driver
from lanewise.cuda.cudadrv.devicearray import DeviceNDArray, from_record_like
from lanewise.errors import DeviceError, TypingError, UninitializedError

PADDED = np.dtype([("flag", np.uint8), ("value", np.float64)], align=True)


@cuda.jit
def square(a, out):
    i = cuda.grid(1)
    out[i] = a[i] * a[i]


@pytest.mark.parametrize("dtype", [np.float32, np.bool_, PADDED, cuda.float32x3.dtype])
@pytest.mark.parametrize("size", [0, 5, 48])
def test_bytes_are_set_and_copied(either_memory, dtype, size):
    expected = bytearray(range(96))
    first, second = (cuda.device_array(96 // np.dtype(dtype).itemsize, dtype) for _ in range(2))
    driver.host_to_device(first, bytes(expected), 96)
    driver.device_memset(second, -2, 96, stream := cuda.stream())
    driver.device_to_device(first, second, size, stream)
    expected[:size] = b"\xfe" * size
    driver.device_to_host(found := (ctypes.c_char * 96)(), first.gpu_data, 96)
    assert found.raw == expected


def test_a_size_past_either_end_is_refused():
    a, host = cuda.to_device(np.ones(4)), np.zeros(2)
    for mistake in (
        lambda: driver.device_memset(a[1:], 0, 32),
        lambda: driver.device_memset(a[::-1], 0, 16),
        lambda: driver.device_memset(a, 0, -8),
        lambda: driver.host_to_device(a, host, 24),
        lambda: driver.device_to_host(host, a, 24),
        lambda: driver.device_to_device(a, a[2:], 24),
        lambda: driver.device_to_host(b"12345678", a, 8),
        lambda: a.gpu_data.view(8, 40),
    ):
        with pytest.raises(ValueError, match=r"bytes|read-only"):
            mistake()
    with pytest.raises(TypeError, match="`ndarray` is not in a device's memory"):
        driver.device_memset(host, 0, 8)
    assert a.tolist() == [1] * 4 and not host.any()


def test_arrays_over_a_contexts_memory():
    context = cuda.current_context()
    memory, mapped = context.memalloc(64), context.memhostalloc(16, mapped=True)
    assert DeviceNDArray(8, 8, np.int64, gpu_data=memory).gpu_data == memory != memory.view(8)
    memory.memset(0)
    memory.view(16, 20).memset(1)
    assert driver.device_pointer(memory.view(16)) == memory.device_ctypes_pointer.value + 16
    square[1, 2](DeviceNDArray(2, 4, np.uint32, gpu_data=memory.view(16)), mapped.view(np.uint64))
    context.synchronize()
    assert np.ndarray(2, np.uint64, buffer=mapped).tolist() == [0x01010101**2, 0]
    assert from_record_like(np.zeros(1, PADDED)[0], gpu_data=memory.view(16))["flag"] == 1
    assert (driver.device_memory_size(mapped), driver.host_memory_size(np.zeros(9)[::2])) == (16, 72)


def test_another_librarys_memory_is_kept_until_its_last_array_goes():
    theirs, freed = cuda.to_device(np.arange(3.0)), []
    address = theirs.device_ctypes_pointer
    pointer = cuda.MemoryPointer(cuda.current_context(), address, 24, finalizer=lambda: freed.append(True))
    view = DeviceNDArray(3, 8, np.float64, gpu_data=pointer)[1:]
    del pointer
    assert view.tolist() == [1, 2] and not freed
    del view
    cuda.synchronize()
    gc.collect()
    assert freed == [True]


def test_a_context_is_pushed_and_popped(separate):
    with lanewise.device("cpu"):
        context = cuda.get_current_device().get_primary_context()
    context.push()
    assert cuda.current_context() is context
    context.pop()
    assert cuda.current_context() is not context
    with pytest.raises(DeviceError, match="belongs to the device cpu"):
        cuda.device_array(1, stream=context.create_stream())
    with pytest.raises(DeviceError, match="pushed last"):
        context.pop()


@pytest.mark.parametrize("clear", [lambda a: a[:2].fill(0), lambda a: driver.device_memset(a, 0, 16)])
def test_checking_mode_sees_what_was_cleared(cpu, clear):
    checked, a = cuda.jit(square.py_func, check=True), cuda.device_array(3)
    clear(a)
    checked[1, 2](a, np.ones(3))
    with pytest.raises(UninitializedError):
        checked[1, 3](a, np.ones(3))


def gradient_after(change):
    def function(x):
        squares = cuda.device_array_like(x)
        square[1, 3](x, squares)
        change(squares, x)
        return squares

    _, backward = diff.vjp(function, cuda.to_device(np.array([1.0, 2.0, 3.0])))
    return np.asarray(backward(cuda.to_device(np.ones(3)))).ravel().tolist()


def test_gradients_follow_whole_elements():
    assert gradient_after(lambda y, x: y[1:].fill(5)) == [2, 0, 0]
    assert gradient_after(lambda y, x: driver.device_memset(y, 0, 8)) == [0, 4, 6]
    assert gradient_after(lambda y, x: driver.device_to_device(y, x[1:], 16)) == [0, 1, 7]
    for change in (
        lambda y, x: y.gpu_data.view(8, 16).memset(0),
        lambda y, x: driver.device_memset(y, 0, 12),
    ):
        with pytest.raises(TypingError, match="bits have no gradient"):
            gradient_after(change)
    with pytest.raises(TypeError, match="lose its gradient"):
        gradient_after(lambda y, x: y.sum())


def test_gradients_follow_numpys_methods():
    assert gradient_after(lambda y, x: y.setitem(..., y.astype(np.float32).flatten()[::-1])) == [2, 4, 6]
    assert gradient_after(lambda y, x: y.fill(x[1, ...])) == [0, 3, 0]
