"""Kernels that read the neighbours of each cell."""

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int32, int64, uint8, uint32

from ..cases import Case, cover, floats, inlined, integers, parallel, workload


@workload("set7")
def optical_flow(tiny):
    """Horn and Schunck's iterations for the motion between two pictures, with indices clamped at the edges."""
    height, width, steps = (13, 37, 2) if tiny else (480, 640, 10)
    alpha = float32(0.2)

    @cuda.jit
    def kernel(ix, iy, it, u, v, new_u, new_v):
        x, y = cuda.grid(2)
        h, w = u.shape
        if x >= w or y >= h:
            return
        left, right, up, down = max(x - 1, 0), min(x + 1, w - 1), max(y - 1, 0), min(y + 1, h - 1)
        mean_u = float32(0.25) * (u[y, left] + u[y, right] + u[up, x] + u[down, x])
        mean_v = float32(0.25) * (v[y, left] + v[y, right] + v[up, x] + v[down, x])
        gx, gy = ix[y, x], iy[y, x]
        error = (gx * mean_u + gy * mean_v + it[y, x]) / (gx * gx + gy * gy + alpha)
        new_u[y, x] = mean_u - gx * error
        new_v[y, x] = mean_v - gy * error

    @parallel
    def sweep(ix, iy, it, u, v, new_u, new_v):
        h, w = u.shape
        for y in prange(h):
            up, down = max(int64(y) - 1, 0), min(int64(y) + 1, h - 1)
            for x in range(w):
                left, right = max(x - 1, 0), min(x + 1, w - 1)
                mean_u = float32(0.25) * (u[y, left] + u[y, right] + u[up, x] + u[down, x])
                mean_v = float32(0.25) * (v[y, left] + v[y, right] + v[up, x] + v[down, x])
                gx, gy = ix[y, x], iy[y, x]
                error = (gx * mean_u + gy * mean_v + it[y, x]) / (gx * gx + gy * gy + alpha)
                new_u[y, x] = mean_u - gx * error
                new_v[y, x] = mean_v - gy * error

    def stepping(step):
        def run(ix, iy, it, u, v, new_u, new_v):
            for _ in range(steps):
                step(ix, iy, it, u, v, new_u, new_v)
                u, v, new_u, new_v = new_u, new_v, u, v

        return run

    inputs = tuple(floats(seed, height, width) - 0.5 for seed in range(3))
    outputs = tuple(np.zeros((height, width), float32) for _ in range(4))
    return Case(stepping(kernel[cover((width, height), (32, 6))]), stepping(sweep), inputs, outputs, 1e-4)


@workload("set7")
def ocean_tracer(tiny):
    """Upwind transport of salt on a staggered 3-D grid with a land mask, in float64, with a thread to a cell."""
    nz, ny, nx = (6, 11, 37) if tiny else (40, 180, 240)

    def flux(velocity, behind, ahead):
        return max(velocity, 0.0) * behind + min(velocity, 0.0) * ahead

    on_gpu, on_cpu = cuda.jit(flux, device=True), inlined(flux)

    @cuda.jit
    def kernel(salt, u, v, w, wet, dt, new):
        i, j, k = cuda.grid(3)
        if 1 <= i < nx - 1 and 1 <= j < ny - 1 and 1 <= k < nz - 1:
            s = salt[k, j, i]
            east = on_gpu(u[k, j, i], s, salt[k, j, i + 1]) - on_gpu(u[k, j, i - 1], salt[k, j, i - 1], s)
            north = on_gpu(v[k, j, i], s, salt[k, j + 1, i]) - on_gpu(v[k, j - 1, i], salt[k, j - 1, i], s)
            down = on_gpu(w[k, j, i], s, salt[k + 1, j, i]) - on_gpu(w[k - 1, j, i], salt[k - 1, j, i], s)
            new[k, j, i] = s - dt * wet[k, j, i] * (east + north + down)

    @parallel
    def cpu(salt, u, v, w, wet, dt, new):
        for k in prange(1, nz - 1):
            for j in range(1, ny - 1):
                for i in range(1, nx - 1):
                    s = salt[k, j, i]
                    east = on_cpu(u[k, j, i], s, salt[k, j, i + 1]) - on_cpu(u[k, j, i - 1], salt[k, j, i - 1], s)
                    north = on_cpu(v[k, j, i], s, salt[k, j + 1, i]) - on_cpu(v[k, j - 1, i], salt[k, j - 1, i], s)
                    down = on_cpu(w[k, j, i], s, salt[k + 1, j, i]) - on_cpu(w[k - 1, j, i], salt[k - 1, j, i], s)
                    new[k, j, i] = s - dt * wet[k, j, i] * (east + north + down)

    salt, u, v, w = (floats(seed, nz, ny, nx).astype(float64) - 0.5 for seed in range(4))
    z, y, x = np.indices((nz, ny, nx), sparse=True)
    wet = (z < nz * (0.7 + 0.5 * np.sin(x / 20) * np.cos(y / 15))).astype(uint8)
    inputs = salt + 35, u, v, w, wet, 0.1
    return Case(kernel[cover((nx, ny, nz), (32, 4, 2))], cpu, inputs, (np.zeros((nz, ny, nx)),), 1e-12)


