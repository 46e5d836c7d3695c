"""Kernels whose neighbouring threads take different paths: searches, and walks of graphs and lists."""

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, int32, uint8

from .cases import Case, cover, floats, integers, parallel, per_thread, serial, workload


@workload("classic")
def bfs_frontier(tiny):
    """Breadth-first search of a random graph: a launch for each level, and a flag that the host reads."""
    n = 300 if tiny else 250_000

    @cuda.jit
    def expand(starts, edges, level, grew, depth):
        node = cuda.grid(1)
        if node < depth.size and depth[node] == level:
            for e in range(starts[node], starts[node + 1]):
                other = edges[e]
                if depth[other] < 0:
                    depth[other] = level + 1
                    grew[0] = level + 1

    def gpu(starts, edges, grew, depth):
        level = grew[0] = 0
        while grew[0] == level:
            expand[cover(n, 256)](starts, edges, level, grew, depth)
            level += 1

    @parallel
    def cpu(starts, edges, grew, depth):
        level = grew[0] = 0
        while grew[0] == level:
            for node in prange(depth.size):
                if depth[node] == level:
                    for e in range(starts[node], starts[node + 1]):
                        other = edges[e]
                        if depth[other] < 0:
                            depth[other] = level + 1
                            grew[0] = level + 1
            level += 1

    starts = np.concatenate([[0], np.cumsum(2 + integers(0, 9, n))]).astype(int32)
    depth = np.full(n, -1, int32)
    depth[0] = 0
    return Case(gpu, cpu, (starts, integers(1, n, starts[-1]), np.zeros(1, int32)), (depth,))


