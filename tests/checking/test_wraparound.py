"""Computed indices that are negative: a warning in checking mode, and an error with `wraparound=False`."""

import warnings

import numpy as np
import pytest

from lanewise import cuda, int32
from lanewise.cuda import int32x4
from lanewise.errors import LanewiseWarning


@cuda.jit(device=True)
def element(a, k):
    return a[0, k]


@cuda.jit(device=True, wraparound=True)
def element_from_either_end(a, k):
    return a[0, k]


def each_kind_of_index(a, out, kind, k):
    """Every kind gives 4 for an index of -1, and of 3."""
    own = cuda.local.array(4, int32)
    own[:] = a[0]
    if kind == 0:
        out[0] = a[0, k]
    elif kind == 1:
        out[0] = a.T[k][0]
    elif kind == 2:
        out[0] = a[0].flat[k]
    elif kind == 3:
        out[0] = cuda.atomic.add(a, (0, k), 0)
    elif kind == 4:
        out[0] = (1, 2, 3, 4)[k]
    elif kind == 5:
        out[0] = int32x4(a[0])[k]
    elif kind == 6:
        out[0] = own[k]
    elif kind == 7:
        out[0] = element(a, k)
    elif kind == 8:
        out[0] = a[-1, -1] - (1, 2, 3, 4)[-1] + element(a, -1)
    else:
        out[0] = element_from_either_end(a, k) * len(a[0, k:])


def run(kernel, kind, k):
    kernel[1, 1](np.array([[1, 2, 3, 4]], np.int32), out := np.zeros(1, np.int32), kind, k)
    return out[0]


def test_checking_mode_warns_at_the_line_of_each_computed_index():
    kernel = cuda.jit(each_kind_of_index)
    for kind in range(8):
        with pytest.warns(LanewiseWarning, match="negative") as caught:
            assert run(kernel, kind, -1) == 4
        first, line = (element.py_func, 2) if kind == 7 else (each_kind_of_index, 5 + 2 * kind)
        assert [(each.filename, each.lineno) for each in caught] == [
            (__file__, first.__code__.co_firstlineno + line)
        ]
    with warnings.catch_warnings(action="error"):
        assert [run(kernel, kind, 3 if kind < 8 else -1) for kind in range(10)] == [4] * 10


@pytest.mark.parametrize("check", [False, True])
def test_the_option_makes_it_an_error(check):
    kernel = cuda.jit(each_kind_of_index, wraparound=False, check=check)
    for kind in range(8):
        with pytest.raises(IndexError, match="index -1 is out of"):
            run(kernel, kind, -1)
    assert [run(kernel, kind, 3 if kind < 8 else -1) for kind in range(10)] == [4] * 10


def test_one_thread_among_many_is_noticed_once():
    @cuda.jit
    def shift(a, out):
        i = cuda.grid(1)
        out[i] = a[i - 1]

    with warnings.catch_warnings(record=True, action="default") as caught:
        for _ in range(3):
            shift[4, 64](np.arange(256), out := np.zeros(256))
    assert len(caught) == 1
    assert out.tolist() == np.roll(np.arange(256), 1).tolist()


def test_a_checked_kernel_still_has_ptx_and_an_explanation():
    kernel, types = cuda.jit(each_kind_of_index), (int32[:, :], int32[:], int32, int32)
    kernel.compile(types)
    assert ".entry" in kernel.inspect_asm(types)
    assert "own[k]" in str(kernel.explain(np.ones((1, 4), np.int32), np.zeros(1, np.int32), 0, 0))
