"""With `weak_literals`, a function gives in a kernel the types and values that NumPy 2 gives it in Python."""

import math
import pickle
from collections import namedtuple

import numpy as np
import pytest

from lanewise import cuda, vec

SCALE, EXACT, WEIGHTS, TABLE = 0.1, np.float64(0.1), (0.1, 0.2, 3), tuple(k / 7 for k in range(40))
Pair = namedtuple("Pair", "first second")
KINDS = (np.float16, np.float32, np.float64, np.complex64, np.complex128, np.uint64, np.int64, np.bool_)


def kind_of(value):
    for position, kind in enumerate(KINDS):
        if isinstance(value, kind):
            return position
    return -1


def in_kernel(function, x, n, *others, weak_literals=True):
    """Return what `function` gives in a kernel, as NumPy scalars. `x` and `n` are read from arrays."""

    @cuda.jit(weak_literals=weak_literals, fma=False)
    def kernel(x, n, others, values, kinds):
        for place, value in enumerate(function(x[0], n[0], *others)):
            values[place], kinds[place] = value, kind_of(value)

    values, kinds = np.zeros(16, np.complex128), np.full(16, -2)
    kernel[1, 1](np.array([x]), np.array([n]), others, values, kinds)
    found = [(KINDS[kind], value) for value, kind in zip(values, kinds, strict=True) if kind != -2]
    return [kind(value if issubclass(kind, np.complexfloating) else value.real) for kind, value in found]


def agrees(function, x, *others):
    found = in_kernel(function, x, np.int32(3), *others)
    expected = [np.asarray(value)[()] for value in function(x, np.int32(3), *others)]
    assert [type(value) for value in found] == [type(value) for value in expected]
    for got, wanted in zip(found, expected, strict=True):
        slack = 2 * np.finfo(type(wanted)).eps if isinstance(wanted, np.inexact) else 0
        assert abs(complex(got) - complex(wanted)) <= slack * abs(complex(wanted))


def scaled(value, by=0.3):
    return value * by


def tenth():
    return 1 / 10


def operators(x, n):
    y = x
    y *= 1.1
    return (
        *(x * 0.1, 2 - x, x / 3, -0.1 * x, y, x * SCALE, x * (2 * math.pi / 3), x * EXACT),
        *(x * np.float64(2), x * n, n * 0.5, x == 0.7, 0.1 < x <= 0.7, x * True, x * WEIGHTS[n - 2]),
        x * TABLE[n],
    )


