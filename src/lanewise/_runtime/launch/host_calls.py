"""Calling a device function that has signatures from the host, where its body runs as plain Python."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from lanewise._annotations import parameters_of
from lanewise._frontend.function import SourceFunction, declaration_of
from lanewise._frontend.translate.arguments import no_signature
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant
from lanewise._language.constants import item_of
from lanewise._language.optionals import plain
from lanewise._language.registry import convert
from lanewise._runtime.launch.arguments import adopted
from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import MatrixType, TupleType, VectorType, none
from lanewise._types.ranking import held, ranked
from lanewise._types.scalars import ComplexType, ScalarType, TimeType, int64, uint64
from lanewise._types.structs import StructType
from lanewise._types.typeof import typeof
from lanewise._values import bridge
from lanewise.errors import TypingError


def call_on_host(function: SourceFunction, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Convert the arguments and the result, as a call from a kernel does."""
    bound = parameters_of(function.py_func, follow_wrapped=False).bind(*arguments, **keywords)
    bound.apply_defaults()
    values, signatures = tuple(bound.arguments.values()), declaration_of(function).signatures
    given = tuple(typeof(adopted(value)) for value in values)
    for place in ranked(given, [signature.args for signature in signatures]):
        with suppress(TypingError):
            converted = _converted(values, TupleType(signatures[place].args))
            break
    else:
        raise no_signature(function.py_func.__name__, given, signatures)
    bound.arguments.update(zip(list(bound.arguments), converted, strict=True))
    result, declared = function.py_func(*bound.args, **bound.kwargs), signatures[place].return_type
    return result if declared is None or declared == none else _converted(result, declared)


def _converted(value: Any, type: Type) -> Any:
    if isinstance(type, ScalarType | ComplexType):
        return _number(value, type)
    if isinstance(type, VectorType | MatrixType | TimeType):
        return bridge.run(convert, value, type)
    if isinstance(type, TupleType) and isinstance(value, tuple) and len(value) == len(type.items):
        return tuple.__new__(type.named or tuple, map(_converted, value, type.items))
    if isinstance(type, StructType) and value.__class__ is type.cls:
        return value
    given = held(typeof(adopted(value)))
    if isinstance(given, ArrayType) and isinstance(type, ArrayType):
        fits = (given.dtype, given.ndim) == (type.dtype, type.ndim)
    else:
        fits = given == type
    if not fits:
        raise TypingError(f"cannot convert `{given}` to `{type}`")
    return value


def _number(value: Any, type: ScalarType | ComplexType) -> Any:
    """Return a Python number, since NumPy's narrow integers overflow where those of a kernel do not."""
    if isinstance(value, int) and not int64.minval <= value <= uint64.maxval:
        value = type(value) if isinstance(type, ScalarType) and type.is_integer else float(value)
    build = Builder()
    leaves = convert(build, plain(build, item_of(build, value)), type).leaves()
    parts = [leaf.value for leaf in leaves if isinstance(leaf, Constant)]
    return complex(*parts) if isinstance(type, ComplexType) else parts[0]
