"""Four of the workloads written with vector operators and arrays of vectors.

They do the same arithmetic as their twins in `cuda_kernels.py`, so the ratio of the two is what vectors cost.
"""

import math

import numpy as np
from lanewise import cuda, vec
from lanewise.cuda import float32x3, float32x4, uint8x4
from numpy import float32

from workloads import BLOCK, BOUNCES, FORCE, LIGHT, SKY, SOFTENING, launch_shape

WORKLOADS = ("particles", "nbody", "raytrace", "blur")
PUSH, SUN, BLUE = float32x3(FORCE), float32x3(LIGHT), float32x3(SKY)


@cuda.jit
def particles(position, velocity, dt):
    i = cuda.grid(1)
    if i < len(position):
        p, v = position[i], velocity[i]
        v.xyz += PUSH * (v.w * dt)
        velocity[i] = v
        position[i] = float32x4(p.xyz + v.xyz * dt, p.w + dt)


@cuda.jit
def nbody(bodies, acceleration):
    tile = cuda.shared.array(BLOCK, float32x4)
    n, i, t = len(bodies), cuda.grid(1), cuda.threadIdx.x
    me = bodies[min(i, n - 1)].xyz
    total = float32x3.splat(0)
    for start in range(0, n, BLOCK):
        if start + t < n:
            tile[t] = bodies[start + t]
        cuda.syncthreads()
        for j in range(min(BLOCK, n - start)):
            offset = tile[j].xyz - me
            squared = offset @ offset + float32(SOFTENING)
            total += offset * (tile[j].w / (squared * math.sqrt(squared)))
        cuda.syncthreads()
    if i < n:
        acceleration[i] = total


def unit(v):
    return v * (float32(1) / vec.length(v))


def nearest_sphere(spheres, origin, direction):
    best, hit = float32(1e30), -1
    for index in range(len(spheres)):
        sphere = spheres[index]
        offset = sphere.xyz - origin
        along = offset @ direction
        gap = along * along - offset @ offset + sphere.w * sphere.w
        if gap > float32(0):
            t = along - math.sqrt(gap)
            if float32(0) < t < best:
                best, hit = t, index
    return best, hit


@cuda.jit
def raytrace(spheres, colours, image):
    x, y = cuda.grid(2)
    height, width = image.shape
    if x >= width or y >= height:
        return
    origin = colour = float32x3.splat(0)
    direction = unit(float32x3(2 * x + 1 - width, height - 2 * y - 1, -2 * height))
    weight = float32(1)
    for _bounce in range(BOUNCES):
        t, hit = nearest_sphere(spheres, origin, direction)
        if hit < 0:
            colour += BLUE * weight
            break
        point = origin + direction * t
        normal = unit(point - spheres[hit].xyz)
        origin = point + normal * 0.01
        light = normal @ SUN
        if light < float32(0) or nearest_sphere(spheres, origin, SUN)[1] >= 0:
            light = float32(0)
        colour += colours[hit] * (weight * (float32(0.1) + float32(0.6) * light))
        direction = vec.reflect(direction, normal)
        weight *= float32(0.3)
    image[y, x] = colour


@cuda.jit
def blur(source, weights, blurred):
    x, y = cuda.grid(2)
    height, width = source.shape
    if x >= width or y >= height:
        return
    total = float32x4.splat(0.5)  # so that the final cast rounds
    for dy in range(5):
        row = min(max(y + dy - 2, 0), height - 1)
        for dx in range(5):
            column = min(max(x + dx - 2, 0), width - 1)
            total += weights[dy, dx] * float32x4(source[row, column])
    blurred[y, x] = uint8x4(total)


def prepare(name, arguments):
    scalars = {key: cuda.to_device(a) for key, a in arguments.items() if isinstance(a, np.ndarray)}
    vectors = {key: cuda.as_vectors(a) for key, a in scalars.items() if key != "weights"}
    values = list((arguments | scalars | vectors).values())
    kernel = globals()[name][launch_shape(name, arguments)]

    def launch():
        kernel(*values)
        cuda.synchronize()

    return launch, lambda key: scalars[key].copy_to_host()
