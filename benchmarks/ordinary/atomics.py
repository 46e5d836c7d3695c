"""Kernels that add to cells which other threads add to as well."""

import math

import numpy as np
from lanewise import cuda, vec
from lanewise.cuda import float32x2, int32x2
from numba import get_num_threads, prange
from numpy import float32, float64, int32, int64, uint8, uint32, uint64

from .cases import Case, cover, floats, inlined, integers, parallel, serial, workload


@workload("classic")
def particles_to_grid(tiny):
    """Cloud-in-cell: each particle adds its charge to four cells. Positions are vectors."""
    n, size = (300, 16) if tiny else (600_000, 200)

    @cuda.jit
    def kernel(positions, charges, grid):
        i = cuda.grid(1)
        if i < len(positions):
            position = float32x2(positions[i])
            cell, high = int32x2(position), vec.fract(position)
            low, charge = 1 - high, charges[i]
            cuda.atomic.add(grid, (cell.y, cell.x), charge * low.y * low.x)
            cuda.atomic.add(grid, (cell.y, cell.x + 1), charge * low.y * high.x)
            cuda.atomic.add(grid, (cell.y + 1, cell.x), charge * high.y * low.x)
            cuda.atomic.add(grid, (cell.y + 1, cell.x + 1), charge * high.y * high.x)

    @parallel
    def cpu(positions, charges, grid):
        parts, one = get_num_threads(), float32(1)
        own = np.zeros((parts, size, size), float32)
        for part in prange(parts):
            for i in range(part * len(charges) // parts, (part + 1) * len(charges) // parts):
                x, y = int(positions[i, 0]), int(positions[i, 1])
                fx, fy, charge = positions[i, 0] - float32(x), positions[i, 1] - float32(y), charges[i]
                own[part, y, x] += charge * (one - fy) * (one - fx)
                own[part, y, x + 1] += charge * (one - fy) * fx
                own[part, y + 1, x] += charge * fy * (one - fx)
                own[part, y + 1, x + 1] += charge * fy * fx
        for part in range(parts):
            grid += own[part]

    inputs = floats(0, n, 2) * float32(size - 1.01), floats(1, n)
    return Case(kernel[cover(n, 256)], cpu, inputs, (np.zeros((size, size), float32),), 1e-5)


@workload("classic")
def radix_digit_count(tiny):
    """The counting pass of a radix sort: each block counts one 4-bit digit of its 1,024 keys, in shared memory."""
    tiles, tile, digits = 3 if tiny else 8000, 1024, 16

    @cuda.jit
    def kernel(keys, shift, counts):
        own = cuda.shared.array(digits, int32)
        t, b = cuda.threadIdx.x, cuda.blockIdx.x
        if t < digits:
            own[t] = 0
        cuda.syncthreads()
        for item in range(4):
            i = b * tile + item * cuda.blockDim.x + t
            if i < keys.size:
                cuda.atomic.add(own, (keys[i] >> shift) & (digits - 1), 1)
        cuda.syncthreads()
        if t < digits:
            counts[t, b] = own[t]

    @parallel
    def cpu(keys, shift, counts):
        for b in prange(counts.shape[1]):
            own = np.zeros(digits, int32)
            for key in keys[b * tile : b * tile + tile]:
                own[(key >> shift) & (digits - 1)] += 1
            for digit in range(digits):
                counts[digit, b] = own[digit]

    inputs = integers(0, 2**32, tiles * tile - 100, uint32), 8
    return Case(kernel[tiles, tile // 4], cpu, inputs, (np.zeros((digits, tiles), int32),))


@workload("set1")
def kmeans_sums(tiny):
    """The update step of k-means: each point adds its 8 coordinates to the sums of its cluster, one of 20."""
    n, dimensions, clusters = 300 if tiny else 800_000, 8, 20

    @cuda.jit
    def kernel(points, labels, sums, counts):
        i = cuda.grid(1)
        if i < len(points):
            cluster = labels[i]
            for d in range(points.shape[1]):
                cuda.atomic.add(sums, (cluster, d), points[i, d])
            cuda.atomic.add(counts, cluster, 1)

    @parallel
    def cpu(points, labels, sums, counts):
        parts = get_num_threads()
        all_sums, all_counts = np.empty((parts, clusters, dimensions), float32), np.empty((parts, clusters), int32)
        for part in prange(parts):
            own_sums, own_counts = np.zeros_like(sums), np.zeros_like(counts)
            for i in range(part * len(points) // parts, (part + 1) * len(points) // parts):
                cluster = labels[i]
                for d in range(points.shape[1]):
                    own_sums[cluster, d] += points[i, d]
                own_counts[cluster] += 1
            all_sums[part], all_counts[part] = own_sums, own_counts
        for part in range(parts):
            sums += all_sums[part]
            counts += all_counts[part]

    inputs = floats(0, n, dimensions), integers(1, clusters, n)
    outputs = np.zeros((clusters, dimensions), float32), np.zeros(clusters, int32)
    return Case(kernel[cover(n, 256)], cpu, inputs, outputs, 1e-4)


@workload("set1")
def pagerank_push(tiny):
    """One round of PageRank with a thread to an edge. The edges are sorted by source, and a few targets are popular."""
    nodes, edges = (50, 700) if tiny else (100_000, 3_000_000)

    @cuda.jit
    def kernel(sources, targets, shares, ranks):
        e = cuda.grid(1)
        if e < sources.size:
            cuda.atomic.add(ranks, targets[e], shares[sources[e]])

    @parallel
    def cpu(sources, targets, shares, ranks):
        parts = get_num_threads()
        own = np.zeros((parts, ranks.size), float32)
        for part in prange(parts):
            for e in range(part * sources.size // parts, (part + 1) * sources.size // parts):
                own[part, targets[e]] += shares[sources[e]]
        for part in range(parts):
            ranks += own[part]

    sources, targets = np.sort(integers(0, nodes, edges)), (floats(1, edges) ** 2 * (nodes - 1)).astype(int32)
    shares = (0.85 * (0.5 + floats(2, nodes)) / np.maximum(np.bincount(sources, minlength=nodes), 1)).astype(float32)
    return Case(kernel[cover(edges, 256)], cpu, (sources, targets, shares), (np.full(nodes, 0.15, float32),), 1e-4)


@workload("set2")
def group_by_sums(tiny):
    """A query with a filter and four float64 sums for each of 6 groups, which each block keeps in shared memory."""
    n, blocks = (1500, 2) if tiny else (3_000_000, 128)
    groups, measures = 6, 4

    @cuda.jit
    def kernel(group, day, quantity, price, discount, last_day, totals):
        own = cuda.shared.array((groups, measures), float64)
        t = cuda.threadIdx.x
        if t < groups * measures:
            own[t // measures, t % measures] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), day.size, cuda.gridsize(1)):
            if day[i] <= last_day:
                g = group[i]
                cuda.atomic.add(own, (g, 0), quantity[i])
                cuda.atomic.add(own, (g, 1), price[i])
                cuda.atomic.add(own, (g, 2), price[i] * (1 - discount[i]))
                cuda.atomic.add(own, (g, 3), 1.0)
        cuda.syncthreads()
        if t < groups * measures:
            cuda.atomic.add(totals, (t // measures, t % measures), own[t // measures, t % measures])

    @parallel
    def cpu(group, day, quantity, price, discount, last_day, totals):
        parts = get_num_threads()
        partial = np.empty((parts, groups, measures))
        for part in prange(parts):
            own = np.zeros((groups, measures))
            for i in range(part * day.size // parts, (part + 1) * day.size // parts):
                if day[i] <= last_day:
                    g = group[i]
                    own[g, 0] += quantity[i]
                    own[g, 1] += price[i]
                    own[g, 2] += price[i] * (1 - discount[i])
                    own[g, 3] += 1.0
            partial[part] = own
        totals += partial.sum(axis=0)

    quantity, price, discount = floats(2, 3, n) * np.array([[50], [100], [0.1]])
    inputs = integers(0, groups, n, uint8), integers(1, 2500, n), quantity, price, discount, 2400
    return Case(kernel[blocks, 256], cpu, inputs, (np.zeros((groups, measures)),), 1e-10)


@workload("set3")
def kmer_counts(tiny):
    """Count the words of 8 bases in reads of DNA. A thread rolls along its read, and starts again after an `N`."""
    count, length, k = (70, 30, 4) if tiny else (40_000, 150, 8)
    mask, unknown = 4**k - 1, ord("N")

    @cuda.jit
    def kernel(reads, counts):
        r = cuda.grid(1)
        if r < len(reads):
            word = run = 0
            for letter in reads[r]:
                run = 0 if letter == unknown else run + 1
                word = ((word << 2) | ((letter >> 1) & 3)) & mask
                if run >= k:
                    cuda.atomic.add(counts, word, 1)

    @parallel
    def cpu(reads, counts):
        parts = get_num_threads()
        own = np.zeros((parts, counts.size), int32)
        for part in prange(parts):
            for r in range(part * len(reads) // parts, (part + 1) * len(reads) // parts):
                word = run = 0
                for letter in reads[r]:
                    run = 0 if letter == unknown else run + 1
                    word = ((word << 2) | ((letter >> 1) & 3)) & mask
                    if run >= k:
                        own[part, word] += 1
        for part in range(parts):
            counts += own[part]

    reads = np.frombuffer(b"ACGT", uint8)[integers(0, 4, (count, length))]
    reads[floats(1, count, length) < 0.005] = unknown
    return Case(kernel[cover(count, 128)], cpu, (reads,), (np.zeros(4**k, int32),))


@workload("set3")
def vertex_normals(tiny):
    """Each triangle of a terrain adds its normal to its three corners, which it shares with its neighbours."""
    side = 12 if tiny else 600

    def normal(vertices, a, b, c):
        ux, uy, uz = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1], vertices[b, 2] - vertices[a, 2]
        vx, vy, vz = vertices[c, 0] - vertices[a, 0], vertices[c, 1] - vertices[a, 1], vertices[c, 2] - vertices[a, 2]
        return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx

    on_gpu, on_cpu = cuda.jit(normal, device=True), serial(normal)

    @cuda.jit
    def kernel(vertices, triangles, normals):
        t = cuda.grid(1)
        if t < len(triangles):
            x, y, z = on_gpu(vertices, triangles[t, 0], triangles[t, 1], triangles[t, 2])
            for corner in range(3):
                vertex = triangles[t, corner]
                cuda.atomic.add(normals, (vertex, 0), x)
                cuda.atomic.add(normals, (vertex, 1), y)
                cuda.atomic.add(normals, (vertex, 2), z)

    @parallel
    def cpu(vertices, triangles, normals):
        parts = get_num_threads()
        own = np.zeros((parts, len(normals), 3), float32)
        for part in prange(parts):
            for t in range(part * len(triangles) // parts, (part + 1) * len(triangles) // parts):
                x, y, z = on_cpu(vertices, triangles[t, 0], triangles[t, 1], triangles[t, 2])
                for corner in range(3):
                    vertex = triangles[t, corner]
                    own[part, vertex, 0] += x
                    own[part, vertex, 1] += y
                    own[part, vertex, 2] += z
        total = normals.reshape(-1)
        for part in range(parts):
            total += own[part].reshape(-1)

    vertices = floats(0, side * side, 3) / 2
    vertices[:, :2] += np.indices((side, side)).reshape(2, -1).T
    squares = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1, 1)
    triangles = (squares + np.array([[0, side, 1], [1, side, side + 1]])).reshape(-1, 3).astype(int32)
    return Case(kernel[cover(len(triangles), 256)], cpu, (vertices, triangles), (np.zeros_like(vertices),), 1e-5)


@workload("hot-cells")
def few_hot_cells(tiny):
    """Each thread adds a weight to one of 8 float32 tallies. The weights are quarters, so every order sums exactly."""
    n, cells = 1000 if tiny else 4_000_000, 8

    @cuda.jit
    def kernel(labels, weights, tallies):
        i = cuda.grid(1)
        if i < weights.size:
            cuda.atomic.add(tallies, labels[i], weights[i])

    @parallel
    def cpu(labels, weights, tallies):
        parts = get_num_threads()
        partial = np.empty((parts, cells), float32)
        for part in prange(parts):
            own = np.zeros(cells, float32)
            for i in range(part * weights.size // parts, (part + 1) * weights.size // parts):
                own[labels[i]] += weights[i]
            partial[part] = own
        tallies += partial.sum(axis=0)

    inputs = integers(0, cells, n), (1 + integers(1, 4, n)).astype(float32) / 4
    return Case(kernel[cover(n, 256)], cpu, inputs, (np.zeros(cells, float32),))


@workload("hot-cells")
def one_hot_cell(tiny):
    """A dot product in which each thread adds its term to one float32. The terms are small whole numbers."""
    n = 1000 if tiny else 4_000_000

    @cuda.jit
    def kernel(x, y, result):
        i = cuda.grid(1)
        if i < x.size:
            cuda.atomic.add(result, 0, x[i] * y[i])

    @parallel
    def cpu(x, y, result):
        total = float32(0)
        for i in prange(x.size):
            total += x[i] * y[i]
        result[0] += total

    x, y = 1 + integers(0, 2, (2, n)).astype(float32)  # the sum stays under 2**24, so every order is exact
    return Case(kernel[cover(n, 256)], cpu, (x, y), (np.zeros(1, float32),))


@workload("set4")
def hough_votes(tiny):
    """Each edge pixel votes for the 180 lines that pass through it. The tables are in fixed point."""
    n, angles = 24 if tiny else 700, 180

    @cuda.jit
    def kernel(edges, cosines, sines, votes):
        x, y = cuda.grid(2)
        if y < edges.shape[0] and x < edges.shape[1] and edges[y, x] > 0:
            for angle in range(len(sines)):
                distance = (x * cosines[angle] + y * sines[angle]) >> 10
                cuda.atomic.add(votes, (angle, distance + n), 1)

    @parallel
    def cpu(edges, cosines, sines, votes):
        ys, xs = np.nonzero(edges)
        for angle in prange(len(sines)):
            for k in range(len(xs)):
                votes[angle, ((xs[k] * cosines[angle] + ys[k] * sines[angle]) >> 10) + n] += 1

    turns = np.arange(angles) * np.pi / angles
    inputs = (floats(0, n, n) < 0.06).astype(uint8), *((1024 * f(turns)).astype(int32) for f in (np.cos, np.sin))
    return Case(kernel[cover((n, n), (16, 16))], cpu, inputs, (np.zeros((angles, 3 * n), int32),))


@workload("set5")
def two_point_correlation(tiny):
    """Histograms of the angles between galaxies and random points: a block to a random set, in shared memory."""
    n, sets = (150, 2) if tiny else (200, 12)
    threads, bins = 128, 20

    def find_bin(edges, dot):
        low, high = 0, bins
        while high > low + 1:
            middle = (low + high) // 2
            if dot >= edges[middle]:
                high = middle
            else:
                low = middle
        return low

    on_gpu, on_cpu = cuda.jit(find_bin, device=True), inlined(find_bin)

    @cuda.jit
    def kernel(galaxies, randoms, edges, histograms):
        tile = cuda.shared.array((threads, 3), float64)
        counts = cuda.shared.array(bins, uint32)
        tid, s = cuda.threadIdx.x, cuda.blockIdx.x
        if tid < bins:
            counts[tid] = 0
        for start in range(0, galaxies.shape[0], threads):
            if start + tid < galaxies.shape[0]:
                for axis in range(3):
                    tile[tid, axis] = galaxies[start + tid, axis]
            cuda.syncthreads()
            for j in range(tid, randoms.shape[1], threads):
                x, y, z = randoms[s, j, 0], randoms[s, j, 1], randoms[s, j, 2]
                for k in range(min(threads, galaxies.shape[0] - start)):
                    dot = x * tile[k, 0] + y * tile[k, 1] + z * tile[k, 2]
                    if edges[bins] <= dot < edges[0]:
                        cuda.atomic.add(counts, on_gpu(edges, dot), 1)
            cuda.syncthreads()
        if tid < bins:
            histograms[s, tid] = counts[tid]

    @parallel
    def cpu(galaxies, randoms, edges, histograms):
        for s in prange(len(randoms)):
            counts = np.zeros(bins, int64)
            for j in range(randoms.shape[1]):
                x, y, z = randoms[s, j, 0], randoms[s, j, 1], randoms[s, j, 2]
                for k in range(len(galaxies)):
                    dot = x * galaxies[k, 0] + y * galaxies[k, 1] + z * galaxies[k, 2]
                    if edges[bins] <= dot < edges[0]:
                        counts[on_cpu(edges, dot)] += 1
            histograms[s] = counts

    points = floats(0, sets + 1, n, 3).astype(float64)
    points /= np.linalg.norm(points, axis=2, keepdims=True)
    inputs = points[0], points[1:], np.cos(np.geomspace(0.002, 1.2, bins + 1))
    return Case(kernel[sets, threads], cpu, inputs, (np.zeros((sets, bins), int64),))


@workload("set5")
def rasterise_points(tiny):
    """A scatter plot of a table: the count of the points in each pixel, and their largest value. Some are NaN."""
    n, height, width = (500, 6, 9) if tiny else (600_000, 300, 400)

    @cuda.jit
    def kernel(xs, ys, values, xmin, xmax, ymin, ymax, counts, largest):
        i = cuda.grid(1)
        if i >= xs.shape[0]:
            return
        x, y = xs[i], ys[i]
        if xmin <= x < xmax and ymin <= y < ymax:
            column = int((x - xmin) * (counts.shape[1] / (xmax - xmin)))
            row = int((y - ymin) * (counts.shape[0] / (ymax - ymin)))
            cuda.atomic.add(counts, (row, column), 1)
            if not math.isnan(values[i]):
                cuda.atomic.max(largest, (row, column), values[i])

    @parallel
    def cpu(xs, ys, values, xmin, xmax, ymin, ymax, counts, largest):
        parts, (ny, nx) = get_num_threads(), counts.shape
        own_counts, own_largest = np.zeros((parts, ny, nx), uint32), np.full((parts, ny, nx), -np.inf)
        x_scale, y_scale = nx / (xmax - xmin), ny / (ymax - ymin)
        for part in prange(parts):
            for i in range(part * xs.size // parts, (part + 1) * xs.size // parts):
                x, y = xs[i], ys[i]
                if xmin <= x < xmax and ymin <= y < ymax:
                    row, column = int((y - ymin) * y_scale), int((x - xmin) * x_scale)
                    own_counts[part, row, column] += 1
                    if values[i] > own_largest[part, row, column]:
                        own_largest[part, row, column] = values[i]
        for row in prange(ny):
            for part in range(parts):
                for column in range(nx):
                    counts[row, column] += own_counts[part, row, column]
                    largest[row, column] = max(largest[row, column], own_largest[part, row, column])

    xs, ys, values = np.random.default_rng(0).normal(size=(3, n))
    values[floats(1, n) < 0.02] = np.nan
    outputs = np.zeros((height, width), uint32), np.full((height, width), -np.inf)
    return Case(kernel[cover(n, 512)], cpu, (xs, ys, values, -3.0, 3.0, -2.5, 2.5), outputs)


@workload("set6")
def bellman_ford(tiny):
    """Shortest paths from one node: a thread to an edge, an atomic minimum, and launches until nothing changes."""
    nodes, edges = (60, 400) if tiny else (30_000, 240_000)
    unreached = 2**30

    @cuda.jit
    def relax(edge_list, changed, distance):
        e = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if e >= edge_list.shape[0]:
            return
        u, v, weight = edge_list[e, 0], edge_list[e, 1], edge_list[e, 2]
        if distance[u] == unreached:
            return
        candidate = distance[u] + weight
        if candidate < distance[v]:
            cuda.atomic.min(distance, v, candidate)
            changed[0] = 1

    def gpu(edge_list, changed, distance):
        changed[0] = 1
        while changed[0]:
            changed[0] = 0
            relax[cover(edges, 1024)](edge_list, changed, distance)

    @parallel
    def cpu(edge_list, changed, distance):
        changed[0] = 1
        while changed[0]:
            changed[0] = 0
            for e in prange(len(edge_list)):  # a store that loses a race is made again in the next round
                u, v, weight = edge_list[e, 0], edge_list[e, 1], edge_list[e, 2]
                if distance[u] + weight < distance[v]:
                    distance[v] = distance[u] + weight
                    changed[0] = 1

    ends = np.sort(integers(0, nodes, edges)), integers(1, nodes, edges)
    distance = np.full(nodes, unreached, int32)
    distance[ends[0][0]] = 0
    return Case(gpu, cpu, (np.stack([*ends, 1 + integers(2, 100, edges)], 1), np.zeros(1, int32)), (distance,))


@workload("set6")
def hash_counts(tiny):
    """Count 64-bit keys in a hash table, whose slots are claimed by compare-and-swap. A CPU thread owns a range."""
    n, distinct, slots = (500, 60, 4096) if tiny else (1_000_000, 50_000, 2**17)
    empty = -1

    def mix(key):
        h = uint64(key) * uint64(0x9E3779B97F4A7C15)
        return int64(h >> uint64(40)) % slots

    on_gpu, on_cpu = cuda.jit(mix, device=True), serial(mix)

    @cuda.jit
    def kernel(keys, table, counts):
        start, stride = cuda.grid(1), cuda.gridsize(1)
        for i in range(start, keys.shape[0], stride):
            key = keys[i]
            slot = on_gpu(key)
            while True:
                previous = cuda.atomic.cas(table, slot, empty, key)
                if previous == empty or previous == key:  # noqa: SIM109
                    cuda.atomic.add(counts, slot, 1)
                    break
                slot = (slot + 1) % slots

    @parallel
    def cpu(keys, table, counts):
        parts = get_num_threads()
        for part in prange(parts):
            low, high = int64(part) * slots // parts, (int64(part) + 1) * slots // parts
            for key in keys:
                slot = on_cpu(key)
                if low <= slot < high:
                    while table[slot] != key and table[slot] != empty:
                        slot = slot + 1 if slot + 1 < high else low
                    table[slot] = key
                    counts[slot] += 1

    def canonical(table, counts):
        order = np.argsort(table)
        return table[order], counts[order]

    keys = integers(0, 2**62, distinct, int64)[(floats(1, n) ** 2 * (distinct - 1)).astype(int32)]
    outputs = np.full(slots, empty, int64), np.zeros(slots, int32)
    return Case(kernel[2 if tiny else 320, 128], cpu, (keys,), outputs, canonical=canonical)
