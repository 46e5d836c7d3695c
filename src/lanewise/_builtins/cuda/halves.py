"""`cuda.fp16`: arithmetic that stays in float16."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from lanewise._builtins.numbers.comparisons import compare
from lanewise._builtins.numbers.real_math import apply_float
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._ir.primitives import PRIMITIVES
from lanewise._language.intrinsic import Intrinsic, Namespace
from lanewise._language.items import Item, Scalar
from lanewise._language.registry import DECLINED, rule
from lanewise._types.scalars import float16, float32

_PRIMITIVES = (
    "add sub mul div fma neg abs min max sqrt floor ceil rint trunc sin cos tanh exp exp2 log log2 log10"
)


def _declare(name: str, arity: int, function: Callable[..., Value]) -> Intrinsic:
    def apply(build: Builder, *operands: Item) -> Item:
        if len(operands) != arity or not all(isinstance(operand, Scalar) for operand in operands):
            return DECLINED
        return Scalar(function(build, *(build.cast(operand.leaves()[0], float16) for operand in operands)))

    key = Intrinsic(f"fp16.h{name}", f"Return `{name}` of arguments that are first converted to float16.")
    rule(key)(apply)
    return key


def _primitive(name: str, build: Builder, *operands: Value) -> Value:
    return apply_float(build, name, *operands)


def _relation(name: str, build: Builder, left: Value, right: Value) -> Value:
    return compare(getattr(operator, name), build, Scalar(left), Scalar(right)).value


def _in_float32(function: Callable[[Builder, Value], Value], build: Builder, operand: Value) -> Value:
    return build.cast(function(build, build.cast(operand, float32)), float16)


fp16 = Namespace(
    "fp16",
    "Arithmetic in float16.",
    *(_declare(name, PRIMITIVES[name].arity, partial(_primitive, name)) for name in _PRIMITIVES.split()),
    *(_declare(name, 2, partial(_relation, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")),
    _declare("tanh_approx", 1, partial(_primitive, "tanh")),
    _declare("rcp", 1, lambda build, x: build.op("div", 1, x)),
    _declare("rsqrt", 1, partial(_in_float32, lambda build, x: build.op("div", 1, build.op("sqrt", x)))),
    _declare("exp10", 1, partial(_in_float32, lambda build, x: build.op("pow", 10, x))),
)
