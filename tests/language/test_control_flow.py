import importlib.util
import math

import numpy as np
import pytest
from language_support import each, evaluate

from lanewise import cuda, float32, float64, int32, int64, uint32, uint64
from lanewise.errors import TypingError

MODE = "fast"
TABLE = tuple(range(100, 140))


def collatz(n):
    steps = 0
    while n > 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def breaks_and_continues(n):
    total = 0
    for i in range(n):
        if i % 3 == 0:
            continue
        for j in range(i, 0, -2):
            if j == 4:
                break
            if total > 150:
                return -total
            total += j
        else:
            total += 10
            continue
        total -= 1
    return total


def while_else(n):
    while n < 12:
        n += 5
        if n == 9:
            break
    else:
        n = -n
    return n


def swaps(n):
    a, b, last = 0, 1, -1
    for last in range(n):  # noqa: B007
        a, b = b, a + b
    return a * 100 + last


def reads_what_the_last_trip_left(n):
    total = 0
    for i in range(n):
        if i:
            total += previous  # noqa: F821
        previous = i * 0.5  # noqa: F841
    return total


def starts_as_none(n):
    best = None
    for i in range(n):
        if best is None or (i * 7) % 5 > best:
            best = (i * 7) % 5
    return -1 if best is None else best


def short_circuits(n):
    first = n > 3 and 10 // (n - 3)
    second = n % 2 or n % 3 or 7
    return first + 100 * second + (1000 if 2 < n < 9 and not (n == 5 or n in [6, 7]) else 0)


