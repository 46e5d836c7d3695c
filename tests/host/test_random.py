"""The generator against a plain version on Python's integers."""

import math

import numpy as np
from numpy.testing import assert_allclose

from lanewise import cuda
from lanewise.cuda import random

WORD = 2**64


class Generator:
    def __init__(self, seed):
        z = (seed + 0x9E3779B97F4A7C15) % WORD
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            z = (z ^ z >> shift) * factor % WORD
        self.state = z, z

    def next(self):
        a, b = self.state
        c = a ^ b
        self.state = (sum(divmod(a << 55, WORD)) ^ c ^ c << 14) % WORD, sum(divmod(c << 36, WORD))
        return (a + b) % WORD

    def jump(self):
        a = b = 0
        for bit in range(128):
            if 0xD86B048B86AA9922_BEAC0467EBA5FACB >> bit & 1:
                a, b = a ^ self.state[0], b ^ self.state[1]
            self.next()
        self.state = a, b

    def uniform(self):
        return (self.next() >> 11) / 2**53


def test_states_are_one_jump_apart():
    generator, expected = Generator(-7), []
    for _ in range(50):
        expected.append(generator.state)
        generator.jump()
    for count, start in ((0, 0), (1, 0), (37, 0), (16, 13)):
        states = random.create_xoroshiro128p_states(count, -7, start)
        assert states.copy_to_host().tolist() == expected[start : start + count]


def test_draws_in_a_kernel():
    @cuda.jit
    def draw(states, out):
        i = cuda.grid(1)
        random.init_xoroshiro128p_state(states, i, i)
        random.xoroshiro128p_jump(states, i)
        out[i, 0] = random.xoroshiro128p_uniform_float64(states, i)
        out[i, 1] = random.xoroshiro128p_uniform_float32(states, i)
        out[i, 2] = random.xoroshiro128p_normal_float64(states, i)
        out[i, 3] = random.xoroshiro128p_normal_float32(states, i)

    out = np.zeros((5, 4))
    draw[1, 5](cuda.device_array(5, random.xoroshiro128p_dtype), out)
    for seed, row in enumerate(out):
        generator = Generator(seed)
        generator.jump()
        u = [generator.uniform() for _ in range(6)]
        normals = [math.sqrt(-2 * math.log(u[k])) * math.cos(math.tau * u[k + 1]) for k in (2, 4)]
        assert row[:2].tolist() == [u[0], float(np.float32(u[1]))]
        assert_allclose(row[2], normals[0], atol=1e-14)
        assert_allclose(row[3], normals[1], atol=1e-5)


@cuda.jit
def draw_each_kind(states, out):
    i = cuda.grid(1)
    out[i, 0] = random.xoroshiro128p_uniform_float32(states[0], i)
    out[i, 1] = random.xoroshiro128p_uniform_float64(states[1], i)
    out[i, 2] = random.xoroshiro128p_normal_float32(states[2], i)
    out[i, 3] = random.xoroshiro128p_normal_float64(states[3], i)


def draws_from(words):
    """Return a number of each kind from generators whose next outputs are these words."""
    states, out = np.zeros((4, len(words)), random.xoroshiro128p_dtype), np.zeros((len(words), 4))
    states["s0"], states["s1"] = np.array(words, np.uint64) - np.uint64(1), 1  # the output is their sum
    draw_each_kind[1, len(words)](states, out)
    return out.T


def test_uniform_numbers_stay_below_one_and_are_otherwise_rounded_to_nearest():
    words = [WORD - gap for gap in (1, 2**20, 2**39, 2**39 + 2**11, 2**40, 3 * 2**39, 2**41, 2**63)] + [0]
    singles, doubles, normal_singles, _ = draws_from(words)
    assert doubles.tolist() == [(word >> 11) / 2**53 for word in words]
    assert singles[:3].tolist() == [1 - 2**-24] * 3
    assert singles[3:].tolist() == doubles[3:].astype(np.float32).tolist()
    assert not normal_singles[:3].any()  # as in Numba, these take the logarithm of 1


def test_normal_numbers_are_finite_when_the_uniform_one_is_zero():
    normals = draws_from([0, 1, 2**11 - 1])[2:]
    assert (abs(normals) <= math.sqrt(2 * 53 * math.log(2)) + 1e-5).all()
