"""Kernels in which each cell of a grid reads its neighbours straight from global memory."""

import math

import numpy as np
from lanewise import cuda
from numba import njit, prange
from numpy import float32, float64, int32, int64, uint8

from .cases import Case, cover, floats, inlined, integers, parallel, serial, workload


@workload("classic")
def srad(tiny):
    """Speckle-reducing diffusion in two passes, with the neighbours' indices in tables."""
    n, steps = (37, 2) if tiny else (500, 5)

    def conductance(image, before, after, y, x):
        here = image[y, x]
        north, south = image[before[y], x] - here, image[after[y], x] - here
        west, east = image[y, before[x]] - here, image[y, after[x]] - here
        gradient = (north * north + south * south + west * west + east * east) / (here * here)
        laplacian = (north + south + west + east) / here
        spread = float32(1) + float32(0.25) * laplacian
        speckle = (float32(0.5) * gradient - float32(0.0625) * laplacian * laplacian) / (spread * spread)
        c = float32(1) / (float32(1) + (speckle - float32(0.05)) / float32(0.0525))
        return min(max(c, float32(0)), float32(1)), north, south, west, east

    on_gpu, on_cpu = cuda.jit(conductance, device=True), njit(conductance, inline="always")

    @cuda.jit
    def prepare(before, after, c, d, image):
        x, y = cuda.grid(2)
        if y < image.shape[0] and x < image.shape[1]:
            c[y, x], d[0, y, x], d[1, y, x], d[2, y, x], d[3, y, x] = on_gpu(image, before, after, y, x)

    @cuda.jit
    def diffuse(after, c, d, image):
        x, y = cuda.grid(2)
        if y < image.shape[0] and x < image.shape[1]:
            flow = c[y, x] * (d[0, y, x] + d[2, y, x]) + c[after[y], x] * d[1, y, x] + c[y, after[x]] * d[3, y, x]
            image[y, x] += float32(0.125) * flow

    def gpu(before, after, c, d, image):
        shape = cover((n, n), (16, 16))
        for _ in range(steps):
            prepare[shape](before, after, c, d, image)
            diffuse[shape](after, c, d, image)

    @parallel
    def cpu(before, after, c, d, image):
        for _ in range(steps):
            for y in prange(image.shape[0]):
                for x in range(image.shape[1]):
                    c[y, x], d[0, y, x], d[1, y, x], d[2, y, x], d[3, y, x] = on_cpu(image, before, after, y, x)
            for y in prange(image.shape[0]):
                for x in range(image.shape[1]):
                    flow = c[y, x] * (d[0, y, x] + d[2, y, x]) + c[after[y], x] * d[1, y, x]
                    image[y, x] += float32(0.125) * (flow + c[y, after[x]] * d[3, y, x])

    before, after = (np.clip(np.arange(n, dtype=int32) + shift, 0, n - 1) for shift in (-1, 1))
    inputs = before, after, np.zeros((n, n), float32), np.zeros((4, n, n), float32)
    return Case(gpu, cpu, inputs, (1 + floats(0, n, n),), 1e-4)


