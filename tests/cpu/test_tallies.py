"""Each core keeps its own copy of an array that a kernel only updates atomically."""

import numpy as np
import pytest
from compiling import compiled_for
from numpy.testing import assert_array_equal

from lanewise import cuda
from lanewise._ir import nodes as ir

ROW = np.zeros(500, np.int32)


def histogram(places, bins):
    cuda.atomic.add(bins, places[cuda.grid(1)], 1)


def reads_the_result(places, bins):
    places[cuda.grid(1)] = cuda.atomic.add(bins, places[cuda.grid(1)], 1)


def reads_the_array(places, bins):
    cuda.atomic.add(bins, places[cuda.grid(1)], bins[0])


def mixes_kinds(places, bins):
    cuda.atomic.add(bins, places[cuda.grid(1)], 1)
    cuda.atomic.max(bins, places[cuda.grid(1)], 1)


def signals(places, bins):
    cuda.threadfence()
    cuda.atomic.add(bins, places[cuda.grid(1)], 1)


def test_a_histogram_is_copied():
    assert compiled_for("haswell", histogram, ROW, ROW.copy()).lowered("allocate")


@pytest.mark.parametrize("kernel", [reads_the_result, reads_the_array, mixes_kinds, signals])
def test_an_array_is_not_copied_if_a_thread_could_tell(kernel):
    assert not compiled_for("haswell", kernel, ROW, ROW.copy()).plan.tallies


def test_an_array_that_is_passed_twice_is_not_copied():
    assert not compiled_for("haswell", histogram, ROW, ROW).plan.tallies


def test_copies_are_added_to_what_was_there_in_any_layout(rng):
    kernel, places = cuda.jit(histogram), rng.integers(-17, 17, 100_000)
    for view in (np.s_[:17], np.s_[1:52:3], np.s_[16::-1], np.s_[:]):
        memory = np.arange(10**6)
        expected = memory.copy()
        np.add.at(expected[view], places, 1)
        kernel[1000, 100](places, memory[view])
        assert_array_equal(memory, expected)


@pytest.mark.parametrize(
    ("update", "combine", "dtype"),
    [
        (cuda.atomic.min, np.minimum, np.float32),
        (cuda.atomic.max, np.maximum, np.uint64),
        (cuda.atomic.nanmax, np.fmax, np.float64),
        (cuda.atomic.and_, np.bitwise_and, np.int32),
    ],
    ids=["min", "max", "nanmax", "and"],
)
def test_elements_that_no_thread_updates_stay_as_they_were(update, combine, dtype, rng):
    @cuda.jit
    def kernel(places, values, bins):
        update(bins, places[cuda.grid(1)], values[cuda.grid(1)])

    places, values = rng.integers(0, 50, 100) * 2, rng.integers(-999, 999, 100).astype(dtype)
    bins = rng.integers(-999, 999, 101).astype(dtype)
    if combine is np.fmax:
        values[::3] = bins[::5] = np.nan
    expected = bins.copy()
    combine.at(expected, places, values)
    kernel[1, 100](places, values, bins)
    assert_array_equal(bins, expected)


def extremes(values, labels, table, overall):
    i = cuda.grid(1)
    if i < len(values):
        cuda.atomic.min(table, (labels[i], 0), values[i])
        cuda.atomic.max(table, (labels[i], 1), values[i])
        cuda.atomic.add(table, (labels[i], 2), values[i])
        cuda.atomic.max(overall, 0, values[i])
        cuda.atomic.add(overall, 1, 1)


def test_each_kind_of_atomic_has_a_copy_if_its_elements_are_its_own(rng):
    values, labels = rng.integers(-999, 999, 50_000, np.int32), rng.integers(0, 4, 50_000)
    table, overall = np.full((5, 3), 7, np.int32), np.full(3, 7)
    assert len(compiled_for("haswell", extremes, values, labels, table, overall).plan.tallies) == 5
    cuda.jit(extremes)[400, 128](values, labels, table, overall)
    groups = [np.append(values[labels == label], 7) for label in range(5)]
    assert table.tolist() == [[each.min(), each.max(), each.sum()] for each in groups]
    assert overall.tolist() == [values.max(), 50_007, 7]


def add_up_points(points, labels, sums):
    i = cuda.grid(1)
    if i < len(points):
        label = labels[i]
        for axis in range(sums.shape[1]):
            cuda.atomic.add(sums, (label, axis), points[i, axis])


def test_a_row_of_sums_is_one_vector_addition():
    points, sums = np.zeros((2, 500, 4), np.float32)
    additions = compiled_for("haswell", add_up_points, points, ROW, sums).lowered("add")
    assert {each.result.lanes for each in additions if each.result.type.is_float} >= {4}


@pytest.mark.parametrize("width", [3, 9])
def test_rows_of_any_width_are_added_up(width, rng):
    points, labels = rng.integers(0, 99, (1001, width)).astype(np.float32), rng.integers(0, 5, 1001)
    sums, expected = np.ones((2, 5, width), np.float32)
    np.add.at(expected, labels, points)
    cuda.jit(add_up_points)[8, 128](points, labels, sums)
    assert_array_equal(sums, expected)


def test_lanes_that_update_one_element_make_one_atomic_between_them():
    def kernel(a, total):
        a[cuda.grid(1)] = cuda.atomic.add(total, 0, a[cuda.grid(1)])

    compiled = compiled_for("haswell", kernel, ROW, ROW.copy())
    assert compiled.usual(ir.Atomic) and not compiled.remarks


def test_lanes_that_add_to_adjacent_elements(rng):
    @cuda.jit
    def kernel(starts, sums):
        if cuda.threadIdx.x < 21 + cuda.blockIdx.x % 20:
            cuda.atomic.add(sums, starts[cuda.blockIdx.x] + cuda.threadIdx.x, cuda.blockIdx.x)

    starts, sums, expected = rng.integers(-30, 10, 60), np.zeros(50, np.float32), np.zeros(50, np.float32)
    kernel[60, 64](starts, sums)
    for block, start in enumerate(starts):
        expected[start + np.arange(21 + block % 20)] += block
    assert (sums == expected).all()


def spread(places, weights, line):
    i = cuda.grid(1)
    if i < len(places):
        place = places[i]
        cuda.atomic.add(line, place, weights[i])
        cuda.atomic.add(line, place + 1, 1 - weights[i])


def test_an_index_next_to_a_guarded_one_is_not_wrapped(rng):
    places, weights = rng.integers(0, 19, 3000, np.int32), rng.integers(0, 5, 3000) / 4
    places[::700] = -1
    line, expected = np.zeros((2, 20))
    assert not compiled_for("haswell", spread, places, weights, line).usual("wrap_index")
    cuda.jit(spread)[24, 128](places, weights, line)
    np.add.at(expected, places, weights)
    np.add.at(expected, places + 1, 1 - weights)
    assert_array_equal(line, expected)
