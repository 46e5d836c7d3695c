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
