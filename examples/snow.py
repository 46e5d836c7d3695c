"""Two snowballs collide: the material point method, with particles that hand their momentum to a grid.

The model of snow is that of Stomakhin and others (2013), and the transfers are those of Hu and others (2018).
`python examples/snow.py [particles] [frames]` writes snow.gif in the current folder. It needs Pillow.
"""

import math
import sys

import numpy as np
from PIL import Image

from lanewise import cuda, float32, vec
from lanewise.cuda import float32x2, float32x2x2, float32x3, int32x2

CELLS, PIXELS = 128, 320  # along each side of the unit square
STEP, STEPS_PER_FRAME, GRAVITY = 5e-5, 200, 9.8
SHEAR, BULK, HARDENING = 1000.0, 700.0, 10.0  # Lamé's parameters over the density; how packing stiffens
LEAST_STRETCH, MOST_STRETCH = 0.975, 1.006  # beyond these, snow gives way for good

jit = cuda.jit(weak_literals=True)  # so that Python's numbers leave float32 as it is


@cuda.struct
class Flake:
    position: float32x2
    velocity: float32x2
    flow: float32x2x2  # the gradient of the velocity around it
    strain: float32x2x2  # the elastic part of its deformation
    packing: float32  # the volume that the plastic part has left it

    def neighbours(self):
        """Return the first of the 3 by 3 nearest nodes, the way from that in cells, and their weights."""
        first = np.floor(self.position * CELLS - 0.5)
        way = self.position * CELLS - first
        return int32x2(first), way, [0.5 * (1.5 - way) ** 2, 0.75 - (way - 1) ** 2, 0.5 * (way - 0.5) ** 2]

    def deform(self):
        """Let the flow strain it for one step, and return its stress."""
        u, stretch, vh = vec.signed_svd(self.strain + STEP * self.flow @ self.strain)
        kept = np.clip(stretch, LEAST_STRETCH, MOST_STRETCH)
        self.packing = vec.clamp(self.packing * stretch.prod() / kept.prod(), 0.8, 20)
        self.strain = u @ np.diag(kept) @ vh
        principal = 2 * SHEAR * (kept - 1) * kept + BULK * (kept.prod() - 1) * kept.prod()
        return u @ np.diag(principal * math.exp(HARDENING * (1 - self.packing))) @ u.T


@jit
def scatter(flakes, nodes):
    """A node gathers momentum in `xy` and mass in `z`."""
    p = cuda.grid(1)
    if p < len(flakes):
        push = (flakes[p].flow - 4 * STEP * CELLS**2 * flakes[p].deform()) / CELLS
        velocity, (first, way, weights) = flakes[p].velocity, flakes[p].neighbours()
        for i, j in np.ndindex(3, 3):
            share = float32x3(velocity + push @ ((i, j) - way), 1) * (weights[i].x * weights[j].y)
            cuda.atomic.add(nodes, first + int32x2(i, j), share)


@jit
def settle(nodes, velocities):
    cell = int32x2(cuda.grid(2))
    if (cell < CELLS).all():
        node, nodes[cell] = nodes[cell], 0
        velocity = node.xy / max(node.z, 1e-20) - (0, STEP * GRAVITY)
        into_wall = ((cell < 3) & (velocity < 0)) | ((cell > CELLS - 4) & (velocity > 0))
        velocities[cell] = vec.select(into_wall.any(), 0, velocity)


@jit
def gather(flakes, velocities):
    p = cuda.grid(1)
    if p < len(flakes):
        first, way, weights = flakes[p].neighbours()
        velocity, flow = float32x2.splat(0), float32x2x2.splat(0)
        for i, j in np.ndindex(3, 3):
            share = velocities[first + int32x2(i, j)] * (weights[i].x * weights[j].y)
            velocity += share
            flow += np.outer(share, (i, j) - way)
        flakes[p].velocity, flakes[p].flow = velocity, 4 * CELLS * flow
        flakes[p].position += STEP * velocity


@jit
def throw(flakes):
    p = cuda.grid(1)
    if p < len(flakes):
        rng, side = cuda.random.Generator(1, p), 1 if p < len(flakes) // 2 else -1
        spot = vec.normalize(rng.normal(float32x2)) * math.sqrt(rng.uniform()) * 0.12
        position = spot + float32x2(0.5, 0.45) - side * float32x2(0.28, 0.04)
        flakes[p] = Flake(position, (2.5 * side, 1), 0, float32x2x2.identity(), 1)


def advance(flakes, nodes, velocities, steps):
    launches = scatter.forall(len(flakes)), settle.forall(nodes.shape), gather.forall(len(flakes))
    for _ in range(steps):
        launches[0](flakes, nodes)
        launches[1](nodes, velocities)
        launches[2](flakes, velocities)


def start(count):
    """Return the flakes, and the two grids."""
    throw.forall(count)(flakes := cuda.device_array(count, Flake))
    return flakes, *(cuda.to_device(np.zeros((CELLS, CELLS), each.dtype)) for each in (float32x3, float32x2))


def picture(flakes):
    x, y = cuda.as_scalars(flakes.copy_to_host()["position"]).T
    counts = np.histogram2d(1 - y, x, PIXELS, [(0, 1), (0, 1)])[0][PIXELS // 4 :]
    return Image.fromarray(np.uint8(255 - (235, 215, 185) * 0.45 ** counts[..., None]))


def main(count=16000, frames=70):
    state, pictures = start(count), []
    for _ in range(frames):
        pictures.append(picture(state[0]))
        advance(*state, STEPS_PER_FRAME)
    pictures[0].save("snow.gif", save_all=True, append_images=pictures[1:], duration=50, loop=0)
    print(f"wrote snow.gif: {count} particles, {frames} frames")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
