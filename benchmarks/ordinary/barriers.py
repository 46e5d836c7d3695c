"""Kernels whose blocks work together in shared memory: tiles, trees, butterflies and wavefronts."""

import math

import numpy as np
from lanewise import cuda
from numba import get_num_threads, prange
from numpy import float32, int32, int64, uint8, uint32

from .cases import Case, cover, floats, integers, parallel, serial, workload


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


@workload("classic")
def bitonic_sort(tiny):
    """Rows of 512 keys, sorted in shared memory. The CPU's side calls the library's sort on each row."""
    rows, size = 3 if tiny else 500, 512

    @cuda.jit
    def kernel(keys):
        row = cuda.shared.array(size, float32)
        t = cuda.threadIdx.x
        row[t] = keys[cuda.blockIdx.x, t]
        cuda.syncthreads()
        k = 2
        while k <= size:
            j = k // 2
            while j > 0:
                partner = t ^ j
                if partner > t and (row[t] > row[partner]) == ((t & k) == 0):
                    row[t], row[partner] = row[partner], row[t]
                cuda.syncthreads()
                j //= 2
            k *= 2
        keys[cuda.blockIdx.x, t] = row[t]

    @parallel
    def cpu(keys):
        for i in prange(len(keys)):
            keys[i].sort()

    return Case(kernel[rows, size], cpu, (), (floats(0, rows, size),))


