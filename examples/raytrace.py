"""A ray tracer: glass, metal and paint on a chequered floor, with soft shadows and a shallow focus.

`python examples/raytrace.py [width] [samples per pixel]` writes raytrace.png in the current folder.
"""

import math
import struct
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lanewise import cuda, float32, vec
from lanewise.cuda import float32x2, float32x3, float32x3x3, int32x2, uint8x3, uint32x3

PAINT, METAL, GLASS = 0, 1, 2
SPHERE = np.dtype(
    [("centre", float32x3.dtype), ("radius", "f4"), ("colour", float32x3.dtype), ("material", "i4")]
)

UP = float32x3(0, 1, 0)
BLACK, WHITE = float32x3.splat(0), float32x3.splat(1)
HORIZON, ZENITH = float32x3(1.5, 0.95, 0.6), float32x3(0.1, 0.22, 0.55)
SUN, SUNLIGHT = vec.normalize(float32x3(-1, 0.75, 0.45)), float32x3(2.3, 1.85, 1.3)
FAR, NEAR = float32(1e4), float32(2e-3)
BOUNCES = 8
BAND = 64  # rows in one launch; progress is shown between launches


class Ray(NamedTuple):
    origin: float32x3
    direction: float32x3


class Hit(NamedTuple):
    distance: np.float32
    normal: float32x3
    colour: float32x3
    material: int


class Camera(NamedTuple):
    position: float32x3
    axes: float32x3x3  # its rows point right, up and ahead
    zoom: np.float32
    focus: np.float32
    aperture: np.float32


def along(ray, distance):
    return ray.origin + ray.direction * distance


def roll(dice):
    """Scramble three integers. Return them, and a random point of the unit cube that they pick."""
    dice = dice * 1664525 + 1013904223
    dice += dice.yzx * dice.zxy
    dice ^= dice >> 16
    dice += dice.yzx * dice.zxy
    return dice, float32x3(dice >> 8) / 2**24


def on_circle(turns):
    angle = turns * float32(math.tau)
    return float32x2(math.cos(angle), math.sin(angle))


def on_sphere(square):
    """Spread the points of the unit square evenly over the unit sphere."""
    height = vec.lerp(-1, 1, square.x)
    return float32x3(on_circle(square.y) * math.sqrt(float32(1) - height * height), height)


def sky(direction):
    return vec.lerp(HORIZON, ZENITH, vec.smoothstep(-0.03, 0.24, direction.y))


def distance_to(sphere, ray):
    """Return how far the ray goes before it enters or leaves the sphere."""
    offset = sphere.centre - ray.origin
    midway = offset @ ray.direction
    squared = sphere.radius**2 - vec.length_squared(offset - ray.direction * midway)
    if squared > 0:
        half_chord = math.sqrt(squared)
        for distance in (midway - half_chord, midway + half_chord):
            if distance > NEAR:
                return distance
    return FAR


def nearest_hit(spheres, ray):
    hit = Hit(FAR, UP, BLACK, PAINT)
    if ray.direction.y < 0:
        distance = min(-ray.origin.y / ray.direction.y, FAR)
        square = int32x2(np.floor(along(ray, distance).xz))
        colour = float32x3(0.6, 0.56, 0.5) if square.sum() % 2 else float32x3(0.07, 0.08, 0.1)
        hit = Hit(distance, UP, colour, PAINT)
    for sphere in spheres:
        distance = distance_to(sphere, ray)
        if distance < hit.distance:
            normal = vec.normalize(along(ray, distance) - sphere.centre)
            hit = Hit(distance, normal, sphere.colour, sphere.material)
    return hit


def sunlight(spheres, point, normal, jitter):
    """Return the light that reaches a point from one spot on the sun."""
    ray = Ray(point, vec.normalize(SUN + jitter * 0.07))
    light = SUNLIGHT * max(normal @ ray.direction, 0)
    for sphere in spheres:
        if distance_to(sphere, ray) < FAR:
            light *= sphere.colour * 0.55 if sphere.material == GLASS else BLACK
    return light


