"""A large function is translated once for the calls that are alike, and acts as if it were inlined."""

import math
import re
import textwrap

import numpy as np
import pytest
from language_support import evaluate

import lanewise
from lanewise import cuda, float32, float64, int64
from lanewise._frontend.kernel import translate
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.verifier import verify
from lanewise.errors import BarrierError, LanewiseWarning, TypingError, UninitializedError

# Enough arithmetic to make a function large. It leaves `x` as it was.
PADDING = "x = x" + " + 1 - 1" * 40


@pytest.fixture(params=["cpu", "_interpreter"])
def any_device(request):
    with lanewise.device(request.param):
        yield


@pytest.fixture
def load(tmp_path):
    """Give a function that runs the text of a module, in which `PAD` stands for the padding."""

    def load(text):
        path = tmp_path / "program.py"
        path.write_text(textwrap.dedent(text).replace("PAD", PADDING))
        names = {"cuda": cuda, "np": np, "math": math, "float32": float32, "int64": int64}
        exec(compile(path.read_text(), str(path), "exec"), names)
        return names

    return load


def count(kernel, *types):
    """Return the numbers of subroutines and of calls."""
    function = translate(kernel, types, kernel._options)
    verify(function)
    kinds = [type(each) for each in walk.statements(function.body)]
    return kinds.count(ir.Subroutine), kinds.count(ir.Call)


def test_calls_that_differ_in_constants_or_rows_share_one_subroutine(load, any_device):
    kernel = load("""
        def mix(row, x, scale, k):
            PAD
            return row[k] * (scale + 1) + row[k + 1] ** scale + x

        @cuda.jit
        def kernel(a, out):
            t = cuda.local.array((4, 4), np.float64)
            t[:] = a
            out[0] = mix(a[0], out[0], 1.0, 0) + mix(a[1], out[0], 3.0, 1) + mix(a[3], out[0], 4.0, 2)
            out[1] = mix(t[1], out[1], 1.0, 0) + mix(t[2], out[1], 3.0, 1) + mix(t[3], out[1], 4.0, 2)
    """)["kernel"]
    a, out = np.arange(16.0).reshape(4, 4), np.array([0.5, 0.25])
    kernel[1, 1](a, out)

    def total(rows):
        return sum(
            a[r, k] * (s + 1) + a[r, k + 1] ** s for r, s, k in zip(rows, (1, 3, 4), range(3), strict=True)
        )

    np.testing.assert_allclose(out, [total((0, 1, 3)) + 1.5, total((1, 2, 3)) + 0.75], rtol=1e-14)
    assert count(kernel, float64[:, ::1], float64[::1]) == (2, 6)


CASES = {
    "constants choose types and branches": """
        def pick(x, k):
            PAD
            d = k + 1
            return (x, 0.5, True)[k], 1 if d == 2 else 2.5
        def function(x):
            a, b, c, d = pick(x, 0), pick(x, 1), pick(x, 2), pick(x, 1)
            return (a[0] >> 1) + b[0] + (b[1] << 3) + c[0] + c[1] + (d[1] << 5)
    """,
    "constants and arguments come back known": """
        def grow(x, n, row):
            y = x
            PAD
            return n * 2 + 1, y, x, row, len
        def function(x):
            first, y, _, row, f = grow(x, 1, (x, 2))
            second = grow(x + 1, 2, (x, 2))[0]
            items = (1, 2.5, 3, 40, 5.5, 600)
            return (items[first] << 1) + (items[second] << 2) + y + (row + row)[row[1]] + f(row)
    """,
    "closures see the latest values": """
        def twice(f, x):
            PAD
            return f(f(x))
        def function(x):
            k = x
            def inner(x):
                PAD
                return x * 3 + k + n
            n = 1
            total = inner(x)
            for j in range(3):
                k += j
                total += inner(j) + twice(inner, j)
            n = 2
            return total + inner(x) + twice(inner, x) + twice(lambda y: y * k, x)
    """,
    "types widen round a loop": """
        def step(x):
            PAD
            return x * 0.5
        def function(x):
            for _ in range(3):
                x = step(x) + step(x + 1)
            return x
    """,
    "an iterator passes through": """
        def numbered(x):
            PAD
            return enumerate((x, x + 1))
        def total(pairs, x):
            PAD
            for a, b in pairs:
                x += a * b
            return x
        def function(x):
            return total(numbered(x), x) + total(numbered(x + 1), x)
    """,
    "a large function calls a recursive one, and is one": """
        def down(x):
            PAD
            return 1 if x <= 0 else x + down(x - 1)
        def outer(x):
            PAD
            return down(x) * down(x + 1)
        def function(x):
            return outer(x) + outer(x + 2)
    """,
    "a function never returns": """
        def fail(x):
            PAD
            raise ValueError(x)
        def function(x):
            return fail(x) if x > 99 else fail(x + 1) if x < -99 else x
    """,
    "a value may be None": """
        def half(x, limit):
            PAD
            return None if x > limit else x // 2
        def function(x):
            a, b = half(x, 3), half(x, 30)
            return (100 if a is None else a) + (1000 if b is None else b)
    """,
}


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_pythons(load, name):
    function = load(CASES[name])["function"]
    assert evaluate(function, 7) == function(7)


