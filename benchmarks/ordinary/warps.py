"""Kernels whose warps work together by shuffles and votes."""

import math

import numpy as np
from lanewise import cuda
from numba import get_num_threads, prange
from numpy import float32, int32, int64, uint8, uint64

from .cases import FULL_WARP, Case, cover, floats, integers, parallel, serial, workload


@workload("classic")
def gemv(tiny):
    """y = A @ x, a warp to a row."""
    rows, columns = (11, 70) if tiny else (4000, 3000)

    @cuda.jit
    def kernel(a, x, y):
        row, lane = cuda.grid(1) // 32, cuda.threadIdx.x % 32
        if row < a.shape[0]:
            total = float32(0)
            for j in range(lane, a.shape[1], 32):
                total += a[row, j] * x[j]
            offset = 16
            while offset > 0:
                total += cuda.shfl_down_sync(FULL_WARP, total, offset)
                offset //= 2
            if lane == 0:
                y[row] = total

    @parallel
    def cpu(a, x, y):
        for i in prange(a.shape[0]):
            total = float32(0)
            for j in range(a.shape[1]):
                total += a[i, j] * x[j]
            y[i] = total

    inputs = floats(0, rows, columns) - 0.5, floats(1, columns)
    return Case(kernel[cover(rows * 32, 128)], cpu, inputs, (np.zeros(rows, float32),), 1e-4)


