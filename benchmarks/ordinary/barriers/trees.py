"""Kernels whose threads pair up at strides that double or halve: trees and butterflies."""

import math

import numpy as np
from lanewise import cuda
from numba import get_num_threads, prange
from numpy import float32, float64, int32, int64, uint32

from ..cases import Case, cover, floats, integers, parallel, workload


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


@workload("set6")
def haar_wavelet(tiny):
    """Every level of the Haar transform of signals in float64: a block to a signal, in dynamic shared memory."""
    count, length = (3, 128) if tiny else (3000, 1024)
    root_half = math.sqrt(0.5)

    @cuda.jit
    def kernel(signals, out):
        data = cuda.shared.array(0, float64)
        tid, row, half = cuda.threadIdx.x, cuda.blockIdx.x, cuda.blockDim.x
        data[tid] = signals[row, tid]
        data[tid + half] = signals[row, tid + half]
        cuda.syncthreads()
        active, stride = half, 1
        while active >= 1:
            if tid < active:
                i = 2 * stride * tid
                a, b = data[i], data[i + stride]
                out[row, active + tid] = (a - b) * root_half
                data[i] = (a + b) * root_half
            active >>= 1
            stride <<= 1
            cuda.syncthreads()
        if tid == 0:
            out[row, 0] = data[0]

    @parallel
    def cpu(signals, out):
        for row in prange(len(signals)):
            source, half = signals[row], signals.shape[1] // 2
            means, spare = np.empty(half), np.empty(half)
            while half >= 1:
                details = out[row, half:]
                for i in range(half):
                    a, b = source[2 * i], source[2 * i + 1]
                    details[i], means[i] = (a - b) * root_half, (a + b) * root_half
                source, means, spare = means, spare, means
                half //= 2
            out[row, 0] = source[0]

    inputs, outputs = (floats(0, count, length).astype(float64),), (np.zeros((count, length)),)
    return Case(kernel[count, length // 2, 0, length * 8], cpu, inputs, outputs, 1e-12)
