"""The text of a `Print`, and the exception of a failed `Check`, as every device reports them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from lanewise._ir import nodes as ir
from lanewise._ir.evaluate import from_bits
from lanewise._ir.nodes import Number
from lanewise._types.scalars import ScalarType


def numbers(text: ir.Text, words: Sequence[int]) -> list[Number]:
    """Return the values of a text, from the words in which a device has sent their bits."""
    return [from_bits(word, value.type) for value, word in zip(text.values, words, strict=True)]


def formatted(text: ir.Text, values: Sequence[Number]) -> str:
    """Return `text` with a number in the place of each of its values."""
    parts = [text.pieces[0]]
    for value, number, piece in zip(text.values, values, text.pieces[1:], strict=True):
        parts += _scalar(value.type, number), piece
    return "".join(parts)


def failure(
    check: ir.Check, values: Sequence[Number], block: Sequence[int], thread: Sequence[int]
) -> BaseException:
    """Return the exception for a check that failed in one thread. `values` are those of its message."""
    place = f"  in block {tuple(block)}, thread {tuple(thread)}"
    if check.span is not None:
        place = f"{check.span.render()}\n{place}"
    message = formatted(check.message, values)
    whole = f"{message}\n{place}"
    with suppress(Exception):  # the class may be the user's, with any constructor and any `__str__`
        error = _instance(check.error, whole)
        if whole in str(error):
            return error
    # Classes such as `KeyError` quote or drop their argument, so the place goes into a note.
    error = _instance(check.error, message)
    error.__dict__.setdefault("__notes__", []).append(place)
    return error


def _scalar(type: ScalarType, number: Number) -> str:
    if type.is_float:
        return f"{number:f}"
    return str(bool(number) if type.kind == "bool" else int(number))


def _instance(error_class: type[BaseException], message: str) -> BaseException:
    """Return an instance that holds `message`, without its constructor if that takes something else."""
    with suppress(Exception):
        error = error_class(message)
        if isinstance(error, error_class):
            return error
    for base in error_class.__mro__:
        if base.__module__ == "builtins" and issubclass(base, BaseException):
            with suppress(TypeError):
                error = base.__new__(error_class)
                object.__setattr__(error, "args", (message,))
                return error
    return RuntimeError(f"{error_class.__name__}: {message}")  # an exception group needs members