@workload("classic")
def edit_distance(tiny):
    """Levenshtein distance of pairs of words of 8 to 31 letters, a pair to a thread."""
    n, longest = 70 if tiny else 25_000, 32

    def distance(a, b, m, n, row):
        for j in range(n + 1):
            row[j] = j
        for i in range(m):
            diagonal, row[0] = row[0], i + 1
            for j in range(n):
                above = row[j + 1]
                row[j + 1] = min(above + 1, row[j] + 1, diagonal + (0 if a[i] == b[j] else 1))
                diagonal = above
        return row[n]

    on_gpu, on_cpu = cuda.jit(distance, device=True), serial(distance)

    @cuda.jit
    def kernel(first, second, lengths, out):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = on_gpu(first[i], second[i], lengths[i, 0], lengths[i, 1], cuda.local.array(longest, int32))

    @parallel
    def cpu(first, second, lengths, out):
        for chunk in prange((out.size + 255) // 256):
            row = np.empty(longest, int32)
            for i in range(chunk * 256, min(chunk * 256 + 256, out.size)):
                out[i] = on_cpu(first[i], second[i], lengths[i, 0], lengths[i, 1], row)

    first, second = (integers(seed, 4, (n, longest), uint8) for seed in (0, 1))
    inputs = first, second, 8 + integers(2, longest - 8, (n, 2))
    return Case(kernel[cover(n, 128)], cpu, inputs, (np.zeros(n, int32),))


@workload("set1")
def random_forest(tiny):
    """Each sample walks down 20 decision trees of uneven depth, and takes the mean of the leaves that it reaches."""
    n, trees, splits, features = (100, 3, 20, 16) if tiny else (12_000, 20, 500, 16)

    def predict(samples, i, children, feature, threshold, value):
        total = float32(0)
        for tree in range(len(children)):
            node = 0
            while children[tree, node] > 0:
                goes_right = samples[i, feature[tree, node]] > threshold[tree, node]
                node = children[tree, node] + (1 if goes_right else 0)
            total += value[tree, node]
        return total / float32(len(children))

    on_gpu, on_cpu = cuda.jit(predict, device=True), serial(predict)

    @cuda.jit
    def kernel(samples, children, feature, threshold, value, out):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = on_gpu(samples, i, children, feature, threshold, value)

    @parallel
    def cpu(samples, children, feature, threshold, value, out):
        for i in prange(out.size):
            out[i] = on_cpu(samples, i, children, feature, threshold, value)

    rng, children = np.random.default_rng(0), np.zeros((trees, 2 * splits + 1), int32)
    for first_child in children:
        leaves = [0]
        for child in range(1, 2 * splits, 2):
            first_child[leaves.pop(rng.integers(len(leaves) // 2 + 1))] = child  # one of the older leaves
            leaves += [child, child + 1]
    forest = children, integers(1, features, children.shape), floats(2, *children.shape), floats(3, *children.shape)
    return Case(kernel[cover(n, 128)], cpu, (floats(4, n, features), *forest), (np.zeros(n, float32),), 1e-5)


@workload("set2")
def hash_join(tiny):
    """The probing half of a join: each key walks a half-full table with open addressing. Half of the keys match."""
    n, bits = (300, 7) if tiny else (1_000_000, 17)
    slots, multiplier, empty = 1 << bits, 2654435761, -1

    def probe(keys, payloads, key):
        slot = ((key * multiplier) & 0xFFFFFFFF) >> (32 - bits)
        while True:
            found = keys[slot]
            if found == key:
                return payloads[slot]
            if found == empty:
                return int32(empty)
            slot = (slot + 1) & (slots - 1)

    on_gpu, on_cpu = cuda.jit(probe, device=True), serial(probe)

    @cuda.jit
    def kernel(keys, payloads, wanted, matches):
        i = cuda.grid(1)
        if i < wanted.size:
            matches[i] = on_gpu(keys, payloads, wanted[i])

    @parallel
    def cpu(keys, payloads, wanted, matches):
        for i in prange(wanted.size):
            matches[i] = on_cpu(keys, payloads, wanted[i])

    known, keys = integers(0, 2**31, slots), np.full(slots, empty, int32)
    for key in known[: slots // 2].tolist():
        slot = (key * multiplier & 0xFFFFFFFF) >> (32 - bits)
        while keys[slot] != empty:
            slot = (slot + 1) % slots
        keys[slot] = key
    inputs = keys, integers(1, 10**6, slots), known[integers(2, slots, n)]
    return Case(kernel[cover(n, 256)], cpu, inputs, (np.zeros(n, int32),))


@workload("set2")
def sph_density(tiny):
    """The density of a fluid of particles. They are sorted by cell, and each searches the 27 cells around it."""
    side = 4 if tiny else 17
    n = 6 * side**3

    def density(positions, starts, i):
        x, y, z = positions[i, 0], positions[i, 1], positions[i, 2]
        total = float32(0)
        for cz in range(max(int(z) - 1, 0), min(int(z) + 2, side)):
            for cy in range(max(int(y) - 1, 0), min(int(y) + 2, side)):
                for cx in range(max(int(x) - 1, 0), min(int(x) + 2, side)):
                    cell = (cz * side + cy) * side + cx
                    for j in range(starts[cell], starts[cell + 1]):
                        dx, dy, dz = x - positions[j, 0], y - positions[j, 1], z - positions[j, 2]
                        closeness = float32(1) - (dx * dx + dy * dy + dz * dz)
                        if closeness > 0:
                            total += closeness * closeness * closeness
        return total

    on_gpu, on_cpu = cuda.jit(density, device=True), serial(density)

    @cuda.jit
    def kernel(positions, starts, out):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = on_gpu(positions, starts, i)

    @parallel
    def cpu(positions, starts, out):
        for i in prange(out.size):
            out[i] = on_cpu(positions, starts, i)

    positions = floats(0, n, 3) * float32(side - 0.001)
    cells = positions.astype(int32) @ [1, side, side * side]
    starts = np.searchsorted(np.sort(cells), np.arange(side**3 + 1)).astype(int32)
    return Case(kernel[cover(n, 128)], cpu, (positions[np.argsort(cells)], starts), (np.zeros(n, float32),), 1e-5)


@workload("set3")
def merge_runs(tiny):
    """A pass of merge sort. A thread finds its place on the merge path by binary search, and then merges 8 keys."""
    pairs, run, each = (3, 64, 8) if tiny else (256, 4096, 8)

    @cuda.jit
    def kernel(keys, merged):
        first = cuda.grid(1) * each
        if first >= keys.size:
            return
        base, diagonal = first // (2 * run) * (2 * run), first % (2 * run)
        a, b = keys[base : base + run], keys[base + run : base + 2 * run]
        low, high = max(diagonal - run, 0), min(diagonal, run)
        while low < high:
            middle = (low + high) // 2
            if a[middle] <= b[diagonal - 1 - middle]:
                low = middle + 1
            else:
                high = middle
        i, j = low, diagonal - low
        for k in range(each):
            if j >= run or (i < run and a[i] <= b[j]):
                merged[first + k] = a[i]
                i += 1
            else:
                merged[first + k] = b[j]
                j += 1

    @parallel
    def cpu(keys, merged):
        for pair in prange(keys.size // (2 * run)):
            base = pair * 2 * run
            a, b, out = keys[base : base + run], keys[base + run : base + 2 * run], merged[base : base + 2 * run]
            i = j = 0
            for k in range(2 * run):
                if j >= run or (i < run and a[i] <= b[j]):
                    out[k] = a[i]
                    i += 1
                else:
                    out[k] = b[j]
                    j += 1

    keys = np.sort(integers(0, 2**30, (2 * pairs, run))).ravel()
    return Case(kernel[cover(keys.size // each, 128)], cpu, (keys,), (np.zeros_like(keys),))


@workload("everyday")
def binary_search(tiny):
    """The place of each value among 4,000 sorted edges."""
    n = 100 if tiny else 2**20

    def body(i, _, edges, values, out):
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) // 2
            if edges[middle] < values[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low

    return per_thread(body, (np.sort(floats(0, 4000)), floats(1, n)), np.zeros(n, int32))


@workload("set4")
def count_triangles(tiny):
    """The triangles at each edge of a graph, by merging the sorted neighbours of its two ends."""
    nodes = 60 if tiny else 12_000

    def body(edge, ends, starts, neighbours, out):
        a, b = ends[edge], neighbours[edge]
        i, j, found = starts[a], starts[b], 0
        while i < starts[a + 1] and j < starts[b + 1]:
            if neighbours[i] < neighbours[j]:
                i += 1
            elif neighbours[i] > neighbours[j]:
                j += 1
            else:
                i, j, found = i + 1, j + 1, found + 1
        out[edge] = found

    sources = integers(0, nodes, 12 * nodes, np.int64)
    pairs = np.unique(sources * nodes + (sources + integers(1, 50, len(sources))) % nodes)
    ends, neighbours = (each.astype(int32) for each in np.divmod(pairs, nodes))
    starts = np.searchsorted(ends, np.arange(nodes + 1)).astype(int32)
    return per_thread(body, (ends, starts, neighbours), np.zeros(len(ends), int32))


@workload("set4")
def collatz_steps(tiny):
    """The length of each number's Collatz sequence, in 64 bits."""

    def body(i, _a, _b, _c, out):
        value, steps = i + 1, 0
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            steps += 1
        out[i] = steps

    return per_thread(body, (), np.zeros(300 if tiny else 100_000, int32))
