"""The text of a `Print`, and the exception of a failed `Check`, as every device reports them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lanewise._ir import nodes as ir
from lanewise._ir.evaluate import from_bits
from lanewise._ir.nodes import Number
from lanewise._span import Span
from lanewise._types.scalars import ScalarType

CHARACTER = "character"  # the format for one of a string's codes, which zeros pad


class Culprit(NamedTuple):
    """The thread that an error is about. The debugger finds this in the error's `_culprit`."""

    block: tuple[int, ...]
    thread: tuple[int, ...]
    span: Span | None


def numbers(text: ir.Text, words: Sequence[int]) -> list[Number]:
    """Return the values of a text, from the words in which a device has sent their bits."""
    return [from_bits(word, value.type) for value, word in zip(text.values, words, strict=True)]


def formatted(text: ir.Text, values: Sequence[Number]) -> str:
    """Return `text` with a number in the place of each of its values."""
    parts = [text.pieces[0]]
    formats = text.formats or [""] * len(values)
    for value, number, spec, piece in zip(text.values, values, formats, text.pieces[1:], strict=True):
        parts += _scalar(value.type, number, spec), piece
    return "".join(parts)


def failure(
    check: ir.Check, values: Sequence[Number], block: Sequence[int], thread: Sequence[int]
) -> BaseException:
    """Return the exception for a check that failed in one thread. `values` are those of its message."""
    error = _error(check, values, block, thread)
    error.__dict__["_culprit"] = Culprit(tuple(block), tuple(thread), check.span)
    return error


def _error(
    check: ir.Check, values: Sequence[Number], block: Sequence[int], thread: Sequence[int]
) -> BaseException:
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


def _scalar(type: ScalarType, number: Number, spec: str) -> str:
    if type.is_float:  # Numba's six decimals, unless they would all be zero
        return format(float(number), spec or ("g" if 0 < abs(number) <= 5e-7 else "f"))
    if spec == CHARACTER:
        return chr(min(int(number), sys.maxunicode)) if number else ""
    if spec.startswith(("datetime64", "timedelta64")):  # without a unit, a date can only be NaT
        return "NaT" if spec == "datetime64" else str(np.int64(number).view(spec))
    return format(bool(number) if type.kind == "bool" else int(number), spec)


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