@workload("classic")
def ballot_compaction(tiny):
    """Keep the values above a threshold, with one atomic for each warp."""
    n, chunks = 1000 if tiny else 3_000_000, 64

    @cuda.jit
    def kernel(values, threshold, kept, count):
        i, lane = cuda.grid(1), cuda.laneid
        keep = i < values.size and values[i] > threshold
        votes = cuda.ballot_sync(FULL_WARP, keep)
        start = 0
        if lane == 0:
            start = cuda.atomic.add(count, 0, cuda.popc(votes))
        start = cuda.shfl_sync(FULL_WARP, start, 0)
        if keep:
            kept[start + cuda.popc(votes & cuda.lanemask_lt())] = values[i]

    @parallel
    def cpu(values, threshold, kept, count):
        size, sizes = -(-values.size // chunks), np.zeros(chunks + 1, np.int64)
        for chunk in prange(chunks):
            found = 0
            for value in values[chunk * size : chunk * size + size]:
                found += value > threshold
            sizes[chunk + 1] = found
        starts = np.cumsum(sizes)
        for chunk in prange(chunks):
            at = starts[chunk]
            for value in values[chunk * size : chunk * size + size]:
                if value > threshold:
                    kept[at] = value
                    at += 1
        count[0] = starts[chunks]

    def canonical(kept, count):
        return np.sort(kept), count

    inputs, outputs = (floats(0, n), float32(0.7)), (np.zeros(n, float32), np.zeros(1, int32))
    return Case(kernel[cover(n, 256)], cpu, inputs, outputs, canonical=canonical)


@workload("set1")
def softmax_rows(tiny):
    """Softmax with a warp to a row. The lanes agree on the largest value and on the sum by butterfly shuffles."""
    rows, columns = (11, 70) if tiny else (4000, 500)

    @cuda.jit
    def kernel(logits, out):
        row, lane = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y, cuda.threadIdx.x
        if row >= logits.shape[0]:
            return
        largest = float32(-math.inf)
        for j in range(lane, logits.shape[1], 32):
            largest = max(largest, logits[row, j])
        for mask in (16, 8, 4, 2, 1):
            largest = max(largest, cuda.shfl_xor_sync(FULL_WARP, largest, mask))
        total = float32(0)
        for j in range(lane, logits.shape[1], 32):
            weight = math.exp(logits[row, j] - largest)
            out[row, j] = weight
            total += weight
        for mask in (16, 8, 4, 2, 1):
            total += cuda.shfl_xor_sync(FULL_WARP, total, mask)
        for j in range(lane, logits.shape[1], 32):
            out[row, j] /= total

    @parallel
    def cpu(logits, out):
        for row in prange(logits.shape[0]):
            largest, total = float32(-math.inf), float32(0)
            for j in range(logits.shape[1]):
                largest = max(largest, logits[row, j])
            for j in range(logits.shape[1]):
                weight = math.exp(logits[row, j] - largest)
                out[row, j] = weight
                total += weight
            for j in range(logits.shape[1]):
                out[row, j] /= total

    inputs, outputs = (10 * floats(0, rows, columns),), (np.zeros((rows, columns), float32),)
    return Case(kernel[math.ceil(rows / 4), (32, 4)], cpu, inputs, outputs, 1e-5)


@workload("set2")
def spmv_warp_rows(tiny):
    """A sparse matrix in CSR form times a vector, with a warp to a row of 10 to 149 entries."""
    n = 37 if tiny else 60_000

    @cuda.jit
    def kernel(starts, columns, values, x, y):
        row, lane = cuda.grid(1) >> 5, cuda.threadIdx.x & 31
        if row < y.size:
            total = float32(0)
            for k in range(starts[row] + lane, starts[row + 1], 32):
                total += values[k] * x[columns[k]]
            for step in range(5):
                total += cuda.shfl_down_sync(FULL_WARP, total, 16 >> step)
            if lane == 0:
                y[row] = total

    @parallel
    def cpu(starts, columns, values, x, y):
        for row in prange(y.size):
            total = float32(0)
            for k in range(starts[row], starts[row + 1]):
                total += values[k] * x[columns[k]]
            y[row] = total

    starts = np.concatenate([[0], np.cumsum(10 + integers(0, 140, n))]).astype(int32)
    inputs = starts, integers(1, n, starts[-1]), floats(2, starts[-1]) - 0.5, floats(3, n)
    return Case(kernel[cover(n * 32, 256)], cpu, inputs, (np.zeros(n, float32),), 1e-5)


@workload("set3")
def summed_area_table(tiny):
    """The integral of a picture of bytes: a warp scans each row by shuffles, and then a thread sums each column."""
    height, width = (11, 70) if tiny else (2160, 3840)

    @cuda.jit
    def scan_rows(image, table):
        y, lane = cuda.grid(1) // cuda.warpsize, cuda.laneid
        if y < image.shape[0]:
            carry = int32(0)
            for left in range(0, image.shape[1], 32):
                x = left + lane
                value = int32(image[y, x]) if x < image.shape[1] else int32(0)
                offset = 1
                while offset < 32:
                    before = cuda.shfl_up_sync(FULL_WARP, value, offset)
                    if lane >= offset:
                        value += before
                    offset *= 2
                if x < image.shape[1]:
                    table[y, x] = carry + value
                carry += cuda.shfl_sync(FULL_WARP, value, 31)

    @cuda.jit
    def scan_columns(table):
        x = cuda.grid(1)
        if x < table.shape[1]:
            total = 0
            for y in range(table.shape[0]):
                total += table[y, x]
                table[y, x] = total

    def gpu(image, table):
        scan_rows[cover(height * 32, 128)](image, table)
        scan_columns[cover(width, 128)](table)

    @parallel
    def cpu(image, table):
        ny, nx = image.shape
        for y in prange(ny):
            total = 0
            for x in range(nx):
                total += image[y, x]
                table[y, x] = total
        parts = get_num_threads()
        for part in prange(parts):
            left, right = part * nx // parts, (part + 1) * nx // parts
            for y in range(1, ny):
                row, above = table[y, left:right], table[y - 1, left:right]
                for x in range(len(row)):
                    row[x] += above[x]

    return Case(gpu, cpu, (integers(0, 256, (height, width), uint8),), (np.zeros((height, width), int32),))


@workload("set3")
def hamming_match(tiny):
    """The nearest of many 256-bit descriptors: a warp to a query, whose lanes shuffle their best matches together."""
    queries, known, words = (11, 70, 4) if tiny else (1500, 2000, 4)

    @cuda.jit
    def kernel(wanted, by_word, _, nearest, distances):
        q, lane = cuda.grid(1) // 32, cuda.threadIdx.x % 32
        if q >= len(wanted):
            return
        best, best_at = 1000, -1
        for j in range(lane, by_word.shape[1], 32):
            distance = 0
            for w in range(words):
                distance += int32(cuda.popc(wanted[q, w] ^ by_word[w, j]))
            if distance < best:
                best, best_at = distance, j
        offset = 16
        while offset > 0:
            other = cuda.shfl_down_sync(FULL_WARP, best, offset)
            other_at = cuda.shfl_down_sync(FULL_WARP, best_at, offset)
            if other < best or (other == best and other_at < best_at):
                best, best_at = other, other_at
            offset >>= 1
        if lane == 0:
            nearest[q], distances[q] = best_at, best

    @serial
    def count_bits(x):
        """The usual sums of bits in parallel, which LLVM turns into one instruction."""
        x -= (x >> uint64(1)) & uint64(0x5555555555555555)
        x = (x & uint64(0x3333333333333333)) + ((x >> uint64(2)) & uint64(0x3333333333333333))
        x = (x + (x >> uint64(4))) & uint64(0x0F0F0F0F0F0F0F0F)
        return int64((x * uint64(0x0101010101010101)) >> uint64(56))

    @parallel
    def cpu(wanted, _, by_descriptor, nearest, distances):
        for q in prange(len(wanted)):
            best, best_at = 1000, -1
            for j in range(len(by_descriptor)):
                distance = 0
                for w in range(words):
                    distance += count_bits(wanted[q, w] ^ by_descriptor[j, w])
                if distance < best:
                    best, best_at = distance, j
            nearest[q], distances[q] = best_at, best

    descriptors = integers(0, 2**64, (known, words), uint64)
    inputs = integers(1, 2**64, (queries, words), uint64), descriptors.T.copy(), descriptors
    return Case(kernel[cover(queries * 32, 256)], cpu, inputs, (np.zeros(queries, int32), np.zeros(queries, int32)))


@workload("set4")
def layer_norm(tiny):
    """Normalises rows of 768 numbers: a block to a row, with sums by shuffles and then through shared memory."""
    rows, width, threads = 3 if tiny else 4000, 768, 256

    @cuda.jit(device=True)
    def block_sum(value, partial):
        for offset in (16, 8, 4, 2, 1):
            value += cuda.shfl_down_sync(FULL_WARP, value, offset)
        cuda.syncthreads()
        if cuda.laneid == 0:
            partial[cuda.threadIdx.x // 32] = value
        cuda.syncthreads()
        total = float32(0)
        for warp in range(threads // 32):
            total += partial[warp]
        return total

    @cuda.jit
    def kernel(x, gain, out):
        partial = cuda.shared.array(threads // 32, float32)
        row, t, count = cuda.blockIdx.x, cuda.threadIdx.x, float32(x.shape[1])
        total = squares = float32(0)
        for j in range(t, x.shape[1], cuda.blockDim.x):
            total += x[row, j]
        mean = block_sum(total, partial) / count
        for j in range(t, x.shape[1], cuda.blockDim.x):
            squares += (x[row, j] - mean) * (x[row, j] - mean)
        scale = float32(1) / math.sqrt(block_sum(squares, partial) / count + float32(1e-5))
        for j in range(t, x.shape[1], cuda.blockDim.x):
            out[row, j] = (x[row, j] - mean) * scale * gain[j]

    @parallel
    def cpu(x, gain, out):
        for row in prange(len(x)):
            total = squares = float32(0)
            for value in x[row]:
                total += value
            mean = total / float32(x.shape[1])
            for value in x[row]:
                squares += (value - mean) * (value - mean)
            scale = float32(1) / math.sqrt(squares / float32(x.shape[1]) + float32(1e-5))
            for j in range(x.shape[1]):
                out[row, j] = (x[row, j] - mean) * scale * gain[j]

    inputs = floats(0, rows, width), floats(1, width)
    return Case(kernel[rows, threads], cpu, inputs, (np.zeros((rows, width), float32),), 1e-4)


@workload("set5")
def segmented_sums(tiny):
    """Sums of runs of equal keys. A warp scans its 32 values, and the last lane of each run adds to the total."""
    n, segments = (1000, 70) if tiny else (3_000_000, 150_000)

    @cuda.jit
    def kernel(keys, values, sums):
        i, lane = cuda.grid(1), cuda.threadIdx.x & 31
        key, value = -1, 0.0
        if i < keys.size:
            key, value = keys[i], values[i]
        delta = 1
        while delta < 32:
            other_key = cuda.shfl_up_sync(FULL_WARP, key, delta)
            other = cuda.shfl_up_sync(FULL_WARP, value, delta)
            if lane >= delta and other_key == key:
                value += other
            delta <<= 1
        next_key = cuda.shfl_down_sync(FULL_WARP, key, 1)
        if key >= 0 and (lane == 31 or next_key != key):
            cuda.atomic.add(sums, key, value)

    @parallel
    def cpu(keys, values, sums):
        parts = get_num_threads()
        for part in prange(parts):
            i = np.searchsorted(keys, part * sums.size // parts)
            stop = np.searchsorted(keys, (part + 1) * sums.size // parts)
            while i < stop:
                key, total = keys[i], 0.0
                while i < stop and keys[i] == key:
                    total += values[i]
                    i += 1
                sums[key] += total

    inputs = np.sort(integers(0, segments, n)), floats(1, n).astype(np.float64)
    return Case(kernel[cover(n, 256)], cpu, inputs, (np.zeros(segments),), 1e-12)


@workload("set5")
def causal_attention(tiny):
    """Attention with a running softmax: a warp to a query, and two of the head's 64 dimensions to a lane."""
    heads, length = (2, 11) if tiny else (8, 256)
    width, scale = 64, float32(0.125)

    @cuda.jit(device=True)
    def warp_sum(value):
        mask = 16
        while mask >= 1:
            value += cuda.shfl_xor_sync(FULL_WARP, value, mask)
            mask //= 2
        return value

    @cuda.jit
    def kernel(q, k, v, out):
        lane, head = cuda.threadIdx.x, cuda.blockIdx.y
        i = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
        if i >= q.shape[1]:
            return
        q0, q1 = q[head, i, lane] * scale, q[head, i, lane + 32] * scale
        largest, total, out0, out1 = float32(-math.inf), float32(0.0), float32(0.0), float32(0.0)
        for j in range(i + 1):
            score = warp_sum(q0 * k[head, j, lane] + q1 * k[head, j, lane + 32])
            new_largest = max(largest, score)
            shrink, weight = math.exp(largest - new_largest), math.exp(score - new_largest)
            total = total * shrink + weight
            out0 = out0 * shrink + weight * v[head, j, lane]
            out1 = out1 * shrink + weight * v[head, j, lane + 32]
            largest = new_largest
        out[head, i, lane], out[head, i, lane + 32] = out0 / total, out1 / total

    @parallel
    def cpu(q, k, v, out):
        for head in prange(len(q)):
            keys, scores = k[head].T.copy(), np.empty(q.shape[1], float32)
            for i in range(q.shape[1]):
                for j in range(i + 1):
                    scores[j] = 0
                for d in range(width):
                    factor = q[head, i, d] * scale
                    for j in range(i + 1):
                        scores[j] += factor * keys[d, j]
                largest, total, row = scores[0], float32(0), out[head, i]
                for j in range(i + 1):
                    largest = max(largest, scores[j])
                for d in range(len(row)):
                    row[d] = 0
                for j in range(i + 1):
                    weight = math.exp(scores[j] - largest)
                    total += weight
                    for d in range(len(row)):
                        row[d] += weight * v[head, j, d]
                for d in range(len(row)):
                    row[d] /= total

    inputs, outputs = tuple(4 * floats(0, 3, heads, length, width) - 2), (np.zeros((heads, length, width), float32),)
    return Case(kernel[(math.ceil(length / 8), heads), (32, 8)], cpu, inputs, outputs, 1e-4)


@workload("set6")
def bucket_partition(tiny):
    """Deal keys into 8 buckets. The lanes that want the same bucket find each other, and share one atomic."""
    n, buckets = 1000 if tiny else 2_000_000, 8

    @cuda.jit
    def kernel(keys, dealt, sizes):
        i = cuda.grid(1)
        active = cuda.ballot_sync(FULL_WARP, i < keys.size)
        if i < keys.size:
            key = keys[i]
            bucket = key % buckets
            peers = cuda.match_any_sync(active, bucket)
            leader = cuda.ffs(peers) - 1
            start = 0
            if cuda.laneid == leader:
                start = cuda.atomic.add(sizes, bucket, cuda.popc(peers))
            start = cuda.shfl_sync(peers, start, leader)
            dealt[bucket, start + cuda.popc(peers & cuda.lanemask_lt())] = key

    @parallel
    def cpu(keys, dealt, sizes):
        parts = get_num_threads()
        counts = np.zeros((parts, buckets), int64)
        for part in prange(parts - 1):
            own = np.zeros(buckets, int64)
            for key in keys[part * keys.size // parts : (part + 1) * keys.size // parts]:
                own[key % buckets] += 1
            counts[part + 1] = own
        for part in prange(parts):
            at = counts[: part + 1].sum(axis=0)
            for key in keys[part * keys.size // parts : (part + 1) * keys.size // parts]:
                dealt[key % buckets, at[key % buckets]] = key
                at[key % buckets] += 1
            if part == parts - 1:
                sizes[:] = at

    def canonical(dealt, sizes):
        return np.sort(dealt), sizes

    outputs = np.zeros((buckets, n // 5), int32), np.zeros(buckets, int32)
    return Case(kernel[cover(n, 512)], cpu, (integers(0, 2**31, n),), outputs, canonical=canonical)


@workload("set6")
def odd_even_sort(tiny):
    """Rows of 32 keys, each sorted by a warp whose neighbouring lanes swap. The CPU's side sorts by insertion."""
    rows = 11 if tiny else 20_000

    @cuda.jit
    def kernel(keys):
        row, lane = cuda.grid(1) // 32, cuda.laneid
        if row >= keys.shape[0]:
            return
        key = keys[row, lane]
        for phase in range(32):
            partner = lane + 1 if (lane + phase) % 2 == 0 else lane - 1
            if partner < 0 or partner > 31:
                partner = lane
            other = cuda.shfl_sync(FULL_WARP, key, partner)
            key = min(key, other) if lane < partner else max(key, other)
        keys[row, lane] = key

    @parallel
    def cpu(keys):
        for row in prange(len(keys)):
            for i in range(1, keys.shape[1]):
                key, j = keys[row, i], i
                while j > 0 and keys[row, j - 1] > key:
                    keys[row, j] = keys[row, j - 1]
                    j -= 1
                keys[row, j] = key

    return Case(kernel[cover(rows * 32, 128)], cpu, (), (integers(0, 10**6, (rows, 32)),))