@workload("set7")
def sandpile(tiny):
    """Steps of a sandpile in flat int32 arrays: a cell with four grains or more gives some to each neighbour."""
    rows, columns, steps = (13, 37, 2) if tiny else (700, 900, 20)

    @cuda.jit
    def kernel(old, new, rows, columns):
        column = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        row = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        if row < rows and column < columns:
            at = row * columns + column
            grains = old[at] & 3
            if column > 0:
                grains += old[at - 1] >> 2
            if column < columns - 1:
                grains += old[at + 1] >> 2
            if row > 0:
                grains += old[at - columns] >> 2
            if row < rows - 1:
                grains += old[at + columns] >> 2
            new[at] = grains

    @parallel
    def sweep(flat_old, flat_new, rows, columns):
        old, new = flat_old.reshape(rows, columns), flat_new.reshape(rows, columns)
        for row in prange(rows):
            for column in range(columns):
                grains = old[row, column] & 3
                if column > 0:
                    grains += old[row, column - 1] >> 2
                if column < columns - 1:
                    grains += old[row, column + 1] >> 2
                if row > 0:
                    grains += old[row - 1, column] >> 2
                if row < rows - 1:
                    grains += old[row + 1, column] >> 2
                new[row, column] = grains

    def stepping(step):
        def run(old, new):
            for _ in range(steps):
                step(old, new, rows, columns)
                old, new = new, old

        return run

    outputs = integers(0, 40, rows * columns), np.zeros(rows * columns, int32)
    return Case(stepping(kernel[cover((columns, rows), (16, 16))]), stepping(sweep), (), outputs)


@workload("set8")
def flood_wave(tiny):
    """Lax-Friedrichs steps of the shallow water equations over an uneven bed, with the three fields in one array."""
    height, width, steps = (13, 41, 2) if tiny else (600, 800, 6)
    gravity, ratio = float32(9.81), float32(0.02)

    def advance(bed, old, new, y, x):
        hw, uw, vw = old[0, y, x - 1], old[1, y, x - 1], old[2, y, x - 1]
        he, ue, ve = old[0, y, x + 1], old[1, y, x + 1], old[2, y, x + 1]
        hs, us, vs = old[0, y - 1, x], old[1, y - 1, x], old[2, y - 1, x]
        hn, un, vn = old[0, y + 1, x], old[1, y + 1, x], old[2, y + 1, x]
        west, east, south, north = uw / hw, ue / he, vs / hs, vn / hn
        weight = gravity * old[0, y, x]
        push_x = weight * (he + bed[y, x + 1] - hw - bed[y, x - 1])
        push_y = weight * (hn + bed[y + 1, x] - hs - bed[y - 1, x])
        out_x = ue * east - uw * west + un * north - us * south + push_x
        out_y = ve * east - vw * west + vn * north - vs * south + push_y
        quarter = float32(0.25)
        new[0, y, x] = quarter * (hw + he + hs + hn) - ratio * (ue - uw + vn - vs)
        new[1, y, x] = quarter * (uw + ue + us + un) - ratio * out_x
        new[2, y, x] = quarter * (vw + ve + vs + vn) - ratio * out_y

    on_gpu, on_cpu = cuda.jit(advance, device=True), inlined(advance)

    @cuda.jit
    def kernel(bed, old, new):
        x, y = cuda.grid(2)
        if x >= 1 and x < width - 1 and y >= 1 and y < height - 1:
            on_gpu(bed, old, new, y, x)

    def gpu(bed, old, new):
        for _ in range(steps):
            kernel[cover((width, height), (16, 16))](bed, old, new)
            old, new = new, old

    @parallel
    def sweep(bed, old, new):
        for y in prange(1, height - 1):
            for x in range(1, width - 1):
                on_cpu(bed, old, new, y, x)

    def cpu(bed, old, new):
        for _ in range(steps):
            sweep(bed, old, new)
            old, new = new, old

    water = floats(1, 3, height, width) - float32(0.5)
    water[0] += 3
    return Case(gpu, cpu, (floats(0, height, width) / 4,), (water, water.copy()), 1e-4)


