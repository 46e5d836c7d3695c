"""Recursive functions give what they give in Python."""

import numpy as np
import pytest
from language_support import each, evaluate, pairs

from lanewise import cuda, float32, int64
from lanewise.cuda import float32x2
from lanewise.errors import TypingError


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def partitions(n, largest=99):
    total = 0
    for part in range(1, min(n, largest) + 1):
        if part == n:
            total += 1
            break
        if part == 4:
            continue
        total += partitions(n - part, part)
    return total


def female(n):
    return 1 if n == 0 else n - male(female(n - 1))


def male(n):
    return 0 if n == 0 else n - female(male(n - 1))


def halved(n):
    return 1 if n <= 0 else halved(n - 1) * 0.5


def assigned_only_after_a_call(n):
    if n > 0:
        below = assigned_only_after_a_call(n - 1)
    if n > 0:
        return below * 3 + n
    return 1


def with_an_inner_function(n):
    def down(k):
        return n if k == 0 else down(k - 1) * 2 + k

    return down(n) + fibonacci(5)


@pytest.mark.parametrize(
    "function",
    [fibonacci, is_even, partitions, female, halved, assigned_only_after_a_call, with_an_inner_function],
)
def test_each_thread_recurses_to_its_own_depth(function):
    counts = [7 * n % 9 for n in range(35)]
    assert each(function, counts).tolist() == [function(n) for n in counts]


def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, 1 if n == 0 else ackermann(m, n - 1))


def test_a_call_gives_the_argument_of_another():
    rows, columns = pairs([0, 1, 2], [0, 1, 2, 3])
    assert each(ackermann, rows, columns).tolist() == list(map(ackermann, rows, columns))


def euclid(a, b):
    if b == 0:
        return a, 1, 0
    divisor, x, y = euclid(b, a % b)
    return divisor, y, x - a // b * y


def test_results_of_several_parts():
    def turned(v, n):
        return v if n == 0 else turned(v.yx * float32x2(1, 2), n - 1)

    assert evaluate(euclid, 240, 46, count=3) == list(euclid(240, 46))
    assert evaluate(turned, float32x2(1, 3), 3, count=2) == [6, 4]


def test_a_signature_converts_at_every_call():
    @cuda.jit(int64(float32), device=True)
    def shrink(x):
        return 0.5 if x < 1 else shrink(x / 2) + 1.5

    assert evaluate(shrink, 9.0) == 4


def merge_sort(source, target, low, high):
    if high - low < 2:
        return
    middle = (low + high) // 2
    merge_sort(target, source, low, middle)
    merge_sort(target, source, middle, high)
    left, right = low, middle
    for k in range(low, high):
        if right == high or (left < middle and source[left] <= source[right]):
            target[k] = source[left]
            left += 1
        else:
            target[k] = source[right]
            right += 1


def total(a):
    return a[0] if len(a) == 1 else total(a[: len(a) // 2]) + total(a[len(a) // 2 :])


def test_arrays_are_swapped_and_sliced(rng):
    @cuda.jit
    def kernel(a, spare, sums):
        i = cuda.grid(1)
        merge_sort(spare[i], a[i], 0, a.shape[1])
        sums[i] = total(a[i])

    given = rng.integers(0, 99, (5, 11))
    a, sums = given.copy(), np.zeros(5, np.int64)
    kernel[1, 5](a, given.copy(), sums)
    assert a.tolist() == np.sort(given).tolist()
    assert sums.tolist() == given.sum(axis=1).tolist()


def test_each_call_has_its_own_local_array():
    def nested(above, n):
        own = cuda.local.array(2, int64)
        own[0], own[1] = above[0] + n, n
        return own[0] if n == 0 else nested(own, n - 1) * 10 + own[1]

    assert evaluate(nested, np.array([1]), 3) == 7123


def test_a_barrier_in_a_recursive_function():
    def fold(tile, t, width):
        if width:
            if t < width:
                tile[t] += tile[t + width]
            cuda.syncthreads()
            fold(tile, t, width // 2)

    @cuda.jit
    def kernel(out):
        tile, t = cuda.shared.array(64, int64), cuda.threadIdx.x
        tile[t] = t
        cuda.syncthreads()
        fold(tile, t, 32)
        out[t] = tile[0]

    out = np.zeros(64, np.int64)
    kernel[1, 64](out)
    assert set(out) == {sum(range(64))}


def triangle(n):
    return 0 if n == 0 else n + triangle(n - 1)


def test_the_stack_has_a_size():
    assert evaluate(triangle, 500) == 125250
    with pytest.raises(RecursionError, match=r"(?s)`triangle`.*stack_bytes.*n \+ triangle"):
        evaluate(triangle, -1, debug=True)
    assert evaluate(triangle, 2000, stack_bytes=2**17) == 2001000


def endless(n):
    return endless(n + 1)


def growing(n):
    return 0 if n == 0 else (n, growing(n - 1))


def deepening(n):
    return None if n == 0 else (n, deepening(n - 1))


def choosing(a, b, n):
    chosen = a if n % 2 else b
    return 0 if n == 0 else choosing(a, b, n - 1) + chosen[0]


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (endless, (1,), "never returns"),
        (growing, (1,), "one path gives"),
        (deepening, (1,), "grows with each call"),
        (choosing, (np.ones(1), np.ones(1), 2), "chooses between arrays"),
    ],
)
def test_what_cannot_be_compiled_is_explained(function, arguments, words):
    with pytest.raises(TypingError, match=words):
        evaluate(function, *arguments)
