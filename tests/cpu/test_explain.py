"""`explain` marks the slow lines, and only those."""

import math

import numpy as np
import pytest

from lanewise import cuda, float32, float64
from lanewise._backends.cpu import settings

SINGLES, INDICES = np.ones(64, np.float32), np.arange(64)


@pytest.fixture
def for_haswell():
    """Which strategy is chosen depends on the processor."""
    with settings.overridden("haswell"):
        yield


def marks(text):
    """Return the marked stretches of source, each with its remark."""
    found, source = [], ""
    for line in text.splitlines():
        number, bar, rest = line.partition("| ")
        if bar and not number.strip():
            start, stop = rest.index("^"), rest.rindex("^") + 1
            found.append((source[start:stop], rest[stop:].strip()))
        elif bar:
            source = rest
    return found


def halvings(n):
    count = 0
    while n > 1:
        n, count = n // 2, count + 1
    return count


def mixed(a, places, out):
    i = cuda.grid(1)
    x = a[places[i]]
    y = x * 0.5 + 1
    out[places[i]] = math.lgamma(x) + float32(y) + float32(halvings(places[i]))
    cuda.atomic.add(places, places[i], 1)


def test_each_kind_of_remark():
    text = cuda.jit(mixed).explain(SINGLES, INDICES, out := SINGLES.copy())
    assert marks(text) == [
        ("a[places[i]]", "gather"),
        ("x * 0.5 + 1", "float64"),
        ("out[places[i]]", "scatter"),
        ("math.lgamma(x)", "library call"),
        ("cuda.atomic.add(places, places[i], 1)", "atomic"),
        ("while n > 1:", "divergent loop"),
    ]
    assert "weak_literals=True" in text
    assert "in function `halvings`" in text
    assert repr(text) == text
    assert (out == 1).all()  # it did not run


def test_weak_literals_is_the_cure():
    text = cuda.jit(weak_literals=True)(mixed).explain(SINGLES, INDICES, SINGLES.copy())
    assert "float64" not in dict(marks(text)).values()


@pytest.mark.parametrize(("dtype", "stray"), [(np.float32, True), (np.float64, False)])
def test_float64_is_stray_only_if_nothing_asked_for_it(dtype, stray):
    @cuda.jit
    def kernel(a, out):
        total, exact = 0.0, float32(0)
        for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
            total += a[i]
            exact += float32(float64(a[i]) * 3.3)
        out[cuda.grid(1), 0], out[cuda.grid(1), 1] = total, exact

    assert marks(kernel.explain(SINGLES, np.ones((64, 2), dtype))) == [("total += a[i]", "float64")] * stray


def test_a_conversion_counts_by_what_it_calls_and_not_by_its_name():
    wide = np.float64

    def my_double(x):
        return x * 2

    @cuda.jit
    def kernel(a):
        i = cuda.grid(1)
        a[i] = wide(a[i]) * 3.3
        a[i] = my_double(a[i]) * 0.1
        a[i] = float64(2) * math.sqrt(a[i])

    found = [text for text, _ in marks(kernel.explain(SINGLES))]
    assert found == ["my_double(a[i]) * 0.1", "float64(2) * math.sqrt(a[i])", "x * 2"]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("block", [(16, 16), (64, 1)])
def test_the_lanes_follow_the_memory(order, block):
    @cuda.jit
    def kernel(a):
        x, y = cuda.grid(2)
        a[x, y] += float32(1)

    text = kernel[(64, 64), block].explain(np.ones((99, 99), np.float32, order))
    assert f"along {'y' if order == 'C' else 'x'}" in text
    assert text.endswith("Nothing here is known to be slow.")


def test_a_kernel_with_no_source():
    exec("def f(a, b):\n    b[cuda.grid(1)] = a[b[cuda.grid(1)]]", scope := {"cuda": cuda})
    assert marks(cuda.jit(scope["f"]).explain(INDICES, INDICES.copy())) == [("a[b[cuda.grid(1)]]", "gather")]


