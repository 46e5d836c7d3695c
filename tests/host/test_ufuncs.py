import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lanewise import cuda, guvectorize, vectorize
from lanewise.errors import TypingError


@vectorize(["float64(float64, float64)", "float32(float32, float32)", "int32(int32, int32)"], target="cuda")
def add(a, b):
    return a + b


@guvectorize(["void(f8[:, :], f8[:], f8, f8[:], f8[:])"], "(m,n),(n),()->(m),()", target="cuda")
def product(matrix, vector, scale, out, total):
    total[0] = 0
    for i in range(matrix.shape[0]):
        out[i] = 0
        for j in range(len(vector)):
            out[i] += scale * matrix[i, j] * vector[j]
        total[0] += out[i]


def test_elementwise_types_and_broadcasting(either_memory):
    a = np.arange(12, dtype=np.float32).reshape(3, 4)
    for left, right in ((a, a), (a, 2.5), (a.T, a[:, 0]), (a[:0], 1), (1.5, 2.0)):
        assert_array_equal(add(left, right), np.add(left, right), strict=True)
    assert add(np.arange(3, dtype=np.int16), np.int16(1)).dtype == np.float64  # the first that is safe
    assert_array_equal(add(cuda.to_device(a), a).copy_to_host(), 2 * a)
    assert add.reduce(np.arange(1000, dtype=np.float32)) == 499500


def test_an_output_may_overlap_an_input_or_have_another_type(either_memory):
    a, wide = np.arange(600, dtype=np.float32), np.zeros(600)
    expected = a + a[::-1]
    assert add(a, a[::-1], wide) is wide
    assert add(a, a[::-1], out=a) is a
    assert_array_equal([a, wide], [expected, expected])


def test_generalised(either_memory, rng):
    matrices, vectors = rng.integers(9, size=(2, 3, 4, 5)), rng.integers(9, size=(3, 5))
    out, total = product(matrices, vectors, 2)
    assert_array_equal(out, 2 * np.einsum("abij,bj->abi", matrices, vectors))
    assert_array_equal(total, out.sum(axis=-1))


def test_ufuncs_pickle():
    assert pickle.loads(pickle.dumps(add))(1.0, 2.0) == 3


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: add(1j, 1), TypingError, "complex128"),
        (lambda: add(1), TypeError, "2 positional"),
        (lambda: add(np.ones(2), np.ones(3)), ValueError, "broadcast"),
        (lambda: add(np.ones(2), 1, out=np.ones(1)), ValueError, "shape"),
        (lambda: add(np.ones(2), 1, out=np.ones(2, int)), TypingError, "cannot store"),
        (lambda: product(np.ones((2, 3)), np.ones(4), 1), ValueError, "4 along `n`"),
        (lambda: guvectorize([], "(n)->()"), TypeError, "signatures"),
        (lambda: guvectorize("void(f8[:], f8)", "(n)->()")(lambda a, b: None), TypingError, "one element"),
        (lambda: guvectorize("void(f8[:])", "n->")(lambda a: None), ValueError, "layout"),
    ],
)
def test_mistakes_are_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_reduce():
    total = cuda.reduce(lambda a, b: a + b)
    for count in (0, 1, 16, 17, 257, 5000):
        assert total(np.arange(count), init=3) == sum(range(count)) + 3
    result = cuda.device_array(2, np.int64)
    assert total(cuda.to_device(np.arange(50)), size=10, res=result) is None
    assert result[0] == 45
    vectors = cuda.as_vectors(np.arange(90, dtype=np.float32).reshape(30, 3))
    assert cuda.float32x3(total(vectors)) == cuda.float32x3(1305, 1335, 1365)


def test_a_ufunc_without_signatures_takes_any_types_and_kernels_call_ufuncs():
    @vectorize
    def scaled(a, b):
        return a * b

    singles = np.arange(3, dtype=np.float32)
    assert (scaled(singles, singles).dtype, scaled(singles, 1j).dtype) == (np.float32, np.complex128)
    assert_array_equal(pickle.loads(pickle.dumps(scaled))(singles, singles), [0, 1, 4])
    with pytest.raises(TypingError, match="must return a number"):
        vectorize()(lambda a: None)(singles)

    @cuda.jit
    def kernel(a):
        a[0] = add(scaled(a[2], 3), a[1])

    kernel[1, 1](singles)
    assert singles[0] == 7
