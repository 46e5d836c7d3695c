"""lanewise, with adjoints written by hand in the form that a plain reverse pass would give them.

Every sum that threads may share is an atomic, so these times are a bar for a first version to pass.
"""

import math

import kernels
import numpy as np
from kernels import TILE, clamped, jit, over_pixels, vectors
from lanewise import cuda, float32, vec
from lanewise.cuda import float32x2, float32x3, float32x4, int32x2

from workloads import DT, GAMMA, OPAQUE, REACH, SOFTENING, STEPS, STIFFNESS, Run, empty_table

TAPE = 256  # the most trips that `blend_back` can record


@jit
def pull_springs_back(position, rest, ends, d_position, d_rest, d_force):
    s = cuda.grid(1)
    if s < len(rest):
        a, b = ends[s]
        offset, d_pull = position[b] - position[a], (d_force[a] - d_force[b]) * STIFFNESS
        inverse = 1 / vec.length(offset)
        along = (offset @ d_pull) * inverse
        d_offset = d_pull * (1 - rest[s] * inverse) + offset * (rest[s] * along * inverse * inverse)
        d_rest[s] -= along
        cuda.atomic.add(d_position, b, d_offset)
        cuda.atomic.sub(d_position, a, d_offset)


@jit
def advance_back(d_position, d_velocity, d_force):
    i = cuda.grid(1)
    if i < len(d_position):
        d_velocity[i] += d_position[i] * DT
        d_force[i] = d_velocity[i] * DT


@jit
def potential_back(bodies, d_bodies, d_energy):
    tile, d_tile = cuda.shared.array(TILE, float32x4), cuda.shared.array(TILE, float32x4)
    i, t = cuda.grid(1), cuda.threadIdx.x
    own, seed = bodies[min(i, len(bodies) - 1)], d_energy[i] if i < len(bodies) else float32(0)
    d_total, d_own = -own.w * seed, float32x4.splat(0)
    for start in range(0, len(bodies), TILE):
        tile[t] = bodies[start + t] if start + t < len(bodies) else float32x4.splat(0)  # refilled, not taped
        d_tile[t] = float32x4.splat(0)
        cuda.syncthreads()
        for k in range(TILE):
            offset = tile[k].xyz - own.xyz
            inverse = 1 / math.sqrt(offset @ offset + SOFTENING)
            d_offset = offset * (-d_total * tile[k].w * inverse * inverse * inverse)
            d_own -= float32x4(d_offset, seed * tile[k].w * inverse)
            cuda.atomic.add(d_tile, k, float32x4(d_offset, d_total * inverse))
        cuda.syncthreads()
        if start + t < len(bodies):
            cuda.atomic.add(d_bodies, start + t, d_tile[t])
    if i < len(bodies):
        cuda.atomic.add(d_bodies, i, d_own)


@jit
def follow_flow_back(image, flow, d_image, d_flow, d_out):
    x, y = cuda.grid(2)
    if y < d_out.shape[0] and x < d_out.shape[1]:
        left, top = int32x2(x, y) + int32x2(np.floor(flow[y, x]))
        u, v = vec.fract(flow[y, x])
        total = float32x2.splat(0)
        for row, down, row_sign in ((top, 1 - v, -1), (top + 1, v, 1)):
            for column, across, column_sign in ((left, 1 - u, -1), (left + 1, u, 1)):
                index = clamped(image, row, column)
                total += float32x2(column_sign * down, row_sign * across) * (image[index] @ d_out[y, x])
                cuda.atomic.add(d_image, index, d_out[y, x] * (down * across))
        d_flow[y, x] = total


@jit
def blend_back(shapes, colours, d_shapes, d_colours, d_image):
    tape = cuda.local.array(TAPE, float32)
    x, y = cuda.grid(2)
    if y < d_image.shape[0] and x < d_image.shape[1]:
        light, trips = float32(1), 0
        for k in range(len(shapes)):
            tape[k], trips = light, k + 1
            offset = (float32x2(x, y) - shapes[k].xy) * shapes[k].zw
            if offset @ offset <= REACH:
                light *= 1 - colours[k].a * math.exp(-(offset @ offset))
                if light < OPAQUE:
                    break
        d_total, d_light = d_image[y, x], 0.0
        for k in range(len(shapes) - 1, -1, -1):  # from one start for all lanes, so that `k` stays uniform
            away = float32x2(x, y) - shapes[k].xy
            offset = away * shapes[k].zw
            if k < trips and offset @ offset <= REACH:
                falloff = math.exp(-(offset @ offset))
                alpha, gain = colours[k].a * falloff, colours[k].rgb @ d_total - d_light
                d_offset = offset * (-2 * tape[k] * gain * alpha)
                cuda.atomic.add(d_colours, k, float32x4(d_total * alpha, gain * falloff) * tape[k])
                cuda.atomic.add(d_shapes, k, float32x4(-d_offset * shapes[k].zw, d_offset * away))
                d_light += gain * alpha


