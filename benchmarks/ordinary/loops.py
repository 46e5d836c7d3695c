"""Kernels in which every thread runs a long loop of the same length."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int32, int64, uint32, uint64

from .cases import Case, cover, floats, integers, parallel, per_thread, serial, workload


@workload("classic")
def conv2d(tiny):
    """A 3 x 3 convolution layer with ReLU, channels first. The data fits the cache."""
    channels, filters, size = (3, 4, 21) if tiny else (24, 32, 112)

    @cuda.jit
    def kernel(image, weights, out):
        x, y, f = cuda.grid(3)
        if f < out.shape[0] and y < out.shape[1] and x < out.shape[2]:
            total = float32(0)
            for c in range(weights.shape[1]):
                for dy in range(weights.shape[2]):
                    for dx in range(weights.shape[3]):
                        total += image[c, y + dy, x + dx] * weights[f, c, dy, dx]
            out[f, y, x] = max(total, float32(0))

    @parallel
    def cpu(image, weights, out):
        for f in prange(out.shape[0]):
            total = np.empty(out.shape[2], float32)
            for y in range(out.shape[1]):
                total[:] = 0
                for c in range(weights.shape[1]):
                    for dy in range(weights.shape[2]):
                        for dx in range(weights.shape[3]):
                            weight = weights[f, c, dy, dx]
                            for x in range(out.shape[2]):
                                total[x] += image[c, y + dy, x + dx] * weight
                for x in range(out.shape[2]):
                    out[f, y, x] = max(total[x], float32(0))

    inputs = floats(0, channels, size + 2, size + 2), floats(1, filters, channels, 3, 3) - 0.5
    outputs = (np.zeros((filters, size, size), float32),)
    return Case(kernel[cover((size, size, filters), (16, 16, 1))], cpu, inputs, outputs, 1e-4)


@workload("classic")
def sha_rounds(tiny):
    """The 64 rounds of SHA-256's compression on one header, a nonce to a thread, with arbitrary constants."""
    n = 100 if tiny else 100_000
    constants = integers(0, 2**32, 64, uint32)

    def hasher(jit):
        @jit
        def rotate(x, by):
            return uint32((x >> by) | (x << (32 - by)))

        @jit
        def digest(header, nonce, w):
            for t in range(16):
                w[t] = header[t]
            w[3] = nonce
            for t in range(16, 64):
                s0 = rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ uint32(w[t - 15] >> 3)
                s1 = rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ uint32(w[t - 2] >> 10)
                w[t] = w[t - 16] + s0 + w[t - 7] + s1
            a, b, c, d, e, f, g, h = w[0], w[1], w[2], w[4], w[5], w[6], w[7], w[8]
            for t in range(64):
                first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (g ^ (e & (f ^ g))) + constants[t] + w[t]
                second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))
                a, b, c, d, e, f, g, h = uint32(first + second), a, b, c, uint32(d + first), e, f, g
            return a ^ e

        return digest

    on_gpu, on_cpu = hasher(cuda.jit(device=True)), hasher(serial)

    @cuda.jit
    def kernel(header, out):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = on_gpu(header, i, cuda.local.array(64, uint32))

    @parallel
    def cpu(header, out):
        for chunk in prange((out.size + 255) // 256):
            w = np.empty(64, uint32)
            for i in range(chunk * 256, min(chunk * 256 + 256, out.size)):
                out[i] = on_cpu(header, i, w)

    return Case(kernel[cover(n, 256)], cpu, (integers(1, 2**32, 16, uint32),), (np.zeros(n, uint32),))


@workload("set1")
def column_scores(tiny):
    """Standardise each column of a table to mean 0 and deviation 1. A thread walks down its column three times."""
    rows, columns = (23, 45) if tiny else (2000, 3000)
    band = 256

    @cuda.jit
    def kernel(table, scores):
        j, n = cuda.grid(1), table.shape[0]
        if j < table.shape[1]:
            mean = float32(0)
            for i in range(n):
                mean += table[i, j]
            mean /= float32(n)
            squares = float32(0)
            for i in range(n):
                squares += (table[i, j] - mean) ** 2
            scale = float32(1) / math.sqrt(squares / float32(n))
            for i in range(n):
                scores[i, j] = (table[i, j] - mean) * scale

    @parallel
    def cpu(table, scores):
        n, width = table.shape
        for b in prange((width + band - 1) // band):
            left, right = b * band, min(b * band + band, width)
            mean, squares = np.zeros(right - left, float32), np.zeros(right - left, float32)
            for i in range(n):
                row = table[i, left:right]
                for j in range(len(row)):
                    mean[j] += row[j]
            for j in range(len(mean)):
                mean[j] /= float32(n)
            for i in range(n):
                row = table[i, left:right]
                for j in range(len(row)):
                    squares[j] += (row[j] - mean[j]) ** 2
            scale = float32(1) / np.sqrt(squares / float32(n))
            for i in range(n):
                row, out = table[i, left:right], scores[i, left:right]
                for j in range(len(row)):
                    out[j] = (row[j] - mean[j]) * scale[j]

    outputs = (np.zeros((rows, columns), float32),)
    return Case(kernel[cover(columns, 256)], cpu, (floats(0, rows, columns),), outputs, 1e-4)


@workload("set2")
def asian_option(tiny):
    """Monte Carlo payoffs of an option on the mean of 50 prices, with a congruential generator and Box-Muller."""
    paths, dates = 70 if tiny else 20_000, 50

    def pricer(jit):
        @jit
        def advance(state):
            state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
            return state, (float32(state >> uint64(41)) + float32(0.5)) * float32(2.0**-23)

        @jit
        def payoff(state, strike, drift, volatility):
            price, total = float32(100), float32(0)
            for _ in range(dates):
                state, u = advance(state)
                state, v = advance(state)
                normal = math.sqrt(float32(-2) * math.log(u)) * math.cos(float32(2 * math.pi) * v)
                price *= math.exp(drift + volatility * normal)
                total += price
            return max(total / float32(dates) - strike, float32(0))

        return payoff

    on_gpu, on_cpu = pricer(cuda.jit(device=True)), pricer(serial)

    @cuda.jit
    def kernel(seeds, strike, drift, volatility, payoffs):
        i = cuda.grid(1)
        if i < payoffs.size:
            payoffs[i] = on_gpu(seeds[i], strike, drift, volatility)

    @parallel
    def cpu(seeds, strike, drift, volatility, payoffs):
        for i in prange(payoffs.size):
            payoffs[i] = on_cpu(seeds[i], strike, drift, volatility)

    inputs = integers(0, 2**64, paths, uint64), float32(95), float32(0.0004), float32(0.03)
    return Case(kernel[cover(paths, 128)], cpu, inputs, (np.zeros(paths, float32),), 1e-4)


@workload("set2")
def tridiagonal_columns(tiny):
    """The Thomas algorithm with a system in each column: a thread eliminates downwards and substitutes upwards."""
    length, systems = (9, 45) if tiny else (256, 10_000)
    band, one = 256, float32(1)

    @cuda.jit
    def kernel(lower, diagonal, upper, factors, x):
        s = cuda.grid(1)
        n = x.shape[0]
        if s < x.shape[1]:
            factor = value = float32(0)
            for i in range(n):
                scale = one / (diagonal[i, s] - lower[i, s] * factor)
                factor = upper[i, s] * scale
                value = (x[i, s] - lower[i, s] * value) * scale
                factors[i, s], x[i, s] = factor, value
            for i in range(n - 2, -1, -1):
                value = x[i, s] - factors[i, s] * value
                x[i, s] = value

    @parallel
    def cpu(lower, diagonal, upper, _, x):
        n, width = x.shape
        for b in prange((width + band - 1) // band):
            left, right = b * band, min(b * band + band, width)
            factors, values = np.zeros((n + 1, right - left), float32), np.zeros(right - left, float32)
            for i in range(n):
                below, on, above = lower[i, left:right], diagonal[i, left:right], upper[i, left:right]
                row, last, new = x[i, left:right], factors[i], factors[i + 1]
                for s in range(len(row)):
                    scale = one / (on[s] - below[s] * last[s])
                    new[s] = above[s] * scale
                    row[s] = values[s] = (row[s] - below[s] * values[s]) * scale
            for i in range(n - 2, -1, -1):
                row, solved, factor = x[i, left:right], x[i + 1, left:right], factors[i + 1]
                for s in range(len(row)):
                    row[s] -= factor[s] * solved[s]

    lower, diagonal, upper, x = floats(0, 4, length, systems)
    return Case(kernel[cover(systems, 128)], cpu, (-lower, diagonal + 3, -upper, np.zeros_like(x)), (x,), 1e-5)


@workload("set3")
def point_in_polygon(tiny):
    """The crossing test of many points against one polygon. Coordinates are whole numbers, so the test is exact."""
    n, corners = (200, 9) if tiny else (100_000, 120)

    def contains(polygon, x, y):
        inside = False
        x0, y0 = polygon[-1, 0], polygon[-1, 1]
        for k in range(len(polygon)):
            x1, y1 = polygon[k, 0], polygon[k, 1]
            if (y0 > y) != (y1 > y) and ((x - x0) * (y1 - y0) < (x1 - x0) * (y - y0)) == (y1 > y0):
                inside = not inside
            x0, y0 = x1, y1
        return inside

    on_gpu, on_cpu = cuda.jit(contains, device=True), serial(contains)

    @cuda.jit
    def kernel(polygon, xs, ys, inside):
        for i in range(cuda.grid(1), xs.size, cuda.gridsize(1)):
            inside[i] = on_gpu(polygon, xs[i], ys[i])

    @parallel
    def cpu(polygon, xs, ys, inside):
        for i in prange(xs.size):
            inside[i] = on_cpu(polygon, xs[i], ys[i])

    angles = np.arange(corners) * (2 * np.pi / corners)
    polygon = np.rint(5000 + (3500 + 1500 * floats(0, corners, 1)) * np.stack([np.cos(angles), np.sin(angles)], 1))
    xs, ys = integers(1, 10_000, (2, n)).astype(float64)
    return Case(kernel[80, 128], cpu, (polygon, xs, ys), (np.zeros(n, np.bool_),))


@workload("everyday")
def naive_matmul(tiny):
    """A matrix product with a thread to an element. Both sides have the textbook's three loops."""
    n = 21 if tiny else 500

    @cuda.jit
    def kernel(a, b, out):
        i, j = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total

    @parallel
    def cpu(a, b, out):
        for i in prange(out.shape[0]):
            for j in range(out.shape[1]):
                total = 0.0
                for k in range(a.shape[1]):
                    total += a[i, k] * b[k, j]
                out[i, j] = total

    return Case(kernel[cover((n, n), (16, 16))], cpu, tuple(floats(0, 2, n, n)), (np.zeros((n, n), float32),), 1e-5)


@workload("everyday")
def row_sums(tiny):
    """Each thread adds up its own row of a matrix."""
    rows, columns = (70, 21) if tiny else (20_000, 500)

    def body(row, _, __, a, out):
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[row, k]
        out[row] = total

    return per_thread(body, (floats(0, rows, columns),), np.zeros(rows, float32), 1e-5)


@workload("everyday")
def nearest_centre(tiny):
    """The nearest of 40 centres to each point, with a short inner loop over the coordinates."""
    n = 100 if tiny else 400_000

    def body(i, _, points, centres, out):
        best = math.inf
        for c in range(len(centres)):
            distance = 0.0
            for k in range(points.shape[1]):
                distance += (points[i, k] - centres[c, k]) ** 2
            if distance < best:
                best, out[i] = distance, c

    return per_thread(body, (floats(0, n, 3).astype(float64), floats(1, 40, 3).astype(float64)), np.zeros(n, int32))


@workload("everyday")
def random_numbers(tiny):
    """Each thread draws 200 points from its own xorshift generator, and counts those inside a triangle."""
    n = 100 if tiny else 100_000

    def body(i, _, __, seeds, out):
        state, inside = seeds[i], 0
        for _ in range(200):
            state ^= state << uint64(13)
            state ^= state >> uint64(7)
            state ^= state << uint64(17)
            x, y = float32(state >> uint64(40)), float32(state & uint64(0xFFFFFF))
            if x + y < float32(2**24):
                inside += 1
        out[i] = inside

    return per_thread(body, (1 + integers(0, 2**63, n, uint64),), np.zeros(n, int64))


@workload("set4")
def checksums(tiny):
    """A CRC of each of many messages of 200 bytes, through a table of 256 words."""

    def body(i, _, table, messages, out):
        crc = uint32(0xFFFFFFFF)
        for k in range(messages.shape[1]):
            crc = uint32(table[(crc ^ messages[i, k]) & 255] ^ (crc >> 8))
        out[i] = crc

    count = 70 if tiny else 40_000
    inputs = integers(0, 2**32, 256, uint32), integers(1, 256, (count, 200), np.uint8)
    return per_thread(body, inputs, np.zeros(count, uint32))


@workload("set4")
def spiking_neurons(tiny):
    """Izhikevich neurons over 200 steps, with Python's literals. One that spikes is reset."""

    def body(i, _a, _b, currents, out):
        v, u, spikes = -65.0, -13.0, 0
        for _ in range(200):
            v += 0.25 * (0.04 * v * v + 5 * v + 140 - u + currents[i])
            u += 0.25 * 0.02 * (0.2 * v - u)
            if v >= 30:
                v, u, spikes = -65.0, u + 8, spikes + 1
        out[i] = spikes + u / 1000

    count = 70 if tiny else 30_000
    return per_thread(body, (5 + 20 * floats(0, count).astype(np.float64),), np.zeros(count), 1e-6)
