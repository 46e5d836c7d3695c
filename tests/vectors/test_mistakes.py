"""Each misuse is an error that says what to write instead, in kernels and on the host alike."""

import math
import re

import numpy as np
import pytest
from language_support import explanation
from vectors.running import compile_only

from lanewise import cuda, vec
from lanewise.cuda import float32x2, float32x2x3, float32x3, float32x3x3, float32x4, float32x4x4, uint8x4
from lanewise.errors import TypingError

A, B, PIXEL = float32x3(1, 2, 3), float32x4(4, 5, 6, 7), uint8x4(200, 100, 0, 255)
M = float32x3x3.identity()


def divides_in_place():
    v = PIXEL
    v /= 2
    return v


def scales_in_place():
    v = PIXEL
    v *= 0.5
    return v


MISTAKES = [
    (lambda: float32x4(A.xy, A.xy, 5), "takes 4 components, but got 5 … 2 + 2 + 1"),
    (lambda: float32x3(1), "takes 3 components, but got 1 … float32x3.splat(x)"),
    (lambda: float32x3(), "float32x3.splat(0)"),
    (lambda: float32x3(B), "v.xyz"),
    (lambda: float32x2(1j, 0), "real scalars … complex128"),
    (lambda: float32x2(x=1, y=2), "no keywords"),
    (lambda: float32x3.splat(A), "one real scalar"),
    (lambda: A.w, "`float32x3` has no field `w` … float32x4(v, 0)"),
    (lambda: A.rgba, "`r`, `g`, `b`"),
    (lambda: A.xg, "not from both: `.xy`"),
    (lambda: A.xyzxy, "at most 4 letters"),
    (lambda: A.length, "vec.length(v) … len(v)"),
    (lambda: A.dot(A), "vec.dot(v, w)"),
    (lambda: cuda.float32x8.splat(0).x, "v[0]"),
    (lambda: A[3], "index 3 is out of range for a `float32x3` … 0 to 2"),
    (lambda: A[1.0], "must be an integer"),
    (lambda: A.replace(x=1, r=2), "`x` is repeated"),
    (lambda: A.replace(x=A), "takes a real scalar"),
    (lambda: A + B, "`float32x3` and `float32x4` … 3 components against 4 … v.xyz … float32x4(v, 0)"),
    (lambda: A == B, "3 components against 4"),
    (lambda: A * (1, 2), "3 components against 2"),
    (lambda: A == 1, "np.equal(v, x).all()"),
    (lambda: 0 != A, "np.not_equal(v, x).any()"),  # noqa: SIM300
    (lambda: 1 if A < 2 else 0, "`boolx3` is neither true nor false … .any() … .all()"),
    (lambda: not A, ".any()"),
    (lambda: (A < 2) * A, "a mask has no arithmetic … vec.select"),
    (lambda: -(A < 2), "a mask has no arithmetic"),
    (lambda: A & 1, "integers and masks"),
    (lambda: A @ 2, "v * s"),
    (lambda: PIXEL + 300, "300 does not fit `uint8`, which holds 0 to 255 … int64x4(v)"),
    (lambda: PIXEL * -1, "-1 does not fit"),
    (lambda: cuda.float16x2(1, 2) * 70000, "70000 does not fit `float16`"),
    (lambda: cuda.int64x2(1, 2) + cuda.uint64x2(1, 2), "no integer type holds both"),
    (divides_in_place, "gives floats … //="),
    (scales_in_place, "v = uint8x4(v * w)"),
    (lambda: vec.cross(A.xyzz, A.xyzz), "2 or 3 components"),
    (lambda: vec.length(2.0), "it takes vectors"),
    (lambda: vec.select(A, A, A > 0), "vec.select(mask, if_true, if_false)"),
    (lambda: vec.refract(A, A, A), "one real scalar"),
    (lambda: vec.saturate(A, uint8x4), "float32x3 … uint8x4"),
    (lambda: vec.saturate(A, 255), "vec.saturate(v, uint8x4)"),
    (lambda: vec.bitcast(A, uint8x4), "12 bytes against 4"),
    (lambda: float32x3x3(1), "identity()"),
    (lambda: float32x3x3(A, A), "takes 3 rows, but got 2"),
    (lambda: float32x3x3(float32x4x4.identity()), "3 rows of type `float32x3`"),
    (lambda: float32x4x4.identity() @ A, "inner sizes are 4 and 3 … float32x4(v, 1)"),
    (lambda: M * A, "`@` is the matrix product"),
    (lambda: M[0, 1, 2], "one index or two"),
    (lambda: M[:1, :2], "one row or one column"),
    (lambda: M.x, "m[i, j]"),
    (lambda: vec.det(float32x2x3(A, A)), "square matrix"),
    (lambda: vec.outer(A, 1), "vectors of 2 to 8"),
]


def pattern(words):
    return "(?s)" + ".*".join(map(re.escape, words.split(" … ")))


@pytest.mark.parametrize(("mistake", "words"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_gets_advice(mistake, words):
    with pytest.raises(TypingError, match=pattern(words)):
        mistake()
    with pytest.raises(TypingError) as caught:
        compile_only(mistake)
    assert re.search(pattern(words), explanation(caught.value))
    assert caught.value.span.file == __file__


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: cuda.make_float3(1, 2, 3), "cuda.float32x3("),
        (lambda: math.sqrt(A), "np.sqrt"),
        (lambda: round(A), "np.rint"),
        (lambda: float(A), "float32x3"),
        (lambda: np.cross(M, M), "float32x3x3"),
        (lambda: A if cuda.grid(1) else B, "one length on every path"),
        (lambda: A[: cuda.grid(1)], "known while compiling"),
        (lambda: float32x3(cuda.local.array(4, np.float32)), "a vector of 3: its shape is (4,)"),
        (lambda: A + cuda.local.array((3, 3), np.float32), "1-D array"),
        (lambda: cuda.local.array(3, np.float32).x, "float32x3(a[i]) … as_vectors"),
    ],
)
def test_a_mistake_in_a_kernel_gets_advice(mistake, words):
    with pytest.raises(TypingError) as caught:
        compile_only(mistake)
    assert re.search(pattern(words), explanation(caught.value))


def test_an_error_shows_the_line_and_little_else():
    @cuda.jit
    def advance(out, position, impulse):
        out[0] = position + impulse

    with pytest.raises(TypingError) as caught:
        advance[1, 1](np.zeros((1, 3)), A, B)
    message, place, source, carets, hint = str(caught.value).splitlines()
    assert message == "cannot apply `+` to `float32x3` and `float32x4`"
    assert "test_mistakes.py" in place
    assert source.endswith("| out[0] = position + impulse")
    assert carets.endswith("|          ^^^^^^^^^^^^^^^^^^ 3 components against 4")
    assert hint.startswith("  hint: to shorten the `float32x4`, write `v.xyz`")
