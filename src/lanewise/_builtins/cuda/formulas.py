"""Declares the functions of NVIDIA's libraries, each of which converts its arguments to fixed types."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value, Values
from lanewise._language.builder import unfused
from lanewise._language.intrinsic import Intrinsic
from lanewise._language.items import Item, Scalar, Tuple
from lanewise._language.registry import DECLINED, rule
from lanewise._types.scalars import INTEGERS, bfloat16, boolean, float32, float64

Formula: TypeAlias = Callable[..., Value | Values]  # of a builder and the converted arguments

TYPES = {
    "?": boolean,
    "E": bfloat16,
    "f": float32,
    "d": float64,
    **dict(zip("bhilBHIL", INTEGERS, strict=True)),
}
TO_WHOLE = {"rn": "rint", "rz": "trunc", "ru": "ceil", "rd": "floor"}  # the primitive for each rounding mode


def declared(name: str, signature: str, formula: Formula) -> Intrinsic:
    """Return `cuda.<name>`. In a signature such as "di>d" each letter is a type: arguments, then results."""
    parameters, results = ([TYPES[letter] for letter in side] for side in signature.split(">"))

    def apply(build: Builder, *arguments: Item) -> Item:
        if len(arguments) != len(parameters) or not all(isinstance(item, Scalar) for item in arguments):
            return DECLINED
        with unfused(build):
            found = formula(build, *map(build.cast, Tuple(arguments).leaves(), parameters))
        items = tuple(map(Scalar, map(build.cast, found if isinstance(found, tuple) else [found], results)))
        return Tuple(items) if len(items) > 1 else items[0]

    types = f"({', '.join(map(str, parameters))}) -> {', '.join(map(str, results))}"
    key = Intrinsic(name, f"CUDA's `{name.partition('.')[2]}`: {types}.")
    rule(key)(apply)
    return key


def primitive(name: str) -> Formula:
    return lambda build, *values: build.op(name, *values)
