"""The passes that fold and remove: `specialise`, `simplify`, `remove_dead_code` and `hoist_invariants`."""

import math

import pytest
from compiling import found
from ir.handwritten import Kernel
from passes.rewriting import after, slots_after, tidied, translated

from lanewise import cuda, float32, float64, int64
from lanewise._ir import nodes as ir
from lanewise._ir.printer import show
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.hoist import hoist_invariants
from lanewise._passes.simplify import simplify
from lanewise._passes.specialise import specialise


def simplified(kernel):
    return after(kernel.finish(), simplify, remove_dead_code)


def test_what_is_known_of_a_launch_becomes_a_constant():
    def kernel(a):
        a[0] = len(a) + cuda.blockDim.x

    before = translated(kernel, int64[::1])
    extent = before.arrays[0].shape[0]
    known = after(before, specialise, constants=((extent, 3),), block=(64, 1, 1))
    assert found(known, ir.Store)[0].values == (ir.Constant(int64, 67),)
    assert not found(known, ir.Check)

    unknown = after(before, specialise)
    assert len(found(unknown, ir.Query)) == len(found(unknown, ir.Check)) == 1


def test_dropping_bounds_checks_keeps_the_other_checks():
    def kernel(a, i):
        if a[i] < 0:
            raise ValueError("negative")

    before = translated(kernel, int64[::1], int64)
    assert [each.error for each in found(after(before), ir.Check)] == [IndexError, ValueError]
    assert [each.error for each in found(after(before, boundscheck=False), ir.Check)] == [ValueError]


def test_identities_fold_and_nothing_is_computed_twice():
    k = Kernel()
    x = k.read(0)
    first, second = (k.op("floordiv", k.op("sub", k.op("add", k.op("mul", x, 1), 5), 2), 8) for _ in range(2))
    k.store(k.slot(0), k.op("xor", first, second))

    assert show(simplified(k)).splitlines()[1:] == [
        "  %1: int64 = load [%0 + int64(0)]",
        "  %2: int64 = add %1, int64(3)",
        "  %3: int64 = shr %2, int64(3)",
        "  %4: int64 = xor %3, %3",
        "  store [%0 + int64(0)], %4",
        "  yield",
    ]


@pytest.mark.parametrize(("name", "number"), [("add", 0.0), ("mul", 0.0)])
def test_identities_of_integers_are_not_used_on_floats(name, number):
    k = Kernel()
    k.store(k.slot(0), k.op(name, k.load(k.slot(0), float64), number))
    assert len(found(simplified(k), name)) == 1


@pytest.mark.parametrize(("name", "branches"), [("add", 0), ("floordiv", 1)])
def test_a_branch_becomes_a_select_only_if_its_arms_are_cheap(name, branches):
    k = Kernel()
    x, y = k.read(0), k.read(1)
    k.store(k.slot(0), *k.branch(k.op("lt", x, y), lambda: [k.op(name, x, y)], lambda: [y]))

    result = simplified(k)
    assert (len(found(result, ir.If)), len(found(result, "select"))) == (branches, 1 - branches)
    assert slots_after(result, 9, 4) == [4, 4]


def test_a_branch_that_loads_stays():
    k = Kernel()
    x = k.read(0)
    k.store(k.slot(0), *k.branch(k.op("lt", x, 2), lambda: [k.read(x)], lambda: [x]))
    assert len(found(simplified(k), ir.If)) == 1


def test_a_condition_is_known_inside_its_branch_and_not_after_it():
    k = Kernel()
    holds = k.op("lt", k.read(0), 5)
    k.when(holds, lambda: (k.check(holds, ValueError, "inside"), k.store(k.slot(1), k.read(0))))
    k.check(holds, ValueError, "after")
    assert [each.message.pieces for each in found(simplified(k), ir.Check)] == [("after",)]


def test_float64_operations_that_round_once_are_done_in_float32():
    def kernel(a):
        if a[0] > 0.1:
            a[1] = a[0] * 0.5

    assert "float64" not in show(tidied(kernel, float32[::1]))


def test_float64_operations_that_would_round_differently_stay():
    def kernel(a):
        a[1] = a[0] * 0.1
        a[2] = a[0] * 0.5 + a[1]
        a[3] = math.exp(float64(a[0]))

    result = tidied(kernel, float32[::1], boundscheck=False)
    assert [each.result.type for name in ("mul", "add", "exp") for each in found(result, name)] == [
        float64
    ] * 4


def test_dead_loads_branches_and_carried_values_go():
    def kernel(a, n):
        unused, total = a[1], 0
        for i in range(n):
            if i > 3:
                unused *= 7
            total += i
        a[0] = total

    result = after(translated(kernel, int64[::1], int64), simplify, remove_dead_code, boundscheck=False)
    (loop,) = found(result, ir.Loop)
    assert len(loop.carried) == 2
    assert not found(result, ir.Load) and not found(loop, "mul")


def test_effects_stay_though_nothing_uses_their_results():
    k = Kernel()
    k.atomic("add", k.slot(0), k.read(1))
    k.check(k.op("lt", k.read(2), 5), ValueError, "too large")
    k.spin(lambda: k.op("eq", k.read(3), 0))
    before = k.finish()
    assert show(after(before, remove_dead_code)) == show(before)


def test_only_integers_that_never_change_leave_a_loop():
    def kernel(a, n, x):
        for i in range(n):
            a[i] = (n ^ 5) + (i | 3) + x / 3 + (a[0] > 1)

    before = tidied(kernel, float64[::1], int64, float64)
    result = after(before, hoist_invariants)
    (old,), (new,) = found(before, ir.Loop), found(result, ir.Loop)
    assert found(old, "xor") and found(result, "xor") and not found(new, "xor")
    assert found(new, "or") and found(new, "div") and found(new, ir.Load)
