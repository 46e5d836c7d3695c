"""Kernels in the forms that people really write, each beside the same work in Numba's `njit(parallel=True)`.

    python benchmarks/everyday.py [--cpu haswell] [names...]

Each pair must give the same answer. A time is the least of several interleaved launches.
"""

import argparse
import math
import statistics
import time

import numpy as np
from lanewise import cuda
from lanewise._backends.cpu import settings
from numba import njit, prange
from numpy import float32, uint64

parallel = njit(parallel=True, error_model="numpy")
rng = np.random.default_rng(0)
CASES = {}


def case(make):
    """`make` returns the launch, the twin and their arguments, of which the last is the result."""
    CASES[make.__name__] = make
    return make


def floats(*shape, dtype=np.float32):
    return rng.random(shape, dtype)


def blocks(shape, block):
    return tuple(-(-extent // size) for extent, size in zip(shape, block, strict=True)), block


@parallel
def saxpy_twin(k, x, y, out):
    for i in prange(len(out)):
        out[i] = k * x[i] + y[i]


def saxpy_arguments(n):
    return float32(2), floats(n), floats(n), floats(n)


@case
def copy():
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        if i < len(out):
            out[i] = a[i]

    @parallel
    def twin(a, out):
        for i in prange(len(out)):
            out[i] = a[i]

    return kernel[2**17, 256], twin, (floats(2**25), floats(2**25))


@case
def grid_stride():
    @cuda.jit
    def kernel(k, x, y, out):
        for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
            out[i] = k * x[i] + y[i]

    return kernel[160, 256], saxpy_twin, saxpy_arguments(2**24)


@case
def one_thread_per_block():
    @cuda.jit
    def kernel(k, x, y, out):
        i = cuda.blockIdx.x
        out[i] = k * x[i] + y[i]

    return kernel[2**22, 1], saxpy_twin, saxpy_arguments(2**22)


def stencil(block, dtype):
    @cuda.jit
    def kernel(a, out):
        x, y = cuda.grid(2)
        if 0 < x < a.shape[0] - 1 and 0 < y < a.shape[1] - 1:
            out[x, y] = 0.25 * (a[x - 1, y] + a[x + 1, y] + a[x, y - 1] + a[x, y + 1])

    @parallel
    def twin(a, out):
        for x in prange(1, a.shape[0] - 1):
            for y in range(1, a.shape[1] - 1):
                out[x, y] = 0.25 * (a[x - 1, y] + a[x + 1, y] + a[x, y - 1] + a[x, y + 1])

    return kernel[blocks((2000, 2000), block)], twin, (floats(2000, 2000, dtype=dtype), floats(2000, 2000, dtype=dtype))


@case
def stencil_8x8():
    return stencil((8, 8), np.float32)


@case
def stencil_float64():
    return stencil((32, 8), np.float64)


@case
def life():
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
    def twin(cells, out):
        height, width = cells.shape
        for y in prange(height):
            for x in range(width):
                alive = 0
                for dy in range(-1, 2):
                    for dx in range(-1, 2):
                        alive += cells[(np.int64(y) + dy) % height, (x + dx) % width]
                out[y, x] = alive == 3 or (alive == 4 and cells[y, x] == 1)

    return kernel[15625, 256], twin, tuple(rng.integers(0, 2, (2, 2000, 2000), np.uint8))


@parallel
def transpose_twin(a, out):
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = a[x, y]


@case
def transpose():
    @cuda.jit
    def kernel(a, out):
        x, y = cuda.grid(2)
        if x < a.shape[0] and y < a.shape[1]:
            out[y, x] = a[x, y]

    return kernel[blocks((3000, 3000), (16, 16))], transpose_twin, (floats(3000, 3000), floats(3000, 3000))


@case
def transpose_tiled():
    @cuda.jit
    def kernel(a, out):
        tile = cuda.shared.array((32, 33), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = cuda.blockIdx.x * 32, cuda.blockIdx.y * 32
        for j in range(0, 32, 8):
            if left + tx < a.shape[1] and top + ty + j < a.shape[0]:
                tile[ty + j, tx] = a[top + ty + j, left + tx]
        cuda.syncthreads()
        for j in range(0, 32, 8):
            if top + tx < a.shape[0] and left + ty + j < a.shape[1]:
                out[left + ty + j, top + tx] = tile[tx, ty + j]

    return kernel[(94, 94), (32, 8)], transpose_twin, (floats(3000, 3000), floats(3000, 3000))


@case
def naive_matmul():
    @cuda.jit
    def kernel(a, b, out):
        i, j = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total

    @parallel
    def twin(a, b, out):
        for i in prange(out.shape[0]):
            for j in range(out.shape[1]):
                total = 0.0
                for k in range(a.shape[1]):
                    total += a[i, k] * b[k, j]
                out[i, j] = total

    return kernel[blocks((500, 500), (16, 16))], twin, tuple(floats(3, 500, 500))


def per_thread(body, count, *arguments):
    """Run `body(i, ...)` for each `i` below `count`: the same function serves both sides."""
    helper = njit(error_model="numpy", inline="always")(body)

    @cuda.jit
    def kernel(a, b, c, out):
        i = cuda.grid(1)
        if i < count:
            body(i, a, b, c, out)

    @parallel
    def twin(a, b, c, out):
        for i in prange(count):
            helper(np.int64(i), a, b, c, out)

    return kernel[blocks((count,), (128,))], twin, (0,) * (4 - len(arguments)) + arguments


@case
def sparse_rows():
    def body(row, starts, columns, x, out):
        total = float32(0)
        for k in range(starts[row], starts[row + 1]):
            total += x[columns[k]]
        out[row] = total

    n = 400_000
    starts = np.concatenate([[0], np.cumsum(rng.integers(1, 24, n))]).astype(np.int32)
    return per_thread(body, n, starts, rng.integers(0, n, starts[-1], np.int32), floats(n), floats(n))


@case
def row_sums():
    def body(row, _, __, a, out):
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[row, k]
        out[row] = total

    return per_thread(body, 20_000, floats(20_000, 500), floats(20_000))


@case
def nearest_centre():
    def body(i, _, points, centres, out):
        best = math.inf
        for c in range(len(centres)):
            distance = 0.0
            for k in range(points.shape[1]):
                distance += (points[i, k] - centres[c, k]) ** 2
            if distance < best:
                best, out[i] = distance, c

    n = 400_000
    return per_thread(body, n, floats(n, 3, dtype=np.float64), floats(40, 3, dtype=np.float64), np.zeros(n, np.int32))


@case
def random_numbers():
    def body(i, _, __, seeds, out):
        state, inside = seeds[i], 0
        for _ in range(200):
            state ^= state << uint64(13)
            state ^= state >> uint64(7)
            state ^= state << uint64(17)
            x, y = float32(state >> uint64(40)), float32(state & uint64(0xFFFFFF))
            if x + y < float32(2**24):
                inside += 1
        out[i] = inside

    return per_thread(body, 100_000, rng.integers(1, 2**63, 100_000, np.uint64), np.zeros(100_000, np.int64))


@case
def haversine():
    def body(i, _, latitude, longitude, out):
        h = math.sin(latitude[i] / 2) ** 2 + math.cos(latitude[i]) * math.sin(longitude[i] / 2) ** 2
        out[i] = 2 * math.asin(math.sqrt(h))

    return per_thread(body, 2**21, *floats(3, 2**21, dtype=np.float64))


@case
def binary_search():
    def body(i, _, edges, values, out):
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) // 2
            if edges[middle] < values[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low

    return per_thread(body, 2**20, np.sort(floats(4000)), floats(2**20), np.zeros(2**20, np.int32))


def seconds(function, arguments):
    time.sleep(0.02)  # lets the other side's threads stop spinning
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--cpu", help="build lanewise's code for this processor; set NUMBA_CPU_NAME to match")
    options = parser.parse_args()
    print("| Kernel | lanewise, ms | njit, ms | Speed |\n|---|--:|--:|--:|")
    ratios = []
    for name in options.names:
        with settings.overridden(cpu=options.cpu, verify=False):
            launch, twin, arguments = CASES[name]()
            expected = arguments[-1].copy()
            twin(*arguments[:-1], expected)
            launch(*arguments)
        np.testing.assert_allclose(arguments[-1], expected, rtol=1e-5)
        rounds = [(seconds(launch, arguments), seconds(twin, arguments)) for _ in range(9)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        ratios.append(theirs / ours)
        print(f"| {name} | {ours * 1e3:.3g} | {theirs * 1e3:.3g} | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
