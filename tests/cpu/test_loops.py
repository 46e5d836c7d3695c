"""What the CPU does about loops: the order of their trips, unrolling, early loads, masks and scalar code."""

import numpy as np
import pytest
from compiling import compiled_for, found
from numpy.testing import assert_array_equal

from lanewise import cuda, int32
from lanewise._ir import nodes as ir

ROW = np.zeros(500, np.int32)


def double(a):
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        a[i] *= 2


def double_in_a_while_loop(a):
    i = cuda.grid(1)
    while i < len(a):
        a[i] *= 2
        i += cuda.gridsize(1)


def double_until_zero(a):
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        if a[i] == 0:
            break
        a[i] *= 2


@pytest.mark.parametrize(
    ("kernel", "reasons"),
    [(double, {"block"}), (double_in_a_while_loop, {"block"}), (double_until_zero, set())],
)
def test_gangs_take_each_trip_of_a_plain_grid_stride_loop_together(kernel, reasons):
    assert compiled_for("haswell", kernel, ROW).plan.reasons == reasons


def column_sums(a, out):
    j = cuda.grid(1)
    if j >= len(out):
        return
    for i in range(len(a)):
        out[j] += a[i, j]


def row_sums(a, out):
    i = cuda.grid(1)
    for j in range(a.shape[1]):
        out[i] += a[i, j]


@pytest.mark.parametrize(
    ("kernel", "blocks", "reasons"),
    [(column_sums, 4, {"block"}), (column_sums, 1, set()), (row_sums, 4, set())],
)
def test_the_gangs_of_a_long_row_go_down_columns_together(kernel, blocks, reasons):
    plan = compiled_for("haswell", kernel, np.zeros((500, 500), np.int32), ROW, grid=blocks).plan
    assert plan.reasons == reasons
    assert plan.function.in_lockstep


def reverse_tiles(a, out):
    tile = cuda.shared.array(100, int32)
    for k in range(cuda.threadIdx.x, 100, cuda.blockDim.x):
        tile[k] = a[cuda.blockIdx.x, k]
    cuda.syncthreads()
    for k in range(cuda.threadIdx.x, 100, cuda.blockDim.x):
        out[cuda.blockIdx.x, k] += tile[99 - k]


@pytest.mark.parametrize(("threads", "loops"), [(32, False), (8, True)])
def test_a_block_that_covers_its_tile_in_a_few_trips_needs_no_loop(threads, loops):
    compiled = compiled_for("haswell", reverse_tiles, *np.zeros((2, 4, 100), np.int32), block=threads)
    assert bool(compiled.usual(ir.Loop)) == loops


@pytest.mark.parametrize("threads", [25, 33, 128])
def test_a_block_covers_its_tile_once(threads, rng):
    a, out = rng.integers(0, 99, (3, 100), np.int32), np.zeros((3, 100), np.int32)
    cuda.jit(reverse_tiles)[3, threads](a, out)
    assert_array_equal(out, a[:, ::-1])


def hadamard(a):
    tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
    tile[t], tile[t + 32] = a[t], a[t + 32]
    for stage in range(6):
        cuda.syncthreads()
        half = 1 << stage
        low = (t >> stage << stage + 1) + (t & half - 1)
        tile[low], tile[low + half] = tile[low] + tile[low + half], tile[low] - tile[low + half]
    cuda.syncthreads()
    a[t], a[t + 32] = tile[t], tile[t + 32]


def test_the_stages_of_a_transform_are_unrolled_and_need_no_gather():
    compiled = compiled_for("haswell", hadamard, ROW, block=32)
    assert not compiled.remarks
    assert not any(compiled.usual(ir.Loop, point) for point in range(len(compiled.regions)))


def test_a_loop_with_a_barrier_stays_if_its_strides_do_not_change():
    def kernel(a):
        for step in range(3):
            a[cuda.threadIdx.x] += step
            cuda.syncthreads()

    assert len(compiled_for("haswell", kernel, ROW).regions) == 2


def test_an_unrolled_transform(instruction_set, rng):
    a, k = rng.integers(-99, 99, 64, np.int32), np.arange(64)
    expected = (-1) ** np.bitwise_count(k[:, None] & k).astype(int) @ a
    cuda.jit(hadamard)[1, 32](a)
    assert_array_equal(a, expected)


def weigh(weights, places, trips, out):
    i = cuda.grid(1)
    place = places[i]
    for k in range(trips[i]):
        out[i] += weights[place] * k


def gathers_in_loop(compiled):
    (loop,) = compiled.usual(ir.Loop)
    weights = compiled.plan.function.parameters[0]
    return sum(each.address.base is weights for each in found(loop, ir.Load))


def test_a_gather_that_every_trip_repeats_is_made_once():
    assert gathers_in_loop(compiled_for("haswell", weigh, ROW, ROW, ROW, ROW.copy())) == 0


def test_a_gather_from_memory_that_the_loop_may_change_is_repeated():
    assert gathers_in_loop(compiled_for("haswell", weigh, ROW, ROW.copy(), ROW.copy(), ROW)) == 1


