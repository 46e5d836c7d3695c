"""Kernels that read the neighbours of each cell."""

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import complex128, uint8

from ..cases import Case, cover, floats, inlined, integers, parallel, workload


@workload("styles")
def cahn_hilliard_periodic(tiny):
    """The chemical potential on a torus, wrapped with `%`, with x as the first index."""
    n = 40 if tiny else 1400

    @cuda.jit
    def kernel(c, kappa, mu):
        i, j = cuda.grid(2)
        nx, ny = c.shape
        if i >= nx or j >= ny:
            return
        lap = c[(i + 1) % nx, j] + c[(i - 1) % nx, j] + c[i, (j + 1) % ny] + c[i, (j - 1) % ny] - 4 * c[i, j]
        mu[i, j] = c[i, j] ** 3 - c[i, j] - kappa * lap

    @parallel
    def cpu(c, kappa, mu):
        nx, ny = c.shape
        for i in prange(nx):
            up, row, down = c[(i + 1) % nx], c[i], c[(i + nx - 1) % nx]
            for j in range(ny):
                lap = up[j] + down[j] + row[j + 1 if j + 1 < ny else 0] + row[j - 1] - 4 * row[j]
                mu[i, j] = row[j] ** 3 - row[j] - kappa * lap

    return Case(kernel[cover((n, n), (16, 16))], cpu, (floats(0, n, n).astype(float), 0.5), (np.zeros((n, n)),), 1e-10)


@workload("styles")
def mean_27_flat(tiny):
    """A 27-point mean over flat arrays, from a flat index."""
    nx, ny, nz = (12, 10, 8) if tiny else (100, 90, 80)

    @cuda.jit
    def kernel(a, nx, ny, nz, out):
        idx = cuda.grid(1)
        z = idx // (nx * ny)
        y = (idx - z * nx * ny) // nx
        x = idx % nx
        if 0 < x < nx - 1 and 0 < y < ny - 1 and 0 < z < nz - 1:
            s = 0.0
            for dz in range(-1, 2):
                for dy in range(-1, 2):
                    for dx in range(-1, 2):
                        s += a[((z + dz) * ny + y + dy) * nx + x + dx]
            out[idx] = s / 27

    @parallel
    def cpu(a, nx, ny, nz, out):
        b, o = a.reshape(nz, ny, nx), out.reshape(nz, ny, nx)
        for z in prange(nz - 2):
            for y in range(ny - 2):
                for x in range(nx - 2):
                    s = 0.0
                    for dz in range(3):
                        for dy in range(3):
                            for dx in range(3):
                                s += b[z + dz, y + dy, x + dx]
                    o[z + 1, y + 1, x + 1] = s / 27

    n = nx * ny * nz
    return Case(kernel[cover(n, 512)], cpu, (floats(0, n).astype(float), nx, ny, nz), (np.zeros(n),), 1e-12)


@workload("styles")
def blur_channel_threads(tiny):
    """The textbook's box blur, with the colour as the block's third dimension."""
    h, w = (20, 30) if tiny else (400, 500)

    @cuda.jit
    def kernel(img, r, out):
        col, row, ch = cuda.grid(3)
        if row < img.shape[0] and col < img.shape[1]:
            total = 0
            pixels = 0
            for y in range(row - r, row + r + 1):
                for x in range(col - r, col + r + 1):
                    if y >= 0 and y < img.shape[0] and x >= 0 and x < img.shape[1]:
                        total += img[y, x, ch]
                        pixels += 1
            out[row, col, ch] = total // pixels

    @parallel
    def cpu(img, r, out):
        h, w, _ = img.shape
        for row in prange(h):
            y0, y1 = max(row - r, 0), min(row + r + 1, h)
            for col in range(w):
                x0, x1 = max(col - r, 0), min(col + r + 1, w)
                a = b = c = 0
                for y in range(y0, y1):
                    for x in range(x0, x1):
                        a += img[y, x, 0]
                        b += img[y, x, 1]
                        c += img[y, x, 2]
                k = (y1 - y0) * (x1 - x0)
                out[row, col, 0], out[row, col, 1], out[row, col, 2] = a // k, b // k, c // k

    inputs = integers(0, 256, (h, w, 3), uint8), 1
    return Case(kernel[cover((w, h, 3), (8, 8, 3))], cpu, inputs, (np.zeros((h, w, 3), uint8),))


