"""Kernels whose blocks load a tile of a picture or a signal, most with a halo."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, int64, uint8

from ..cases import Case, cover, floats, integers, parallel, serial, workload


@workload("classic")
def sobel_tiled(tiny):
    """Edge strength of a picture of bytes, through a shared tile with a halo."""
    height, width = (21, 37) if tiny else (1080, 1920)
    tile = 16
    padded = tile + 2

    @cuda.jit
    def kernel(image, edges):
        near = cuda.shared.array((padded, padded), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = cuda.blockIdx.x * tile, cuda.blockIdx.y * tile
        ny, nx = image.shape
        for k in range(ty * tile + tx, padded * padded, tile * tile):
            row, column = k // padded, k % padded
            near[row, column] = image[min(max(top + row - 1, 0), ny - 1), min(max(left + column - 1, 0), nx - 1)]
        cuda.syncthreads()
        x, y = left + tx, top + ty
        if 0 < x < nx - 1 and 0 < y < ny - 1:
            falling, rising = near[ty + 2, tx + 2] - near[ty, tx], near[ty, tx + 2] - near[ty + 2, tx]
            gx = falling + rising + float32(2) * (near[ty + 1, tx + 2] - near[ty + 1, tx])
            gy = falling - rising + float32(2) * (near[ty + 2, tx + 1] - near[ty, tx + 1])
            edges[y, x] = math.sqrt(gx * gx + gy * gy)

    @parallel
    def cpu(image, edges):
        for y in prange(1, image.shape[0] - 1):
            above, level, below = image[y - 1], image[y], image[y + 1]
            for x in range(1, image.shape[1] - 1):
                falling = float32(below[x + 1]) - float32(above[x - 1])
                rising = float32(above[x + 1]) - float32(below[x - 1])
                gx = falling + rising + float32(2) * (float32(level[x + 1]) - float32(level[x - 1]))
                gy = falling - rising + float32(2) * (float32(below[x]) - float32(above[x]))
                edges[y, x] = math.sqrt(gx * gx + gy * gy)

    inputs, outputs = (integers(0, 256, (height, width), uint8),), (np.zeros((height, width), float32),)
    return Case(kernel[cover((width, height), (tile, tile))], cpu, inputs, outputs, 1e-5)


@workload("set1")
def fir_filter(tiny):
    """A filter of 33 taps on a long signal, through a shared window with a halo at each end."""
    n, block, radius = 700 if tiny else 1_000_000, 256, 16
    padded = block + 2 * radius

    @cuda.jit
    def kernel(signal, taps, out):
        window = cuda.shared.array(padded, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        window[t + radius] = signal[i] if i < signal.size else float32(0)
        if t < radius:
            window[t] = signal[i - radius] if i >= radius else float32(0)
            window[t + radius + block] = signal[i + block] if i + block < signal.size else float32(0)
        cuda.syncthreads()
        if i < out.size:
            total = float32(0)
            for k in range(2 * radius + 1):
                total += taps[k] * window[t + k]
            out[i] = total

    @parallel
    def cpu(signal, taps, out):
        for i in prange(out.size):
            start, total = int64(i) - radius, float32(0)
            if start >= 0 and start + 2 * radius < signal.size:
                window = signal[start:]
                for k in range(2 * radius + 1):
                    total += taps[k] * window[k]
            else:
                for k in range(max(-start, 0), min(2 * radius + 1, signal.size - start)):
                    total += taps[k] * signal[start + k]
            out[i] = total

    inputs = floats(0, n) - 0.5, np.hamming(2 * radius + 1).astype(float32)
    return Case(kernel[cover(n, block)], cpu, inputs, (np.zeros(n, float32),), 1e-5)


@workload("set2")
def median_tiled(tiny):
    """The 3 x 3 median of a picture of bytes. Each thread loads one pixel, and those on the block's rim only load."""
    height, width = (21, 67) if tiny else (3000, 4000)
    across, down = 32, 16

    def finder(jit):
        @jit
        def middle(a, b, c):
            return max(min(a, b), min(max(a, b), c))

        @jit
        def median(a, b, c, d, e, f, g, h, i):
            low, high = max(min(a, b, c), min(d, e, f), min(g, h, i)), min(max(a, b, c), max(d, e, f), max(g, h, i))
            return middle(low, middle(middle(a, b, c), middle(d, e, f), middle(g, h, i)), high)

        return median

    on_gpu, on_cpu = finder(cuda.jit(device=True)), finder(serial)

    @cuda.jit
    def kernel(image, out):
        tile = cuda.shared.array((down, across), uint8)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        x, y = cuda.blockIdx.x * (across - 2) + tx, cuda.blockIdx.y * (down - 2) + ty
        ny, nx = image.shape
        if x < nx and y < ny:
            tile[ty, tx] = image[y, x]
        cuda.syncthreads()
        if 0 < tx < across - 1 and 0 < ty < down - 1 and x < nx - 1 and y < ny - 1:
            a, b, c = tile[ty - 1, tx - 1], tile[ty - 1, tx], tile[ty - 1, tx + 1]
            d, e, f = tile[ty, tx - 1], tile[ty, tx], tile[ty, tx + 1]
            g, h, i = tile[ty + 1, tx - 1], tile[ty + 1, tx], tile[ty + 1, tx + 1]
            out[y, x] = on_gpu(a, b, c, d, e, f, g, h, i)

    @parallel
    def cpu(image, out):
        for y in prange(1, image.shape[0] - 1):
            for x in range(1, image.shape[1] - 1):
                a, b, c = image[y - 1, x - 1], image[y - 1, x], image[y - 1, x + 1]
                d, e, f = image[y, x - 1], image[y, x], image[y, x + 1]
                g, h, i = image[y + 1, x - 1], image[y + 1, x], image[y + 1, x + 1]
                out[y, x] = on_cpu(a, b, c, d, e, f, g, h, i)

    grid, _ = cover((width - 2, height - 2), (across - 2, down - 2))
    inputs, outputs = (integers(0, 256, (height, width), uint8),), (np.zeros((height, width), uint8),)
    return Case(kernel[grid, (across, down)], cpu, inputs, outputs)


