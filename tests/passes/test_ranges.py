"""The passes that work from the ranges of integers: `use_ranges` and `narrow_integers`."""

import pytest
from compiling import found
from passes.rewriting import after, tidied

from lanewise import cuda, int32, int64, uint8, uint32, uint64
from lanewise._ir import nodes as ir
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.narrow import narrow_integers
from lanewise._passes.use_ranges import use_ranges


def guarded(a, b):
    i = cuda.grid(1)
    if i < len(a):
        a[i] = 1


def counted(a, b):
    for i in range(1, len(a) - 1):
        a[i] = a[i - 1] + a[i + 1]


def one_too_far(a, b):
    i = cuda.grid(1)
    if i <= len(a):
        a[i] = 1


def guarded_by_another(a, b):
    i = cuda.grid(1)
    if i < len(b):
        a[i] = 1


def perhaps_negative(a, b):
    i = cuda.grid(1)
    if i < len(a):
        a[i - 1] = 1


@pytest.mark.parametrize(
    ("kernel", "checks", "wraps"),
    [
        (guarded, 0, 0),
        (counted, 0, 0),
        (one_too_far, 1, 0),
        (guarded_by_another, 1, 0),
        (perhaps_negative, 1, 1),
    ],
)
def test_checks_and_wrapping_go_only_where_they_are_proved_needless(kernel, checks, wraps):
    before = tidied(kernel, int64[::1], int64[::1])
    result = after(before, use_ranges, remove_dead_code)
    assert found(before, ir.Check) and found(before, "wrap_index")
    assert (len(found(result, ir.Check)), len(found(result, "wrap_index"))) == (checks, wraps)


@pytest.mark.parametrize(("element", "divides_in"), [(uint8, uint64), (int32, int64)])
def test_a_division_needs_no_sign_if_nothing_is_negative(element, divides_in):
    def kernel(a, out):
        out[0] = (int64(a[0]) + 1) // 7

    (division,) = found(after(tidied(kernel, element[::1], int64[::1]), use_ranges), "floordiv")
    assert division.result.type is divides_in


def narrowed(kernel, *types):
    return after(tidied(kernel, *types, boundscheck=False), narrow_integers, remove_dead_code, narrow=True)


@pytest.mark.parametrize(("element", "bits"), [(uint8, 32), (int32, 64)])
def test_a_product_is_narrowed_only_if_it_fits(element, bits):
    def kernel(a, out):
        out[0] = a[0] * a[1]

    (product,) = found(narrowed(kernel, element[::1], int64[::1]), "mul")
    assert product.result.type.bitwidth == bits


@pytest.mark.parametrize(("result", "bits"), [(uint32, 32), (uint64, 64)])
def test_a_hash_is_narrowed_only_if_its_high_half_is_never_used(result, bits):
    def kernel(a, out):
        state = 1
        for each in a:
            state = state * 31 ^ each
        out[0] = state

    (mixing,) = found(narrowed(kernel, int64[::1], result[::1]), "xor")
    assert mixing.result.type.bitwidth == bits


def test_a_shift_to_the_right_uses_the_high_half():
    def kernel(a, out):
        out[0] = (a[0] * a[1]) >> 8

    (product,) = found(narrowed(kernel, int64[::1], uint32[::1]), "mul")
    assert product.result.type is int64


@pytest.mark.parametrize(("step", "bits"), [(1, 32), (5, 64)])
def test_a_count_is_narrowed_only_if_its_loop_cannot_make_it_large(step, bits):
    def kernel(a, out):
        hits = 0
        for i in range(len(a)):  # at most 2**29 trips
            if a[i] > 0:
                hits += step
        out[0] = hits

    (loop,) = found(narrowed(kernel, int32[::1], int64[::1]), ir.Loop)
    assert [each.type.bitwidth for each in loop.results] == [bits]
