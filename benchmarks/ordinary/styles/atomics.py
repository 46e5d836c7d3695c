"""Histograms, slots, scatters and lists that threads fill with atomics."""

import math

import numpy as np
from lanewise import cuda
from numba import get_num_threads, prange
from numpy import complex64, float32, float64, int16, int32, int64, uint8

from ..cases import Case, cover, floats, integers, parallel, workload


@workload("styles")
def colour_histogram_private(tiny):
    """A histogram of each channel, private to the block, with a 2-D grid-stride loop."""
    shape, grid = ((40, 50, 3), (2, 2)) if tiny else ((1080, 1920, 3), (8, 8))

    @cuda.jit
    def kernel(img, hist):
        local = cuda.shared.array((3, 256), int32)
        t = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
        for c in range(3):
            local[c, t] = 0
        cuda.syncthreads()
        x0, y0 = cuda.grid(2)
        sx, sy = cuda.gridsize(2)
        for y in range(y0, img.shape[0], sy):
            for x in range(x0, img.shape[1], sx):
                for c in range(img.shape[2]):
                    cuda.atomic.add(local, (c, img[y, x, c]), 1)
        cuda.syncthreads()
        for c in range(3):
            cuda.atomic.add(hist, (c, t), local[c, t])

    @parallel
    def cpu(img, hist):
        parts = np.zeros((16, 3, 256), int32)
        for p in prange(16):
            for y in range(p, img.shape[0], 16):
                for x in range(img.shape[1]):
                    for c in range(3):
                        parts[p, c, img[y, x, c]] += 1
        for p in range(16):
            hist += parts[p]

    return Case(kernel[grid, (16, 16)], cpu, (integers(0, 256, shape, uint8),), (np.zeros((3, 256), int32),))