def test_the_stack_of_a_recursive_function_is_no_gather():
    def chain(links, at):
        return 0 if at == 0 else chain(links, links[at]) + at

    def kernel(links, out):
        out[cuda.grid(1)] = chain(links, out[cuda.grid(1)])

    found = marks(cuda.jit(kernel).explain(INDICES, INDICES.copy()))
    assert ("chain(links, out[cuda.grid(1)])", "recursion") in found
    assert {mark for mark in found if mark[1] in ("gather", "scatter")} <= {("links[at]", "gather")}


def count(places, bins):
    i = cuda.grid(1)
    if i < len(places):
        cuda.atomic.add(bins, i * 7 % 61, places[i])


@pytest.mark.parametrize(
    ("bins", "blocks", "is_slow"),
    [
        (np.zeros(64, np.int32), None, False),
        (np.zeros(10**5, np.int32), 10**6, False),
        (np.zeros(10**5, np.int32), 1, True),
        (np.zeros(10**7, np.int32), None, True),
        (np.zeros(64, np.int32)[::-1], None, True),
    ],
    ids=["small", "many updates", "few updates", "large", "backwards"],
)
def test_atomics_are_marked_unless_each_core_gets_a_copy(bins, blocks, is_slow):
    kernel = cuda.jit(count)
    text = (kernel[blocks, 256] if blocks else kernel).explain(INDICES, bins)
    assert [kind for _, kind in marks(text)] == ["atomic"] * is_slow


def test_a_view_of_bytes_gets_a_copy_although_its_alignment_is_checked():
    @cuda.jit
    def histogram(levels, workspace):
        cuda.atomic.add(workspace[8:].view(np.float32), levels[cuda.threadIdx.x], 1)

    assert "own copy of `workspace`" in histogram[9999, 64].explain(INDICES, np.zeros(264, np.uint8))


def test_the_size_of_a_captured_array_counts_too():
    small, large = cuda.device_array(64, np.int32), cuda.device_array(10**7, np.int32)

    @cuda.jit
    def kernel(places):
        cuda.atomic.add(small, places[cuda.grid(1)], 1)
        cuda.atomic.add(large, places[cuda.grid(1)], 1)

    assert marks(kernel.explain(INDICES)) == [("cuda.atomic.add(large, places[cuda.grid(1)], 1)", "atomic")]


def test_scalar_code_is_marked_at_its_branch(for_haswell):
    @cuda.jit
    def kernel(a, places, out):
        i = cuda.grid(1)
        if a[i] > 0:
            out[i] = 0
        else:
            j = places[places[i]]
            out[j] = a[j] + a[places[j]]

    found = marks(kernel.explain(SINGLES, INDICES, SINGLES.copy()))
    assert [text for text, kind in found if kind == "scalar code"] == ["a[i] > 0"]


def test_lanes_do_not_idle_in_a_loop_that_is_always_scalar_code():
    @cuda.jit
    def kernel(starts, a):
        i = cuda.grid(1)
        for j in range(starts[i], starts[i + 1]):
            a[j] = i

    with settings.overridden("x86-64"):
        found = marks(kernel.explain(INDICES, INDICES.copy()))
    assert found == [("for j in range(starts[i], starts[i + 1]):", kind) for kind in ("sweep", "scalar code")]


def test_lanes_that_count_side_by_side_diverge_only_if_data_stops_them():
    @cuda.jit
    def kernel(a, out):
        i = j = k = cuda.grid(1)
        while j <= len(a) - 1:
            j += 64
        while a[k] > 0:
            k += 64
        out[i] = j + k

    assert marks(kernel.explain(SINGLES, INDICES)) == [("while a[k] > 0:", "divergent loop")]


