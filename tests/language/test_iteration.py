"""Loops give one answer whatever their length, and an iterator is never run through twice."""

import numpy as np
import pytest
from language_support import each, evaluate

from lanewise import float32
from lanewise.errors import TypingError


@pytest.mark.parametrize("length", [3, 16, 17, 40])
def test_a_long_tuple_is_looped_over_as_a_short_one_is(length):
    items = tuple(range(1, length + 1))

    def cases(big):
        count, first, last = np.uint64(0), 0, big
        for item in items:
            count += 1
            if item == 1:
                first = int(last)
            last = item / 2
        exact = 0
        for _, one in zip(items, (big, 0.5)):  # noqa: B905
            exact += int(one)
        for at, item in enumerate(items):  # noqa: B007
            if item == big % 5:
                break
        else:
            at = -1
        return isinstance(count, np.int64), count, first, exact, at

    big = 2**53 + 5
    assert evaluate(cases, big, count=5, dtype=np.int64) == [1, length, big, big, 1]
    assert evaluate(cases, 5, count=5, dtype=np.int64) == [1, length, 5, 5, -1]

    def weak(x):
        for at, _ in enumerate(items):
            x = x * at
        return isinstance(x, float32)

    assert evaluate(weak, np.float32(1), weak_literals=True)


@pytest.mark.parametrize("arms", [3, 12])
def test_a_long_chain_of_branches_joins_types_as_a_short_one_does(arms):
    lines = ["def f(k):", "    if k == 0: x = np.float32(1)"]
    lines += [f"    elif k == {k}: x = np.int8(k)" for k in range(1, arms)]
    lines += ["    else: x = np.uint16(k)", "    return x.dtype.itemsize"]
    exec("\n".join(lines), scope := {"np": np})
    assert evaluate(scope["f"], 1) == 8


@pytest.mark.parametrize("arms", [3, 8, 9, 30])
@pytest.mark.parametrize(
    ("first", "middle", "last", "total"),
    [
        (
            "np.float16(2048)",
            "np.int8(k)",
            "np.uint8(k)",
            2049,
        ),  # the last two join to int16, and so to float32
        ("np.int8(k)", "np.uint8(k)", "np.float16(2048)", 2048),
        ("np.int64(k)", "np.float16(k)", "2049", 2050),  # a weak number goes straight to the final type
        ("np.uint64(k)", "300", "-3", -2),
    ],
)
def test_no_value_depends_on_the_length_of_a_chain(arms, first, middle, last, total):
    lines = ["def f(k):", f"    if k == 0: v = {first}"]
    lines += [f"    elif k == {k}: v = {middle}" for k in range(1, arms)]
    lines += [f"    else: v = {last}", "    return v + np.float16(1)"]
    exec("\n".join(lines), scope := {"np": np})
    assert evaluate(scope["f"], 0 if "2048" in first else -1, weak_literals=True) == total


def twice(a):
    pairs, total = zip(a, a, strict=True), 0
    for x, _ in pairs:
        total += x
    for x, _ in pairs:
        total += x
    return total


def in_a_loop(a):
    backwards, total = reversed(a[1:]), 0
    for _ in range(len(a)):
        total += sum(backwards)
    return total


def side_by_side(a):
    items = iter((1, 2, 3, 4))
    return len(tuple(zip(items, items, strict=True)))


@pytest.mark.parametrize("function", [twice, in_a_loop, side_by_side])
def test_an_iterator_cannot_be_used_again(function):
    with pytest.raises(TypingError, match="only once"):
        evaluate(function, np.arange(3))


def test_an_iterator_may_be_used_in_each_arm_and_made_in_each_trip():
    def function(n):
        total = 0
        for _ in range(n):
            numbers = enumerate(reversed(range(n)))
            if n % 2:
                for at, x in numbers:
                    total += at * x * 0.5
            else:
                for at, x in numbers:
                    total -= at * x
        return total

    assert each(function, [3, 4]).tolist() == [function(3), function(4)]


def test_a_set_is_searched_but_not_looped_over():
    assert evaluate(lambda x: x in {1, 2}, 2)
    with pytest.raises(TypingError, match="sets"):
        evaluate(lambda x: sum((*{x, 1},)), 1)


def test_a_value_that_may_be_none_is_compared():
    def cases(x):
        maybe = x if x > 0 else None
        return None in (maybe, 1), (maybe, 1) == (2, 1), maybe == None, maybe != None  # noqa: E711

    assert each(cases, [0, 2], count=4).tolist() == [list(cases(0)), list(cases(2))]
