"""Kernels that pass once over their arrays, and do little with each element."""

import math

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, uint8, uint16

from ..cases import Case, cover, floats, inlined, integers, parallel, workload


@workload("set7")
def condense_vapour(tiny):
    """A weather model's saturation step, in place and in float64: vapour turns to cloud or back, and heats the air."""
    n = 1000 if tiny else 1_000_000
    latent, heat_capacity = 2.5e6, 1004.0

    @cuda.jit
    def kernel(pressure, n, temperature, vapour, cloud):
        i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if i >= n:
            return
        t = temperature[i]
        saturated = 380.0 / pressure[i] * math.exp(17.27 * (t - 273.0) / (t - 36.0))
        slope = 4093.0 * saturated / (t - 36.0) ** 2
        change = max((vapour[i] - saturated) / (1.0 + slope * latent / heat_capacity), -cloud[i])
        temperature[i] = t + change * latent / heat_capacity
        vapour[i] -= change
        cloud[i] += change

    @parallel
    def cpu(pressure, n, temperature, vapour, cloud):
        for i in prange(n):
            t = temperature[i]
            saturated = 380.0 / pressure[i] * math.exp(17.27 * (t - 273.0) / (t - 36.0))
            slope = 4093.0 * saturated / (t - 36.0) ** 2
            change = max((vapour[i] - saturated) / (1.0 + slope * latent / heat_capacity), -cloud[i])
            temperature[i] = t + change * latent / heat_capacity
            vapour[i] -= change
            cloud[i] += change

    a, b, c, d = floats(0, 4, n).astype(float64)
    return Case(kernel[cover(n, 256)], cpu, (6e4 + 4e4 * a, n), (265 + 35 * b, 0.02 * c, 0.002 * d), 1e-10)