@workload("classic")
def lattice_boltzmann(tiny):
    """One D2Q9 step on a periodic grid: pull from the neighbours, then collide, or bounce back in a solid."""
    height, width = (13, 37) if tiny else (600, 1000)
    cx, cy = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1], int32), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1], int32)
    opposite = np.array([0, 3, 4, 1, 2, 7, 8, 5, 6], int32)
    weights = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4, float32)

    def update(old, solid, new, f, y, x):
        ny, nx = solid.shape
        density = ux = uy = float32(0)
        for q in range(9):
            f[q] = old[q, (y - cy[q]) % ny, (x - cx[q]) % nx]
            density += f[q]
            ux += float32(cx[q]) * f[q]
            uy += float32(cy[q]) * f[q]
        if solid[y, x]:
            for q in range(9):
                new[q, y, x] = f[opposite[q]]
            return
        ux, uy = ux / density, uy / density
        rest = float32(1) - float32(1.5) * (ux * ux + uy * uy)
        for q in range(9):
            along = float32(3) * (float32(cx[q]) * ux + float32(cy[q]) * uy)
            equilibrium = weights[q] * density * (rest + along + float32(0.5) * along * along)
            new[q, y, x] = f[q] + float32(1.2) * (equilibrium - f[q])

    on_gpu, on_cpu = cuda.jit(update, device=True), serial(update)

    @cuda.jit
    def kernel(old, solid, new):
        x, y = cuda.grid(2)
        if y < solid.shape[0] and x < solid.shape[1]:
            on_gpu(old, solid, new, cuda.local.array(9, float32), y, x)

    @parallel
    def cpu(old, solid, new):
        for y in prange(solid.shape[0]):
            f = np.empty(9, float32)
            for x in range(solid.shape[1]):
                on_cpu(old, solid, new, f, y, x)

    y, x = np.indices((height, width))
    solid = np.hypot(y - height / 2, x - width / 4) < height / 5
    old = weights[:, None, None] * (1 + floats(0, 9, height, width) / 10)
    return Case(kernel[cover((width, height), (32, 4))], cpu, (old, solid), (np.zeros_like(old),), 1e-5)


@workload("set1")
def heat_3d(tiny):
    """Jacobi steps of the 7-point stencil. A thread marches along z, and keeps three planes' values in registers."""
    shape, steps = ((7, 11, 37), 2) if tiny else ((64, 160, 160), 6)
    centre, side = float32(0.4), float32(0.1)

    @cuda.jit
    def kernel(old, new):
        x, y = cuda.grid(2)
        nz, ny, nx = old.shape
        if 0 < x < nx - 1 and 0 < y < ny - 1:
            below, here = old[0, y, x], old[1, y, x]
            for z in range(1, nz - 1):
                above = old[z + 1, y, x]
                around = old[z, y, x - 1] + old[z, y, x + 1] + old[z, y - 1, x] + old[z, y + 1, x]
                new[z, y, x] = centre * here + side * (around + below + above)
                below, here = here, above

    @parallel
    def sweep(old, new):
        nz, ny, nx = old.shape
        for z in prange(1, nz - 1):
            for y in range(1, ny - 1):
                for x in range(1, nx - 1):
                    around = old[z, y, x - 1] + old[z, y, x + 1] + old[z, y - 1, x] + old[z, y + 1, x]
                    new[z, y, x] = centre * old[z, y, x] + side * (around + old[z - 1, y, x] + old[z + 1, y, x])

    def stepping(step):
        def run(old, new):
            for _ in range(steps):
                step(old, new)
                old, new = new, old

        return run

    gpu, heat = stepping(kernel[cover((shape[2], shape[1]), (32, 4))]), floats(0, *shape)
    return Case(gpu, stepping(sweep), (), (heat, heat.copy()), 1e-5)


@workload("set2")
def fdtd_2d(tiny):
    """Maxwell's equations on a staggered grid in float64, two launches to a step. The fields fit the cache."""
    height, width, steps = (13, 37, 3) if tiny else (250, 300, 100)

    @cuda.jit
    def electric(ex, ey, hz):
        j, i = cuda.grid(2)
        if i < hz.shape[0] and j < hz.shape[1]:
            if i > 0:
                ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
            if j > 0:
                ex[i, j] -= 0.5 * (hz[i, j] - hz[i, j - 1])

    @cuda.jit
    def magnetic(ex, ey, hz):
        j, i = cuda.grid(2)
        if i < hz.shape[0] - 1 and j < hz.shape[1] - 1:
            hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])

    def gpu(ex, ey, hz):
        shape = cover((width, height), (32, 8))
        for _ in range(steps):
            electric[shape](ex, ey, hz)
            magnetic[shape](ex, ey, hz)

    @parallel
    def cpu(ex, ey, hz):
        ny, nx = hz.shape
        for _ in range(steps):
            for i in prange(ny):
                if i > 0:
                    for j in range(nx):
                        ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
                for j in range(1, nx):
                    ex[i, j] -= 0.5 * (hz[i, j] - hz[i, j - 1])
            for i in prange(ny - 1):
                for j in range(nx - 1):
                    hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])

    return Case(gpu, cpu, (), tuple(floats(0, 3, height, width).astype(float64) - 0.5), 1e-10)


