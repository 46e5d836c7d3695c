"""Building vectors and matrices: calling a type, `.splat`, `.identity`, and converting for a store."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from types import MethodType

from lanewise._builtins.numbers.conversions import named_type
from lanewise._builtins.vectors.operands import OPERAND, SHAPED, Shaped, resizing_hint
from lanewise._builtins.vectors.rows import read_block
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._language.casts import cast
from lanewise._language.items import Array, Item, Matrix, Quaternion, Scalar, Static, Tuple, Vector, shaped
from lanewise._language.registry import DECLINED, Method, call, convert, rule, try_call
from lanewise._types.compounds import MatrixType, QuaternionType, VectorType
from lanewise._types.scalars import ScalarType
from lanewise.errors import TypingError


def shaped_type(item: Item) -> VectorType | MatrixType | None:
    """Return the vector or matrix type that `item` names."""
    named = named_type(item.value) if isinstance(item, Static) else None
    return named if isinstance(named, VectorType | MatrixType) else None


def assemble(build: Builder, type: VectorType | MatrixType, values: Iterable[Value]) -> Shaped:
    """Return a value of `type`, with each component cast as the scalar type casts it."""
    return shaped(type, tuple(cast(build, value, type.base) for value in values))


def construct(build: Builder, type: VectorType | MatrixType, arguments: Sequence[Item]) -> Shaped:
    if isinstance(type, VectorType):
        return assemble(build, type, _vector_components(build, type, arguments))
    return assemble(build, type, _matrix_components(build, type, arguments))


def splat(build: Builder, owner: Static, value: Item) -> Item:
    type = shaped_type(owner)
    assert type is not None
    if not isinstance(value, Scalar):
        raise TypingError(f"`{type}.splat` takes one real scalar, not `{value.type}`")
    return _filled(build, type, value)


def identity(build: Builder, owner: Static) -> Item:
    type = shaped_type(owner)
    if isinstance(type, QuaternionType):
        return Quaternion(tuple(constant(type.base, component) for component in (0, 0, 0, 1)))
    if not isinstance(type, MatrixType):
        raise TypingError(f"`{type}` has no `identity`", hint=f"for all ones, write `{type}.splat(1)`")
    places = [(row, column) for row in range(type.rows) for column in range(type.columns)]
    return Matrix(tuple(constant(type.base, row == column) for row, column in places), type.columns)


_FACTORIES = {factory.__name__: rule(factory, Static)(factory) for factory in (splat, identity)}


@rule(operator.call, Static)
def _call_type(build: Builder, callee: Static, /, *arguments: Item, **keywords: Item) -> Item:
    type = shaped_type(callee)
    if type is None:
        return DECLINED
    if keywords:
        raise TypingError(
            f"`{type}` takes no keywords",
            hint="give the components in order; `v.replace(x=...)` changes some of them",
        )
    return construct(build, type, arguments)


@rule(operator.call, Static)
def _call_bound_factory(build: Builder, callee: Static, /, *arguments: Item, **keywords: Item) -> Item:
    """Serve a `float32x3.splat` that Python looked up, such as one held in a global."""
    method = callee.value
    if not isinstance(method, MethodType) or not shaped_type(Static(method.__self__)):
        return DECLINED
    factory = try_call(build, getattr, Static(method.__self__), Static(method.__name__))
    if not isinstance(factory, Method):
        return DECLINED
    return call(build, factory.key, factory.owner, *arguments, **keywords)


@rule(getattr, Static, Static)
def _factory(build: Builder, owner: Static, name: Static) -> Item:
    if name.value in _FACTORIES and shaped_type(owner):
        return Method(_FACTORIES[str(name.value)], owner)
    return DECLINED


@rule(convert, OPERAND, Static)
def _convert(build: Builder, item: Item, target: Static) -> Item:
    type = shaped_type(target)
    if type is None:
        if isinstance(item, SHAPED) and isinstance(target.value, ScalarType):
            raise TypingError(
                f"cannot convert `{item.type}` to `{target.value}`",
                hint="take one component, as in `v[0]`, or store into an array of vectors or a row",
            )
        return DECLINED
    if isinstance(item, Scalar):  # as NumPy fills an element
        return _filled(build, type, item)
    if isinstance(item, SHAPED) and item.type.shape != type.shape:
        hint = (
            resizing_hint(item.type, type)
            if isinstance(item, Vector) and isinstance(type, VectorType)
            else ""
        )
        raise TypingError(f"cannot convert `{item.type}` to `{type}`", hint=hint)
    return construct(build, type, [item])


def _filled(build: Builder, type: VectorType | MatrixType, value: Scalar) -> Shaped:
    return assemble(build, type, [cast(build, value.value, type.base)] * math.prod(type.shape))


def _vector_components(build: Builder, type: VectorType, arguments: Sequence[Item]) -> Values:
    """Flatten the arguments. An array row supplies the components that the others leave."""
    rows = [argument for argument in arguments if isinstance(argument, Array)]
    known = sum(len(_flattened(type, argument)) for argument in arguments if not isinstance(argument, Array))
    if len(rows) > 1:
        raise TypingError(
            f"`{type}` cannot tell the lengths of {len(rows)} arrays",
            hint="make each one a vector first, as in `float32x2(a[i])`",
        )
    if known >= type.length if rows else known != type.length:
        raise _miscount(type, type.length, known + len(rows), arguments)
    values: list[Value] = []
    for argument in arguments:
        is_row = isinstance(argument, Array)
        values += read_block(build, rows[0], (type.length - known,)) if is_row else _flattened(type, argument)
    return tuple(values)


def _flattened(type: VectorType | MatrixType, item: Item) -> Values:
    if isinstance(item, Tuple):
        return tuple(value for part in item.items for value in _flattened(type, part))
    if not isinstance(item, Scalar | Vector):
        raise TypingError(f"`{type}` is built from real scalars and vectors, not from `{item.type}`")
    return item.leaves()


def _matrix_components(build: Builder, type: MatrixType, arguments: Sequence[Item]) -> Values:
    match arguments:
        case [Array() as array]:
            return read_block(build, array, type.shape)
        case [Matrix() as matrix]:
            if matrix.type.shape != type.shape:
                raise TypingError(f"cannot convert `{matrix.type}` to `{type}`", hint=_by_rows(type))
            return matrix.components
        case [Tuple(items=parts)]:
            return _matrix_components(build, type, parts)
    if all(isinstance(argument, Scalar) for argument in arguments):
        if len(arguments) != type.rows * type.columns:
            raise _miscount(type, type.rows * type.columns, len(arguments), arguments)
        return _flattened(type, Tuple(tuple(arguments)))
    if len(arguments) != type.rows:
        raise TypingError(f"`{type}` takes {type.rows} rows, but got {len(arguments)}", hint=_by_rows(type))
    return tuple(value for row in arguments for value in _vector_components(build, type.row, [row]))


def _by_rows(type: MatrixType) -> str:
    return (
        f"give {type.rows} rows of type `{type.row}`, all {type.rows * type.columns} scalars, or a 2-D array"
    )


def _miscount(
    type: VectorType | MatrixType, needed: int, given: int, arguments: Sequence[Item]
) -> TypingError:
    hint = ""
    if isinstance(type, MatrixType):
        hint = f"write `{type}.identity()` or `{type}.splat(0)`" if given <= 1 else _by_rows(type)
    elif isinstance(type, QuaternionType):
        hint = f"give `x, y, z, w`, or write `{type}.identity()` or `{type}.from_axis_angle(axis, angle)`"
    elif given <= 1:
        hint = f"to make every component the same, write `{type}.splat({'x' if given else 0})`"
    elif len(arguments) == 1 and isinstance(arguments[0], Vector):
        hint = resizing_hint(arguments[0].type, type)
    counts = [str(1 if isinstance(part, Array) else len(part.leaves())) for part in arguments]
    return TypingError(
        f"`{type}` takes {needed} component{'s' * (needed > 1)}, but got {given}",
        label=" + ".join(counts) if 1 < len(counts) < given else "",
        hint=hint,
    )
