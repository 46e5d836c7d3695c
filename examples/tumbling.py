"""Boxes spin freely about their three axes. About the middle one, a box keeps flipping over.

`python examples/tumbling.py [frames]` writes tumbling.gif in the current folder. It needs Pillow.
"""

import sys

import numpy as np
from PIL import Image

from lanewise import cuda, vec
from lanewise.cuda import float32quat, float32x3, uint8x3

WIDTH, HEIGHT, ZOOM = 480, 160, 55
STEP, STEPS_PER_FRAME = 0.002, 40
FACES = [float32x3(250, 110, 70), float32x3(80, 200, 130), float32x3(90, 150, 255)]


@cuda.struct
class Box:
    centre: float32x3
    half_sides: float32x3
    momentum: float32x3  # angular, which stays the same in the fixed axes
    turn: float32quat = float32quat.identity()

    @property
    def spin(self):
        """The angular velocity, for a mass of 1."""
        squares = self.half_sides**2
        return self.turn @ (self.turn.conjugate() @ self.momentum * 3 / (squares.sum() - squares))

    def turned(self, by):
        return vec.normalize(float32quat.from_rotvec(by) * self.turn)

    def step(self, dt):
        halfway = self.replace(turn=self.turned(self.spin * dt / 2))
        self.turn = self.turned(halfway.spin * dt)


@cuda.jit
def advance(boxes, steps):
    i = cuda.grid(1)
    if i < len(boxes):
        for _ in range(steps):
            boxes[i].step(STEP)


@cuda.jit
def draw(boxes, image):
    """Follow a ray into the picture, in each box's own axes."""
    y, x = cuda.grid(2)
    if y < HEIGHT and x < WIDTH:
        image[y, x] = uint8x3(20, 24, 36)
        for box in boxes:
            back = box.turn.conjugate()
            origin = back @ (float32x3(x - WIDTH / 2, HEIGHT / 2 - y, 0) / ZOOM - box.centre)
            ray = back @ float32x3(0, 0, -1)
            middle, reach = -origin / ray, box.half_sides / abs(ray)
            if (middle - reach).max() < (middle + reach).min():
                face = (middle - reach).argmax()
                image[y, x] = vec.saturate(FACES[face] * (0.3 + 0.7 * abs(ray[face])), uint8x3)


def three_boxes():
    tilt, sides = float32quat.from_euler("xy", (25, 30), degrees=True), float32x3(1.1, 0.7, 0.2)
    inertia = ((sides**2).sum() - sides**2) / 3
    spins = [float32x3(row) for row in 2.5 * np.eye(3) + 0.05]
    return np.array([Box((2.8 * k - 2.8, 0, 0), sides, tilt @ (spins[k] * inertia), tilt) for k in range(3)])


def main(frames=100):
    boxes, pictures = cuda.to_device(three_boxes()), []
    for _ in range(frames):
        draw.forall((HEIGHT, WIDTH))(boxes, image := np.empty((HEIGHT, WIDTH), uint8x3.dtype))
        pictures.append(Image.fromarray(cuda.as_scalars(image)))
        advance.forall(len(boxes))(boxes, STEPS_PER_FRAME)
    pictures[0].save("tumbling.gif", save_all=True, append_images=pictures[1:], duration=50, loop=0)
    print(f"wrote tumbling.gif: {frames} frames")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
