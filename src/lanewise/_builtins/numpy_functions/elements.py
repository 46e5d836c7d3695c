"""Functions of one number that are no ufuncs, and their forms that write to an array."""

from __future__ import annotations

import cmath
import math
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from lanewise._builtins.arrays.sweeps import store_each
from lanewise._builtins.numbers.comparisons import truth
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._language.builder import KernelBuilder
from lanewise._language.casts import NUMBER
from lanewise._language.constants import integer, item_of
from lanewise._language.items import NONE, Array, Characters, Complex, Item, Scalar, Static, Time
from lanewise._language.joins import choose
from lanewise._language.optionals import is_none
from lanewise._language.registry import DECLINED, call, convert, rule
from lanewise._language.weak_typing import COUNT, MIXED
from lanewise._types.scalars import ComplexType, bfloat16, complex128, float64, int64

_NO, _YES = Scalar(FALSE), Scalar(TRUE)


def _is_complex(item: Item) -> bool:
    return isinstance(item.type.dtype if isinstance(item, Array) else item.type, ComplexType)


def _has_imaginary(build: Builder, number: Item) -> Value:
    return build.op("ne", number.components[1], 0) if isinstance(number, Complex) else FALSE


def _is_scalar(build: Builder, item: Item, /) -> Item:
    is_text = isinstance(item, Static) and isinstance(item.value, str | bytes)
    return _YES if is_text or isinstance(item, (*NUMBER, Time, Characters)) else _NO


def _equals(value: float, build: Builder, number: Scalar, /) -> Item:
    return Scalar(build.op("eq", number.value, value)) if number.type.is_float else _NO


rule(np.isscalar, Item)(_is_scalar)
rule(np.iscomplexobj, (Array, *NUMBER))(lambda build, item, /: _YES if _is_complex(item) else _NO)
rule(np.isrealobj, (Array, *NUMBER))(lambda build, item, /: _NO if _is_complex(item) else _YES)
rule(np.iscomplex, NUMBER)(lambda build, z, /: Scalar(_has_imaginary(build, z)))
rule(np.isreal, NUMBER)(lambda build, z, /: Scalar(build.op("not", _has_imaginary(build, z))))
rule(np.isposinf, Scalar)(partial(_equals, math.inf))
rule(np.isneginf, Scalar)(partial(_equals, -math.inf))
rule(np.count_nonzero, NUMBER, weak=COUNT)(lambda build, x, /: Scalar(build.cast(truth(build, x), int64)))
for _key in (np.all, np.any):
    rule(_key, NUMBER)(lambda build, x, /: Scalar(truth(build, x)))


@rule(np.angle, NUMBER)
def _angle(build: KernelBuilder, number: Item, /, deg: Item) -> Item:
    radians = call(build, np.angle, number)
    return choose(build, truth(build, deg), call(build, math.degrees, radians), radians)


def sinc(x: Any, sin: Any) -> Any:
    angle = math.pi * x
    square = angle * angle
    return 1 - square / 6 * (1 - square / 20) if abs(angle) < 1e-3 else sin(angle) / angle


@rule(np.sinc, NUMBER)
def _sinc(build: KernelBuilder, number: Item, /) -> Item:
    """Near zero a series keeps the derivative right too. As in Numba, the result has 64-bit parts."""
    type, sin = (complex128, cmath.sin) if isinstance(number, Complex) else (float64, math.sin)
    return build.expand(sinc, convert(build, number, type), Static(sin))


def is_close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    is_near = abs(a - b) <= atol + rtol * abs(b) and np.isfinite(b)
    return is_near or a == b or (bool(equal_nan) and a != a and b != b)


@rule(np.isclose, NUMBER, NUMBER)
def _is_close(
    build: KernelBuilder,
    a: Item,
    b: Item,
    /,
    rtol: Item | None = None,
    atol: Item | None = None,
    equal_nan: Item = _NO,
) -> Item:
    type = complex128 if _is_complex(a) or _is_complex(b) else float64
    tolerances = rtol or item_of(build, 1e-5), atol or item_of(build, 1e-8)
    return build.expand(is_close, convert(build, a, type), convert(build, b, type), *tolerances, equal_nan)


@rule(np.nan_to_num, NUMBER)
def _finite(
    build: Builder,
    number: Item,
    /,
    copy: Item = _YES,
    nan: Item | None = None,
    posinf: Item = NONE,
    neginf: Item = NONE,
) -> Item:
    def replaced(value: Value) -> Value:
        op, type = build.op, value.type
        if not type.is_float:
            return value
        greatest = float.fromhex("0x1.fep127") if type is bfloat16 else float(np.finfo(type.dtype).max)
        result = value
        for found, given, default in (
            (op("ne", value, value), nan or NONE, 0),
            (op("eq", value, math.inf), posinf, greatest),
            (op("eq", value, -math.inf), neginf, -greatest),
        ):
            new = constant(type, default) if is_none(given) else convert(build, given, type).leaves()[0]
            result = op("select", found, new, result)
        return result

    return number.rebuilt(map(replaced, number.leaves()))


@rule(np.round, Complex)
@rule(np.around, Complex)
def _round_parts(build: Builder, number: Complex, /, decimals: Item | None = None) -> Item:
    parts = (call(build, np.round, Scalar(part), decimals or integer(0)) for part in number.components)
    return Complex(tuple(leaf for part in parts for leaf in part.leaves()))


def _into(key: Hashable, build: Builder, out: Item, *operands: Item) -> Item:
    if not isinstance(out, Array):
        return DECLINED
    store_each(build, out, operands, partial(call, build, key))
    return out


@rule(np.clip, Array, weak=MIXED)
def _clip(build: Builder, array: Array, /, a_min: Item = NONE, a_max: Item = NONE, out: Item = NONE) -> Item:
    return _into(np.clip, build, out, array, a_min, a_max)


@rule(np.round, Array)
@rule(np.around, Array)
def _round(build: Builder, array: Array, /, decimals: Item | None = None, out: Item = NONE) -> Item:
    return _into(np.round, build, out, array, decimals or integer(0))


rule(np.isposinf, Array)(lambda build, array, /, out: _into(np.isposinf, build, out, array))
rule(np.isneginf, Array)(lambda build, array, /, out: _into(np.isneginf, build, out, array))