@workload("set8")
def aquifer_coarsening(tiny):
    """The way down a multigrid cycle in float64: the residual of a groundwater head, then its full weighting."""
    m = 19 if tiny else 641
    n = 2 * m - 1

    @cuda.jit
    def find_residual(conductivity, head, recharge, residual, n):
        column, row = cuda.grid(2)
        if 0 < row < n - 1 and 0 < column < n - 1:
            i = row * n + column
            k, h = conductivity[i], head[i]
            flow = (k + conductivity[i - 1]) * (head[i - 1] - h) + (k + conductivity[i + 1]) * (head[i + 1] - h)
            flow += (k + conductivity[i - n]) * (head[i - n] - h) + (k + conductivity[i + n]) * (head[i + n] - h)
            residual[i] = recharge[i] + 0.5 * flow

    @cuda.jit
    def restrict(fine, coarse, n, m):
        column, row = cuda.grid(2)
        if 0 < row < m - 1 and 0 < column < m - 1:
            i = 2 * row * n + 2 * column
            sides = fine[i - 1] + fine[i + 1] + fine[i - n] + fine[i + n]
            corners = fine[i - n - 1] + fine[i - n + 1] + fine[i + n - 1] + fine[i + n + 1]
            coarse[row * m + column] = 0.25 * fine[i] + 0.125 * sides + 0.0625 * corners

    def gpu(conductivity, head, recharge, n, m, residual, coarse):
        find_residual[cover((n, n), (32, 8))](conductivity, head, recharge, residual, n)
        restrict[cover((m, m), (32, 8))](residual, coarse, n, m)

    @parallel
    def cpu(conductivity, head, recharge, n, m, residual, coarse):
        k, h, supply = conductivity.reshape(n, n), head.reshape(n, n), recharge.reshape(n, n)
        fine, out = residual.reshape(n, n), coarse.reshape(m, m)
        for y in prange(1, n - 1):
            for x in range(1, n - 1):
                kc, hc = k[y, x], h[y, x]
                flow = (kc + k[y, x - 1]) * (h[y, x - 1] - hc) + (kc + k[y, x + 1]) * (h[y, x + 1] - hc)
                flow += (kc + k[y - 1, x]) * (h[y - 1, x] - hc) + (kc + k[y + 1, x]) * (h[y + 1, x] - hc)
                fine[y, x] = supply[y, x] + 0.5 * flow
        for row in prange(1, m - 1):
            for column in range(1, m - 1):
                y, x = 2 * row, 2 * column
                sides = fine[y, x - 1] + fine[y, x + 1] + fine[y - 1, x] + fine[y + 1, x]
                corners = fine[y - 1, x - 1] + fine[y - 1, x + 1] + fine[y + 1, x - 1] + fine[y + 1, x + 1]
                out[row, column] = 0.25 * fine[y, x] + 0.125 * sides + 0.0625 * corners

    conductivity, head, recharge = (0.1 + np.random.default_rng(seed).random(n * n) for seed in range(3))
    return Case(gpu, cpu, (conductivity, head, recharge, n, m), (np.zeros(n * n), np.zeros(m * m)), 1e-11)


@workload("set8")
def census_transform(tiny):
    """The signature that stereo matching compares: a bit for each darker pixel of the 5 x 5 around a byte."""
    height, width = (17, 43) if tiny else (1080, 1920)
    radius = 2

    @cuda.jit
    def kernel(picture, census):
        x, y = cuda.grid(2)
        rows, columns = picture.shape
        if x < radius or y < radius or x >= columns - radius or y >= rows - radius:
            return
        centre = picture[y, x]
        bits = 0
        for dy in range(-radius, radius + 1):
            for dx in range(-radius, radius + 1):
                if dx != 0 or dy != 0:
                    bits <<= 1
                    if picture[y + dy, x + dx] < centre:
                        bits |= 1
        census[y, x] = bits

    @parallel
    def cpu(picture, census):
        rows, columns = picture.shape
        for y in prange(radius, rows - radius):
            for x in range(radius, columns - radius):
                centre = picture[y, x]
                bits = 0
                for dy in range(-radius, radius + 1):
                    for dx in range(-radius, radius + 1):
                        if dx != 0 or dy != 0:
                            bits = (bits << 1) | (picture[y + dy, x + dx] < centre)
                census[y, x] = bits

    picture = integers(0, 256, (height, width), uint8)
    return Case(kernel[cover((width, height), (32, 16))], cpu, (picture,), (np.zeros((height, width), uint32),))
