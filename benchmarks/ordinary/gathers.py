"""Kernels whose neighbouring threads read from places that are far apart."""

import numpy as np
from lanewise import cuda
from lanewise.cuda import float32x3, float32x4
from numba import prange
from numpy import float32, float64, int32, uint32

from .cases import Case, cover, floats, inlined, integers, parallel, per_thread, serial, workload


@workload("classic")
def lennard_jones(tiny):
    """Forces from neighbour lists, in vector types. Each side has the lists in the layout that suits it."""
    side = 6 if tiny else 32

    @cuda.jit
    def kernel(atoms, by_slot, _, cutoff, forces):
        i = cuda.grid(1)
        if i < len(atoms):
            here, force = float32x4(atoms[i]).xyz, float32x3.splat(0)
            for slot in range(len(by_slot)):
                apart = here - float32x4(atoms[by_slot[slot, i]]).xyz
                squared = apart @ apart
                if squared < cutoff:
                    inverse = float32(1) / squared
                    sixth = inverse * inverse * inverse
                    force += apart * (inverse * sixth * (float32(48) * sixth - float32(24)))
            forces[i] = force

    @parallel
    def cpu(atoms, _, by_atom, cutoff, forces):
        for i in prange(len(atoms)):
            x, y, z = atoms[i, 0], atoms[i, 1], atoms[i, 2]
            fx = fy = fz = float32(0)
            for j in by_atom[i]:
                dx, dy, dz = x - atoms[j, 0], y - atoms[j, 1], z - atoms[j, 2]
                squared = dx * dx + dy * dy + dz * dz
                if squared < cutoff:
                    inverse = float32(1) / squared
                    sixth = inverse * inverse * inverse
                    size = inverse * sixth * (float32(48) * sixth - float32(24))
                    fx, fy, fz = fx + dx * size, fy + dy * size, fz + dz * size
            forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz

    cells, n = np.indices((side,) * 3).reshape(3, -1), side**3
    atoms = np.zeros((n, 4), float32)
    atoms[:, :3] = cells.T + integers(0, 16, (n, 3)) / 64  # on a fine lattice, so that the cutoff's test is exact
    steps = [np.array(step) - 2 for step in np.ndindex(5, 5, 5) if 0 < np.sum((np.array(step) - 2) ** 2) <= 6]
    by_slot = np.array([np.ravel_multi_index(cells + step[:, None], (side,) * 3, "wrap") for step in steps], int32)
    inputs = atoms, by_slot, by_slot.T.copy(), float32(5.5)
    return Case(kernel[cover(n, 128)], cpu, inputs, (np.zeros((n, 3), float32),), 1e-4)