def test_an_early_gather_is_made_only_by_threads_that_would_get_to_it(rng):
    kernel, weights = cuda.jit(weigh), rng.integers(0, 99, 50)
    places, trips = rng.integers(-50, 50, 100), rng.integers(0, 5, 100)
    expected = weights[places] * (trips * (trips - 1) // 2)
    places[trips == 0] = 2**45
    kernel[1, 100](weights, places, trips, out := np.zeros(100, np.int64))
    assert_array_equal(out, expected)

    with pytest.raises(IndexError, match=f"index {2**45} "):
        kernel[1, 100](weights, places, trips + 1, out)


def tails(a, out):
    i, total = cuda.grid(1), 0
    for k in range(i, len(a), 3):
        total += a[k]
    out[i] = total


def test_lanes_that_count_side_by_side_need_no_mask_until_one_has_finished():
    compiled = compiled_for("haswell", tails, ROW, ROW.copy())
    loops = [each for each in compiled.lowered(ir.Loop) if not found(each, ir.Loop)]
    unmasked = [each for each in loops if found(each, "load") and not found(each, "any")]
    assert any(load.results[0].lanes for each in unmasked for load in found(each, "load"))


def test_lanes_that_count_side_by_side_make_all_their_trips(rng):
    kernel = cuda.jit(tails)
    for size in (0, 5, 32, 33, 200):
        a, out = rng.integers(0, 99, size), np.zeros(70, np.int64)
        kernel[1, 70](a, out)
        assert out.tolist() == [a[i::3].sum() for i in range(70)]


@pytest.mark.parametrize(
    ("first", "slope", "stop", "step"), [(0, 1, 150, 7), (150, -2, 9, -5), (-40, 3, 99, 64)]
)
def test_lanes_count_side_by_side_in_any_direction_under_any_mask(first, slope, stop, step, rng):
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        if a[i] % 4:
            last = -1
            for k in range(first + slope * i, min(stop, len(a)), step):
                if a[k] % 3 == 0:
                    continue
                out[i, 0] += a[k]
                last = k
            out[i, 1] = last

    a, out = rng.integers(0, 99, 200), np.zeros((70, 2), np.int64)
    kernel[1, 70](a, out)
    for i in range(70):
        taken = [k for k in range(first + slope * i, stop, step) if a[k] % 3]
        assert out[i].tolist() == ([a[taken].sum(), [-1, *taken][-1]] if a[i] % 4 else [0, 0])


def sparse_product(starts, columns, x, out):
    i, total = cuda.grid(1), 0
    for k in range(starts[i], starts[i + 1]):
        total += x[columns[k]]
    out[i] = total


def rare_work(a, places, out):
    i = cuda.grid(1)
    if a[i] == 0:
        out[places[i]] = a[places[places[i]]] + 1


def halvings(a):
    i, count = cuda.grid(1), 0
    n = a[i]
    while n > 1:
        n, count = n // 2, count + 1
    a[i] = count


@pytest.mark.parametrize(
    ("kernel", "arrays", "is_scalar"), [(sparse_product, 4, True), (rare_work, 3, True), (halvings, 1, False)]
)
def test_a_few_lanes_that_gather_run_as_scalar_code(kernel, arrays, is_scalar):
    compiled = compiled_for("haswell", kernel, *np.zeros((arrays, 500), np.int32))
    assert ("scalar code" in compiled.remarks) == is_scalar


def test_scalar_code_takes_over_from_a_gang_that_has_thinned_out(rng):
    lengths = rng.integers(0, 4, 101) * rng.choice([1, 1, 1, 30], 101)
    starts, x = np.append(0, lengths.cumsum()), rng.integers(0, 99, 40)
    columns, out = rng.integers(-40, 40, starts[-1]), np.zeros(101, np.int64)
    cuda.jit(sparse_product)[1, 101](starts, columns, x, out)
    assert_array_equal(out, np.diff(np.append(0, x[columns].cumsum())[starts]))


def test_a_branch_is_right_with_few_lanes_on_and_with_many(rng):
    kernel = cuda.jit(rare_work)
    for odds in (1, 2, 20):
        a, places, out = rng.integers(0, odds, 101), rng.permutation(101), np.zeros(101, np.int64)
        kernel[1, 101](a, places, out)
        assert_array_equal(out[places], (a[places[places]] + 1) * (a == 0))


@pytest.mark.parametrize(("trips", "is_bounded"), [(100, True), (10**6, False)])
def test_a_short_loop_does_not_look_for_interrupts(trips, is_bounded):
    def kernel(a):
        for k in range(trips):
            a[cuda.grid(1)] ^= k

    assert compiled_for("haswell", kernel, ROW).plan.costs.is_bounded == is_bounded


def test_a_loop_over_a_range_of_small_arguments_needs_no_test_for_overflow():
    def kernel(width, out):
        first = cuda.blockIdx.x * width
        for i in range(first + cuda.threadIdx.x, first + width, 128):
            out[0] = i

    def exits(width):
        (loop,) = compiled_for("haswell", kernel, width, np.zeros(1)).usual(ir.Loop)
        return len(found(loop, ir.If))

    assert (exits(500), exits(2**40)) == (1, 2)
