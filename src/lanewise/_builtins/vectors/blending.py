"""The functions of `lanewise.vec` that work component by component, and so take scalars too."""

from __future__ import annotations

from functools import partial

from lanewise._builtins.vectors import arithmetic
from lanewise._builtins.vectors.arithmetic import Compute, compare, primitive
from lanewise._builtins.vectors.componentwise import Componentwise, floats, numbers
from lanewise._builtins.vectors.exact import CLAMP
from lanewise._builtins.vectors.operands import SHAPED, Operands, as_float, at_least_float32, cast_all
from lanewise._builtins.vectors.rows import read_block
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._language.items import Array, Item, Matrix, Scalar, Vector
from lanewise._types.scalars import boolean, float64
from lanewise.errors import TypingError


def lerp(build: Builder, a: Item, b: Item, t: Item) -> Item:
    return _formula("vec.lerp", _lerp, build, a, b, t)


def clamp(build: Builder, x: Item, low: Item, high: Item) -> Item:
    return Componentwise("vec.clamp", 3, numbers, CLAMP)(build, x, low, high)


def smoothstep(build: Builder, low: Item, high: Item, x: Item) -> Item:
    return _formula("vec.smoothstep", _smoothstep, build, low, high, x)


def step(build: Builder, edge: Item, x: Item) -> Item:
    return Componentwise("vec.step", 2, _steps, _step)(build, edge, x)


def fract(build: Builder, x: Item) -> Item:
    return Componentwise("vec.fract", 1, floats, _fract)(build, x)


def fma(build: Builder, a: Item, b: Item, c: Item) -> Item:
    return Componentwise("vec.fma", 3, partial(floats, wider=float64), primitive("fma"))(build, a, b, c)


def select(build: Builder, mask: Item, if_true: Item, if_false: Item) -> Item:
    choices = [if_true, if_false]
    model = next((choice for choice in choices if isinstance(choice, SHAPED)), None)
    if isinstance(mask, Array) and model is not None:
        mask = model.rebuilt(iter(read_block(build, mask, model.type.shape)))
    if not isinstance(mask, Scalar | Vector | Matrix) or mask.leaves()[0].type is not boolean:
        raise TypingError(
            f"`vec.select` takes a mask or a bool first, not `{mask.type}`",
            hint="write `vec.select(mask, if_true, if_false)`; a comparison such as `v > 0` gives a mask",
        )
    operands = Operands(build, "vec.select", [mask, *choices])
    conditions, *_ = operands.values
    del operands.parts[0]  # the mask shapes the result, but has no say in its base
    left, right = operands.converted(operands.common_base())
    return operands.packed(map(partial(build.op, "select"), conditions, left, right))


def _formula(name: str, compute: Compute, build: Builder, *items: Item) -> Item:
    def rounded_once(build: Builder, *values: Value) -> Value:
        base = values[0].type
        return build.cast(compute(build, *cast_all(build, values, at_least_float32(base))), base)

    return Componentwise(name, len(items), floats, rounded_once)(build, *items)


def _lerp(build: Builder, a: Value, b: Value, t: Value) -> Value:
    """This form gives `a` and `b` exactly at the ends, and `b - a` cannot overflow in it."""
    return build.op("add", build.op("mul", a, build.op("sub", 1, t)), build.op("mul", b, t))


def _smoothstep(build: Builder, low: Value, high: Value, x: Value) -> Value:
    op = build.op
    t = op("div", op("sub", x, low), op("sub", high, low))
    t = arithmetic.clamp(build, t, constant(t.type, 0), constant(t.type, 1))
    return op("mul", op("mul", t, t), op("sub", 3, op("mul", t, 2)))


def _steps(compute: Compute, operands: Operands) -> Values:
    """Integers are compared as they are, since float64 cannot tell large neighbours apart."""
    base = operands.number_base()
    columns = operands.working(base) if base.is_float else operands.values
    return cast_all(operands.build, map(partial(compute, operands.build), *columns), as_float(base))


def _step(build: Builder, edge: Value, x: Value) -> Value:
    return build.op("not", compare("lt", build, x, edge))


def _fract(build: Builder, x: Value) -> Value:
    return build.op("sub", x, build.op("floor", x))