@workload("set1")
def spmv_ellpack(tiny):
    """A banded sparse matrix times a vector, in float64. The GPU's side has padded ELLPACK, and the CPU's has CSR."""
    n, widest, band = 150 if tiny else 200_000, 20, 2000

    @cuda.jit
    def kernel(columns, values, x, y):
        row = cuda.grid(1)
        if row < y.size:
            total = 0.0
            for slot in range(columns.shape[0]):
                column = columns[slot, row]
                if column >= 0:
                    total += values[slot, row] * x[column]
            y[row] = total

    @parallel
    def multiply(starts, columns, values, x, y):
        for row in prange(y.size):
            total = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += values[k] * x[columns[k]]
            y[row] = total

    def gpu(columns, values, _starts, _columns, _values, x, y):
        kernel[cover(n, 128)](columns, values, x, y)

    def cpu(_columns, _values, starts, columns, values, x, y):
        multiply(starts, columns, values, x, y)

    lengths = widest - integers(0, 8, n)
    used = np.arange(widest) < lengths[:, None]
    columns = np.sort((np.arange(n, dtype=int32)[:, None] + integers(1, band, (n, widest)) - band // 2) % n)
    values, starts = floats(2, n, widest).astype(float64), np.concatenate([[0], np.cumsum(lengths)]).astype(int32)
    ellpack = np.where(used, columns, -1).T.copy(), values.T.copy()
    inputs = *ellpack, starts, columns[used], values[used], floats(3, n).astype(float64)
    return Case(gpu, cpu, inputs, (np.zeros(n),), 1e-12)


@workload("set2")
def aes_rounds(tiny):
    """Ten rounds of AES's table look-ups, a block of 16 bytes to a thread, with arbitrary tables and keys."""
    n, rounds = 100 if tiny else 200_000, 10

    def cipher(jit):
        @jit
        def column(tables, a, b, c, d, key):
            mixed = tables[0, a >> 24] ^ tables[1, (b >> 16) & 255] ^ tables[2, (c >> 8) & 255] ^ tables[3, d & 255]
            return uint32(mixed ^ key)

        @jit
        def encrypt(tables, keys, plain, secret, i):
            a, b = uint32(plain[i, 0] ^ keys[0, 0]), uint32(plain[i, 1] ^ keys[0, 1])
            c, d = uint32(plain[i, 2] ^ keys[0, 2]), uint32(plain[i, 3] ^ keys[0, 3])
            for r in range(1, rounds + 1):
                a, b, c, d = (
                    column(tables, a, b, c, d, keys[r, 0]),
                    column(tables, b, c, d, a, keys[r, 1]),
                    column(tables, c, d, a, b, keys[r, 2]),
                    column(tables, d, a, b, c, keys[r, 3]),
                )
            secret[i, 0], secret[i, 1], secret[i, 2], secret[i, 3] = a, b, c, d

        return encrypt

    on_gpu, on_cpu = cipher(cuda.jit(device=True)), cipher(serial)

    @cuda.jit
    def kernel(tables, keys, plain, secret):
        near = cuda.shared.array((4, 256), uint32)
        for table in range(4):
            near[table, cuda.threadIdx.x] = tables[table, cuda.threadIdx.x]
        cuda.syncthreads()
        i = cuda.grid(1)
        if i < len(plain):
            on_gpu(near, keys, plain, secret, i)

    @parallel
    def cpu(tables, keys, plain, secret):
        for i in prange(len(plain)):
            on_cpu(tables, keys, plain, secret, i)

    inputs = [integers(seed, 2**32, shape, uint32) for seed, shape in enumerate([(4, 256), (rounds + 1, 4), (n, 4)])]
    return Case(kernel[cover(n, 256)], cpu, tuple(inputs), (np.zeros((n, 4), uint32),))


@workload("set3")
def advect_smoke(tiny):
    """Semi-Lagrangian advection: each cell looks back along the wind, and blends the four cells that it finds."""
    height, width = (13, 37) if tiny else (1200, 1600)

    def trace(smoke, wind_x, wind_y, dt, y, x):
        ny, nx = smoke.shape
        from_x = min(max(float32(x) - dt * wind_x[y, x], float32(0)), float32(nx) - float32(1.5))
        from_y = min(max(float32(y) - dt * wind_y[y, x], float32(0)), float32(ny) - float32(1.5))
        left, top = int(from_x), int(from_y)
        s, t = from_x - float32(left), from_y - float32(top)
        upper = smoke[top, left] + s * (smoke[top, left + 1] - smoke[top, left])
        lower = smoke[top + 1, left] + s * (smoke[top + 1, left + 1] - smoke[top + 1, left])
        return upper + t * (lower - upper)

    on_gpu, on_cpu = cuda.jit(trace, device=True), serial(trace)

    @cuda.jit
    def kernel(smoke, wind_x, wind_y, dt, out):
        x, y = cuda.grid(2)
        if y < out.shape[0] and x < out.shape[1]:
            out[y, x] = on_gpu(smoke, wind_x, wind_y, dt, y, x)

    @parallel
    def cpu(smoke, wind_x, wind_y, dt, out):
        for y in prange(out.shape[0]):
            for x in range(out.shape[1]):
                out[y, x] = on_cpu(smoke, wind_x, wind_y, dt, y, x)

    y, x = np.indices((height, width), float32) / 40
    inputs = floats(0, height, width), 20 * np.sin(x) * np.cos(y), -20 * np.cos(x) * np.sin(y), float32(0.5)
    return Case(kernel[cover((width, height), (16, 16))], cpu, inputs, (np.zeros((height, width), float32),), 1e-5)


def transposition(launch, n):
    """Return the case for a launch that transposes a square matrix."""

    @parallel
    def cpu(a, out):
        for y in prange(out.shape[0]):
            for x in range(out.shape[1]):
                out[y, x] = a[x, y]

    return Case(launch, cpu, (floats(0, n, n),), (np.zeros((n, n), float32),))


@workload("everyday")
def transpose(tiny):
    """A transpose with a thread to an element."""
    n = 37 if tiny else 3000

    @cuda.jit
    def kernel(a, out):
        x, y = cuda.grid(2)
        if x < a.shape[0] and y < a.shape[1]:
            out[y, x] = a[x, y]

    return transposition(kernel[cover((n, n), (16, 16))], n)


@workload("everyday")
def transpose_tiled(tiny):
    """A transpose through a padded tile in shared memory."""
    n = 37 if tiny else 3000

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

    grid, _ = cover((n, n), (32, 32))
    return transposition(kernel[grid, (32, 8)], n)


@workload("everyday")
def sparse_rows(tiny):
    """Sums over the rows of a sparse pattern, with a thread to a row of 1 to 23 entries."""
    n = 100 if tiny else 400_000

    def body(row, starts, columns, x, out):
        total = float32(0)
        for k in range(starts[row], starts[row + 1]):
            total += x[columns[k]]
        out[row] = total

    starts = np.concatenate([[0], np.cumsum(1 + integers(0, 23, n))]).astype(int32)
    return per_thread(body, (starts, integers(1, n, starts[-1]), floats(2, n)), np.zeros(n, float32), 1e-5)


@workload("set4")
def resize_picture(tiny):
    """Bilinear enlargement of a picture with three bytes to a pixel."""
    small, large = ((9, 11), (20, 37)) if tiny else ((720, 1280), (1080, 1920))

    def sample(source, out, y, x):
        from_y = float32(y) * float32(source.shape[0] - 1) / float32(out.shape[0])
        from_x = float32(x) * float32(source.shape[1] - 1) / float32(out.shape[1])
        top, left = int(from_y), int(from_x)
        t, s, one = from_y - float32(top), from_x - float32(left), float32(1)
        for c in range(3):
            upper = (one - s) * float32(source[top, left, c]) + s * float32(source[top, left + 1, c])
            lower = (one - s) * float32(source[top + 1, left, c]) + s * float32(source[top + 1, left + 1, c])
            out[y, x, c] = (one - t) * upper + t * lower

    on_gpu, on_cpu = cuda.jit(sample, device=True), inlined(sample)

    @cuda.jit
    def kernel(source, out):
        x, y = cuda.grid(2)
        if y < out.shape[0] and x < out.shape[1]:
            on_gpu(source, out, y, x)

    @parallel
    def cpu(source, out):
        for y in prange(out.shape[0]):
            for x in range(out.shape[1]):
                on_cpu(source, out, y, x)

    inputs, outputs = (integers(0, 256, (*small, 3), np.uint8),), (np.zeros((*large, 3), np.uint8),)
    return Case(kernel[cover(large[::-1], (16, 16))], cpu, inputs, outputs, 0.02)


@workload("set4")
def embedding_bags(tiny):
    """Sums of rows of an embedding table: a block to a bag of 1 to 40 words, and a thread to a column."""
    bags, words, width = (5, 50, 64) if tiny else (20_000, 30_000, 64)

    @cuda.jit
    def kernel(table, starts, chosen, sums):
        bag, column = cuda.blockIdx.x, cuda.threadIdx.x
        total = float32(0)
        for k in range(starts[bag], starts[bag + 1]):
            total += table[chosen[k], column]
        sums[bag, column] = total

    @parallel
    def cpu(table, starts, chosen, sums):
        for bag in prange(len(sums)):
            total = sums[bag]
            total[:] = 0
            for k in range(starts[bag], starts[bag + 1]):
                row = table[chosen[k]]
                for column in range(len(row)):
                    total[column] += row[column]

    starts = np.concatenate([[0], np.cumsum(1 + integers(0, 40, bags))]).astype(int32)
    inputs = floats(1, words, width), starts, integers(2, words, starts[-1])
    return Case(kernel[bags, width], cpu, inputs, (np.zeros((bags, width), float32),), 1e-5)
