"""Numba's argument extensions: objects whose `prepare_args` may replace each argument of a launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lanewise._runtime.launch.arguments import adopted, is_plain_tuple, with_items
from lanewise._types.base import Type, declared_type
from lanewise._types.numba import from_numba
from lanewise._types.scalars import ComplexType, ScalarType
from lanewise._types.typeof import typeof
from lanewise.errors import TypingError


def prepared(
    arguments: Sequence[Any],
    extensions: Sequence[Any],
    stream: object,
    afterwards: list[Callable[[], object]],
) -> tuple[Any, ...]:
    """Pass each argument through the extensions, from the last to the first. They may add to `afterwards`."""

    def prepare(value: Any) -> Any:
        type = own = _type_of(value)
        for extension in reversed(extensions):
            type, value = extension.prepare_args(type, value, stream=stream, retr=afterwards)
        if is_plain_tuple(value):
            return with_items(value, map(prepare, value))
        if type is not own and isinstance(value, int | float | complex):
            wanted = declared_type(type) or from_numba(type)
            return wanted.dtype.type(value) if isinstance(wanted, ScalarType | ComplexType) else value
        return value

    return tuple(map(prepare, arguments) if extensions else arguments)


def _type_of(value: object) -> Type | None:
    try:
        return typeof(adopted(value))
    except TypingError:  # an extension is expected to replace it
        return None
