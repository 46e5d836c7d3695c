"""NVIDIA Warp on the CPU, where it uses one core. `name_rewritten` follows its advice for right gradients."""

# ruff: noqa: UP018  # in Warp, `float(0.0)` makes a variable and `0.0` a constant

from functools import partial

import numpy as np
import warp as wp

from workloads import DT, GAMMA, OPAQUE, REACH, SOFTENING, STEPS, STIFFNESS, Run, empty_table

Floats, Vec3s, Vec4s, Pixels = wp.array[float], wp.array[wp.vec3], wp.array[wp.vec4], wp.array2d[wp.vec3]
array = partial(wp.array, device="cpu", requires_grad=True)
launch = partial(wp.launch, device="cpu")


@wp.func
def xyz(v: wp.vec4):
    return wp.vec3(v.x, v.y, v.z)


@wp.kernel
def pull_springs(position: Vec3s, rest: Floats, ends: wp.array[wp.vec2i], force: Vec3s):
    s = wp.tid()
    a, b = ends[s].x, ends[s].y
    offset = position[b] - position[a]
    pull = offset * (STIFFNESS * (1.0 - rest[s] / wp.length(offset)))
    wp.atomic_add(force, a, pull)
    wp.atomic_sub(force, b, pull)


@wp.kernel
def advance(position: Vec3s, velocity: Vec3s, force: Vec3s, new_position: Vec3s, new_velocity: Vec3s):
    i = wp.tid()
    moved = velocity[i] + force[i] * DT
    new_velocity[i] = moved
    new_position[i] = position[i] + moved * DT
    force[i] = wp.vec3()


@wp.kernel
def potential(bodies: Vec4s, energy: Floats):
    i = wp.tid()
    own, total = bodies[i], float(0.0)
    for j in range(bodies.shape[0]):
        offset = xyz(bodies[j]) - xyz(own)
        total += bodies[j].w / wp.sqrt(wp.dot(offset, offset) + SOFTENING)
    energy[i] = -own.w * total


@wp.kernel
def potential_linear(bodies: Vec4s, energy: Floats):
    i = wp.tid()
    own = bodies[i]
    total = float(0.0)
    for j in range(bodies.shape[0]):
        other = bodies[j]
        offset = xyz(other) - xyz(own)
        total -= own.w * other.w / wp.sqrt(wp.dot(offset, offset) + SOFTENING)
    energy[i] = total  # nothing but a store may follow the loop


@wp.func
def texel(image: Pixels, y: int, x: int):
    return image[wp.clamp(y, 0, image.shape[0] - 1), wp.clamp(x, 0, image.shape[1] - 1)]


@wp.kernel
def follow_flow(image: Pixels, flow: wp.array2d[wp.vec2], out: Pixels):
    y, x = wp.tid()
    move = flow[y, x]
    left, top = x + int(wp.floor(move.x)), y + int(wp.floor(move.y))
    u, v = move.x - wp.floor(move.x), move.y - wp.floor(move.y)
    upper = wp.lerp(texel(image, top, left), texel(image, top, left + 1), u)
    lower = wp.lerp(texel(image, top + 1, left), texel(image, top + 1, left + 1), u)
    out[y, x] = wp.lerp(upper, lower, v)


@wp.func
def exponent_at(shape: wp.vec4, x: int, y: int):
    return wp.length_sq(wp.vec2((float(x) - shape.x) * shape.z, (float(y) - shape.y) * shape.w))


@wp.kernel
def blend(shapes: Vec4s, colours: Vec4s, image: Pixels):
    y, x = wp.tid()
    light = float(1.0)
    total = wp.vec3()
    for k in range(shapes.shape[0]):
        exponent = exponent_at(shapes[k], x, y)
        if exponent > REACH:
            continue
        alpha = colours[k].w * wp.exp(-exponent)
        total += xyz(colours[k]) * (light * alpha)
        light *= 1.0 - alpha
        if light < OPAQUE:
            break
    image[y, x] = total


