"""An integer scalar keeps its value beside a narrow vector, and only the result is converted.

The answers come from Python's unbounded integers.
"""

import itertools
import math
import runpy

import numpy as np
import pytest
from vectors.running import check_both, compile_only
from vectors.three_ways import INTEGERS

from lanewise import cuda, vec
from lanewise.cuda import bfloat16x2, boolx2, float16x2, int8x2, int32x2, int64x2, uint8x2, uint8x4, uint64x2
from lanewise.errors import TypingError

PIXEL = uint8x4(200, 100, 10, 255)


def power(base, exponent):
    if exponent >= 0 or abs(base) == 1:
        return pow(base, abs(exponent), 2**64)
    return 0 if base else 2**63


def count(places):
    return places if 0 <= places < 70 else 70  # a negative count shifts everything out too


BINARY = {
    "np.minimum({}, {})": min,
    "np.fmax({}, {})": max,
    "{} // {}": lambda a, b: b and a // b,
    "divmod({}, {})[1]": lambda a, b: b and a % b,
    "np.fmod({}, {})": lambda a, b: b and abs(a) % abs(b) * (1 if a > 0 else -1),
    "{} ** {}": power,
    "{} << {}": lambda a, b: a << count(b),
    "{} >> {}": lambda a, b: a >> count(b),
    "np.gcd({}, {})": math.gcd,
    "np.lcm({}, {})": math.lcm,
    "{} * {} - 1": lambda a, b: a * b - 1,
    "{} < {}": lambda a, b: a < b,
    "vec.step({}, {})": lambda a, b: b >= a,
}
FORMS = {
    **{text.format("v", "s"): lambda v, s, t, f=f: f(v, s) for text, f in BINARY.items()},
    **{text.format("s", "v"): lambda v, s, t, f=f: f(s, v) for text, f in BINARY.items()},
    "np.clip(v, s, t)": lambda v, s, t: min(max(v, s), t),
    "vec.clamp(s, v, t)": lambda v, s, t: min(max(s, v), t),
    "np.where(v > s, v, t)": lambda v, s, t: v if v > s else t,
}
MASK_FORMS = {
    **{text: FORMS[text] for text in FORMS if text.startswith(("np.min", "np.fmax", "np.clip", "np.where"))},
    "v & s": lambda v, s, t: v & s,
    "s ^ v": lambda v, s, t: s ^ v,
}


def limits(base):
    return (0, 1) if base == "bool" else (int(np.iinfo(base).min), int(np.iinfo(base).max))


def edges(base):
    low, high = limits(base)
    ends = [end + step for end in (low, high, 2 * (high + 1)) for step in (-1, 0, 1)]
    return [*ends, -(2**63), -300, -7, -1, 0, 1, 2, 3, 12, 300, 2**32 + 2, 2**63 - 1, 2**63, 2**64 - 1]


def samples(base, first, second):
    """Return every pair of an edge of the base and an edge of the first scalar type, with a second scalar."""
    v, s, t = (
        sorted({edge for edge in edges(base) if limits(name)[0] <= edge <= limits(name)[1]})
        for name in (base, first, second)
    )
    rng = np.random.default_rng(len(s))
    return [(*pair, t[rng.integers(len(t))]) for pair in itertools.product(v, s)]


def converted(number, base):
    low, high = limits(base)
    return bool(number) if base == "bool" else (number - low) % (high - low + 1) + low


def check_kernel(base, first, second, folder):
    forms, rows = MASK_FORMS if base == "bool" else FORMS, samples(base, first, second)
    lines = ["def kernel(out, vs, ss, ts):", "    i = cuda.grid(1)", "    v, s, t = vs[i], ss[i], ts[i]"]
    lines += [f"    out[{place}, i] = ({text}).x" for place, text in enumerate(forms)]
    (folder / "generated.py").write_text("\n".join(lines))
    kernel = runpy.run_path(str(folder / "generated.py"), {"np": np, "cuda": cuda, "vec": vec})["kernel"]
    v, s, t = map(np.array, zip(*rows, strict=True), (base, first, second))
    out = np.zeros((len(forms), len(rows)), "uint64" if base == "uint64" else "int64")
    cuda.jit(kernel)[1, len(rows)](out, cuda.as_vectors(v[:, None]), s, t)
    for (text, function), answers in zip(forms.items(), out.tolist(), strict=True):
        assert answers == [converted(function(*row), base) for row in rows], text


@pytest.mark.parametrize("base", ["bool", *INTEGERS])
@pytest.mark.sampled(2)
def test_kernels_use_the_exact_value(base, tmp_path):
    scalars = ("uint64", "int64") if base in ("int8", "int64", "uint32") else ("int64", "uint64")
    check_kernel(base, *scalars, tmp_path)


@pytest.mark.parametrize("scalars", [("int64", "uint64"), ("uint64", "int64"), ("int16", "uint32")], ids=str)
@pytest.mark.parametrize("base", ["bool", *INTEGERS])
def test_the_host_uses_the_exact_value(base, scalars):
    kind, first, second = cuda.vector_type(base, 1), *(np.dtype(name).type for name in scalars)
    rows = samples(base, *scalars)
    for place, (text, function) in enumerate((MASK_FORMS if base == "bool" else FORMS).items()):
        for v, s, t in rows[place % 23 :: 23]:
            answer = eval(text, {"np": np, "vec": vec, "v": kind(v), "s": first(s), "t": second(t)})
            assert answer.x == converted(function(v, s, t), base), (text, v, s, t)


