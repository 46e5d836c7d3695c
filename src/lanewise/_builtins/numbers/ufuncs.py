"""NumPy's element-wise functions on numbers, and on arrays when an output array is given."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from lanewise._builtins.arrays.sweeps import store_each
from lanewise._builtins.numbers import float_bits
from lanewise._builtins.numbers.comparisons import all_of, better, truth
from lanewise._builtins.numbers.conversions import conjugate, round_to_digits
from lanewise._ir.builder import Builder
from lanewise._ir.slopes import ruled
from lanewise._ir.terms import Term
from lanewise._language.builder import KernelBuilder
from lanewise._language.casts import NUMBER, cast_number
from lanewise._language.constants import integer
from lanewise._language.items import Array, Complex, Item, Scalar, Static, Time, Tuple
from lanewise._language.joins import choose
from lanewise._language.promotion import NumberType, float_for, is_half, join_numbers
from lanewise._language.registry import DECLINED, call, convert, rule, try_call
from lanewise._language.weak_typing import (
    MIXED,
    WeakTyping,
)
from lanewise._types.dtypes import from_dtype
from lanewise._types.scalars import ComplexType, ScalarType, bfloat16, boolean, float32
from lanewise.errors import TypingError

Function: TypeAlias = Callable[..., Item | None]


def _by(*keys: Hashable) -> Function:
    """Return a function that applies the first of these builtins that takes its operands."""

    def apply(build: Builder, *operands: Item) -> Item | None:
        return next(filter(None, (try_call(build, key, *operands) for key in keys)), None)

    return apply


def _real(function: Callable[..., Item]) -> Function:
    def apply(build: Builder, *operands: Item) -> Item | None:
        return (
            function(build, *operands) if all(isinstance(operand, Scalar) for operand in operands) else None
        )

    return apply


def _logical(name: str, build: Builder, *operands: Item) -> Item:
    return Scalar(build.op(name, *(truth(build, operand) for operand in operands)))


def _order(key: Hashable, build: Builder, first: Item, second: Item) -> Item:
    """NumPy orders complex numbers by their real parts, and then by their imaginary parts."""
    if not isinstance(first, Complex):
        return call(build, key, first, second)
    holds = truth(build, call(build, key, *(Tuple(tuple(map(Scalar, z.leaves()))) for z in (first, second))))
    return Scalar(
        all_of(build, [holds, *(build.op("eq", part, part) for part in Tuple((first, second)).leaves())])
    )


def _extreme(name: str, passes_nan: bool, build: Builder, first: Item, second: Item) -> Item:
    if not (isinstance(first, Scalar) and isinstance(second, Scalar)):
        decider = first if passes_nan else second
        wins = _order(operator.le if name == "min" else operator.ge, build, first, second)
        keeps = build.op("or", truth(build, wins), truth(build, call(build, operator.ne, decider, decider)))
        return first.rebuilt(map(partial(build.op, "select", keeps), first.leaves(), second.leaves()))
    if first.type.is_float and not passes_nan:
        return Scalar(build.op(name, first.value, second.value))
    best = better(name, build, first, second).value
    return Scalar(build.op("select", build.op("ne", second.value, second.value), second.value, best))


def _rounding(name: str, build: Builder, operand: Item) -> Item:
    return operand.rebuilt(build.op(name, part) if part.type.is_float else part for part in operand.leaves())


def _sign(build: Builder, operand: Scalar) -> Item:
    op, value = build.op, operand.value
    return Scalar(op("select", op("lt", 0, value), 1, op("select", op("lt", value, 0), -1, op("abs", value))))


def _signbit(build: Builder, operand: Scalar) -> Item:
    return Scalar(build.op("lt", float_bits.bits_of(build, operand.value), 0))


def _fmod(build: Builder, dividend: Scalar, divisor: Scalar) -> Item:
    if dividend.type.is_float:
        return call(build, math.fmod, dividend, divisor)
    op = build.op
    rest = op("mod", dividend.value, divisor.value)
    crossed = op("and", op("ne", rest, 0), op("xor", op("lt", dividend.value, 0), op("lt", divisor.value, 0)))
    return Scalar(op("select", crossed, op("sub", rest, divisor.value), rest))


def _nextafter(build: Builder, start: Scalar, towards: Scalar) -> Item:
    return Scalar(float_bits.nextafter(build, start.value, towards.value))


def _shift(name: str, build: Builder, operand: Scalar, count: Scalar) -> Item:
    return Scalar(build.op(name, operand.value, count.value))


def _log_of_sum(exp: Hashable, scale: float, build: Builder, first: Scalar, second: Scalar) -> Item:
    op = build.op
    x, y = (build.cast(operand.value, float_for(operand.type)) for operand in (first, second))
    gap = op("select", op("eq", x, y), 0, op("neg", op("abs", op("sub", x, y))))
    total = op("add", op("max", x, y), op("mul", op("log1p", *call(build, exp, Scalar(gap)).leaves()), scale))

    def shares(outputs: list[Term], inputs: list[Term], slopes: list[Term]) -> list[Term]:
        gaps = ((a.equals(b) & abs(a).equals(math.inf)).choose(0, b - a) for a, b in (inputs, inputs[::-1]))
        first, second = (1 / (1 + (each * (1 / scale)).apply("exp")) for each in gaps)
        return [slopes[0] * first + slopes[1] * second]

    return Scalar(*ruled(build, [total], [x, y], shares))


def _heaviside(build: Builder, operand: Scalar, at_zero: Scalar) -> Item:
    op, value = build.op, operand.value
    step = op("select", op("lt", 0, value), 1, op("select", op("lt", value, 0), 0, value))
    return Scalar(op("select", op("eq", value, 0), at_zero.value, step))


def _log2(build: Builder, operand: Item) -> Item:
    if isinstance(operand, Scalar):
        return call(build, math.log2, operand)
    natural = call(build, cmath.log, operand)  # a complex division would make NaN of `log(0)`
    return natural.rebuilt(build.op("div", part, math.log(2)) for part in natural.leaves())


_OPERATORS = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv"},
    **{"remainder": "mod", "power": "pow", "float_power": "pow", "negative": "neg", "positive": "pos"},
    **{
        "absolute": "abs",
        "bitwise_and": "and_",
        "bitwise_or": "or_",
        "bitwise_xor": "xor",
        "invert": "invert",
    },
    **{"equal": "eq", "not_equal": "ne"},
}
_ORDERS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_SAME_NAME = "sin cos tan sinh cosh tanh exp exp2 expm1 log log10 log1p sqrt cbrt hypot fabs copysign ldexp"
_MATH = {
    **{name: name for name in f"{_SAME_NAME} degrees radians isnan isinf isfinite gcd lcm".split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"deg2rad": "radians", "rad2deg": "degrees"},
}
_FUNCTIONS: dict[str, Function] = {
    **{name: _by(getattr(operator, key)) for name, key in _OPERATORS.items()},
    **{name: _by(getattr(math, key), getattr(cmath, key, None)) for name, key in _MATH.items()},
    **{f"logical_{name}": partial(_logical, name) for name in ("and", "or", "xor", "not")},
    **{name: partial(_rounding, name) for name in ("floor", "ceil", "trunc", "rint")},
    **{name: partial(_order, key) for name, key in _ORDERS.items()},
    "minimum": partial(_extreme, "min", True),
    "maximum": partial(_extreme, "max", True),
    "fmin": partial(_extreme, "min", False),
    "fmax": partial(_extreme, "max", False),
    "left_shift": partial(_shift, "shl"),
    "right_shift": partial(_shift, "shr"),
    "logaddexp": partial(_log_of_sum, math.exp, 1.0),
    "logaddexp2": partial(_log_of_sum, math.exp2, 1 / math.log(2)),
    "square": lambda build, operand: call(build, operator.mul, operand, operand),
    "reciprocal": lambda build, x: call(build, operator.truediv, convert(build, integer(1), x.type), x),
    "conjugate": conjugate,
    "sign": _real(_sign),
    "signbit": _signbit,
    "fmod": _fmod,
    "nextafter": _nextafter,
    "heaviside": _heaviside,
    "log2": _log2,
}


def _loop_types(ufunc: np.ufunc, given: Sequence[NumberType]) -> list[NumberType] | None:
    """Return the types of the operands and of the result. As in Numba, an integer gives way to any float."""
    inexact = [type for type in given if isinstance(type, ComplexType) or type.is_float]
    if inexact and ufunc is not np.ldexp:
        given = [reduce(join_numbers, inexact)] * len(given)
    try:
        dtypes = ufunc.resolve_dtypes((*((float32 if t is bfloat16 else t).dtype for t in given), None))
    except TypeError:
        return None
    types = [type for type in map(from_dtype, dtypes) if isinstance(type, ScalarType | ComplexType)]
    if given[0] is bfloat16:
        return [bfloat16 if type is float32 else type for type in types]
    return types if inexact else [float32 if isinstance(t, ScalarType) and is_half(t) else t for t in types]


def _on_numbers(ufunc: np.ufunc, build: Builder, *operands: Item) -> Item:
    numbers = [operand for operand in operands if isinstance(operand, NUMBER)]
    if not len(numbers) == len(operands) == ufunc.nin:
        return DECLINED
    types = _loop_types(ufunc, [number.type for number in numbers])
    result = types and _FUNCTIONS[ufunc.__name__](build, *map(partial(cast_number, build), numbers, types))
    return convert(build, result, types[-1]) if types and result else DECLINED


def _on_arrays(ufunc: np.ufunc, build: Builder, *operands: Item, out: Item | None = None) -> Item:
    if out is None and len(operands) == ufunc.nin + 1:
        operands, out = operands[:-1], operands[-1]
    if isinstance(out, Array):
        store_each(build, out, operands, partial(call, build, ufunc))
        return out
    kinds = {type(operand) for operand in operands}
    if out is None and Array in kinds and kinds <= {Array, Time, *NUMBER}:
        raise TypingError(
            f"`np.{ufunc.__name__}` would have to allocate an array for its result",
            hint="give an array for the result as the last argument, or apply it to one element",
        )
    return DECLINED


for _name in _FUNCTIONS:
    _ufunc = getattr(np, _name)
    _weak = WeakTyping("typed", None if _ufunc is np.ldexp else slice(_ufunc.nin))  # the rest is `out`
    for _form in (_on_numbers, _on_arrays):
        rule(_ufunc, weak=_weak)(partial(_form, _ufunc))
rule(np.isnat)(partial(_on_arrays, np.isnat))


@rule(np.clip, (Scalar, Time), weak=MIXED)
def _clip(build: Builder, value: Item, a_min: Item, a_max: Item) -> Item:
    result = value
    for ufunc, bound in ((np.maximum, a_min), (np.minimum, a_max)):
        result = (
            result if isinstance(bound, Static) and bound.value is None else call(build, ufunc, result, bound)
        )
    return result


@rule(np.where, Scalar, (*NUMBER, Time), (*NUMBER, Time))
def _where(build: KernelBuilder, condition: Scalar, if_true: Item, if_false: Item) -> Item:
    return choose(build, build.cast(condition.value, boolean), if_true, if_false)


@rule(np.round, Scalar)
@rule(np.around, Scalar)
def _round(build: KernelBuilder, number: Scalar, decimals: Item | None = None) -> Item:
    rounded = (
        _rounding("rint", build, number) if decimals is None else round_to_digits(build, number, decimals)
    )
    if rounded is DECLINED:
        return DECLINED
    result = convert(build, rounded, number.type)
    if isinstance(decimals, Scalar) and not number.type.is_float:  # a float cannot hold every integer
        return choose(build, truth(build, call(build, operator.ge, decimals, integer(0))), number, result)
    return result


def _part(name: str, build: Builder, number: Scalar | Complex) -> Item:
    return call(build, getattr, number, Static(name))


rule(np.real, NUMBER)(partial(_part, "real"))
rule(np.imag, NUMBER)(partial(_part, "imag"))
rule(np.angle, NUMBER)(lambda build, z: call(build, cmath.phase, z))
rule(np.divmod, Scalar, Scalar, weak=MIXED)(lambda build, a, b: call(build, divmod, a, b))
rule(np.modf, Scalar)(lambda build, x: call(build, math.modf, x))
rule(np.frexp, Scalar)(lambda build, x: call(build, math.frexp, x))
