"""`mark_waits` finds the loops that another thread must end."""

import pytest
from compiling import found
from passes.rewriting import after, tidied

from lanewise import cuda, int32
from lanewise._ir import nodes as ir
from lanewise._passes.mark_waits import mark_waits


def flag(a):
    while a[0] == 0:
        pass
    a[1] = a[2]


def lock(a):
    while cuda.atomic.cas(a, 0, 0, 1) != 0:
        pass


def sleeping(a):
    while a[0] == 0:
        cuda.nanosleep(10)


def search(a):
    for i in range(len(a)):
        if a[i] == 0:
            a[i] = 1
            break


@pytest.mark.parametrize(
    ("kernel", "sleeps", "caching"),
    [(flag, 1, ["volatile", None]), (lock, 1, []), (sleeping, 1, ["volatile"]), (search, 0, [None])],
)
def test_a_wait_sleeps_and_reads_again_on_each_trip(kernel, sleeps, caching):
    result = after(tidied(kernel, int32[::1]), mark_waits)
    assert len(found(result, ir.Sleep)) == sleeps
    assert [each.caching for each in found(result, ir.Load)] == caching
