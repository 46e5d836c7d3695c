"""Vectors hold 32 bits in each lane wherever that gives the same answer as 64."""

import numpy as np
import pytest
from compiling import compiled_for, found
from numpy.testing import assert_array_equal

from lanewise import cuda, float64, uint32
from lanewise._ir import nodes as ir
from lanewise._ir import walk

BYTES, WORDS = np.zeros(500, np.uint8), np.zeros(500, np.uint32)


def wide_vectors(compiled):
    """Return the names of the operations on vectors of 64-bit numbers."""
    operations = compiled.lowered(ir.Operation)
    return {each.name for each in operations if each.result.lanes and each.result.type.bitwidth == 64}


def blend(a, out):
    i = cuda.grid(1)
    out[i] = (a[i] * 77 + out[i] * 178) // 255


def scramble(a, out):
    i = cuda.grid(1)
    state = a[i] + 1
    for k in range(len(a)):
        state = (state * 1664525 + k) ^ (state << 5)
    out[i] = state


def count_smaller(a, out):
    i, count = cuda.grid(1), 0
    for k in range(len(a)):
        if a[k] < a[i]:
            count += 3
    out[i] = count // 2


@pytest.mark.parametrize(
    ("kernel", "array"),
    [(blend, BYTES), (scramble, WORDS), (count_smaller, WORDS)],
    ids=["in range", "low half", "slow growth"],
)
def test_integers_take_32_bits(kernel, array):
    assert not wide_vectors(compiled_for("haswell", kernel, array, array.copy()))


def test_a_hash_keeps_its_high_half_if_that_is_stored():
    assert "mul" in wide_vectors(compiled_for("haswell", scramble, WORDS, WORDS.astype(np.int64)))


@pytest.mark.parametrize("dtype", [np.uint32, np.int16, np.int64])
def test_a_hash_in_any_width(dtype, rng):
    a, out = rng.integers(0, 2**32, 37, np.uint32), np.zeros(37, dtype)
    cuda.jit(scramble)[1, 37](a, out)
    state = a.astype(np.int64) + 1
    for k in range(37):
        state = (state * 1664525 + k) ^ (state << 5)
    assert_array_equal(out, state.astype(dtype))


@pytest.mark.parametrize("step", [21_000_000, 22_000_000, -22_000_000])
def test_a_count_that_passes_32_bits_on_its_last_trips(step):
    @cuda.jit
    def kernel(a):
        i, count = cuda.grid(1), 0
        for k in range(100):
            count = count + step if k >= a[i] else 0
        a[i] = count

    kernel[1, 37](a := np.arange(37))
    assert_array_equal(a, (100 - np.arange(37)) * step)


def halve_the_large(a, out):
    i = cuda.grid(1)
    if a[i] > 0.1:
        out[i] = a[i] * 0.5


def test_literals_that_change_no_rounding_leave_float32_alone():
    compiled = compiled_for("haswell", halve_the_large, *np.zeros((2, 500), np.float32))
    assert float64 not in {each.result.type for each in compiled.usual(ir.Operation)}


def test_float32_is_compared_with_literals_as_float64_is():
    literals = (0.1, -0.7, 0.5, 1e-50, -1e-50, 1e39, -1e39, 16777217.0)

    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        for k in range(len(literals)):
            x, c = a[i], literals[k]
            out[i, k] = (x < c) + 2 * (x <= c) + 4 * (x > c) + 8 * (x >= c) + 16 * (x == c) + 32 * (x != c)

    with np.errstate(over="ignore"):
        near = np.float32([*literals, np.nan])
        a = np.concatenate(
            [near, np.nextafter(near, np.float32("inf")), np.nextafter(near, np.float32("-inf"))]
        )
    kernel[1, len(a)](a, out := np.zeros((len(a), len(literals)), np.int64))
    x, c = a.astype(np.float64)[:, None], np.array(literals)
    assert_array_equal(
        out, (x < c) + 2 * (x <= c) + 4 * (x > c) + 8 * (x >= c) + 16 * (x == c) + 32 * (x != c)
    )


def swap_channels(pixels):
    i = cuda.grid(1)
    if i < len(pixels):
        r, g, b, a = pixels[i, 0], pixels[i, 1], pixels[i, 2], pixels[i, 3]
        pixels[i, 0], pixels[i, 1], pixels[i, 2], pixels[i, 3] = b, a, r, g


def test_four_bytes_move_as_one_word():
    compiled = compiled_for("haswell", swap_channels, BYTES.reshape(-1, 4))
    accesses = found(compiled.plan.function, ir.Load | ir.Store)
    assert {tuple(value.type for value in walk.moved(each)) for each in accesses} == {(uint32,)}


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_words_come_apart_in_order(dtype, rng):
    pixels = rng.integers(-99, 99, (37, 4)).astype(dtype)
    expected = pixels[:, [2, 3, 0, 1]]
    cuda.jit(swap_channels)[1, 64](pixels)
    assert_array_equal(pixels, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_conversions_of_64_bit_integers_round_once_and_saturate(dtype, instruction_set, rng):
    @cuda.jit
    def kernel(whole, real, to_real, to_whole):
        i = cuda.grid(1)
        to_real[i], to_whole[i] = whole[i], int(real[i])

    whole = np.append(rng.integers(-99, 99, 64), rng.integers(-(2**63), 2**63, 64) >> np.arange(64))
    whole[-4:] = -(2**63), 2**63 - 1, 2**31, 2**60 + 2**36 + 1
    real = (whole / 3).astype(dtype)
    real[[40, 100, 101, 102]] = 2.0**31, np.nan, -np.inf, 1e19
    to_real, to_whole = np.zeros(128, dtype), np.zeros(128, np.int64)
    kernel[1, 128](whole, real, to_real, to_whole)
    assert_array_equal(to_real, whole.astype(dtype))
    assert to_whole.tolist() == [
        int(min(max(x, -(2**63)), 2**63 - 1)) if x == x else 0 for x in real.tolist()
    ]


def distances(a, b, wide, narrow):
    t, total = cuda.threadIdx.x, 0
    for row in range(len(a)):
        total += abs(a[row, t] - b[row, t])
        wide[row, t] = abs(a[row, t] - b[row, t])
        cuda.syncthreads()
    narrow[t] = total


def test_distances_of_any_32_bit_numbers_are_added_up_across_barriers(rng):
    a, b = rng.integers(-(2**31), 2**31, (2, 5, 64), np.int32)
    wide, narrow = np.zeros(a.shape, np.int64), np.zeros(64, np.int32)
    assert not wide_vectors(compiled_for("haswell", distances, a, b, wide, narrow)) & {"abs", "sub", "add"}
    cuda.jit(distances)[1, 64](a, b, wide, narrow)
    assert_array_equal(wide, abs(a.astype(np.int64) - b))
    assert_array_equal(narrow, wide.sum(0).astype(np.int32))