def functions(x, n):
    return (
        *(x**2, x**0.5, 2**x, x // 0.25, x % 0.25, max(x, 0.0), min(1, x, 2.5), x * math.sqrt(2)),
        *(x * np.sqrt(2), np.maximum(x, 0.1), np.clip(x, 0, 0.5), np.where(n > 1, x, 0.0), x * abs(-0.1)),
        *(sum((x, 0.1, x)), x in (0.7, 2), x * divmod(7.5, 2)[1]),
    )


def variables(x, n):
    total, steps, step, last = 0.0, 0, 0.1, 1
    for k in range(n):
        total += x * k
        steps += 1
        step *= 0.5
        last = last * x + step
    pair = Pair(0.1, x)
    chosen = 0.1 if n > 1 else 2
    return (
        *(total, total / steps, x * step, last, step, x * chosen, x if n > 1 else 0.0, scaled(x)),
        *(scaled(0.1, 2) * x, x * tenth(), pair.first * pair.second, x / len(WEIGHTS), x * int(n)),
        *(x * float(n), x * round(2.6), x * (steps > 1)),
    )


@pytest.mark.parametrize("function", [operators, functions, variables])
def test_float32_follows_numpy(function):
    agrees(function, np.float32(0.7))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats_follow_numpy(dtype):
    agrees(operators, dtype(0.7))


def test_complex_numbers():
    def function(x, n):
        z = x * 1j + 0.1
        return z, z * 0.5, z / (1 + 2j), z**2, x * (0.1 + 2j).real, z * EXACT, x * abs(3 + 4j)

    agrees(function, np.float32(0.7))


def test_unsigned_integers_stay_unsigned_and_narrow_ones_do_not_wrap():
    def function(x, n):
        mixed, best = 0, -1
        for _ in range(n):
            mixed = mixed * 31 ^ x
            if n > 5:
                best = x
        return x + 1, x & 0xFF, x % 7, max(x, 1), mixed, best < 0

    agrees(function, np.uint64(2**40 + 5))
    assert in_kernel(lambda x, n: (x + 100, x - 201, x * 0.5), np.uint8(200), 0) == [300, -1, 100]


def test_python_arguments_are_weak_and_numpys_are_not():
    def function(x, n, plain, typed, count, pair):
        return x * plain, x * typed, x / count, x * pair[0], x * pair[1], plain

    agrees(function, np.float32(0.7), 0.1, np.float64(0.1), 3, (0.1, np.float64(0.1)))


def test_a_kernel_tells_the_two_kinds_of_argument_apart_and_a_signature_decides():
    def scale(a, by, out):
        out[0] = a[0] * by

    a, out = np.array([0.7], np.float32), np.zeros(1)
    kernel = cuda.jit(weak_literals=True)(scale)
    declared = cuda.jit("void(float32[:], float64, float64[:])", weak_literals=True)(scale)
    for launched, by, like in [
        (kernel, 0.1, 0.1),
        (kernel, EXACT, EXACT),
        (pickle.loads(pickle.dumps(kernel.specialize(a, 0.1, out))), 0.1, 0.1),
        (declared, 0.1, EXACT),
    ]:
        launched[1, 1](a, by, out)
        assert out[0] == float(a[0] * like)
    assert "define" in kernel.inspect_llvm(kernel.signatures[0])


def test_positions_and_extents_are_python_numbers_and_math_keeps_float32():
    @cuda.jit(weak_literals=True)
    def kernel(a, kinds):
        i = cuda.grid(1)
        x = a[i]
        results = (
            *(x * i, x / a.shape[0], x / a.size, x * cuda.threadIdx.x, x / cuda.gridsize(1), math.pow(x, 2)),
            *(math.atan2(x, 1), math.sin(x * math.pi), math.log(x, 2), cuda.fma(x, 0.1, 1), max(x, i)),
            *(cuda.selp(i > 0, x, 0.1), vec.lerp(0, i * 0.1, x), vec.dot(cuda.float32x2(x, x) * i, (1, 2))),
        )
        for place, value in enumerate(results):
            kinds[place] = kind_of(value)

    kinds = np.zeros(14, int)
    kernel[1, 1](np.ones(1, np.float32), kinds)
    assert kinds.tolist() == [KINDS.index(np.float32)] * 14


def test_a_device_function_follows_its_caller_unless_it_says_otherwise():
    follows = cuda.jit(device=True)(scaled)
    weak = cuda.jit(device=True, weak_literals=True)(scaled)
    strict = cuda.jit(device=True, weak_literals=False)(scaled)
    declared = cuda.jit("float64(float64)", device=True)(lambda value: value)
    constant = cuda.jit(device=True, weak_literals=True)(tenth)

    def function(x, n):
        return follows(x), weak(x), strict(x), strict(x, 0.5), x * declared(0.1), x * constant()

    for weak_literals, sizes in [(True, [4, 4, 8, 8, 8, 4]), (False, [8, 4, 8, 8, 8, 8])]:
        found = in_kernel(function, np.float32(1), 0, weak_literals=weak_literals)
        assert [value.itemsize for value in found] == sizes


def test_rounding_to_digits_keeps_a_typed_float_typed():
    def function(x, n):
        return round(x, 1) * 0.5, round(x, ndigits=1) * 0.5

    assert [type(value) for value in in_kernel(function, np.float32(1.25), 0)] == [np.float32] * 2
