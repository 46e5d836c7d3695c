"""Kernels in which each thread runs a loop of arithmetic."""

import cmath
import math

import numpy as np
from lanewise import cuda
from numba import get_num_threads, prange
from numpy import complex128, float32, float64

from ..cases import Case, cover, floats, inlined, parallel, workload


@workload("styles")
def syr2k_in_place(tiny):
    """A symmetric rank-2k update in PolyBench's style, on flat arrays, summed in the output."""
    n, m = (20, 15) if tiny else (200, 150)

    @cuda.jit
    def kernel(a, b, alpha, beta, n, m, c):
        j, i = cuda.grid(2)
        if i < n and j < n:
            c[i * n + j] *= beta
            for k in range(m):
                c[i * n + j] += alpha * a[i * m + k] * b[j * m + k] + alpha * b[i * m + k] * a[j * m + k]

    @parallel
    def cpu(a, b, alpha, beta, n, m, c):
        p, q = a.reshape(n, m), b.reshape(n, m)
        for i in prange(n):
            for j in range(n):
                s = float32(0)
                for k in range(m):
                    s += p[i, k] * q[j, k] + q[i, k] * p[j, k]
                c[i * n + j] = beta * c[i * n + j] + alpha * s

    inputs = floats(0, n * m), floats(1, n * m), float32(1.5), float32(1.2), n, m
    return Case(kernel[cover((n, n), (32, 8))], cpu, inputs, (floats(2, n * n),), 1e-4)


@workload("styles")
def batched_small_matmul(tiny):
    """A block of 4 by 4 threads for each pair of matrices."""
    n = 10 if tiny else 60_000

    @cuda.jit
    def kernel(a, b, c):
        m, i, j = cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y
        s = 0.0
        for k in range(a.shape[2]):
            s += a[m, i, k] * b[m, k, j]
        c[m, i, j] = s

    @parallel
    def cpu(a, b, c):
        for m in prange(len(a)):
            for i in range(a.shape[1]):
                for j in range(b.shape[2]):
                    s = 0.0
                    for k in range(a.shape[2]):
                        s += a[m, i, k] * b[m, k, j]
                    c[m, i, j] = s

    outputs = (np.zeros((n, 4, 4)),)
    return Case(kernel[n, (4, 4)], cpu, tuple(floats(s, n, 4, 4).astype(float) for s in (0, 1)), outputs, 1e-12)


@workload("styles")
def lorenz_rk4_local(tiny):
    """Runge-Kutta steps on local arrays, which a device function fills."""
    n, steps = (70, 10) if tiny else (2000, 100)

    def rhs(y, rho, dy):
        dy[0] = 10 * (y[1] - y[0])
        dy[1] = y[0] * (rho - y[2]) - y[1]
        dy[2] = y[0] * y[1] - 8 / 3 * y[2]

    def stepper(jit):
        f = jit(rhs)

        def run(y, rho, h, steps, k, tmp):
            for _ in range(steps):
                f(y, rho, k[0])
                for s in range(1, 4):
                    for d in range(3):
                        tmp[d] = y[d] + (h if s == 3 else h / 2) * k[s - 1, d]
                    f(tmp, rho, k[s])
                for d in range(3):
                    y[d] += h / 6 * (k[0, d] + 2 * k[1, d] + 2 * k[2, d] + k[3, d])

        return jit(run)

    on_gpu, on_cpu = stepper(cuda.jit(device=True)), stepper(inlined)

    @cuda.jit
    def kernel(rho, h, steps, ys):
        i = cuda.grid(1)
        k, tmp = cuda.local.array((4, 3), float64), cuda.local.array(3, float64)
        if i < len(ys):
            on_gpu(ys[i], rho[i], h, steps, k, tmp)

    @parallel
    def cpu(rho, h, steps, ys):
        parts = get_num_threads()
        for part in prange(parts):
            k, tmp = np.empty((4, 3)), np.empty(3)
            for i in range(part * len(ys) // parts, (part + 1) * len(ys) // parts):
                on_cpu(ys[i], rho[i], h, steps, k, tmp)

    return Case(kernel[cover(n, 64)], cpu, (np.linspace(1, 30, n), 0.005, steps), (np.ones((n, 3)),), 1e-9)


@workload("styles")
def distance_matrix_transposed(tiny):
    """Distances between points given as a transposed array, by a device function on rows."""
    n = 40 if tiny else 1200

    def distance(p, q):
        d = 0
        for k in range(p.shape[0]):
            d += (p[k] - q[k]) ** 2
        return d**0.5

    on_gpu = cuda.jit(distance, device=True)

    @cuda.jit
    def kernel(x, out):
        i, j = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            out[i, j] = on_gpu(x[i], x[j])

    @parallel
    def cpu(x, out):
        for i in prange(out.shape[0]):
            for j in range(out.shape[1]):
                d = 0.0
                for k in range(x.shape[1]):
                    d += (x[i, k] - x[j, k]) ** 2
                out[i, j] = math.sqrt(d)

    return Case(kernel[cover((n, n), (16, 16))], cpu, (floats(0, 3, n).T,), (np.zeros((n, n), float32),), 1e-5)


@workload("styles")
def direct_dft(tiny):
    """A Fourier sum at uneven times, with `cmath.exp`."""
    n, samples = (130, 20) if tiny else (600, 400)

    @cuda.jit
    def kernel(t, y, f, out):
        k = cuda.grid(1)
        if k < f.size:
            s = 0j
            for i in range(t.size):
                s += y[i] * cmath.exp(-2j * math.pi * f[k] * t[i])
            out[k] = s

    @parallel
    def cpu(t, y, f, out):
        for k in prange(f.size):
            re = im = 0.0
            for i in range(t.size):
                phase = -2 * math.pi * f[k] * t[i]
                re += y[i] * math.cos(phase)
                im += y[i] * math.sin(phase)
            out[k] = complex(re, im)

    inputs = floats(0, samples).astype(float), floats(1, samples), np.linspace(0, 50, n)
    return Case(kernel[cover(n, 100)], cpu, inputs, (np.zeros(n, complex128),), 1e-9)


@workload("styles")
def moving_average_stocks(tiny):
    """An exponential average along each row, which reads back the output and skips NaNs."""
    rows, days = (40, 50) if tiny else (1000, 1200)

    @cuda.jit
    def kernel(price, alpha, out):
        s = cuda.grid(1)
        if s < price.shape[0]:
            out[s, 0] = 0
            for t in range(1, price.shape[1]):
                if math.isnan(price[s, t]):
                    out[s, t] = out[s, t - 1]
                    continue
                out[s, t] = alpha * price[s, t] + (1 - alpha) * out[s, t - 1]

    @parallel
    def cpu(price, alpha, out):
        for s in prange(price.shape[0]):
            out[s, 0] = mean = 0.0
            for t in range(1, price.shape[1]):
                if not math.isnan(price[s, t]):
                    mean = alpha * price[s, t] + (1 - alpha) * mean
                out[s, t] = mean

    price = floats(0, rows, days).astype(float)
    price[price < 0.01] = np.nan
    return Case(kernel[cover(rows, 32)], cpu, (price, 0.1), (np.zeros((rows, days)),), 1e-12)