def test_a_function_of_a_constant_is_worked_out_while_compiling(load):
    function = load("""
        def wave(x, angle):
            PAD
            return math.sin(angle * 3) if x else 0.0
        def function(x):
            return wave(x, 0.7), wave(x, 1.9), wave(x, 123.4)
    """)["function"]
    assert evaluate(function, 1, count=3) == list(function(1))


def test_the_only_call_of_a_function_is_inlined(load):
    kernel = load("""
        def large(x):
            PAD
            return x
        @cuda.jit
        def kernel(a):
            a[0] = large(a[0])
    """)["kernel"]
    assert count(kernel, float64[::1]) == (0, 0)


def test_a_constant_that_all_calls_pass_is_built_in(load):
    kernel = load("""
        def scaled(x, factor, term):
            PAD
            return x * factor + term
        @cuda.jit
        def kernel(a):
            a[0] = scaled(a[0], 3.0, 1.0) + scaled(a[1], 3.0, 2.0)
    """)["kernel"]
    kernel[1, 1](a := np.array([10.0, 100.0]))
    assert a[0] == 333
    (subroutine,) = walk.subroutines(translate(kernel, [float64[::1]], kernel._options).body).values()
    assert len(subroutine.parameters) == 2


def test_explain_sees_through_calls(load):
    kernel = load("""
        def halved(x):
            PAD
            return x * 0.5
        @cuda.jit
        def kernel(a):
            a[0] = halved(a[0]) + halved(a[1])
    """)["kernel"]
    assert re.search(r"return x \* 0.5\n.*\^ float64", kernel.explain(np.ones(2, np.float32)))


def test_a_recursive_inner_function_takes_what_it_captures_along():
    def function(a, b, n):
        chosen, size = a if n % 2 else b, 2

        def total(k):
            own = cuda.local.array(size, int64)
            own[1] = chosen[k] * n
            return own[1] if k == 0 else total(k - 1) + own[1]

        return total(2)

    assert evaluate(function, np.arange(3), np.arange(10, 13), 3) == 9
    assert evaluate(function, np.arange(3), np.arange(10, 13), 2) == 66


def test_arrays_that_a_function_makes(load, any_device):
    function = load("""
        def made(x):
            own = cuda.local.array(2, int64)
            PAD
            own[:] = x
            return own
        def counted(x):
            tile, own = cuda.shared.array(1, int64), cuda.local.array(2, int64)
            PAD
            own[0] = x
            tile[0] = tile[0] + own[0] if x > 7 else 0
            return tile[0]
        def function(x):
            a, b = made(x), made(x + 1)
            return a[1], b[1], counted(x), counted(x + 1), counted(x + 2)
    """)["function"]
    assert evaluate(function, 7, count=5) == [7, 8, 0, 8, 17]


def test_a_chosen_array_is_written_and_the_others_may_be_read_only(load):
    kernel = load("""
        def copy(source, target, x):
            PAD
            target[x] = source[x]
        @cuda.jit
        def kernel(a, b, c, d, x):
            copy(a if x else b, c if x else d, x)
            copy(a if x - 1 else b, c if x - 1 else d, x - 1)
    """)["kernel"]
    a, b, c, d = np.broadcast_to(1, 2), np.broadcast_to(2, 2), np.zeros(2, int), np.zeros(2, int)
    kernel[1, 1](a, b, c, d, 1)
    assert (c.tolist(), d.tolist()) == ([0, 1], [2, 0])


