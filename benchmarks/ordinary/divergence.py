"""Kernels whose neighbouring threads take different paths: searches, and walks of graphs and lists."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, int32, int64, uint8

from .cases import Case, cover, floats, inlined, integers, parallel, per_thread, serial, workload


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


@workload("set5")
def ray_march(tiny):
    """Sphere tracing of a floor, a ring and a row of balls, shaded by the gradient of the distance."""
    height, width = (11, 19) if tiny else (99, 176)

    def tracer(jit):
        @jit
        def scene(x, y, z):
            across = x - 2.0 * math.floor(x / 2.0) - 1.0
            balls = math.sqrt(across**2 + y**2 + (z - 6.0) ** 2) - 0.7
            ring = math.sqrt((math.sqrt(x**2 + (y - 0.2) ** 2) - 0.8) ** 2 + (z - 3.5) ** 2) - 0.2
            return min(y + 1.0, balls, ring)

        @jit
        def shade(u, v):
            norm = math.sqrt(u * u + v * v + 1.0)
            dx, dy, dz = u / norm, v / norm, 1.0 / norm
            t = 0.0
            for _ in range(80):
                x, y, z = t * dx, t * dy, t * dz
                d = scene(x, y, z)
                if d < 1e-3:
                    nx, ny, nz = scene(x + 1e-3, y, z) - d, scene(x, y + 1e-3, z) - d, scene(x, y, z + 1e-3) - d
                    return 0.1 + max(0.0, (0.5 * nx + 0.7 * ny - 0.5 * nz) / math.sqrt(nx * nx + ny * ny + nz * nz))
                t += d
                if t > 30.0:
                    break
            return 0.6 - 0.3 * v

        return shade

    on_gpu, on_cpu = tracer(cuda.jit(device=True)), tracer(serial)

    @cuda.jit
    def kernel(image):
        px, py = cuda.grid(2)
        h, w = image.shape
        if px >= w or py >= h:
            return
        image[py, px] = on_gpu((px - w / 2) / h, (h / 2 - py) / h)

    @parallel
    def cpu(image):
        h, w = image.shape
        for py in prange(h):
            for px in range(w):
                image[py, px] = on_cpu((px - w / 2) / h, (h / 2 - py) / h)

    return Case(kernel[cover((width, height), (8, 8))], cpu, (), (np.zeros((height, width), float32),), 1e-5)


@workload("set5")
def nearest_neighbours(tiny):
    """The 8 nearest points to each query, kept in order by insertion. Coordinates are whole, so ties are exact."""
    queries, points = (70, 40) if tiny else (2000, 1000)
    k = 8

    def search(query, known, best, best_at):
        for slot in range(k):
            best[slot], best_at[slot] = math.inf, -1
        for j in range(known.shape[0]):
            distance = float32(0.0)
            for d in range(known.shape[1]):
                difference = query[d] - known[j, d]
                distance += difference * difference
            if distance >= best[k - 1]:
                continue
            slot = k - 1
            while slot > 0 and best[slot - 1] > distance:
                best[slot], best_at[slot] = best[slot - 1], best_at[slot - 1]
                slot -= 1
            best[slot], best_at[slot] = distance, j

    on_gpu, on_cpu = cuda.jit(search, device=True), serial(search)

    @cuda.jit
    def kernel(wanted, known, nearest):
        q = cuda.grid(1)
        if q < wanted.shape[0]:
            best, best_at = cuda.local.array(k, float32), cuda.local.array(k, int32)
            on_gpu(wanted[q], known, best, best_at)
            for slot in range(k):
                nearest[q, slot] = best_at[slot]

    @parallel
    def cpu(wanted, known, nearest):
        for q in prange(len(wanted)):
            on_cpu(wanted[q], known, np.empty(k, float32), nearest[q])

    inputs = integers(0, 1000, (queries, 4)).astype(float32), integers(1, 1000, (points, 4)).astype(float32)
    return Case(kernel[cover(queries, 64)], cpu, inputs, (np.zeros((queries, k), int64),))


@workload("set6")
def n_queens(tiny):
    """Each thread places the first four queens by its index, and counts the ways to finish with a stack of masks."""
    size, placed = 6 if tiny else 12, 4

    def solve(index, n, stack):
        full, columns, left, right = (1 << n) - 1, 0, 0, 0
        for _ in range(placed):
            bit = 1 << (index % n)
            index //= n
            if bit & (columns | left | right):
                return 0
            columns, left, right = columns | bit, (left | bit) << 1, (right | bit) >> 1
        depth, found, free = 0, 0, full & ~(columns | left | right)
        while free != 0 or depth > 0:
            if free == 0:
                depth -= 1
                columns, left, right, free = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
                continue
            bit = free & -free
            free ^= bit
            if columns | bit == full:
                found += 1
            else:
                stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = columns, left, right, free
                depth += 1
                columns, left, right = columns | bit, (left | bit) << 1, (right | bit) >> 1
                free = full & ~(columns | left | right)
        return found

    on_gpu, on_cpu = cuda.jit(solve, device=True), serial(solve)

    @cuda.jit
    def kernel(n, solutions):
        stack = cuda.local.array((16, 4), int32)
        i = cuda.grid(1)
        if i < solutions.size:
            solutions[i] = on_gpu(i, n, stack)

    @parallel
    def cpu(n, solutions):
        for chunk in prange((solutions.size + 255) // 256):
            stack = np.empty((16, 4), int32)
            for i in range(chunk * 256, min(chunk * 256 + 256, solutions.size)):
                solutions[i] = on_cpu(i, n, stack)

    return Case(kernel[cover(size**placed, 96)], cpu, (size,), (np.zeros(size**placed, int64),))


@workload("set6")
def viewshed(tiny):
    """The cells of a terrain that a tower sees. Each walks Bresenham's line towards it, until a hill is in the way."""
    n = 37 if tiny else 250

    def is_visible(terrain, row, column, tower_row, tower_column, eye):
        rows, columns = abs(tower_row - row), abs(tower_column - column)
        row_step, column_step = 1 if tower_row > row else -1, 1 if tower_column > column else -1
        steps, error, ground = max(rows, columns), columns - rows, terrain[row, column] + 2
        for step in range(1, steps):
            twice = 2 * error
            if twice > -rows:
                error -= rows
                column += column_step
            if twice < columns:
                error += columns
                row += row_step
            if (terrain[row, column] - ground) * steps > (eye - ground) * step:
                return False
        return True

    on_gpu, on_cpu = cuda.jit(is_visible, device=True), inlined(is_visible)

    @cuda.jit
    def kernel(terrain, tower_row, tower_column, eye, visible):
        i, j = cuda.grid(2)
        if i < terrain.shape[0] and j < terrain.shape[1]:
            visible[i, j] = on_gpu(terrain, i, j, tower_row, tower_column, eye)

    @parallel
    def cpu(terrain, tower_row, tower_column, eye, visible):
        for i in prange(terrain.shape[0]):
            for j in range(terrain.shape[1]):
                visible[i, j] = on_cpu(terrain, int64(i), j, tower_row, tower_column, eye)

    y, x = np.indices((n, n)) * (12 / n)
    terrain = (300 + 120 * np.sin(x) * np.cos(1.3 * y) + 40 * np.sin(3.1 * x + 2.3 * y)).astype(np.int16)
    inputs = terrain, n // 2, n // 3, 500
    return Case(kernel[cover((n, n), (16, 16))], cpu, inputs, (np.zeros((n, n), uint8),))