@wp.kernel
def blend_recorded(shapes: Vec4s, colours: Vec4s, image: Pixels, lights: wp.array3d[float]):
    y, x = wp.tid()
    total = wp.vec3()
    for k in range(shapes.shape[0]):
        light, exponent = lights[y, x, k], exponent_at(shapes[k], x, y)
        if exponent <= REACH and light >= OPAQUE:
            alpha = colours[k].w * wp.exp(-exponent)
            total += xyz(colours[k]) * (light * alpha)
            lights[y, x, k + 1] = light * (1.0 - alpha)
        else:
            lights[y, x, k + 1] = light
    image[y, x] = total


@wp.kernel
def align(a: wp.array2d[float], b: wp.array2d[float], table: wp.array3d[float], cost: Floats):
    pair, length = wp.tid(), a.shape[1]
    for i in range(length):
        for j in range(length):
            p, q, r = table[pair, i, j], table[pair, i, j + 1], table[pair, i + 1, j]
            least, gap = wp.min(wp.min(p, q), r), a[pair, i] - b[pair, j]
            weight = wp.exp((least - p) / GAMMA) + wp.exp((least - q) / GAMMA) + wp.exp((least - r) / GAMMA)
            table[pair, i + 1, j + 1] = gap * gap + least - GAMMA * wp.log(weight)
    cost[pair] = table[pair, length, length]


def taped(forward, output, seed, inputs):
    seed, tape = wp.array(seed, dtype=output.dtype, device="cpu"), wp.Tape()

    def both():
        tape.reset()
        with tape:
            forward()
        tape.backward(grads={output: seed})

    return Run(forward, both, lambda: [output.numpy(), *(a.grad.numpy() for a in inputs)])


def one_launch(kernel, threads, seed, output_type, inputs, scratch=()):
    output = array(np.zeros_like(seed), dtype=output_type)
    return taped(lambda: launch(kernel, threads, [*inputs, output, *scratch]), output, seed, inputs)


def springs(seed, position, velocity, rest, ends, slots=1):
    inputs = array(position, dtype=wp.vec3), array(velocity, dtype=wp.vec3), array(rest)
    ends, force = wp.array(ends, dtype=wp.vec2i, device="cpu"), wp.zeros_like(inputs[0])
    states = [(wp.zeros_like(force), wp.zeros_like(force)) for _ in range(slots)]

    def forward():
        wp.copy(states[0][0], inputs[0])
        wp.copy(states[0][1], inputs[1])
        for step in range(STEPS):
            old, new = states[step % slots], states[(step + 1) % slots]
            launch(pull_springs, len(rest), [old[0], inputs[2], ends, force])
            launch(advance, len(position), [*old, force, *new])

    return taped(forward, states[STEPS % slots][0], seed, inputs)


def nbody(seed, bodies, kernel=potential):
    return one_launch(kernel, len(bodies), seed, float, [array(bodies, dtype=wp.vec4)])


def resample(seed, image, flow):
    inputs = array(image, dtype=wp.vec3), array(flow, dtype=wp.vec2)
    return one_launch(follow_flow, seed.shape[:2], seed, wp.vec3, inputs)


def splat(seed, *inputs, kernel=blend, scratch=()):
    return one_launch(kernel, seed.shape[:2], seed, wp.vec3, [array(a, dtype=wp.vec4) for a in inputs], scratch)


def dtw(seed, a, b):
    inputs, table, cost = (array(a), array(b)), array(empty_table(*a.shape)), array(np.zeros_like(seed))
    return taped(lambda: launch(align, len(a), [*inputs, table, cost]), cost, seed, inputs)


springs_rewritten = partial(springs, slots=STEPS + 1)
nbody_rewritten = partial(nbody, kernel=potential_linear)


def splat_rewritten(seed, shapes, colours):
    lights = array(np.ones((*seed.shape[:2], len(shapes) + 1), np.float32))
    return splat(seed, shapes, colours, kernel=blend_recorded, scratch=[lights])
