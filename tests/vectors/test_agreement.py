"""Every operator and function gives NumPy's answer and type, in kernels and on the host.

Host values meet every base at every length. In kernels each function meets every base at one length, which
changes from base to base, because the whole product takes minutes to compile. `make test-vectors` runs it.
"""

import os

import numpy as np
import pytest
from vectors import three_ways
from vectors.three_ways import BASES, FLOATS, INTEGERS, LENGTHS, NUMBERS, Case

BITS = ["bool", *INTEGERS]
LIBRARY_ULPS = 4  # the bound that docs/vectors.md states
TURNS = (1, 2, 3, 1, 8, 2, 1, 4, 2, 1, 16, 2, 3)  # one for each base; long vectors cost the most to compile

OPERATORS = [
    *(Case(f"a {symbol} b", NUMBERS) for symbol in ("+", "-", "*")),
    *(Case(f"a {symbol} b", INTEGERS) for symbol in ("//", "%", "<<", ">>")),
    *(Case(f"a {symbol} b", BITS) for symbol in ("&", "|", "^")),
    *(Case(f"a {symbol} b", BASES) for symbol in ("<", "<=", ">", ">=")),
    *(Case(f"a {symbol} b", FLOATS, f"real(work(a) {symbol} work(b))") for symbol in ("//", "%")),
    *(Case(text, NUMBERS) for text in ("+a", "-a", "abs(a)", "s - a", "a * s", "s < a")),
    *(Case(text, NUMBERS, f"({text}).astype(base)") for text in ("a + 3", "5 * a")),
    Case("a << b", ["bool"]),
    Case("~a", BITS),
    Case("a / b", NUMBERS, "real(a) / real(b)"),
    Case("s / a", NUMBERS, "real(s) / real(a)"),
    Case("a * 0.5", NUMBERS, "real(a) * real(0.5)"),
    Case("a ** 2", NUMBERS, "a * a"),
    Case("a ** (b & 63)", INTEGERS),
    Case("a ** b", FLOATS, "real(np.float_power(exact(a), exact(b)))", LIBRARY_ULPS, (1, 2, 3, 4)),
    Case("a == b", BASES, "(a == b).all(axis=1)"),
    Case("a != a", BASES, "(a != a).any(axis=1)"),
    Case("a @ b", NUMBERS, "dot(wide(a), wide(b))"),
]
METHODS = [
    Case("a.sum()", BASES, "fold(np.add, wide(a))"),
    Case("a.prod()", NUMBERS, "fold(np.multiply, wide(a))"),
    *(Case(f"a.{name}()", BASES, f"a.{name}(axis=1)", signed_zeros=False) for name in ("min", "max")),
    *(Case(f"a.{name}()", BITS, f"a.{name}(axis=1)") for name in ("argmin", "argmax")),
    *(Case(f"a.{name}()", FLOATS, f"exact(a).{name}(axis=1)") for name in ("argmin", "argmax")),
    *(Case(f"a.{name}()", BASES, f"(a != 0).{name}(axis=1)") for name in ("any", "all")),
]
UFUNCS = [
    *(Case(f"np.{name}(a)", BASES) for name in ("isnan", "isinf", "isfinite", "logical_not")),
    *(Case(f"np.{name}(a, b)", BASES) for name in ("equal", "not_equal", "logical_and", "logical_xor")),
    *(Case(f"np.{name}(a, b)", BASES, signed_zeros=False) for name in ("minimum", "maximum", "fmin", "fmax")),
    *(Case(f"np.{name}(a)", FLOATS) for name in ("floor", "ceil", "trunc", "reciprocal", "signbit")),
    *(Case(f"np.{name}(a)", NUMBERS, f"np.{name}(real(a))") for name in ("sqrt", "rint", "fabs")),
    *(Case(f"np.{name}(a & 63, b & 63)", INTEGERS) for name in ("gcd", "lcm")),
    Case("np.bitwise_count(a)", INTEGERS),
    Case("np.nextafter(a, b)", FLOATS, signed_zeros=False),
    Case("np.ldexp(a, 3)", NUMBERS, "real(exact(a) * 8)"),
    Case("np.modf(a)[0]", NUMBERS, "real(np.modf(work(a))[0])"),
    Case("np.frexp(a)[0]", NUMBERS, "real(np.frexp(work(a))[0])"),
    Case("np.floor(a)", INTEGERS, "a"),
    Case("np.sign(a)", NUMBERS, signed_zeros=False),
    Case("np.square(a)", NUMBERS),
    Case("np.fmod(a, b)", NUMBERS, lengths=(1, 2, 3, 4)),
    Case("np.copysign(a, b)", NUMBERS, "np.copysign(real(a), real(b))"),
    Case("np.maximum(a, 1)", NUMBERS, "np.maximum(a, base.type(1))"),
]
FUNCTIONS = [
    Case("vec.dot(a, b)", NUMBERS, "dot(wide(a), wide(b))"),
    Case("vec.length_squared(a)", NUMBERS, "dot(wide(a), wide(a))"),
    Case("vec.length(a)", NUMBERS, "real(norm(work(a)))"),
    Case("vec.distance(a, b)", NUMBERS, "real(norm(work(a) - work(b)))"),
    Case(
        "vec.cross(a, b)",
        NUMBERS,
        "np.roll(a, -1, 1) * np.roll(b, 1, 1) - np.roll(a, 1, 1) * np.roll(b, -1, 1)",
        lengths=(3,),
    ),
    Case(
        "vec.normalize(a)",
        NUMBERS,
        "real(np.where((a != 0).any(axis=1)[:, None],"
        " (u := exact(a) / abs(exact(a)).max(axis=1)[:, None])"
        " / np.linalg.norm(u, axis=1)[:, None], exact(a)))",
        ulps=4,
    ),
    Case("vec.reflect(a, b)", NUMBERS, "real(work(a) - 2 * dot(work(a), work(b))[:, None] * work(b))"),
    Case(
        "vec.refract(a, b, s)",
        NUMBERS,
        "real(np.where((k := 1 - (e := work(s)) * e * (1 - (d := dot(work(a), work(b))[:, None]) * d)) < 0,"
        " 0, e * work(a) - (e * d + np.sqrt(k)) * work(b)))",
    ),
    Case("vec.lerp(a, b, c)", NUMBERS, "real(work(a) * (1 - work(c)) + work(b) * work(c))"),
    Case("vec.clamp(a, b, c)", NUMBERS, "np.minimum(np.maximum(a, b), c)", signed_zeros=False),
    Case(
        "vec.smoothstep(a, b, c)",
        NUMBERS,
        "real((t := np.clip((work(c) - work(a)) / (work(b) - work(a)), 0, 1)) * t * (3 - 2 * t))",
    ),
    Case("vec.step(a, b)", NUMBERS, "real(~(b < a))"),
    Case("vec.fract(a)", NUMBERS, "real(a) - np.floor(real(a))"),
    Case("vec.select(a < b, c, s)", BASES, "np.where(a < b, c, s)"),
    Case("vec.fma(a, b, c)", FLOATS[:3], "real(exact(a) * exact(b) + exact(c))", ulps=1),
    Case("vec.fma(a, 1, c)", NUMBERS, "real(a) + real(c)"),
    Case(
        "vec.saturate(a, np.uint8)",
        NUMBERS,
        "np.nan_to_num(np.clip(np.rint(exact(a)), 0, 255)).astype(np.uint8)",
    ),
    Case("vec.saturate(a, np.float16)", NUMBERS, "np.clip(exact(a), -65504, 65504).astype(np.float16)"),
]