@workload("set7")
def dequantise_nibbles(tiny):
    """Expand 4-bit weights to float32, a byte to a thread. Each group of 64 weights has a scale and a zero point."""
    rows, columns = (5, 192) if tiny else (3584, 4096)
    group = 64

    @cuda.jit
    def kernel(packed, scales, zeros, weights):
        j, row = cuda.grid(2)
        if row < packed.shape[0] and j < packed.shape[1]:
            g = 2 * j // group
            scale, zero = scales[row, g], float32(zeros[row, g])
            byte = packed[row, j]
            weights[row, 2 * j] = (float32(byte & 15) - zero) * scale
            weights[row, 2 * j + 1] = (float32(byte >> 4) - zero) * scale

    @parallel
    def cpu(packed, scales, zeros, weights):
        for row in prange(packed.shape[0]):
            for g in range(scales.shape[1]):
                scale, zero = scales[row, g], float32(zeros[row, g])
                for k in range(group // 2):
                    j = g * (group // 2) + k
                    byte = packed[row, j]
                    weights[row, 2 * j] = (float32(byte & 15) - zero) * scale
                    weights[row, 2 * j + 1] = (float32(byte >> 4) - zero) * scale

    groups = rows, columns // group
    inputs = integers(0, 256, (rows, columns // 2), uint8), floats(1, *groups), integers(2, 16, groups, uint8)
    return Case(kernel[cover((columns // 2, rows), (32, 8))], cpu, inputs, (np.zeros((rows, columns), float32),), 1e-6)


@workload("set7")
def calibrate_exposures(tiny):
    """Take the bias and the dark current off a telescope's uint16 frames, and divide by the flat field."""
    frames, height, width = (3, 19, 37) if tiny else (10, 900, 1200)

    @cuda.jit
    def kernel(raw, bias, dark, flat, seconds, width, height, out):
        x = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        y = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        frame = cuda.blockIdx.z
        if x < width and y < height:
            pixel = y * width + x
            at = frame * width * height + pixel
            signal = float32(raw[at]) - bias[pixel] - dark[pixel] * seconds[frame]
            out[at] = max(signal, float32(0)) / flat[pixel]

    @parallel
    def cpu(raw, bias, dark, flat, seconds, width, height, out):
        pixels = width * height
        for frame in prange(seconds.size):
            source, target = raw[frame * pixels : (frame + 1) * pixels], out[frame * pixels : (frame + 1) * pixels]
            exposure = seconds[frame]
            for pixel in range(pixels):
                signal = float32(source[pixel]) - bias[pixel] - dark[pixel] * exposure
                target[pixel] = max(signal, float32(0)) / flat[pixel]

    n = height * width
    raw, seconds = integers(0, 40000, frames * n, uint16), 30 + 60 * floats(4, frames)
    inputs = raw, 500 + 20 * floats(1, n), floats(2, n), 0.9 + floats(3, n) / 5, seconds, width, height
    gpu = kernel[cover((width, height, frames), (16, 16, 1))]
    return Case(gpu, cpu, inputs, (np.zeros(frames * n, float32),), 1e-5)


@workload("set8")
def plastic_stress(tiny):
    """Add a step of strain to the six stresses at each point of a metal, and scale them back to the yield surface."""
    n = 301 if tiny else 620_000
    shear, bulk, strength, hardening = 80e3, 160e3, 250.0, 1200.0

    def update(strain, stress, plastic, i):
        swell = strain[0, i] + strain[1, i] + strain[2, i]
        old_mean = (stress[0, i] + stress[1, i] + stress[2, i]) / 3.0
        xx = stress[0, i] - old_mean + 2.0 * shear * (strain[0, i] - swell / 3.0)
        yy = stress[1, i] - old_mean + 2.0 * shear * (strain[1, i] - swell / 3.0)
        zz = stress[2, i] - old_mean + 2.0 * shear * (strain[2, i] - swell / 3.0)
        xy = stress[3, i] + shear * strain[3, i]
        yz = stress[4, i] + shear * strain[4, i]
        zx = stress[5, i] + shear * strain[5, i]
        mises = math.sqrt(1.5 * (xx * xx + yy * yy + zz * zz) + 3.0 * (xy * xy + yz * yz + zx * zx))
        excess = mises - (strength + hardening * plastic[i])
        scale = 1.0
        if excess > 0.0:
            slip = excess / (3.0 * shear + hardening)
            plastic[i] += slip
            scale = 1.0 - 3.0 * shear * slip / mises
        mean = old_mean + bulk * swell
        stress[0, i] = scale * xx + mean
        stress[1, i] = scale * yy + mean
        stress[2, i] = scale * zz + mean
        stress[3, i] = scale * xy
        stress[4, i] = scale * yz
        stress[5, i] = scale * zx

    on_gpu, on_cpu = cuda.jit(update, device=True), inlined(update)

    @cuda.jit
    def kernel(strain, stress, plastic):
        i = cuda.grid(1)
        if i < plastic.size:
            on_gpu(strain, stress, plastic, i)

    @parallel
    def cpu(strain, stress, plastic):
        for i in prange(plastic.size):
            on_cpu(strain, stress, plastic, i)

    rng = np.random.default_rng(0)
    strain, stress = rng.normal(0, 3e-4, (6, n)), rng.normal(0, 60, (6, n))
    return Case(kernel[cover(n, 256)], cpu, (strain,), (stress, rng.random(n) / 100), 1e-10)


@workload("set8")
def vegetation_indices(tiny):
    """Two measures of greenness from a satellite's uint16 bands, with a fill value under the flagged clouds."""
    height, width = (19, 45) if tiny else (1800, 2200)
    gain, fill = float32(1e-4), float32(-2)

    @cuda.jit
    def kernel(bands, flags, rows, columns, ndvi, evi):
        x = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        y = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        if x >= columns or y >= rows:
            return
        if flags[y, x] & 0x0A:
            ndvi[y, x] = fill
            evi[y, x] = fill
            return
        blue = gain * float32(bands[0, y, x])
        red = gain * float32(bands[1, y, x])
        infrared = gain * float32(bands[2, y, x])
        ndvi[y, x] = (infrared - red) / (infrared + red)
        evi[y, x] = float32(2.5) * (infrared - red) / (infrared + float32(6) * red - float32(7.5) * blue + float32(1))

    @parallel
    def cpu(bands, flags, rows, columns, ndvi, evi):
        for y in prange(rows):
            for x in range(columns):
                if flags[y, x] & 0x0A:
                    ndvi[y, x] = fill
                    evi[y, x] = fill
                else:
                    blue = gain * float32(bands[0, y, x])
                    red = gain * float32(bands[1, y, x])
                    infrared = gain * float32(bands[2, y, x])
                    ndvi[y, x] = (infrared - red) / (infrared + red)
                    haze = infrared + float32(6) * red - float32(7.5) * blue + float32(1)
                    evi[y, x] = float32(2.5) * (infrared - red) / haze

    limits = 700, 2000, 5000
    bands = np.stack([100 + integers(seed, limit, (height, width), uint16) for seed, limit in enumerate(limits)])
    cloud = np.sin(np.arange(height) / 7)[:, None] * np.sin(np.arange(width) / 11) > 0.5
    flags = (integers(3, 2, (height, width), uint8) + 8 * cloud).astype(uint8)
    outputs = np.zeros((height, width), float32), np.zeros((height, width), float32)
    return Case(kernel[cover((width, height), (32, 8))], cpu, (bands, flags, height, width), outputs, 1e-5)


@workload("set8")
def spin_rigid_bodies(tiny):
    """Turn each body's quaternion by its angular velocity and normalise it, in flat arrays by a grid-stride loop."""
    n, blocks = (777, 2) if tiny else (2_000_000, 320)

    def turn(spin, dt, attitude, i):
        half = float32(0.5) * dt
        p, q, r = half * spin[3 * i], half * spin[3 * i + 1], half * spin[3 * i + 2]
        w, x, y, z = attitude[4 * i], attitude[4 * i + 1], attitude[4 * i + 2], attitude[4 * i + 3]
        new_w = w - x * p - y * q - z * r
        new_x = x + w * p + y * r - z * q
        new_y = y + w * q + z * p - x * r
        new_z = z + w * r + x * q - y * p
        scale = float32(1) / math.sqrt(new_w * new_w + new_x * new_x + new_y * new_y + new_z * new_z)
        attitude[4 * i] = scale * new_w
        attitude[4 * i + 1] = scale * new_x
        attitude[4 * i + 2] = scale * new_y
        attitude[4 * i + 3] = scale * new_z

    on_gpu, on_cpu = cuda.jit(turn, device=True), inlined(turn)

    @cuda.jit
    def kernel(spin, dt, count, attitude):
        for i in range(cuda.grid(1), count, cuda.gridsize(1)):
            on_gpu(spin, dt, attitude, i)

    @parallel
    def cpu(spin, dt, count, attitude):
        for i in prange(count):
            on_cpu(spin, dt, attitude, i)

    attitude = floats(1, n, 4) - float32(0.5)
    attitude /= np.linalg.norm(attitude, axis=1, keepdims=True)
    return Case(kernel[blocks, 256], cpu, (10 * floats(0, 3 * n) - 5, float32(0.02), n), (attitude.ravel(),), 1e-5)