@workload("set2")
def red_black_pressure(tiny):
    """Over-relaxation of a fluid's pressure in 3-D. A launch updates the cells of one colour of a chequerboard."""
    n, sweeps = (13, 2) if tiny else (100, 6)
    omega, sixth = float32(1.7), float32(1 / 6)

    @cuda.jit
    def relax(divergence, colour, p):
        half, y, z = cuda.grid(3)
        x = 2 * half + (y + z + colour) % 2
        nz, ny, nx = p.shape
        if 0 < x < nx - 1 and 0 < y < ny - 1 and 0 < z < nz - 1:
            around = p[z, y, x - 1] + p[z, y, x + 1] + p[z, y - 1, x] + p[z, y + 1, x] + p[z - 1, y, x] + p[z + 1, y, x]
            p[z, y, x] += omega * (sixth * (around - divergence[z, y, x]) - p[z, y, x])

    def gpu(divergence, p):
        shape = cover((math.ceil(n / 2), n, n), (16, 4, 4))
        for launch in range(2 * sweeps):
            relax[shape](divergence, launch % 2, p)

    @parallel
    def cpu(divergence, p):
        nz, ny, nx = p.shape
        for launch in range(2 * sweeps):
            for z in prange(1, nz - 1):
                for y in range(1, ny - 1):
                    for x in range(2 - (y + z + launch) % 2, nx - 1, 2):
                        around = p[z, y, x - 1] + p[z, y, x + 1] + p[z, y - 1, x] + p[z, y + 1, x]
                        around = around + p[z - 1, y, x] + p[z + 1, y, x]
                        p[z, y, x] += omega * (sixth * (around - divergence[z, y, x]) - p[z, y, x])

    return Case(gpu, cpu, (floats(0, n, n, n) - 0.5,), (floats(1, n, n, n),), 1e-4)


@workload("set3")
def burgers_steps(tiny):
    """Burgers' equation on a ring, by Rusanov's flux: a thousand small launches that swap two arrays."""
    n, steps = (300, 4) if tiny else (10_000, 1000)

    def flux(left, right):
        return 0.25 * (left * left + right * right) - 0.5 * max(abs(left), abs(right)) * (right - left)

    on_gpu, on_cpu = cuda.jit(flux, device=True), serial(flux)

    @cuda.jit
    def kernel(old, ratio, new):
        i = cuda.grid(1)
        if i < old.size:
            left, here, right = old[(i - 1) % old.size], old[i], old[(i + 1) % old.size]
            new[i] = here - ratio * (on_gpu(here, right) - on_gpu(left, here))

    def gpu(ratio, new, old):
        for _ in range(steps):
            kernel[cover(n, 256)](old, ratio, new)
            old, new = new, old

    @parallel
    def step(old, ratio, new):
        last = old.size - 1
        for i in prange(last - 1):
            left, here, right = old[i], old[i + 1], old[i + 2]
            new[i + 1] = here - ratio * (on_cpu(here, right) - on_cpu(left, here))
        seam = on_cpu(old[last], old[0])
        new[0] = old[0] - ratio * (on_cpu(old[0], old[1]) - seam)
        new[last] = old[last] - ratio * (seam - on_cpu(old[last - 1], old[last]))

    @serial
    def cpu(ratio, new, old):
        for _ in range(steps):
            step(old, ratio, new)
            old, new = new, old

    return Case(gpu, cpu, (0.4, np.zeros(n)), (0.5 + np.sin(np.arange(n) * (20 * np.pi / n)),), 1e-9)


