"""Launches, calls in kernels and calls on the host treat signatures alike."""

import numpy as np
import pytest
from language_support import evaluate

from lanewise import cuda, types, vectorize
from lanewise.cuda import float32x2, int32x2
from lanewise.errors import TypingError


def test_a_device_function_on_the_host_keeps_its_signature():
    @cuda.jit("int32(int32, int32)", device=True)
    def ratio(a, b=2):
        return a / b

    assert (ratio(7, 2), ratio(b=2.9, a=-7), ratio(2**32 + 9)) == (3, -3, 4)
    with pytest.raises(TypingError, match=r"`ratio` cannot take `\(complex128, int64\)`"):
        ratio(1j)


@pytest.mark.parametrize(
    ("signature", "function", "arguments"),
    [
        ("int64(int32, int32)", lambda a, b: a * b, (np.int32(2**30), 8)),
        ("uint8(uint8, uint8)", lambda a, b: a + b, (200, 356)),
        ("uint8(float64)", lambda x: x, (300.7,)),
        ("int64(int64)", lambda x: x * x, (2**40 + 1,)),
        ("float64(float32)", lambda x: x / 3, (0.1,)),
        ("float32(float64)", lambda x: x / 3, (1,)),
        ("complex64(complex128)", lambda x: x / 10, (1,)),
        ("boolean(boolean)", lambda x: x + 1, (5,)),
        ("int32(float64[:])", lambda a: a[0] + a[1], (np.array([1.5, 2.25]),)),
        ("float64(int32x2)", lambda v: v.x + v.y, (float32x2(1.5, 2.5),)),
        ((types.UniTuple(types.int8, 2),), lambda pair: pair[0] + pair[1], ((1.5, 257),)),
    ],
)
def test_the_host_converts_as_a_kernel_does(signature, function, arguments):
    declared = cuda.jit(signature, device=True)(function)
    assert declared(*arguments) == evaluate(declared, *arguments, dtype=complex)


def test_the_host_converts_a_vector_result_and_checks_arrays():
    halved = cuda.jit("int32x2(float64[:])", device=True)(lambda a: float32x2(a) / 2)
    assert repr(halved(np.array([3.0, 5.0]))) == repr(int32x2(1, 2))
    with pytest.raises(TypingError, match="cannot take"):
        halved(np.zeros(2, np.float32))


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("int32 float64", 2**40 + 5, "float64"),
        ("float32 complex128", 0.1, "complex128"),
        ("int64 float32", 0.5, "float32"),
        ("float32 int8 int32", 7, "int32"),
        ("float64 int64 int32", np.int16(7), "int32"),
        ("int16 uint64", np.uint8(7), "uint64"),
        ("float64 int8", True, "int8"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_launch_and_a_call_choose_the_same_signature(declared, value, expected, order):
    wanted = getattr(types, expected)

    def store(out, pair):
        out[0] = isinstance(pair[0], wanted)
        out[1] = pair[0]

    signatures = [
        (types.complex128[::1], types.Tuple((getattr(types, name), types.int64))) for name in declared.split()
    ][::order]
    callee = cuda.jit(signatures, device=True)(store)
    launched, called = np.zeros((2, 2), complex)
    cuda.jit(signatures)(store)[1, 1](launched, (value, 0))
    cuda.jit(lambda out, pair: callee(out, pair))[1, 1](called, (value, 0))
    assert launched.tolist() == called.tolist() == [1, value]


def test_a_layout_that_fits_comes_before_a_closer_scalar():
    signatures = ["void(float64[::1], float64)", "void(float64[:], float32)"]

    def store(out, x):
        out[0] = x

    callee = cuda.jit(signatures, device=True)(store)
    launched, called, hosted = np.zeros((3, 4))[:, ::2]
    cuda.jit(signatures)(store)[1, 1](launched, 0.1)
    cuda.jit(lambda out, x: callee(out, x))[1, 1](called, 0.1)
    callee(hosted, 0.1)
    assert launched[0] == called[0] == hosted[0] == float(np.float32(0.1))


def test_a_ufunc_takes_the_same_loop_in_a_kernel():
    third = vectorize(["float64(float64)", "float32(float32)"])(lambda x: x / 3)
    for value in (np.int16(1), np.float32(1)):
        assert evaluate(lambda x: third(x), value) == float(third(value))
