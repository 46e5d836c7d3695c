"""Each racy kernel is reported, and its mended twin runs clean with the right answer."""

import numpy as np
import pytest

from lanewise import cuda, float32, int32
from lanewise.errors import RaceError


def twins(kernel, grid, block, make_arguments, words):
    """The kernel's first argument says whether it is mended. Return the arguments of its clean launch."""
    with pytest.raises(RaceError, match=f"(?s){words}"):
        kernel[grid, block](False, *make_arguments())
    kernel[grid, block](True, *(arguments := make_arguments()))
    return arguments


def zeros(*shapes, dtype=np.int32):
    return lambda: [np.zeros(shape, dtype) for shape in shapes]


@cuda.jit
def shift(mended, a, distance):
    tile, t = cuda.shared.array((2, 64), int32), cuda.threadIdx.x
    tile[1, t] = t
    if mended:
        cuda.syncthreads()
    a[t] = tile[1, (t + distance) % 64]


@pytest.mark.parametrize("distance", [1, -1, 32])
def test_a_missing_barrier_whichever_thread_runs_first(distance):
    words = r"`tile\[1, \d+\]`.*(writes it.*reads it|reads it.*writes it).*syncthreads"
    a, _ = twins(shift, 1, 64, lambda: (np.zeros(64, np.int32), distance), words)
    assert a.tolist() == np.roll(np.arange(64), -distance).tolist()


def test_the_whole_message():
    @cuda.jit
    def kernel(a):
        if cuda.blockIdx.y == 0 and cuda.threadIdx.x == 2:
            a[1, 2] = 7
        if cuda.blockIdx.y == 2 and cuda.threadIdx.x == 1:
            a[0, 0] = a[1, 2]

    with pytest.raises(RaceError) as caught:
        kernel[(1, 3), 4](np.zeros((5, 6))[::-1, ::2].T)
    first = kernel.py_func.__code__.co_firstlineno
    assert str(caught.value).splitlines() == [
        "two threads use `a[1, 2]` with nothing to order them",
        f"  {__file__}:{first + 3}:13, in kernel `kernel`",
        f"    {first + 3} | a[1, 2] = 7",
        "       | ^^^^^^^ block (0, 0, 0), thread (2, 0, 0) writes it",
        f"  {__file__}:{first + 5}:23, in kernel `kernel`",
        f"    {first + 5} | a[0, 0] = a[1, 2]",
        "       |           ^^^^^^^ block (0, 2, 0), thread (1, 0, 0) reads it",
        "  hint: blocks run in any order; use `cuda.atomic` operations, two arrays, or two launches",
    ]


def test_a_tile_that_is_overwritten_too_early_even_with_the_same_numbers():
    @cuda.jit
    def kernel(mended, out):
        tile, t = cuda.shared.array(8, float32), cuda.threadIdx.x
        for _ in range(len(out)):
            tile[t] = 1
            cuda.syncthreads()
            out[t] += tile[7 - t]
            if mended:
                cuda.syncthreads()

    assert set(twins(kernel, 1, 8, zeros(8), r"7 - t.*tile\[t\] = 1")[0]) == {8}


@pytest.mark.parametrize("writer", [0, 5, 99])
def test_one_of_many_readers_then_writes(writer):
    @cuda.jit
    def kernel(mended, a, out):
        t = cuda.threadIdx.x
        out[t] = a[0]
        if mended:
            cuda.syncthreads()
        if t == writer:
            a[0] += 1

    assert twins(kernel, 1, 100, zeros(1, 100), r"`a\[0\]`")[0][0] == 1


