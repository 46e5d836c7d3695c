"""The passes that inline calls, bind their constants and turn recursion into loops."""

import pytest
from compiling import found
from ir.handwritten import Kernel
from passes.rewriting import after, slots_after

from lanewise import int64
from lanewise._ir import nodes as ir
from lanewise._passes.inline import inline_calls, inline_cooperating_calls, inline_small_calls
from lanewise._passes.recursion import remove_recursion
from lanewise._passes.settle_calls import settle_calls


def calling(length, calls, effect=lambda k: None):
    """Return a kernel that adds `length` to its first slot in each of several calls."""
    k = Kernel()

    def callee(_, x):
        effect(k)
        for _ in range(length):
            x = k.op("add", x, 1)
        return x

    label = k.subroutine(1, callee)
    for _ in range(calls):
        k.store(k.slot(0), k.call(label, k.read(0)))
    return k.finish()


def settled(function, step=settle_calls):
    def run(function, _):
        return step(function)

    return after(function, run)


@pytest.mark.parametrize(
    ("step", "length", "calls", "kept"),
    [
        (inline_calls, 400, 5, 0),
        (inline_small_calls, 400, 5, 5),
        (inline_small_calls, 400, 2, 0),
        (inline_small_calls, 20, 100, 0),
    ],
)
def test_only_calls_whose_copies_would_add_much_are_kept(step, length, calls, kept):
    result = after(calling(length, calls), step)
    assert (len(found(result, ir.Call)), len(found(result, ir.Subroutine))) == (kept, min(kept, 1))
    assert slots_after(result, 7) == [7 + length * calls]


def counts(k):
    return k.atomic("add", k.slot(1), ir.Constant(int64, 1))


@pytest.mark.parametrize(
    ("effect", "kept"),
    [
        (lambda k: k.emit(ir.Barrier("block", None)), 0),
        (lambda k: k.store(k.slot(2), counts(k)), 0),
        (counts, 2),
    ],
    ids=["barrier", "atomic that is read", "atomic that is not"],
)
def test_a_subroutine_that_deals_with_other_threads_is_inlined(effect, kept):
    assert len(found(after(calling(1, 2, effect), inline_cooperating_calls), ir.Call)) == kept


@pytest.mark.parametrize(("calls", "kept"), [(0, 0), (1, 0), (2, 1)])
def test_settling_keeps_only_subroutines_with_several_calls(calls, kept):
    result = settled(calling(3, calls))
    assert len(found(result, ir.Subroutine)) == kept
    assert slots_after(result, 0) == [3 * calls]


def test_settling_binds_only_the_constants_that_every_call_passes():
    k = Kernel()
    label = k.subroutine(2, lambda _, x, y: k.op("sub", x, y))
    k.store(k.slot(0), k.call(label, 10, 1))
    k.store(k.slot(1), k.call(label, 10, 2))

    result = settled(k.finish())
    assert [len(each.arguments) for each in found(result, ir.Call)] == [1, 1]
    assert slots_after(result, 0, 0) == [9, 8]


def fibonacci(room=1024):
    k = Kernel()

    def callee(label, _, n):
        def deeper():
            return [k.op("add", k.call(label, 0, k.op("sub", n, 1)), k.call(label, 0, k.op("sub", n, 2)))]

        return k.branch(k.op("lt", n, 2), lambda: [n], deeper)[0]

    label = k.subroutine(
        2, callee, recursion=ir.StackUse(k.allocate("local", room, 16, "stack", stack_bytes=room), 0)
    )
    k.store(k.slot(0), k.call(label, 0, k.read(0)))
    return k.finish()


def test_recursion_becomes_one_loop_that_copies_no_code():
    result = settled(fibonacci(), remove_recursion)
    assert [len(found(result, kind)) for kind in (ir.Call, ir.Subroutine, ir.Loop, "sub")] == [
        0,
        0,
        1,
        2 + len(found(result, ir.Check)),
    ]
    assert [slots_after(result, n)[0] for n in range(8)] == [0, 1, 1, 2, 3, 5, 8, 13]


def test_recursion_checks_its_stack():
    with pytest.raises(RecursionError, match="stack of 128 bytes"):
        slots_after(settled(fibonacci(128), remove_recursion), 20)


def test_a_kernel_without_recursion_is_left_as_it_is():
    before = calling(1, 2)
    assert remove_recursion(before) is before
