"""Kernels whose neighbouring threads read from places that are far apart."""

import math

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


@workload("set5")
def back_projection(tiny):
    """Parallel-beam tomography: each pixel sums what the detector saw of it at every angle, between two bins."""
    n, views = (21, 7) if tiny else (200, 90)

    @cuda.jit
    def kernel(sinogram, cosines, sines, image):
        ix, iy = cuda.grid(2)
        ny, nx = image.shape
        if ix >= nx or iy >= ny:
            return
        n_views, n_bins = sinogram.shape
        x, y = ix - (nx - 1) * 0.5, iy - (ny - 1) * 0.5
        total = 0.0
        for view in range(n_views):
            u = x * cosines[view] + y * sines[view] + (n_bins - 1) * 0.5
            low = int(math.floor(u))  # noqa: RUF046
            if low < 0 or low >= n_bins - 1:
                continue
            weight = u - low
            total += (1.0 - weight) * sinogram[view, low] + weight * sinogram[view, low + 1]
        image[iy, ix] = total * math.pi / n_views

    @parallel
    def cpu(sinogram, cosines, sines, image):
        (ny, nx), (n_views, n_bins) = image.shape, sinogram.shape
        for iy in prange(ny):
            totals = np.zeros(nx)
            for view in range(n_views):
                seen, cosine = sinogram[view], cosines[view]
                offset = (iy - (ny - 1) * 0.5) * sines[view] + (n_bins - 1) * 0.5 - (nx - 1) * 0.5 * cosine
                for ix in range(nx):
                    u = ix * float64(cosine) + offset
                    if 0 <= u < n_bins - 1:
                        low = int(u)
                        weight = u - low
                        totals[ix] += (1.0 - weight) * seen[low] + weight * seen[low + 1]
            for ix in range(nx):
                image[iy, ix] = totals[ix] * math.pi / n_views

    angles = np.linspace(0, np.pi, views, endpoint=False, dtype=float32)
    sinogram = floats(0, views, n * 5 // 4)
    sinogram[:, [0, -1]] = 0  # so that rounding at the detector's ends does not matter
    inputs, outputs = (sinogram, np.cos(angles), np.sin(angles)), (np.zeros((n, n), float32),)
    return Case(kernel[cover((n, n), (16, 16))], cpu, inputs, outputs, 1e-5)


@workload("set5")
def spmv_jagged(tiny):
    """A sparse matrix times a vector. The GPU's side has jagged diagonals, longest row first, and the CPU's has CSR."""
    n, band = 150 if tiny else 200_000, 5000

    @cuda.jit
    def kernel(diagonal_starts, lengths, rows, columns, values, x, y):
        i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if i < y.shape[0]:
            total = float32(0.0)
            for k in range(lengths[i]):
                j = diagonal_starts[k] + i
                total += values[j] * x[columns[j]]
            y[rows[i]] = total

    @parallel
    def multiply(starts, columns, values, x, y):
        for row in prange(y.size):
            total = float32(0)
            for k in range(starts[row], starts[row + 1]):
                total += values[k] * x[columns[k]]
            y[row] = total

    def gpu(*arrays):
        kernel[cover(n, 192)](*arrays[:5], *arrays[8:])

    def cpu(*arrays):
        multiply(*arrays[5:])

    lengths = 3 + (50 * floats(0, n) ** 2).astype(int32)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(int32)
    columns = (np.repeat(np.arange(n, dtype=int32), lengths) + integers(1, band, starts[-1]) - band // 2) % n
    values, rows = floats(2, starts[-1]), np.argsort(-lengths, kind="stable").astype(int32)
    diagonals = [starts[rows[: np.count_nonzero(lengths > k)]] + k for k in range(lengths.max())]
    order, diagonal_starts = np.concatenate(diagonals), np.cumsum([0, *map(len, diagonals)], dtype=int32)
    inputs = diagonal_starts, lengths[rows], rows, columns[order], values[order], starts, columns, values, floats(3, n)
    return Case(gpu, cpu, inputs, (np.zeros(n, float32),), 1e-5)


@workload("set6")
def euler_fluxes(tiny):
    """The fluxes of a gas through the four faces of each cell of a mesh. Each side has the layout that suits it."""
    n = 150 if tiny else 80_000
    half, gamma, smoothing = float32(0.5), float32(1.4), float32(0.2)

    def solver(jit):
        @jit
        def state(variables, i):
            density, energy = variables[0, i], variables[4, i]
            mx, my, mz = variables[1, i], variables[2, i], variables[3, i]
            speed_squared = (mx * mx + my * my + mz * mz) / (density * density)
            pressure = (gamma - float32(1)) * (energy - half * density * speed_squared)
            fastest = math.sqrt(speed_squared) + math.sqrt(gamma * pressure / density)
            return density, mx, my, mz, energy, pressure, fastest

        @jit
        def update(variables, neighbours, normals, fluxes, i):
            d, mx, my, mz, e, p, fastest = state(variables, i)
            fd = fx = fy = fz = fe = float32(0)
            for face in range(4):
                other = neighbours[face, i]
                nx, ny, nz = normals[0, face, i], normals[1, face, i], normals[2, face, i]
                if other >= 0:
                    d2, mx2, my2, mz2, e2, p2, fastest2 = state(variables, other)
                    damping = -math.sqrt(nx * nx + ny * ny + nz * nz) * smoothing * half * (fastest + fastest2)
                    v, v2 = (mx * nx + my * ny + mz * nz) / d, (mx2 * nx + my2 * ny + mz2 * nz) / d2
                    fd += damping * (d - d2) + half * (d * v + d2 * v2)
                    fx += damping * (mx - mx2) + half * (mx * v + mx2 * v2 + (p + p2) * nx)
                    fy += damping * (my - my2) + half * (my * v + my2 * v2 + (p + p2) * ny)
                    fz += damping * (mz - mz2) + half * (mz * v + mz2 * v2 + (p + p2) * nz)
                    fe += damping * (e - e2) + half * ((e + p) * v + (e2 + p2) * v2)
                else:  # a wall
                    fx, fy, fz = fx + nx * p, fy + ny * p, fz + nz * p
            fluxes[0, i], fluxes[1, i], fluxes[2, i], fluxes[3, i], fluxes[4, i] = fd, fx, fy, fz, fe

        return update

    on_gpu, on_cpu = solver(cuda.jit(device=True)), solver(inlined)

    @cuda.jit
    def kernel(variables, neighbours, normals, _variables, _neighbours, _normals, fluxes):
        i = cuda.grid(1)
        if i < variables.shape[1]:
            on_gpu(variables, neighbours, normals, fluxes, i)

    @parallel
    def cpu(_variables, _neighbours, _normals, variables, neighbours, normals, fluxes):
        by_variable, by_face, by_axis = variables.T, neighbours.T, normals.T
        for i in prange(len(variables)):
            on_cpu(by_variable, by_face, by_axis, fluxes, i)

    variables = floats(0, 5, n) + np.array([[1], [-0.5], [-0.5], [-0.5], [3]], float32)
    neighbours = (np.arange(n, dtype=int32) + integers(1, 4000, (4, n)) - 2000) % n
    neighbours[floats(2, 4, n) < 0.03] = -1
    mesh = variables, neighbours, floats(3, 3, 4, n) - 0.5
    inputs = *mesh, *(each.T.copy() for each in mesh)
    return Case(kernel[cover(n, 192)], cpu, inputs, (np.zeros((5, n), float32),), 1e-5)


@workload("set6")
def gather_fields(tiny):
    """Particle-in-cell: each particle is pushed by the field at the 8 corners of its cell, in a periodic box."""
    n, side = (200, 5) if tiny else (250_000, 32)

    def push(x, y, z, ex, ey, ez, inverse_spacing, kick, ux, uy, uz, p):
        nx, ny, nz = ex.shape
        cx, cy, cz = x[p] * inverse_spacing, y[p] * inverse_spacing, z[p] * inverse_spacing
        i0, j0, k0 = int(cx), int(cy), int(cz)
        wx, wy, wz = (1.0 - (cx - i0), cx - i0), (1.0 - (cy - j0), cy - j0), (1.0 - (cz - k0), cz - k0)
        fx = fy = fz = 0.0
        for a in range(2):
            i = i0 + a if i0 + a < nx else 0
            for b in range(2):
                j = j0 + b if j0 + b < ny else 0
                for c in range(2):
                    k = k0 + c if k0 + c < nz else 0
                    weight = wx[a] * wy[b] * wz[c]
                    fx += weight * ex[i, j, k]
                    fy += weight * ey[i, j, k]
                    fz += weight * ez[i, j, k]
        ux[p] += kick * fx
        uy[p] += kick * fy
        uz[p] += kick * fz

    on_gpu, on_cpu = cuda.jit(push, device=True), inlined(push)

    @cuda.jit
    def kernel(x, y, z, ex, ey, ez, inverse_spacing, kick, ux, uy, uz):
        p = cuda.grid(1)
        if p < x.shape[0]:
            on_gpu(x, y, z, ex, ey, ez, inverse_spacing, kick, ux, uy, uz, p)

    @parallel
    def cpu(x, y, z, ex, ey, ez, inverse_spacing, kick, ux, uy, uz):
        for p in prange(len(x)):
            on_cpu(x, y, z, ex, ey, ez, inverse_spacing, kick, ux, uy, uz, p)

    positions = floats(0, 3, n).astype(float64)
    by_cell = np.lexsort((positions[::-1] * side).astype(int32))
    inputs = *(each[by_cell] for each in positions), *floats(1, 3, side, side, side).astype(float64), float(side), 0.1
    return Case(kernel[cover(n, 256)], cpu, inputs, tuple(floats(2, 3, n).astype(float64)), 1e-12)
