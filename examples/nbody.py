"""Two galaxies pass through each other: an n-body simulation, tiled through shared memory.

`python examples/nbody.py [bodies] [frames]` writes nbody.gif in the current folder. It needs Pillow.
"""

import math
import sys

import numpy as np
from PIL import Image

from lanewise import cuda, float32, vec
from lanewise.cuda import float32x3, float32x4, int32x2, uint8x3

TILE = 128  # threads in a block
SOFTENING = float32(0.01)  # keeps close encounters finite
STEP, STEPS_PER_FRAME = 0.02, 6
WIDTH, HEIGHT, ZOOM = 400, 240, 45


@cuda.jit
def accelerate(bodies, velocity, dt):
    """A body is its position in `xyz` and its mass in `w`."""
    tile = cuda.shared.array(TILE, float32x4)
    i, t = cuda.grid(1), cuda.threadIdx.x
    here = bodies[min(i, len(bodies) - 1)].xyz  # spare threads still help to fill the tile
    pull = float32x3.splat(0)
    for start in range(0, len(bodies), TILE):
        tile[t] = bodies[start + t] if start + t < len(bodies) else float32x4.splat(0)
        cuda.syncthreads()
        for other in tile:
            offset = other.xyz - here
            squared = offset @ offset + SOFTENING
            pull += offset * (other.w / (squared * math.sqrt(squared)))
        cuda.syncthreads()
    if i < len(bodies):
        velocity[i] += pull * dt


@cuda.jit
def move(bodies, velocity, dt):
    i = cuda.grid(1)
    if i < len(bodies):
        bodies[i].xyz += velocity[i] * dt


@cuda.jit
def draw(bodies, light):
    i = cuda.grid(1)
    if i < len(bodies):
        pixel = int32x2(np.floor(bodies[i].yx * ZOOM + (HEIGHT / 2, WIDTH / 2)))
        colour = float32x3(1, 0.55, 0.2) if i < len(bodies) // 2 else float32x3(0.25, 0.55, 1)
        if (pixel >= 0).all() and (pixel < (HEIGHT, WIDTH)).all():
            cuda.atomic.add(light, pixel, colour)


@cuda.jit
def expose(light, image):
    x, y = cuda.grid(2)
    if x < WIDTH and y < HEIGHT:
        image[y, x] = vec.saturate((1 - np.exp(-light[y, x])) * 255, uint8x3)


def galaxy(rng, count, centre, drift):
    """Return the bodies and velocities of a light disc that circles one heavy body."""
    radius, angle = rng.uniform(0.15, 1.1, count), rng.uniform(0, math.tau, count)
    outwards = np.stack([np.cos(angle), np.sin(angle), np.zeros(count)], axis=1)
    radius[0] = 0
    mass = np.full(count, 0.05 / count)
    mass[0] = 1
    speed = radius * (radius**2 + SOFTENING) ** -0.75
    bodies = np.column_stack([outwards * radius[:, None] + centre, mass])
    return bodies, np.cross((0, 0, 1), outwards) * speed[:, None] + drift


def main(count=4096, frames=60):
    rng = np.random.default_rng(1)
    left = galaxy(rng, count // 2, (-2.4, -1.1, 0), (0.42, 0, 0))
    right = galaxy(rng, count - count // 2, (2.4, 1.1, 0), (-0.42, 0, 0))
    bodies, velocity = (
        cuda.to_device(cuda.as_vectors(np.concatenate(pair, dtype=np.float32)))
        for pair in zip(left, right, strict=True)
    )
    blocks = math.ceil(count / TILE)
    pictures = []
    for frame in range(frames):
        if sys.stderr.isatty():
            print(f"frame {frame + 1} of {frames}", end="\r", file=sys.stderr, flush=True)
        light, image = np.zeros((HEIGHT, WIDTH), float32x3.dtype), np.empty((HEIGHT, WIDTH), uint8x3.dtype)
        draw[blocks, TILE](bodies, light)
        expose[(math.ceil(WIDTH / 16), math.ceil(HEIGHT / 16)), (16, 16)](light, image)
        pictures.append(Image.fromarray(cuda.as_scalars(image)))
        for _ in range(STEPS_PER_FRAME):
            accelerate[blocks, TILE](bodies, velocity, STEP)
            move[blocks, TILE](bodies, velocity, STEP)
    pictures[0].save("nbody.gif", save_all=True, append_images=pictures[1:], duration=50, loop=0)
    print(f"wrote nbody.gif: {count} bodies, {frames} frames")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
