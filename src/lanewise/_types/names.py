"""Numba's names for the types: what `lanewise.types` exports and signature strings may use."""

import numpy as _np

from lanewise._types.base import Signature, Type
from lanewise._types.compounds import none, voidptr
from lanewise._types.constructors import from_dtype as _of
from lanewise._types.families import (
    Array,
    Boolean,
    CharSeq,
    Complex,
    CPointer,
    Float,
    Integer,
    NamedTuple,
    NamedUniTuple,
    NPDatetime,
    NPTimedelta,
    Number,
    Record,
    Tuple,
    UnicodeCharSeq,
    UniTuple,
)
from lanewise._types.scalars import (
    bfloat16,
    boolean,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

void = none
bool_ = b1 = boolean
i1, i2, i4, i8 = int8, int16, int32, int64
u1, u2, u4, u8 = uint8, uint16, uint32, uint64
f2, f4, f8 = float16, float32, float64
c8, c16 = complex64, complex128
char, short, intc, longlong = int8, int16, int32, int64
uchar, ushort, uintc, ulonglong = uint8, uint16, uint32, uint64
byte, double = uint8, float64
int_ = intp = ssize_t = int64
uint = uintp = size_t = uint64
long_, ulong = _of(_np.long), _of(_np.ulong)

__all__ = [
    "Array", "Boolean", "CPointer", "CharSeq", "Complex", "Float", "Integer", "NPDatetime", "NPTimedelta",
    "NamedTuple", "NamedUniTuple", "Number", "Record", "Signature", "Tuple", "Type", "UniTuple",
    "UnicodeCharSeq", "b1", "bfloat16", "bool_", "boolean", "byte", "c8", "c16", "char", "complex64",
    "complex128", "double", "f2", "f4", "f8", "float16", "float32", "float64", "i1", "i2", "i4", "i8",
    "int8", "int16", "int32", "int64", "int_", "intc", "intp", "long_", "longlong", "none", "short",
    "size_t", "ssize_t", "u1", "u2", "u4", "u8", "uchar", "uint", "uint8", "uint16", "uint32", "uint64",
    "uintc", "uintp", "ulong", "ulonglong", "ushort", "void", "voidptr",
]  # fmt: skip
