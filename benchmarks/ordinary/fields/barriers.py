"""Halos, trees and scans in shared memory."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int8, int16, int32, uint8

from ..cases import Case, cover, floats, inlined, integers, parallel, workload

TILE = 16


@workload("set7")
def genotype_distances(tiny):
    """The alleles by which each patient differs from each donor, summed over int8 markers through two shared tiles."""
    patients, donors, markers = (19, 37, 45) if tiny else (250, 300, 1000)

    @cuda.jit
    def kernel(a, b, out):
        tile_a = cuda.shared.array((TILE, TILE + 1), int32)
        tile_b = cuda.shared.array((TILE, TILE + 1), int32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        first_a, first_b = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
        total = 0
        for start in range(0, a.shape[1], TILE):
            inside = start + tx < a.shape[1]
            tile_a[ty, tx] = a[first_a + ty, start + tx] if inside and first_a + ty < a.shape[0] else 0
            tile_b[ty, tx] = b[first_b + ty, start + tx] if inside and first_b + ty < b.shape[0] else 0
            cuda.syncthreads()
            for k in range(TILE):
                total += abs(tile_a[ty, k] - tile_b[tx, k])
            cuda.syncthreads()
        if first_a + ty < a.shape[0] and first_b + tx < b.shape[0]:
            out[first_a + ty, first_b + tx] = total

    @parallel
    def cpu(a, b, out):
        for i in prange(a.shape[0]):
            for j in range(b.shape[0]):
                total = 0
                for k in range(a.shape[1]):
                    total += abs(a[i, k] - b[j, k])
                out[i, j] = total

    inputs = integers(0, 3, (patients, markers), int8), integers(1, 3, (donors, markers), int8)
    return Case(kernel[cover((donors, patients), (TILE, TILE))], cpu, inputs, (np.zeros((patients, donors), int32),))


@workload("set7")
def polymer_gyration(tiny):
    """The radius of gyration of each chain of beads in float64: a block to a chain, and two trees in shared memory."""
    chains, beads = (5, 150) if tiny else (4000, 500)
    threads = 128

    @cuda.jit(device=True)
    def block_sum(partial, value):
        t = cuda.threadIdx.x
        partial[t] = value
        cuda.syncthreads()
        half = cuda.blockDim.x // 2
        while half > 0:
            if t < half:
                partial[t] += partial[t + half]
            cuda.syncthreads()
            half >>= 1
        return partial[0]

    @cuda.jit
    def kernel(x, y, z, beads, radii):
        centre = cuda.shared.array((3, threads), float64)
        squares = cuda.shared.array(threads, float64)
        t, first = cuda.threadIdx.x, cuda.blockIdx.x * beads
        sx = sy = sz = 0.0
        for i in range(first + t, first + beads, threads):
            sx += x[i]
            sy += y[i]
            sz += z[i]
        centre[0, t], centre[1, t], centre[2, t] = sx, sy, sz
        cuda.syncthreads()
        half = threads // 2
        while half > 0:
            if t < half:
                for axis in range(3):
                    centre[axis, t] += centre[axis, t + half]
            cuda.syncthreads()
            half >>= 1
        cx, cy, cz = centre[0, 0] / beads, centre[1, 0] / beads, centre[2, 0] / beads
        spread = 0.0
        for i in range(first + t, first + beads, threads):
            spread += (x[i] - cx) ** 2 + (y[i] - cy) ** 2 + (z[i] - cz) ** 2
        spread = block_sum(squares, spread)
        if t == 0:
            radii[cuda.blockIdx.x] = math.sqrt(spread / beads)

    @parallel
    def cpu(x, y, z, beads, radii):
        for chain in prange(radii.size):
            first = chain * beads
            sx = sy = sz = 0.0
            for i in range(first, first + beads):
                sx += x[i]
                sy += y[i]
                sz += z[i]
            cx, cy, cz = sx / beads, sy / beads, sz / beads
            spread = 0.0
            for i in range(first, first + beads):
                spread += (x[i] - cx) ** 2 + (y[i] - cy) ** 2 + (z[i] - cz) ** 2
            radii[chain] = math.sqrt(spread / beads)

    walks = tuple(np.cumsum(floats(seed, chains, beads) - 0.5, 1, float64).ravel() for seed in range(3))
    return Case(kernel[chains, threads], cpu, (*walks, beads), (np.zeros(chains),), 1e-10)


@workload("set7")
def rna_folding(tiny):
    """Nussinov's count of the most base pairs in strands of 64: a block to a strand, and a barrier to a diagonal."""
    strands, length, hairpin = 3 if tiny else 300, 64, 3

    @cuda.jit
    def kernel(sequences, pairs):
        bases = cuda.shared.array(length, uint8)
        best = cuda.shared.array((length, length), int16)
        i, strand = cuda.threadIdx.x, cuda.blockIdx.x
        bases[i] = sequences[strand, i]
        for row in range(length):
            best[row, i] = 0
        cuda.syncthreads()
        for span in range(hairpin + 1, length):
            j = i + span
            if j < length:
                score = best[i + 1, j - 1] + (1 if bases[i] + bases[j] == 3 else 0)
                for k in range(i, j):
                    score = max(score, best[i, k] + best[k + 1, j])
                best[i, j] = score
            cuda.syncthreads()
        if i == 0:
            pairs[strand] = best[0, length - 1]

    @parallel
    def cpu(sequences, pairs):
        for strand in prange(sequences.shape[0]):
            bases, best = sequences[strand], np.zeros((length, length), int16)
            for i in range(length - 1, -1, -1):
                for j in range(i + hairpin + 1, length):
                    score = best[i + 1, j - 1] + (1 if bases[i] + bases[j] == 3 else 0)
                    for k in range(i, j):
                        score = max(score, best[i, k] + best[k + 1, j])
                    best[i, j] = score
            pairs[strand] = best[0, length - 1]

    return Case(kernel[strands, length], cpu, (integers(0, 4, (strands, length), uint8),), (np.zeros(strands, int32),))


