"""Rows of plain arrays act as vectors when they meet one."""

import numpy as np
import pytest

from lanewise import cuda, vec
from lanewise.cuda import float32x3, float32x4, int32x2
from lanewise.errors import TypingError

STEP = float32x3(1, 2, 3)


def mix(a, out, i):
    out[i, 0] = a[i] + STEP
    out[i, 1] = vec.cross(a[i], STEP) - np.minimum(STEP, a[i])
    out[i, 2] = float32x4(9, a[i]).wzx
    out[i, 3] = vec.select(a[i] > STEP, a[i], STEP @ a[i])
    a[i] += STEP
    row = a[i]
    row *= STEP
    a[i, 1:] -= STEP.xy


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("where", ["kernel", "host"])
def test_rows_are_operands_and_targets(where, order):
    @cuda.jit
    def kernel(a, out):
        if cuda.grid(1) < len(a):
            mix(a, out, cuda.grid(1))

    start = np.random.default_rng(0).integers(-9, 9, (37, 3)).astype(np.float32)
    a, out, step = start.copy(order), np.zeros((37, 4, 3)), np.array([1, 2, 3])
    if where == "kernel":
        kernel[1, 64](a, out)
    else:
        for i in range(len(a)):
            mix(a, out, i)
    np.testing.assert_array_equal(out[:, 0], start + step)
    np.testing.assert_array_equal(out[:, 1], np.cross(start, step) - np.minimum(step, start))
    np.testing.assert_array_equal(out[:, 2], np.c_[start[:, 2], start[:, 1], np.full(37, 9)])
    np.testing.assert_array_equal(out[:, 3], np.where(start > step, start, (start @ step)[:, None]))
    np.testing.assert_array_equal(a, (start + step) * step - [0, 1, 2])


def test_a_row_keeps_its_own_base():
    @cuda.jit
    def kernel(a):
        a[0] += STEP

    a = np.full((1, 3), 1e-12)
    kernel[1, 1](a)
    assert a.tolist() == [[1 + 1e-12, 2 + 1e-12, 3 + 1e-12]]
    with pytest.raises(TypingError, match="int32x3"):
        kernel[1, 1](np.zeros((1, 3), np.int32))


def reads(a):
    a[0, 0] = float32x3(a[0]).z


def writes(a):
    a[0] = STEP


def adds(a):
    cuda.atomic.add(a, 0, STEP)


@pytest.mark.parametrize("function", [reads, writes, adds])
def test_the_length_of_a_row_is_checked(function):
    kernel = cuda.jit(function)
    for length in (2, 4):
        a = np.zeros((2, length), np.float32)
        with pytest.raises(
            ValueError, match=rf"`a.*` cannot act as a vector of 3: its shape is \({length},\)"
        ):
            kernel[1, 1](a)
            cuda.synchronize()
        assert not a.any()


def test_a_vector_fills_many_rows_as_numpy_broadcasts_it():
    @cuda.jit
    def kernel(rows, vectors):
        rows[1:] = STEP
        vectors[:] = STEP
        vectors[0] = 0
        vectors[1] = rows[0]

    rows, vectors = np.full((3, 3), 7.0), np.ones(3, float32x3.dtype)
    kernel[1, 1](rows, vectors)
    assert rows.tolist() == [[7, 7, 7], [1, 2, 3], [1, 2, 3]]
    assert vectors.tolist() == [(0, 0, 0), (7, 7, 7), (1, 2, 3)]


def test_a_vector_does_not_fit_one_scalar():
    with pytest.raises(TypingError, match=r"(?s)`float32x3` to `float64`.*v\[0\]"):
        cuda.jit(writes)[1, 1](np.zeros(3))


def test_an_integer_vector_indexes_as_a_tuple_does():
    @cuda.jit
    def kernel(image, out):
        ij = int32x2(cuda.grid(2))
        out[ij.yx] = image[ij, 1] + image[ij][0]

    image, out = np.arange(24).reshape(3, 4, 2), np.zeros((4, 3), int)
    kernel[1, (3, 4)](image, out)
    np.testing.assert_array_equal(out, image.sum(axis=2).T)
    assert image[int32x2(2, 1)].tolist() == [18, 19]