@workload("set4")
def cosine_blocks(tiny):
    """The cosine transform of each 8 x 8 block of a picture, as two small matrix products in shared memory."""
    height, width = (16, 24) if tiny else (1080, 1920)

    @cuda.jit
    def kernel(image, basis, out):
        pixels, half = cuda.shared.array((8, 8), float32), cuda.shared.array((8, 8), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        x, y = cuda.grid(2)
        pixels[ty, tx] = image[y, x]
        cuda.syncthreads()
        total = float32(0)
        for k in range(8):
            total += basis[ty, k] * pixels[k, tx]
        half[ty, tx] = total
        cuda.syncthreads()
        total = float32(0)
        for k in range(8):
            total += half[ty, k] * basis[tx, k]
        out[y, x] = total

    @parallel
    def cpu(image, basis, out):
        for row in prange(image.shape[0] // 8):
            half, top = np.empty((8, 8), float32), 8 * int64(row)
            for left in range(0, image.shape[1], 8):
                for i in range(8):
                    for j in range(8):
                        total = float32(0)
                        for k in range(8):
                            total += basis[i, k] * image[top + k, left + j]
                        half[i, j] = total
                for i in range(8):
                    for j in range(8):
                        total = float32(0)
                        for k in range(8):
                            total += half[i, k] * basis[j, k]
                        out[top + i, left + j] = total

    basis = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8).astype(float32) / 2
    inputs, outputs = (floats(0, height, width), basis), (np.zeros((height, width), float32),)
    return Case(kernel[(width // 8, height // 8), (8, 8)], cpu, inputs, outputs, 1e-4)


@workload("set5")
def hotspot(tiny):
    """The temperature of a chip. A launch takes two steps in a shared tile, whose valid part shrinks at each."""
    n, launches = (37, 2) if tiny else (512, 12)
    tile, depth = 16, 2

    def advance(here, north, south, west, east, power):
        return here + 0.3 * (power + (north + south - 2.0 * here) * 0.4 + (west + east - 2.0 * here) * 0.35)

    on_gpu, on_cpu = cuda.jit(advance, device=True), serial(advance)

    @cuda.jit
    def kernel(power, steps, old, new):
        heat = cuda.shared.array((tile, tile), float32)
        watts = cuda.shared.array((tile, tile), float32)
        result = cuda.shared.array((tile, tile), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        rows, columns = old.shape
        y = cuda.blockIdx.y * (tile - 2 * steps) - steps + ty
        x = cuda.blockIdx.x * (tile - 2 * steps) - steps + tx
        inside = 0 <= y < rows and 0 <= x < columns
        if inside:
            heat[ty, tx], watts[ty, tx] = old[y, x], power[y, x]
        cuda.syncthreads()
        north, south = ty - 1 if y > 0 else ty, ty + 1 if y < rows - 1 else ty
        west, east = tx - 1 if x > 0 else tx, tx + 1 if x < columns - 1 else tx
        computed = False
        for i in range(steps):
            computed = inside and i < tx < tile - 1 - i and i < ty < tile - 1 - i
            if computed:
                result[ty, tx] = on_gpu(
                    heat[ty, tx], heat[north, tx], heat[south, tx], heat[ty, west], heat[ty, east], watts[ty, tx]
                )
            cuda.syncthreads()
            if i == steps - 1:
                break
            if computed:
                heat[ty, tx] = result[ty, tx]
            cuda.syncthreads()
        if computed:
            new[y, x] = result[ty, tx]

    def gpu(power, new, old):
        grid, _ = cover((n, n), (tile - 2 * depth,) * 2)
        for _ in range(launches):
            kernel[grid, (tile, tile)](power, depth, old, new)
            old, new = new, old

    @parallel
    def sweep(power, old, new):
        rows, columns = old.shape
        for y in prange(rows):
            above, row, below = old[max(int64(y) - 1, 0)], old[y], old[min(int64(y) + 1, rows - 1)]
            out, watts = new[y], power[y]
            out[0] = on_cpu(row[0], above[0], below[0], row[0], row[1], watts[0])
            for x in range(columns - 2):
                out[x + 1] = on_cpu(row[x + 1], above[x + 1], below[x + 1], row[x], row[x + 2], watts[x + 1])
            out[-1] = on_cpu(row[-1], above[-1], below[-1], row[-2], row[-1], watts[-1])

    def cpu(power, new, old):
        for _ in range(launches * depth):
            sweep(power, old, new)
            old, new = new, old

    return Case(gpu, cpu, (floats(0, n, n), np.zeros((n, n), float32)), (320 + 20 * floats(1, n, n),), 1e-6)


@workload("set6")
def separable_blur(tiny):
    """A blur of 17 taps along the rows and then the columns. A thread loads 8 pixels and 2 of the halo, and makes 8."""
    height, width = (64, 128) if tiny else (1024, 1536)
    radius, each = 8, 8
    row_length, column_length = (each + 2) * 16, (each + 2) * 8 + 1
    weights = (np.hanning(2 * radius + 3)[1:-1] / (radius + 1)).astype(float32)

    @cuda.jit
    def blur_rows(source, out):
        taps = cuda.const.array_like(weights)
        data = cuda.shared.array((4, row_length), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        x, y = (cuda.blockIdx.x * each - 1) * 16 + tx, cuda.blockIdx.y * 4 + ty
        for i in range(1, each + 1):
            data[ty, tx + i * 16] = source[y, x + i * 16]
        data[ty, tx] = source[y, x] if x >= 0 else 0.0
        last = (each + 1) * 16
        data[ty, tx + last] = source[y, x + last] if x + last < source.shape[1] else 0.0
        cuda.syncthreads()
        for i in range(1, each + 1):
            total = float32(0.0)
            for j in range(-radius, radius + 1):
                total += taps[radius + j] * data[ty, tx + i * 16 + j]
            out[y, x + i * 16] = total

    @cuda.jit
    def blur_columns(source, out):
        taps = cuda.const.array_like(weights)
        data = cuda.shared.array((16, column_length), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        x, y = cuda.blockIdx.x * 16 + tx, (cuda.blockIdx.y * each - 1) * 8 + ty
        for i in range(1, each + 1):
            data[tx, ty + i * 8] = source[y + i * 8, x]
        data[tx, ty] = source[y, x] if y >= 0 else 0.0
        last = (each + 1) * 8
        data[tx, ty + last] = source[y + last, x] if y + last < source.shape[0] else 0.0
        cuda.syncthreads()
        for i in range(1, each + 1):
            total = float32(0.0)
            for j in range(-radius, radius + 1):
                total += taps[radius + j] * data[tx, ty + i * 8 + j]
            out[y + i * 8, x] = total

    def gpu(image, between, out):
        blur_rows[(width // (each * 16), height // 4), (16, 4)](image, between)
        blur_columns[(width // 16, height // (each * 8)), (16, 8)](between, out)

    @parallel
    def cpu(image, between, out):
        ny, nx = image.shape
        for y in prange(ny):
            padded = np.zeros(nx + 2 * radius, float32)
            for x in range(nx):
                padded[x + radius] = image[y, x]
            for x in range(nx):
                total = float32(0)
                for k in range(2 * radius + 1):
                    total += weights[k] * padded[x + k]
                between[y, x] = total
        for y in prange(ny):
            row, top = out[y], int64(y) - radius
            row[:] = 0
            for k in range(max(-top, 0), min(2 * radius + 1, ny - top)):
                weight, source = weights[k], between[top + k]
                for x in range(nx):
                    row[x] += weight * source[x]

    inputs = floats(0, height, width), np.zeros((height, width), float32)
    return Case(gpu, cpu, inputs, (np.zeros((height, width), float32),), 1e-5)
