"""Halos, trees and scans in shared memory."""

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int64

from ..cases import Case, cover, floats, integers, parallel, workload


@parallel
def correlate(padded, weights, out):
    for y in prange(out.shape[0]):
        out[y] = 0
        for i in range(weights.shape[0]):
            for j in range(weights.shape[1]):
                w, row = weights[i, j], padded[y + i, j:]
                for x in range(out.shape[1]):
                    out[y, x] += w * row[x]


@workload("styles")
def conv_dynamic_flat_halo(tiny):
    """A tile in dynamic shared memory, loaded by a flat loop and indexed by hand."""
    n, k = 40 if tiny else 1100, 5

    @cuda.jit
    def kernel(padded, weights, out):
        smem = cuda.shared.array(0, float32)
        k = weights.shape[0]
        bw, bh, tx, ty = cuda.blockDim.x, cuda.blockDim.y, cuda.threadIdx.x, cuda.threadIdx.y
        tw, th = bw + k - 1, bh + k - 1
        w, tile = smem[: k * k], smem[k * k :]
        tid = ty * bw + tx
        if tid < k * k:
            w[tid] = weights[tid // k, tid % k]
        for i in range(tid, tw * th, bw * bh):
            gy, gx = cuda.blockIdx.y * bh + i // tw, cuda.blockIdx.x * bw + i % tw
            tile[i] = padded[gy, gx] if gy < padded.shape[0] and gx < padded.shape[1] else 0
        cuda.syncthreads()
        x, y = cuda.grid(2)
        if y < out.shape[0] and x < out.shape[1]:
            s = float32(0)
            for i in range(k):
                for j in range(k):
                    s += w[i * k + j] * tile[(ty + i) * tw + tx + j]
            out[y, x] = s

    launch = kernel[(*cover((n, n), (16, 16)), 0, 4 * (400 + k * k))]
    inputs = floats(0, n + k - 1, n + k - 1), floats(1, k, k)
    return Case(launch, correlate, inputs, (np.zeros((n, n), float32),), 1e-5)


@workload("styles")
def conv_nested_halo(tiny):
    """A tile loaded by nested strided loops, with x as the first index and blocks of 12 by 12."""
    n = 36 if tiny else 1440

    @cuda.jit
    def kernel(padded, weights, out):
        tile = cuda.shared.array((14, 14), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        x0, y0 = cuda.blockIdx.x * cuda.blockDim.x, cuda.blockIdx.y * cuda.blockDim.y
        for i in range(tx, 14, cuda.blockDim.x):
            for j in range(ty, 14, cuda.blockDim.y):
                tile[i, j] = padded[x0 + i, y0 + j]
        cuda.syncthreads()
        s = 0.0
        for i in range(3):
            for j in range(3):
                s += weights[i, j] * tile[tx + i, ty + j]
        out[x0 + tx, y0 + ty] = s

    inputs = floats(0, n + 2, n + 2), floats(1, 3, 3)
    return Case(kernel[cover((n, n), (12, 12))], correlate, inputs, (np.zeros((n, n), float32),), 1e-5)


@workload("styles")
def stencil_z_march(tiny):
    """A 7-point stencil in Parboil's style: a plane in shared memory, halos by `if`, and a march along z."""
    nz, ny, nx = (5, 10, 66) if tiny else (64, 258, 258)

    @cuda.jit
    def kernel(a, c0, c1, out):
        s = cuda.shared.array((6, 34), float32)
        tx, ty = cuda.threadIdx.x + 1, cuda.threadIdx.y + 1
        x, y = cuda.blockIdx.x * 32 + tx, cuda.blockIdx.y * 4 + ty
        below, here = a[0, y, x], a[1, y, x]
        for z in range(1, a.shape[0] - 1):
            above = a[z + 1, y, x]
            s[ty, tx] = here
            if tx == 1:
                s[ty, 0] = a[z, y, x - 1]
            elif tx == 32:
                s[ty, 33] = a[z, y, x + 1]
            if ty == 1:
                s[0, tx] = a[z, y - 1, x]
            elif ty == 4:
                s[5, tx] = a[z, y + 1, x]
            cuda.syncthreads()
            out[z, y, x] = (
                c1 * (below + above + s[ty - 1, tx] + s[ty + 1, tx] + s[ty, tx - 1] + s[ty, tx + 1]) - c0 * here
            )
            cuda.syncthreads()
            below, here = here, above

    @parallel
    def cpu(a, c0, c1, out):
        for z in prange(1, a.shape[0] - 1):
            for y in range(1, a.shape[1] - 1):
                for x in range(1, a.shape[2] - 1):
                    around = (
                        a[z - 1, y, x]
                        + a[z + 1, y, x]
                        + a[z, y - 1, x]
                        + a[z, y + 1, x]
                        + a[z, y, x - 1]
                        + a[z, y, x + 1]
                    )
                    out[z, y, x] = c1 * around - c0 * a[z, y, x]

    inputs = floats(0, nz, ny, nx), float32(0.2), float32(0.1)
    return Case(kernel[cover((nx - 2, ny - 2), (32, 4))], cpu, inputs, (np.zeros((nz, ny, nx), float32),), 1e-5)


@workload("styles")
def argmax_tree_rows(tiny):
    """A block for each row, and a tree with interleaved addressing."""
    rows, columns = (5, 300) if tiny else (4000, 1000)

    @cuda.jit
    def kernel(a, out):
        val, idx = cuda.shared.array(256, float32), cuda.shared.array(256, int64)
        t, row = cuda.threadIdx.x, cuda.blockIdx.x
        best, at = -1e30, -1
        for j in range(t, a.shape[1], cuda.blockDim.x):
            if a[row, j] > best:
                best, at = a[row, j], j
        val[t], idx[t] = best, at
        cuda.syncthreads()
        s = 1
        while s < cuda.blockDim.x:
            if t % (2 * s) == 0:  # noqa: SIM102
                if val[t + s] > val[t] or (val[t + s] == val[t] and idx[t + s] < idx[t]):
                    val[t] = val[t + s]
                    idx[t] = idx[t + s]
            s *= 2
            cuda.syncthreads()
        if t == 0:
            out[row] = idx[0]

    @parallel
    def cpu(a, out):
        for row in prange(a.shape[0]):
            out[row] = np.argmax(a[row])

    return Case(kernel[rows, 256], cpu, (floats(0, rows, columns),), (np.zeros(rows, int64),))


@workload("styles")
def jacobi_until_settled(tiny):
    """Many small systems, each iterated by a block until `syncthreads_count` finds no change."""
    count, m = 3 if tiny else 600, 24

    @cuda.jit
    def kernel(a, b, out):
        x = cuda.shared.array(m, float64)
        t, k = cuda.threadIdx.x, cuda.blockIdx.x
        x[t] = 0
        cuda.syncthreads()
        while True:
            s = b[k, t]
            for j in range(a.shape[2]):
                if j != t:
                    s -= a[k, t, j] * x[j]
            new = s / a[k, t, t]
            moving = cuda.syncthreads_count(abs(new - x[t]) > 1e-8)
            x[t] = new
            cuda.syncthreads()
            if moving == 0:
                break
        out[k, t] = x[t]

    @parallel
    def cpu(a, b, out):
        for k in prange(len(a)):
            x, new, moving = np.zeros(m), np.zeros(m), True
            while moving:
                moving = False
                for t in range(m):
                    s = b[k, t]
                    for j in range(a.shape[2]):
                        if j != t:
                            s -= a[k, t, j] * x[j]
                    new[t] = s / a[k, t, t]
                    moving = moving or abs(new[t] - x[t]) > 1e-8
                x[:] = new
            out[k] = x

    inputs = floats(0, count, m, m) + 30 * np.eye(m), floats(1, count, m).astype(float)
    return Case(kernel[count, m], cpu, inputs, (np.zeros((count, m)),), 1e-6)


@workload("styles")
def kogge_stone_int64(tiny):
    """The textbook's inclusive scan of each section, in place with two barriers a step."""
    n, size = (3 if tiny else 2048) * 1024, 1024

    @cuda.jit
    def kernel(x, n, y):
        xy = cuda.shared.array(size, int64)
        i, t = cuda.grid(1), cuda.threadIdx.x
        xy[t] = x[i] if i < n else 0
        stride = 1
        while stride < cuda.blockDim.x:
            cuda.syncthreads()
            temp = 0
            if t >= stride:
                temp = xy[t] + xy[t - stride]
            cuda.syncthreads()
            if t >= stride:
                xy[t] = temp
            stride <<= 1
        if i < n:
            y[i] = xy[t]

    @parallel
    def cpu(x, n, y):
        for b in prange(n // size):
            s = 0
            for i in range(b * size, b * size + size):
                s += x[i]
                y[i] = s

    return Case(kernel[cover(n, size)], cpu, (integers(0, 1000, n, int64), n), (np.zeros(n, int64),))
