"""Maps that read each element about once, some in one large launch and some in many small ones."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int32, uint8

from .cases import Case, cover, floats, integers, parallel, per_thread, workload


@workload("classic")
def rgb_to_grey(tiny):
    """Luminance of an (h, w, 3) picture of bytes, with the usual float64 literals."""
    height, width = (19, 45) if tiny else (2160, 3840)

    @cuda.jit
    def kernel(rgb, grey):
        x, y = cuda.grid(2)
        if y < grey.shape[0] and x < grey.shape[1]:
            grey[y, x] = uint8(0.299 * rgb[y, x, 0] + 0.587 * rgb[y, x, 1] + 0.114 * rgb[y, x, 2])

    @parallel
    def cpu(rgb, grey):
        for y in prange(grey.shape[0]):
            for x in range(grey.shape[1]):
                grey[y, x] = uint8(0.299 * rgb[y, x, 0] + 0.587 * rgb[y, x, 1] + 0.114 * rgb[y, x, 2])

    inputs, outputs = (integers(0, 256, (height, width, 3), uint8),), (np.zeros((height, width), uint8),)
    return Case(kernel[cover((width, height), (16, 16))], cpu, inputs, outputs, 0.01)


@workload("classic")
def lu_steps(tiny):
    """LU decomposition without pivoting, two launches to a column. The matrix fits the cache."""
    n = 37 if tiny else 400

    @cuda.jit
    def scale(a, k):
        i = k + 1 + cuda.grid(1)
        if i < a.shape[0]:
            a[i, k] /= a[k, k]

    @cuda.jit
    def eliminate(a, k):
        x, y = cuda.grid(2)
        i, j = k + 1 + y, k + 1 + x
        if i < a.shape[0] and j < a.shape[1]:
            a[i, j] -= a[i, k] * a[k, j]

    def gpu(a):
        for k in range(n - 1):
            rest = n - k - 1
            scale[cover(rest, 256)](a, k)
            eliminate[cover((rest, rest), (32, 8))](a, k)

    @parallel
    def cpu(a):
        for k in range(len(a) - 1):
            for i in prange(k + 1, len(a)):
                a[i, k] /= a[k, k]
                factor, row, pivots = a[i, k], a[i, k + 1 :], a[k, k + 1 :]
                for j in range(len(row)):
                    row[j] -= factor * pivots[j]

    return Case(gpu, cpu, (), (floats(0, n, n) + n * np.eye(n, dtype=float32),), 1e-4)


@workload("set1")
def adam_step(tiny):
    """One step of the Adam optimiser, which updates the weights and both moments in place."""
    n = 1000 if tiny else 5_000_000
    beta1, beta2, epsilon, one = float32(0.9), float32(0.999), float32(1e-8), float32(1)

    @cuda.jit
    def kernel(gradients, rate, weights, first, second):
        i = cuda.grid(1)
        if i < weights.size:
            g = gradients[i]
            m = beta1 * first[i] + (one - beta1) * g
            v = beta2 * second[i] + (one - beta2) * g * g
            first[i], second[i] = m, v
            weights[i] -= rate * m / (math.sqrt(v) + epsilon)

    @parallel
    def cpu(gradients, rate, weights, first, second):
        for i in prange(weights.size):
            g = gradients[i]
            m = beta1 * first[i] + (one - beta1) * g
            v = beta2 * second[i] + (one - beta2) * g * g
            first[i], second[i] = m, v
            weights[i] -= rate * m / (math.sqrt(v) + epsilon)

    inputs, outputs = (floats(0, n) - 0.5, float32(0.01)), (floats(1, n), floats(2, n) - 0.5, floats(3, n) + 0.01)
    return Case(kernel[cover(n, 256)], cpu, inputs, outputs, 1e-5)


@workload("set1")
def floyd_warshall(tiny):
    """Shortest paths between all pairs of nodes, with a launch for each node that a path may pass through."""
    n = 37 if tiny else 360

    @cuda.jit
    def relax(distance, k):
        j, i = cuda.grid(2)
        if i < distance.shape[0] and j < distance.shape[1]:
            through = distance[i, k] + distance[k, j]
            if through < distance[i, j]:
                distance[i, j] = through

    def gpu(distance):
        shape = cover((n, n), (16, 16))
        for k in range(n):
            relax[shape](distance, k)

    @parallel
    def cpu(distance):
        for k in range(len(distance)):
            onward = distance[k].copy()
            for i in prange(len(distance)):
                row, first_leg = distance[i], distance[i, k]
                for j in range(len(row)):
                    row[j] = min(row[j], first_leg + onward[j])

    distance = np.where(floats(0, n, n) < 0.1, 1 + integers(1, 100, (n, n)), int32(10**6))
    np.fill_diagonal(distance, 0)
    return Case(gpu, cpu, (), (distance,))


@workload("set2")
def base64_encode(tiny):
    """Each thread turns three bytes into four letters of an alphabet in constant memory."""
    groups = 333 if tiny else 4_000_000
    alphabet = np.frombuffer(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", uint8).copy()

    @cuda.jit
    def kernel(data, text):
        letters = cuda.const.array_like(alphabet)
        i = cuda.grid(1)
        if 3 * i + 2 < data.size:
            word = (int32(data[3 * i]) << 16) | (int32(data[3 * i + 1]) << 8) | int32(data[3 * i + 2])
            text[4 * i] = letters[word >> 18]
            text[4 * i + 1] = letters[(word >> 12) & 63]
            text[4 * i + 2] = letters[(word >> 6) & 63]
            text[4 * i + 3] = letters[word & 63]

    @parallel
    def cpu(data, text):
        for i in prange(data.size // 3):
            word = (int32(data[3 * i]) << 16) | (int32(data[3 * i + 1]) << 8) | int32(data[3 * i + 2])
            text[4 * i] = alphabet[word >> 18]
            text[4 * i + 1] = alphabet[(word >> 12) & 63]
            text[4 * i + 2] = alphabet[(word >> 6) & 63]
            text[4 * i + 3] = alphabet[word & 63]

    return Case(kernel[cover(groups, 256)], cpu, (integers(0, 256, 3 * groups, uint8),), (np.zeros(4 * groups, uint8),))


@workload("set3")
def max_pool(tiny):
    """2 x 2 pooling that also notes where each maximum was. A thread finds its place by dividing a flat index."""
    shape = (2, 3, 5, 19) if tiny else (16, 64, 56, 56)

    @cuda.jit
    def kernel(maps, pooled, winners):
        index = cuda.grid(1)
        _, channels, height, width = pooled.shape
        if index < pooled.size:
            x, y = index % width, index // width % height
            c, n = index // (width * height) % channels, index // (width * height * channels)
            best, winner = float32(-math.inf), 0
            for dy in range(2):
                for dx in range(2):
                    value = maps[n, c, 2 * y + dy, 2 * x + dx]
                    if value > best:
                        best, winner = value, 2 * dy + dx
            pooled[n, c, y, x], winners[n, c, y, x] = best, winner

    @parallel
    def cpu(maps, pooled, winners):
        batch, channels, height, width = pooled.shape
        for n in prange(batch):
            for c in range(channels):
                for y in range(height):
                    for x in range(width):
                        best, winner = float32(-math.inf), 0
                        for dy in range(2):
                            for dx in range(2):
                                value = maps[n, c, 2 * y + dy, 2 * x + dx]
                                if value > best:
                                    best, winner = value, 2 * dy + dx
                        pooled[n, c, y, x], winners[n, c, y, x] = best, winner

    maps = floats(0, shape[0], shape[1], 2 * shape[2], 2 * shape[3])
    outputs = np.zeros(shape, float32), np.zeros(shape, uint8)
    return Case(kernel[cover(math.prod(shape), 512)], cpu, (maps,), outputs)


@workload("copies")
def copy(tiny):
    """A copy of an array that is far larger than the cache."""
    n = 1000 if tiny else 2**25

    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        if i < len(out):
            out[i] = a[i]

    @parallel
    def cpu(a, out):
        for i in prange(len(out)):
            out[i] = a[i]

    return Case(kernel[cover(n, 256)], cpu, (floats(0, n),), (np.zeros(n, float32),))


def saxpy(launch, n):
    """Return the case for a launch that computes `k * x + y`."""

    @parallel
    def cpu(k, x, y, out):
        for i in prange(len(out)):
            out[i] = k * x[i] + y[i]

    return Case(launch, cpu, (float32(2), floats(0, n), floats(1, n)), (np.zeros(n, float32),), 1e-6)


@workload("copies")
def grid_stride(tiny):
    """`k * x + y` in a grid-stride loop."""

    @cuda.jit
    def kernel(k, x, y, out):
        for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
            out[i] = k * x[i] + y[i]

    return saxpy(kernel[2, 256], 1300) if tiny else saxpy(kernel[160, 256], 2**24)


@workload("everyday")
def one_thread_per_block(tiny):
    """`k * x + y` with a block for each element."""
    n = 100 if tiny else 2**22

    @cuda.jit
    def kernel(k, x, y, out):
        i = cuda.blockIdx.x
        out[i] = k * x[i] + y[i]

    return saxpy(kernel[n, 1], n)


@workload("everyday")
def haversine(tiny):
    """Distances on a sphere, in float64."""
    n = 100 if tiny else 2**21

    def body(i, _, latitude, longitude, out):
        h = math.sin(latitude[i] / 2) ** 2 + math.cos(latitude[i]) * math.sin(longitude[i] / 2) ** 2
        out[i] = 2 * math.asin(math.sqrt(h))

    return per_thread(body, tuple(floats(0, 2, n).astype(float64)), np.zeros(n), 1e-12)
