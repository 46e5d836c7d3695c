"""The fields of records, and of arrays of records."""

from __future__ import annotations

import operator

import numpy as np

from lanewise._builtins.arrays.memory import packed_strides, read
from lanewise._ir.builder import Builder
from lanewise._language.constants import integers, known_integer
from lanewise._language.items import Array, Item, Record, Static, Tuple
from lanewise._language.registry import Method, call, rule
from lanewise._types.base import ArrayType
from lanewise._types.dtypes import from_dtype
from lanewise.errors import TypingError


def field_of_each(build: Builder, array: Array, key: Item) -> Array:
    """Return the view of one field of every element. `key` is its name or its number."""
    structure, number = array.type.dtype.dtype, known_integer(key)
    names, fields = structure.names or (), structure.fields
    name = key.value if isinstance(key, Static) else None
    if number is not None and -len(names) <= number < len(names):
        name = names[number]
    if fields is None or not isinstance(name, str) or name not in fields:
        problem = f"has no field `{name}`" if name else "takes the name or number of a field, as a constant"
        raise TypingError(f"`{array.type.dtype}` {problem}")
    dtype, distance, *_ = fields[name]
    element = from_dtype(dtype.base)
    shape = (*array.shape, *integers(dtype.shape))
    strides = (*array.strides, *packed_strides(dtype.shape, element.itemsize))
    type = ArrayType(element, len(shape), "A" if array.shape else "C", array.type.readonly)
    offset = build.op("add", array.offset, distance) if distance else array.offset
    return Array(type, array.base, offset, shape, strides, f"{array.name}.{name}")


def field(build: Builder, record: Record, key: Item) -> Array:
    return field_of_each(build, record.as_array(), key)


def is_copy_method(record: Record, name: Item) -> bool:
    return isinstance(name, Static) and name.value == "copy" and "copy" not in (record.type.dtype.names or ())


@rule(getattr, Record)
def _attribute(build: Builder, record: Record, name: Item) -> Item:
    return Method(np.copy, record) if is_copy_method(record, name) else _read(build, record, name)


@rule(operator.getitem, Record)
def _read(build: Builder, record: Record, key: Item) -> Item:
    return read(build, field(build, record, key))


@rule(setattr, Record)
@rule(operator.setitem, Record)
def _write(build: Builder, record: Record, key: Item, value: Item) -> Item:
    return call(build, operator.setitem, field(build, record, key), Tuple(()), value)
