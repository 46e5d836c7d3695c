"""A kernel rounds in the same way whatever the launch tells the compiler about its arrays."""

import math
from fractions import Fraction

import numpy as np
import pytest

from lanewise import cuda, float32


def differences(a, out):
    i = cuda.grid(1)
    s = a[i, 0] * a[i, 0]
    for j in range(1, a.shape[1]):
        s -= a[i, j] * a[i, j]
    out[i] = s


def waves(a, out):
    i = cuda.grid(1)
    s = float32(0)
    for j in range(a.shape[1]):  # where the extent is known, so are the operands of these functions
        x = float32(j) * float32(0.37) + float32(0.1)
        s += a[i, j] * math.exp(x) * math.sin(x) + math.log(x) * math.tanh(x) + x ** float32(1.7)
    out[i] = s


@pytest.mark.parametrize("function", [differences, waves])
@pytest.mark.parametrize("columns", [2, 5])
def test_every_layout_gives_the_same_bits(function, columns, rng):
    a, out = rng.random((32, columns), np.float32), np.zeros((4, 32), np.float32)
    spaced = np.repeat(a, 2, axis=1)[:, ::2]
    for layout, row in zip((a, np.asfortranarray(a), spaced), out, strict=False):
        cuda.jit(function)[1, 32](layout, row)
    cuda.jit(function, opt=False)[1, 32](a, out[3])
    assert (out == out[0]).all()


def test_a_product_fuses_with_its_sum_whatever_the_signs():
    @cuda.jit
    def kernel(a, b, c, out):
        out[0], out[1], out[2], out[3] = a * b + c, c - a * -b, -(a * b) - c, -a * b - c

    a, out = 1 + 2.0**-30, np.zeros(4)
    kernel[1, 1](a, a, -(a * a), out)
    lost = float(Fraction(a) ** 2 - Fraction(a * a))
    assert out.tolist() == [lost, lost, -lost, -lost]


def test_equal_products_cancel():
    @cuda.jit
    def kernel(a, b, x, out):
        product = a * b
        out[0], out[1], out[2] = a * b - b * a, product - product, x[0] * x[1] - x[1] * x[0]
        out[3] = b * b
        out[3] -= b * b

    out = np.ones(4)
    kernel[1, 1](0.1, 0.7, np.array([0.1, 0.7]), out)
    assert not out.any()