@workload("classic")
def sobel_tiled(tiny):
    """Edge strength of a picture of bytes, through a shared tile with a halo."""
    height, width = (21, 37) if tiny else (1080, 1920)
    tile = 16
    padded = tile + 2

    @cuda.jit
    def kernel(image, edges):
        near = cuda.shared.array((padded, padded), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = cuda.blockIdx.x * tile, cuda.blockIdx.y * tile
        ny, nx = image.shape
        for k in range(ty * tile + tx, padded * padded, tile * tile):
            row, column = k // padded, k % padded
            near[row, column] = image[min(max(top + row - 1, 0), ny - 1), min(max(left + column - 1, 0), nx - 1)]
        cuda.syncthreads()
        x, y = left + tx, top + ty
        if 0 < x < nx - 1 and 0 < y < ny - 1:
            falling, rising = near[ty + 2, tx + 2] - near[ty, tx], near[ty, tx + 2] - near[ty + 2, tx]
            gx = falling + rising + float32(2) * (near[ty + 1, tx + 2] - near[ty + 1, tx])
            gy = falling - rising + float32(2) * (near[ty + 2, tx + 1] - near[ty, tx + 1])
            edges[y, x] = math.sqrt(gx * gx + gy * gy)

    @parallel
    def cpu(image, edges):
        for y in prange(1, image.shape[0] - 1):
            above, level, below = image[y - 1], image[y], image[y + 1]
            for x in range(1, image.shape[1] - 1):
                falling = float32(below[x + 1]) - float32(above[x - 1])
                rising = float32(above[x + 1]) - float32(below[x - 1])
                gx = falling + rising + float32(2) * (float32(level[x + 1]) - float32(level[x - 1]))
                gy = falling - rising + float32(2) * (float32(below[x]) - float32(above[x]))
                edges[y, x] = math.sqrt(gx * gx + gy * gy)

    inputs, outputs = (integers(0, 256, (height, width), uint8),), (np.zeros((height, width), float32),)
    return Case(kernel[cover((width, height), (tile, tile))], cpu, inputs, outputs, 1e-5)


@workload("set1")
def fir_filter(tiny):
    """A filter of 33 taps on a long signal, through a shared window with a halo at each end."""
    n, block, radius = 700 if tiny else 1_000_000, 256, 16
    padded = block + 2 * radius

    @cuda.jit
    def kernel(signal, taps, out):
        window = cuda.shared.array(padded, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        window[t + radius] = signal[i] if i < signal.size else float32(0)
        if t < radius:
            window[t] = signal[i - radius] if i >= radius else float32(0)
            window[t + radius + block] = signal[i + block] if i + block < signal.size else float32(0)
        cuda.syncthreads()
        if i < out.size:
            total = float32(0)
            for k in range(2 * radius + 1):
                total += taps[k] * window[t + k]
            out[i] = total

    @parallel
    def cpu(signal, taps, out):
        for i in prange(out.size):
            start, total = int64(i) - radius, float32(0)
            if start >= 0 and start + 2 * radius < signal.size:
                window = signal[start:]
                for k in range(2 * radius + 1):
                    total += taps[k] * window[k]
            else:
                for k in range(max(-start, 0), min(2 * radius + 1, signal.size - start)):
                    total += taps[k] * signal[start + k]
            out[i] = total

    inputs = floats(0, n) - 0.5, np.hamming(2 * radius + 1).astype(float32)
    return Case(kernel[cover(n, block)], cpu, inputs, (np.zeros(n, float32),), 1e-5)


@workload("set1")
def blelloch_scan(tiny):
    """Exclusive prefix sums: each block sweeps up and down a tree, and the blocks' totals are scanned in turn."""
    n, threads = 1300 if tiny else 6_000_000, 256
    span = 2 * threads

    @cuda.jit
    def scan_blocks(values, sums, totals):
        tree = cuda.shared.array(span, int32)
        t = cuda.threadIdx.x
        i = cuda.blockIdx.x * span + t
        tree[t] = values[i] if i < values.size else 0
        tree[t + threads] = values[i + threads] if i + threads < values.size else 0
        offset, active = 1, threads
        while active > 0:
            cuda.syncthreads()
            if t < active:
                tree[offset * (2 * t + 2) - 1] += tree[offset * (2 * t + 1) - 1]
            offset *= 2
            active //= 2
        if t == 0:
            totals[cuda.blockIdx.x] = tree[span - 1]
            tree[span - 1] = 0
        active = 1
        while active < span:
            offset //= 2
            cuda.syncthreads()
            if t < active:
                left, right = offset * (2 * t + 1) - 1, offset * (2 * t + 2) - 1
                carried = tree[left]
                tree[left] = tree[right]
                tree[right] += carried
            active *= 2
        cuda.syncthreads()
        if i < sums.size:
            sums[i] = tree[t]
        if i + threads < sums.size:
            sums[i + threads] = tree[t + threads]

    @cuda.jit
    def add_offsets(offsets, sums):
        i = cuda.grid(1)
        if i < sums.size:
            sums[i] += offsets[i // span]

    def gpu(values, sums):
        blocks = math.ceil(values.size / span)
        totals = cuda.device_array(blocks, int32)
        scan_blocks[blocks, threads](values, sums, totals)
        if blocks > 1:
            offsets = cuda.device_array(blocks, int32)
            gpu(totals, offsets)
            add_offsets[cover(sums.size, threads)](offsets, sums)

    @parallel
    def cpu(values, sums):
        parts = get_num_threads()
        size, totals = -(-values.size // parts), np.zeros(parts, int64)
        for part in prange(parts - 1):
            totals[part + 1] = values[part * size : part * size + size].sum()
        starts = np.cumsum(totals)
        for part in prange(parts):
            own, out = values[part * size : part * size + size], sums[part * size : part * size + size]
            running = starts[part]
            for i in range(len(own)):
                out[i] = running
                running += own[i]

    return Case(gpu, cpu, (integers(0, 100, n),), (np.zeros(n, int32),))


@workload("set1")
def fft_rows(tiny):
    """Radix-2 Fourier transforms of rows of 512 complex numbers: a block to a row, and a thread to a butterfly."""
    rows, bits = 3 if tiny else 2000, 9
    size = 1 << bits

    @cuda.jit
    def kernel(signals, twiddles, _, spectra):
        data = cuda.shared.array(size, np.complex64)
        t, row = cuda.threadIdx.x, cuda.blockIdx.x
        for i in range(t, size, cuda.blockDim.x):
            data[cuda.brev(uint32(i)) >> (32 - bits)] = signals[row, i]
        cuda.syncthreads()
        for stage in range(bits):
            half = 1 << stage
            k = t & (half - 1)
            low = ((t >> stage) << (stage + 1)) + k
            even, odd = data[low], data[low + half] * twiddles[k << (bits - 1 - stage)]
            data[low], data[low + half] = even + odd, even - odd
            cuda.syncthreads()
        for i in range(t, size, cuda.blockDim.x):
            spectra[row, i] = data[i]

    @parallel
    def cpu(signals, twiddles, reversal, spectra):
        for row in prange(len(signals)):
            data = spectra[row]
            for i in range(size):
                data[i] = signals[row, reversal[i]]
            for stage in range(bits):
                half = 1 << stage
                for start in range(0, size, 2 * half):
                    for k in range(half):
                        low = start + k
                        even, odd = data[low], data[low + half] * twiddles[k << (bits - 1 - stage)]
                        data[low], data[low + half] = even + odd, even - odd

    signals = (floats(0, rows, 2 * size) - 0.5).view(np.complex64)
    twiddles = np.exp(-2j * np.pi * np.arange(size // 2) / size).astype(np.complex64)
    reversal = np.array([int(f"{i:0{bits}b}"[::-1], 2) for i in range(size)], int32)
    return Case(kernel[rows, size // 2], cpu, (signals, twiddles, reversal), (np.zeros_like(signals),), 1e-5)


@workload("set2")
def walsh_transform(tiny):
    """The Walsh-Hadamard transform: a launch for each long stride, and the last ten stages in shared memory."""
    n, size, threads = 1 << (12 if tiny else 20), 1024, 256

    @cuda.jit
    def long_stride(data, stride):
        pair = cuda.grid(1)
        offset = pair & (stride - 1)
        low = ((pair - offset) << 1) + offset
        a, b = data[low], data[low + stride]
        data[low], data[low + stride] = a + b, a - b

    @cuda.jit
    def short_strides(data):
        own = cuda.shared.array(size, float32)
        t, base = cuda.threadIdx.x, cuda.blockIdx.x * size
        for i in range(t, size, threads):
            own[i] = data[base + i]
        stride = size // 2
        while stride > 0:
            cuda.syncthreads()
            for pair in range(t, size // 2, threads):
                offset = pair & (stride - 1)
                low = ((pair - offset) << 1) + offset
                a, b = own[low], own[low + stride]
                own[low], own[low + stride] = a + b, a - b
            stride >>= 1
        cuda.syncthreads()
        for i in range(t, size, threads):
            data[base + i] = own[i]

    def gpu(data):
        stride = n // 2
        while stride >= size:
            long_stride[n // 2 // threads, threads](data, stride)
            stride //= 2
        short_strides[n // size, threads](data)

    @parallel
    def cpu(data):
        stride = data.size // 2
        while stride >= size:
            for piece in prange(data.size // 2 // size):
                start = piece * size // stride * 2 * stride + piece * size % stride
                low, high = data[start : start + size], data[start + stride : start + stride + size]
                for i in range(size):
                    low[i], high[i] = low[i] + high[i], low[i] - high[i]
            stride //= 2
        for piece in prange(data.size // size):
            own, half = data[piece * size : piece * size + size], size // 2
            while half > 0:
                for first in range(0, size, 2 * half):
                    for i in range(first, first + half):
                        own[i], own[i + half] = own[i] + own[i + half], own[i] - own[i + half]
                half //= 2

    return Case(gpu, cpu, (), (floats(0, n) - 0.5,), 1e-5)


@workload("set2")
def median_tiled(tiny):
    """The 3 x 3 median of a picture of bytes. Each thread loads one pixel, and those on the block's rim only load."""
    height, width = (21, 67) if tiny else (3000, 4000)
    across, down = 32, 16

    def finder(jit):
        @jit
        def middle(a, b, c):
            return max(min(a, b), min(max(a, b), c))

        @jit
        def median(a, b, c, d, e, f, g, h, i):
            low, high = max(min(a, b, c), min(d, e, f), min(g, h, i)), min(max(a, b, c), max(d, e, f), max(g, h, i))
            return middle(low, middle(middle(a, b, c), middle(d, e, f), middle(g, h, i)), high)

        return median

    on_gpu, on_cpu = finder(cuda.jit(device=True)), finder(serial)

    @cuda.jit
    def kernel(image, out):
        tile = cuda.shared.array((down, across), uint8)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        x, y = cuda.blockIdx.x * (across - 2) + tx, cuda.blockIdx.y * (down - 2) + ty
        ny, nx = image.shape
        if x < nx and y < ny:
            tile[ty, tx] = image[y, x]
        cuda.syncthreads()
        if 0 < tx < across - 1 and 0 < ty < down - 1 and x < nx - 1 and y < ny - 1:
            a, b, c = tile[ty - 1, tx - 1], tile[ty - 1, tx], tile[ty - 1, tx + 1]
            d, e, f = tile[ty, tx - 1], tile[ty, tx], tile[ty, tx + 1]
            g, h, i = tile[ty + 1, tx - 1], tile[ty + 1, tx], tile[ty + 1, tx + 1]
            out[y, x] = on_gpu(a, b, c, d, e, f, g, h, i)

    @parallel
    def cpu(image, out):
        for y in prange(1, image.shape[0] - 1):
            for x in range(1, image.shape[1] - 1):
                a, b, c = image[y - 1, x - 1], image[y - 1, x], image[y - 1, x + 1]
                d, e, f = image[y, x - 1], image[y, x], image[y, x + 1]
                g, h, i = image[y + 1, x - 1], image[y + 1, x], image[y + 1, x + 1]
                out[y, x] = on_cpu(a, b, c, d, e, f, g, h, i)

    grid, _ = cover((width - 2, height - 2), (across - 2, down - 2))
    inputs, outputs = (integers(0, 256, (height, width), uint8),), (np.zeros((height, width), uint8),)
    return Case(kernel[grid, (across, down)], cpu, inputs, outputs)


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


@workload("set3")
def bounding_boxes(tiny):
    """The box round each of many clouds of 300 to 1,299 points: a block to a cloud, and a tree in shared memory."""
    clouds, threads = 3 if tiny else 4000, 128

    @cuda.jit
    def kernel(points, starts, boxes):
        low = cuda.shared.array((3, threads), float32)
        high = cuda.shared.array((3, threads), float32)
        t, cloud = cuda.threadIdx.x, cuda.blockIdx.x
        for axis in range(3):
            least, most = float32(math.inf), float32(-math.inf)
            for i in range(starts[cloud] + t, starts[cloud + 1], threads):
                least, most = min(least, points[axis, i]), max(most, points[axis, i])
            low[axis, t], high[axis, t] = least, most
        cuda.syncthreads()
        half = cuda.blockDim.x // 2
        while half > 0:
            if t < half:
                for axis in range(3):
                    low[axis, t] = min(low[axis, t], low[axis, t + half])
                    high[axis, t] = max(high[axis, t], high[axis, t + half])
            cuda.syncthreads()
            half //= 2
        if t < 3:
            boxes[cloud, 0, t], boxes[cloud, 1, t] = low[t, 0], high[t, 0]

    @parallel
    def cpu(points, starts, boxes):
        for cloud in prange(len(boxes)):
            for axis in range(3):
                least, most = float32(math.inf), float32(-math.inf)
                for value in points[axis, starts[cloud] : starts[cloud + 1]]:
                    least, most = min(least, value), max(most, value)
                boxes[cloud, 0, axis], boxes[cloud, 1, axis] = least, most

    starts = np.concatenate([[0], np.cumsum(300 + integers(0, 1000, clouds))]).astype(int32)
    inputs, outputs = (floats(1, 3, starts[-1]) - 0.5, starts), (np.zeros((clouds, 2, 3), float32),)
    return Case(kernel[clouds, threads], cpu, inputs, outputs)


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


@workload("set4")
def cosine_blocks(tiny):
    """The cosine transform of each 8 x 8 block of a picture, as two small matrix products in shared memory."""
    height, width = (16, 24) if tiny else (1080, 1920)

    @cuda.jit
    def kernel(image, basis, out):
        pixels, half = cuda.shared.array((8, 8), float32), cuda.shared.array((8, 8), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        x, y = cuda.grid(2)
        pixels[ty, tx] = image[y, x]
        cuda.syncthreads()
        total = float32(0)
        for k in range(8):
            total += basis[ty, k] * pixels[k, tx]
        half[ty, tx] = total
        cuda.syncthreads()
        total = float32(0)
        for k in range(8):
            total += half[ty, k] * basis[tx, k]
        out[y, x] = total

    @parallel
    def cpu(image, basis, out):
        for row in prange(image.shape[0] // 8):
            half, top = np.empty((8, 8), float32), 8 * int64(row)
            for left in range(0, image.shape[1], 8):
                for i in range(8):
                    for j in range(8):
                        total = float32(0)
                        for k in range(8):
                            total += basis[i, k] * image[top + k, left + j]
                        half[i, j] = total
                for i in range(8):
                    for j in range(8):
                        total = float32(0)
                        for k in range(8):
                            total += half[i, k] * basis[j, k]
                        out[top + i, left + j] = total

    basis = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8).astype(float32) / 2
    inputs, outputs = (floats(0, height, width), basis), (np.zeros((height, width), float32),)
    return Case(kernel[(width // 8, height // 8), (8, 8)], cpu, inputs, outputs, 1e-4)
