"""Assigning to components, and vectors as variables."""

import numpy as np
import pytest

from lanewise import cuda, float32
from lanewise.cuda import float32x2, float32x3, float32x4
from lanewise.errors import LanewiseWarning, TypingError

ORIGIN = float32x3(0, 0, 0)


def test_assignment_changes_one_name_only():
    @cuda.jit(device=True)
    def spoil(v):
        v.x = -1
        return v.sum()

    @cuda.jit
    def kernel(before, after):
        i = cuda.grid(1)
        v = float32x3(1, 2, 3)
        kept = v
        v.xy = v.yx
        v[i % 3] += spoil(kept)
        before[i] = kept
        after[i] = v

    before, after = np.zeros((2, 3, 3), np.float32)
    kernel[1, 3](before, after)
    assert before.tolist() == [[1, 2, 3]] * 3
    assert after.tolist() == [[6, 1, 3], [2, 5, 3], [2, 1, 7]]


def test_every_form_of_assignment():
    @cuda.jit
    def kernel(out, k):
        v = cuda.int32x4.splat(0)
        v.x, v.a = 1.9, 4
        v.yz += cuda.int32x2(2, 3)
        out[0] = v
        v.rg = 7
        v[k] = -1
        v[-1] *= 2
        out[1] = v
        v[1:3] = (v[k], 9)
        out[2] = v

    out = np.zeros((3, 4), np.int32)
    kernel[1, 1](out, -2)
    assert out.tolist() == [[1, 2, 3, 4], [7, 7, -1, 8], [7, -1, 9, 8]]


@pytest.mark.parametrize("index", [3, -4, np.uint64(2**64 - 1)])
def test_an_index_known_only_at_run_time_is_checked(index):
    @cuda.jit(boundscheck=True)
    def kernel(out, k):
        out[0] = float32x3(1, 2, 3)[k]

    with pytest.raises(IndexError, match=f"index {index} is out of range for a `float32x3`"):
        kernel[1, 1](np.zeros(1), index)


def test_threads_write_different_components_of_one_element():
    @cuda.jit
    def kernel(points, bodies):
        i, part = divmod(cuda.grid(1), 3)
        if part == 0:
            points[i].x = 1
            bodies[i].position.z = 5
        elif part == 1:
            points[i].wy += float32x2(10, 20)
            bodies[i]["position"].xy = 6, 7
        else:
            points[i][part] = 3

    points = np.full((32, 4), 0.5, np.float32)
    bodies = np.zeros(32, [("tag", "i1"), ("position", float32x3.dtype)])
    kernel[1, 96](cuda.as_vectors(points), bodies)
    assert points.tolist() == [[1, 20.5, 3, 10.5]] * 32
    assert bodies.tolist() == [(0, (6, 7, 5))] * 32


def test_vectors_cross_calls_branches_loops_and_barriers():
    @cuda.jit(device=True)
    def turn(v):
        return float32x3(v.y, v.z, v.x)

    @cuda.jit
    def kernel(a, out):
        tile = cuda.shared.array(50, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        v = float32x3(a[i, 0], a[i, 1], a[i, 2])
        for _ in range(i % 5):
            v = turn(v)
        tile[t] = v.x
        cuda.syncthreads()
        out[i] = tile[49 - t] + 2 * v.y

    a, out = np.arange(450, dtype=np.float32).reshape(150, 3), np.zeros(150, np.float32)
    kernel[3, 50](a, out)
    turned = np.array([np.roll(row, -(i % 5)) for i, row in enumerate(a)])
    np.testing.assert_array_equal(out, turned[:, 0].reshape(3, 50)[:, ::-1].ravel() + 2 * turned[:, 1])


def changes_a_copy(a, v):
    p = a[0]
    p.x = 1


def changes_a_parameter(a, v):
    v.x = 1


@pytest.mark.parametrize("function", [changes_a_copy, changes_a_parameter])
def test_a_change_that_nothing_reads_is_a_warning(function):
    a = np.zeros(1, float32x3.dtype)
    with pytest.warns(LanewiseWarning, match="copy"):
        cuda.jit(function)[1, 1](a, ORIGIN)
    assert a.tolist() == [(0, 0, 0)]


def changes_a_global(a):
    ORIGIN.x = 1


def closure_changer(captured):
    def changes_a_closure_variable(a):
        captured.x = 1

    return changes_a_closure_variable


def changes_a_tuple_item(a):
    pair = a[0], a[0]
    pair[0].x = 1
    a[0] = pair[0]


def changes_a_temporary(a):
    (a[0] * 2).x = 1


def repeats_a_letter(a):
    a[0].xx = float32x2(1, 2)


def assigns_too_many(a):
    a[0].xy = a[0]


def joins_two_types(a):
    a[0] = (a[0] if a[0].x > 0 else float32x4(a[0], 1)).xyz


def joins_two_bases(a):
    v = a[0]
    if v.x > 0:
        v = cuda.float64x3(v)
    a[0] = v


def starts_from_a_scalar(a):
    total = 0
    for v in a:
        total += v
    a[0] = total


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (changes_a_global, r"\.replace"),
        (closure_changer(ORIGIN), r"\.replace"),
        (changes_a_tuple_item, r"\.replace"),
        (changes_a_temporary, r"\.replace"),
        (repeats_a_letter, "`x` is repeated.*name each component once"),
        (assigns_too_many, "float32x3.*float32x2"),
        (joins_two_types, "float32x3.*float32x4"),
        (joins_two_bases, "float(32|64)x3.*float(32|64)x3"),
        (starts_from_a_scalar, r"\.splat\(0\)"),
    ],
)
def test_a_wrong_assignment_gets_advice(function, words):
    with pytest.raises(TypingError, match=f"(?s){words}"):
        cuda.jit(function)[1, 1](np.zeros(1, float32x3.dtype))
