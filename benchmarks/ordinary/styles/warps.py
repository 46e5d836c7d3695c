"""Kernels whose warps shuffle, vote and wait for each other."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int16, int32, int64, uint32

from ..cases import FULL_WARP, Case, cover, floats, integers, parallel, workload


@cuda.jit(device=True)
def warp_sum(v):
    offset = cuda.warpsize // 2
    while offset:
        v += cuda.shfl_down_sync(FULL_WARP, v, offset)
        offset >>= 1
    return v


@workload("styles")
def dot_two_level(tiny):
    """A grid-stride dot product, then shuffles, shared memory, shuffles and an atomic."""
    n, blocks = (3000, 3) if tiny else (3_000_000, 640)

    @cuda.jit
    def kernel(a, b, out):
        parts = cuda.shared.array(32, float64)
        s = 0.0
        for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
            s += a[i] * b[i]
        s = warp_sum(s)
        t = cuda.threadIdx.x
        if cuda.laneid == 0:
            parts[t // cuda.warpsize] = s
        cuda.syncthreads()
        if t < 32:
            s = warp_sum(parts[t] if t < cuda.blockDim.x // 32 else 0.0)
            if t == 0:
                cuda.atomic.add(out, 0, s)

    @parallel
    def cpu(a, b, out):
        s = 0.0
        for i in prange(a.size):
            s += a[i] * b[i]
        out[0] = s

    inputs = floats(0, n).astype(float), floats(1, n).astype(float)
    return Case(kernel[blocks, 256], cpu, inputs, (np.zeros(1),), 1e-9)


@workload("styles")
def pack_mask_bits(tiny):
    """Pack a comparison of int16 values into words with a ballot."""
    n, blocks = (2048, 3) if tiny else (1 << 23, 256)

    @cuda.jit
    def kernel(a, limit, words):
        i = cuda.grid(1)
        while i < a.size:
            bits = cuda.ballot_sync(FULL_WARP, a[i] > limit)
            if i % 32 == 0:
                words[i // 32] = bits
            i += cuda.gridsize(1)

    @parallel
    def cpu(a, limit, words):
        for w in prange(words.size):
            bits = 0
            for k in range(32):
                bits |= int64(a[w * 32 + k] > limit) << k
            words[w] = bits

    return Case(kernel[blocks, 256], cpu, (integers(0, 1000, n, int16), 500), (np.zeros(n // 32, uint32),))


@workload("styles")
def spmv_subwarp(tiny):
    """CSR rows shared by a number of threads that is an argument."""
    n, columns = (50, 100) if tiny else (200_000, 20_000)
    starts = np.concatenate(([0], np.cumsum(4 + integers(0, 16, n)))).astype(int32)

    @cuda.jit
    def kernel(starts, cols, vals, x, width, y):
        row, lane = divmod(cuda.grid(1), width)
        s = 0.0
        if row < y.size:
            for k in range(starts[row] + lane, starts[row + 1], width):
                s += vals[k] * x[cols[k]]
        step = width // 2
        while step > 0:
            s += cuda.shfl_xor_sync(FULL_WARP, s, step)
            step //= 2
        if lane == 0 and row < y.size:
            y[row] = s

    @parallel
    def cpu(starts, cols, vals, x, width, y):
        for row in prange(y.size):
            s = 0.0
            for k in range(starts[row], starts[row + 1]):
                s += vals[k] * x[cols[k]]
            y[row] = s

    cols, vals = integers(1, columns, starts[-1]), floats(2, starts[-1]).astype(float)
    inputs = starts, cols, vals, floats(3, columns).astype(float), 8
    return Case(kernel[cover(n * 8, 128)], cpu, inputs, (np.zeros(n),), 1e-12)


@workload("styles")
def nbody_shuffle(tiny):
    """Each lane loads a body, and the warp passes them round."""
    n = 256 if tiny else 1536

    @cuda.jit
    def kernel(p, out):
        i = cuda.grid(1)
        x, y, phi = p[i, 0], p[i, 1], 0.0
        for base in range(0, len(p), 32):
            qx, qy, qm = p[base + cuda.laneid]
            for lane in range(32):
                dx, dy = cuda.shfl_sync(FULL_WARP, qx, lane) - x, cuda.shfl_sync(FULL_WARP, qy, lane) - y
                phi -= cuda.shfl_sync(FULL_WARP, qm, lane) / math.sqrt(dx * dx + dy * dy + 1e-4)
        out[i] = phi

    @parallel
    def cpu(p, out):
        for i in prange(len(p)):
            x, y, phi = p[i, 0], p[i, 1], 0.0
            for j in range(len(p)):
                dx, dy = p[j, 0] - x, p[j, 1] - y
                phi -= p[j, 2] / math.sqrt(dx * dx + dy * dy + 1e-4)
            out[i] = phi

    return Case(kernel[cover(n, 128)], cpu, (floats(0, n, 3),), (np.zeros(n, float32),), 1e-5)


@workload("styles")
def match_any_labels(tiny):
    """Count the labels of a picture, with one atomic for each label in a warp."""
    n = 1280 if tiny else 3_200_000

    @cuda.jit
    def kernel(labels, counts):
        label = labels[cuda.grid(1)]
        peers = cuda.match_any_sync(FULL_WARP, label)
        if cuda.laneid == cuda.ffs(peers) - 1:
            cuda.atomic.add(counts, label, cuda.popc(peers))

    @parallel
    def cpu(labels, counts):
        parts = np.zeros((16, counts.size), int32)
        for p in prange(16):
            for label in labels[p * labels.size // 16 : (p + 1) * labels.size // 16]:
                parts[p, label] += 1
        for p in range(16):
            counts += parts[p]

    return Case(kernel[cover(n, 256)], cpu, (np.repeat(integers(0, 1000, n // 10), 10),), (np.zeros(1000, int32),))


@workload("styles")
def scalar_products_syncwarp(tiny):
    """The dot products of many pairs of vectors, whose tree ends in one warp with `syncwarp`."""
    count, length, blocks = (5, 200, 2) if tiny else (4096, 1024, 128)

    @cuda.jit
    def kernel(a, b, count, length, out):
        s = cuda.shared.array(128, float32)
        t = cuda.threadIdx.x
        for v in range(cuda.blockIdx.x, count, cuda.gridDim.x):
            s[t] = 0
            for i in range(v * length + t, (v + 1) * length, cuda.blockDim.x):
                s[t] += a[i] * b[i]
            cuda.syncthreads()
            if t < 64:
                s[t] += s[t + 64]
            cuda.syncthreads()
            if t < 32:
                for step in (32, 16, 8, 4, 2, 1):
                    total = s[t] + s[t + step]
                    cuda.syncwarp()
                    s[t] = total
                    cuda.syncwarp()
            if t == 0:
                out[v] = s[0]
            cuda.syncthreads()

    @parallel
    def cpu(a, b, count, length, out):
        p, q = a.reshape(count, length), b.reshape(count, length)
        for v in prange(count):
            s = float32(0)
            for i in range(length):
                s += p[v, i] * q[v, i]
            out[v] = s

    inputs = floats(0, count * length), floats(1, count * length), count, length
    return Case(kernel[blocks, 128], cpu, inputs, (np.zeros(count, float32),), 1e-4)