@workload("set8")
def harris_corners(tiny):
    """A corner's strength at each pixel: a tile of the picture, then tiles of its gradients, then sums over 3 x 3."""
    height, width = (21, 37) if tiny else (1080, 1920)
    tile = 16
    outer, inner = tile + 4, tile + 2

    @cuda.jit
    def kernel(picture, strength):
        pixels = cuda.shared.array((outer, outer), float32)
        across = cuda.shared.array((inner, inner), float32)
        down = cuda.shared.array((inner, inner), float32)
        rows, columns = picture.shape
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = cuda.blockIdx.x * tile, cuda.blockIdx.y * tile
        for j in range(ty, outer, tile):
            for i in range(tx, outer, tile):
                pixels[j, i] = picture[min(max(top + j - 2, 0), rows - 1), min(max(left + i - 2, 0), columns - 1)]
        cuda.syncthreads()
        for j in range(ty, inner, tile):
            for i in range(tx, inner, tile):
                across[j, i] = pixels[j + 1, i + 2] - pixels[j + 1, i]
                down[j, i] = pixels[j + 2, i + 1] - pixels[j, i + 1]
        cuda.syncthreads()
        x, y = left + tx, top + ty
        if 2 <= x < columns - 2 and 2 <= y < rows - 2:
            xx = xy = yy = float32(0)
            for j in range(3):
                for i in range(3):
                    gx, gy = across[ty + j, tx + i], down[ty + j, tx + i]
                    xx += gx * gx
                    xy += gx * gy
                    yy += gy * gy
            strength[y, x] = xx * yy - xy * xy - float32(0.04) * (xx + yy) * (xx + yy)

    @parallel
    def cpu(picture, strength):
        rows, columns = picture.shape
        for y in prange(2, rows - 2):
            for x in range(2, columns - 2):
                xx = xy = yy = float32(0)
                for j in range(-1, 2):
                    for i in range(-1, 2):
                        gx = picture[y + j, x + i + 1] - picture[y + j, x + i - 1]
                        gy = picture[y + j + 1, x + i] - picture[y + j - 1, x + i]
                        xx += gx * gx
                        xy += gx * gy
                        yy += gy * gy
                strength[y, x] = xx * yy - xy * xy - float32(0.04) * (xx + yy) * (xx + yy)

    launch = kernel[cover((width, height), (tile, tile))]
    return Case(launch, cpu, (floats(0, height, width),), (np.zeros((height, width), float32),), 1e-4)


