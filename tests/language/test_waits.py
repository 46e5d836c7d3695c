"""Waits that sleep or read past the cache, and accesses with cache operators."""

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
