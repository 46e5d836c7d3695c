"""Assignment to the components of vectors, wherever they are."""

import warnings
from typing import NamedTuple

import numpy as np
import pytest
from language_support import evaluate

from lanewise import cuda
from lanewise.cuda import float32x2x2, float32x3, int32x4
from lanewise.errors import LanewiseWarning, TypingError

ORIGIN = float32x3(0, 0, 0)


class Ray(NamedTuple):
    origin: float32x3


def test_threads_may_each_write_their_own_component():
    @cuda.jit
    def kernel(vectors, matrices, records):
        t = cuda.threadIdx.x
        vectors[0][t] = 10 + t + cuda.syncthreads_or(0)
        vectors[1][t] += 20 + t + cuda.syncthreads_or(0)
        matrices[0][t // 2][t % 2] += 1 + t + cuda.syncthreads_or(0)
        matrices[1][t // 2, t % 2] += 5 + t + cuda.syncthreads_or(0)
        records[0].v[t] += 1 + t + cuda.syncthreads_or(0)

    vectors, matrices = np.zeros(2, int32x4.dtype), np.zeros(2, float32x2x2.dtype)
    records = np.zeros(1, [("v", int32x4.dtype)])
    kernel[1, 4](vectors, matrices, records)
    assert vectors.tolist() == [(10, 11, 12, 13), (20, 21, 22, 23)]
    assert matrices.view(np.float32).tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert records["v"].tolist() == [(1, 2, 3, 4)]


def test_only_the_named_components_are_stored():
    def spoil(a):
        a[0].zw = 7, 8
        return 1

    @cuda.jit
    def kernel(a):
        a[0].xy += spoil(a)  # the element is read before `spoil` runs

    a = np.zeros(1, int32x4.dtype)
    kernel[1, 1](a)
    assert a.tolist() == [(1, 1, 7, 8)]


def test_a_variable_changes_across_loops_and_branches():
    def function(n):
        v, m = float32x3(1, 2, 3), float32x2x2(1, 2, 3, 4)
        for k in range(n):
            v[k] *= 2
            if k:
                m[1].x += v.y
        return *v, m[1, 0]

    assert evaluate(function, 2, count=4) == [2, 4, 3, 7]


def to_global():
    ORIGIN.x = 1


def to_tuple_item():
    pair = ORIGIN, ORIGIN
    pair[0].x = 1


def to_named_item():
    ray = Ray(ORIGIN)
    ray.origin[0] += 1


def to_temporary():
    (ORIGIN * 2).x = 1


@pytest.mark.parametrize("function", [to_global, to_tuple_item, to_named_item, to_temporary])
def test_other_places_suggest_replace(function):
    with pytest.raises(TypingError, match=r"\.replace"):
        cuda.jit(function)[1, 1]()


def test_an_assignment_that_is_never_read_warns():
    def forgets(a):
        p = a[0]
        for k in range(3):
            p[k] = 0

    def remembers(a):
        p = a[0]
        p.x = 1
        p.y = 2
        a[0] = p

    a = np.zeros(1, float32x3.dtype)
    with pytest.warns(LanewiseWarning, match=r"(?s)`p`.*never read.*p\[k\] = 0"):
        cuda.jit(forgets)[1, 1](a)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cuda.jit(remembers)[1, 1](a)
    assert a.tolist() == [(1, 2, 0)]


def test_a_sum_that_starts_as_a_scalar_suggests_splat():
    def function(n):
        total = 0
        for _ in range(n):
            total += ORIGIN
        return total.x

    with pytest.raises(TypingError, match=r"float32x3\.splat\(0\)"):
        evaluate(function, 1)
