"""Declares the parameters of a function of the IR, and makes the items that stand for its arguments."""

from __future__ import annotations

from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import Pointer
from lanewise._language.constants import ZERO, instance_of, integers, item_of, struct_of, unknown_array
from lanewise._language.items import Array, Complex, Item, Record, Scalar, Time, Tuple, shaped
from lanewise._language.weak import python_number
from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import (
    FARTHEST,
    InstanceType,
    MatrixType,
    PointerType,
    RecordType,
    StaticType,
    TupleType,
    VectorType,
    WeakType,
)
from lanewise._types.parameters import array_parts, parameter_types
from lanewise._types.scalars import ComplexType, TimeType, int64
from lanewise._types.structs import StructType, StructValue


class Parameters:
    """The parameters that have been declared so far."""

    def __init__(self, build: KernelBuilder) -> None:
        self.build = build
        self.values: list[ir.Value] = []
        self.arrays: list[ir.ArrayParameter] = []

    def add(self, type: Type, name: str) -> Item:
        match type:
            case WeakType():
                return python_number(self.build, self.add(type.held, name))
            case InstanceType():
                return instance_of(type.cls, self.add(type.held, name), type.attributes)
            case StructType():
                return self.add(type.as_tuple, name)
            case TupleType(parts, cls) if cls and issubclass(cls, StructValue):
                struct = cls._lanewise_type
                return struct_of(struct, list(map(self.add, parts, (f"{name}.{x}" for x in struct.names))))
            case TupleType():
                items = (self.add(part, f"{name}[{index}]") for index, part in enumerate(type.items))
                return Tuple(tuple(items), type.named)
            case StaticType():
                self.build.readings.watch(type.value)
                return item_of(self.build, type.value, name)
            case ArrayType():
                return self.add_array(unknown_array(self.build, type, name))
            case PointerType():
                return self._add_pointer(type, name)
            case RecordType():
                array = self.add_array(unknown_array(self.build, ArrayType(type, 0, "C"), name))
                return Record(type, array.base, ZERO, False, name)
        scalars = tuple(map(self.build.parameter, parameter_types(type, f"`{name}`")))
        self.values += scalars
        if isinstance(type, VectorType | MatrixType):
            return shaped(type, scalars)
        if isinstance(type, TimeType):
            return Time(scalars, type)
        return Complex(scalars) if isinstance(type, ComplexType) else Scalar(*scalars)

    def _add_pointer(self, type: PointerType, name: str) -> Pointer:
        memory_type, size = ArrayType(type.element, 1, "C"), type.element.itemsize
        if not type.is_bare:
            memory = self.add_array(unknown_array(self.build, memory_type, name))
            memory = replace(memory, strides=integers((size,)))
            return Pointer.into(memory, self.add(int64, name).leaves()[0], type)
        base = self.add_array(unknown_array(self.build, replace(memory_type, ndim=0), name)).base
        reach = FARTHEST // size
        offset, index, count, stride = integers((-reach * size, reach, 2 * reach, size))
        return Pointer.into(Array(memory_type, base, offset, (count,), (stride,), name), index, type)

    def add_array(self, array: Array) -> Array:
        """Append the parameters of an array that `unknown_array` has made."""
        start = len(self.values)
        self.values += array.base, *array.shape, *array.strides
        places = array_parts(range(start, len(self.values)))
        self.arrays.append(ir.ArrayParameter(array.name, *places, array.type.dtype.itemsize))
        return array