@pytest.mark.parametrize("limit", [-(2**63), -3, 0, 7, 255, 256, 300, 2**32, 2**64 - 1])
def test_an_argument_keeps_its_value_with_rows_tuples_and_updates(limit):
    out = np.tile(np.asarray(PIXEL), (8, 1))
    with_an_argument[1, 1](out, cuda.as_vectors(out), limit)
    for place, component in enumerate(map(int, PIXEL)):
        exact = [
            min(component, limit),
            min(max(component, 0), limit),
            min(component, 50, limit),
            min(max(component, limit), 50),
            limit and component // limit,
            limit and component % limit,
            component >> count(limit),
            max(component, (limit, 20)[place % 2]),
        ]
        assert out[:, place].tolist() == [number % 256 for number in exact]


@cuda.jit
def with_an_argument(rows, pixels, limit):
    pixels[0] = np.minimum(pixels[0], limit)
    pixels[1] = np.clip(pixels[1], 0, limit)
    pixels[2] = min(pixels[2], 50, limit)
    rows[3] = np.clip(rows[3], limit, uint8x4.splat(50))
    pixels[4] //= limit
    pixels[5:6] %= limit
    pixels[6].xy >>= limit
    pixels[6].zw >>= limit
    pixels[7] = max(rows[7], (limit, 20, limit, 20), uint8x4.splat(0))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda: np.minimum(PIXEL, 300), PIXEL),
        (lambda: np.clip(PIXEL, -1, 2**40), PIXEL),
        (lambda: vec.clamp(PIXEL, 300, 100), uint8x4.splat(100)),
        (lambda: PIXEL % 256 + PIXEL // 300 + (PIXEL >> 256), PIXEL),
        (lambda: int8x2(-5, 5) // 1000, int8x2(-1, 0)),
        (lambda: int64x2.splat(PIXEL @ (299, 587, 114, 0)), int64x2.splat(119640)),
        (lambda: int64x2.splat(int8x2(1, -2) @ (np.int32(1000), np.int32(-129))), int64x2.splat(1258)),
        (lambda: boolx2(2**63 - 1 in uint64x2(2**63, 0), 456 in PIXEL), boolx2(False, False)),
        (lambda: np.clip(int32x2(1, 5), np.float32(1.5), 2.5), cuda.float32x2(1.5, 2.5)),
    ],
)
def test_kernel_and_host_give(function, expected):
    check_both(function, expected)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: np.maximum(PIXEL, 300),
        lambda: np.clip(PIXEL, -9, -1),
        lambda: vec.select(PIXEL > 0, PIXEL, 256),
        lambda: PIXEL // -1,
        lambda: 1000 // PIXEL,
        lambda: int8x2(1, 2) % 256,
        lambda: (PIXEL > 0) & 2,
    ],
)
def test_a_literal_that_could_wrap_the_result_is_refused(mistake):
    for run in (mistake, lambda: compile_only(mistake)):
        with pytest.raises(TypingError, match="does not fit"):
            run()


def test_a_divisor_whose_low_bits_are_zero_is_not_zero():
    @cuda.jit(debug=True)
    def kernel(a, divisor):
        a[0] %= divisor

    a = np.array([uint8x2(3, 200)], uint8x2.dtype)
    kernel[1, 1](a, 256)
    assert a.tolist() == [(3, 200)]
    with pytest.raises(ZeroDivisionError):
        kernel[1, 1](a, 0)
        cuda.synchronize()


def beside_halves(v, n):
    tests = type(v)((v < n).x, np.equal(v, n).y)
    return v / n, v * n, v % n, n - v, vec.fma(v, n, v), tests, vec.step(n, v), type(v).splat(v @ (n, 0))


@pytest.mark.parametrize(
    ("v", "n"), [(float16x2(0.5, 60000), 100_000), (float16x2(2048, 2048), 2049), (bfloat16x2(256, 300), 257)]
)
def test_an_integer_is_not_rounded_to_16_bits(v, n):
    @cuda.jit
    def kernel(out, v, n):
        out[:] = beside_halves(v, n)

    out, a = np.zeros(8, type(v).dtype), np.asarray(v, np.float64)
    kernel[1, 1](out, v, n)
    exact = [a / n, a * n, a % n, n - a, a * n + a, (1, 0), a >= n, [a[0] * n] * 2]
    expected = [type(v)(*row) for row in exact]
    assert list(map(type(v), out)) == list(beside_halves(v, np.int64(n))) == expected


@pytest.mark.parametrize("limit", [-(2**40) + 3, -1, 7, 2**32 + 3])
def test_atomic_extremes_use_the_exact_value(limit):
    @cuda.jit
    def kernel(a, limit):
        a[2] = cuda.atomic.min(a, 0, limit)
        cuda.atomic.max(a, 1, limit)

    a = np.array([[5, 9]] * 3, np.uint32)
    a[2] = 0
    kernel[1, 1](cuda.as_vectors(a), limit)
    assert a.tolist() == [*([pick(old, limit) % 2**32 for old in (5, 9)] for pick in (min, max)), [5, 9]]
