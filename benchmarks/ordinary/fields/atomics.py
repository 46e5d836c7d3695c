"""Histograms, slots, scatters and lists that threads fill with atomics."""

import math

import numpy as np
from lanewise import cuda
from numba import get_num_threads, prange
from numpy import float32, int32, int64, uint8, uint16, uint32, uint64

from ..cases import Case, cover, floats, inlined, integers, parallel, workload


@workload("set7")
def texture_cooccurrence(tiny):
    """Haralick's matrices: count the pairs of grey levels, of 32, that lie side by side in each of four directions."""
    height, width = (19, 37) if tiny else (1400, 1800)

    @cuda.jit
    def kernel(image, counts):
        x, y = cuda.grid(2)
        if 1 <= x < image.shape[1] - 1 and y < image.shape[0] - 1:
            level = image[y, x] >> 3
            cuda.atomic.add(counts, (0, level, image[y, x + 1] >> 3), 1)
            cuda.atomic.add(counts, (1, level, image[y + 1, x + 1] >> 3), 1)
            cuda.atomic.add(counts, (2, level, image[y + 1, x] >> 3), 1)
            cuda.atomic.add(counts, (3, level, image[y + 1, x - 1] >> 3), 1)

    @parallel
    def cpu(image, counts):
        parts, rows = get_num_threads(), image.shape[0] - 1
        private = np.zeros((parts, 4, 32, 32), int32)
        for part in prange(parts):
            mine = private[part]
            for y in range(part * rows // parts, (part + 1) * rows // parts):
                for x in range(1, image.shape[1] - 1):
                    level = image[y, x] >> 3
                    mine[0, level, image[y, x + 1] >> 3] += 1
                    mine[1, level, image[y + 1, x + 1] >> 3] += 1
                    mine[2, level, image[y + 1, x] >> 3] += 1
                    mine[3, level, image[y + 1, x - 1] >> 3] += 1
        for part in range(parts):
            counts += private[part]

    y, x = np.indices((height, width), sparse=True)
    image = (100 + 90 * np.sin(x / 40) * np.cos(y / 55) + 60 * floats(0, height, width)).astype(uint8)
    return Case(kernel[cover((width, height), (16, 16))], cpu, (image,), (np.zeros((4, 32, 32), int32),))


@workload("set7")
def powder_rings(tiny):
    """The radial profile of an X-ray detector in float64. Each live pixel shares its count between two rings."""
    height, width = (19, 37) if tiny else (1400, 1500)
    rings = int(math.hypot(height, width)) + 2

    @cuda.jit
    def kernel(photons, width, height, cx, cy, sums, areas):
        i = cuda.grid(1)
        if i < width * height and photons[i] >= 0:
            dx, dy = i % width - cx, i // width - cy
            radius = math.sqrt(dx * dx + dy * dy)
            ring = int(radius)
            outer = radius - ring
            cuda.atomic.add(sums, ring, (1.0 - outer) * photons[i])
            cuda.atomic.add(sums, ring + 1, outer * photons[i])
            cuda.atomic.add(areas, ring, 1.0 - outer)
            cuda.atomic.add(areas, ring + 1, outer)

    @parallel
    def cpu(photons, width, height, cx, cy, sums, areas):
        parts = get_num_threads()
        private = np.zeros((parts, 2, sums.size))
        for part in prange(parts):
            my_sums, my_areas = private[part, 0], private[part, 1]
            for y in range(part * height // parts, (part + 1) * height // parts):
                for x in range(width):
                    count = photons[y * width + x]
                    if count >= 0:
                        dx, dy = x - cx, y - cy
                        radius = math.sqrt(dx * dx + dy * dy)
                        ring = int(radius)
                        outer = radius - ring
                        my_sums[ring] += (1.0 - outer) * count
                        my_sums[ring + 1] += outer * count
                        my_areas[ring] += 1.0 - outer
                        my_areas[ring + 1] += outer
        for part in range(parts):
            for ring in range(sums.size):
                sums[ring] += private[part, 0, ring]
                areas[ring] += private[part, 1, ring]

    photons = integers(0, 5000, height * width)
    photons[floats(1, height * width) < 0.01] = -1
    inputs = photons, width, height, 0.47 * width, 0.55 * height
    return Case(kernel[cover(height * width, 256)], cpu, inputs, (np.zeros(rings), np.zeros(rings)), 1e-9)


@workload("set7")
def bloom_insert(tiny):
    """Add 64-bit keys to a Bloom filter: a grid-stride loop mixes each key, and sets four bits by atomic or."""
    n, bits = (500, 1 << 13) if tiny else (1_000_000, 1 << 23)
    probes = 4

    def mix(key):
        key = (key ^ (key >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> uint64(27))) * uint64(0x94D049BB133111EB)
        key ^= key >> uint64(31)
        return int64(key >> uint64(32)), int64(uint32(key)) | 1

    on_gpu, on_cpu = cuda.jit(mix, device=True), inlined(mix)

    @cuda.jit
    def kernel(keys, mask, words):
        i, stride = cuda.grid(1), cuda.gridDim.x * cuda.blockDim.x
        while i < keys.size:
            first, step = on_gpu(keys[i])
            for k in range(probes):
                bit = (first + k * step) & mask
                cuda.atomic.or_(words, bit >> 5, uint32(1 << (bit & 31)))
            i += stride

    @parallel
    def cpu(keys, mask, words):
        parts = get_num_threads()
        private = np.zeros((parts, words.size), uint32)
        for part in prange(parts):
            for i in range(part * keys.size // parts, (part + 1) * keys.size // parts):
                first, step = on_cpu(keys[i])
                for k in range(probes):
                    bit = (first + k * step) & mask
                    private[part, bit >> 5] |= uint32(1 << (bit & 31))
        for i in prange(words.size):
            for part in range(parts):
                words[i] |= private[part, i]

    inputs = integers(0, 2**63, n, uint64), bits - 1
    return Case(kernel[1 if tiny else 160, 256], cpu, inputs, (np.zeros(bits // 32, uint32),))


@workload("set8")
def road_loads(tiny):
    """Each route adds its vehicles to every link along it. A CPU thread has its own table of links."""
    routes, links = (200, 90) if tiny else (200_000, 30_000)

    @cuda.jit
    def kernel(starts, path, vehicles, load):
        route = cuda.grid(1)
        if route < vehicles.size:
            count = vehicles[route]
            for k in range(starts[route], starts[route + 1]):
                cuda.atomic.add(load, path[k], count)

    @parallel
    def spread(starts, path, vehicles, load, parts):
        private = np.zeros((parts, load.size), int32)
        for part in prange(parts):
            for route in range(part * vehicles.size // parts, (part + 1) * vehicles.size // parts):
                count = vehicles[route]
                for k in range(starts[route], starts[route + 1]):
                    private[part, path[k]] += count
        for link in prange(load.size):
            for part in range(parts):
                load[link] += private[part, link]

    def cpu(starts, path, vehicles, load):
        spread(starts, path, vehicles, load, get_num_threads())

    starts = np.concatenate(([0], np.cumsum(10 + integers(0, 50, routes)))).astype(int32)
    path = (links * floats(1, starts[-1]) ** 2).astype(int32) % links
    inputs = starts, path, 1 + integers(2, 40, routes)
    return Case(kernel[cover(routes, 128)], cpu, inputs, (np.zeros(links, int32),))


@workload("set8")
def nucleus_extents(tiny):
    """Each labelled pixel of a micrograph adds to its nucleus's area and brightness, and stretches its box."""
    height, width = (50, 70) if tiny else (2048, 2048)
    pitch = 32

    @cuda.jit
    def kernel(labels, stain, area, brightness, low, high):
        x, y = cuda.grid(2)
        if y < labels.shape[0] and x < labels.shape[1]:
            label = labels[y, x]
            if label > 0:
                cuda.atomic.add(area, label, 1)
                cuda.atomic.add(brightness, label, int32(stain[y, x]))
                cuda.atomic.min(low, (label, 0), y)
                cuda.atomic.min(low, (label, 1), x)
                cuda.atomic.max(high, (label, 0), y)
                cuda.atomic.max(high, (label, 1), x)

    @parallel
    def survey(labels, stain, area, brightness, low, high, parts):
        rows, columns = labels.shape
        private = np.zeros((parts, area.size, 6), int32)
        for part in prange(parts):
            own = private[part]
            for label in range(area.size):
                own[label, 2], own[label, 3] = low[label, 0], low[label, 1]
            for y in range(part * rows // parts, (part + 1) * rows // parts):
                for x in range(columns):
                    label = labels[y, x]
                    if label > 0:
                        own[label, 0] += 1
                        own[label, 1] += stain[y, x]
                        own[label, 2], own[label, 3] = min(own[label, 2], y), min(own[label, 3], x)
                        own[label, 4], own[label, 5] = max(own[label, 4], y), max(own[label, 5], x)
        for label in prange(area.size):
            for part in range(parts):
                area[label] += private[part, label, 0]
                brightness[label] += private[part, label, 1]
                for axis in range(2):
                    low[label, axis] = min(low[label, axis], private[part, label, 2 + axis])
                    high[label, axis] = max(high[label, axis], private[part, label, 4 + axis])

    def cpu(*arrays):
        survey(*arrays, get_num_threads())

    y, x = np.indices((height, width))
    cell = 1 + y // pitch * math.ceil(width / pitch) + x // pitch
    count = int(cell.max()) + 1
    inside = np.hypot(y % pitch - 15.5, x % pitch - 15.5) < 6 + 9 * floats(0, count)[cell]
    inputs = (cell * inside).astype(int32), integers(1, 4096, (height, width), uint16)
    boxes = np.full((count, 2), max(height, width), int32), np.zeros((count, 2), int32)
    outputs = np.zeros(count, int32), np.zeros(count, int32), *boxes
    return Case(kernel[cover((width, height), (16, 16))], cpu, inputs, outputs)


@workload("set8")
def calorimeter_deposits(tiny):
    """Each hit adds its float32 energy to a cell, and to its layer's total, which the block keeps in shared memory."""
    n, blocks = (900, 2) if tiny else (1_000_000, 240)
    layers, side, threshold = 24, 48, float32(0.05)

    @cuda.jit
    def kernel(x, y, z, energy, n, cells, profile):
        totals = cuda.shared.array(layers, float32)
        t = cuda.threadIdx.x
        if t < layers:
            totals[t] = 0
        cuda.syncthreads()
        i = cuda.grid(1)
        while i < n:
            e = energy[i]
            column, row, layer = int(math.floor(x[i])), int(math.floor(y[i])), int(math.floor(z[i]))  # noqa: RUF046
            if e > threshold and 0 <= column < side and 0 <= row < side and 0 <= layer < layers:
                cuda.atomic.add(cells, (layer * side + row) * side + column, e)
                cuda.atomic.add(totals, layer, e)
            i += cuda.gridsize(1)
        cuda.syncthreads()
        if t < layers:
            cuda.atomic.add(profile, t, totals[t])

    @parallel
    def deposit(x, y, z, energy, n, cells, profile, parts):
        private, totals = np.zeros((parts, cells.size), float32), np.zeros((parts, layers), float32)
        for part in prange(parts):
            own = np.zeros(layers, float32)
            for i in range(part * n // parts, (part + 1) * n // parts):
                e = energy[i]
                column, row, layer = int(math.floor(x[i])), int(math.floor(y[i])), int(math.floor(z[i]))  # noqa: RUF046
                if e > threshold and 0 <= column < side and 0 <= row < side and 0 <= layer < layers:
                    private[part, (layer * side + row) * side + column] += e
                    own[layer] += e
            totals[part] = own
        for cell in prange(cells.size):
            for part in range(parts):
                cells[cell] += private[part, cell]
        for part in range(parts):
            for layer in range(layers):
                profile[layer] += totals[part, layer]

    def cpu(*arguments):
        deposit(*arguments, get_num_threads())

    rng = np.random.default_rng(0)
    x, y = (rng.normal(side / 2, side / 6, n).astype(float32) for _ in range(2))
    inputs = x, y, rng.gamma(3, 3, n).astype(float32), floats(1, n), n
    outputs = np.zeros(layers * side * side, float32), np.zeros(layers, float32)
    return Case(kernel[blocks, 256], cpu, inputs, outputs, 1e-3)
