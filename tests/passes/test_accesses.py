"""`forward_loads` and `merge_accesses` make fewer accesses, where no other access is in the way."""

import pytest
from compiling import found
from ir.handwritten import Kernel
from passes.rewriting import after, slots_after, tidied

from lanewise import cuda, int64
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._passes.forward_loads import forward_loads
from lanewise._passes.merge_accesses import merge_accesses
from lanewise._passes.simplify import simplify


def widths(function, kind):
    return [len(walk.moved(each)) for each in found(function, kind)]


def rewritten(kernel, step):
    """Simplifying first moves the constant offsets into the displacements."""
    return after(kernel.finish(), simplify, step)


def test_a_load_takes_what_was_loaded_or_stored_there():
    k = Kernel()
    k.store(k.slot(1), k.op("add", k.read(0), k.read(0)))
    k.store(k.slot(2), k.op("mul", k.read(1), k.read(0)))

    result = rewritten(k, forward_loads)
    assert widths(result, ir.Load) == [1]
    assert slots_after(result, 3, 0, 0) == [3, 6, 18]


@pytest.mark.parametrize(("disjoint", "loads"), [(True, 1), (False, 2)])
def test_a_store_to_another_array_is_in_the_way_unless_they_are_disjoint(disjoint, loads):
    def kernel(a, b):
        b[0] = a[0]
        b[1] = a[0]

    result = after(tidied(kernel, int64[::1], int64[::1]), forward_loads, disjoint=disjoint)
    assert len(found(result, ir.Load)) == loads


OBSTACLES = {
    "barrier": lambda k: k.emit(ir.Barrier("block", None)),
    "fence": lambda k: k.emit(ir.Fence("device", None)),
    "atomic": lambda k: k.atomic("add", k.slot(k.query("thread")), ir.Constant(int64, 1)),
    "store": lambda k: k.store(k.slot(k.query("thread")), ir.Constant(int64, 1)),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
@pytest.mark.parametrize(("step", "second"), [(forward_loads, 0), (merge_accesses, 1)])
def test_no_load_passes_what_may_change_its_memory(step, second, obstacle):
    k = Kernel()
    first = k.read(0)
    OBSTACLES[obstacle](k)
    k.store(k.slot(9), k.op("add", first, k.read(second)))
    assert widths(rewritten(k, step), ir.Load) == [1, 1]


@pytest.mark.parametrize(("step", "second"), [(forward_loads, 0), (merge_accesses, 1)])
def test_a_load_that_names_its_caching_is_left_alone(step, second):
    def kernel(a):
        a[5] = cuda.ldcv(a, 0) + cuda.ldcv(a, second)

    assert widths(after(tidied(kernel, int64[::1], boundscheck=False), step), ir.Load) == [1, 1]


def test_adjacent_accesses_merge_in_any_order_and_others_do_not():
    k = Kernel()
    values = [k.read(index) for index in (2, 0, 1, 4)]
    for index, value in zip((6, 5, 8, 9), values, strict=True):
        k.store(k.slot(index), value)

    result = rewritten(k, merge_accesses)
    assert (widths(result, ir.Load), widths(result, ir.Store)) == ([3, 1], [2, 2])
    assert slots_after(result, *range(10, 20))[5:] == [10, 12, 17, 11, 14]


def test_a_load_does_not_pass_the_check_that_guards_it():
    def kernel(a):
        a[0] += a[1]

    assert widths(after(tidied(kernel, int64[::1]), merge_accesses), ir.Load) == [1, 1]
