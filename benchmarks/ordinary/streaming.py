"""Maps that read each element about once, some in one large launch and some in many small ones."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int32, int64, uint8

from .cases import Case, cover, floats, integers, parallel, per_thread, serial, workload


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


@workload("set5")
def backprop_weights(tiny):
    """The update with momentum of a layer of 16 units. Row 0 and column 0 of the weights are left for the biases."""
    n, hidden = 48 if tiny else 2**18, 16
    rate, momentum = 0.3, 0.3

    @cuda.jit
    def kernel(deltas, layer, weights, changes):
        unit = cuda.threadIdx.x + 1
        source = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y + 1
        index = source * (hidden + 1) + unit
        change = rate * deltas[unit] * layer[source] + momentum * changes[index]
        weights[index] += change
        changes[index] = change
        if cuda.threadIdx.y == 0 and cuda.blockIdx.y == 0:
            change = rate * deltas[unit] + momentum * changes[unit]
            weights[unit] += change
            changes[unit] = change

    @parallel
    def cpu(deltas, layer, weights, changes):
        for source in prange(layer.size):
            activation, start = layer[source] if source > 0 else float32(1), source * (hidden + 1)
            for unit in range(1, hidden + 1):
                change = rate * deltas[unit] * activation + momentum * changes[start + unit]
                weights[start + unit] += change
                changes[start + unit] = change

    inputs, outputs = (floats(0, hidden + 1) - 0.5, floats(1, n + 1)), tuple(floats(2, 2, (n + 1) * (hidden + 1)))
    return Case(kernel[(1, n // 16), (hidden, 16)], cpu, inputs, outputs, 1e-6)


@workload("set5")
def nv12_to_argb(tiny):
    """A frame of video to packed colours, in fixed point. A thread converts two pixels, which share their chroma."""
    height, width = (10, 70) if tiny else (2160, 3840)

    def pack(luma, u, v):
        c, d, e = 298 * (int32(luma) - 16) + 128, int32(u) - 128, int32(v) - 128
        red = min(max((c + 409 * e) >> 8, 0), 255)
        green = min(max((c - 100 * d - 208 * e) >> 8, 0), 255)
        blue = min(max((c + 516 * d) >> 8, 0), 255)
        return 0xFF000000 | (red << 16) | (green << 8) | blue

    on_gpu, on_cpu = cuda.jit(pack, device=True), serial(pack)

    @cuda.jit
    def kernel(frame, argb):
        x = 2 * (cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x)
        y = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        h, w = argb.shape
        if x >= w or y >= h:
            return
        u, v = frame[h + y // 2, x], frame[h + y // 2, x + 1]
        argb[y, x] = on_gpu(frame[y, x], u, v)
        argb[y, x + 1] = on_gpu(frame[y, x + 1], u, v)

    @parallel
    def cpu(frame, argb):
        h, w = argb.shape
        for y in prange(h):
            luma, chroma, out = frame[y], frame[h + int64(y) // 2], argb[y]
            for pair in range(w // 2):
                u, v = chroma[2 * pair], chroma[2 * pair + 1]
                out[2 * pair] = on_cpu(luma[2 * pair], u, v)
                out[2 * pair + 1] = on_cpu(luma[2 * pair + 1], u, v)

    inputs, outputs = (integers(0, 256, (height * 3 // 2, width), uint8),), (np.zeros((height, width), np.uint32),)
    return Case(kernel[cover((width // 2, height), (32, 16))], cpu, inputs, outputs)


@workload("set6")
def cholesky_steps(tiny):
    """Cholesky's factorisation in float64, three launches to a column. Every launch covers the whole matrix."""
    n = 37 if tiny else 400

    @cuda.jit
    def take_root(a, k):
        a[k, k] = math.sqrt(a[k, k])

    @cuda.jit
    def scale_column(a, k):
        i = cuda.grid(1)
        if k < i < a.shape[0]:
            a[i, k] /= a[k, k]

    @cuda.jit
    def update_rest(a, k):
        j, i = cuda.grid(2)
        if i < a.shape[0] and k < j <= i:
            a[i, j] -= a[i, k] * a[j, k]

    def gpu(a):
        line, square = cover(n, 128), cover((n, n), (16, 16))
        for k in range(n):
            take_root[1, 1](a, k)
            scale_column[line](a, k)
            update_rest[square](a, k)

    @parallel
    def cpu(a):
        column = np.empty(len(a))
        for k in range(len(a)):
            a[k, k] = math.sqrt(a[k, k])
            for i in range(k + 1, len(a)):
                a[i, k] = column[i] = a[i, k] / a[k, k]
            for i in prange(k + 1, len(a)):
                factor, row, others = column[i], a[i, k + 1 : i + 1], column[k + 1 :]
                for j in range(len(row)):
                    row[j] -= factor * others[j]

    noise = floats(0, n, n)
    return Case(gpu, cpu, (), (noise + noise.T + 2 * n * np.eye(n),), 1e-11)


@workload("set6")
def spmv_diagonals(tiny):
    """A matrix of nine diagonals times a vector, with a thread to a row."""
    side, chunk = 13 if tiny else 1200, 2048
    n = side * side

    @cuda.jit
    def kernel(offsets, diagonals, x, y):
        row = cuda.grid(1)
        if row < y.size:
            total = 0
            for d in range(offsets.size):
                column = row + offsets[d]
                if column >= 0 and column < x.size:
                    total += diagonals[d, row] * x[column]
            y[row] = total

    @parallel
    def cpu(offsets, diagonals, x, y):
        for piece in prange((y.size + chunk - 1) // chunk):
            start = int64(piece) * chunk
            stop = min(start + chunk, y.size)
            y[start:stop] = 0
            for d in range(offsets.size):
                low, high = max(start, -offsets[d]), max(min(stop, x.size - offsets[d]), 0)
                out, values, shifted = y[low:high], diagonals[d, low:high], x[low + offsets[d] :]
                for i in range(len(out)):
                    out[i] += values[i] * shifted[i]

    offsets = np.array([dy * side + dx for dy in (-1, 0, 1) for dx in (-1, 0, 1)], int32)
    return Case(kernel[cover(n, 256)], cpu, (offsets, floats(0, 9, n), floats(1, n)), (np.zeros(n, float32),), 1e-5)
