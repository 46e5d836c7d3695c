import array
import ctypes
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lanewise import cuda
from lanewise.errors import DeviceError, TypingError

pytestmark = pytest.mark.usefixtures("cpu")


@cuda.jit
def double(a):
    a[cuda.grid(1)] *= 2


def showing(source, *names):
    """Return an object that has only these of the source's attributes."""
    return SimpleNamespace(source=source, **{name: getattr(source, name) for name in names})


OLD_NUMPY = np.lib.NumpyVersion(np.__version__) < "2.1.0"
DLPACK = pytest.param("__dlpack__", marks=pytest.mark.skipif(OLD_NUMPY, reason="cannot say it is writable"))


@pytest.mark.parametrize("name", [DLPACK, "__array_interface__", "__array_struct__", "__array__", "data"])
def test_each_protocol_is_used_in_place(name):
    host = np.ones(8, np.float32)
    foreign = host[::-2].data if name == "data" else showing(host[::-2], name)
    double[1, 4](foreign)
    double[1, 4](cuda.as_cuda_array(foreign))
    assert host.tolist() == [1, 4] * 4


def test_buffers_and_memory_maps(tmp_path):
    numbers, mapped = array.array("f", [1, 2]), np.memmap(tmp_path / "a", np.float32, "w+", shape=2)
    mapped[:] = 3
    double[1, 2](numbers)
    double[1, 2](mapped)
    assert [*numbers, *mapped] == [2, 4, 6, 6]
    with pytest.raises(TypingError, match="read-only"):
        double[1, 2](b"ab")


@pytest.mark.parametrize("name", [DLPACK, "__cuda_array_interface__"])
def test_device_arrays_pass_out_and_back(name):
    device = cuda.to_device(np.arange(6, dtype=ml_dtypes.bfloat16))
    double[1, 3](showing(device[::2], name, "dtype"))
    assert device.copy_to_host().tolist() == [0, 1, 4, 3, 8, 5]


def test_numpy_takes_a_device_array_by_dlpack():
    device = cuda.to_device(np.zeros((2, 3)))
    view = np.from_dlpack(device[:, 1:])
    device[...] = 4
    del device
    assert_array_equal(view, np.full((2, 2), 4))
    with pytest.raises(BufferError, match="as_scalars"):
        np.from_dlpack(cuda.device_array(2, cuda.float32x2))


def test_a_gpu_address_never_reaches_the_cpu():
    interface = {"shape": (4,), "typestr": "<f4", "data": (4096, False), "version": 3}
    with pytest.raises(DeviceError, match=r"tensor\.cpu\(\)"):
        double[1, 4](SimpleNamespace(__cuda_array_interface__=interface))


def test_a_tensor_that_needs_gradients_is_refused():
    with pytest.raises(TypingError, match="detach"):
        double[1, 1](SimpleNamespace(requires_grad=True, __dlpack__=np.ones(1).__dlpack__))


def header_of(capsule):
    """Return a versioned capsule's first 32-bit words: its major version is word 0, and its flags word 6."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return (ctypes.c_uint32 * 8).from_address(address)


@pytest.mark.skipif(OLD_NUMPY, reason="has no versioned capsules")
def test_dlpack_flags_a_copy_and_refuses_an_unknown_version():
    a = cuda.to_device(np.arange(4.0))
    shared, copied = (a.__dlpack__(max_version=(1, 0), copy=copy) for copy in (None, True))
    assert (header_of(shared)[6], header_of(copied)[6]) == (0, 2)
    header_of(shared)[0] = 2
    with pytest.raises(TypingError, match="version 2 of DLPack"):
        double[1, 4](SimpleNamespace(__dlpack__=lambda **options: shared))
