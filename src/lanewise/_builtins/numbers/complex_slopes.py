"""The derivatives of the complex functions. Their formulas treat zeros apart, and so lose slopes there."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from lanewise._ir.slopes import ruled
from lanewise._ir.terms import Term
from lanewise._language.builder import KernelBuilder
from lanewise._language.items import Item, Tuple


@dataclass(frozen=True)
class _Z:
    """A complex number of two terms."""

    x: Term
    y: Term

    def __add__(self, other: _Z) -> _Z:
        return _Z(self.x + other.x, self.y + other.y)

    def __neg__(self) -> _Z:
        return _Z(-self.x, -self.y)

    def __mul__(self, other: _Z) -> _Z:
        return _Z(self.x * other.x - self.y * other.y, self.x * other.y + self.y * other.x)

    def like(self, number: complex) -> _Z:
        return _Z(self.x.like(number.real), self.x.like(number.imag))

    @property
    def inverse(self) -> _Z:
        scale = 1 / self.x.apply("hypot", self.y)
        return _Z(self.x * scale * scale, -self.y * scale * scale)

    @property
    def log(self) -> _Z:
        return _Z(self.x.apply("hypot", self.y).apply("log"), self.y.apply("atan2", self.x))

    def wave(self, first: str, second: str) -> _Z:
        return _Z(self.x.apply(first) * self.y.apply("cos"), self.x.apply(second) * self.y.apply("sin"))

    @property
    def cosh(self) -> _Z:
        return self.wave("cosh", "sinh")

    @property
    def sinh(self) -> _Z:
        return self.wave("sinh", "cosh")

    @property
    def cos(self) -> _Z:
        return _Z(-self.y, self.x).cosh

    @property
    def sin(self) -> _Z:
        turned = _Z(-self.y, self.x).sinh
        return _Z(turned.y, -turned.x)


def _of_power(w: _Z, base: _Z, exponent: _Z) -> list[_Z]:
    is_zero = base.x.equals(0) & base.y.equals(0)
    once, twice = ((exponent.x.equals(k) & exponent.y.equals(0)).cast(w.x.type) for k in (1, 2))
    at_zero = _Z(once + twice * 2 * base.x, twice * 2 * base.y)  # which has the right derivative too
    by_base, by_exponent = w * exponent * base.inverse, w * base.log
    return [
        _Z(is_zero.choose(at_zero.x, by_base.x), is_zero.choose(at_zero.y, by_base.y)),
        _Z(is_zero.choose(0, by_exponent.x), is_zero.choose(0, by_exponent.y)),
    ]


# The factor for each argument, given the result and the arguments.
_FACTORS: dict[str, Callable[..., list[_Z]]] = {
    "sqrt": lambda w, z: [(w + w).inverse],
    "exp": lambda w, z: [w],
    "log": lambda w, z: [z.inverse],
    "log10": lambda w, z: [z.inverse * z.like(1 / math.log(10))],
    "log_to_base": lambda w, z, base: [(z * base.log).inverse, -w * (base * base.log).inverse],
    "power": _of_power,
    "sin": lambda w, z: [z.cos],
    "cos": lambda w, z: [-z.sin],
    "tan": lambda w, z: [w.like(1) + w * w],
    "sinh": lambda w, z: [z.cosh],
    "cosh": lambda w, z: [z.sinh],
    "tanh": lambda w, z: [w.like(1) + -(w * w)],
    "asin": lambda w, z: [w.cos.inverse],
    "acos": lambda w, z: [-w.sin.inverse],
    "atan": lambda w, z: [(z.like(1) + z * z).inverse],
    "asinh": lambda w, z: [w.cosh.inverse],
    "acosh": lambda w, z: [w.sinh.inverse],
    "atanh": lambda w, z: [(z.like(1) + -(z * z)).inverse],
}


def expanded(build: KernelBuilder, formula: Callable[..., object], *arguments: Item) -> Item:
    """Apply one of `complex_formulas`, with its derivative."""
    result, name = build.expand(formula, *arguments), formula.__name__
    if name != "rect" and name not in _FACTORS:
        return result
    rule = _of_rect if name == "rect" else partial(_analytic, _FACTORS[name])
    return result.rebuilt(iter(ruled(build, result.leaves(), Tuple(arguments).leaves(), rule)))


def _paired(parts: Sequence[Term]) -> list[_Z]:
    return list(map(_Z, parts[::2], parts[1::2]))


def _analytic(
    factors: Callable[..., list[_Z]], outputs: list[Term], inputs: list[Term], slopes: list[Term]
) -> list[Term]:
    total = reduce(operator.add, map(operator.mul, _paired(slopes), factors(*_paired(outputs + inputs))))
    return [total.x, total.y]


def _of_rect(outputs: list[Term], inputs: list[Term], slopes: list[Term]) -> list[Term]:
    (x, y), (_, angle), (outwards, around) = outputs, inputs, slopes
    return [outwards * angle.apply("cos") - around * y, outwards * angle.apply("sin") + around * x]
