"""Every operator and function gives the type that compiled Numba gives.

`result_types.csv` holds the types that numba-cuda 0.30.4 infers. A row holds for every combination of its
space-separated names, an empty `right` is the form with one operand, and two results are a tuple.
"""

import csv
import itertools
import math
import operator
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from lanewise import cuda
from lanewise.errors import TypingError

SYMBOLS = "+ - * / // % ** << >> & | ^ == != < <= > >="
NAMES = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor eq ne lt le gt ge"
BINARY = {
    symbol: getattr(operator, name) for symbol, name in zip(SYMBOLS.split(), NAMES.split(), strict=True)
}
BINARY["and"] = lambda a, b: a and b
BINARY["or"] = lambda a, b: a or b
BINARY["if-else"] = lambda a, b: a if cuda.threadIdx.x else b
UNARY = {"-": operator.neg, "+": operator.pos, "~": operator.invert}
UNARY["not"] = lambda a: not a
UNARY[".real"] = lambda a: a.real
UNARY[".imag"] = lambda a: a.imag
UNARY[".conjugate"] = lambda a: a.conjugate()
BUILTINS = {f.__name__: f for f in (pow, min, max, divmod, complex, round, bool, abs, int, float)}


def function_named(name, arity):
    if name.startswith("math."):
        return getattr(math, name.removeprefix("math."))
    return (BUILTINS | (BINARY if arity == 2 else UNARY))[name]


def table():
    cases = defaultdict(list)
    with Path(__file__).with_name("result_types.csv").open() as file:
        for row in csv.DictReader(file):
            sides = [row[side].split() for side in ("left", "right") if row[side]]
            result = tuple(map(np.dtype, row["result"].split()))
            for name, *operands in itertools.product(row["op"].split(), *sides):
                cases[len(sides)].append(
                    (name, function_named(name, len(sides)), *map(np.dtype, operands), result)
                )
    return cases


def dtypes(result):
    return (result[0].dtype, result[1].dtype) if isinstance(result, tuple) else (result.dtype,)


@pytest.mark.parametrize("arity", [1, 2])
def test_every_row(arity):
    cases = tuple(table()[arity])

    @cuda.jit
    def kernel(x, done):
        for name, function, *operands, expected in cases:
            first, last = operands[0](x), operands[-1](x)
            found = dtypes(function(first) if arity == 1 else function(first, last))
            assert found == expected, (name, operands, found)
        done[0] = len(cases)

    done = np.zeros(1, np.int64)
    kernel[1, 1](1, done)
    assert done[0] == len(cases) > 500


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        *((symbol, (1.0, 1)) for symbol in ("<<", ">>", "&", "|", "^")),
        *((symbol, (1j, 1)) for symbol in ("<", "//", "%", "min", "divmod", "math.atan2")),
        *((name, (1j,)) for name in ("int", "float", "round", "~", "math.sin")),
        ("~", (1.0,)),
    ],
)
def test_what_python_refuses_does_not_compile(name, operands):
    function = function_named(name, len(operands))

    @cuda.jit
    def kernel(operands):
        function(*operands)

    with pytest.raises(TypingError, match=r"complex128|float64"):
        kernel[1, 1](operands)
