"""Kernels whose threads leave their loops at different times."""

import math
import random

import numpy as np
from lanewise import cuda
from numba import prange
from numpy import float32, float64, int32, int64, uint8, uint64

from ..cases import Case, cover, floats, inlined, integers, parallel, workload


@workload("set7")
def riemann_pressure(tiny):
    """The exact pressure between two states of a gas, by Newton's method. Each wave is a shock or a rarefaction."""
    n = 300 if tiny else 70_000
    gamma = 1.4

    def wave(p, density, pressure):
        if p > pressure:
            b = (gamma - 1.0) / (gamma + 1.0) * pressure
            root = math.sqrt(2.0 / ((gamma + 1.0) * density * (p + b)))
            return (p - pressure) * root, root * (1.0 - 0.5 * (p - pressure) / (p + b))
        sound = math.sqrt(gamma * pressure / density)
        power = math.pow(p / pressure, (gamma - 1.0) / (2.0 * gamma))
        return 2.0 * sound / (gamma - 1.0) * (power - 1.0), power * pressure / (p * density * sound)

    on_gpu, on_cpu = cuda.jit(wave, device=True), inlined(wave)

    @cuda.jit
    def kernel(density, velocity, pressure, star):
        i = cuda.grid(1)
        if i >= star.size:
            return
        p = 0.5 * (pressure[i] + pressure[i + 1])
        for _ in range(30):
            left, left_slope = on_gpu(p, density[i], pressure[i])
            right, right_slope = on_gpu(p, density[i + 1], pressure[i + 1])
            step = (left + right + velocity[i + 1] - velocity[i]) / (left_slope + right_slope)
            p = max(p - step, 0.1 * p)
            if abs(step) < 1e-8 * p:
                break
        star[i] = p

    @parallel
    def cpu(density, velocity, pressure, star):
        for i in prange(star.size):
            p = 0.5 * (pressure[i] + pressure[i + 1])
            for _ in range(30):
                left, left_slope = on_cpu(p, density[i], pressure[i])
                right, right_slope = on_cpu(p, density[i + 1], pressure[i + 1])
                step = (left + right + velocity[i + 1] - velocity[i]) / (left_slope + right_slope)
                p = max(p - step, 0.1 * p)
                if abs(step) < 1e-8 * p:
                    break
            star[i] = p

    a, b, c = floats(0, 3, n + 1).astype(float64)
    return Case(kernel[cover(n, 128)], cpu, (0.2 + a, 2 * b - 1, 0.3 + 5 * c * c), (np.zeros(n),), 1e-7)


