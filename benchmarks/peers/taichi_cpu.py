"""Taichi on the CPU, with `fast_math` off. The data lives in fields, whose shapes are compile-time constants."""

import numpy as np
import taichi as ti
from taichi.math import vec3, vec4

from workloads import BINS, BOUNCES, FORCE, LIGHT, SKY, SOFTENING

VERSION = ".".join(map(str, ti.__version__))
Field = ti.template()
TYPES = {"float32": ti.f32, "int32": ti.i32, "uint8": ti.u8}
VECTORS = {
    "position",
    "velocity",
    "bodies",
    "acceleration",
    "spheres",
    "colours",
    "image",
    "source",
    "blurred",
}
PARTS = 64  # private histograms


@ti.kernel
def particles(position: Field, velocity: Field, dt: ti.f32):
    for i in range(position.shape[0]):
        v = velocity[i]
        moved = v.xyz + vec3(FORCE) * (v.w * dt)
        velocity[i] = vec4(moved, v.w)
        position[i] = position[i] + vec4(moved, 1) * dt  # `+=` on a field would ask for an atomic


@ti.kernel
def nbody(bodies: Field, acceleration: Field):
    for i in range(bodies.shape[0]):
        me = bodies[i].xyz
        total = vec3(0)
        for j in range(bodies.shape[0]):
            other = bodies[j]
            offset = other.xyz - me
            squared = offset.dot(offset) + SOFTENING
            total += offset * (other.w / (squared * ti.sqrt(squared)))
        acceleration[i] = total


@ti.func
def nearest_sphere(spheres: Field, origin, direction):
    best, hit = 1e30, -1
    for index in range(spheres.shape[0]):
        sphere = spheres[index]
        offset = sphere.xyz - origin
        along = offset.dot(direction)
        gap = along * along - offset.dot(offset) + sphere.w * sphere.w
        if gap > 0:
            t = along - ti.sqrt(gap)
            if 0 < t < best:
                best, hit = t, index
    return best, hit


@ti.kernel
def raytrace(spheres: Field, colours: Field, image: Field):
    height, width = ti.static(image.shape)
    for y, x in image:
        direction = vec3(2 * x + 1 - width, height - 2 * y - 1, -2 * height).normalized()
        origin, colour, weight = vec3(0), vec3(0), 1.0
        for _ in range(BOUNCES):
            t, hit = nearest_sphere(spheres, origin, direction)
            if hit < 0:
                colour += vec3(SKY) * weight
                break
            point = origin + direction * t
            normal = (point - spheres[hit].xyz).normalized()
            origin = point + normal * 0.01
            light = ti.max(normal.dot(vec3(LIGHT)), 0)
            if light > 0:
                _t, blocker = nearest_sphere(spheres, origin, vec3(LIGHT))
                if blocker >= 0:
                    light = 0
            colour += colours[hit] * (weight * (0.1 + 0.6 * light))
            direction -= normal * (2 * direction.dot(normal))
            weight *= 0.3
        image[y, x] = colour


@ti.kernel
def mandelbrot(counts: Field, step: ti.f32, limit: ti.i32):
    for y, x in counts:
        cr, ci = x * step - 2, y * step - 1
        zr, zi, count = 0.0, 0.0, 0
        while count < limit:
            if zr * zr + zi * zi > 4:
                break
            zr, zi = zr * zr - zi * zi + cr, 2 * zr * zi + ci
            count += 1
        counts[y, x] = count


@ti.func
def normal_cdf(d):
    k = 1 / (1 + 0.2316419 * ti.abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.39894228 * ti.exp(-0.5 * d * d) * series
    return ti.select(d > 0, 1 - tail, tail)


@ti.kernel
def blackscholes(spot: Field, strike: Field, years: Field, call: Field, put: Field, rate: ti.f32, volatility: ti.f32):
    for i in range(spot.shape[0]):
        s, k, t = spot[i], strike[i], years[i]
        spread = volatility * ti.sqrt(t)
        d1 = (ti.log(s / k) + (rate + 0.5 * volatility * volatility) * t) / spread
        discounted = k * ti.exp(-rate * t)
        price = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        call[i] = price
        put[i] = price - s + discounted


@ti.kernel
def matmul(a: Field, b: Field, c: Field):
    for row, column in c:  # Numba's loop order is no faster here
        total = 0.0
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        c[row, column] = total


@ti.kernel
def blur(source: Field, weights: Field, blurred: Field):
    height, width = ti.static(source.shape)
    for y, x in blurred:
        total = vec4(0.5)
        for dy, dx in ti.static(ti.ndrange(5, 5)):
            row = ti.min(ti.max(y + dy - 2, 0), height - 1)
            column = ti.min(ti.max(x + dx - 2, 0), width - 1)
            total += weights[dy, dx] * ti.cast(source[row, column], ti.f32)
        blurred[y, x] = ti.cast(total, ti.u8)


@ti.kernel
def histogram(values: Field, bins: Field, counts: Field):
    size = ti.static(-(-values.shape[0] // PARTS))
    ti.loop_config(block_dim=1)
    for part in range(PARTS):
        for k in range(BINS):
            counts[part, k] = 0
        for i in range(part * size, ti.min((part + 1) * size, values.shape[0])):
            value = ti.cast(values[i], ti.i32)
            counts[part, value] = counts[part, value] + 1
        for k in range(BINS):
            bins[k] += counts[part, k]


@ti.kernel
def reduce(values: Field, total: Field):
    result = 0.0
    for i in range(values.shape[0]):
        result += values[i]  # Taichi gives each thread its own sum
    total[0] += result


def to_field(key, array):
    dtype = TYPES[array.dtype.name]
    if key in VECTORS:
        field = ti.Vector.field(array.shape[-1], dtype, array.shape[:-1])
    else:
        field = ti.field(dtype, array.shape)
    field.from_numpy(array)
    return field


def prepare(name, arguments):
    # Starting again frees the last workload's fields. By default each thread gets one equal share of a loop.
    even = name not in ("raytrace", "mandelbrot")
    ti.init(arch=ti.cpu, fast_math=False, offline_cache=False, make_cpu_multithreading_loop=even)
    fields = {key: to_field(key, a) if isinstance(a, np.ndarray) else a.item() for key, a in arguments.items()}
    if name == "histogram":
        fields["counts"] = ti.field(ti.i32, (PARTS, BINS))
    kernel = globals()[name]

    def launch():
        kernel(*fields.values())
        ti.sync()

    return launch, lambda key: fields[key].to_numpy()
