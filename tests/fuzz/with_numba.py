"""Runs a random kernel with Numba's `njit`, one thread after another.

Numba's own rules type and compute everything, except where its CPU and CUDA targets differ. As on a GPU,
floats saturate when they become integers, `math.floor` and its kin give floats, and `min` and `max` skip NaN.
"""

import ast
import math
import re
import warnings
from pathlib import Path

import numba
import numpy as np
from fuzz.harness import arguments_of
from fuzz.world import INTEGERS
from numba.extending import overload

_njit = numba.njit(error_model="numpy", boundscheck=True)
_QUANTITIES = ["threadIdx", "blockIdx", "blockDim", "gridDim"]
_UPDATES = {"add": "old + value", "sub": "old - value", "min": "min(old, value)", "max": "max(old, value)"}
_UPDATES |= {"and_": "old & value", "or_": "old | value", "xor": "old ^ value", "exch": "value"}
_ATOMICS = """
def atomic_cas(array, index, expected, value):
    old = array[index]
    if old == expected:
        array[index] = value
    return old
"""
_ATOMICS += "".join(
    f"def atomic_{name}(array, index, value): old = array[index]; array[index] = {new}; return old\n"
    for name, new in _UPDATES.items()
)


def _for_floats(special, usual):
    """Return a function for kernels that is `special` if its first argument is a float."""

    def function(*arguments):
        raise NotImplementedError("only compiled code calls this")

    @overload(function)
    def _(*arguments):
        chosen = special if isinstance(arguments[0], numba.types.Float) else usual
        return lambda *arguments: chosen(*arguments)

    return function


def _cast(name):
    type, limits = getattr(numba.types, name), np.iinfo(name.replace("8", "16"))
    least, most, low, high = limits.min, limits.max, float(limits.min), float(limits.max)

    @_njit
    def saturated(x):
        return type(0) if x != x else type(least) if x <= low else type(most) if x >= high else wide(x)

    wide = _njit(lambda x: type(numba.int64(x))) if limits.bits < 64 else type
    return _for_floats(saturated, type)


def _define(source, namespace):
    for function in ast.parse(source).body:
        function.decorator_list = []
        exec(ast.unparse(function), namespace)
        namespace[function.name] = _njit(namespace[function.name])


_NAMES = {name: _cast(name) for name in INTEGERS}
_NAMES |= {name: getattr(numba.types, name) for name in ("boolean", "float32", "float64")}
_NAMES |= {"np": np, "math": math, "numba": numba}
_define(_ATOMICS + "def round(x):\n    return int64(np.rint(x))", _NAMES)
_NAMES |= {"lesser": _for_floats(np.fmin, min), "greater": _for_floats(np.fmax, max)}


def _grid(match):
    return ", ".join(f"int64(place[1, {a}]) * place[2, {a}] + place[0, {a}]" for a in range(int(match[1])))


def _without_cuda(source):
    """Pass the thread's place as an array, and spell the rest of `cuda` in terms that `njit` knows."""
    for pattern, replacement in (
        (r"\b(kernel|helper\d+)\(", r"\1(place, "),
        (r"cuda\.grid\((\d)\)", _grid),
        (r"cuda\.(\w+)\.([xyz])\b", lambda m: f"place[{_QUANTITIES.index(m[1])}, {'xyz'.index(m[2])}]"),
        (r"cuda\.laneid", "place[4, 0]"),
        (r"cuda\.local\.array\((.*), (\w+)\)", r"np.empty(\1, numba.\2)"),
        (r"cuda\.threadfence\(\)", "pass"),
        (r"cuda\.atomic\.", "atomic_"),
        (r"math\.(floor|ceil|trunc)", r"np.\1"),
        (r"\bmin\(", "lesser("),
        (r"\bmax\(", "greater("),
    ):
        source = re.sub(pattern, replacement, source)
    return source


def outcome(launch):
    """Return what `harness.outcome` does, or None if Numba has no answer."""
    kernel, grid, block = launch[:3]
    functions = [
        ast.unparse(each)
        for each in ast.parse(Path(kernel.__code__.co_filename).read_text()).body
        if re.fullmatch(r"kernel|helper\d+", getattr(each, "name", ""))
    ]
    namespace = kernel.__globals__ | _NAMES
    _define(_without_cuda("\n".join(functions)), namespace)
    arguments, buffers = arguments_of(launch)
    grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
    with warnings.catch_warnings(action="ignore"):
        for block_index in np.ndindex(grid):
            for number, thread in enumerate(np.ndindex(block[::-1])):
                place = np.array([thread[::-1], block_index, block, grid, [number % 32] * 3], np.int32)
                try:
                    namespace["kernel"](place, *arguments)
                except IndexError:
                    return IndexError
                except numba.TypingError as error:
                    if "cannot be determined" not in str(error):  # its own trouble with `:=` in a loop's test
                        raise
                    return None
    return buffers, []