@jit
def align_back(a, b, table, d_a, d_b, d_table, d_cost):
    pair, i, length = cuda.blockIdx.x, cuda.threadIdx.x, a.shape[1]
    if i == 0:
        d_table[pair, length, length] = d_cost[pair]
    for diagonal in range(2 * length - 2, -1, -1):
        cuda.syncthreads()
        j = diagonal - i
        if 0 <= j < length:
            routes = float32x3(table[pair, i, j], table[pair, i, j + 1], table[pair, i + 1, j])
            weights, d_cell = np.exp((routes.min() - routes) / GAMMA), d_table[pair, i + 1, j + 1]
            d_routes, d_gap = weights * (d_cell / weights.sum()), 2 * (a[pair, i] - b[pair, j]) * d_cell
            cuda.atomic.add(d_table, (pair, i, j), d_routes.x)
            cuda.atomic.add(d_table, (pair, i, j + 1), d_routes.y)
            cuda.atomic.add(d_table, (pair, i + 1, j), d_routes.z)
            d_a[pair, i] += d_gap
            cuda.atomic.sub(d_b, (pair, j), d_gap)


def forward_of(function, *inputs):
    inputs, output = [cuda.to_device(a) for a in inputs], []

    def forward():
        output[:] = [function(*inputs)]

    return Run(forward, None, lambda: [output[0].copy_to_host()])


def joined(run, backward, gradients):
    def both():
        run.forward()
        for gradient in gradients:
            gradient.fill(0)
        backward()

    return Run(run.forward, both, lambda: run.read() + gradients)


def springs(seed, position, velocity, rest, ends):
    x, v, force, d_x, d_v, d_force = np.zeros((6, *position.shape), np.float32)
    saved, d_rest = np.zeros((STEPS, *position.shape), np.float32), np.zeros_like(rest)
    xs, vs, forces, d_xs, d_vs, d_forces, pairs, history = vectors(x, v, force, d_x, d_v, d_force, ends, saved)

    def both():
        x[:], v[:], d_x[:], d_v[:], d_rest[:] = position, velocity, seed, 0, 0
        for step in range(STEPS):
            saved[step] = x  # the only overwritten array that an adjoint reads
            kernels.pull_springs.forall(len(rest))(xs, rest, pairs, forces)
            kernels.advance.forall(len(x))(xs, vs, forces)
        for step in reversed(range(STEPS)):
            advance_back.forall(len(x))(d_xs, d_vs, d_forces)
            pull_springs_back.forall(len(rest))(history[step], rest, pairs, d_xs, d_rest, d_forces)

    run = forward_of(kernels.stepped, position, velocity, rest, ends)
    return Run(run.forward, both, lambda: [x, d_x, d_v, d_rest])


def nbody(seed, bodies):
    gradient, launch = np.zeros_like(bodies), potential_back[math.ceil(len(bodies) / TILE), TILE]
    return joined(forward_of(kernels.energies, bodies), lambda: launch(*vectors(bodies, gradient), seed), [gradient])


def resample(seed, *inputs):
    gradients, launch = [np.zeros_like(a) for a in inputs], over_pixels(follow_flow_back, seed)
    return joined(
        forward_of(kernels.resampled, *inputs), lambda: launch(*vectors(*inputs, *gradients, seed)), gradients
    )


def splat(seed, *inputs):
    gradients, launch = [np.zeros_like(a) for a in inputs], over_pixels(blend_back, seed)
    return joined(forward_of(kernels.blended, *inputs), lambda: launch(*vectors(*inputs, *gradients, seed)), gradients)


def dtw(seed, a, b):
    table, cost, gradients = empty_table(*a.shape), np.zeros_like(seed), [np.zeros_like(a), np.zeros_like(b)]
    run = Run(lambda: kernels.align[a.shape](a, b, table, cost), None, lambda: [cost])
    return joined(run, lambda: align_back[a.shape](a, b, table, *gradients, np.zeros_like(table), seed), gradients)