@pytest.mark.parametrize(("grid", "block"), [(1, 2), (2, 1), (3, 70)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_stores_race_only_if_their_values_differ(grid, block, dtype):
    @cuda.jit
    def kernel(mended, a):
        for _ in range(len(a)):
            a[1] = 1 if mended else cuda.grid(1)

    assert twins(kernel, grid, block, zeros(3, dtype=dtype), "writes it.*writes it")[0][1] == 1


def test_threads_may_read_a_common_value_that_they_stored_themselves():
    @cuda.jit
    def kernel(mended, out):
        table, t = cuda.shared.array(40, int32), cuda.threadIdx.x
        if mended or t < 8:
            for k in range(40):
                table[k] = k
        out[t] = table[t % 40]

    assert twins(kernel, 1, 80, zeros(80), "table")[0].tolist() == [*range(40)] * 2


def test_a_barrier_does_not_order_blocks_and_a_grid_barrier_does():
    @cuda.jit
    def kernel(mended, a, out):
        tile, i = cuda.shared.array(4, int32), cuda.grid(1)
        a[i] = tile[cuda.threadIdx.x] = i
        if mended:
            cuda.cg.this_grid().sync()
        cuda.syncthreads()
        out[i] = a[7 - i] + tile[0]

    assert twins(kernel, 2, 4, zeros(8, 8), "blocks run in any order")[1].tolist() == [7, 6, 5, 4] * 2


def test_arguments_that_overlap():
    @cuda.jit
    def copy(source, target):
        target[cuda.grid(1)] = source[cuda.grid(1)] + 1

    a = np.zeros(16, np.int32)
    copy[1, 8](a, a)
    copy[1, 8](a[::2], a[1::2])
    assert a.tolist() == [1, 2] * 4 + [0, 1] * 4
    with pytest.raises(RaceError):
        copy[1, 8](a, a[1:])
    with pytest.raises(RaceError):
        copy[1, 2](a, a.view(np.int8)[4:])


def test_arrays_that_are_swapped_and_dynamic_shared_memory():
    @cuda.jit
    def scan(mended, a):
        source, target, t = cuda.shared.array(0, int32), a, cuda.threadIdx.x
        source[t], step = 1, 1
        while step < 16:
            if mended:
                cuda.syncthreads()
            target[t] = source[t] + (source[t - step] if t >= step else 0)
            source, target, step = target, source, step * 2
        cuda.syncthreads()
        a[t] = source[t]

    scan[1, 16, 0, 64](True, a := np.zeros(16, np.int32))
    assert a.tolist() == list(range(1, 17))
    with pytest.raises(RaceError):
        scan[1, 16, 0, 64](False, a)


def test_atomics_race_with_plain_reads():
    @cuda.jit
    def kernel(mended, out):
        count = cuda.shared.array(1, int32)
        count[0] = 0
        cuda.syncthreads()
        cuda.atomic.add(count, 0, 1)
        if mended:
            cuda.syncthreads()
        if cuda.threadIdx.x == 39:
            out[cuda.blockIdx.x] = count[0]

    assert twins(kernel, 2, 40, zeros(2), "atomically.*reads it")[0].tolist() == [40, 40]


def test_a_read_that_an_atomic_confirms_is_no_race():
    @cuda.jit
    def kernel(largest, total):
        i = cuda.grid(1)
        if i > largest[0]:
            cuda.atomic.max(largest, 0, i)
        seen = total[0]
        while (found := cuda.atomic.cas(total, 0, seen, seen + i)) != seen:
            seen = found

    kernel[2, 50](*(arrays := zeros(1, 1)()))
    assert np.concatenate(arrays).tolist() == [99, 4950]


@pytest.mark.parametrize("mistake", ["no fence", "a block's fence", "two locks"])
def test_locks(mistake):
    @cuda.jit
    def kernel(mended, locks, total):
        which = cuda.blockIdx.x if mistake == "two locks" and not mended else 0
        while cuda.atomic.cas(locks, which, 0, 1) != 0:
            pass
        total[0] += 1
        if mended or mistake == "two locks":
            cuda.threadfence()
        elif mistake == "a block's fence":
            cuda.threadfence_block()
        locks[which] = 0

    assert twins(kernel, 2, 40, zeros(2, 1), "threadfence")[1][0] == 80


def test_the_last_block_sums_what_the_others_left():
    @cuda.jit
    def kernel(mended, parts, count, out):
        is_last, t = cuda.shared.array(1, np.bool_), cuda.threadIdx.x
        parts[cuda.grid(1)] = t
        cuda.syncthreads()
        if t == 0:
            if mended:
                cuda.threadfence()
            is_last[0] = cuda.atomic.add(count, 0, 1) == cuda.gridDim.x - 1
        cuda.syncthreads()
        if is_last[0]:
            out[t] = parts[t::4].sum()

    assert twins(kernel, 3, 4, zeros(12, 1, 4), "parts")[2].tolist() == [0, 3, 6, 9]


def test_a_chain_of_plain_flags():
    @cuda.jit
    def kernel(flags, data):
        b = cuda.blockIdx.x
        while b and flags[b - 1] == 0:
            cuda.threadfence()
        data[b] = data[:b].sum() + 1
        cuda.threadfence()
        flags[b] = 1

    kernel[5, 1](*(arrays := zeros(5, 5)()))
    assert arrays[1].tolist() == [1, 2, 4, 8, 16]


@pytest.mark.parametrize("mistake", ["none at all", "another warp"])
@pytest.mark.sampled(2)
def test_syncwarp_orders_one_warp(mistake):
    @cuda.jit
    def kernel(mended, out):
        tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
        tile[t] = t
        if mended or mistake == "another warp":
            cuda.syncwarp()
        out[t] = tile[t ^ (1 if mended or mistake != "another warp" else 32)]

    assert twins(kernel, 1, 64, zeros(64), "tile")[0].tolist() == [t ^ 1 for t in range(64)]


def test_the_option_overrides_the_environment():
    def kernel(a):
        a[0] += 1

    cuda.jit(check=False)(kernel)[2, 1](a := np.zeros(1))
    assert a[0] >= 1
    with pytest.raises(IndexError):
        cuda.jit(boundscheck=False)(kernel)[1, 1](a[:0])


def test_one_thread_signals_for_its_block_only_after_a_barrier():
    @cuda.jit
    def kernel(mended, parts, count, out):
        t, ticket = cuda.threadIdx.x, 0
        parts[cuda.grid(1)] = t
        cuda.threadfence()
        if mended:
            cuda.syncthreads()
        if t == 0:
            ticket = cuda.atomic.add(count, 0, 1)
        if cuda.syncthreads_or(ticket == cuda.gridDim.x - 1):
            out[t] = parts[t::4].sum()

    assert twins(kernel, 3, 4, zeros(12, 1, 4), "parts.*only then signal")[2].tolist() == [0, 3, 6, 9]


def step_of_a_sum(a, keys, t):
    a[t] += a[t + 1]


def count_in_a_hash_table(a, keys, t):
    slot = 0
    while keys[slot] != t // 2 + 1 and cuda.atomic.cas(keys, slot, 0, t // 2 + 1) not in (0, t // 2 + 1):
        slot += 1
    a[slot] += 1


@pytest.mark.parametrize(
    ("body", "blocks", "hint"),
    [
        (step_of_a_sum, 1, r"syncthreads\(\)` between the two$"),
        (step_of_a_sum, 2, "two launches"),
        (count_in_a_hash_table, 1, "use a `cuda.atomic`"),
    ],
)
def test_the_hint_fits_the_race(body, blocks, hint):
    with pytest.raises(RaceError, match=f"hint: .*{hint}"):
        cuda.jit(lambda a, keys: body(a, keys, cuda.grid(1)))[blocks, 4](*zeros(9, 9)())


def test_a_long_chain_of_blocks_orders_the_first_before_all_the_others():
    @cuda.jit
    def kernel(mended, flags, data):
        b = cuda.blockIdx.x
        while b and cuda.atomic.add(flags, b - 1, 0) == 0 and (mended or b != 700):
            pass
        data[b] = data[0] + 1
        cuda.threadfence()
        cuda.atomic.exch(flags, b + (not mended and b == 699) * 1300, 1)

    assert twins(kernel, 2000, 1, zeros(2000, 2000), r"`data\[0\]`")[1][-1] == 2


def test_a_block_fence_counts_outside_the_block_after_a_wider_one():
    @cuda.jit
    def kernel(mended, flags, data):
        i = cuda.grid(1)
        while i and cuda.atomic.add(flags, i - 1, 0) == 0:
            pass
        if i in (0, 2):
            data[i] = data[0] + 1
        cuda.threadfence_block()
        if mended and i == 1:
            cuda.threadfence()
        cuda.atomic.exch(flags, i, 1)

    assert twins(kernel, 2, 2, zeros(4, 4), r"`data\[0\]`")[1].tolist() == [1, 0, 2, 0]


@pytest.mark.parametrize("opt", [True, False])
def test_a_wait_that_counts_its_tries_may_read_its_flag_plainly(opt):
    @cuda.jit(check=True, opt=opt)
    def kernel(flags, out):
        b = cuda.blockIdx.x
        cuda.atomic.add(flags, b, 1)
        for _ in range(2**62):
            if flags[1 - b] > 0:
                break
        out[b] = 1

    out = np.zeros(2)
    kernel[2, 1](np.zeros(2, np.int32), out)
    assert out.tolist() == [1, 1]


def test_a_whole_block_may_wait_on_a_plain_read():
    @cuda.jit(check=True)
    def kernel(flags, out):
        b = cuda.blockIdx.x
        cuda.atomic.add(flags, b, 1)
        while cuda.syncthreads_or(flags[1 - b] < 4):
            pass
        out[cuda.grid(1)] = 1

    out = np.zeros(8)
    kernel[2, 4](np.zeros(2, np.int32), out)
    assert out.all()


@pytest.mark.parametrize("other", [1, 40, 200])
@pytest.mark.parametrize("reader_is_first", [True, False])
def test_storing_the_same_value_still_races_with_a_read_of_the_old_one(other, reader_is_first):
    @cuda.jit(check=True)
    def kernel(flag, out, reader, writer, reads_back):
        t = cuda.grid(1)
        if t == reader and not reads_back:
            out[0] = flag[0]
        if t in (reader, writer):
            flag[0] = 1
        if t == reader and reads_back:
            out[0] = flag[0]

    threads, out = (0, other) if reader_is_first else (other, 0), np.zeros(1)
    kernel[4, 64](np.zeros(1), out, *threads, True)
    assert out[0] == 1
    with pytest.raises(RaceError, match=r"flag\[0\]"):
        kernel[4, 64](np.zeros(1), out, *threads, False)
