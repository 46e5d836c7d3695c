"""`cuda.as_vectors`, `cuda.as_matrices` and `cuda.as_scalars` inside kernels."""

from __future__ import annotations

from dataclasses import replace

from lanewise._builtins.arrays.memory import packed_strides
from lanewise._builtins.vectors.swizzles import ALPHABETS
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant
from lanewise._language.constants import integers, known_integer
from lanewise._language.items import Array, Item, Scalar, Static
from lanewise._language.registry import DECLINED, rule
from lanewise._types.base import Layout
from lanewise._types.compounds import MATRIX_SIDES, VECTOR_LENGTHS, MatrixType, VectorType
from lanewise._types.scalars import ScalarType
from lanewise.errors import TypingError


def as_scalars(build: Builder, array: Array) -> Array:
    element = array.type.dtype
    if isinstance(element, ScalarType):
        return array
    if not isinstance(element, VectorType | MatrixType):
        raise TypingError(
            f"cannot view `{element}` elements as scalars: they are neither vectors nor matrices"
        )
    shape = (*array.shape, *integers(element.shape))
    strides = (*array.strides, *packed_strides(element.shape, element.base.itemsize))
    type = replace(array.type, dtype=element.base, ndim=len(shape), layout=_c_or_any(array))
    return replace(array, array_type=type, shape=shape, strides=strides)


def as_vectors(build: Builder, array: Array) -> Array:
    if isinstance(array.type.dtype, VectorType):
        return array
    array = as_scalars(build, array) if isinstance(array.type.dtype, MatrixType) else array
    base, length = array.type.dtype, array.shape[-1] if array.shape else None
    if not isinstance(base, ScalarType):
        raise TypingError(
            f"cannot view `{base}` elements as vectors: components are bools, integers or floats"
        )
    if not (isinstance(length, Constant) and length.value in VECTOR_LENGTHS):
        raise TypingError(
            f"cannot view `{array.name}` as vectors here",
            label="its last axis must be known while compiling, and be 1 to 16 long",
            hint=f"call `cuda.as_vectors` before the launch, or read a row with `{base}x3(a[i])`",
        )
    if length.value > 1 and array.type.layout != "C":
        message = f"cannot view `{array.name}` as vectors: its last axis is not contiguous"
        build.check(build.op("eq", array.strides[-1], base.itemsize), ValueError, message)
    vector = VectorType(base, int(length.value))
    type = replace(array.type, dtype=vector, ndim=array.type.ndim - 1, layout=_c_or_any(array))
    return replace(array, array_type=type, shape=array.shape[:-1], strides=array.strides[:-1])


def as_matrices(build: Builder, array: Array) -> Array:
    if isinstance(array.type.dtype, MatrixType):
        return array
    array = as_scalars(build, array)
    base, sides = array.type.dtype, [known_integer(Scalar(extent)) or 0 for extent in array.shape[-2:]]
    assert isinstance(base, ScalarType)
    if len(sides) < 2 or not set(sides) <= set(MATRIX_SIDES):
        raise TypingError(
            f"cannot view `{array.name}` as matrices here",
            label="its last two axes must be known while compiling, and be 2 to 8 long",
            hint=f"call `cuda.as_matrices` before the launch, or read one with `{base}x3x3(a[i])`",
        )
    if array.type.layout != "C":
        message = f"cannot view `{array.name}` as matrices: its last two axes are not contiguous in row order"
        for stride, packed in zip(array.strides[-2:], packed_strides(sides, base.itemsize), strict=True):
            build.check(build.op("eq", stride, packed), ValueError, message)
    matrix = MatrixType(base, *sides)
    type = replace(array.type, dtype=matrix, ndim=array.type.ndim - 2, layout=_c_or_any(array))
    return replace(array, array_type=type, shape=array.shape[:-2], strides=array.strides[:-2])


@rule(getattr, Array, Static)
@rule(setattr, Array, Static)
def _swizzle_of_array(build: Builder, array: Array, name: Static, *value: Item) -> Item:
    element = array.type.dtype
    if not any(set(str(name.value)) <= set(alphabet) for alphabet in ALPHABETS):
        return DECLINED
    if isinstance(element, VectorType):
        hint = f"index it first, as in `{array.name}[i].{name.value}`"
    elif isinstance(element, ScalarType):
        hint = f"read a row with `{element}x3(a[i])`, or pass `cuda.as_vectors(a)` to the kernel"
    else:
        return DECLINED
    raise TypingError(f"`{array.name}` is an array, so it has no `.{name.value}`", hint=hint)


def _c_or_any(array: Array) -> Layout:
    return "C" if array.type.layout == "C" else "A"
