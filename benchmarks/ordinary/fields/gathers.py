"""Kernels that work out where to read, or look it up."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int8, int16, int32, uint16

from ..cases import Case, cover, floats, inlined, integers, parallel, workload


@workload("set7")
def skin_vertices(tiny):
    """Pose a character: each vertex blends what the matrices of its four bones make of its position."""
    n, bones = (300, 7) if tiny else (600_000, 120)

    @cuda.jit
    def kernel(rest, joints, weights, matrices, posed):
        i = cuda.grid(1)
        if i < rest.shape[0]:
            x, y, z = rest[i, 0], rest[i, 1], rest[i, 2]
            px = py = pz = float32(0)
            for k in range(4):
                m, weight = matrices[joints[i, k]], weights[i, k]
                px += weight * (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3])
                py += weight * (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3])
                pz += weight * (m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3])
            posed[i, 0], posed[i, 1], posed[i, 2] = px, py, pz

    @parallel
    def cpu(rest, joints, weights, matrices, posed):
        for i in prange(rest.shape[0]):
            x, y, z = rest[i, 0], rest[i, 1], rest[i, 2]
            px = py = pz = float32(0)
            for k in range(4):
                m, weight = matrices[joints[i, k]], weights[i, k]
                px += weight * (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3])
                py += weight * (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3])
                pz += weight * (m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3])
            posed[i, 0], posed[i, 1], posed[i, 2] = px, py, pz

    joints = ((np.arange(n)[:, None] * bones // n + integers(1, 6, (n, 4))) % bones).astype(uint16)
    weights = 0.1 + floats(2, n, 4)
    inputs = floats(0, n, 3), joints, weights / weights.sum(1, keepdims=True), floats(3, bones, 3, 4) - 0.5
    return Case(kernel[cover(n, 256)], cpu, inputs, (np.zeros((n, 3), float32),), 1e-5)


@workload("set7")
def stellar_opacity(tiny):
    """Each cell of a star looks up its opacity by density and temperature, in the float64 table of its material."""
    n = 500 if tiny else 500_000
    materials, densities, temperatures = 6, 120, 200

    def look_up(table, material, log_density, log_temperature):
        a = min(max((log_density + 8.0) * 10.0, 0.0), densities - 1.0)
        b = min(max((log_temperature - 3.0) * 40.0, 0.0), temperatures - 1.0)
        i, j = min(int(a), densities - 2), min(int(b), temperatures - 2)
        a, b = a - i, b - j
        at = (material * densities + i) * temperatures + j
        low = (1.0 - b) * table[at] + b * table[at + 1]
        high = (1.0 - b) * table[at + temperatures] + b * table[at + temperatures + 1]
        return (1.0 - a) * low + a * high

    on_gpu, on_cpu = cuda.jit(look_up, device=True), inlined(look_up)

    @cuda.jit
    def kernel(table, material, density, temperature, opacity):
        i = cuda.threadIdx.x + cuda.blockDim.x * cuda.blockIdx.x
        if i < n:
            opacity[i] = density[i] * on_gpu(table, material[i], math.log10(density[i]), math.log10(temperature[i]))

    @parallel
    def cpu(table, material, density, temperature, opacity):
        for i in prange(n):
            opacity[i] = density[i] * on_cpu(table, material[i], math.log10(density[i]), math.log10(temperature[i]))

    a, b = floats(2, 2, n).astype(float64)
    table = 1 + floats(0, materials * densities * temperatures).astype(float64)
    inputs = table, integers(1, materials, n), 10 ** (12.4 * a - 8.2), 10 ** (2.9 + 5.2 * b)
    return Case(kernel[cover(n, 192)], cpu, inputs, (np.zeros(n),), 1e-9)


@workload("set7")
def ldpc_checks(tiny):
    """The check step of a min-sum decoder in int8: each check of each codeword gathers the beliefs of its six bits."""
    codewords, checks = (3, 70) if tiny else (100, 4000)
    degree = 6

    def update(bits, beliefs, old, new, word, check):
        least, second, where, negative = 127, 127, 0, False
        for k in range(degree):
            value = beliefs[word, bits[k, check]] - old[word, k, check]
            size = abs(value)
            negative ^= value < 0
            where = k if size < least else where
            second = min(second, max(least, size))
            least = min(least, size)
        for k in range(degree):
            value = beliefs[word, bits[k, check]] - old[word, k, check]
            size = (3 * (second if k == where else least)) >> 2
            new[word, k, check] = -size if negative != (value < 0) else size

    on_gpu, on_cpu = cuda.jit(update, device=True), inlined(update)

    @cuda.jit
    def kernel(bits, beliefs, old, new):
        check = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if check < bits.shape[1]:
            on_gpu(bits, beliefs, old, new, cuda.blockIdx.y, check)

    @parallel
    def cpu(bits, beliefs, old, new):
        for word in prange(beliefs.shape[0]):
            for check in range(bits.shape[1]):
                on_cpu(bits, beliefs, old, new, word, check)

    bits = (np.random.default_rng(0).permutation(degree * checks) % (2 * checks)).astype(int32).reshape(degree, checks)
    old = integers(2, 41, (codewords, degree, checks), int8) - int8(20)
    inputs = bits, integers(1, 201, (codewords, 2 * checks), int16) - int16(100), old
    return Case(kernel[cover((checks, codewords), (128, 1))], cpu, inputs, (np.zeros_like(old),))


@workload("set8")
def grade_film(tiny):
    """Send each pixel of a 10-bit frame through a cube of 33 x 33 x 33 colours, by trilinear interpolation."""
    height, width = (11, 37) if tiny else (540, 960)
    side = 33

    def grade(frame, cube, graded, y, x):
        scale = float32((side - 1) / 1023)
        r, g, b = scale * float32(frame[y, x, 0]), scale * float32(frame[y, x, 1]), scale * float32(frame[y, x, 2])
        i, j, k = min(int(r), side - 2), min(int(g), side - 2), min(int(b), side - 2)
        r, g, b = r - float32(i), g - float32(j), b - float32(k)
        for c in range(3):
            c00 = cube[i, j, k, c] + b * (cube[i, j, k + 1, c] - cube[i, j, k, c])
            c01 = cube[i, j + 1, k, c] + b * (cube[i, j + 1, k + 1, c] - cube[i, j + 1, k, c])
            c10 = cube[i + 1, j, k, c] + b * (cube[i + 1, j, k + 1, c] - cube[i + 1, j, k, c])
            c11 = cube[i + 1, j + 1, k, c] + b * (cube[i + 1, j + 1, k + 1, c] - cube[i + 1, j + 1, k, c])
            low, high = c00 + g * (c01 - c00), c10 + g * (c11 - c10)
            graded[y, x, c] = low + r * (high - low)

    on_gpu, on_cpu = cuda.jit(grade, device=True), inlined(grade)

    @cuda.jit
    def kernel(frame, cube, graded):
        x, y = cuda.grid(2)
        if y < frame.shape[0] and x < frame.shape[1]:
            on_gpu(frame, cube, graded, y, x)

    @parallel
    def cpu(frame, cube, graded):
        for y in prange(frame.shape[0]):
            for x in range(frame.shape[1]):
                on_cpu(frame, cube, graded, y, x)

    y, x, c = np.indices((height, width, 3))
    frame = (480 + 479 * np.sin(x / (40 + 17 * c) + y / (90 - 23 * c)) + integers(0, 64, x.shape)).astype(uint16)
    inputs = frame, floats(1, side, side, side, 3)
    return Case(kernel[cover((width, height), (16, 16))], cpu, inputs, (np.zeros(frame.shape, float32),), 1e-4)


@workload("set8")
def pedigree_founders(tiny):
    """Find the founder of each animal's male line and the generations between, by launches of pointer jumping."""
    n, founders, rounds = (500, 20, 6) if tiny else (400_000, 2000, 8)

    @cuda.jit
    def jump(sire, depth, new_sire, new_depth, n):
        i = cuda.threadIdx.x + cuda.blockIdx.x * cuda.blockDim.x
        if i < n:
            above = sire[i]
            new_sire[i] = sire[above]
            new_depth[i] = depth[i] + depth[above]

    @parallel
    def jump_all(sire, depth, new_sire, new_depth, n):
        for i in prange(n):
            above = sire[i]
            new_sire[i] = sire[above]
            new_depth[i] = depth[i] + depth[above]

    def repeating(step):
        def run(spare_sire, spare_depth, sire, depth):
            for _ in range(rounds // 2):
                step(sire, depth, spare_sire, spare_depth, n)
                step(spare_sire, spare_depth, sire, depth, n)

        return run

    own = np.arange(n, dtype=int32)
    sire = np.where(own < founders, own, own - founders - integers(0, 4 * founders, n))
    sire = np.where(sire < 0, sire % founders, sire).astype(int32)
    spares, outputs = (np.zeros(n, int32), np.zeros(n, int32)), (sire, (sire != own).astype(int32))
    return Case(repeating(jump[cover(n, 512)]), repeating(jump_all), spares, outputs)


@workload("set8")
def storm_losses(tiny):
    """An insurer's loss in each simulated year, in float64: look up its events in each contract, and apply terms."""
    years, per_year, events, contracts = (140, 7, 300, 3) if tiny else (12_000, 50, 40_000, 8)

    def annual(history, losses, excess, limit, year):
        total = 0.0
        for k in range(history.shape[0]):
            event = history[k, year]
            claim = 0.0
            for c in range(losses.shape[1]):
                claim += min(max(losses[event, c] - excess[c], 0.0), limit[c])
            total += min(claim, 40.0)
        return max(total - 10.0, 0.0)

    on_gpu, on_cpu = cuda.jit(annual, device=True), inlined(annual)

    @cuda.jit
    def kernel(history, losses, excess, limit, paid):
        year = cuda.grid(1)
        if year < len(paid):
            paid[year] = on_gpu(history, losses, excess, limit, year)

    @parallel
    def cpu(history, losses, excess, limit, paid):
        for year in prange(len(paid)):
            paid[year] = on_cpu(history, losses, excess, limit, year)

    rng = np.random.default_rng(0)
    terms = rng.uniform(0.5, 2, contracts), rng.uniform(10, 30, contracts)
    inputs = integers(1, events, (per_year, years)), rng.lognormal(0, 1.5, (events, contracts)), *terms
    return Case(kernel[cover(years, 128)], cpu, inputs, (np.zeros(years),), 1e-12)
