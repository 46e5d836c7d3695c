"""Integers that come from data are taken to be small, and a gang starts again if they are not."""

import numpy as np
import pytest
from compiling import compiled_for
from numpy.testing import assert_array_equal

from lanewise import cuda, int32
from lanewise._backends.cpu.prepare.speculation import GuardFailed
from lanewise._ir import nodes as ir

INDICES = np.zeros(500, np.int64)


def look_up(table, places, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] += table[int(places[i]) + 1]


def after_a_store(table, places, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] += 1
        out[i] += table[int(places[i]) + 1] - 1


def guards(compiled):
    return [each for each in compiled.usual(ir.Check) if each.error is GuardFailed]


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_an_index_from_data_takes_32_bits_and_no_wrapping(dtype):
    compiled = compiled_for("haswell", look_up, INDICES, INDICES.astype(dtype), INDICES.copy())
    assert guards(compiled) and not compiled.usual("wrap_index")
    assert {each.operands[0].type for each in compiled.usual("in_range")[-1:]} == {int32}


def test_no_guard_follows_a_store_that_cannot_be_made_twice():
    assert not guards(compiled_for("haswell", after_a_store, INDICES, INDICES, INDICES.copy()))


@pytest.mark.parametrize(
    ("kernel", "dtype"), [(look_up, np.int64), (look_up, np.float64), (after_a_store, np.int32)]
)
def test_negative_indices_count_from_the_end_and_huge_ones_are_reported(kernel, dtype, rng):
    kernel, table = cuda.jit(kernel), rng.integers(0, 999, 50)
    places, out = rng.integers(0, 49, 301), np.full(301, 7)
    places[[0, 77, 300]] = -2, -51, -9
    kernel[3, 128](table, places.astype(dtype), out)
    assert_array_equal(out, 7 + table[places + 1])

    for wrong in (49, -52, 2**31 - 1, *([2**32, -(2**40)] if dtype is not np.int32 else [])):
        places[130] = wrong
        with pytest.raises(IndexError, match=f"index {wrong + 1} "):
            kernel[3, 128](table, places.astype(dtype), out)


def test_a_large_integer_that_is_clamped_to_an_index_keeps_its_value():
    @cuda.jit
    def kernel(table, x, out):
        i = cuda.grid(1)
        if i < len(x):
            whole = int(x[i])
            out[i] = table[min(max(whole, 0), 9)] + whole

    x, out = np.linspace(-9, 20, 200), np.zeros(200, np.int64)
    x[[40, 90, 130, 170]] = 2.0**28, 2.0**31, -(2.0**40), 2.0**32 + 3
    kernel[2, 128](np.arange(10), x, out)
    assert_array_equal(out, x.astype(np.int64).clip(0, 9) + x.astype(np.int64))


def test_the_bits_of_a_float_are_not_its_value():
    @cuda.jit
    def kernel(x, table, out):
        i = cuda.grid(1)
        if i < len(x):
            out[i] = table[min(max(x[i].view(np.int64), 0), 9)]

    x, out = np.linspace(-3, 3, 200), np.zeros(200, np.int64)
    kernel[2, 128](x, np.arange(10), out)
    assert_array_equal(out, np.clip(x.view(np.int64), 0, 9))


def relax(a, b, best):
    i = cuda.grid(1)
    if i < len(best):
        best[i] = min(best[i], a[i] + b[i])


def test_a_sum_of_int32_that_is_compared_takes_32_bits():
    compiled = compiled_for("haswell", relax, *np.zeros((3, 500), np.int32))
    assert [each.result.type for each in compiled.usual("min")] == [int32]


def test_a_sum_that_needs_a_33rd_bit_gets_it(rng):
    a, b, best = rng.integers(-999, 999, (3, 400), np.int32)
    a[[5, 100, 200, 300]] = b[[5, 100, 200, 300]] = 2**31 - 1, 2**30, -(2**30) - 1, 2**30 - 2**20
    expected = np.minimum(best, a.astype(np.int64) + b).astype(np.int32)
    cuda.jit(relax)[4, 128](a, b, best)
    assert_array_equal(best, expected)


@pytest.mark.parametrize("effect", ["atomic", "update", "index"])
def test_what_only_a_negative_index_leads_to_happens_once(effect, instruction_set):
    """The interior has no such arm. So it looks as if the last gang could run some threads again."""
    is_atomic, is_update = effect == "atomic", effect == "update"

    @cuda.jit
    def kernel(table, places, out, counts):
        i = cuda.grid(1)
        if i < len(places):
            place = places[i]
            out[i] = table[place]
            if place < 0:
                if is_atomic:
                    cuda.atomic.add(counts, i + place + 1, 1)
                elif is_update:
                    counts[i + place + 1] += 1
                else:
                    counts[i + place + 1], places[i] = 1, 0

    places, out, counts = np.full(100, -1, np.int32), np.zeros(100, np.int32), np.zeros(100, np.int32)
    kernel[1, 128](np.arange(10, dtype=np.int32), places, out, counts)
    assert_array_equal(out, 9)
    assert_array_equal(counts, 1)
