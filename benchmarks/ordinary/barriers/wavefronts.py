"""Kernels that fill a table by dynamic programming, with a barrier for each row or diagonal."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, int32, int64

from ..cases import Case, floats, integers, parallel, serial, workload


@workload("classic")
def needleman_wunsch(tiny):
    """Sequence alignment: a launch for each diagonal of tiles, and a barrier for each diagonal inside a tile."""
    n = 128 if tiny else 1536
    tile, cpu_tile, gap = 16, 64, 2

    @cuda.jit
    def kernel(similarity, diagonal, first, score):
        cells = cuda.shared.array((tile + 1, tile + 1), int32)
        bonus = cuda.shared.array((tile, tile), int32)
        t = cuda.threadIdx.x
        top, left = (first + cuda.blockIdx.x) * tile, (diagonal - first - cuda.blockIdx.x) * tile
        for row in range(tile):
            bonus[row, t] = similarity[top + row, left + t]
        if t == 0:
            cells[0, 0] = score[top, left]
        cells[0, t + 1] = score[top, left + t + 1]
        cells[t + 1, 0] = score[top + t + 1, left]
        cuda.syncthreads()
        for wave in range(2 * tile - 1):
            row = wave - t
            if 0 <= row < tile:
                skip = max(cells[row, t + 1], cells[row + 1, t]) - gap
                cells[row + 1, t + 1] = max(cells[row, t] + bonus[row, t], skip)
            cuda.syncthreads()
        for row in range(tile):
            score[top + row + 1, left + t + 1] = cells[row + 1, t + 1]

    def gpu(similarity, score):
        tiles = n // tile
        for diagonal in range(2 * tiles - 1):
            first = max(diagonal - tiles + 1, 0)
            kernel[min(diagonal, tiles - 1) - first + 1, tile](similarity, diagonal, first, score)

    @parallel
    def cpu(similarity, score):
        tiles = len(similarity) // cpu_tile
        for diagonal in range(2 * tiles - 1):
            for k in prange(max(diagonal - tiles + 1, 0), min(diagonal, tiles - 1) + 1):
                top, left = np.int64(k) * cpu_tile, (diagonal - np.int64(k)) * cpu_tile
                for i in range(top, top + cpu_tile):
                    for j in range(left, left + cpu_tile):
                        skip = max(score[i, j + 1], score[i + 1, j]) - gap
                        score[i + 1, j + 1] = max(score[i, j] + similarity[i, j], skip)

    score = np.zeros((n + 1, n + 1), int32)
    score[0] = score[:, 0] = -gap * np.arange(n + 1)
    similarity = np.where(integers(0, 4, (n, 1)) == integers(1, 4, n), int32(3), int32(-1))
    return Case(gpu, cpu, (similarity,), (score,))


@workload("set3")
def time_warping(tiny):
    """Dynamic time warping of one query against many series: a block to a series, and a barrier to a diagonal."""
    count, length = 3 if tiny else 400, 128
    far = float32(1e30)

    @cuda.jit
    def kernel(query, series, distances):
        waves = cuda.shared.array((3, length + 1), float32)
        other = cuda.shared.array(length, float32)
        t, b = cuda.threadIdx.x, cuda.blockIdx.x
        mine, other[t] = query[t], series[b, t]
        for k in range(3):
            waves[k, t + 1] = far
        if t < 3:
            waves[t, 0] = far
        cuda.syncthreads()
        for wave in range(2 * length - 1):
            j, now, last, earlier = wave - t, wave % 3, (wave + 2) % 3, (wave + 1) % 3
            if 0 <= j < length:
                best = min(waves[last, t], waves[last, t + 1], waves[earlier, t]) if wave > 0 else float32(0)
                waves[now, t + 1] = best + abs(mine - other[j])
            cuda.syncthreads()
        if t == 0:
            distances[b] = waves[(2 * length - 2) % 3, length]

    @parallel
    def cpu(query, series, distances):
        for b in prange(len(series)):
            row = np.full(length, far, float32)
            for i in range(length):
                diagonal, left = float32(0) if i == 0 else far, far
                for j in range(length):
                    above = row[j]
                    left = min(min(above, diagonal), left) + abs(query[i] - series[b, j])
                    row[j], diagonal = left, above
            distances[b] = row[length - 1]

    inputs = np.cumsum(floats(0, length) - 0.5), np.cumsum(floats(1, count, length) - 0.5, axis=1)
    return Case(kernel[count, length], cpu, inputs, (np.zeros(count, float32),), 1e-5)


@workload("set4")
def binomial_options(tiny):
    """European options on a binomial tree of 255 steps: a block to an option, and two barriers to a step."""
    options, steps = 3 if tiny else 600, 255
    rise, fall = float32(0.502), float32(0.4978)

    @cuda.jit
    def kernel(spots, growth, prices):
        values = cuda.shared.array(steps + 1, float32)
        t = cuda.threadIdx.x
        values[t] = max(spots[cuda.blockIdx.x] * growth[t] - float32(100), float32(0))
        for step in range(steps, 0, -1):
            cuda.syncthreads()
            if t < step:
                value = rise * values[t + 1] + fall * values[t]
            cuda.syncthreads()
            if t < step:
                values[t] = value
        if t == 0:
            prices[cuda.blockIdx.x] = values[0]

    @parallel
    def cpu(spots, growth, prices):
        for option in prange(len(spots)):
            values = np.empty(steps + 1, float32)
            for t in range(steps + 1):
                values[t] = max(spots[option] * growth[t] - float32(100), float32(0))
            for step in range(steps, 0, -1):
                for t in range(step):
                    values[t] = rise * values[t + 1] + fall * values[t]
            prices[option] = values[0]

    inputs = 80 + 40 * floats(0, options), np.exp(0.012 * (2 * np.arange(steps + 1) - steps)).astype(float32)
    return Case(kernel[options, steps + 1], cpu, inputs, (np.zeros(options, float32),), 1e-4)


@workload("set5")
def pathfinder(tiny):
    """The cheapest path down a grid of costs. A launch takes 20 rows, and the blocks overlap by as many columns."""
    rows, columns = (41, 500) if tiny else (81, 100_000)
    threads, depth, chunk = 256, 20, 4096

    @cuda.jit
    def kernel(wall, first_row, steps, old, new):
        previous = cuda.shared.array(threads, int32)
        result = cuda.shared.array(threads, int32)
        tx, width = cuda.threadIdx.x, wall.shape[1]
        x = cuda.blockIdx.x * (threads - 2 * steps) - steps + tx
        valid = x >= 0 and x < width
        if valid:
            previous[tx] = old[x]
        cuda.syncthreads()
        left, right = tx - 1 if x > 0 else tx, tx + 1 if x < width - 1 else tx
        computed = False
        for i in range(steps):
            computed = False
            if valid and i + 1 <= tx <= threads - i - 2:
                computed = True
                result[tx] = min(previous[left], previous[tx], previous[right]) + wall[first_row + i, x]
            cuda.syncthreads()
            if computed:
                previous[tx] = result[tx]
            cuda.syncthreads()
        if computed:
            new[x] = result[tx]

    def gpu(wall, new, old):
        for row in range(1, rows, depth):
            kernel[math.ceil(columns / (threads - 2 * depth)), threads](wall, row, depth, old, new)
            old, new = new, old

    @parallel
    def step(costs, old, new):
        inner = len(costs) - 2
        for piece in prange((inner + chunk - 1) // chunk):
            start = int64(piece) * chunk
            above, cost, out = old[start:], costs[start + 1 :], new[start + 1 :]
            for x in range(min(chunk, inner - start)):
                out[x] = min(above[x], above[x + 1], above[x + 2]) + cost[x]
        new[0], new[-1] = min(old[0], old[1]) + costs[0], min(old[-2], old[-1]) + costs[-1]

    @serial
    def cpu(wall, new, old):
        for row in range(1, len(wall)):
            step(wall[row], old, new)
            old, new = new, old

    wall = integers(0, 10, (rows, columns))
    return Case(gpu, cpu, (wall, np.zeros(columns, int32)), (wall[0].copy(),))