_ONE_OPERAND = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh cosh tanh"
_ONE_OPERAND += " arcsinh arccosh arctanh deg2rad rad2deg"
LIBRARY = [
    *(
        Case(f"np.{name}(a)", NUMBERS, f"real(np.{name}(exact(a)))", LIBRARY_ULPS)
        for name in _ONE_OPERAND.split()
    ),
    *(
        Case(f"np.{name}(a, b)", NUMBERS, f"real(np.{name}(exact(a), exact(b)))", LIBRARY_ULPS)
        for name in ("arctan2", "hypot", "heaviside")
    ),
]
CASES = [*OPERATORS, *METHODS, *UFUNCS, *FUNCTIONS]


def check_kernel(base, jobs, folder):
    data = three_ways.operands(base)
    jobs = [(case, length, three_ways.by_numpy(case, data, length)) for case, length in jobs]
    wrong = {
        (case.text, length): three_ways.disagreements(case, got, expected)
        for (case, length, expected), got in zip(jobs, three_ways.in_kernel(jobs, data, folder), strict=True)
    }
    assert {key: pairs for key, pairs in wrong.items() if pairs} == {}


@pytest.mark.parametrize("base", [*BASES[1:], "bool"])  # so that the sample has float32
@pytest.mark.sampled(2)
def test_kernels_agree_with_numpy(base, tmp_path):
    turns = enumerate((case for case in CASES if base in case.bases), BASES.index(base))
    jobs = [(case, TURNS[turn % len(TURNS)]) for turn, case in turns]
    check_kernel(base, [(case, n if n in case.lengths else case.lengths[-1]) for case, n in jobs], tmp_path)


@pytest.mark.parametrize("base", ["int16", *FLOATS])
@pytest.mark.sampled(2)
def test_library_functions_in_kernels_agree_with_numpy(base, tmp_path):
    check_kernel(base, [(case, 1 + (turn % 8 == 0)) for turn, case in enumerate(LIBRARY)], tmp_path)


if os.environ.get("LANEWISE_EVERY_LENGTH"):

    @pytest.mark.parametrize("length", LENGTHS)
    @pytest.mark.parametrize("base", BASES)
    def test_every_length_in_kernels(base, length, tmp_path):
        cases = (case for case in (*CASES, *LIBRARY) if base in case.bases and length in case.lengths)
        check_kernel(base, [(case, length) for case in cases], tmp_path)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.sampled(3)
def test_host_values_agree_with_numpy(base):
    data, wrong = three_ways.operands(base), {}
    for case in (case for case in (*CASES, *LIBRARY) if base in case.bases):
        for length in case.lengths:
            start = LENGTHS.index(length) * 48  # each length takes its own share of the data
            rows = slice(start // length, (start + 48) // length, 5 if length < 4 else 3)
            expected = three_ways.by_numpy(case, data, length)[rows]
            answers = three_ways.on_host(case, data, length, rows)
            kinds = {np.bool if type(answer) is bool else type(answer) for answer in answers}
            assert kinds == {three_ways.type_of(expected)}, case.text
            got = np.array([np.asarray(answer) for answer in answers])
            if pairs := three_ways.disagreements(case, got, expected):
                wrong[case.text, length] = pairs
    assert wrong == {}
