"""An inverse problem: how must a pond be disturbed, so that its ripples draw a picture a little later?

`python examples/ripples.py [cells] [rounds]` writes ripples.png in the current folder. It needs Pillow.
The kernels know nothing of gradients. `diff.vjp` takes them back through every step of the simulation.
"""

import math
import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lanewise import cuda, diff

SEGMENTS, STEPS_IN_SEGMENT, STEP = 12, 12, 0.45

jit = cuda.jit(weak_literals=True)


@jit
def push(height, speed):
    """Each cell is pulled towards its neighbours. The pull has a limit, so the problem is not linear."""
    x, y = cuda.grid(2)
    rows, columns = height.shape
    if y < rows and x < columns:  # the pond wraps round at its edges
        for row, column in ((y, x - 1), (y, x + 1), (y - 1, x), (y + 1, x)):
            speed[y, x] += STEP * math.tanh(height[row % rows, column % columns] - height[y, x])


@jit
def move(height, speed):
    x, y = cuda.grid(2)
    if y < height.shape[0] and x < height.shape[1]:
        height[y, x] += STEP * speed[y, x]


@jit
def compare(height, goal, loss):
    x, y = cuda.grid(2)
    if y < height.shape[0] and x < height.shape[1]:
        cuda.atomic.add(loss, 0, (height[y, x] - goal[y, x]) ** 2)


@diff.checkpoint  # the backward pass runs these steps again, and so need not store them
def segment(height, speed):
    for _ in range(STEPS_IN_SEGMENT):
        push.forall(height.shape)(height, speed)
        move.forall(height.shape)(height, speed)


def miss(height, speed, goal):
    for _ in range(SEGMENTS):
        segment(height, speed)
    compare.forall(height.shape)(height, goal, loss := cuda.to_device(np.zeros(1, np.float32)))
    return loss


def lettering(cells):
    picture = Image.new("L", (cells, cells))
    ImageDraw.Draw(picture).text((cells / 2, cells / 2), "lw", 255, ImageFont.load_default(0.6 * cells), "mm")
    return np.float32(picture) / 255


def fit(goal, rounds):
    """Return the first height and speed, and the loss in each round. The method is descent with momentum."""
    start, momentum, losses = np.zeros((2, *goal.shape), np.float32), 0, []
    on_device, rates = cuda.to_device(goal), np.float32([0.15, 1e-4])[:, None, None]
    for _ in range(rounds):
        loss, pullback = diff.vjp(lambda height, speed: miss(height, speed, on_device), *start)
        momentum = 0.8 * momentum + np.stack([each.copy_to_host() for each in pullback(1)])
        start -= rates * momentum
        losses.append(loss[0])
    return start, losses


def picture(start):
    """Show the pond at four times, from the start to the end."""
    height, speed = map(cuda.to_device, start)
    frames = [height.copy_to_host()]
    for _ in range(3):
        for _ in range(SEGMENTS // 3):
            segment(height, speed)
        frames.append(height.copy_to_host())
    level = np.hstack([np.pad(each, 2, constant_values=9) for each in frames])[..., None]
    return Image.fromarray(np.uint8(np.clip((40, 90, 150) + level * (215, 190, 150), 0, 255)))


def main(cells=192, rounds=80):
    start, losses = fit(lettering(cells), rounds)
    picture(start).save("ripples.png")
    print(f"wrote ripples.png: the loss fell from {losses[0]:.0f} to {losses[-1]:.1f} in {rounds} rounds")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