@workload("styles")
def schrodinger_2d_while(tiny):
    """A step of a complex128 wave, in two nested `while` grid-stride loops."""
    n, grid = (50, (1, 2)) if tiny else (1000, (8, 16))

    @cuda.jit
    def kernel(psi, v, dt, out):
        y = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y + 1
        while y < psi.shape[0] - 1:
            x = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x + 1
            while x < psi.shape[1] - 1:
                lap = psi[y - 1, x] + psi[y + 1, x] + psi[y, x - 1] + psi[y, x + 1] - 4 * psi[y, x]
                out[y, x] = psi[y, x] + 1j * dt * (0.5 * lap - v[y, x] * psi[y, x])
                x += cuda.gridDim.x * cuda.blockDim.x
            y += cuda.gridDim.y * cuda.blockDim.y

    @parallel
    def cpu(psi, v, dt, out):
        for y in prange(1, psi.shape[0] - 1):
            for x in range(1, psi.shape[1] - 1):
                lap = psi[y - 1, x] + psi[y + 1, x] + psi[y, x - 1] + psi[y, x + 1] - 4 * psi[y, x]
                out[y, x] = psi[y, x] + 1j * dt * (0.5 * lap - v[y, x] * psi[y, x])

    inputs = floats(0, n, 2 * n).astype(float).view(complex128), floats(1, n, n).astype(float), 0.01
    return Case(kernel[grid, (32, 8)], cpu, inputs, (np.zeros((n, n), complex128),), 1e-12)


@workload("styles")
def erode_window_slices(tiny):
    """Erode a boolean picture by a device function that takes a slice."""
    n = 50 if tiny else 800

    def all_set(window):
        for i in range(window.shape[0]):
            for j in range(window.shape[1]):
                if not window[i, j]:
                    return False
        return True

    on_gpu, on_cpu = cuda.jit(all_set, device=True), inlined(all_set)

    @cuda.jit
    def kernel(img, out):
        r, c = cuda.grid(2)
        if 1 <= r < img.shape[0] - 1 and 1 <= c < img.shape[1] - 1:
            out[r, c] = on_gpu(img[r - 1 : r + 2, c - 1 : c + 2])

    @parallel
    def cpu(img, out):
        for r in prange(1, img.shape[0] - 1):
            for c in range(1, img.shape[1] - 1):
                out[r, c] = on_cpu(img[r - 1 : r + 2, c - 1 : c + 2])

    return Case(kernel[cover((n, n), (32, 32))], cpu, (floats(0, n, n) < 0.98,), (np.zeros((n, n), bool),))


@workload("styles")
def weno_block_rows(tiny):
    """Third-order WENO faces of three variables, one block for each row."""
    shape = (4, 130, 3) if tiny else (600, 1000, 3)

    def face(a, b, c):
        w0, w1 = (1 / 3) / (1e-6 + (b - a) ** 2) ** 2, (2 / 3) / (1e-6 + (c - b) ** 2) ** 2
        return (w0 * (1.5 * b - 0.5 * a) + w1 * 0.5 * (b + c)) / (w0 + w1)

    on_gpu, on_cpu = cuda.jit(face, device=True), inlined(face)

    @cuda.jit
    def kernel(q, out):
        row = q[cuda.blockIdx.x]
        for i in range(1 + cuda.threadIdx.x, q.shape[1] - 1, cuda.blockDim.x):
            for k in range(q.shape[2]):
                out[cuda.blockIdx.x][i][k] = on_gpu(row[i - 1][k], row[i][k], row[i + 1][k])

    @parallel
    def cpu(q, out):
        for r in prange(q.shape[0]):
            for i in range(1, q.shape[1] - 1):
                for k in range(q.shape[2]):
                    out[r, i, k] = on_cpu(q[r, i - 1, k], q[r, i, k], q[r, i + 1, k])

    return Case(kernel[shape[0], 100], cpu, (floats(0, *shape).astype(float),), (np.zeros(shape),), 1e-9)
