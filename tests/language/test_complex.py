import cmath
import contextlib

import numpy as np
import pytest
from language_support import each, evaluate, pairs
from numpy.testing import assert_allclose

PARTS = [-np.inf, -1e200, -710.2, -3.5, -1, -0.0, 0.0, 1e-310, 1e-9, 0.5, 1, 2, 710.2, np.inf, np.nan]
NUMBERS = np.array([complex(*parts) for parts in zip(*pairs(PARTS), strict=True)])
NAMES = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
NAMES += " phase isnan isinf isfinite"
# C17's answers, where Python before 3.14 has NaN for both parts.
CORRECTED = {
    (cmath.tan, "nan 0.0"): complex(np.nan, 0),
    (cmath.tanh, "0.0 nan"): complex(0, np.nan),
    (cmath.acosh, "0.0 nan"): complex(np.nan, np.pi / 2),
}


@pytest.mark.parametrize("names", np.reshape(NAMES.split(), (4, -1)).tolist(), ids="-".join)
def test_cmath_matches_python(names):
    a, b, c, d, e = functions = [getattr(cmath, name) for name in names]
    results = each(lambda z: (a(z), b(z), c(z), d(z), e(z)), NUMBERS, count=5, dtype=complex)
    for z, row in zip(NUMBERS.tolist(), results, strict=True):
        for function, found in zip(functions, row, strict=True):
            with contextlib.suppress(ValueError, OverflowError):  # Python has no answer
                expected = CORRECTED.get((function, f"{abs(z.real)} {abs(z.imag)}"), complex(function(z)))
                for ours, theirs in ((found.real, expected.real), (found.imag, expected.imag)):
                    if cmath.isnan(z):  # C99 leaves the signs open
                        ours, theirs = abs(ours), abs(theirs)
                    assert ours == pytest.approx(theirs, rel=1e-13, abs=1e-300, nan_ok=True), (function, z)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 2e-6), (np.complex128, 1e-14)])
def test_operators(dtype, tolerance):
    def cases(a, b):
        plain = a + b, a - 2, a * b, a / b, 1.5 / b, a**b, a**3, 2**b, -a, a.conjugate(), abs(a)
        return *plain, a == b, a != b, not a, complex(a.imag, b.real), cmath.rect(*cmath.polar(a)), np.sqrt(a)

    left, right = pairs(np.array([1 + 2j, -3 + 0.5j, 0.25j, 2], dtype))
    expected = list(map(cases, left.tolist(), right.tolist()))
    assert_allclose(each(cases, left, right, count=17, dtype=complex), expected, rtol=tolerance)


def test_division_neither_overflows_nor_raises():
    assert evaluate(lambda z: z / z, 1e300 + 1e300j, dtype=complex) == 1
    assert cmath.isinf(evaluate(lambda z: (1 + 1j) / z, 0j, dtype=complex))


def test_isclose_matches_python():
    def cases(a, b):
        return cmath.isclose(a, b), cmath.isclose(a, b, rel_tol=0.5), cmath.isclose(a, b.real, abs_tol=2)

    left, right = pairs(np.array([0, 1j, 1e-10 + 1j, 1.5j, 3 - 4j, np.inf, complex(1, np.inf), np.nan]))
    expected = [list(cases(a, b)) for a, b in zip(left.tolist(), right.tolist(), strict=True)]
    assert each(cases, left, right, count=3, dtype=bool).tolist() == expected


def test_a_zero_at_an_infinite_angle_has_pythons_signs():
    def cases(angle):
        return cmath.rect(0.0, angle), cmath.exp(complex(-np.inf, angle))

    assert repr(evaluate(cases, -np.inf, count=2, dtype=complex)) == repr(list(cases(-np.inf)))