@workload("set3")
def demosaic(tiny):
    """Bilinear colours from a Bayer mosaic of bytes. A pixel takes one of four branches, by its place in the mosaic."""
    height, width = (14, 38) if tiny else (1500, 2000)

    def colour(raw, y, x):
        here = int32(raw[y, x])
        level, upright = int32(raw[y, x - 1]) + int32(raw[y, x + 1]), int32(raw[y - 1, x]) + int32(raw[y + 1, x])
        if (x + y) % 2 == 1:
            if y % 2 == 0:
                return level // 2, int64(here), upright // 2
            return upright // 2, int64(here), level // 2
        corners = int32(raw[y - 1, x - 1]) + int32(raw[y - 1, x + 1])
        corners += int32(raw[y + 1, x - 1]) + int32(raw[y + 1, x + 1])
        if y % 2 == 0:
            return int64(here), (level + upright) // 4, corners // 4
        return corners // 4, (level + upright) // 4, int64(here)

    on_gpu, on_cpu = cuda.jit(colour, device=True), serial(colour)

    @cuda.jit
    def kernel(raw, rgb):
        x, y = cuda.grid(2)
        if 0 < y < raw.shape[0] - 1 and 0 < x < raw.shape[1] - 1:
            rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2] = on_gpu(raw, y, x)

    @parallel
    def cpu(raw, rgb):
        for y in prange(1, raw.shape[0] - 1):
            for x in range(1, raw.shape[1] - 1):
                rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2] = on_cpu(raw, int64(y), x)

    inputs, outputs = (integers(0, 256, (height, width), uint8),), (np.zeros((height, width, 3), uint8),)
    return Case(kernel[cover((width, height), (32, 8))], cpu, inputs, outputs)


def four_neighbours(tiny, block, dtype):
    """Return the case for a mean of four neighbours, in which `x` is the first index."""
    n = 37 if tiny else 2000

    @cuda.jit
    def kernel(a, out):
        x, y = cuda.grid(2)
        if 0 < x < a.shape[0] - 1 and 0 < y < a.shape[1] - 1:
            out[x, y] = 0.25 * (a[x - 1, y] + a[x + 1, y] + a[x, y - 1] + a[x, y + 1])

    @parallel
    def cpu(a, out):
        for x in prange(1, a.shape[0] - 1):
            for y in range(1, a.shape[1] - 1):
                out[x, y] = 0.25 * (a[x - 1, y] + a[x + 1, y] + a[x, y - 1] + a[x, y + 1])

    return Case(kernel[cover((n, n), block)], cpu, (floats(0, n, n).astype(dtype),), (np.zeros((n, n), dtype),), 1e-6)


@workload("everyday")
def stencil_8x8(tiny):
    """The mean of four neighbours, in small blocks."""
    return four_neighbours(tiny, (8, 8), float32)


@workload("everyday")
def stencil_float64(tiny):
    """The mean of four neighbours, in float64."""
    return four_neighbours(tiny, (32, 8), float64)


@workload("everyday")
def life(tiny):
    """A step of the game of life on a torus, from a flat index."""
    n = 37 if tiny else 2000

    @cuda.jit
    def kernel(cells, out):
        index = cuda.grid(1)
        height, width = cells.shape
        if index < height * width:
            y, x = index // width, index % width
            alive = 0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    alive += cells[(y + dy) % height, (x + dx) % width]
            out[y, x] = alive == 3 or (alive == 4 and cells[y, x] == 1)

    @parallel
    def cpu(cells, out):
        height, width = cells.shape
        for y in prange(height):
            for x in range(width):
                alive = 0
                for dy in range(-1, 2):
                    for dx in range(-1, 2):
                        alive += cells[(np.int64(y) + dy) % height, (x + dx) % width]
                out[y, x] = alive == 3 or (alive == 4 and cells[y, x] == 1)

    return Case(kernel[cover(n * n, 256)], cpu, (integers(0, 2, (n, n), uint8),), (np.zeros((n, n), uint8),))


