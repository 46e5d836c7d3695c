import enum
import functools
import runpy
import types
from typing import NamedTuple

import numpy as np
import pytest
from language_support import each, evaluate

from lanewise import cuda, float32
from lanewise.errors import TypingError

SETTINGS = types.SimpleNamespace(scale=3, names=("a", "bc"))


class Span(NamedTuple):
    low: float
    high: float = 10.0

    @property
    def width(self):
        return self.high - self.low

    def at(self, share):
        return self.low + share * self.width


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 2


def test_keywords_defaults_and_stars():
    def blend(a, b=2, /, *rest, scale=SETTINGS.scale, shift):
        return (a + b + sum(rest)) * scale + shift

    preset = functools.partial(blend, 7, shift=1)

    def cases(x):
        return blend(x, shift=0), blend(x, 1, *(2, 3), shift=x, scale=2), preset(x)

    assert evaluate(cases, 5, count=3) == list(cases(5))


def test_inner_functions_and_functions_as_arguments():
    def twice(function, x):
        return function(function(x))

    def cases(x):
        def shifted(y, by=x):
            return y + by + offset

        offset = 1
        first = twice(shifted, 0)
        offset = x * 10
        return first, twice(shifted, 0), twice(lambda y: y * x, 2), twice(lambda y: twice(abs, y), -x)

    assert evaluate(cases, 3, count=4) == list(cases(3))
    assert evaluate(twice, cuda.jit(lambda y: y + 1, device=True), 1) == 3


def test_lambdas_on_one_line_are_told_apart():
    first, second, nested = lambda x: x + 1, lambda x: x + 2, (lambda: lambda x: x + 3)()
    assert evaluate(lambda x: (first(x), second(x), nested(x)), 0, count=3) == [1, 2, 3]


def test_a_signature_converts_arguments_and_result():
    @cuda.jit(["int32(float32)", "float64(int64)"], device=True)
    def third(x):
        return x / 3

    assert evaluate(lambda x: (third(float32(x)), third(x), third(np.int16(x))), 10, count=3) == [
        3,
        10 / 3,
        10 / 3,
    ]
    with pytest.raises(TypingError, match=r"`third` cannot take `\(complex128\)`"):
        evaluate(third, 1j)


def test_a_function_may_fall_off_its_end():
    def sign(x):
        if x > 0:
            return 1
        if x < 0:
            return -1

    assert each(lambda x: sign(x) * 2, [4, -4]).tolist() == [2, -2]
    assert each(lambda x: sign(x) is None, [4, 0]).tolist() == [0, 1]
    with pytest.raises(TypeError, match="None"):
        each(lambda x: sign(x) * 2, [0])


def test_named_tuples():
    def cases(given, x):
        made = Span(x)
        wider = made._replace(high=20) if x > 0 else Span(high=1, low=0)
        low, high = wider
        return given.at(0.5), made.width, low, high, wider[1], made == (x, 10)

    assert evaluate(cases, Span(2.0, 4.0), 1.0, count=6) == list(cases(Span(2.0, 4.0), 1.0))


def test_enums():
    def cases(given, x):
        chosen = Colour.RED if x > 0 else Colour.BLUE
        level = Level.HIGH if x > 0 else Level.LOW
        found = chosen is Colour(x), chosen == given, chosen != Colour["BLUE"], chosen == 1, bool(level)
        return *found, chosen.value, level + 1, (5, 6, 7)[level], level.value, given.name == "BLUE"

    assert evaluate(cases, Colour.BLUE, 1, count=10) == list(cases(Colour.BLUE, 1))


def test_constant_strings():
    def cases(mode):
        return (
            mode == "max",
            mode in SETTINGS.names,
            len(mode + "!"),
            mode.startswith("m"),
            ord(mode[1]),
            float("inf"),
        )

    assert evaluate(cases, "max", count=6) == list(cases("max"))


def test_print(capfd):
    @cuda.jit
    def kernel(x):
        print("100%d {}", x, -x / 2, x > 0, (x, "a"), Colour.RED, cuda.threadIdx)
        print(f"x={x}", cuda.int32x2(x, 1), sep="|", end=".\n")

    kernel[1, 1](3)
    cuda.synchronize()
    lines = ["100%d {} 3 -1.500000 True (3, a) Colour.RED (0, 0, 0)", "x=3|int32x2(3, 1)."]
    assert capfd.readouterr().out.splitlines() == lines


def test_print_takes_formats_and_every_element_type(capfd):
    @cuda.jit
    def kernel(x, names, records, halves):
        print(f"{x:.2e}|{x * 1e8:6.1f}|{cuda.grid(1) + 255:#x}|{'a':>3}|{cuda.float32x2(1, 2):.1f}")
        print(x, 0.0, names[0], records[0], halves[0], cuda.local.array(2, np.int8).size)

    records = np.array([(1, 2.5)], [("a", "i4"), ("b", "f4")])
    kernel[1, 1](3e-8, np.array(["ab%"], "U5"), records, np.float16([0.5]))
    cuda.synchronize()
    lines = ["3.00e-08|   3.0|0xff|  a|float32x2(1.0, 2.0)", "3e-08 0.000000 ab% (1, 2.500000) 0.500000 2"]
    assert capfd.readouterr().out.splitlines() == lines


def test_numba_functions_and_types():
    numba = pytest.importorskip("numba")

    @numba.njit
    def total(n):
        result = 0
        for i in numba.prange(n):
            result += i
        return result

    @numba.njit("int64(float64)")
    def truncated(x):
        return x

    def cases(n):
        scratch = cuda.local.array(1, numba.uint8)
        scratch[0] = 300
        return total(n), truncated(2.5), numba.int8(n * 40), scratch[0]

    assert evaluate(cases, 5, count=4) == [10, 2, -56, 44]


def test_a_file_edited_after_decoration_is_not_compiled(tmp_path):
    path = tmp_path / "edited.py"
    text = "from lanewise import cuda\n@cuda.jit\ndef kernel(out):\n    out[0] = helper()\n"
    text += "def helper():\n    return 1\n"
    path.write_text(text)
    kernel = runpy.run_path(str(path))["kernel"]
    path.write_text(text.replace("return 1", "return 22").replace("helper()\ndef", "3 + 44444\ndef"))
    out = np.zeros(1)
    kernel[1, 1](out)
    assert out[0] == 1


def test_a_file_edited_before_decoration_is_not_compiled(tmp_path):
    path = tmp_path / "stale.py"
    path.write_text("def function(x):\n    return x + 1\n")
    function = runpy.run_path(str(path))["function"]
    path.write_text("def function(x):\n    return x - 1\n")
    assert evaluate(function, 1) == 2
