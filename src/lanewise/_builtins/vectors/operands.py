"""How the operands of a component-wise operation agree on one shape and one base."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from lanewise._builtins.vectors.rows import read_block
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import FLOAT_FORMATS, convert
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.items import Array, Item, Matrix, Quaternion, Scalar, Tuple, Vector
from lanewise._language.promotion import is_half, join_scalars
from lanewise._types.compounds import VectorType, with_shape
from lanewise._types.scalars import (
    ScalarType,
    boolean,
    float32,
    float64,
    int32,
    int64,
    uint64,
)
from lanewise.errors import TypingError

Shaped: TypeAlias = Vector | Matrix
SHAPED = (Vector, Matrix)
OPERAND = (Vector, Matrix, Scalar, Tuple, Array)

# The operands that each function takes if there is a quaternion ("q") among them. "s" is a scalar.
_QUATERNION_FORMS = {
    **dict.fromkeys(("+", "-"), ("q", "qq")),
    "*": ("qs", "sq"),
    "/": ("qs",),
    **dict.fromkeys(("np.isnan", "np.isinf", "np.isfinite"), ("q",)),
    **dict.fromkeys(("vec.length", "vec.length_squared", "vec.normalize"), ("q",)),
    **dict.fromkeys(("vec.dot", "vec.distance"), ("qq",)),
    "vec.lerp": ("qqs",),
    "vec.select": ("sqq",),
}


class NumpyScalar(Scalar):
    """A NumPy scalar on the host. It is a constant, but is typed as data is, and not as a literal."""


def literal_value(scalar: Scalar) -> int | float | None:
    """Return the number that `scalar` is, if it is what a Python `int` or `float` compiles to."""
    value = scalar.value
    if (
        isinstance(value, Constant)
        and value.type in (int64, uint64, float64)
        and not isinstance(scalar, NumpyScalar)
    ):
        return value.value
    return None


def fits(scalar: Scalar, base: ScalarType) -> bool:
    """Return false only for an integer literal beyond the range of `base`."""
    number = literal_value(scalar)
    if not isinstance(number, int):
        return True
    return math.isfinite(convert(number, base)) if base.is_float else base.minval <= number <= base.maxval


def outgrows(value: Value, base: ScalarType) -> bool:
    """Say whether `value` is an integer that `base` may not hold exactly, where that is a 16-bit float."""
    if not (value.type.is_integer and is_half(base)):
        return False
    if isinstance(value, Constant):
        return convert(value.value, base) != value.value
    return bool(value.type.maxval > 2 ** FLOAT_FORMATS[base][0])


def as_float(base: ScalarType) -> ScalarType:
    return base if base.is_float else float64


def at_least_float32(base: ScalarType) -> ScalarType:
    """Return the type in which a formula of several steps is worked out for a float `base`."""
    return float32 if base.bitwidth == 16 else base


def cast_all(build: Builder, values: Iterable[Value], base: ScalarType) -> Values:
    return tuple(build.cast(value, base) for value in values)


def resizing_hint(first: VectorType, second: VectorType) -> str:
    """Say how to make two lengths agree."""
    short, long = sorted((first, second), key=lambda type: type.length)
    shorten = (
        f"v.{'xyzw'[: short.length]}" if long.length <= 4 and short.length > 1 else f"v[:{short.length}]"
    )
    hint = f"to shorten the `{long}`, write `{shorten}`"
    if long.length <= 4:
        padding = ", 0" * (long.length - short.length)
        hint += f"; to lengthen the `{short}`, `{VectorType(short.base, long.length)}(v{padding})`"
    return hint


def _suits_quaternions(name: str, items: Sequence[Item]) -> bool:
    """Say whether a function of components means something for operands that include a quaternion."""
    kinds = "".join(
        "q" if isinstance(i, Quaternion) else "s" if isinstance(i, Scalar) else "v" for i in items
    )
    return name in ("==", "!=") or kinds in _QUATERNION_FORMS.get(name, ())


class Operands:
    """The operands of the operator or function `name`, brought to one shape.

    Vectors, matrices and array rows have a base of their own. Scalars, alone or in a tuple, are loose: they
    take the base of the others.
    """

    def __init__(self, build: Builder, name: str, items: Sequence[Item]) -> None:
        self.build, self.name, self.items = build, name, items
        self.model = next((item for item in items if isinstance(item, SHAPED)), None)
        if any(isinstance(item, Quaternion) for item in items) and not _suits_quaternions(name, items):
            raise self.error(
                "that is no operation on quaternions",
                "`q * r` composes, `q @ v` turns a vector and `vec.inverse(q)` undoes; to work on the "
                "components, make a vector of them, as in `float32x4(q)`",
            )
        self.parts = [self._part(item) for item in items]

    def error(self, label: str = "", hint: str = "") -> TypingError:
        *others, last = (f"`{item.type}`" for item in self.items)
        given = f"{', '.join(others)} and {last}" if others else last
        return TypingError(f"cannot apply `{self.name}` to {given}", label=label, hint=hint)

    @property
    def bases(self) -> list[ScalarType]:
        return [part.type.base for part in self.parts if isinstance(part, SHAPED)]

    @property
    def loose(self) -> list[Scalar]:
        return [scalar for part in self.parts if isinstance(part, tuple) for scalar in part]

    @property
    def values(self) -> list[Values]:
        """The components of each operand, as they came."""
        return [
            tuple(scalar.value for scalar in part) if isinstance(part, tuple) else part.components
            for part in self.parts
        ]

    def common_base(self) -> ScalarType:
        bases, loose = self.bases, self.loose
        if int64 in bases and uint64 in bases:
            raise self.error("no integer type holds both", "convert one of them to the type of the other")
        if not bases:  # among scalars alone, only the literals give way
            bases = [scalar.type for scalar in loose if literal_value(scalar) is None]
            if not bases or not all(fits(scalar, reduce(join_scalars, bases)) for scalar in loose):
                bases = [scalar.type for scalar in loose]
        base = reduce(join_scalars, bases)
        floats = [scalar.type for scalar in loose if scalar.type.is_float]
        return base if base.is_float or not floats else reduce(join_scalars, floats)

    def number_base(self) -> ScalarType:
        """Return the common base for arithmetic, which masks do not have."""
        if boolean in self.bases:
            assert self.model is not None
            counter = with_shape(int32, self.model.type.shape)
            raise self.error(
                "a mask has no arithmetic",
                f"use `& | ^ ~` or `vec.select(mask, a, b)`, or make it numbers with `{counter}(mask)`",
            )
        base = self.common_base()
        return int64 if base is boolean else base

    def converted(self, base: ScalarType) -> list[Values]:
        """Return the components of each operand, as `base`."""
        self.require_fit(base)
        return [cast_all(self.build, values, base) for values in self.values]

    def working(self, base: ScalarType, wider: ScalarType = float32) -> list[Values]:
        """Return the components of each operand as `base`, or as `wider` if a scalar `outgrows` that."""
        kept = [scalar.value for scalar in self.loose if outgrows(scalar.value, base)]
        if not kept:
            return [cast_all(self.build, values, base) for values in self.values]
        cast = self.build.cast
        return [
            tuple(cast(value if value in kept else cast(value, base), wider) for value in values)
            for values in self.values
        ]

    def require_fit(self, base: ScalarType) -> None:
        for scalar in self.loose:
            if not fits(scalar, base):
                raise self.misfit(scalar, base)

    def misfit(self, scalar: Scalar, base: ScalarType) -> TypingError:
        span = "" if base.is_float else f", which holds {base.minval} to {base.maxval}"
        return TypingError(
            f"{literal_value(scalar)} does not fit `{base}`{span}",
            label=f"the result of `{self.name}` has the vector's base",
            hint=f"convert the vector to a wider type first, as in `{self._wider(base)}(v)`",
        )

    def packed(self, values: Iterable[Value]) -> Item:
        """Return the result that has these components and the operands' shape."""
        components = tuple(values)
        if self.model is None:
            return Scalar(*components)
        if components[0].type is boolean and isinstance(self.model, Quaternion):
            return Vector(components)
        return self.model.rebuilt(iter(components))

    def _wider(self, base: ScalarType) -> str:
        length = "".join(f"x{side}" for side in self.model.type.shape) if self.model else ""
        return ("int64" if base.bitwidth < 64 and not base.is_float else "float64") + length

    def _part(self, item: Item) -> Shaped | tuple[Scalar, ...]:
        model = self.model
        if isinstance(item, Scalar):
            return (item,) * (len(model.components) if model else 1)
        if model is None:
            hint = (
                "make it a vector first, as in `float32x3(a[i])`" if isinstance(item, Array | Tuple) else ""
            )
            raise self.error(hint=hint)
        if isinstance(item, Array):
            return model.rebuilt(iter(read_block(self.build, item, model.type.shape)))
        if isinstance(item, SHAPED):
            self._check_shapes(model, item)
            return item
        if isinstance(item, Tuple) and isinstance(model, Vector):
            scalars = tuple(part for part in item.items if isinstance(part, Scalar))
            if len(item.items) != len(model.components):
                raise self.error(f"{len(model.components)} components against {len(item.items)}")
            if len(scalars) == len(item.items):
                return scalars
        raise self.error()

    def _check_shapes(self, first: Shaped, second: Shaped) -> None:
        if first.type.shape == second.type.shape:
            return
        if isinstance(first, Vector) and isinstance(second, Vector):
            label = f"{first.type.length} components against {second.type.length}"
            raise self.error(label, resizing_hint(first.type, second.type))
        raise self.error(
            "the shapes differ", "`@` is the matrix product; the rest work component by component"
        )