@workload("set7")
def map_window_queries(tiny):
    """Count the buildings that touch each window on a map, by a walk with a stack down a tree of bounding boxes."""
    side, n = (8, 150) if tiny else (128, 25_000)
    leaves = side * side

    def walk(boxes, children, windows, i, stack):
        x0, y0, x1, y1 = windows[i, 0], windows[i, 1], windows[i, 2], windows[i, 3]
        stack[0] = 0
        top, found = 1, 0
        while top > 0:
            top -= 1
            node = stack[top]
            if boxes[node, 0] > x1 or boxes[node, 2] < x0 or boxes[node, 1] > y1 or boxes[node, 3] < y0:
                continue
            if children[node, 0] < 0:
                found += 1
            else:
                stack[top] = children[node, 1]
                stack[top + 1] = children[node, 0]
                top += 2
        return found

    on_gpu, on_cpu = cuda.jit(walk, device=True), inlined(walk)

    @cuda.jit
    def kernel(boxes, children, windows, counts):
        stack = cuda.local.array(32, int32)
        i = cuda.grid(1)
        if i < windows.shape[0]:
            counts[i] = on_gpu(boxes, children, windows, i, stack)

    @parallel
    def cpu(boxes, children, windows, counts):
        n = windows.shape[0]
        for chunk in prange((n + 255) // 256):
            stack = np.empty(32, int32)
            for i in range(chunk * 256, min(chunk * 256 + 256, n)):
                counts[i] = on_cpu(boxes, children, windows, i, stack)

    code = np.arange(leaves)  # the buildings lie along a Morton curve
    cells = np.stack([sum(((code >> (2 * b + axis)) & 1) << b for b in range(8)) for axis in (0, 1)], 1)
    corners = cells + floats(0, leaves, 2)
    levels = [np.hstack([corners, corners + floats(1, leaves, 2)])]
    while len(levels[0]) > 1:
        pairs = levels[0].reshape(-1, 2, 4)
        levels.insert(0, np.hstack([pairs[:, :, :2].min(1), pairs[:, :, 2:].max(1)]))
    children = np.full((2 * leaves - 1, 2), -1, int32)
    children[: leaves - 1] = np.arange(1, 2 * leaves - 1).reshape(-1, 2)
    origins = side * floats(2, n, 2)
    inputs = np.vstack(levels).astype(float32), children, np.hstack([origins, origins + 4 * floats(3, n, 2)])
    return Case(kernel[cover(n, 64)], cpu, inputs, (np.zeros(n, int32),))


@workload("set7")
def parse_prices(tiny):
    """Read a column of text as int64 cents, a field to a thread, with signs, commas, points and some bad fields."""
    n = 300 if tiny else 500_000
    space, comma, minus, point, zero, nine = b" ,-.09"

    def parse(text, at, end):
        while at < end and text[at] == space:
            at += 1
        sign = 1
        if at < end and text[at] == minus:
            sign = -1
            at += 1
        value, digits, decimals = 0, 0, -1
        while at < end:
            letter = text[at]
            if zero <= letter <= nine:
                value = value * 10 + (int64(letter) - zero)
                digits += 1
                if decimals >= 0:
                    decimals += 1
            elif letter == point and decimals < 0:
                decimals = 0
            elif letter != comma:
                return 0, False
            at += 1
        for _ in range(max(decimals, 0), 2):
            value *= 10
        return sign * value, digits > 0 and decimals <= 2

    on_gpu, on_cpu = cuda.jit(parse, device=True), inlined(parse)

    @cuda.jit
    def kernel(text, offsets, n, cents, valid):
        i = cuda.grid(1)
        if i < n:
            cents[i], valid[i] = on_gpu(text, offsets[i], offsets[i + 1])

    @parallel
    def cpu(text, offsets, n, cents, valid):
        for i in prange(n):
            cents[i], valid[i] = on_cpu(text, offsets[i], offsets[i + 1])

    forms = "{:.2f}", "{:,.2f}", "{:.0f}", "{:.1f}", "{:10.2f}", "-{:.2f}", "{:.2f}"
    fields = [forms[i % 7].format(10 ** (7 * float(x))).encode() for i, x in enumerate(floats(0, 5000))]
    fields += [b"", b"n/a", b"12.5 EUR"] * 50
    column = [fields[i] for i in integers(1, len(fields), n)]
    offsets = np.cumsum([0, *map(len, column)]).astype(int32)
    inputs = np.frombuffer(b"".join(column), uint8).copy(), offsets, n
    return Case(kernel[cover(n, 256)], cpu, inputs, (np.zeros(n, int64), np.zeros(n, np.bool_)))


@workload("set8")
def village_outbreaks(tiny):
    """Gillespie's method for an epidemic in each village, event by event. Some die out at once, and some run on."""
    n, people = (150, 30) if tiny else (6000, 200)

    def simulate(state, contact):
        susceptible, infected, clock = people - 1, 1, 0.0
        while infected > 0:
            catching = contact * susceptible * infected / people
            rate = catching + 0.25 * infected
            state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
            clock -= math.log((float64(state >> uint64(40)) + 0.5) / 16777216.0) / rate
            state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
            if float64(state >> uint64(40)) / 16777216.0 * rate < catching:
                susceptible -= 1
                infected += 1
            else:
                infected -= 1
        return people - susceptible, clock

    on_gpu, on_cpu = cuda.jit(simulate, device=True), inlined(simulate)

    @cuda.jit
    def kernel(seeds, contact, cases, duration):
        i = cuda.grid(1)
        if i < n:
            cases[i], duration[i] = on_gpu(seeds[i], contact[i])

    @parallel
    def cpu(seeds, contact, cases, duration):
        for i in prange(n):
            cases[i], duration[i] = on_cpu(seeds[i], contact[i])

    inputs = integers(0, 2**63, n, uint64), np.random.default_rng(1).uniform(0.3, 0.9, n)
    return Case(kernel[cover(n, 128)], cpu, inputs, (np.zeros(n, int32), np.zeros(n)), 1e-10)


@workload("set8")
def unpack_scanlines(tiny):
    """Decode PackBits, a scanline to a thread: each header byte starts a run of one value or a stretch of literals."""
    lines, width = (70, 90) if tiny else (6000, 1728)

    def unpack(packed, starts, page, line):
        at, end, x = starts[line], starts[line + 1], 0
        while at < end:
            header = packed[at]
            at += 1
            if header < 128:
                for _ in range(header + 1):
                    page[line, x] = packed[at]
                    at += 1
                    x += 1
            elif header > 128:
                value = packed[at]
                at += 1
                for _ in range(257 - header):
                    page[line, x] = value
                    x += 1

    on_gpu, on_cpu = cuda.jit(unpack, device=True), inlined(unpack)

    @cuda.jit
    def kernel(packed, starts, page):
        line = cuda.grid(1)
        if line < page.shape[0]:
            on_gpu(packed, starts, page, line)

    @parallel
    def cpu(packed, starts, page):
        for line in prange(page.shape[0]):
            on_cpu(packed, starts, page, line)

    rng, stream, starts = random.Random(0), bytearray(), [0]
    for _ in range(lines):
        left = width
        while left:
            if left > 1 and rng.random() < 0.5:
                count = min(rng.randint(2, 60), left)
                stream += bytes((257 - count, rng.randrange(256)))
            else:
                count = min(rng.randint(1, 16), left)
                stream += bytes((count - 1,)) + rng.randbytes(count)
            left -= count
        starts.append(len(stream))
    inputs = np.array(stream, uint8), np.array(starts, int32)
    return Case(kernel[cover(lines, 64)], cpu, inputs, (np.zeros((lines, width), uint8),))


@workload("set8")
def chi_squared_tails(tiny):
    """The p-value of each test, by a series or by a continued fraction, each of which runs until it settles."""
    n = 300 if tiny else 120_000

    def tail(statistic, freedom):
        a, x = 0.5 * freedom, 0.5 * statistic
        if x <= 0.0:
            return 1.0
        front = math.exp(a * math.log(x) - x - math.lgamma(a))
        if x < a + 1.0:
            term = total = 1.0 / a
            for k in range(1, 200):
                term *= x / (a + k)
                total += term
                if term < 1e-13 * total:
                    break
            return 1.0 - front * total
        b = x + 1.0 - a
        c, d = 1e300, 1.0 / b
        fraction = d
        for k in range(1, 200):
            numerator = k * (a - k)
            b += 2.0
            d = 1.0 / (b + numerator * d)
            c = b + numerator / c
            fraction *= c * d
            if abs(c * d - 1.0) < 1e-13:
                break
        return front * fraction

    on_gpu, on_cpu = cuda.jit(tail, device=True), inlined(tail)

    @cuda.jit
    def kernel(statistic, freedom, n, p):
        for i in range(cuda.grid(1), n, cuda.gridsize(1)):
            p[i] = on_gpu(statistic[i], freedom[i])

    @parallel
    def cpu(statistic, freedom, n, p):
        for i in prange(n):
            p[i] = on_cpu(statistic[i], freedom[i])

    freedom = 1 + integers(0, 40, n)
    statistic = 1.2 * np.random.default_rng(1).chisquare(freedom)
    return Case(kernel[2 if tiny else 160, 128], cpu, (statistic, freedom, n), (np.zeros(n),), 1e-9)