def test_indices_that_take_a_few_wide_accesses_are_no_gathers(for_haswell):
    @cuda.jit
    def kernel(a, out, flip):
        tile, t = cuda.shared.array(512, float32), cuda.threadIdx.x
        tile[t] = a[t // 34, t % 34] + a[0, (t + flip) % a.shape[1]] + a[1, max(t - 1, 0)]
        cuda.syncthreads()
        tile[(t >> 2) * 8 + (t & 3)] = tile[t ^ (flip & 127)] + tile[t // 2]
        cuda.syncthreads()
        out[t] = tile[t] + tile[t * 37 % 128]

    text = kernel[1, 128].explain(np.ones((99, 99), np.float32), SINGLES, 1)
    assert marks(text) == [("tile[t * 37 % 128]", "gather")]


def test_the_strategies_are_named_only_where_they_are_used(for_haswell):
    @cuda.jit
    def column_sums(a, total):
        x = cuda.grid(1)
        if x < a.shape[1]:
            own = float32(0)
            for y in range(a.shape[0]):
                own += a[y, x]
            cuda.atomic.add(total, x % 3, own)

    arguments = np.ones((99, 2048), np.float32), np.zeros(3, np.float32)
    wide, narrow = (column_sums[blocks, 128].explain(*arguments) for blocks in (16, 1))
    assert f"loop at line {column_sums.py_func.__code__.co_firstlineno + 5} together" in wide
    assert "own copy of `total`" in wide
    assert "away from the edges" in narrow
    assert "loop at line" not in narrow


def test_a_launch_past_the_limit_on_variants_is_explained_as_it_runs(for_haswell):
    @cuda.jit
    def row_sums(a, out):
        i = cuda.grid(1)
        for k in range(a.shape[1]):
            out[i] += a[i, k]

    launch, widest = row_sums[1, 64], (np.ones((64, 4), np.float32), SINGLES.copy())
    assert not marks(launch.explain(*widest))
    for width in (2, 3, 5, 6, 7, 8):
        launch(np.ones((64, width), np.float32), SINGLES.copy())
    assert marks(launch.explain(*widest))


def test_a_launch_past_the_limit_on_block_shapes_is_explained_as_it_runs(for_haswell):
    @cuda.jit
    def kernel(a, out):
        cuda.syncthreads()
        out[cuda.threadIdx.x] = a[cuda.threadIdx.x * (cuda.blockDim.x // 32)]

    arguments = SINGLES, SINGLES.copy()
    assert not marks(kernel[1, 32].explain(*arguments))
    for threads in (33, 34, 35):
        kernel[1, threads](*arguments)
    assert [kind for _, kind in marks(kernel[1, 32].explain(*arguments))] == ["gather"]


def test_a_real_number_may_stand_for_a_declared_complex_one():
    @cuda.jit("void(complex128, int64[::1], float32[::1])")
    def histogram(z, levels, counts):
        cuda.atomic.add(counts, levels[cuda.threadIdx.x], float32(z.real))

    assert "own copy of `counts`" in histogram[9999, 64].explain(1.0, INDICES, SINGLES)


def test_the_report_is_on_the_variant_that_the_arguments_get(for_haswell):
    @cuda.jit
    def kernel(a, out, width):
        i = cuda.grid(1)
        out[i] = a[i] + i // width

    launch, a, out = kernel[400, 256], np.zeros(102400, np.float32), np.zeros(102400, np.float32)
    launch(a, out, 5000)
    launch(out, out, 3)  # arrays that overlap get another variant
    assert "away from the edges" in launch.explain(a, out, 5000)
    assert "makes every test" in launch.explain(out, out, 3)


def test_explaining_a_launch_does_not_change_the_variant_of_later_ones(for_haswell):
    @cuda.jit
    def kernel(a, out, shift):
        i = cuda.grid(1)
        out[i] = a[(i + shift) % len(a)]

    launch, arrays = kernel[400, 256], (np.zeros(102400, np.float32), np.zeros(102400, np.float32))
    launch(*arrays, 5)
    usual = kernel.inspect_llvm()
    launch.explain(*arrays, -5)
    kernel[800, 128](*arrays, 5)
    assert kernel.inspect_llvm() == usual
    kernel[200, 512](*arrays, -5)
    assert kernel.inspect_llvm() != usual


def test_a_gang_that_spans_the_rows_of_a_small_block_is_not_said_to_lie_along_an_axis(for_haswell):
    @cuda.jit
    def kernel(out):
        out[cuda.blockIdx.x, cuda.threadIdx.y, cuda.threadIdx.x] = 1

    assert "threads of a block run together" in kernel[9, (4, 4)].explain(np.zeros((9, 4, 4)))
