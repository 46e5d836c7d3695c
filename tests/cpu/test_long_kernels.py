"""Kernels of hundreds of lines, which are cut into several functions."""

import gc

import numpy as np
import pytest
from compiling import compiled_for

from lanewise import cuda
from lanewise._ir import walk


def kernel_of(lines):
    names = {"cuda": cuda, "np": np}
    exec("\n    ".join(["def kernel(a, out):", "i = cuda.grid(1)", "x = a[i]", *lines]), names)
    return names["kernel"]


def holding(count):
    """Return a kernel that makes so many values of several types, and only then uses them."""
    forms = ["np.int8(x * {})", "np.float32(x) * np.float32({})", "x % 5 > {} % 5", "x * {} ^ 7"]
    made = [f"v{k} = {forms[k % 4].format(k)}" for k in range(count)]
    return kernel_of(
        [*made, "if x == 3:\n        return", *(f"x += int(v{k})" for k in range(count)), "out[i] = x"]
    )


def test_hundreds_of_values_get_from_one_part_to_the_next():
    a, out = np.arange(50), np.zeros(50, np.int64)
    cuda.jit(holding(400))[2, 25](a, out)

    forms = [lambda k: (a * k).astype(np.int8), lambda k: a * k, lambda k: a % 5 > k % 5, lambda k: a * k ^ 7]
    assert (
        out.tolist() == np.where(a == 3, 0, a + sum(forms[k % 4](k).astype(int) for k in range(400))).tolist()
    )


def test_the_parts_pass_few_values_as_arguments():
    chain = [f"v{k} = x = x * x + np.float32({k})" for k in range(900)]
    kernel = kernel_of([*chain, *(f"x *= v{k}" for k in range(900)), "out[i] = x"])
    lowered = compiled_for("haswell", kernel, *np.zeros((2, 512), np.float32)).module.lowered

    parts = [each for each in walk.subroutines(lowered.body).values() if each.name.endswith("part")]
    assert parts
    assert max(len(each.parameters) for each in parts) < 20


@pytest.mark.parametrize("line", ["x = x * x + np.float32(1)", "for k in range(len(out)): x = x * x + a[k]"])
def test_a_long_kernel_has_as_many_lanes_as_a_short_one(line):
    arguments = np.zeros((2, 512), np.float32)
    short, long = (
        compiled_for("haswell", kernel_of([*[line] * count, "out[i] = x"]), *arguments).plan.geometry.lanes
        for count in (2, 70 if "for" in line else 700)
    )
    assert long == short


def test_many_barriers_are_passed_in_order_and_in_a_loop():
    step = ["tile[i] = x", "cuda.syncthreads()", "x = (x + 3 * tile[i - 1]) % 1001", "cuda.syncthreads()"]
    skipped = [f"if len(out) == {size}:\n        " + "\n        ".join(step * 5) for size in (1, 40)]
    loop = "for _ in range(len(out)):\n        " + "\n        ".join(step * 6)
    kernel = kernel_of(["tile = cuda.shared.array(40, np.int64)", *skipped, loop, *step, "out[i] = x"])
    expected, out = np.arange(40), np.zeros(40, np.int64)
    cuda.jit(kernel)[1, 40](expected, out)

    for _ in range(5 + 6 * 40 + 1):
        expected = (expected + 3 * np.roll(expected, 1)) % 1001
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize("switch", [gc.disable, gc.enable])
def test_compiling_leaves_the_collector_as_it_was(switch):
    switch()
    try:
        cuda.jit(kernel_of(["out[i] = x + 1"]))[1, 1](np.zeros(1), out := np.zeros(1))
        assert (out[0], gc.isenabled()) == (1, switch is gc.enable)
    finally:
        gc.enable()