@workload("styles")
def cell_list_slots(tiny):
    """Each particle takes the next slot of its cell."""
    n, side = (500, 3) if tiny else (500_000, 30)

    @cuda.jit
    def kernel(pos, side, counts, cells):
        i = cuda.grid(1)
        if i >= pos.shape[0]:
            return
        cell = 0
        for d in range(pos.shape[1]):
            cell = cell * side + int(math.floor(pos[i, d] * side)) % side  # noqa: RUF046
        slot = cuda.atomic.add(counts, cell, 1)
        if slot < cells.shape[1]:
            cells[cell, slot] = i

    @parallel
    def cpu(pos, side, counts, cells):
        n, parts = len(pos), get_num_threads()
        homes, slots = np.empty(n, int32), np.zeros((parts, counts.size), int32)
        for part in prange(parts):
            for i in range(part * n // parts, (part + 1) * n // parts):
                cell = 0
                for d in range(pos.shape[1]):
                    cell = cell * side + int(math.floor(pos[i, d] * side)) % side  # noqa: RUF046
                homes[i] = cell
                slots[part, cell] += 1
        for part in range(parts):  # turns each part's counts into its first slots
            for c in range(counts.size):
                slots[part, c], counts[c] = counts[c], counts[c] + slots[part, c]
        for part in prange(parts):
            for i in range(part * n // parts, (part + 1) * n // parts):
                home = homes[i]
                slot = slots[part, home]
                slots[part, home] = slot + 1
                if slot < cells.shape[1]:
                    cells[home, slot] = i

    outputs = np.zeros(side**3, int32), np.full((side**3, 48), -1, int32)
    return Case(kernel[cover(n, 64)], cpu, (floats(0, n, 3), side), outputs, canonical=lambda a, b: (a, np.sort(b)))


@workload("styles")
def residual_extremes(tiny):
    """The largest change and the sum of squares, by two atomics from every thread."""
    n = 40 if tiny else 1500

    @cuda.jit
    def kernel(new, old, result):
        i, j = cuda.grid(2)
        if i < new.shape[0] and j < new.shape[1]:
            d = new[i, j] - old[i, j]
            cuda.atomic.max(result, 0, abs(d))
            cuda.atomic.add(result, 1, d**2)

    @parallel
    def cpu(new, old, result):
        most, total = 0.0, 0.0
        for i in prange(new.shape[0]):
            m, s = 0.0, 0.0
            for j in range(new.shape[1]):
                d = new[i, j] - old[i, j]
                m = max(m, abs(d))
                s += d**2
            most = max(most, m)
            total += s
        result[0], result[1] = most, total

    inputs = floats(0, n, n).astype(float), floats(1, n, n).astype(float)
    return Case(kernel[cover((n, n), (16, 16))], cpu, inputs, (np.zeros(2),), 1e-9)


@workload("styles")
def element_assembly(tiny):
    """Each element gathers its nodes into a local array and scatters its forces."""
    m = 12 if tiny else 500
    corner = (np.arange(m)[:, None] * (m + 1) + np.arange(m)).reshape(-1, 1)

    @cuda.jit
    def kernel(conn, ke, u, f):
        e = cuda.grid(1)
        if e < len(conn):
            nodes = conn[e, :]
            ue = cuda.local.array(4, float64)
            for a in range(4):
                ue[a] = u[nodes[a]]
            for a in range(4):
                s = 0
                for b in range(4):
                    s += ke[a, b] * ue[b]
                cuda.atomic.add(f, nodes[a], s)

    @parallel
    def cpu(conn, ke, u, f):
        parts = get_num_threads()
        own = np.zeros((parts, f.size))
        for part in prange(parts):
            ue = np.empty(4)
            for e in range(part * len(conn) // parts, (part + 1) * len(conn) // parts):
                for a in range(4):
                    ue[a] = u[conn[e, a]]
                for a in range(4):
                    s = 0.0
                    for b in range(4):
                        s += ke[a, b] * ue[b]
                    own[part, conn[e, a]] += s
        for part in range(parts):
            f += own[part]

    conn = corner + np.array([0, 1, m + 2, m + 1])
    inputs = conn, floats(0, 4, 4).astype(float), floats(1, (m + 1) ** 2).astype(float)
    return Case(kernel[cover(m * m, 96)], cpu, inputs, (np.zeros((m + 1) ** 2),), 1e-12)


@workload("styles")
def visibility_gridding(tiny):
    """A block for each sample, and a thread for each cell of its 7 by 7 footprint."""
    n = 50 if tiny else 60_000

    @cuda.jit
    def kernel(uv, vis, taper, re, im):
        k, dx, dy = cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y
        value = vis[k] * taper[dy, dx]
        cuda.atomic.add(re, (uv[k, 1] + dy, uv[k, 0] + dx), value.real)
        cuda.atomic.add(im, (uv[k, 1] + dy, uv[k, 0] + dx), value.imag)

    @parallel
    def cpu(uv, vis, taper, re, im):
        parts, (height, width) = get_num_threads(), re.shape
        own_re, own_im = np.zeros((parts, height, width), float32), np.zeros((parts, height, width), float32)
        for part in prange(parts):
            for k in range(part * len(vis) // parts, (part + 1) * len(vis) // parts):
                u, v, z = uv[k, 0], uv[k, 1], vis[k]
                for dy in range(taper.shape[0]):
                    for dx in range(taper.shape[1]):
                        own_re[part, v + dy, u + dx] += z.real * taper[dy, dx]
                        own_im[part, v + dy, u + dx] += z.imag * taper[dy, dx]
        for part in range(parts):
            re += own_re[part]
            im += own_im[part]

    inputs = integers(0, 249, (n, 2), int16), floats(1, 2 * n).view(complex64), floats(2, 7, 7)
    return Case(kernel[n, (7, 7)], cpu, inputs, (np.zeros((256, 256), float32), np.zeros((256, 256), float32)), 1e-4)


@workload("styles")
def overlapping_pairs(tiny):
    """List the pairs of discs that touch, from the upper triangle of a 2-D grid."""
    n = 300 if tiny else 3000

    @cuda.jit
    def kernel(x, y, r, count, pairs):
        i, j = cuda.grid(2)
        if i >= x.size or j >= x.size or j <= i:
            return
        if (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 < r * r:
            k = cuda.atomic.add(count, 0, 1)
            pairs[k, 0] = i
            pairs[k, 1] = j

    @parallel
    def cpu(x, y, r, count, pairs):
        parts = get_num_threads()
        own, found = np.empty((parts, len(pairs), 2), int32), np.empty(parts, int64)
        for part in prange(parts):
            k = 0
            for i in range(part, x.size, parts):  # the rows get shorter, so the parts take them in turns
                for j in range(i + 1, x.size):
                    if (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 < r * r:
                        own[part, k, 0], own[part, k, 1] = i, j
                        k += 1
            found[part] = k
        for part in range(parts):
            for at in range(found[part]):
                pairs[count[0], 0], pairs[count[0], 1] = own[part, at, 0], own[part, at, 1]
                count[0] += 1

    def in_order(count, pairs):
        return count, np.sort(pairs[:, 0] * n + pairs[:, 1])

    inputs = integers(0, 4096, n).astype(float), integers(1, 4096, n).astype(float), 80.0
    outputs = np.zeros(1, int64), np.zeros((20000, 2), int32)
    return Case(kernel[cover((n, n), (32, 8))], cpu, inputs, outputs, canonical=in_order)
