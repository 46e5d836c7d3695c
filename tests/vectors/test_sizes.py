"""Vectors and matrices of every size and base, against NumPy."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from vectors.running import check_both, compile_only

from lanewise import cuda, vec
from lanewise.cuda import float32x2x2, float32x6, int32x2, int32x2x2, uint8x4
from lanewise.errors import TypingError


@pytest.mark.parametrize(("base", "rows", "columns"), [("int16", 2, 7), ("float64", 8, 8), ("float16", 5, 3)])
@pytest.mark.sampled(2)
def test_matrices_agree_with_numpy(base, rows, columns):
    def function(m):
        chosen = np.where(m > 1, np.square(m), -m)[::-1, 1:3]
        return m @ m.T, chosen, m[1] * m.max() + m.min(), m.sum(), m.argmax(), np.minimum(m, 2), (m < 9).all()

    @cuda.jit
    def kernel(ms, outs):
        for out, value in zip(outs, function(ms[cuda.grid(1)])):  # noqa: B905
            out[cuda.grid(1)] = value

    ms = np.random.default_rng(0).integers(-4, 5, (5, rows, columns)).astype(base)
    expected = [np.array(part) for part in zip(*map(function, ms), strict=True)]
    outs = tuple(map(np.zeros_like, expected))

    kernel[1, 5](cuda.as_matrices(cuda.to_device(ms)), outs)

    on_host = function(pickle.loads(pickle.dumps(cuda.matrix_type(base, rows, columns)(ms[0]))))
    for ours, first, theirs in zip(outs, on_host, expected, strict=True):
        assert ours.tolist() == theirs.tolist() and np.asarray(first).tolist() == theirs[0].tolist()


def test_blocks_are_assigned_in_variables_and_in_memory():
    @cuda.jit
    def kernel(ms):
        m = ms[0]
        m[1:, :2], m[:2, 3] = ms[1][:3, 2:], (-1, -2)
        ms[1][::2, ::2] = m[:2, :2]
        ms[1][2:] *= 2
        ms[0] = m

    ms = np.arange(32.0).reshape(2, 4, 4)
    expected = ms.copy()

    kernel[1, 1](cuda.as_matrices(ms))

    kernel.py_func(expected)
    assert ms.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda: float32x6(float32x6.splat(1)[:5], 2) * 2, float32x6(2, 2, 2, 2, 2, 4)),
        (lambda: cuda.float32x1(float32x6(1, 2, 3, 4, 5, 6).s5), cuda.float32x1(6)),
        (lambda: int32x2x2(1, 2, 3, 4) @ (0.5, 1), cuda.float64x2(2.5, 5.5)),
        (lambda: int32x2x2.splat(7) // int32x2x2(1, 2, 3, 4) & 6, int32x2x2(6, 2, 2, 0)),
        (lambda: vec.saturate(float32x2x2(-1, 0.6, 300, 4), np.uint8), cuda.uint8x2x2(0, 1, 255, 4)),
        (lambda: int32x2(vec.cross(int32x2(2, 1), (3, 5)), 0), int32x2(7, 0)),
    ],
)
def test_exact_cases(function, expected):
    check_both(function, expected)


def test_bits_are_counted_in_each_component():
    @cuda.jit
    def kernel(v, out):
        out[0], out[1], out[2] = cuda.popc(v), cuda.clz(v), cuda.ffs(v)

    out = np.zeros((3, 4), int)
    kernel[1, 1](uint8x4(0, 1, 12, 255), out)
    assert out.tolist() == [[0, 1, 2, 8], [8, 7, 4, 0], [0, 1, 3, 1]]


def test_atomic_adds_of_matrices_complex_numbers_and_halves():
    @cuda.jit
    def kernel(matrices, plain, waves, halves, pairs, brains, olds):
        t = cuda.grid(1)
        cuda.atomic.add(matrices, t % 2, float32x2x2.identity())
        cuda.atomic.max(plain, 0, int32x2x2(t, -t, 1, 2))
        olds[t] = cuda.atomic.sub(waves, 0, 1 - 2j).real
        cuda.atomic.add(halves, t % 3, 0.5)
        cuda.atomic.add(pairs, 0, cuda.half2(1, 2))
        cuda.atomic.add(brains, 1, 1)

    matrices, plain, waves = (
        np.zeros((2, 2, 2), np.float32),
        np.zeros((1, 2, 2), np.int32),
        np.zeros(1, complex),
    )
    halves, pairs, brains = (
        np.zeros(3, np.float16),
        np.zeros((1, 2), np.float16),
        np.zeros(2, ml_dtypes.bfloat16),
    )
    olds = np.zeros(96)

    kernel[3, 32](cuda.as_matrices(matrices), plain, waves, halves, cuda.as_vectors(pairs), brains, olds)

    assert (matrices == 48 * np.eye(2)).all() and plain.tolist() == [[[95, 0], [1, 2]]]
    assert waves[0] == -96 + 192j and sorted(-olds) == list(range(96))
    assert (halves.tolist(), pairs.tolist(), brains.tolist()) == ([16] * 3, [[96, 192]], [0, 96])


def test_names_alignments_and_views():
    assert cuda.double4_16a is cuda.double4_32a is cuda.float64x4 and cuda.ulonglong4_32a is cuda.uint64x4
    assert cuda.matrix_type(np.int32, 2, 2) is int32x2x2 and cuda.vector_type("float32", 6) is float32x6
    a = np.arange(48.0).reshape(4, 3, 4)
    assert np.shares_memory(cuda.as_matrices(a[::2]), a) and (cuda.as_scalars(cuda.as_matrices(a)) == a).all()
    assert a[0, :2, :2][cuda.float64x2x2(a[0, :2, :2]) > 2].tolist() == [4, 5]
    with pytest.raises(ValueError, match="not contiguous in row order"):
        cuda.as_matrices(a.mT)
    with pytest.raises(TypingError, match="2 to 8"):
        cuda.matrix_type(np.float32, 9, 2)
    with pytest.raises(TypingError, match=r"1 by 2, which is no matrix"):
        compile_only(lambda: float32x2x2.identity()[:1])


def test_one_function_serves_every_shape():
    def weighted(m):
        total = 0.0
        for i, j in np.ndindex(m.mT.shape):
            total += m.mT[i, j] * (i + 10 * j)
        return total + m[0].shape[0]

    @cuda.jit
    def kernel(ms, out):
        out[0] = weighted(ms[0])

    for shape in (2, 5), (4, 3):
        m, out = np.arange(np.prod(shape), dtype=float).reshape(shape), np.zeros(1)
        kernel[1, 1](cuda.as_matrices(m[None]), out)
        on_host = cuda.matrix_type(np.float64, *shape)(m)
        assert out[0] == weighted(on_host) == weighted(m)
        assert np.shape(on_host) == on_host.shape == shape
