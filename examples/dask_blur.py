"""Kernels over a Dask array of vectors, on several processes: tint each pixel, then blur across the chunks.

`python examples/dask_blur.py [scheduler's address]` starts a local cluster unless it is given one.
It needs `dask[array,distributed]`. The workers need lanewise, but not this file.
"""

import math
import sys

import dask.array as da
import numpy as np
from distributed import Client

from lanewise import cuda
from lanewise.cuda import float32x4


@cuda.jit
def tint(source, target, colour):
    x, y = cuda.grid(2)
    if y < source.shape[0] and x < source.shape[1]:
        target[y, x] = source[y, x] * colour


@cuda.jit
def blur(source, target):
    x, y = cuda.grid(2)
    height, width = source.shape
    if y < height and x < width:
        total = float32x4.splat(0)
        for down in (-1, 0, 1):
            for across in (-1, 0, 1):
                total += source[min(max(y + down, 0), height - 1), min(max(x + across, 0), width - 1)]
        target[y, x] = total / 9


def on_chunk(chunk, kernel, extra=()):
    """Dask may use a chunk again, so the result goes into a new array."""
    target = np.empty_like(chunk)
    if chunk.size:
        blocks = math.ceil(chunk.shape[1] / 32), math.ceil(chunk.shape[0] / 8)
        kernel[blocks, (32, 8)](chunk, target, *extra)
    return target


def main(address=None):
    pixels = np.random.default_rng(0).random((400, 600, 4), np.float32)
    colour = float32x4(1, 0.8, 0.5, 1)
    meta = np.empty((0, 0), float32x4.dtype)  # spares Dask a trial call

    image = da.from_array(cuda.as_vectors(pixels), chunks=200)
    image = image.map_blocks(on_chunk, kernel=tint, extra=(colour,), meta=meta)
    image = image.map_overlap(on_chunk, depth=1, boundary="none", kernel=blur, meta=meta)
    with Client(address) if address else Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
        result = cuda.as_scalars(image.compute())

    padded = np.pad(pixels * colour, [(1, 1), (1, 1), (0, 0)], mode="edge")
    expected = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1)).mean(axis=(3, 4))
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    print(f"{image.npartitions} chunks agree with NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