def trace(spheres, ray, dice):
    """Follow one path from the camera, and return the light that comes back along it."""
    light, tint = BLACK, WHITE
    for _ in range(BOUNCES):
        hit = nearest_hit(spheres, ray)
        if hit.distance >= FAR:
            glow = vec.smoothstep(0.985, 0.998, ray.direction @ SUN)
            return light + tint * (sky(ray.direction) + SUNLIGHT * glow * 4)
        haze = vec.smoothstep(10, 60, hit.distance)
        light += tint * HORIZON * haze
        tint *= 1 - haze

        dice, chance = roll(dice)
        point, jitter = along(ray, hit.distance), on_sphere(chance.xy)
        entering = ray.direction @ hit.normal < 0
        normal = hit.normal if entering else -hit.normal
        shine = vec.lerp(0.04, 1, (float32(1) + ray.direction @ normal) ** 5)  # grazing rays are mirrored
        direction = vec.reflect(ray.direction, normal)

        if hit.material == METAL:
            tint *= vec.lerp(hit.colour, WHITE, shine)
        elif chance.z > shine and hit.material == PAINT:
            tint *= hit.colour
            light += tint * sunlight(spheres, point, normal, jitter)
            direction = vec.normalize(normal + jitter * 0.999)
        elif chance.z > shine:
            bent = vec.refract(ray.direction, normal, 1 / 1.5 if entering else 1.5)
            if bent.any():
                direction, tint = bent, tint * hit.colour
        ray = Ray(point + direction * NEAR, direction)
    return light


def camera_ray(camera, spot, lens):
    """Return the ray from a random point of the lens to a spot on the screen."""
    start = float32x3(on_circle(lens.x) * math.sqrt(lens.y) * camera.aperture, 0)
    target = float32x3(spot / camera.zoom, 1) * camera.focus
    return Ray(camera.position + start @ camera.axes, vec.normalize(target - start) @ camera.axes)


@cuda.jit
def render(image, top, spheres, camera, samples):
    """Draw a band of the picture, from the row `top` down."""
    x, y = cuda.grid(2)
    y += top
    height, width = image.shape
    if x >= width or y >= height:
        return
    total = BLACK
    for sample in range(samples):
        dice, within = roll(uint32x3(x, y, sample))
        dice, lens = roll(dice)
        spot = (float32x2(x - width / 2, height / 2 - y) + within.xy) / height
        total += trace(spheres, camera_ray(camera, spot, lens), dice)
    exposed = 1 - np.exp(total * (-1.25 / samples))
    image[y, x] = vec.saturate(exposed ** (1 / 1.8) * 255, uint8x3)


def look_at(position, target, zoom, aperture):
    """Aim a camera. This is plain Python: vectors work the same outside kernels."""
    ahead = vec.normalize(target - position)
    right = vec.normalize(vec.cross(ahead, UP))
    axes = float32x3x3(right, vec.cross(right, ahead), ahead)
    return Camera(position, axes, float32(zoom), vec.distance(position, target), float32(aperture))


def scene():
    resting = [  # where on the floor, radius, colour, material
        ((0.0, 0.0), 1.0, (0.96, 0.99, 0.99), GLASS),
        ((-2.15, -1.0), 1.0, (0.8, 0.06, 0.04), PAINT),
        ((2.2, -0.9), 1.0, (0.98, 0.72, 0.3), METAL),
        ((-1.45, 1.5), 0.36, (0.9, 0.9, 0.93), METAL),
        ((1.25, 1.7), 0.32, (0.02, 0.2, 0.75), PAINT),
        ((2.55, 1.2), 0.4, (0.45, 0.95, 0.7), GLASS),
        ((-2.7, 1.1), 0.28, (0.95, 0.55, 0.02), PAINT),
        ((-0.35, 2.3), 0.18, (0.02, 0.5, 0.4), PAINT),
        ((-6.0, -7.0), 0.8, (0.9, 0.88, 0.85), PAINT),
        ((5.2, -6.0), 0.7, (0.4, 0.08, 0.5), PAINT),
    ]
    return np.array([((x, radius, z), radius, *look) for (x, z), radius, *look in resting], SPHERE)


def png(pixels):
    """Return the bytes of a PNG file, given rows of red, green and blue bytes."""
    height, width, _ = pixels.shape
    changes = np.diff(pixels, axis=0, prepend=np.uint8(0))  # PNG's filter 2, which compresses better
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\2" + row.tobytes() for row in changes), 9),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )


def main(width=960, samples=128):
    height = width * 9 // 16
    image = np.zeros((height, width), uint8x3.dtype)
    camera = look_at(float32x3(0.4, 1.9, 8.5), float32x3(0, 0.8, 0.6), zoom=1.9, aperture=0.07)
    for top in range(0, height, BAND):
        if sys.stderr.isatty():
            print(f"{top / height:.0%}", end="\r", file=sys.stderr, flush=True)
        render[(math.ceil(width / 16), BAND // 8), (16, 8)](image, top, scene(), camera, samples)
    Path("raytrace.png").write_bytes(png(cuda.as_scalars(image)))
    print(f"wrote raytrace.png: {width} x {height}, {samples} samples per pixel")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