def assigns_in_a_condition(n):
    total = half = 0
    while n > 0 and (half := n // 2) != 3:
        total, n = total + half, half
    return total + half


def loops_over_tuples(n):
    total = 0
    for k, (a, b) in enumerate(((1, 2.5), (n, 4), (5, 6)), 1):
        if a == 3:
            continue
        if a == 4:
            break
        total += k * a * b
    for entry, weight in zip(TABLE, range(n), strict=False):
        total += entry * weight
    return total + TABLE[-n] + (3, 1, 4)[n % 3]


def unpacks(n):
    (a, b), *rest, z = (n, 1), 2, 3.5, n * 2
    return a + b + sum(rest) + z + len(rest * 2) + ((a, b) < (3, 2)) + max(reversed(rest))


def reverses(n):
    total = 0
    for i in reversed(range(1, n, 3)):
        total = total * 20 + i
    return total + len(range(n, 2, -2)) + (n in range(2, 11, 4))


def endless(n):
    while True:
        n += 3
        if n % 7 == 0:
            return n


def ladder(n):
    if n == 0:
        x = 5
    elif n == 1:
        return 6
    elif n == 2:
        x = 7.5
    elif n == 3 or n == 13:
        x = 8
    elif n == 4:
        x = 9
    elif n == 5:
        x = 1
    elif n == 6:
        x = 2
    elif n == 7:
        x = 3
    elif n == 8:
        x = 4
    else:
        x = n
    return x * 2


def test_functions_answer_as_in_python():
    functions = (
        collatz,
        breaks_and_continues,
        while_else,
        swaps,
        reads_what_the_last_trip_left,
        starts_as_none,
    )
    functions += (
        short_circuits,
        assigns_in_a_condition,
        loops_over_tuples,
        unpacks,
        reverses,
        endless,
        ladder,
    )

    def every(n):
        results = ()
        for function in functions:
            results += (function(n),)
        return results

    assert each(every, range(20), count=len(functions)).tolist() == [list(every(n)) for n in range(20)]


def test_ranges_stop_at_the_ends_of_int64():
    def walk(start, stop, step):
        count, last = 0, 0
        for last in range(start, stop, step):  # noqa: B007
            count += 1
        return count, last, len(range(start, stop, step))

    top = 2**63 - 1
    cases = [
        (top - 5, top, 3),
        (-top + 4, -top - 1, -4),
        (0, top, top - 1),
        (-top, top, top),
        (5, 5, 1),
        (9, 0, -4),
    ]
    assert each(walk, *zip(*cases, strict=True), count=3, dtype=int).tolist() == [
        list(walk(*c)) for c in cases
    ]
    assert evaluate(lambda n: walk(n - 5, n, 3), top, count=3, dtype=int) == list(walk(top - 5, top, 3))
    with pytest.raises(ValueError, match="zero"):
        each(walk, [0], [1], [0], count=3)


def test_a_range_takes_a_whole_float():
    assert evaluate(lambda n: len(range(math.ceil(n / 4))), 9) == 3
    with pytest.raises(TypeError, match=r"2\.25"):
        evaluate(lambda n: len(range(n / 4)), 9)


def test_types_widen_where_paths_meet():
    def variable(*bounds):
        for i in range(*bounds):  # noqa: B007
            pass
        return i

    def summed(start, term):
        for _ in range(3):
            start += term
        return start

    def either(flag, a, b):
        return a if flag else b

    def cases(f, i, u):
        return (
            isinstance(variable(i), int32) and isinstance(variable(i, i, i), int32),
            isinstance(variable(0, i), int64) and isinstance(variable(i, u), int64),
            isinstance(variable(u), uint64),
            isinstance(summed(0, f), float64) and isinstance(summed(float32(0), f), float32),
            isinstance(summed(int32(0), i), int64) and isinstance(summed(uint64(0), 1), float64),
            isinstance(either(i > 0, f, i), float64),
            isinstance(either(True, f, 0.0), float64),  # a literal argument does not drop the other arm
            isinstance(f if MODE == "fast" else 0.0, float32),
        )

    assert evaluate(cases, float32(1), int32(2), uint32(3), count=8, dtype=bool) == [True] * 8


def test_a_variable_assigned_in_one_arm_reads_as_zero():
    def function(n):
        if n > 0:
            x = 2.5
        return x

    assert each(function, [0, 1]).tolist() == [0, 2.5]


def test_dead_branches_are_not_typed():
    def pick(array, axis):
        return array[0] if axis == 0 else array[0, 0]

    def function(array, absent):
        if MODE != "fast":
            return np.empty(undefined)  # noqa: F821
        if array.ndim == 2 and array[0, 0]:
            return [1]
        if absent is not None or isinstance(array, tuple) or array.dtype == np.int8:
            return absent[0]
        return pick(array, 0)

    assert evaluate(function, np.array([4.0]), None) == 4


def test_conflicting_types_matter_only_if_they_are_read():
    def function(n, reads):
        x = 1
        if n:
            x = (1, 2)
        return n if reads is None else x

    assert evaluate(function, 1, None) == 1
    with pytest.raises(TypingError, match="`x` has no single type"):
        evaluate(function, 1, "yes")


def test_arrays_cross_branches_and_loops():
    def function(a, b, n):
        for _ in range(n):
            a, b = b, a[::-1]
        if n > 1:
            tail = b[1:]
        return a[0] + (tail[0] if n > 1 else 0)

    a, b = np.arange(3.0), np.arange(10.0, 14)
    assert evaluate(lambda a, b, n: (function(a, b, n), function(a, b, n + 3)), a, b, 0, count=2) == [
        function(a, b, 0),
        function(a, b, 3),
    ]


def test_raise_and_assert_reach_the_host():
    class Refused(Exception):
        pass

    def function(n):
        assert n != 1, "one"
        assert n != 2, f"got {n} and {n / 4}"
        if n == 3:
            raise Refused("too many", n)
        if n == 4:
            raise KeyError
        return n

    @cuda.jit
    def kernel(n, out):
        out[0] = function(n)

    out = np.zeros(1)
    expected = [
        (AssertionError, "one"),
        (AssertionError, "got 2 and 0.5"),
        (Refused, "too many, 3"),
        (KeyError, None),
    ]
    for n, (error, words) in enumerate(expected, 1):
        with pytest.raises(error, match=words):
            kernel[1, 1](n, out)
    kernel[1, 1](5, out)
    assert out[0] == 5


def generated(tmp_path, lines):
    path = tmp_path / "generated.py"
    path.write_text("\n".join(lines))
    spec = importlib.util.spec_from_file_location("generated", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.function


def test_long_chains_compile(tmp_path):
    arms = [f"    elif n == {k}: x = {k * k}" for k in range(1, 300)]
    lines = ["def function(n):", "    if n == 0: x = 0", *arms, "    return " + " + ".join(["x"] * 1200)]
    assert evaluate(generated(tmp_path, lines), 280) == 280**2 * 1200


def test_nested_loops_do_not_multiply_the_work(tmp_path):
    depth, lines = 18, ["def function(n):"]
    for level in range(depth):
        lines += ["    " * (level + 1) + text for text in (f"s{level} = 0", "for _ in range(n):")]
    lines.append("    " * (depth + 1) + "; ".join(f"s{level} += 0.5" for level in range(depth)))
    assert evaluate(generated(tmp_path, [*lines, "    return s0"]), 1) == 0.5


def test_runaway_inlining_is_refused(tmp_path, monkeypatch):
    """These functions only work on constants, so they emit nothing and never become subroutines."""
    monkeypatch.setattr("lanewise._frontend.translate.frame.WORK_LIMIT", 5000)
    lines = [f"def f{k}(x): return f{k + 1}(x) + f{k + 1}(x)" for k in range(30)]
    with pytest.raises(TypingError, match="more than 5,000 operations"):
        evaluate(generated(tmp_path, [*lines, "def f30(x): return x", "def function(): return f0(1)"]))


def test_branches_nested_nearly_to_the_limit_compile(tmp_path):
    levels = [f"{' ' * k}if n > {k}:\n{' ' * k} n ^= {k << 8}" for k in range(1, 97)]
    function = generated(tmp_path, ["def function(n):", *levels, " return n"])
    assert evaluate(function, 200) == function(200)


def test_very_deep_calls_are_refused(tmp_path):
    lines = [f"def f{k}(x): return f{k + 1}(x)" for k in range(500)]
    with pytest.raises(TypingError, match="nested"):
        evaluate(generated(tmp_path, [*lines, "def f500(x): return x", "function = f0"]), 1)
