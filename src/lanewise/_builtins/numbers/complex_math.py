"""The `cmath` module. complex64 is worked out as complex128 and rounded."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from functools import partial

from lanewise._builtins.numbers import complex_formulas
from lanewise._builtins.numbers.complex_slopes import expanded
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._language.builder import KernelBuilder
from lanewise._language.casts import NUMBER, to_complex
from lanewise._language.items import Complex, Item, Scalar
from lanewise._language.promotion import floats_for, real_type
from lanewise._language.registry import call, convert, rule
from lanewise._language.weak_typing import (
    MATH,
)
from lanewise._types.scalars import complex128, float64

_ONE_ARGUMENT = "phase polar sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"


def _narrowed(build: Builder, result: Item, *numbers: Scalar | Complex) -> Item:
    part = floats_for(*(real_type(number.type) for number in numbers))
    return result.rebuilt(build.cast(leaf, part) for leaf in result.leaves())


def _formula(function: Callable[..., object], build: KernelBuilder, number: Scalar | Complex) -> Item:
    return _narrowed(build, expanded(build, function, to_complex(build, number, complex128)), number)


def _classify(test: Callable[..., object], joint: str, build: Builder, number: Scalar | Complex) -> Item:
    answers = [call(build, test, Scalar(part)).leaves()[0] for part in number.leaves()]
    return Scalar(build.op(joint, answers[0], answers[-1]))


for _name in _ONE_ARGUMENT.split():
    rule(getattr(cmath, _name), NUMBER, weak=MATH)(partial(_formula, getattr(complex_formulas, _name)))
for _name, _joint in (("isnan", "or"), ("isinf", "or"), ("isfinite", "and")):
    rule(getattr(cmath, _name), NUMBER, weak=MATH)(partial(_classify, getattr(math, _name), _joint))


@rule(cmath.log, NUMBER, NUMBER, weak=MATH)
def _log_to_base(build: KernelBuilder, number: Scalar | Complex, base: Scalar | Complex) -> Item:
    wide = (to_complex(build, operand, complex128) for operand in (number, base))
    return _narrowed(build, expanded(build, complex_formulas.log_to_base, *wide), number, base)


@rule(cmath.rect, Scalar, Scalar, weak=MATH)
def _rect(build: KernelBuilder, radius: Scalar, angle: Scalar) -> Item:
    wide = (Scalar(build.cast(operand.value, float64)) for operand in (radius, angle))
    return _narrowed(build, expanded(build, complex_formulas.rect, *wide), radius, angle)


@rule(cmath.isclose, NUMBER, NUMBER, weak=MATH)
def _is_close(
    build: KernelBuilder,
    a: Scalar | Complex,
    b: Scalar | Complex,
    *,
    rel_tol: Item | None = None,
    abs_tol: Item | None = None,
) -> Item:
    tolerances = rel_tol or Scalar(constant(float64, 1e-9)), abs_tol or Scalar(constant(float64, 0))
    wide = (to_complex(build, operand, complex128) for operand in (a, b))
    return build.expand(complex_formulas.isclose, *wide, *(convert(build, t, float64) for t in tolerances))
