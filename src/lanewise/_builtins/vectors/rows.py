"""Arrays of scalars that meet a vector or a matrix, and so act as one."""

from __future__ import annotations

import itertools

from lanewise._builtins.arrays.memory import address_of, require_writable, row, shown
from lanewise._ir.builder import FALSE, Builder
from lanewise._ir.nodes import Address, Constant, Values
from lanewise._language.casts import cast
from lanewise._language.constants import integers
from lanewise._language.items import Array
from lanewise._types.scalars import ScalarType
from lanewise.errors import TypingError


def read_block(build: Builder, array: Array, shape: tuple[int, ...]) -> Values:
    """Return all the elements of an array that must have this shape, in row order."""
    base = _checked_base(build, array, shape)
    return tuple(build.load(address, base) for address in _addresses(build, array, shape))


def write_block(build: Builder, array: Array, shape: tuple[int, ...], values: Values) -> None:
    require_writable(array)
    base = _checked_base(build, array, shape)
    converted = [cast(build, value, base) for value in values]
    for address, value in zip(_addresses(build, array, shape), converted, strict=True):
        build.store(address, value)


def element_addresses(build: Builder, array: Array, shape: tuple[int, ...]) -> list[Address]:
    """Return where the elements are of an array that must have this shape, in row order."""
    _checked_base(build, array, shape)
    return _addresses(build, array, shape)


def _addresses(build: Builder, array: Array, shape: tuple[int, ...]) -> list[Address]:
    addresses = []
    for index in itertools.product(*map(range, shape)):
        view = array
        for position in integers(index):
            view = row(build, view, position)
        addresses.append(address_of(view))
    return addresses


def _checked_base(build: Builder, array: Array, shape: tuple[int, ...]) -> ScalarType:
    base = array.type.dtype
    role = f"a vector of {shape[0]}" if len(shape) == 1 else f"a {shape[0]}x{shape[1]} matrix"
    if not isinstance(base, ScalarType) or array.type.ndim != len(shape):
        raise TypingError(
            f"a `{array.type}` cannot act as {role}",
            label=f"that takes a {len(shape)}-D array of real scalars",
            hint=f"index `{array.name}` further" if array.type.ndim >= len(shape) else "",
        )
    subject = f"`{array.name}`" if array.name.endswith("]") else f"this part of `{array.name}`"
    message = f"{subject} cannot act as {role}: its shape is "
    for extent, needed in zip(array.shape, shape, strict=True):
        matches = build.op("eq", extent, needed)
        if matches == FALSE:
            known = [str(size.value) if isinstance(size, Constant) else "?" for size in array.shape]
            raise TypingError(
                f"{message}({', '.join(known)}{',' * (len(known) == 1)})",
                hint="slice the longer one, as in `a[i, :3]` or `v.xyz`",
            )
        build.check(matches, ValueError, message, *shown(array.shape))
    return base
