"""Kernels whose threads leave their loops at different times."""

import math

import numpy as np
from lanewise import cuda
from lanewise.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float64
from numba import prange
from numpy import float64, int32, uint8, uint64

from ..cases import Case, cover, floats, inlined, integers, parallel, serial, workload


@workload("styles")
def julia_set(tiny):
    """A fractal: complex numbers, a return in a loop, and a 2-D grid-stride loop with x outermost."""
    shape, grid = ((40, 60), (1, 2)) if tiny else ((400, 600), (8, 8))

    def steps_to_escape(point, seed, limit):
        for step in range(1, limit):
            point = point * point + seed
            if point.real**2 + point.imag**2 > 4:
                return step
        return 0

    on_gpu, on_cpu = cuda.jit(steps_to_escape, device=True), serial(steps_to_escape)

    @cuda.jit
    def kernel(corner, pitch, seed, limit, steps):
        (left, top), (across, down) = cuda.grid(2), cuda.gridsize(2)
        for column in range(left, steps.shape[1], across):
            for row in range(top, steps.shape[0], down):
                steps[row, column] = on_gpu(corner + complex(column * pitch, row * pitch), seed, limit)

    @parallel
    def cpu(corner, pitch, seed, limit, steps):
        for row in prange(steps.shape[0]):
            for column in range(steps.shape[1]):
                steps[row, column] = on_cpu(corner + complex(column * pitch, row * pitch), seed, limit)

    inputs = -1.5 - 1j, 3 / shape[1], -0.4 + 0.6j, 20
    return Case(kernel[grid, (32, 8)], cpu, inputs, (np.zeros(shape, uint8),))


@inlined
def uniform(s0, s1):
    """One step of xoroshiro128+."""
    value = float64((s0 + s1) >> uint64(11)) * 2.0**-53
    s1 ^= s0
    return (
        value,
        ((s0 << uint64(55)) | (s0 >> uint64(9))) ^ s1 ^ (s1 << uint64(14)),
        (s1 << uint64(36)) | (s1 >> uint64(28)),
    )


@workload("styles")
def photon_slab(tiny):
    """Photons scatter in a slab until they leave or are absorbed."""
    n = 128 if tiny else 4096

    @cuda.jit
    def kernel(photons, depth, albedo, states, through):
        t = cuda.grid(1)
        for _ in range(photons):
            z, mu = 0, 1
            while True:
                z -= mu * math.log(xoroshiro128p_uniform_float64(states, t))
                if z > depth:
                    through[t] += 1
                    break
                if z < 0 or xoroshiro128p_uniform_float64(states, t) > albedo:
                    break
                mu = 2 * xoroshiro128p_uniform_float64(states, t) - 1

    @parallel
    def cpu(photons, depth, albedo, states, through):
        for t in prange(len(through)):
            s0, s1 = states[t].s0, states[t].s1
            for _ in range(photons):
                z, mu = 0.0, 1.0
                while True:
                    u, s0, s1 = uniform(s0, s1)
                    z -= mu * math.log(u)
                    if z > depth:
                        through[t] += 1
                        break
                    if z < 0:
                        break
                    u, s0, s1 = uniform(s0, s1)
                    if u > albedo:
                        break
                    u, s0, s1 = uniform(s0, s1)
                    mu = 2 * u - 1
            states[t].s0, states[t].s1 = s0, s1

    inputs = 15, 3.0, 0.9
    outputs = create_xoroshiro128p_states(n, seed=1).copy_to_host(), np.zeros(n, int32)
    return Case(kernel[cover(n, 64)], cpu, inputs, outputs)


@workload("styles")
def trial_division(tiny):
    """A test for primes in int64, with early returns."""
    n = 300 if tiny else 80_000

    @cuda.jit
    def kernel(numbers, prime):
        i = cuda.grid(1)
        if i >= numbers.size:
            return
        v = numbers[i]
        if v % 2 == 0:
            return
        for d in range(3, int(math.sqrt(v)) + 1, 2):
            if v % d == 0:
                return
        prime[i] = True

    @parallel
    def cpu(numbers, prime):
        for i in prange(numbers.size):
            v = numbers[i]
            if v % 2:
                ok = True
                for d in range(3, int(math.sqrt(v)) + 1, 2):
                    if v % d == 0:
                        ok = False
                        break
                prime[i] = ok

    return Case(kernel[cover(n, 1024)], cpu, (np.arange(n) + 100_000,), (np.zeros(n, bool),))


@workload("styles")
def sort_each_row(tiny):
    """A thread sorts its row in place, by a device function that takes a slice."""
    n = 100 if tiny else 15_000

    def insertion(a):
        for i in range(1, len(a)):
            key, j = a[i], i - 1
            while j >= 0 and a[j] > key:
                a[j + 1] = a[j]
                j -= 1
            a[j + 1] = key

    on_gpu, on_cpu = cuda.jit(insertion, device=True), inlined(insertion)

    @cuda.jit
    def kernel(lengths, rows):
        i = cuda.grid(1)
        if i < rows.shape[0]:
            on_gpu(rows[i, : lengths[i]])

    @parallel
    def cpu(lengths, rows):
        for i in prange(rows.shape[0]):
            on_cpu(rows[i, : lengths[i]])

    return Case(kernel[cover(n, 32)], cpu, (8 + integers(0, 25, n),), (floats(1, n, 32),))


@workload("styles")
def substring_search(tiny):
    """A thread for each position of a text compares until the first mismatch."""
    n = 1000 if tiny else 3_000_000

    @cuda.jit
    def kernel(text, pattern, n, m, found):
        i = cuda.grid(1)
        if i <= n - m:
            j = 0
            while j < m and text[i + j] == pattern[j]:
                j += 1
            found[i] = j == m

    @parallel
    def cpu(text, pattern, n, m, found):
        for i in prange(n - m + 1):
            j = 0
            while j < m and text[i + j] == pattern[j]:
                j += 1
            found[i] = j == m

    text = integers(0, 26, n, uint8)
    return Case(kernel[cover(n, 256)], cpu, (text, text[99:111].copy(), n, 12), (np.zeros(n, bool),))


@workload("styles")
def kepler_column_blocks(tiny):
    """Newton's method for each planet and time, with blocks of (1, 64)."""
    planets, times = (3, 100) if tiny else (100, 640)

    def solve(m, e):
        x = m
        for _ in range(50):
            step = (x - e * math.sin(x) - m) / (1 - e * math.cos(x))
            x -= step
            if abs(step) < 1e-10:
                break
        return x

    on_gpu, on_cpu = cuda.jit(solve, device=True), inlined(solve)

    @cuda.jit
    def kernel(ecc, mean, out):
        p, t = cuda.grid(2)
        if p < out.shape[0] and t < out.shape[1]:
            out[p, t] = on_gpu(mean[t], ecc[p])

    @parallel
    def cpu(ecc, mean, out):
        for p in prange(out.shape[0]):
            for t in range(out.shape[1]):
                out[p, t] = on_cpu(mean[t], ecc[p])

    inputs = np.linspace(0, 0.8, planets), np.linspace(0, 6.28, times)
    return Case(kernel[cover((planets, times), (1, 64))], cpu, inputs, (np.zeros((planets, times)),), 1e-9)
