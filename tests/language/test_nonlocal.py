"""Inner functions that assign to the variables around them. Python runs the same function for the answer."""

import inspect

import numpy as np
import pytest
from language_support import each, evaluate

from lanewise import cuda, diff
from lanewise.errors import TypingError


def for_each(n, visit):
    for k in range(n):
        if k % 3 != 1:
            visit(k)


def widens_in_branches_and_loops(n):
    total, count = 0, 0

    def add(x):
        nonlocal total, count
        if x > 4:
            return False
        for k in range(x):
            total += k / 2
        count += 1
        return True

    k = 0
    while k < n and add(k):
        k += 1
    return total, count


def passes_through_other_functions(n):
    best, trips = -1, 0

    def seen():
        return best

    def visit(k):
        nonlocal best

        def step():
            nonlocal trips
            trips += 1 + seen()

        if k * 7 % 5 > best:
            best = k * 7 % 5
        step()

    def twice(function):
        for_each(n, lambda k: function(k))
        for_each(2, function)

    twice(visit)
    return best, trips


def keeps_the_order_of_evaluation(n):
    state = n

    def draw():
        nonlocal state
        state = (state * 5 + 3) % 16
        return state

    first = state + draw() - state * (draw() if n % 2 else 1)
    state += draw()
    if n > 2 and draw() > 7:
        first += sum(draw() for _ in range(2))
    elif draw() < 5 or draw() < 5:
        first -= 1
    return first, state


def recurses(n):
    calls, leaves = 0, 0

    def walk(depth):
        nonlocal calls, leaves
        calls += 1
        if depth > 1:
            walk(depth - 1)
            walk(depth - 2)
            leaves += 0.5

    walk(n)
    return calls, leaves


def is_first_assigned_inside(n):
    last: int

    def note(k):
        nonlocal last
        last = k * k

    for k in range(n + 1):
        note(k)
    return last, n


def shadows(n):
    x = 1

    def middle(x):
        def inner():
            nonlocal x
            x += 10

        inner()
        return x

    def outer():
        nonlocal x
        x += middle(n)

    outer()
    return middle(x), x


def is_too_large_to_inline(n):
    a, b = 1, 0.0

    def mix(k):
        nonlocal a, b
        for shift in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14):
            a = (a * 3 + (k >> 1) + shift) % 101
            b += a

    mix(n)
    mix(3)
    for_each(n, mix)
    return a, b


@pytest.mark.parametrize(
    "function",
    [
        widens_in_branches_and_loops,
        passes_through_other_functions,
        keeps_the_order_of_evaluation,
        recurses,
        is_first_assigned_inside,
        shadows,
        is_too_large_to_inline,
    ],
)
def test_python_agrees(function):
    assert each(function, range(9), count=2).tolist() == [list(function(n)) for n in range(9)]


def test_a_function_without_source():
    exec(inspect.getsource(shadows), namespace := {})
    assert evaluate(namespace["shadows"], 4, count=2) == list(shadows(4))


def test_arrays_and_components_are_assigned():
    def swapped(a, b, n):
        v = cuda.float64x2(0, 0)

        def step():
            nonlocal a, b
            nonlocal v
            a, b = b, a[1:]
            v.y += a[0]
            return 1

        for _ in range(n):
            v.x += step()
        return v.x, v.y, len(a), len(b)

    assert evaluate(swapped, np.arange(5.0), np.arange(10.0, 14), 3, count=4) == [3, 10 + 1 + 11, 3, 3]


def test_gradients_follow_the_variable():
    def power(x):
        product = 1.0

        def scale(k):
            nonlocal product
            product *= x

        for_each(4, scale)
        return product

    assert evaluate(lambda x: diff.grad(power)(x), 2.0) == 3 * 2.0**2


def test_what_cannot_be_assigned():
    on_host = 0

    def counts():
        nonlocal on_host
        on_host += 1

    def counter():
        count = 0

        def reset():
            nonlocal count
            count = 1

        return reset

    def inside_a_derivative():
        last = 0.0

        def square(x):
            nonlocal last
            last = x * x
            return last

        return diff.grad(square)(1.0) + last

    for function, message in (
        (counts, "`on_host`, which belongs to a function that runs on the host"),
        (lambda: counter()(), "`count` belongs to a call of `counter` that has returned"),
        (inside_a_derivative, "differentiated cannot assign to `last`"),
    ):
        with pytest.raises(TypingError, match=message):
            evaluate(function)
