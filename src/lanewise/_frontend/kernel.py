"""From a Python function and the types of its arguments to a function of the IR."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import lanewise._builtins.catalogue  # noqa: F401 (declares the rules)
from lanewise._frontend.function import SourceFunction
from lanewise._frontend.source.finding import source_of
from lanewise._frontend.source.syntax import Source
from lanewise._frontend.translate import calls
from lanewise._frontend.translate.arguments import defaults_of, matched
from lanewise._frontend.translate.frame import Frame, PathEnds, TooLarge, Translation
from lanewise._frontend.translate.recursion import Recursion
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Value
from lanewise._language.builder import KernelBuilder
from lanewise._language.constants import ZERO, instance_of, item_of, unknown_array
from lanewise._language.items import Array, Complex, Item, Matrix, Record, Scalar, Tuple, Vector
from lanewise._language.readings import Readings
from lanewise._language.weak import python_number
from lanewise._options import Options
from lanewise._passes.settle_calls import settle_calls
from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import (
    InstanceType,
    MatrixType,
    RecordType,
    StaticType,
    TupleType,
    VectorType,
    WeakType,
)
from lanewise._types.scalars import ComplexType, ScalarType, pointer
from lanewise.errors import LanewiseWarning, TypingError


def translate(
    function: SourceFunction,
    argument_types: Sequence[Type],
    options: Options,
    readings: Readings | None = None,
) -> ir.Function:
    """Type a kernel and all that it calls. Whatever is wrong with it is raised as a `TypingError`.

    `readings` is told of the state that is read from the objects among the arguments.
    """
    for prunes_arguments in (False, True):
        enter = Recursion(options.stack_bytes).enter
        translation = Translation(KernelBuilder(options, readings), calls.call, enter, prunes_arguments)
        translation.build.expand = partial(calls.expand, translation)
        translation.build.device_view = function._device_view
        try:
            kernel = _kernel(translation, function, argument_types)
        except TypingError as error:
            failure = error
        except TooLarge as error:
            failure = _too_large(str(error), translation)
        except (RecursionError, MemoryError):  # Python's parser reports its own limit as the latter
            failure = _too_large("this kernel is nested too deeply to compile", translation)
        else:
            for (file, line, _), message in translation.warnings.items():
                warnings.warn_explicit(message, LanewiseWarning, file, line)
            return kernel
        if not translation.typed_dead_code:
            break
    failure.span = failure.span or translation.build.span
    raise failure.with_traceback(None) from None  # our own frames would tell the user nothing


def _too_large(message: str, translation: Translation) -> TypingError:
    """Blame the line in the kernel, since the chain of calls under it may be very long."""
    span = translation.build.span
    while span is not None and span.caller is not None:
        span = span.caller
    hint = "split it into smaller kernels or statements, or use loops in place of repeated calls"
    return TypingError(message, span=span, hint=hint)


def _kernel(translation: Translation, function: SourceFunction, types: Sequence[Type]) -> ir.Function:
    source = source_of(function.py_func, function._lines)
    frame = Frame(translation, source, function.py_func, f"kernel `{source.name}`")
    build = frame.at(source.node)
    span, parameters = build.span, _Parameters(build)
    arguments = [parameters.add(type, _name(source, index)) for index, type in enumerate(types)]
    frame.variables = matched(source, arguments, {}, defaults_of(build, source, function.py_func))
    with suppress(PathEnds):
        calls.run(frame, build.options)
        build.block.end = ir.Yield()
    for _, _, array in build.device_arrays.values():
        parameters.add_memory(array)
    captured = tuple(view for _, view, _ in build.device_arrays.values())
    values, arrays = tuple(parameters.values), tuple(parameters.arrays)
    body = ir.Block([*build.subroutines, *build.block.statements], build.block.end)
    kernel = ir.Function(source.name, values, arrays, tuple(build.allocations), body, span, captured)
    return settle_calls(kernel, build.options.stack_bytes) if build.subroutines else kernel


def _name(source: Source, index: int) -> str:
    spec = source.node.args
    names = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    if index < len(names):
        return names[index]
    return f"{spec.vararg.arg if spec.vararg else 'arguments'}[{index - len(names)}]"


class _Parameters:
    """Splits arguments into the scalars that a launch passes."""

    def __init__(self, build: KernelBuilder) -> None:
        self.build = build
        self.values: list[Value] = []
        self.arrays: list[ir.ArrayParameter] = []

    def add(self, type: Type, name: str) -> Item:
        match type:
            case ScalarType():
                return Scalar(*self._scalars(type, 1))
            case WeakType():
                return python_number(self.build, self.add(type.held, name))
            case ComplexType():
                return Complex(self._scalars(type.part, 2))
            case VectorType():
                return Vector(self._scalars(type.base, type.length))
            case MatrixType():
                return Matrix(self._scalars(type.base, type.rows * type.columns), type.columns)
            case TupleType():
                items = (self.add(part, f"{name}[{index}]") for index, part in enumerate(type.items))
                return Tuple(tuple(items), type.named)
            case ArrayType():
                return self.add_memory(unknown_array(self.build, type, name))
            case RecordType():
                array = self.add_memory(Array(ArrayType(type, 0, "C"), Value(pointer), ZERO, (), (), name))
                return Record(type, array.base, ZERO, False, name)
            case InstanceType():
                return instance_of(type.cls, self.add(type.held, name), type.attributes)
            case StaticType():
                self.build.readings.watch(type.value)
                return item_of(self.build, type.value, name)
        raise TypingError(f"a kernel cannot take `{type}` for `{name}`")

    def add_memory(self, array: Array) -> Array:
        start, ndim = len(self.values), array.type.ndim
        self.values += array.base, *array.shape, *array.strides
        places = tuple(range(start + 1, len(self.values)))
        itemsize = array.type.dtype.itemsize
        self.arrays.append(ir.ArrayParameter(array.name, start, places[:ndim], places[ndim:], itemsize))
        return array

    def _scalars(self, type: ScalarType, count: int) -> ir.Values:
        scalars = tuple(self.build.parameter(type) for _ in range(count))
        self.values += scalars
        return scalars
