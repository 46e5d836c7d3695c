"""The many ways to write a wait, loops that only look like one, and accesses with cache operators."""

import numpy as np
import pytest

from lanewise import cuda, int32


def sleeping(flag):
    while flag[0] == 0:
        cuda.nanosleep(100)


def backing_off(flag):
    delay, seen = 8, cuda.local.array(2, int32)
    seen[cuda.threadIdx.x % 2] = 0
    while seen[cuda.threadIdx.x % 2] == 0:
        cuda.nanosleep(delay)
        delay = min(2 * delay, 256)
        seen[0] = seen[1] = flag[0]


def counting(flag):
    tries = 0
    while cuda.ldcg(flag, 0) == 0 and tries < 2**62:
        tries += 1


def fetching(flag):
    while cuda.ldcv(flag, 0) == 0:
        pass


@pytest.mark.parametrize("wait", [sleeping, backing_off, counting, fetching])
@pytest.mark.parametrize("check", [False, True])
def test_a_wait_sees_a_later_thread_set_its_flag(wait, check):
    @cuda.jit(check=check)
    def kernel(flag, out):
        if cuda.threadIdx.x < 63:
            wait(flag)
            out[cuda.threadIdx.x] = 1
        else:
            cuda.atomic.exch(flag, 0, 1)

    out = np.zeros(63)
    kernel[1, 64](np.zeros(1, np.int32), out)
    assert out.all()


def taking_turns(me, state):
    is_done = False
    while not is_done:
        if state[0] == me:
            state[0], is_done = me + 1, True


def taking_two_turns_in_shared_memory(me, state):
    turn, taken = cuda.shared.array(1, int32), 0
    turn[0] = 0
    cuda.syncthreads()
    while taken < 2:
        if turn[0] % 64 == me:
            turn[0] += 1
            taken += 1


def stepping_by_the_flag(me, state):
    k = 0
    while k < me:
        k += state[k]
    state[me] = 1


def stepping_if_the_flag_is_set(me, state):
    k = 0
    while k < me:
        if state[k]:
            k += 1
    state[me] = 1


def going_round_shared_flags(me, state):
    flags, k = cuda.shared.array(8, int32), 0
    flags[me % 8] = 0
    cuda.syncthreads()
    if me == 0:
        flags[3] = 1
    while flags[k] == 0:
        k = (k + 1) % 8


@pytest.mark.parametrize(
    "wait",
    [
        taking_turns,
        taking_two_turns_in_shared_memory,
        stepping_by_the_flag,
        stepping_if_the_flag_is_set,
        going_round_shared_flags,
    ],
)
def test_plain_reads_wait_for_later_threads(wait):
    @cuda.jit
    def kernel(state, out):
        wait(63 - cuda.threadIdx.x, state)
        out[cuda.threadIdx.x] = 1

    kernel[1, 64](np.zeros(64, np.int32), out := np.zeros(64))
    assert out.all()


def counting_tries(a, b, out):
    for tries in range(2**50):
        out_of_time = tries > b[0]
        if a[0] or out_of_time:
            break
    out[0] = 1


def emptying_a_mailbox(a, b, out):
    while (letter := a[0]) >= 0:
        if letter:
            out[0] += letter
            a[0] = 0


def merging(a, b, out):
    i, j, merged = 0, 0, cuda.shared.array(64, int32)
    while i < len(a) and j < len(b):
        if a[i] < b[j]:
            merged[i + j] = a[i]
            i += 1
        else:
            merged[i + j] = -b[j]
            j += 1


def bisecting(a, b, out):
    low, high = 0, len(out)
    while low < high:
        if out[middle := (low + high) // 2] < a[0]:
            low = middle + 1
        else:
            high = middle
    out[0] = low


def bubbling(a, b, out):
    has_swapped = True
    while has_swapped:
        has_swapped = False
        for k in range(len(a) - 1):
            if a[k] > a[k + 1]:
                a[k], a[k + 1], has_swapped = a[k + 1], a[k], True


def halving_in_place(a, b, out):
    while a[0] > 9:
        a[0] //= 2


def striding_by_lengths(a, b, out):
    k, starts = 0, cuda.shared.array(64, int32)
    while k < len(a):
        starts[k] = 1
        k += a[k]


WAITS = [counting_tries, emptying_a_mailbox]


@pytest.mark.parametrize(
    "loop", [*WAITS, merging, bisecting, bubbling, halving_in_place, striding_by_lengths]
)
def test_only_a_loop_that_may_wait_reads_memory_afresh(loop):
    ptx, _ = cuda.compile_ptx(loop, (int32[::1],) * 3)
    assert ("ld.volatile" in ptx) == (loop in WAITS)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f4", "i8", "f8", "c8", cuda.float32x3.dtype])
def test_cache_operators_move_the_right_values(dtype, rng):
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        own = cuda.shared.array(8, a.dtype)
        cuda.stwb(own, i, cuda.ldca(a, i))
        cuda.stcg(out, (0, i), cuda.ldcg(own, i))
        cuda.stcs(out, (1, i), cuda.ldcs(a, i))
        cuda.stwt(out, (2, i), cuda.ldlu(a, i - 8))
        cuda.stwb(out[3], i, cuda.ldcv(out, (0, i)))

    a, out = rng.integers(-3, 100, 8).astype(dtype), np.zeros((4, 8), dtype)
    kernel[1, 8](a, out)
    assert out.tolist() == [a.tolist()] * 4
