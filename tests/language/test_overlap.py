"""Assignments between views of the same memory give NumPy's answer or an error, never another answer."""

import numpy as np
import pytest

from lanewise import cuda


def assign(a, b):
    a[...] = b


def add(a, b):
    a += b


def add_into(a, b):
    np.add(b, b, a)


def chosen(a, b):
    source = a if a.size < 0 else b
    a[...] = source


VIEWS = [
    lambda m: (m[1:], m[:-1]),
    lambda m: (m[:-1], m[1:]),
    lambda m: (m[:, 1:], m[:, :-1]),
    lambda m: (m[1:, :-1], m[:-1, 1:]),
    lambda m: (m[::-1, 2:], m[::-1, :-2]),
    lambda m: (m.T[1:], m.T[:-1]),
    lambda m: (m[:, ::2], m[:, 1::2]),
    lambda m: (m[:3], m[3:][::-1]),
    lambda m: (m[:, :], m[:, :]),
]


@pytest.mark.parametrize("function", [assign, add, add_into, chosen])
@pytest.mark.sampled(2)
def test_arguments_that_overlap_give_numpys_answer(function):
    kernel = cuda.jit("void(int64[:, :], int64[:, :])")(function)
    for views in VIEWS:
        got, expected = np.arange(36).reshape(6, 6) ** 2, np.arange(36).reshape(6, 6) ** 2
        kernel[1, 1](*views(got))
        function(*views(expected))
        np.testing.assert_array_equal(got, expected)
    with pytest.raises(ValueError, match="overlaps"):
        kernel[1, 1](got, got.T)
        cuda.synchronize()


def test_each_thread_finds_its_own_overlap():
    @cuda.jit
    def kernel(rows):
        i = cuda.grid(1)
        own = cuda.local.array(20, np.int64)
        other = cuda.local.array(20, np.int64)
        own[:] = rows[i]
        other[:] = 7
        source = own if i % 2 else other
        own[1:] = source[:-1]
        rows[i] = own

    got = np.arange(800).reshape(40, 20)
    expected = got.copy()
    expected[1::2, 1:], expected[::2, 1:] = got[1::2, :-1], 7
    kernel[1, 40](got)
    np.testing.assert_array_equal(got, expected)


def test_dynamic_shared_arrays_are_one_memory():
    @cuda.jit
    def kernel(a):
        first = cuda.shared.array(0, np.int64)
        second = cuda.shared.array(0, np.int64)
        first[:] = a
        first[1:] = second[:-1]
        a[:] = first

    a = np.arange(5)
    kernel[1, 1, 0, a.nbytes](a)
    assert a.tolist() == [0, 0, 1, 2, 3]


def test_records_and_tuples_of_views_are_not_overwritten_before_they_are_read():
    @cuda.jit
    def kernel(records, rows, case):
        if case == 0:
            own = cuda.local.array(3, records.dtype)
            own[:] = records
            own[1:] = own[:-1]
            records[:] = own
        elif case == 1:
            records[:2] = records[1], records[0]
        else:
            rows[:] = rows[1], rows[0]

    records, rows = np.array([(1, 2), (3, 4), (5, 6)], "i4,f4"), np.eye(2)
    kernel[1, 1](records, rows, 0)
    assert records.tolist() == [(1, 2), (1, 2), (3, 4)]
    for case in (1, 2):
        with pytest.raises(ValueError, match="overlaps"):
            kernel[1, 1](records, rows, case)
            cuda.synchronize()
