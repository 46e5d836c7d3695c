"""Kernels in which each thread runs a loop of arithmetic."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int32, int64, uint8, uint32

from ..cases import Case, cover, floats, inlined, integers, parallel, workload


@workload("set7")
def mortgage_values(tiny):
    """The present value of each loan, in float64. Over 360 months, borrowers repay faster when the market is cheap."""
    loans, months = (70, 24) if tiny else (10_000, 360)

    def present_value(balance, rate, payment, market, discount, months):
        alive, value = 1.0, 0.0
        for month in range(months):
            interest = balance * rate
            principal = min(payment - interest, balance)
            balance -= principal
            early = min(max(0.004 + 6.0 * (rate - market[month]), 0.001), 0.04)
            value += alive * (interest + principal + early * balance) * discount[month]
            alive *= 1.0 - early
        return value

    on_gpu, on_cpu = cuda.jit(present_value, device=True), inlined(present_value)

    @cuda.jit
    def kernel(balances, rates, market, discount, months, values):
        for i in range(cuda.grid(1), values.shape[0], cuda.gridsize(1)):
            payment = balances[i] * rates[i] / (1.0 - (1.0 + rates[i]) ** -months)
            values[i] = on_gpu(balances[i], rates[i], payment, market, discount, months)

    @parallel
    def cpu(balances, rates, market, discount, months, values):
        for i in prange(values.shape[0]):
            payment = balances[i] * rates[i] / (1.0 - (1.0 + rates[i]) ** -months)
            values[i] = on_cpu(balances[i], rates[i], payment, market, discount, months)

    a, b = floats(0, 2, loans).astype(float64)
    market = 0.004 + 0.0015 * np.sin(np.arange(months) / 30)
    inputs = 1e5 + 4e5 * a, 0.002 + 0.005 * b, market, np.cumprod(1 / (1 + market)), months
    return Case(kernel[2 if tiny else 32, 128], cpu, inputs, (np.zeros(loans),), 1e-9)


@workload("set7")
def absorption_spectrum(tiny):
    """The light that each layer of a gas lets through: a thread to a wavenumber sums the profiles of all the lines."""
    layers, points, lines = (3, 150, 11) if tiny else (12, 3000, 400)

    @cuda.jit
    def kernel(centres, strengths, widths, pressures, start, spacing, out):
        i, layer = cuda.grid(2)
        if i < out.shape[1]:
            wavenumber = start + float32(i) * spacing
            depth = float32(0)
            for line in range(centres.size):
                width = widths[line] * pressures[layer]
                away = wavenumber - centres[line]
                depth += strengths[line] * width / (away * away + width * width)
            out[layer, i] = math.exp(-depth / float32(math.pi))

    @parallel
    def cpu(centres, strengths, widths, pressures, start, spacing, out):
        for layer in prange(out.shape[0]):
            for i in range(out.shape[1]):
                wavenumber = start + float32(i) * spacing
                depth = float32(0)
                for line in range(centres.size):
                    width = widths[line] * pressures[layer]
                    away = wavenumber - centres[line]
                    depth += strengths[line] * width / (away * away + width * width)
                out[layer, i] = math.exp(-depth / float32(math.pi))

    catalogue = 600 + points / 32 * floats(0, lines), floats(1, lines) / 5, 0.05 + floats(2, lines) / 20
    inputs = *catalogue, np.linspace(1, 0.3, layers, dtype=float32), float32(600), float32(1 / 32)
    gpu = kernel[cover((points, layers), (128, 1))]
    return Case(gpu, cpu, inputs, (np.zeros((layers, points), float32),), 1e-4)


@workload("set7")
def erasure_parity(tiny):
    """Four parity shards of ten data shards in GF(256): a thread takes a word of four bytes, and shifts and adds."""
    words = 300 if tiny else 200_000
    data_shards, parity_shards = 10, 4

    def multiply(word, factor):
        product = uint32(0)
        for bit in range(8):
            if (factor >> bit) & 1:
                product = uint32(product ^ word)
            word = uint32(((word & 0x7F7F7F7F) << 1) ^ (((word >> 7) & 0x01010101) * 0x1D))
        return product

    on_gpu, on_cpu = cuda.jit(multiply, device=True), inlined(multiply)

    @cuda.jit
    def kernel(matrix, data, n, parity):
        i = cuda.grid(1)
        if i < n:
            for p in range(parity_shards):
                total = uint32(0)
                for d in range(data_shards):
                    total ^= on_gpu(data[d * n + i], matrix[p * data_shards + d])
                parity[p * n + i] = total

    @parallel
    def cpu(matrix, data, n, parity):
        for p in prange(parity_shards):
            target = parity[p * n : (p + 1) * n]
            target[:] = 0
            for d in range(data_shards):
                source, factor = data[d * n : (d + 1) * n], matrix[p * data_shards + d]
                for i in range(n):
                    target[i] ^= on_cpu(source[i], factor)

    inputs = 1 + integers(0, 255, parity_shards * data_shards, uint8), integers(1, 2**32, data_shards * words, uint32)
    return Case(kernel[cover(words, 512)], cpu, (*inputs, words), (np.zeros(parity_shards * words, uint32),))


@workload("set8")
def catchment_runoff(tiny):
    """A thread carries the snow, soil and groundwater of a catchment through a year of days, and writes each flow."""
    days, n = (23, 150) if tiny else (365, 12_000)

    def day(rain, warmth, capacity, drain, snow, soil, ground):
        if warmth < float32(0):
            snow += rain
            water = float32(0)
        else:
            melt = min(snow, float32(3) * warmth)
            snow -= melt
            water = rain + melt
        wetness = min(soil / capacity, float32(1))
        spill = water * wetness * wetness
        soil += water - spill - float32(0.15) * max(warmth, float32(0)) * wetness
        ground += spill
        flow = drain * ground
        return flow, snow, soil, ground - flow

    on_gpu, on_cpu = cuda.jit(day, device=True), inlined(day)

    @cuda.jit
    def kernel(rain, warmth, capacity, drain, flow):
        c = cuda.grid(1)
        if c >= flow.shape[1]:
            return
        room, rate = capacity[c], drain[c]
        snow, soil, ground = float32(0), float32(0.5) * room, float32(10)
        for t in range(flow.shape[0]):
            flow[t, c], snow, soil, ground = on_gpu(rain[t, c], warmth[t, c], room, rate, snow, soil, ground)

    @parallel
    def cpu(rain, warmth, capacity, drain, flow):
        count = flow.shape[1]
        snow, soil, ground = np.zeros(count, float32), float32(0.5) * capacity, np.full(count, 10, float32)
        for t in range(flow.shape[0]):
            for c in prange(count):
                state = on_cpu(rain[t, c], warmth[t, c], capacity[c], drain[c], snow[c], soil[c], ground[c])
                flow[t, c], snow[c], soil[c], ground[c] = state

    rain = np.maximum(30 * floats(0, days, n) - 18, 0)
    warmth = (10 * floats(1, days, n) - 12 * np.cos(np.arange(days) * 2 * np.pi / days)[:, None]).astype(float32)
    inputs = rain, warmth, 100 + 200 * floats(2, n), float32(0.02) + floats(3, n) / 10
    return Case(kernel[cover(n, 128)], cpu, inputs, (np.zeros((days, n), float32),), 1e-4)


@workload("set8")
def geoid_heights(tiny):
    """Sum spherical harmonics at scattered places in float64, by Legendre's recurrence in a triangle of loops."""
    n, degree = (150, 6) if tiny else (12_000, 36)

    def synthesise(latitude, longitude, rise, fall, cosines, sines, degree):
        t, u = math.sin(latitude), math.cos(latitude)
        cos_step, sin_step = math.cos(longitude), math.sin(longitude)
        cos_m, sin_m, diagonal, total = 1.0, 0.0, 1.0, 0.0
        k = 0
        for m in range(degree + 1):
            previous, current = 0.0, diagonal
            even = odd = 0.0
            for _ in range(m, degree + 1):
                even += cosines[k] * current
                odd += sines[k] * current
                previous, current = current, rise[k] * t * current - fall[k] * previous
                k += 1
            total += even * cos_m + odd * sin_m
            cos_m, sin_m = cos_m * cos_step - sin_m * sin_step, sin_m * cos_step + cos_m * sin_step
            diagonal *= u * math.sqrt((2 * m + 3) / (2 * m + 2))
        return total

    on_gpu, on_cpu = cuda.jit(synthesise, device=True), inlined(synthesise)

    @cuda.jit
    def kernel(latitude, longitude, rise, fall, cosines, sines, degree, heights):
        i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if i < heights.shape[0]:
            heights[i] = on_gpu(latitude[i], longitude[i], rise, fall, cosines, sines, degree)

    @parallel
    def cpu(latitude, longitude, rise, fall, cosines, sines, degree, heights):
        for i in prange(heights.shape[0]):
            heights[i] = on_cpu(latitude[i], longitude[i], rise, fall, cosines, sines, degree)

    rng = np.random.default_rng(0)
    m, d = np.triu_indices(degree + 1)
    d = d + 1
    rise = np.sqrt((4 * d * d - 1) / (d * d - m * m))
    fall = np.sqrt((2 * d + 1) * ((d - 1) ** 2 - m * m) / (np.abs(2 * d - 3) * (d * d - m * m)))
    cosines, sines = (rng.normal(size=len(d)) / d**2 for _ in range(2))
    inputs = rng.uniform(-1.5, 1.5, n), rng.uniform(-np.pi, np.pi, n), rise, fall, cosines, sines, degree
    return Case(kernel[cover(n, 64)], cpu, inputs, (np.zeros(n),), 1e-10)


@workload("set8")
def secret_shares(tiny):
    """Shamir's shares: evaluate each secret's polynomial at each holder's point, modulo the prime 2 ** 31 - 1."""
    secrets, holders, threshold = (21, 13, 5) if tiny else (3000, 48, 24)
    prime = 2**31 - 1

    @cuda.jit
    def kernel(coefficients, points, shares):
        i = cuda.grid(1)
        if i < secrets * holders:
            secret = i // holders
            x = int64(points[i % holders])
            value = int64(0)
            for k in range(threshold - 1, -1, -1):
                value = (value * x + coefficients[secret * threshold + k]) % prime
            shares[i] = value

    @parallel
    def cpu(coefficients, points, shares):
        for secret in prange(secrets):
            for holder in range(holders):
                x = int64(points[holder])
                value = int64(0)
                for k in range(threshold - 1, -1, -1):
                    value = (value * x + coefficients[secret * threshold + k]) % prime
                shares[secret * holders + holder] = value

    inputs = integers(0, prime, secrets * threshold), 1 + integers(1, prime - 1, holders)
    return Case(kernel[cover(secrets * holders, 256)], cpu, inputs, (np.zeros(secrets * holders, int32),))
