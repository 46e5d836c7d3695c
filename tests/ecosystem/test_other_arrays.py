"""Odd NumPy arrays and Pillow's images give what a clean array gives, or say why they cannot."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lanewise import cuda
from lanewise.errors import TypingError


@cuda.jit
def invert(source, target):
    j, i = cuda.grid(2)
    if i < source.shape[0] and j < source.shape[1]:
        target[i, j] = ~source[i, j]


def inverted(source, target):
    invert[(2, 1), (32, 8)](source, target)
    return target


class Unhelpful(np.ndarray):
    def __getitem__(self, key):
        raise AssertionError("a kernel uses the memory, not the methods")


def mapped(clean, folder):
    array = np.memmap(folder / str(len(list(folder.iterdir()))), clean.dtype, "w+", 3, clean.shape)
    array[:] = clean
    return array


LAYOUTS = {
    "fortran": lambda clean, _: np.asfortranarray(clean),
    "reversed": lambda clean, _: clean[::-1, ::-1].copy()[::-1, ::-1],
    "subclass": lambda clean, _: clean.copy().view(Unhelpful),
    "matrix": lambda clean, _: clean.copy().view(np.matrix),
    "misaligned memory map": mapped,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_changes_nothing(layout, rng, tmp_path):
    clean = rng.integers(-99, 99, (5, 37), np.int32)
    source, target = (LAYOUTS[layout](array, tmp_path) for array in (clean, np.zeros_like(clean)))
    assert_array_equal(np.asarray(inverted(source, target)), ~clean)


def test_a_broadcast_view_is_read_and_not_written():
    rows = np.broadcast_to(np.arange(37, dtype=np.int32), (5, 37))
    assert_array_equal(inverted(rows, np.zeros(rows.shape, np.int32)), ~rows)
    with pytest.raises(TypingError, match=r"(?s)read-only.*np\.array"):
        inverted(rows, rows)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.ma.masked_equal([[1, 2]], 2), "masked array.*filled"),
        ([[1, 2]], "`list`.*np.array"),
        (np.array([[1, None]]), "Python objects.*astype"),
    ],
)
def test_what_is_no_plain_memory_is_refused_with_the_fix(value, message):
    with pytest.raises(TypingError, match=f"(?s)argument `target`.*{message}"):
        inverted(np.zeros((1, 2), np.int32), value)


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_a_pillow_image_is_read(mode, rng):
    images = pytest.importorskip("PIL.Image")
    from PIL.ImageChops import invert as pillows_invert

    image = images.fromarray(rng.integers(0, 256, (5, 37, 3), np.uint8)).convert(mode)
    source = cuda.as_vectors(image) if mode == "RGB" else image
    target = inverted(source, np.zeros_like(source))
    assert_array_equal(cuda.as_scalars(target) if mode == "RGB" else target, pillows_invert(image))


def test_a_pillow_image_is_written_only_through_a_shared_array():
    images = pytest.importorskip("PIL.Image")
    source = images.new("RGBA", (3, 2), (1, 2, 3, 4))
    with pytest.raises(TypingError, match=r"(?s)read-only.*np\.array"):
        inverted(cuda.as_vectors(source), cuda.as_vectors(source))
    pixels = np.zeros((2, 3, 4), np.uint8)
    target = images.frombuffer("RGBA", (3, 2), pixels)
    inverted(cuda.as_vectors(source), cuda.as_vectors(pixels))
    assert target.getpixel((2, 1)) == (254, 253, 252, 251)
