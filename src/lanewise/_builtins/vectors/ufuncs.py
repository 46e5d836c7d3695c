"""NumPy's functions, and Python's `min`, `max` and `round`, on vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from lanewise._builtins.numbers.float_bits import nextafter
from lanewise._builtins.vectors import arithmetic, blending, componentwise, exact, geometry, quaternions
from lanewise._builtins.vectors.arithmetic import Compute, as_for_scalars, extreme, extreme_number, primitive
from lanewise._builtins.vectors.componentwise import Componentwise, Family, comparing, declare
from lanewise._builtins.vectors.operands import SHAPED, Operands, as_float, at_least_float32, cast_all
from lanewise._builtins.vectors.operators import ARITHMETIC, ORDERINGS, quotient_and_remainder
from lanewise._builtins.vectors.products import matmul
from lanewise._builtins.vectors.reductions import REDUCTIONS
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._language.items import Item, Quaternion, Scalar, Tuple
from lanewise._language.optionals import is_none
from lanewise._language.registry import call, rule
from lanewise._types.scalars import int32, uint8
from lanewise.errors import TypingError

# The number of operands that each function's rule takes.
NUMPY_FUNCTIONS: dict[object, int] = {}

_OPERATORS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "power": "pow",
    "bitwise_and": "and_",
    "bitwise_or": "or_",
    "bitwise_xor": "xor",
    "left_shift": "lshift",
    "right_shift": "rshift",
    "positive": "pos",
    "negative": "neg",
    "absolute": "abs",
    "invert": "invert",
}
_ORDERINGS = {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"}

# These mean for a component what they mean for a scalar of its type.
_ON_FLOATS = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2", "cbrt", "hypot"),
    *(
        "sin",
        "cos",
        "tan",
        "arcsin",
        "arccos",
        "arctan",
        "arctan2",
        "deg2rad",
        "rad2deg",
        "radians",
        "degrees",
    ),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "heaviside", "signbit"),
)
_ON_ANY = ("isnan", "isinf", "isfinite")


def _declare(key: object, function: Callable[..., Item], arity: int) -> None:
    NUMPY_FUNCTIONS[key] = arity
    declare(key, function, arity)


def _ufunc(name: str, family: Family, compute: Compute) -> None:
    ufunc = getattr(np, name)
    _declare(ufunc, Componentwise(f"np.{name}", ufunc.nin, family, compute), ufunc.nin)


def _whole(name: str, build: Builder, value: Value) -> Value:
    return build.op(name, value) if value.type.is_float else value


def _square(build: Builder, value: Value) -> Value:
    return build.op("mul", value, value)


def _reciprocal(build: Builder, value: Value) -> Value:
    if value.type.is_float:
        return build.op("div", 1, value)
    return build.op("select", build.op("eq", arithmetic.absolute(build, value), 1), value, 0)


def _bitwise_count(build: Builder, value: Value) -> Value:
    return build.cast(build.op("popcount", arithmetic.absolute(build, value)), uint8)


def _ldexp(build: Builder, fraction: Item, exponent: Item) -> Item:
    """The exponents stay integers, whatever the base of the fractions."""
    operands = Operands(build, "np.ldexp", [fraction, exponent])
    fractions, exponents = operands.values
    if exponents[0].type.is_float:
        raise operands.error("the exponents must be integers")
    base = as_float(fractions[0].type)
    pairs = zip(cast_all(build, fractions, at_least_float32(base)), exponents, strict=True)
    scaled = [call(build, math.ldexp, *map(Scalar, pair)).leaves()[0] for pair in pairs]
    return operands.packed(cast_all(build, scaled, base))


def _in_two_parts(ufunc: np.ufunc, build: Builder, vector: Item) -> Item:
    operands = Operands(build, f"np.{ufunc.__name__}", [vector])
    base = as_float(operands.number_base())
    values = cast_all(build, vector.leaves(), at_least_float32(base))
    parts = zip(*(call(build, ufunc, Scalar(value)).leaves() for value in values), strict=True)
    return Tuple(
        tuple(
            operands.packed(cast_all(build, part, base if part[0].type.is_float else int32)) for part in parts
        )
    )


def _dot(build: Builder, a: Item, b: Item) -> Item:
    return (geometry.dot if isinstance(a, Quaternion) else matmul)(build, a, b)


def _conjugate(build: Builder, value: Item) -> Item:
    if isinstance(value, Quaternion):
        return quaternions.conjugate(build, value)
    return Componentwise("np.conjugate", 1, componentwise.numbers, arithmetic.unchanged)(build, value)


def _clip(build: Builder, a: Item, a_min: Item, a_max: Item) -> Item:
    is_float = isinstance(a_min, Scalar) and a_min.type.is_float
    if not (is_float or is_none(a_min) or is_none(a_max)):  # in one step, so that nothing wraps in between
        return Componentwise("np.clip", 3, componentwise.any_base, exact.CLAMP)(build, a, a_min, a_max)
    for ufunc, bound in ((np.maximum, a_min), (np.minimum, a_max)):
        a = a if is_none(bound) else call(build, ufunc, a, bound)
    return a


def _extreme_of_many(which: str, build: Builder, *items: Item) -> Item:
    if len(items) == 1:
        return call(build, min if which == "min" else max, call(build, tuple, items[0]))
    compute = exact.extreme(which, extreme_number)
    return Componentwise(which, len(items), componentwise.any_base, compute)(build, *items)


def _use_numpy(name: str, build: Builder, *items: Item) -> Item:
    vector = next(item for item in items if isinstance(item, SHAPED))
    raise TypingError(f"this function takes scalars, not `{vector.type}`", hint=f"for a vector, write {name}")


def _declare_ufuncs() -> None:
    for name, operator in _OPERATORS.items():
        _declare(getattr(np, name), ARITHMETIC[operator], ARITHMETIC[operator].arity)
    for name, operator in _ORDERINGS.items():
        _declare(getattr(np, name), ORDERINGS[operator], 2)
    _ufunc("equal", componentwise.comparisons, comparing("eq"))
    _ufunc("not_equal", componentwise.comparisons, comparing("ne"))
    for name in ("and", "or", "xor", "not"):
        _ufunc(f"logical_{name}", componentwise.truths, primitive(name))
    for which in ("min", "max"):
        _ufunc(f"{which}imum", componentwise.any_base, exact.extreme(which, extreme))
        _ufunc(f"f{which}", componentwise.any_base, exact.extreme(which, extreme_number))
    for name in ("floor", "ceil", "trunc"):
        _ufunc(name, componentwise.any_base, partial(_whole, name))
    for name in ("sqrt", "rint", "copysign"):
        _ufunc(name, componentwise.floats, primitive(name))
    _ufunc("fabs", componentwise.floats, primitive("abs"))
    _ufunc("nextafter", componentwise.neighbours, nextafter)
    _ufunc("float_power", componentwise.doubles, primitive("pow"))
    _ufunc("gcd", componentwise.integers, exact.GCD)
    _ufunc("lcm", componentwise.integers, exact.LCM)
    _ufunc("bitwise_count", componentwise.integers, _bitwise_count)
    _declare(np.ldexp, _ldexp, 2)
    _declare(np.divmod, quotient_and_remainder, 2)
    for ufunc in (np.modf, np.frexp):
        _declare(ufunc, partial(_in_two_parts, ufunc), 1)
    _ufunc("sign", componentwise.numbers, as_for_scalars(np.sign))
    _ufunc("fmod", componentwise.numbers, exact.FMOD)
    _ufunc("square", componentwise.numbers, _square)
    _ufunc("reciprocal", componentwise.numbers, _reciprocal)
    _declare(np.conjugate, _conjugate, 1)
    for family, names in (
        (componentwise.floats, _ON_FLOATS),
        (componentwise.any_base, _ON_ANY),
    ):
        for name in names:
            _ufunc(name, family, as_for_scalars(getattr(np, name)))


def _declare_functions() -> None:
    for name, reduction in REDUCTIONS.items():
        _declare(getattr(np, name), reduction, 1)
    _declare(np.matmul, matmul, 2)
    _declare(np.dot, _dot, 2)
    _declare(np.cross, geometry.cross, 2)
    _declare(np.clip, _clip, 3)
    _declare(np.where, blending.select, 3)
    _declare(np.round, Componentwise("np.round", 1, componentwise.any_base, partial(_whole, "rint")), 1)
    for builtin in (min, max):
        declare(builtin, partial(_extreme_of_many, builtin.__name__), 4)


def _declare_advice() -> None:
    for name, function in vars(math).items():
        ufunc = getattr(np, name, None)
        # `np.remainder` is another function than `math.remainder`, so it is no advice.
        if isinstance(ufunc, np.ufunc) and ufunc in NUMPY_FUNCTIONS and name != "remainder":
            declare(function, partial(_use_numpy, f"`np.{name}` instead of `math.{name}`"), 2)
    rule(round, SHAPED)(partial(_use_numpy, "`np.rint(v)`, or `vec.saturate(v, int32)` to get integers"))


_declare_ufuncs()
_declare_functions()
_declare_advice()
