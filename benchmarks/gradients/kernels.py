"""The forward kernels, written as a Numba CUDA user would, with no thought for gradients."""

import math
from functools import partial

import numpy as np
from lanewise import cuda, diff, vec
from lanewise.cuda import float32x2, float32x3, float32x4, int32x2

from workloads import DT, GAMMA, OPAQUE, REACH, SOFTENING, STEPS, STIFFNESS, Run, empty_table

TILE = 128
jit = cuda.jit(weak_literals=True)


@jit
def pull_springs(position, rest, ends, force):
    s = cuda.grid(1)
    if s < len(rest):
        a, b = ends[s]
        offset = position[b] - position[a]
        pull = offset * (STIFFNESS * (1 - rest[s] / vec.length(offset)))
        cuda.atomic.add(force, a, pull)
        cuda.atomic.sub(force, b, pull)


@jit
def advance(position, velocity, force):
    i = cuda.grid(1)
    if i < len(position):
        velocity[i] += force[i] * DT
        position[i] += velocity[i] * DT
        force[i] = float32x3.splat(0)


@jit
def potential(bodies, energy):
    tile = cuda.shared.array(TILE, float32x4)
    i, t = cuda.grid(1), cuda.threadIdx.x
    own = bodies[min(i, len(bodies) - 1)]
    total = 0.0
    for start in range(0, len(bodies), TILE):
        tile[t] = bodies[start + t] if start + t < len(bodies) else float32x4.splat(0)
        cuda.syncthreads()
        for other in tile:
            offset = other.xyz - own.xyz
            total += other.w / math.sqrt(offset @ offset + SOFTENING)
        cuda.syncthreads()
    if i < len(bodies):
        energy[i] = -own.w * total


def clamped(image, y, x):
    return vec.clamp(y, 0, image.shape[0] - 1), vec.clamp(x, 0, image.shape[1] - 1)


@jit
def follow_flow(image, flow, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        left, top = int32x2(x, y) + int32x2(np.floor(flow[y, x]))
        u, v = vec.fract(flow[y, x])
        upper = vec.lerp(image[clamped(image, top, left)], image[clamped(image, top, left + 1)], u)
        lower = vec.lerp(image[clamped(image, top + 1, left)], image[clamped(image, top + 1, left + 1)], u)
        out[y, x] = vec.lerp(upper, lower, v)


@jit
def blend(shapes, colours, image):
    x, y = cuda.grid(2)
    if y < image.shape[0] and x < image.shape[1]:
        light, total = 1.0, float32x3.splat(0)
        for k in range(len(shapes)):
            offset = (float32x2(x, y) - shapes[k].xy) * shapes[k].zw
            if offset @ offset > REACH:
                continue
            alpha = colours[k].a * math.exp(-(offset @ offset))
            total += colours[k].rgb * (light * alpha)
            light *= 1 - alpha
            if light < OPAQUE:
                break
        image[y, x] = total


@jit
def align(a, b, table, cost):
    """A block takes a pair of series, and a thread takes a row of its table."""
    pair, i, length = cuda.blockIdx.x, cuda.threadIdx.x, a.shape[1]
    for diagonal in range(2 * length - 1):
        j = diagonal - i
        if 0 <= j < length:
            routes = float32x3(table[pair, i, j], table[pair, i, j + 1], table[pair, i + 1, j])
            soft = routes.min() - GAMMA * math.log(np.exp((routes.min() - routes) / GAMMA).sum())
            table[pair, i + 1, j + 1] = (a[pair, i] - b[pair, j]) ** 2 + soft
        cuda.syncthreads()
    if i == 0:
        cost[pair] = table[pair, length, length]


def over_pixels(kernel, image):
    return kernel[(math.ceil(image.shape[1] / 16), math.ceil(image.shape[0] / 16)), (16, 16)]


def vectors(*arrays):
    return [cuda.as_vectors(a) for a in arrays]


def zeros(shape):
    return cuda.to_device(np.zeros(shape, np.float32))


def stepped(position, velocity, rest, ends):
    x, v, force, ends = vectors(position.copy(), velocity.copy(), zeros(position.shape), ends)
    for _ in range(STEPS):
        pull_springs.forall(len(rest))(x, rest, ends, force)
        advance.forall(len(x))(x, v, force)
    return cuda.as_scalars(x)


def energies(bodies):
    energy = cuda.device_array(len(bodies), np.float32)
    potential[math.ceil(len(bodies) / TILE), TILE](*vectors(bodies), energy)
    return energy


def resampled(image, flow):
    out = cuda.device_array_like(image)
    over_pixels(follow_flow, out)(*vectors(image, flow, out))
    return out


def blended(shapes, colours, side=128):
    image = cuda.device_array((side, side, 3), np.float32)
    over_pixels(blend, image)(*vectors(shapes, colours, image))
    return image


def aligned(a, b):
    cost = cuda.device_array(len(a), np.float32)
    align[a.shape](a, b, cuda.to_device(empty_table(*a.shape)), cost)
    return cost


def prepared(function, seed, *inputs):
    seed, *inputs = map(cuda.to_device, (seed, *inputs))
    results = []

    def both():
        output, pullback = diff.vjp(function, *inputs)
        results[:] = output, *(gradient for gradient in pullback(seed) if gradient is not None)
        cuda.synchronize()

    return Run(lambda: (function(*inputs), cuda.synchronize()), both, lambda: [each.copy_to_host() for each in results])


springs, nbody, resample, splat, dtw = (
    partial(prepared, function) for function in (stepped, energies, resampled, blended, aligned)
)