@workload("set8")
def worst_drawdowns(tiny):
    """The deepest fall of each fund in float64: a block joins the highs, lows and falls of its stretches by a tree."""
    funds, days = (5, 300) if tiny else (3000, 2520)
    threads = 128

    @cuda.jit
    def kernel(prices, days, worst):
        highs = cuda.shared.array(threads, float64)
        lows = cuda.shared.array(threads, float64)
        falls = cuda.shared.array(threads, float64)
        fund, t = cuda.blockIdx.x, cuda.threadIdx.x
        stretch = (days + threads - 1) // threads
        high, low, fall = -math.inf, math.inf, 0.0
        for day in range(t * stretch, min((t + 1) * stretch, days)):
            price = prices[fund * days + day]
            high, low = max(high, price), min(low, price)
            fall = max(fall, high - price)
        highs[t], lows[t], falls[t] = high, low, fall
        cuda.syncthreads()
        step = 1
        while step < threads:
            i = 2 * step * t
            if i < threads:
                falls[i] = max(max(falls[i], falls[i + step]), highs[i] - lows[i + step])
                highs[i] = max(highs[i], highs[i + step])
                lows[i] = min(lows[i], lows[i + step])
            cuda.syncthreads()
            step *= 2
        if t == 0:
            worst[fund] = falls[0]

    @parallel
    def cpu(prices, days, worst):
        for fund in prange(worst.size):
            high, fall = -math.inf, 0.0
            for day in range(days):
                price = prices[fund * days + day]
                high = max(high, price)
                fall = max(fall, high - price)
            worst[fund] = fall

    prices = np.cumsum(np.random.default_rng(0).normal(2e-4, 0.01, (funds, days)), axis=1)
    return Case(kernel[funds, threads], cpu, (prices.ravel(), days), (np.zeros(funds),))


@workload("set8")
def fire_arrival(tiny):
    """When a fire from one corner reaches each cell of a plot: a block sweeps the eikonal equation by diagonals."""
    plots = 3 if tiny else 1200
    side, never = 32, float32(1e6)

    def arrive(west, south, cost):
        gap = west - south
        if abs(gap) >= cost:
            return min(west, south) + cost
        return float32(0.5) * (west + south + math.sqrt(float32(2) * cost * cost - gap * gap))

    on_gpu, on_cpu = cuda.jit(arrive, device=True), inlined(arrive)

    @cuda.jit
    def kernel(slowness, arrival):
        cost = cuda.shared.array((side, side), float32)
        clock = cuda.shared.array((side, side), float32)
        plot, x = cuda.blockIdx.x, cuda.threadIdx.x
        for y in range(side):
            cost[y, x] = slowness[plot, y, x]
        if x == 0:
            clock[0, 0] = 0
        cuda.syncthreads()
        for diagonal in range(1, 2 * side - 1):
            y = diagonal - x
            if 0 <= y < side:
                west = clock[y, x - 1] if x > 0 else never
                south = clock[y - 1, x] if y > 0 else never
                clock[y, x] = on_gpu(west, south, cost[y, x])
            cuda.syncthreads()
        for y in range(side):
            arrival[plot, y, x] = clock[y, x]

    @parallel
    def cpu(slowness, arrival):
        for plot in prange(slowness.shape[0]):
            arrival[plot, 0, 0] = 0
            for y in range(side):
                for x in range(1 if y == 0 else 0, side):
                    west = arrival[plot, y, x - 1] if x > 0 else never
                    south = arrival[plot, y - 1, x] if y > 0 else never
                    arrival[plot, y, x] = on_cpu(west, south, slowness[plot, y, x])

    slowness = float32(0.5) + floats(0, plots, side, side)
    return Case(kernel[plots, side], cpu, (slowness,), (np.zeros_like(slowness),), 1e-4)
