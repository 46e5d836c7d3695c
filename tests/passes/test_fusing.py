"""`fuse_multiplies` chooses the products that are not rounded before their sums."""

import pytest
from compiling import found
from passes.rewriting import after, translated

from lanewise import float16, float32
from lanewise._ir import nodes as ir
from lanewise._passes.fuse import fuse_half_multiplies, fuse_multiplies


def chained(out, a, b, c):
    out[0] = c - a * b + b * c


def also_stored(out, a, b, c):
    out[0], out[1] = a * b + c, b * a


def cancelling(out, a, b, c):
    out[0] = a * b - b * a


def exact(out, a, b, c):
    out[0] = c + a * float32(1)


@pytest.mark.parametrize(("kernel", "fused"), [(chained, 2), (exact, 0), (also_stored, 0), (cancelling, 0)])
def test_a_product_fuses_unless_it_is_needed_rounded(kernel, fused):
    result = after(translated(kernel, float32[::1], *[float32] * 3), fuse_multiplies)
    assert len(found(result, "fma")) == fused
    assert not any(each.fuse for each in found(result, ir.Operation))


@pytest.mark.parametrize(("step", "fused"), [(fuse_multiplies, 0), (fuse_half_multiplies, 2)])
def test_halves_have_a_pass_of_their_own(step, fused):
    assert len(found(after(translated(chained, float16[::1], *[float16] * 3), step), "fma")) == fused
