"""Kernels that work out where to read, or look it up."""

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import complex128, float32, int16, int32, int64, uint8

from ..cases import Case, cover, floats, integers, parallel, workload


@workload("styles")
def im2col_flat(tiny):
    """Unfold patches, with every size an argument."""
    c, h, w, blocks = (4, 12, 14, 1) if tiny else (32, 112, 112, 128)
    k = 3

    @cuda.jit
    def kernel(im, n, h, w, k, pad, col):
        for index in range(cuda.grid(1), n, cuda.gridsize(1)):
            x, y, ch = index % w, index // w % h, index // w // h
            at = (ch * k * k * h + y) * w + x
            for i in range(k):
                for j in range(k):
                    yy, xx = y - pad + i, x - pad + j
                    col[at] = im[(ch * h + yy) * w + xx] if 0 <= yy < h and 0 <= xx < w else 0
                    at += h * w

    @parallel
    def cpu(im, n, h, w, k, pad, col):
        c = n // (h * w)
        src, dst = im.reshape(c, h, w), col.reshape(c, k, k, h, w)
        for ch in prange(c):
            for i in range(k):
                for j in range(k):
                    for y in range(h):
                        for x in range(w):
                            yy, xx = y - pad + i, x - pad + j
                            dst[ch, i, j, y, x] = src[ch, yy, xx] if 0 <= yy < h and 0 <= xx < w else 0

    n = c * h * w
    return Case(kernel[blocks, 512], cpu, (floats(0, n), n, h, w, k, 1), (np.zeros(n * k * k, float32),))


@workload("styles")
def permute_any_rank(tiny):
    """Permute axes by unravelling the index over arrays of sizes and strides."""
    shape, axes = (2, 5, 6, 7) if tiny else (16, 50, 60, 64), (0, 2, 1, 3)
    a = floats(0, *shape)
    view = a.transpose(axes)

    @cuda.jit
    def kernel(src, sizes, strides, out):
        i = cuda.grid(1)
        if i < out.size:
            rest, at = i, 0
            for d in range(len(sizes) - 1, -1, -1):
                at += rest % sizes[d] * strides[d]
                rest //= sizes[d]
            out[i] = src[at]

    @parallel
    def cpu(src, sizes, strides, out):
        last, step = sizes[-1], strides[-1]
        for row in prange(out.size // last):
            rest, at = int64(row), 0
            for d in range(len(sizes) - 2, -1, -1):
                at += rest % sizes[d] * strides[d]
                rest //= sizes[d]
            for j in range(last):
                out[row * last + j] = src[at + j * step]

    inputs = a.ravel(), np.array(view.shape), np.array(view.strides) // 4
    return Case(kernel[cover(a.size, 256)], cpu, inputs, (np.zeros(a.size, float32),))


@workload("styles")
def take_rows_tiny_blocks(tiny):
    """Gather points of three coordinates, with a block of 3 by 5 threads."""
    n, known = (100, 150) if tiny else (300_000, 400_000)

    @cuda.jit
    def kernel(points, index, out):
        d, i = cuda.grid(2)
        if i < index.size:
            out[i, d] = points[index[i], d]

    @parallel
    def cpu(points, index, out):
        for i in prange(index.size):
            for d in range(points.shape[1]):
                out[i, d] = points[index[i], d]

    inputs = floats(0, known, 3).astype(float), integers(1, known, n, int64)
    return Case(kernel[(1, n // 5), (3, 5)], cpu, inputs, (np.zeros((n, 3)),))


@workload("styles")
def rotate_volume(tiny):
    """Resample an int16 volume at the nearest voxel, on a 3-D grid with x first."""
    n = 10 if tiny else 110

    @cuda.jit
    def kernel(vol, m, out):
        i, j, k = cuda.grid(3)
        if i < out.shape[0] and j < out.shape[1] and k < out.shape[2]:
            p = cuda.local.array(3, int32)
            for d in range(3):
                p[d] = round(m[d, 0] * i + m[d, 1] * j + m[d, 2] * k + m[d, 3])
                if p[d] < 0 or p[d] >= vol.shape[d]:
                    return
            out[i, j, k] = vol[p[0], p[1], p[2]]

    @parallel
    def cpu(vol, m, out):
        for i in prange(out.shape[0]):
            for j in range(out.shape[1]):
                for k in range(out.shape[2]):
                    x = round(m[0, 0] * i + m[0, 1] * j + m[0, 2] * k + m[0, 3])
                    y = round(m[1, 0] * i + m[1, 1] * j + m[1, 2] * k + m[1, 3])
                    z = round(m[2, 0] * i + m[2, 1] * j + m[2, 2] * k + m[2, 3])
                    if 0 <= x < vol.shape[0] and 0 <= y < vol.shape[1] and 0 <= z < vol.shape[2]:
                        out[i, j, k] = vol[x, y, z]

    m = np.eye(3, 4) + 0.2 * (floats(1, 3, 4) - 0.5)
    inputs = integers(0, 4000, (n, n, n), int16), m
    return Case(kernel[cover((n, n, n), (4, 4, 4))], cpu, inputs, (np.zeros((n, n, n), int16),))


@workload("styles")
def quantum_gate(tiny):
    """A gate on one qubit of a complex128 state, with indices made by shifts."""
    n = 1 << (11 if tiny else 20)

    @cuda.jit
    def kernel(gate, qubit, state):
        g = cuda.grid(1)
        lo = ((g >> qubit) << (qubit + 1)) + (g & ((1 << qubit) - 1))
        hi = lo + (1 << qubit)
        state[lo], state[hi] = (
            gate[0, 0] * state[lo] + gate[0, 1] * state[hi],
            gate[1, 0] * state[lo] + gate[1, 1] * state[hi],
        )

    @parallel
    def cpu(gate, qubit, state):
        a, b, c, d = gate[0, 0], gate[0, 1], gate[1, 0], gate[1, 1]
        for g in prange(state.size // 2):
            lo = ((g >> qubit) << (qubit + 1)) + (g & ((1 << qubit) - 1))
            hi = lo + (1 << qubit)
            state[lo], state[hi] = a * state[lo] + b * state[hi], c * state[lo] + d * state[hi]

    inputs = np.array([[0.6, 0.8j], [0.8j, 0.6]]), 7
    return Case(kernel[cover(n // 2, 512)], cpu, inputs, (floats(0, 2 * n).astype(float).view(complex128),), 1e-12)


@workload("styles")
def dedisperse(tiny):
    """Sum the channels of uint8 radio data along each trial's delays."""
    channels, trials, samples = (64, 7, 120) if tiny else (128, 50, 4000)

    @cuda.jit
    def kernel(data, delays, out):
        t, dm = cuda.grid(2)
        if dm < out.shape[0] and t < out.shape[1]:
            for ch in range(data.shape[0]):
                out[dm, t] += data[ch, (t + delays[dm, ch]) % data.shape[1]]

    @parallel
    def cpu(data, delays, out):
        n = data.shape[1]
        for dm in prange(out.shape[0]):
            for ch in range(data.shape[0]):
                d = delays[dm, ch]
                head, tail = data[ch, d:], out[dm, n - d :]
                for t in range(n - d):
                    out[dm, t] += head[t]
                for t in range(d):
                    tail[t] += data[ch, t]

    delays = (np.arange(trials)[:, None] * np.arange(channels) ** 2 // 1000).astype(int32)
    inputs = integers(0, 256, (channels, samples), uint8), delays
    return Case(kernel[cover((samples, trials), (50, 5))], cpu, inputs, (np.zeros((trials, samples), float32),))
