"""Kernels whose warps shuffle, vote and wait for each other."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, int8, int16, int32, int64, uint8, uint32

from ..cases import FULL_WARP, Case, cover, floats, integers, parallel, workload

WARP = 32


@workload("set7")
def viterbi_packets(tiny):
    """Decode a convolutional code of 32 states: a warp to a packet, a lane to a state, and a ballot to a step."""
    packets, steps = (5, 20) if tiny else (1000, 256)

    @cuda.jit
    def kernel(soft, signs, decisions, bits):
        packet, state = cuda.grid(1) // WARP, cuda.threadIdx.x & (WARP - 1)
        if packet >= soft.shape[0]:
            return
        a0, b0, a1, b1 = signs[0, 0, state], signs[0, 1, state], signs[1, 0, state], signs[1, 1, state]
        metric = int32(0 if state == 0 else -10000)
        for t in range(soft.shape[1]):
            a, b = soft[packet, t, 0], soft[packet, t, 1]
            low = cuda.shfl_sync(FULL_WARP, metric, state >> 1) + a0 * a + b0 * b
            high = cuda.shfl_sync(FULL_WARP, metric, (state >> 1) + 16) + a1 * a + b1 * b
            metric = int32(max(low, high))
            votes = cuda.ballot_sync(FULL_WARP, high > low)
            if state == 0:
                decisions[packet, t] = votes
        if state == 0:
            at = 0
            for t in range(soft.shape[1] - 1, -1, -1):
                bits[packet, t] = at & 1
                at = (at >> 1) + 16 * ((int64(decisions[packet, t]) >> at) & 1)

    @parallel
    def cpu(soft, signs, decisions, bits):
        for packet in prange(soft.shape[0]):
            metrics, after = np.empty(WARP, int32), np.empty(WARP, int32)
            for state in range(WARP):
                metrics[state] = 0 if state == 0 else -10000
            for t in range(soft.shape[1]):
                a, b = soft[packet, t, 0], soft[packet, t, 1]
                votes = 0
                for state in range(WARP):
                    low = metrics[state >> 1] + signs[0, 0, state] * a + signs[0, 1, state] * b
                    high = metrics[(state >> 1) + 16] + signs[1, 0, state] * a + signs[1, 1, state] * b
                    after[state] = max(low, high)
                    votes |= int64(high > low) << state
                decisions[packet, t] = votes
                for state in range(WARP):
                    metrics[state] = after[state]
            at = 0
            for t in range(soft.shape[1] - 1, -1, -1):
                bits[packet, t] = at & 1
                at = (at >> 1) + 16 * ((int64(decisions[packet, t]) >> at) & 1)

    parities = [[[((s + top) & taps).bit_count() & 1 for s in range(32)] for taps in (0o65, 0o57)] for top in (0, 32)]
    inputs = integers(0, 63, (packets, steps, 2), int8) - int8(31), 1 - 2 * np.array(parities, int32)
    outputs = np.zeros((packets, steps), uint32), np.zeros((packets, steps), uint8)
    return Case(kernel[cover(packets * WARP, 128)], cpu, inputs, outputs)


@workload("set7")
def discounted_returns(tiny):
    """The returns of a learning agent: a warp to a game scans a linear recurrence backwards, 32 steps at a time."""
    games, steps = (11, 70) if tiny else (5000, 1000)

    @cuda.jit
    def kernel(rewards, done, gamma, games, steps, returns):
        lane = cuda.threadIdx.x
        game = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
        if game < games:
            carry = float32(0)
            for start in range(0, steps, WARP):
                t = steps - 1 - start - lane
                factor, total = float32(1), float32(0)
                if t >= 0:
                    factor = float32(0) if done[game * steps + t] else gamma
                    total = rewards[game * steps + t]
                offset = 1
                while offset < WARP:
                    later_factor = cuda.shfl_up_sync(FULL_WARP, factor, offset)
                    later_total = cuda.shfl_up_sync(FULL_WARP, total, offset)
                    if lane >= offset:
                        total += factor * later_total
                        factor *= later_factor
                    offset *= 2
                total += factor * carry
                if t >= 0:
                    returns[game * steps + t] = total
                carry = cuda.shfl_sync(FULL_WARP, total, WARP - 1)

    @parallel
    def cpu(rewards, done, gamma, games, steps, returns):
        for game in prange(games):
            total = float32(0)
            for t in range(steps - 1, -1, -1):
                factor = float32(0) if done[game * steps + t] else gamma
                total = rewards[game * steps + t] + factor * total
                returns[game * steps + t] = total

    n = games * steps
    inputs = floats(0, n) - 0.3, floats(1, n) < 0.01, float32(0.99), games, steps
    return Case(kernel[math.ceil(games / 8), (WARP, 8)], cpu, inputs, (np.zeros(n, float32),), 1e-4)


@workload("set7")
def gene_trends(tiny):
    """Fit a line to each gene's measured levels in float64: a warp to a gene, with five sums by butterfly shuffles."""
    genes, samples = (11, 70) if tiny else (16_000, 400)

    @cuda.jit(device=True)
    def warp_sum(value):
        for mask in (16, 8, 4, 2, 1):
            value += cuda.shfl_xor_sync(FULL_WARP, value, mask)
        return value

    @cuda.jit
    def kernel(doses, levels, slopes, intercepts):
        lane = cuda.laneid
        for gene in range(cuda.grid(1) // WARP, genes, cuda.gridsize(1) // WARP):
            count, sx, sy, sxx, sxy = 0, 0.0, 0.0, 0.0, 0.0
            for j in range(lane, samples, WARP):
                x, y = doses[j], levels[gene, j]
                if not math.isnan(y):
                    count += 1
                    sx += x
                    sy += y
                    sxx += x * x
                    sxy += x * y
            count, sx, sy, sxx, sxy = warp_sum(count), warp_sum(sx), warp_sum(sy), warp_sum(sxx), warp_sum(sxy)
            if lane == 0:
                slope = (count * sxy - sx * sy) / (count * sxx - sx * sx)
                slopes[gene] = slope
                intercepts[gene] = (sy - slope * sx) / count

    @parallel
    def cpu(doses, levels, slopes, intercepts):
        for gene in prange(genes):
            count, sx, sy, sxx, sxy = 0, 0.0, 0.0, 0.0, 0.0
            for j in range(samples):
                x, y = doses[j], levels[gene, j]
                if not math.isnan(y):
                    count += 1
                    sx += x
                    sy += y
                    sxx += x * x
                    sxy += x * y
            slope = (count * sxy - sx * sy) / (count * sxx - sx * sx)
            slopes[gene] = slope
            intercepts[gene] = (sy - slope * sx) / count

    doses = np.linspace(0, 5, samples)
    levels = floats(0, genes, 1) * doses
    levels += floats(1, genes, samples)
    levels[floats(2, genes, samples) < 0.02] = np.nan
    return Case(kernel[1 if tiny else 120, 256], cpu, (doses, levels), (np.zeros(genes), np.zeros(genes)), 1e-9)


@workload("set8")
def compress_traces(tiny):
    """Block floating point for seismic samples: a warp finds the peak of 128 by butterflies, and rounds to int8."""
    groups = 21 if tiny else 60_000

    @cuda.jit
    def kernel(samples, scales, codes):
        group, lane = cuda.grid(1) // 32, cuda.threadIdx.x % 32
        if group >= scales.size:
            return
        held = cuda.local.array(4, float32)
        peak = float32(0)
        for k in range(4):
            held[k] = samples[group * 128 + k * 32 + lane]
            peak = max(peak, abs(held[k]))
        offset = 16
        while offset > 0:
            peak = max(peak, cuda.shfl_xor_sync(FULL_WARP, peak, offset))
            offset //= 2
        gain = float32(127) / peak if peak > 0 else float32(0)
        for k in range(4):
            codes[group * 128 + k * 32 + lane] = int8(math.floor(held[k] * gain + float32(0.5)))
        if lane == 0:
            scales[group] = peak

    @parallel
    def cpu(samples, scales, codes):
        for group in prange(scales.size):
            peak = float32(0)
            for k in range(128):
                peak = max(peak, abs(samples[group * 128 + k]))
            gain = float32(127) / peak if peak > 0 else float32(0)
            for k in range(128):
                codes[group * 128 + k] = int8(math.floor(samples[group * 128 + k] * gain + float32(0.5)))
            scales[group] = peak

    # Whole samples under an odd peak never land halfway between two codes, so fused rounding changes nothing.
    samples = (integers(0, 2000, (groups, 128)) - 1000).astype(float32)
    samples[np.arange(groups), integers(1, 128, groups)] = 1001 + 2 * integers(2, 500, groups)
    outputs = np.zeros(groups, float32), np.zeros(groups * 128, int8)
    return Case(kernel[cover(32 * groups, 256)], cpu, (samples.ravel(),), outputs)


@workload("set8")
def ensemble_quartiles(tiny):
    """The quartiles of 32 forecasts at each station: a lane to a member, which finds its rank by 32 shuffles."""
    stations = 19 if tiny else 25_000

    @cuda.jit
    def kernel(forecasts, quartiles):
        lane = cuda.threadIdx.x
        station = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
        if station < forecasts.shape[0]:
            mine = forecasts[station, lane]
            rank = 0
            for member in range(32):
                other = cuda.shfl_sync(FULL_WARP, mine, member)
                if other < mine or (other == mine and member < lane):
                    rank += 1
            if rank > 0 and rank % 8 == 0:
                quartiles[station, rank // 8 - 1] = mine

    @parallel
    def cpu(forecasts, quartiles):
        for station in prange(forecasts.shape[0]):
            ordered = np.empty(32, float32)
            for member in range(32):
                value, i = forecasts[station, member], member
                while i > 0 and ordered[i - 1] > value:
                    ordered[i] = ordered[i - 1]
                    i -= 1
                ordered[i] = value
            for k in range(3):
                quartiles[station, k] = ordered[8 * (k + 1)]

    forecasts = np.round(10 + 15 * floats(0, stations, 32), 1)
    return Case(kernel[math.ceil(stations / 4), (32, 4)], cpu, (forecasts,), (np.zeros((stations, 3), float32),))


@workload("set8")
def heartbeat_onsets(tiny):
    """List where each int16 trace rises through its threshold: a warp to a trace, with a ballot to place each find."""
    traces, length, room = (9, 150, 8) if tiny else (3000, 5000, 64)

    @cuda.jit
    def kernel(signal, thresholds, length, onsets, counts):
        trace, lane = cuda.grid(1) >> 5, cuda.laneid
        if trace >= counts.shape[0]:
            return
        level = thresholds[trace]
        found = 0
        for base in range(1, length, 32):
            t = base + lane
            rising = t < length and signal[trace, t] >= level and signal[trace, t - 1] < level
            votes = cuda.ballot_sync(FULL_WARP, rising)
            if rising:
                slot = found + cuda.popc(votes & cuda.lanemask_lt())
                if slot < room:
                    onsets[trace, slot] = t
            found += cuda.popc(votes)
        if lane == 0:
            counts[trace] = found

    @parallel
    def cpu(signal, thresholds, length, onsets, counts):
        for trace in prange(counts.shape[0]):
            level = thresholds[trace]
            found = 0
            for t in range(1, length):
                if signal[trace, t] >= level and signal[trace, t - 1] < level:
                    if found < room:
                        onsets[trace, found] = t
                    found += 1
            counts[trace] = found

    beat = np.arange(length, dtype=int16) % (80 + integers(0, 120, (traces, 1), int16))
    signal = integers(1, 100, (traces, length), int16) + 120 * np.maximum(8 - np.abs(beat - 40), 0)
    inputs = signal, 400 + integers(2, 200, traces, int16), length
    outputs = np.zeros((traces, room), int32), np.zeros(traces, int32)
    return Case(kernel[cover(32 * traces, 128)], cpu, inputs, outputs)
