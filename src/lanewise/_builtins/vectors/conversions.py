"""`vec.saturate` and `vec.bitcast`: the conversions that calling a type does not make."""

from __future__ import annotations

from functools import reduce

from lanewise._builtins.numbers.conversions import dtype_argument
from lanewise._builtins.vectors.arithmetic import extreme
from lanewise._builtins.vectors.construction import shaped_type
from lanewise._builtins.vectors.operands import resizing_hint
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import FLOAT_FORMATS, constant
from lanewise._ir.nodes import Value, Values
from lanewise._language.items import Item, Matrix, Scalar, Static, Vector
from lanewise._types.compounds import QuaternionType, VectorType
from lanewise._types.scalars import ScalarType, boolean, integer_type
from lanewise.errors import TypingError


def saturate(build: Builder, v: Item, to_type: Item) -> Item:
    if isinstance(v, Matrix):
        named = shaped_type(to_type)
        if named and named.shape != v.type.shape:
            raise TypingError(f"`vec.saturate` cannot turn `{v.type}` into `{named}`")
        components = saturate(build, Vector(v.components), Static(named.base) if named else to_type)
        return v.rebuilt(iter(components.leaves()))
    target, base = _target("vec.saturate", v, to_type)
    if isinstance(target, VectorType) and target.length != len(v.leaves()):
        hint = (
            resizing_hint(v.type, target) if isinstance(v, Vector) else f"write `{target}.splat(...)` of it"
        )
        raise TypingError(f"`vec.saturate` cannot turn `{v.type}` into `{target}`", hint=hint)
    values = tuple(saturated(build, value, base) for value in v.leaves())
    return Vector(values) if isinstance(v, Vector) or isinstance(target, VectorType) else Scalar(*values)


def bitcast(build: Builder, v: Item, to_type: Item) -> Item:
    target, base = _target("vec.bitcast", v, to_type)
    values = v.leaves()
    size = len(values) * values[0].type.itemsize
    if size != target.itemsize:
        raise TypingError(
            f"`vec.bitcast` cannot turn `{v.type}` into `{target}`",
            label=f"{size} bytes against {target.itemsize}",
            hint=f"name a type of the same size; to convert the values instead, write `{target}(v)`",
        )
    words = tuple(build.bitcast(value, integer_type(value.type.bitwidth, signed=False)) for value in values)
    regrouped = _regrouped(build, words, integer_type(base.bitwidth, signed=False))
    results = tuple(build.bitcast(word, base) for word in regrouped)
    return Vector(results) if isinstance(target, VectorType) else Scalar(*results)


def _target(name: str, v: Item, to_type: Item) -> tuple[VectorType | ScalarType, ScalarType]:
    """Check both arguments, and return the target with its base."""
    if not isinstance(v, Scalar | Vector):
        raise TypingError(f"`{name}` takes a vector or a real scalar, not `{v.type}`")
    target = dtype_argument(to_type) if isinstance(to_type, Static) else None
    if not isinstance(target, VectorType | ScalarType) or isinstance(target, QuaternionType):
        raise TypingError(f"`{name}` takes a vector or scalar type second, as in `{name}(v, uint8x4)`")
    base = target.base if isinstance(target, VectorType) else target
    if boolean in (base, v.leaves()[0].type):
        raise TypingError(f"`{name}` takes numbers, not masks or bools", hint=f"write `{target}(v)`")
    return target, base


def saturated(build: Builder, value: Value, base: ScalarType) -> Value:
    source = value.type
    if base.is_float:  # rounding first is safe, as only what overflowed is then out of range
        precision, _, greatest = FLOAT_FORMATS[base]
        largest = (2 - 2.0 ** (1 - precision)) * 2.0**greatest
        value = extreme("min", build, build.cast(value, base), constant(base, largest))
        return extreme("max", build, value, constant(base, -largest))
    if source.is_float:
        return build.cast(build.op("rint", value), base)  # the primitive saturates, and NaN gives 0
    if base.minval > source.minval:
        value = build.op("max", value, base.minval)
    if base.maxval < source.maxval:
        value = build.op("min", value, base.maxval)
    return build.cast(value, base)


def _regrouped(build: Builder, words: Values, unit: ScalarType) -> Values:
    """Split or join unsigned integers as little-endian memory would."""
    width = words[0].type.bitwidth
    if unit.bitwidth == width:
        return words
    if unit.bitwidth < width:
        shifts = range(0, width, unit.bitwidth)
        return tuple(build.cast(build.op("shr", word, shift), unit) for word in words for shift in shifts)

    def prepend(high: Value, low: Value) -> Value:
        return build.op("or", build.op("shl", high, width), low)

    count, wide = unit.bitwidth // width, [build.cast(word, unit) for word in words]
    return tuple(
        reduce(prepend, reversed(wide[start : start + count])) for start in range(0, len(wide), count)
    )
