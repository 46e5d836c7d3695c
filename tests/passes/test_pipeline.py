"""The table of common passes, and the loop that runs them."""

from dataclasses import replace

import pytest
from compiling import found
from ir.handwritten import Kernel
from passes.rewriting import after, slots_after, tidied, translated

from lanewise import cuda, float32, int64
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._passes.pipeline import COMMON, Pass, run_passes
from lanewise._passes.simplify import simplify
from lanewise.errors import InternalError


def squares(a, out):
    i = cuda.grid(1)
    if i < len(a) and i < len(out):
        for j in range(a.shape[1]):
            out[i, j] = a[i, j] * a[i, j]


def tiled(a, out):
    tile, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    for row in range(len(a)):
        tile[t] = a[row, 0] + a[row, 1] if t % 3 else 0
        cuda.syncthreads()
        cuda.atomic.add(out, (row, t % 4), tile[63 - t])


def with_rows_of_four(kernel):
    function = translated(kernel, float32[:, ::1], float32[:, ::1])
    known = [zip((each.shape[1], *each.strides), (4, 16, 4), strict=True) for each in function.arrays]
    return function, {"constants": (*known[0], *known[1]), "disjoint": True, "narrow": True}


def effects(function):
    statements = walk.statements(function.body)
    return [(type(each), len(walk.operands(each))) for each in statements if type(each) is not ir.Operation]


def test_together_they_turn_a_loop_over_a_row_into_one_load_and_one_store():
    function, facts = with_rows_of_four(squares)
    result = after(function, *COMMON, **facts)
    assert [len(walk.moved(each)) for each in found(result, ir.Load | ir.Store)] == [4, 4]
    assert not found(result, ir.Check | ir.Loop)


@pytest.mark.parametrize("kernel", [squares, tiled])
def test_they_can_run_twice(kernel):
    function, facts = with_rows_of_four(kernel)
    once = after(function, *COMMON, **facts)
    twice = after(once, *COMMON, **facts)
    assert effects(twice) == effects(once)
    assert len(found(twice, ir.Operation)) <= len(found(once, ir.Operation))


@pytest.mark.parametrize("step", dict.fromkeys(COMMON), ids=lambda step: step.name)
def test_each_takes_the_wide_accesses_that_they_leave(step):
    k = Kernel()
    for index, value in enumerate([k.read(index) for index in (2, 1, 0)]):
        k.store(k.slot(index), value)
    once = after(k.finish(), *COMMON)
    assert len(found(once, ir.Load)) == 1
    assert slots_after(after(once, step, step), 1, 2, 3) == [3, 2, 1]


def test_without_optimisation_only_the_required_passes_run():
    function, _ = with_rows_of_four(squares)
    assert run_passes(function, COMMON, Assumptions(), optimise=False) is function
    assert (
        run_passes(function, [Pass(simplify, required=True)], Assumptions(), optimise=False) is not function
    )


def test_broken_ir_is_blamed_on_the_pass_that_broke_it():
    def forget_loads(function, _):
        kept = [each for each in function.body.statements if not isinstance(each, ir.Load)]
        return replace(function, body=ir.Block(kept, function.body.end))

    def kernel(a):
        a[0] = a[1]

    with pytest.raises(InternalError, match="after `forget_loads`"):
        after(tidied(kernel, int64[::1]), simplify, forget_loads, simplify)
