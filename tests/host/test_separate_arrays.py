"""With `separate_host_arrays`, NumPy arguments are copied in, and copied back in order, as in Numba."""

import collections
from types import SimpleNamespace

import numpy as np
import pytest

from lanewise import cuda
from lanewise.errors import TypingError

pytestmark = pytest.mark.usefixtures("either_memory")

separating = cuda.jit(separate_host_arrays=True)


@separating
def step(source, target):
    for i in range(len(target)):
        target[i] = source[i - 1] + 10


@separating
def step_target_first(target, source):
    step(source, target)


PARTS = slice(None), slice(0, 6), slice(2, 8), slice(0, 4), slice(4, 8), slice(0, 8, 2), slice(7, 3, -1)


@pytest.mark.parametrize("kernel", [step, step_target_first])
def test_overlapping_arrays_are_copied_in_and_back_in_order(kernel):
    for first, second in [(one, other) for one in PARTS for other in PARTS] * 2:
        a, expected = np.arange(8), np.arange(8)
        if len(a[first]) == len(a[second]):
            copies = expected[first].copy(), expected[second].copy()
            source, target = copies if kernel is step else copies[::-1]
            target[:] = np.roll(source, 1) + 10
            expected[first], expected[second] = copies
            kernel[1, 1](a[first], a[second])
            assert a.tolist() == expected.tolist()


def test_tuples_records_and_subclasses_are_separate_too():
    @separating
    def kernel(pair, record):
        pair.first[0].x = 5
        record.y = pair.second[0].x

    a = np.ones(1, [("x", "i4"), ("y", "i4")])
    pair = collections.namedtuple("Pair", "first second")(a.view(np.recarray), a)
    a["x"] = 2
    kernel[1, 1](pair, a[0])
    assert a.tolist() == [(2, 2)]


def test_what_numba_uses_in_place_stays_one_array():
    host = np.zeros(3, np.int64)
    foreign = SimpleNamespace(__array_interface__=host.__array_interface__)
    for a in (cuda.device_array(3, np.int64), cuda.mapped_array(3, np.int64), foreign):
        (host if a is foreign else a)[:] = 0
        step[1, 1](a, a)
        cuda.synchronize()
        assert np.asarray(a).tolist() == [10, 20, 30]
    host[:] = 0
    step[1, 1](host, host)  # at the same places as in the launch before
    assert host.tolist() == [10] * 3


def test_a_read_only_view_is_neither_written_nor_copied_back():
    a = np.arange(3)
    view = np.broadcast_to(a, 3)
    step_target_first[1, 1](a, view)
    assert a.tolist() == [12, 10, 11]
    with pytest.raises(TypingError, match="read-only"):
        cuda.jit("void(i8[:], i8[:])", separate_host_arrays=True)(step)[1, 1](a, view)
