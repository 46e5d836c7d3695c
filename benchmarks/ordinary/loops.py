"""Kernels in which every thread runs a long loop of the same length."""

import math

import numpy as np
from lanewise import cuda
from numba import njit, prange
from numpy import float32, float64, int32, int64, uint32, uint64

from .cases import Case, cover, floats, inlined, integers, parallel, per_thread, serial, workload


@workload("classic")
def conv2d(tiny):
    """A 3 x 3 convolution layer with ReLU, channels first. The data fits the cache."""
    channels, filters, size = (3, 4, 21) if tiny else (24, 32, 112)

    @cuda.jit
    def kernel(image, weights, out):
        x, y, f = cuda.grid(3)
        if f < out.shape[0] and y < out.shape[1] and x < out.shape[2]:
            total = float32(0)
            for c in range(weights.shape[1]):
                for dy in range(weights.shape[2]):
                    for dx in range(weights.shape[3]):
                        total += image[c, y + dy, x + dx] * weights[f, c, dy, dx]
            out[f, y, x] = max(total, float32(0))

    @parallel
    def cpu(image, weights, out):
        for f in prange(out.shape[0]):
            total = np.empty(out.shape[2], float32)
            for y in range(out.shape[1]):
                total[:] = 0
                for c in range(weights.shape[1]):
                    for dy in range(weights.shape[2]):
                        for dx in range(weights.shape[3]):
                            weight = weights[f, c, dy, dx]
                            for x in range(out.shape[2]):
                                total[x] += image[c, y + dy, x + dx] * weight
                for x in range(out.shape[2]):
                    out[f, y, x] = max(total[x], float32(0))

    inputs = floats(0, channels, size + 2, size + 2), floats(1, filters, channels, 3, 3) - 0.5
    outputs = (np.zeros((filters, size, size), float32),)
    return Case(kernel[cover((size, size, filters), (16, 16, 1))], cpu, inputs, outputs, 1e-4)


