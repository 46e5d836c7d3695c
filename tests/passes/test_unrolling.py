"""`unroll_loops` takes the short loops whose trips can be counted."""

import pytest
from compiling import found
from ir.handwritten import Kernel
from passes.rewriting import after, slots_after, tidied

from lanewise import cuda, int64
from lanewise._ir import nodes as ir
from lanewise._passes.unroll import unroll_loops


@pytest.mark.parametrize(("trips", "loops", "products"), [(0, 0, 0), (5, 0, 5), (33, 1, 1)])
def test_only_a_short_loop_is_unrolled(trips, loops, products):
    k = Kernel()
    _, total = k.loop_while(
        (ir.Constant(int64, 0), k.read(0)),
        lambda i, _: k.op("lt", i, trips),
        lambda i, total: (k.op("add", i, 1), k.op("xor", k.op("mul", total, 3), i)),
    )
    k.store(k.slot(0), total)
    result, expected = after(k.finish(), unroll_loops), 1
    for i in range(trips):
        expected = expected * 3 ^ i

    assert (len(found(result, ir.Loop)), len(found(result, "mul"))) == (loops, products)
    assert slots_after(result, 1) == [expected]


def test_a_loop_that_may_end_early_keeps_each_test():
    def kernel(a):
        for i in range(4):
            if a[i] == 0:
                break
            a[i] = 1

    result = after(tidied(kernel, int64[::1]), unroll_loops)
    assert [len(found(result, kind)) for kind in (ir.Loop, ir.If, ir.Store)] == [0, 4, 4]


def unknown_trips(a):
    for i in range(len(a)):
        a[i] = i


def with_a_barrier(a):
    for i in range(2):
        a[i] = i
        cuda.syncthreads()


@pytest.mark.parametrize("kernel", [unknown_trips, with_a_barrier])
def test_other_loops_stay(kernel):
    assert len(found(after(tidied(kernel, int64[::1]), unroll_loops), ir.Store)) == 1
