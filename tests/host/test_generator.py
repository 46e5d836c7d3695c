"""`cuda.random.Generator` against Philox's published answers, and against the distributions."""

import pickle

import numpy as np
import pytest
from scipy import stats

from lanewise import cuda, float16, float32, float64, uint64
from lanewise.cuda import float32x4, float64x2, float64x3, int32x2
from lanewise.cuda.random import Generator
from lanewise.errors import TypingError

# The counter, the key and the result, from the known-answer tests of Random123 (D. E. Shaw Research).
KNOWN = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


@pytest.mark.parametrize(("counter", "key", "words"), KNOWN)
def test_published_answers(counter, key, words):
    @cuda.jit
    def kernel(rng, singles, doubles, whole):
        first, second = rng, rng
        singles[0], doubles[0] = first.uniform(float32x4), second.uniform(float64x2)
        whole[0] = rng.integers(0, 2**64 - 1, uint64)

    (position, stream), (seed,), (low, high) = (
        np.uint32(x).view(np.uint64).tolist() for x in (counter, key, words)
    )
    singles, doubles, whole = np.zeros((1, 4)), np.zeros((1, 2)), np.zeros(1, np.uint64)

    kernel[1, 1](Generator(seed, stream, position), singles, doubles, whole)

    assert (singles[0] * 2**24).tolist() == [word >> 8 for word in words]
    assert (doubles[0] * 2**53).tolist() == [low >> 11, high >> 11]
    assert int(whole[0]) == (high << 64 | low) * (2**64 - 1) >> 128


def draws(rng):
    pair = rng.integers(-3, rng.integers(4, 5), int32x2)
    values = rng.uniform(), rng.uniform(float64), rng.uniform(float16), rng.normal(), *rng.normal(float64x3)
    return cuda.float64x9(values, pair), rng


def test_the_distributions_are_right_and_the_host_draws_the_same():
    @cuda.jit
    def kernel(out):
        rng = Generator(-7, cuda.grid(1))
        for trip in range(out.shape[1]):
            out[cuda.grid(1), trip], rng = draws(rng)

    out = np.zeros((256, 50, 9))
    kernel[4, 64](out)

    rng = Generator(-7, 5)
    assert [list(draws(rng)[0]) for _ in range(2)] == out[5, :2].tolist()
    assert pickle.loads(pickle.dumps(rng)).uniform() == rng.uniform()
    columns = out.reshape(-1, 9).T
    assert columns[:3].min() >= 0 and columns[:3].max() < 1
    for column, name in zip(columns[:7], ["uniform"] * 3 + ["norm"] * 4, strict=True):
        assert stats.kstest(column, name).pvalue > 0.001
    assert stats.chisquare(np.bincount(columns[7:].astype(int).ravel() + 3, minlength=7)).pvalue > 0.001
    np.testing.assert_allclose(np.corrcoef(columns), np.eye(9), atol=0.04)


@pytest.mark.parametrize(("kind", "tolerance"), [(cuda.float32x2, 2e-6), (float64x2, 1e-14)])
def test_the_radius_of_a_normal_pair_is_box_and_mullers(kind, tolerance):
    for stream in range(20):
        share = Generator(1, stream).uniform(kind.base)

        pair = Generator(1, stream).normal(kind)

        assert np.exp(-(np.float64(pair) ** 2).sum() / 2) == pytest.approx(share, abs=tolerance)


def test_an_array_of_generators_advances_in_place():
    @cuda.jit
    def kernel(states, out):
        i = cuda.grid(1)
        out[i] = states[i].uniform(float32)

    states, out = np.array([Generator(3, 0)] * 4), np.zeros((2, 4))
    states[2] = Generator(3, 2)
    for row in out:
        kernel[1, 4](states, row)

    rng = Generator(3, 2)
    assert out[:, 2].tolist() == [rng.uniform(), rng.uniform()] and Generator(states[2]) == rng


def test_mistakes():
    with pytest.raises(ValueError, match="no integer lies between 3 and 3"):
        Generator(0).integers(3, 3)
    with pytest.raises(ValueError, match="`int32` cannot hold"):
        Generator(0).integers(0, 2**40, np.int32)
    with pytest.raises(TypingError, match="of floats, not `int32x2`"):
        Generator(0).uniform(int32x2)