@workload("classic")
def sha_rounds(tiny):
    """The 64 rounds of SHA-256's compression on one header, a nonce to a thread, with arbitrary constants."""
    n = 100 if tiny else 100_000
    constants = integers(0, 2**32, 64, uint32)

    def hasher(jit):
        @jit
        def rotate(x, by):
            return uint32((x >> by) | (x << (32 - by)))

        @jit
        def digest(header, nonce, w):
            for t in range(16):
                w[t] = header[t]
            w[3] = nonce
            for t in range(16, 64):
                s0 = rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ uint32(w[t - 15] >> 3)
                s1 = rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ uint32(w[t - 2] >> 10)
                w[t] = w[t - 16] + s0 + w[t - 7] + s1
            a, b, c, d, e, f, g, h = w[0], w[1], w[2], w[4], w[5], w[6], w[7], w[8]
            for t in range(64):
                first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (g ^ (e & (f ^ g))) + constants[t] + w[t]
                second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))
                a, b, c, d, e, f, g, h = uint32(first + second), a, b, c, uint32(d + first), e, f, g
            return a ^ e

        return digest

    on_gpu, on_cpu = hasher(cuda.jit(device=True)), hasher(serial)

    @cuda.jit
    def kernel(header, out):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = on_gpu(header, i, cuda.local.array(64, uint32))

    @parallel
    def cpu(header, out):
        for chunk in prange((out.size + 255) // 256):
            w = np.empty(64, uint32)
            for i in range(chunk * 256, min(chunk * 256 + 256, out.size)):
                out[i] = on_cpu(header, i, w)

    return Case(kernel[cover(n, 256)], cpu, (integers(1, 2**32, 16, uint32),), (np.zeros(n, uint32),))


@workload("set1")
def column_scores(tiny):
    """Standardise each column of a table to mean 0 and deviation 1. A thread walks down its column three times."""
    rows, columns = (23, 45) if tiny else (2000, 3000)
    band = 256

    @cuda.jit
    def kernel(table, scores):
        j, n = cuda.grid(1), table.shape[0]
        if j < table.shape[1]:
            mean = float32(0)
            for i in range(n):
                mean += table[i, j]
            mean /= float32(n)
            squares = float32(0)
            for i in range(n):
                squares += (table[i, j] - mean) ** 2
            scale = float32(1) / math.sqrt(squares / float32(n))
            for i in range(n):
                scores[i, j] = (table[i, j] - mean) * scale

    @parallel
    def cpu(table, scores):
        n, width = table.shape
        for b in prange((width + band - 1) // band):
            left, right = b * band, min(b * band + band, width)
            mean, squares = np.zeros(right - left, float32), np.zeros(right - left, float32)
            for i in range(n):
                row = table[i, left:right]
                for j in range(len(row)):
                    mean[j] += row[j]
            for j in range(len(mean)):
                mean[j] /= float32(n)
            for i in range(n):
                row = table[i, left:right]
                for j in range(len(row)):
                    squares[j] += (row[j] - mean[j]) ** 2
            scale = float32(1) / np.sqrt(squares / float32(n))
            for i in range(n):
                row, out = table[i, left:right], scores[i, left:right]
                for j in range(len(row)):
                    out[j] = (row[j] - mean[j]) * scale[j]

    outputs = (np.zeros((rows, columns), float32),)
    return Case(kernel[cover(columns, 256)], cpu, (floats(0, rows, columns),), outputs, 1e-4)


@workload("set2")
def asian_option(tiny):
    """Monte Carlo payoffs of an option on the mean of 50 prices, with a congruential generator and Box-Muller."""
    paths, dates = 70 if tiny else 20_000, 50

    def pricer(jit):
        @jit
        def advance(state):
            state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
            return state, (float32(state >> uint64(41)) + float32(0.5)) * float32(2.0**-23)

        @jit
        def payoff(state, strike, drift, volatility):
            price, total = float32(100), float32(0)
            for _ in range(dates):
                state, u = advance(state)
                state, v = advance(state)
                normal = math.sqrt(float32(-2) * math.log(u)) * math.cos(float32(2 * math.pi) * v)
                price *= math.exp(drift + volatility * normal)
                total += price
            return max(total / float32(dates) - strike, float32(0))

        return payoff

    on_gpu, on_cpu = pricer(cuda.jit(device=True)), pricer(serial)

    @cuda.jit
    def kernel(seeds, strike, drift, volatility, payoffs):
        i = cuda.grid(1)
        if i < payoffs.size:
            payoffs[i] = on_gpu(seeds[i], strike, drift, volatility)

    @parallel
    def cpu(seeds, strike, drift, volatility, payoffs):
        for i in prange(payoffs.size):
            payoffs[i] = on_cpu(seeds[i], strike, drift, volatility)

    inputs = integers(0, 2**64, paths, uint64), float32(95), float32(0.0004), float32(0.03)
    return Case(kernel[cover(paths, 128)], cpu, inputs, (np.zeros(paths, float32),), 1e-4)


@workload("set2")
def tridiagonal_columns(tiny):
    """The Thomas algorithm with a system in each column: a thread eliminates downwards and substitutes upwards."""
    length, systems = (9, 45) if tiny else (256, 10_000)
    band, one = 256, float32(1)

    @cuda.jit
    def kernel(lower, diagonal, upper, factors, x):
        s = cuda.grid(1)
        n = x.shape[0]
        if s < x.shape[1]:
            factor = value = float32(0)
            for i in range(n):
                scale = one / (diagonal[i, s] - lower[i, s] * factor)
                factor = upper[i, s] * scale
                value = (x[i, s] - lower[i, s] * value) * scale
                factors[i, s], x[i, s] = factor, value
            for i in range(n - 2, -1, -1):
                value = x[i, s] - factors[i, s] * value
                x[i, s] = value

    @parallel
    def cpu(lower, diagonal, upper, _, x):
        n, width = x.shape
        for b in prange((width + band - 1) // band):
            left, right = b * band, min(b * band + band, width)
            factors, values = np.zeros((n + 1, right - left), float32), np.zeros(right - left, float32)
            for i in range(n):
                below, on, above = lower[i, left:right], diagonal[i, left:right], upper[i, left:right]
                row, last, new = x[i, left:right], factors[i], factors[i + 1]
                for s in range(len(row)):
                    scale = one / (on[s] - below[s] * last[s])
                    new[s] = above[s] * scale
                    row[s] = values[s] = (row[s] - below[s] * values[s]) * scale
            for i in range(n - 2, -1, -1):
                row, solved, factor = x[i, left:right], x[i + 1, left:right], factors[i + 1]
                for s in range(len(row)):
                    row[s] -= factor[s] * solved[s]

    lower, diagonal, upper, x = floats(0, 4, length, systems)
    return Case(kernel[cover(systems, 128)], cpu, (-lower, diagonal + 3, -upper, np.zeros_like(x)), (x,), 1e-5)


@workload("set3")
def point_in_polygon(tiny):
    """The crossing test of many points against one polygon. Coordinates are whole numbers, so the test is exact."""
    n, corners = (200, 9) if tiny else (100_000, 120)

    def contains(polygon, x, y):
        inside = False
        x0, y0 = polygon[-1, 0], polygon[-1, 1]
        for k in range(len(polygon)):
            x1, y1 = polygon[k, 0], polygon[k, 1]
            if (y0 > y) != (y1 > y) and ((x - x0) * (y1 - y0) < (x1 - x0) * (y - y0)) == (y1 > y0):
                inside = not inside
            x0, y0 = x1, y1
        return inside

    on_gpu, on_cpu = cuda.jit(contains, device=True), serial(contains)

    @cuda.jit
    def kernel(polygon, xs, ys, inside):
        for i in range(cuda.grid(1), xs.size, cuda.gridsize(1)):
            inside[i] = on_gpu(polygon, xs[i], ys[i])

    @parallel
    def cpu(polygon, xs, ys, inside):
        for i in prange(xs.size):
            inside[i] = on_cpu(polygon, xs[i], ys[i])

    angles = np.arange(corners) * (2 * np.pi / corners)
    polygon = np.rint(5000 + (3500 + 1500 * floats(0, corners, 1)) * np.stack([np.cos(angles), np.sin(angles)], 1))
    xs, ys = integers(1, 10_000, (2, n)).astype(float64)
    return Case(kernel[80, 128], cpu, (polygon, xs, ys), (np.zeros(n, np.bool_),))


@workload("everyday")
def naive_matmul(tiny):
    """A matrix product with a thread to an element. Both sides have the textbook's three loops."""
    n = 21 if tiny else 500

    @cuda.jit
    def kernel(a, b, out):
        i, j = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total

    @parallel
    def cpu(a, b, out):
        for i in prange(out.shape[0]):
            for j in range(out.shape[1]):
                total = 0.0
                for k in range(a.shape[1]):
                    total += a[i, k] * b[k, j]
                out[i, j] = total

    return Case(kernel[cover((n, n), (16, 16))], cpu, tuple(floats(0, 2, n, n)), (np.zeros((n, n), float32),), 1e-5)


@workload("everyday")
def row_sums(tiny):
    """Each thread adds up its own row of a matrix."""
    rows, columns = (70, 21) if tiny else (20_000, 500)

    def body(row, _, __, a, out):
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[row, k]
        out[row] = total

    return per_thread(body, (floats(0, rows, columns),), np.zeros(rows, float32), 1e-5)


@workload("everyday")
def nearest_centre(tiny):
    """The nearest of 40 centres to each point, with a short inner loop over the coordinates."""
    n = 100 if tiny else 400_000

    def body(i, _, points, centres, out):
        best = math.inf
        for c in range(len(centres)):
            distance = 0.0
            for k in range(points.shape[1]):
                distance += (points[i, k] - centres[c, k]) ** 2
            if distance < best:
                best, out[i] = distance, c

    return per_thread(body, (floats(0, n, 3).astype(float64), floats(1, 40, 3).astype(float64)), np.zeros(n, int32))


@workload("everyday")
def random_numbers(tiny):
    """Each thread draws 200 points from its own xorshift generator, and counts those inside a triangle."""
    n = 100 if tiny else 100_000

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

    return per_thread(body, (1 + integers(0, 2**63, n, uint64),), np.zeros(n, int64))


@workload("set4")
def checksums(tiny):
    """A CRC of each of many messages of 200 bytes, through a table of 256 words."""

    def body(i, _, table, messages, out):
        crc = uint32(0xFFFFFFFF)
        for k in range(messages.shape[1]):
            crc = uint32(table[(crc ^ messages[i, k]) & 255] ^ (crc >> 8))
        out[i] = crc

    count = 70 if tiny else 40_000
    inputs = integers(0, 2**32, 256, uint32), integers(1, 256, (count, 200), np.uint8)
    return per_thread(body, inputs, np.zeros(count, uint32))


@workload("set4")
def spiking_neurons(tiny):
    """Izhikevich neurons over 200 steps, with Python's literals. One that spikes is reset."""

    def body(i, _a, _b, currents, out):
        v, u, spikes = -65.0, -13.0, 0
        for _ in range(200):
            v += 0.25 * (0.04 * v * v + 5 * v + 140 - u + currents[i])
            u += 0.25 * 0.02 * (0.2 * v - u)
            if v >= 30:
                v, u, spikes = -65.0, u + 8, spikes + 1
        out[i] = spikes + u / 1000

    count = 70 if tiny else 30_000
    return per_thread(body, (5 + 20 * floats(0, count).astype(np.float64),), np.zeros(count), 1e-6)


@workload("set5")
def mri_q(tiny):
    """The Q matrix of MRI reconstruction: each voxel sums a sine and a cosine for each record of the trajectory."""
    voxels, samples = (100, 9) if tiny else (4096, 160)
    two_pi = float32(2 * math.pi)

    def integrate(trajectory, x, y, z):
        real = imaginary = float32(0.0)
        for k in range(trajectory.shape[0]):
            sample = trajectory[k]
            phase = two_pi * (sample.kx * x + sample.ky * y + sample.kz * z)
            real += sample.magnitude * math.cos(phase)
            imaginary += sample.magnitude * math.sin(phase)
        return real, imaginary

    on_gpu, on_cpu = cuda.jit(integrate, device=True), serial(integrate)

    @cuda.jit
    def kernel(trajectory, x, y, z, real, imaginary):
        i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if i < x.size:
            real[i], imaginary[i] = on_gpu(trajectory, x[i], y[i], z[i])

    @parallel
    def cpu(trajectory, x, y, z, real, imaginary):
        for i in prange(x.size):
            real[i], imaginary[i] = on_cpu(trajectory, x[i], y[i], z[i])

    record = np.dtype([(name, float32) for name in ("kx", "ky", "kz", "magnitude")], align=True)
    trajectory = (floats(0, samples, 4) * float32([16, 16, 16, 1]) - float32([8, 8, 8, 0])).view(record).ravel()
    inputs, outputs = (trajectory, *(floats(1, 3, voxels) - 0.5)), tuple(np.zeros((2, voxels), float32))
    return Case(kernel[cover(voxels, 256)], cpu, inputs, outputs, 1e-4)


@workload("set5")
def coulomb_potential(tiny):
    """The potential of atoms on a plane of a grid. A thread has two points, a block's width apart."""
    n, count = (32, 9) if tiny else (256, 400)

    @cuda.jit(fastmath=True)
    def kernel(atoms, spacing, energy):
        column = cuda.blockIdx.x * cuda.blockDim.x * 2 + cuda.threadIdx.x
        row = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        x1, x2, y = spacing * float32(column), spacing * float32(column + cuda.blockDim.x), spacing * float32(row)
        first = second = float32(0.0)
        for a in range(atoms.shape[0]):
            dy = y - atoms[a, 1]
            off_line = dy * dy + atoms[a, 2] * atoms[a, 2]
            dx1, dx2 = x1 - atoms[a, 0], x2 - atoms[a, 0]
            first += atoms[a, 3] / math.sqrt(dx1 * dx1 + off_line)
            second += atoms[a, 3] / math.sqrt(dx2 * dx2 + off_line)
        energy[row, column] += first
        energy[row, column + cuda.blockDim.x] += second

    @njit(parallel=True, fastmath=True, error_model="numpy")
    def cpu(atoms, spacing, energy):
        xs = spacing * np.arange(energy.shape[1]).astype(float32)
        for row in prange(energy.shape[0]):
            line, y = energy[row], spacing * float32(row)
            for a in range(len(atoms)):
                x, dy, charge = atoms[a, 0], y - atoms[a, 1], atoms[a, 3]
                off_line = dy * dy + atoms[a, 2] * atoms[a, 2]
                for column in range(len(line)):
                    dx = xs[column] - x
                    line[column] += charge / math.sqrt(dx * dx + off_line)

    atoms = floats(0, count, 4) * float32([n / 10, n / 10, 10, 2]) + float32([0, 0, 0.5, -1])
    return Case(kernel[(n // 32, n // 8), (16, 8)], cpu, (atoms, float32(0.1)), (np.zeros((n, n), float32),), 1e-4)


@workload("set6")
def lava_md(tiny):
    """Forces between particles in neighbouring boxes, in float64: a block to a box, which stages each neighbour."""
    side, per_box = (2, 10) if tiny else (3, 60)

    def interact(x, y, z, others, charges, decay):
        potential = fx = fy = fz = 0.0
        for j in range(per_box):
            dx, dy, dz = x - others[j, 0], y - others[j, 1], z - others[j, 2]
            pair = charges[j] * math.exp(-decay * (dx * dx + dy * dy + dz * dz))
            potential += pair
            fx += 2.0 * pair * dx
            fy += 2.0 * pair * dy
            fz += 2.0 * pair * dz
        return potential, fx, fy, fz

    on_gpu, on_cpu = cuda.jit(interact, device=True), inlined(interact)

    @cuda.jit
    def kernel(positions, charges, counts, neighbours, decay, forces):
        near = cuda.shared.array((per_box, 3), float64)
        near_charges = cuda.shared.array(per_box, float64)
        box, tx = cuda.blockIdx.x, cuda.threadIdx.x
        for k in range(counts[box]):
            other = neighbours[box, k]
            i = tx
            while i < per_box:
                for axis in range(3):
                    near[i, axis] = positions[other, i, axis]
                near_charges[i] = charges[other, i]
                i += cuda.blockDim.x
            cuda.syncthreads()
            i = tx
            while i < per_box:
                here = positions[box, i]
                sums = on_gpu(here[0], here[1], here[2], near, near_charges, decay)
                for c in range(4):
                    forces[box, i, c] += sums[c]
                i += cuda.blockDim.x
            cuda.syncthreads()

    @parallel
    def cpu(positions, charges, counts, neighbours, decay, forces):
        for box in prange(len(positions)):
            for other in neighbours[box, : counts[box]]:
                near, near_charges = positions[other], charges[other]
                for i in range(per_box):
                    x, y, z = positions[box, i, 0], positions[box, i, 1], positions[box, i, 2]
                    sums = on_cpu(x, y, z, near, near_charges, decay)
                    for c in range(4):
                        forces[box, i, c] += sums[c]

    corners = np.indices((side,) * 3).reshape(3, -1).T
    apart = np.abs(corners[:, None] - corners).max(axis=2) > 1
    lists = (~apart).sum(axis=1), np.argsort(apart, axis=1, kind="stable")[:, :27].copy()
    positions = np.ascontiguousarray(corners[:, None] + floats(0, side**3, per_box, 3))
    inputs = positions, floats(1, side**3, per_box).astype(float64), *lists, 0.5
    return Case(kernel[side**3, 64], cpu, inputs, (np.zeros((side**3, per_box, 4)),), 1e-11)


@workload("set6")
def block_matching(tiny):
    """Sums of absolute differences for motion search: a block to 16 x 16 pixels, and a thread to a displacement."""
    height, width = (32, 48) if tiny else (480, 640)
    size, shifts = 16, 17

    @cuda.jit
    def kernel(frame, reference, sums):
        dx, dy = cuda.threadIdx.x, cuda.threadIdx.y
        bx, by = cuda.blockIdx.x, cuda.blockIdx.y
        total = 0
        for y in range(by * size, by * size + size):
            for x in range(bx * size, bx * size + size):
                total += abs(int32(frame[y, x]) - int32(reference[y + dy, x + dx]))
        sums[by, bx, dy, dx] = total

    @parallel
    def cpu(frame, reference, sums):
        for by in prange(sums.shape[0]):
            top, columns = int64(by) * size, np.empty(frame.shape[1], np.uint16)
            for dy in range(shifts):
                for dx in range(shifts):
                    columns[:] = 0
                    for y in range(top, top + size):
                        row, shifted = frame[y], reference[y + dy, dx:]
                        for x in range(len(row)):
                            columns[x] += max(row[x], shifted[x]) - min(row[x], shifted[x])
                    for bx in range(sums.shape[1]):
                        total = 0
                        for x in range(size):
                            total += columns[bx * size + x]
                        sums[by, bx, dy, dx] = total

    frame = integers(0, 256, (height, width), np.uint8)
    reference = integers(1, 256, (height + shifts - 1, width + shifts - 1), np.uint8)
    outputs = (np.zeros((height // size, width // size, shifts, shifts), np.uint16),)
    return Case(kernel[(width // size, height // size), (shifts, shifts)], cpu, (frame, reference), outputs)
