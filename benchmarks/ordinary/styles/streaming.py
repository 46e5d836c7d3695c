"""Kernels that pass once over their arrays, and do little with each element."""

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import complex64, float32, int16, int32, uint8

from ..cases import Case, cover, floats, integers, parallel, workload


@workload("styles")
def hwc_to_chw(tiny):
    """Normalise a picture for a network, with a flat index and sizes as arguments."""
    h, w, c = (10, 14, 3) if tiny else (1080, 1920, 3)

    @cuda.jit
    def kernel(src, mean, std, h, w, c, dst):
        i = cuda.grid(1)
        if i >= h * w * c:
            return
        ch = i % c
        x = (i // c) % w
        y = i // (c * w)
        dst[ch * h * w + y * w + x] = (src[i] / 255.0 - mean[ch]) / std[ch]

    @parallel
    def cpu(src, mean, std, h, w, c, dst):
        s, d = src.reshape(h, w, c), dst.reshape(c, h, w)
        for y in prange(h):
            for ch in range(c):
                m, sd = mean[ch], std[ch]
                for x in range(w):
                    d[ch, y, x] = (s[y, x, ch] / 255.0 - m) / sd

    n = h * w * c
    inputs = integers(0, 256, n, uint8), floats(1, 3), floats(2, 3) + 1, h, w, c
    return Case(kernel[cover(n, 256)], cpu, inputs, (np.zeros(n, float32),), 1e-5)


@workload("styles")
def record_particles(tiny):
    """Move particles, held as records, in a periodic box."""
    n = 300 if tiny else 700_000
    fields = [(k, float32) for k in ("x", "y", "z", "vx", "vy", "vz")] + [("alive", int32)]
    p = np.zeros(n, np.dtype(fields, align=True))
    for seed, k in enumerate(p.dtype.names[:6]):
        p[k] = floats(seed, n)
    p["alive"] = floats(9, n) < 0.98

    @cuda.jit
    def kernel(dt, box, ps):
        i = cuda.grid(1)
        if i < ps.size and ps[i].alive:
            q = ps[i]
            q.vz -= 9.81 * dt
            q.x += q.vx * dt
            q.y += q.vy * dt
            q.z += q.vz * dt
            if q.x > box:
                q.x -= box

    @parallel
    def cpu(dt, box, ps):
        for i in prange(ps.size):
            q = ps[i]
            if q.alive:
                q.vz -= 9.81 * dt
                q.x += q.vx * dt
                q.y += q.vy * dt
                q.z += q.vz * dt
                if q.x > box:
                    q.x -= box

    return Case(kernel[cover(n, 128)], cpu, (0.01, 1.0), (p,), 1e-5, lambda p: [p[k] for k in ("x", "y", "z", "vz")])


@workload("styles")
def volume_blend_3d_stride(tiny):
    """Three nested grid-stride loops, with x as the first index."""
    shape, grid = ((10, 18, 20), (1, 2, 2)) if tiny else ((150, 160, 170), (4, 4, 4))

    @cuda.jit
    def kernel(a, b, t, out):
        x0, y0, z0 = cuda.grid(3)
        sx, sy, sz = cuda.gridsize(3)
        for x in range(x0, out.shape[0], sx):
            for y in range(y0, out.shape[1], sy):
                for z in range(z0, out.shape[2], sz):
                    out[x, y, z] = (1 - t) * a[x, y, z] + t * b[x, y, z]

    @parallel
    def cpu(a, b, t, out):
        for x in prange(out.shape[0]):
            for y in range(out.shape[1]):
                for z in range(out.shape[2]):
                    out[x, y, z] = (1 - t) * a[x, y, z] + t * b[x, y, z]

    inputs = floats(0, *shape), floats(1, *shape), 0.3
    return Case(kernel[grid, (8, 8, 8)], cpu, inputs, (np.zeros(shape, float32),), 1e-5)


@workload("styles")
def cross_spectrum(tiny):
    """A complex64 product in a `while` grid-stride loop."""
    n, blocks = (1000, 2) if tiny else (2_000_000, 32)

    @cuda.jit
    def kernel(a, b, scale, n, out):
        i = cuda.threadIdx.x + cuda.blockIdx.x * cuda.blockDim.x
        while i < n:
            out[i] = a[i] * b[i].conjugate() * scale
            i += cuda.blockDim.x * cuda.gridDim.x

    @parallel
    def cpu(a, b, scale, n, out):
        for i in prange(n):
            out[i] = a[i] * b[i].conjugate() * scale

    a, b = (floats(s, 2 * n).view(complex64) for s in (0, 1))
    return Case(kernel[blocks, 256], cpu, (a, b, float32(0.5), n), (np.zeros(n, complex64),), 1e-5)


@workload("styles")
def audio_mix_chunks(tiny):
    """Mix and clip int16 sound, a contiguous chunk for each thread."""
    n, blocks = (3000, 2) if tiny else (10_000_000, 80)

    @cuda.jit
    def kernel(a, b, gain, out):
        t = cuda.grid(1)
        chunk = (out.size + cuda.gridsize(1) - 1) // cuda.gridsize(1)
        for i in range(t * chunk, min((t + 1) * chunk, out.size)):
            out[i] = max(-32768, min(32767, a[i] + (b[i] * gain >> 8)))

    @parallel
    def cpu(a, b, gain, out):
        for i in prange(out.size):
            out[i] = max(-32768, min(32767, a[i] + (b[i] * gain >> 8)))

    inputs = integers(0, 30000, n, int16), integers(1, 30000, n, int16), 180
    return Case(kernel[blocks, 128], cpu, inputs, (np.zeros(n, int16),))


@workload("styles")
def gemver_fortran(tiny):
    """A rank-two update in PolyBench's style, of a masked matrix in Fortran order, with blocks of 10 by 10."""
    n = 25 if tiny else 2000

    @cuda.jit
    def kernel(u, v, mask, a):
        i, j = cuda.grid(2)
        if i < a.shape[0] and j < a.shape[1]:  # noqa: SIM102
            if mask[i, j]:
                a[i, j] += u[0, i] * v[0, j] + u[1, i] * v[1, j]

    @parallel
    def cpu(u, v, mask, a):
        for j in prange(a.shape[1]):
            for i in range(a.shape[0]):
                if mask[i, j]:
                    a[i, j] += u[0, i] * v[0, j] + u[1, i] * v[1, j]

    inputs = floats(0, 2, n).astype(float), floats(1, 2, n).astype(float), (floats(2, n, n) < 0.97).T
    return Case(kernel[cover((n, n), (10, 10))], cpu, inputs, (np.ones((n, n), order="F"),), 1e-12)
