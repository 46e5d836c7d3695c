"""An RGBA image filter: a soft shadow under whatever is not transparent.

`python examples/drop_shadow.py [picture]` writes drop_shadow.png in the current folder. It needs Pillow.
"""

import math
import sys

import numpy as np
from PIL import Image, ImageDraw

from lanewise import cuda, float32, vec
from lanewise.cuda import float32x4, int32x2, uint8x4

RADIUS = 8
OFFSET = int32x2(10, 7)  # down, right
SHADOW = float32x4(0.05, 0.05, 0.2, 0.7)

BELL = np.exp(-2 * np.linspace(-1, 1, 2 * RADIUS + 1, dtype=np.float32) ** 2)
BELL /= BELL.sum()


def over(top, bottom):
    """Lay one colour over another. Neither is premultiplied by its alpha."""
    showing = bottom.a * (float32(1) - top.a)
    alpha = top.a + showing
    if alpha == 0:
        return float32x4.splat(0)
    return float32x4((top.rgb * top.a + bottom.rgb * showing) / alpha, alpha)


@cuda.jit
def drop_shadow(source, target):
    x, y = cuda.grid(2)
    if y >= source.shape[0] or x >= source.shape[1]:
        return
    cover = float32(0)
    for down in range(len(BELL)):
        for across in range(len(BELL)):
            spot = int32x2(y + down, x + across) - RADIUS - OFFSET
            if (spot >= 0).all() and (spot < source.shape).all():
                cover += source[spot].a * BELL[down] * BELL[across]
    shadow = SHADOW
    shadow.a *= cover / float32(255)
    target[y, x] = vec.saturate(over(float32x4(source[y, x]) / 255, shadow) * 255, uint8x4)


def filtered(image):
    source = cuda.as_vectors(image.convert("RGBA"))
    target = np.empty_like(source)
    drop_shadow[(math.ceil(image.width / 32), math.ceil(image.height / 8)), (32, 8)](source, target)
    return Image.fromarray(cuda.as_scalars(target))


def shapes():
    image = Image.new("RGBA", (1600, 560))
    pen = ImageDraw.Draw(image)
    pen.ellipse((80, 60, 480, 460), fill=(235, 70, 50))
    pen.rounded_rectangle((600, 80, 960, 440), 60, outline=(250, 190, 40), width=80)
    pen.polygon([(1060, 440), (1280, 60), (1500, 440)], fill=(40, 170, 230, 170))
    return image.reduce(4)  # which smooths the edges


def main(path=None):
    filtered(Image.open(path) if path else shapes()).save("drop_shadow.png")
    print("wrote drop_shadow.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