@workload("set4")
def ising_sweep(tiny):
    """A Metropolis sweep of spins on a torus: a launch for each colour of a checkerboard, with given random numbers."""
    n = 18 if tiny else 2048

    def flip(spins, randoms, chances, y, x):
        ny, nx = spins.shape
        around = spins[(y + 1) % ny, x] + spins[(y - 1) % ny, x] + spins[y, (x + 1) % nx] + spins[y, (x - 1) % nx]
        if randoms[y, x] < chances[around * spins[y, x] // 2 + 2]:
            spins[y, x] = -spins[y, x]

    on_gpu, on_cpu = cuda.jit(flip, device=True), inlined(flip)
    table = np.exp(-0.88 * np.arange(-4, 5, 2)).astype(float32)

    @cuda.jit
    def kernel(randoms, colour, spins):
        x, y = cuda.grid(2)
        if y < spins.shape[0] and x < spins.shape[1] and (x + y) % 2 == colour:
            on_gpu(spins, randoms, cuda.const.array_like(table), y, x)

    def gpu(randoms, spins):
        for colour in range(2):
            kernel[cover((n, n), (32, 8))](randoms, colour, spins)

    @parallel
    def cpu(randoms, spins):
        for colour in range(2):
            for y in prange(spins.shape[0]):
                for x in range((y + colour) % 2, spins.shape[1], 2):
                    on_cpu(spins, randoms, table, np.int64(y), x)

    return Case(gpu, cpu, (floats(0, n, n),), (2 * integers(1, 2, (n, n), np.int8) - 1,))


@workload("set4")
def label_regions(tiny):
    """Rounds of labelling the connected parts of a mask: each pixel takes the least label around it."""
    n, rounds = (21, 2) if tiny else (1200, 4)

    def least(mask, old, y, x):
        label = old[y, x]
        if mask[y, x]:
            if x > 0 and mask[y, x - 1]:
                label = min(label, old[y, x - 1])
            if x + 1 < mask.shape[1] and mask[y, x + 1]:
                label = min(label, old[y, x + 1])
            if y > 0 and mask[y - 1, x]:
                label = min(label, old[y - 1, x])
            if y + 1 < mask.shape[0] and mask[y + 1, x]:
                label = min(label, old[y + 1, x])
        return label

    on_gpu, on_cpu = cuda.jit(least, device=True), inlined(least)

    @cuda.jit
    def kernel(mask, old, new):
        x, y = cuda.grid(2)
        if y < mask.shape[0] and x < mask.shape[1]:
            new[y, x] = on_gpu(mask, old, y, x)

    @parallel
    def sweep(mask, old, new):
        for y in prange(mask.shape[0]):
            for x in range(mask.shape[1]):
                new[y, x] = on_cpu(mask, old, np.int64(y), x)

    def stepping(step):
        def run(mask, old, new):
            for _ in range(rounds):
                step(mask, old, new)
                old, new = new, old

        return run

    y, x = np.indices((n, n))
    mask = np.sin(x / 9) * np.cos(y / 7) + floats(0, n, n) / 4 > 0.1
    labels = np.arange(n * n, dtype=int32).reshape(n, n)
    return Case(stepping(kernel[cover((n, n), (16, 16))]), stepping(sweep), (mask,), (labels, np.zeros_like(labels)))


@workload("set5")
def bilateral_filter(tiny):
    """Smoothing that keeps edges: a neighbour's weight falls with its distance and with its difference in value."""
    height, width = (13, 37) if tiny else (200, 300)

    def smooth(image, gaussian, radius, sharpness, y, x):
        ny, nx = image.shape
        centre, total, weights = image[y, x], float32(0.0), float32(0.0)
        for i in range(-radius, radius + 1):
            for j in range(-radius, radius + 1):
                value = image[min(max(y + i, 0), ny - 1), min(max(x + j, 0), nx - 1)]
                weight = gaussian[i + radius] * gaussian[j + radius] * math.exp(-sharpness * (value - centre) ** 2)
                total += weight * value
                weights += weight
        return total / weights

    on_gpu, on_cpu = cuda.jit(smooth, device=True), inlined(smooth)

    @cuda.jit
    def kernel(image, gaussian, radius, sharpness, out):
        x = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        y = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        if x >= image.shape[1] or y >= image.shape[0]:
            return
        out[y, x] = on_gpu(image, gaussian, radius, sharpness, y, x)

    @parallel
    def cpu(image, gaussian, radius, sharpness, out):
        for y in prange(image.shape[0]):
            for x in range(image.shape[1]):
                out[y, x] = on_cpu(image, gaussian, radius, sharpness, int64(y), x)

    inputs = floats(0, height, width), np.exp(-(np.arange(-2, 3, dtype=float32) ** 2) / 4), 2, float32(8)
    return Case(kernel[cover((width, height), (16, 16))], cpu, inputs, (np.zeros((height, width), float32),), 1e-5)


@workload("set5")
def terrain_slope(tiny):
    """The slope of a terrain in degrees, by Horn's method. A device function takes a 3 x 3 slice round the cell."""
    height, width = (13, 37) if tiny else (700, 900)

    @cuda.jit(device=True)
    def slope(window, cell_x, cell_y):
        east = window[0, 2] + 2 * window[1, 2] + window[2, 2] - (window[0, 0] + 2 * window[1, 0] + window[2, 0])
        south = window[2, 0] + 2 * window[2, 1] + window[2, 2] - (window[0, 0] + 2 * window[0, 1] + window[0, 2])
        return math.atan(math.sqrt((east / (8 * cell_x)) ** 2 + (south / (8 * cell_y)) ** 2)) * 57.29578

    @cuda.jit
    def kernel(terrain, cell_x, cell_y, out):
        i, j = cuda.grid(2)
        if i >= 1 and i + 1 < out.shape[0] and j >= 1 and j + 1 < out.shape[1]:
            out[i, j] = slope(terrain[i - 1 : i + 2, j - 1 : j + 2], cell_x, cell_y)

    @parallel
    def cpu(terrain, cell_x, cell_y, out):
        for i in prange(1, out.shape[0] - 1):
            above, level, below = terrain[i - 1], terrain[i], terrain[i + 1]
            for j in range(out.shape[1] - 2):
                east = above[j + 2] + 2 * level[j + 2] + below[j + 2] - (above[j] + 2 * level[j] + below[j])
                south = below[j] + 2 * below[j + 1] + below[j + 2] - (above[j] + 2 * above[j + 1] + above[j + 2])
                rise = math.sqrt((east / (8 * cell_x)) ** 2 + (south / (8 * cell_y)) ** 2)
                out[i, j + 1] = math.atan(rise) * 57.29578

    y, x = np.indices((height, width), float32)
    inputs = 200 * np.sin(x / 23) * np.cos(y / 17) + 5 * floats(0, height, width), 30.0, 25.0
    return Case(kernel[cover((height, width), (24, 24))], cpu, inputs, (np.zeros((height, width), float32),), 1e-4)


@workload("set6")
def seismic_wave(tiny):
    """Steps of the acoustic wave equation in 3-D, of eighth order in space, with a thread to a cell."""
    shape, steps = ((11, 13, 21), 2) if tiny else ((72, 104, 136), 6)
    radius, coefficients = 4, np.array([-205 / 24, 8 / 5, -1 / 5, 8 / 315, -1 / 560], float32)

    @cuda.jit
    def kernel(velocity, now, other):
        c = cuda.const.array_like(coefficients)
        x, y, z = cuda.grid(3)
        nz, ny, nx = now.shape
        if x < radius or y < radius or z < radius or x >= nx - radius or y >= ny - radius or z >= nz - radius:
            return
        laplacian = c[0] * now[z, y, x]
        for r in range(1, radius + 1):
            level = now[z, y, x - r] + now[z, y, x + r] + now[z, y - r, x] + now[z, y + r, x]
            laplacian += c[r] * (level + now[z - r, y, x] + now[z + r, y, x])
        other[z, y, x] = float32(2) * now[z, y, x] - other[z, y, x] + velocity[z, y, x] * laplacian

    @parallel
    def sweep(velocity, now, other):
        nz, ny, nx = now.shape
        for plane in prange(nz - 2 * radius):
            z, laplacian = int64(plane) + radius, np.empty(nx - 2 * radius, float32)
            for y in range(radius, ny - radius):
                here, speed, new = now[z, y, radius:], velocity[z, y, radius:], other[z, y, radius:]
                for x in range(len(laplacian)):
                    laplacian[x] = coefficients[0] * here[x]
                for r in range(1, radius + 1):
                    west, east = now[z, y, radius - r :], now[z, y, radius + r :]
                    north, south = now[z, y - r, radius:], now[z, y + r, radius:]
                    below, above = now[z - r, y, radius:], now[z + r, y, radius:]
                    for x in range(len(laplacian)):
                        around = west[x] + east[x] + north[x] + south[x] + below[x] + above[x]
                        laplacian[x] += coefficients[r] * around
                for x in range(len(laplacian)):
                    new[x] = float32(2) * here[x] - new[x] + speed[x] * laplacian[x]

    def stepping(step):
        def run(velocity, now, other):
            for _ in range(steps):
                step(velocity, now, other)
                now, other = other, now

        return run

    gpu, wave = stepping(kernel[cover(shape[::-1], (8, 8, 8))]), floats(0, *shape) - 0.5
    return Case(gpu, stepping(sweep), (0.05 + floats(1, *shape) / 20,), (wave, wave.copy()), 1e-4)


@workload("set6")
def gray_scott(tiny):
    """Reaction and diffusion of two chemicals in float64, in flat arrays, by grid-stride loops in two dimensions."""
    n, steps, grid = (37, 2, (2, 1)) if tiny else (400, 30, (4, 8))

    def react(u, v, around_u, around_v, feed, kill):
        reaction = u * v * v
        new_u = u + 0.16 * (around_u - 4 * u) - reaction + feed * (1 - u)
        return new_u, v + 0.08 * (around_v - 4 * v) + reaction - (feed + kill) * v

    on_gpu, on_cpu = cuda.jit(react, device=True), serial(react)

    @cuda.jit
    def kernel(width, feed, kill, u, v, new_u, new_v):
        start_x, start_y = cuda.grid(2)
        stride_x, stride_y = cuda.gridsize(2)
        for y in range(start_y + 1, u.size // width - 1, stride_y):
            for x in range(start_x + 1, width - 1, stride_x):
                i = y * width + x
                around_u = u[i - 1] + u[i + 1] + u[i - width] + u[i + width]
                around_v = v[i - 1] + v[i + 1] + v[i - width] + v[i + width]
                new_u[i], new_v[i] = on_gpu(u[i], v[i], around_u, around_v, feed, kill)

    @parallel
    def sweep(width, feed, kill, flat_u, flat_v, flat_new_u, flat_new_v):
        u, v = flat_u.reshape(-1, width), flat_v.reshape(-1, width)
        for y in prange(len(u) - 2):
            new_u, new_v = flat_new_u[(y + 1) * width :], flat_new_v[(y + 1) * width :]
            for x in range(width - 2):
                around_u = u[y + 1, x] + u[y + 1, x + 2] + u[y, x + 1] + u[y + 2, x + 1]
                around_v = v[y + 1, x] + v[y + 1, x + 2] + v[y, x + 1] + v[y + 2, x + 1]
                new_u[x + 1], new_v[x + 1] = on_cpu(u[y + 1, x + 1], v[y + 1, x + 1], around_u, around_v, feed, kill)

    def stepping(step):
        def run(u, v, new_u, new_v):
            for _ in range(steps):
                step(n, 0.035, 0.06, u, v, new_u, new_v)
                u, v, new_u, new_v = new_u, new_v, u, v

        return run

    u, v = 1 - floats(0, n * n).astype(float64) / 2, floats(1, n * n).astype(float64) / 4
    return Case(stepping(kernel[grid, (32, 8)]), stepping(sweep), (), (u, v, u.copy(), v.copy()), 1e-10)