NESTED = """
    def read(row, x):
        return row[x]
    def inner(row, x):
        PAD
        return read(row, x)
    def outer(row, x):
        PAD
        first = inner(row, x)
        return first + inner(row, x + 1)
    @cuda.jit
    def kernel(a, x):
        a[0, 0] = outer(a[0], x)
        a[1, 0] = outer(a[1], x + 1)
"""


@pytest.mark.parametrize(
    ("start", "calls"),
    [
        (4, ("first = inner(row, x)", "a[0, 0] = outer(a[0], x)")),
        (3, ("return first + inner(row, x + 1)", "a[0, 0] = outer(a[0], x)")),
        (2, ("return first + inner(row, x + 1)", "a[1, 0] = outer(a[1], x + 1)")),
    ],
)
def test_an_error_at_run_time_names_the_calls_that_led_to_it(load, any_device, start, calls):
    with pytest.raises(IndexError, match="index 4 is out of bounds") as caught:
        load(NESTED)["kernel"][1, 1](np.zeros((2, 4)), start)
    chain = [line.rpartition("`: ")[2] for line in str(caught.value).splitlines() if "called from" in line]
    assert chain == ["return read(row, x)", *calls]


def test_a_type_error_names_the_call_that_has_it(load):
    function = load("""
        def pick(x, k):
            PAD
            if x > 0:
                x = (x, x)[k]
            return x
        def function(x):
            for _ in range(2):
                x = pick(x, 0)
                x = pick(x, 2)
                x = pick(x, 2) + 0.5
            return x
    """)["function"]
    with pytest.raises(TypingError, match="out of range") as caught:
        evaluate(function, 1)
    assert caught.value.span.caller.text.strip() == "x = pick(x, 2)"


def test_a_warning_is_given_once(load):
    function = load("""
        def lost(x):
            PAD
            v = cuda.float2(x, x)
            v.x = 1
            return x
        def function(x):
            return lost(x) + lost(x + 1)
    """)["function"]
    with pytest.warns(LanewiseWarning, match=r"(?s)never read.*called from") as caught:
        assert evaluate(function, 1) == 3
    assert len(caught) == 1


def test_two_calls_are_two_barriers(load, any_device):
    kernel = load("""
        def wait(x):
            PAD
            cuda.syncthreads()
            return x
        @cuda.jit
        def kernel(a):
            i = cuda.grid(1)
            if i % 2:
                a[i] = wait(i)
            else:
                a[i] = wait(-i)
    """)["kernel"]
    with pytest.raises(BarrierError, match=r"wait\(-?i\)"):
        kernel[1, 4](np.zeros(4))


def test_the_checker_knows_that_a_local_array_starts_unwritten_in_each_call(load):
    function = load("""
        def scratch(x):
            own = cuda.local.array(2, int64)
            PAD
            own[x] = 1
            return own[0]
        def function(x):
            return scratch(x + 0) + scratch(x + 1)
    """)["function"]
    with pytest.raises(UninitializedError, match=r"scratch\(x \+ 1\)"):
        evaluate(function, 0, check=True)


def doubling(load, depth):
    lines = [f"def f{k}(x): return f{k + 1}(x) + f{k + 1}(x)" for k in range(depth)]
    return load("\n".join([*lines, f"def f{depth}(x): return x + 1"]))["f0"]


def test_calls_that_multiply_are_refused(load):
    with pytest.raises(TypingError, match=r"(?s)more than 20,000,000 operations.*in kernel"):
        evaluate(doubling(load, 40), 1)


def test_the_checker_refuses_to_inline_too_much(load):
    with pytest.raises(TypingError, match="more than 500,000 operations"):
        evaluate(doubling(load, 20), 1, check=True)


def test_shared_calls_count_towards_the_limit_on_nesting(load):
    lines = ["def f0(x): return x"]
    lines += [f"def f{k}(x):\n PAD\n return f{k - 1}(x)" for k in range(1, 111)]
    lines += ["def function(x): return " + " + ".join(f"f{k}(x + 1)" for k in range(10, 111, 10))]
    with pytest.raises(TypingError, match="nested more than 100 deep"):
        evaluate(load("\n".join(lines))["function"], 1)
