"""From a Python function and the types of its arguments to a function of the IR."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import lanewise._builtins.catalogue  # noqa: F401 (declares the rules)
from lanewise._forks import COMPILING, IMPORTING
from lanewise._frontend.function import SourceFunction, declaration_of
from lanewise._frontend.parameters import Parameters
from lanewise._frontend.source.finding import source_of
from lanewise._frontend.source.syntax import Source
from lanewise._frontend.translate import calls
from lanewise._frontend.translate.arguments import defaults_of, matched
from lanewise._frontend.translate.callees import Callees
from lanewise._frontend.translate.frame import Frame, Observer, PathEnds, TooLarge, Translation
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import Pointer
from lanewise._language.constants import unknown_array
from lanewise._language.items import NONE, Item, Tuple
from lanewise._language.readings import Readings
from lanewise._language.registry import convert
from lanewise._options import Options
from lanewise._span import Span
from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import (
    none,
)
from lanewise._types.scalars import uint8, uint64
from lanewise.errors import LanewiseWarning, TypingError

_T = TypeVar("_T")

RESULT_POINTER = ArrayType(uint8, 0, "C")  # the type of the first parameter that `translate_function` adds


class TranslatedFunction(NamedTuple):
    function: ir.Function
    result: Item | None  # None if the function never returns


def translate(
    function: SourceFunction,
    argument_types: Sequence[Type],
    options: Options,
    readings: Readings | None = None,
    differentiates: bool = False,
    observer: Observer | None = None,
) -> ir.Function:
    """Type a kernel and all that it calls. Whatever is wrong with it is raised as a `TypingError`.

    `readings` is told of the state that is read from the objects among the arguments. If the kernel is
    to be differentiated, it gets the marks of `_ir/slopes.py`.
    """
    return _translated(
        function, options, readings, partial(_kernel, function, argument_types, differentiates, observer)
    )


def translate_function(
    function: SourceFunction,
    argument_types: Sequence[Type],
    options: Options,
    result_type: Type | None = None,
) -> TranslatedFunction:
    """Type a device function as a call from a kernel with these options would, and convert its result.

    The IR takes a pointer before the arguments. It stores the result's scalars there, laid out as a C struct.
    """
    return _translated(
        function, options, None, partial(_device_function, function, argument_types, result_type)
    )


def _translated(
    function: SourceFunction, options: Options, readings: Readings | None, read: Callable[[Translation], _T]
) -> _T:
    for prunes_arguments in (False, True):
        enter = Callees().enter
        translation = Translation(KernelBuilder(options, readings), calls.call, enter, prunes_arguments)
        translation.build.expand = partial(calls.expand, translation)
        translation.build.held_views = translation.held_views
        translation.build.device_view = function._device_view
        try:
            with COMPILING:
                result = read(translation)
        except TypingError as error:
            failure = error
        except TooLarge as error:
            failure = _too_large(str(error), translation)
        except (RecursionError, MemoryError):  # Python's parser reports its own limit as the latter
            failure = _too_large("this kernel is nested too deeply to compile", translation)
        else:
            for (file, line, _), message in translation.warnings.items():
                warnings.warn_explicit(message, LanewiseWarning, file, line)
            return result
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


def _kernel(
    function: SourceFunction,
    types: Sequence[Type],
    differentiates: bool,
    observer: Observer | None,
    translation: Translation,
) -> ir.Function:
    translation.build.differentiates, translation.observer = differentiates, observer
    source = source_of(function.py_func, declaration_of(function).lines)
    frame = Frame(translation, source, function.py_func, f"kernel `{source.name}`")
    build = frame.at(source.node)
    span, parameters = build.span, Parameters(build)
    arguments = [parameters.add(type, _name(source, index)) for index, type in enumerate(types)]
    frame.variables = matched(source, arguments, {}, defaults_of(build, source, function.py_func))
    with suppress(PathEnds):
        if observer:
            observer.starting(frame)
        calls.run(frame, build.options)
        if observer:
            observer.ending(frame)
        build.block.end = ir.Yield()
    return replace(_finished(source.name, parameters, span), breakpoint=translation.breakpoint)


def _device_function(
    function: SourceFunction, types: Sequence[Type], result_type: Type | None, translation: Translation
) -> TranslatedFunction:
    source, build = source_of(function.py_func, declaration_of(function).lines), translation.build
    span = source.span(source.node, f"function `{source.name}`", None)
    parameters, result = Parameters(build), None
    place = parameters.add_array(unknown_array(build, RESULT_POINTER, "result"))
    arguments = [parameters.add(type, _name(source, index)) for index, type in enumerate(types)]
    try:
        result = calls.call_jitted(translation, function, arguments, {})
        build.span = span  # only now, so that no message says that the function is called from here
        if result_type is not None:
            result = NONE if result_type == none else convert(build, result, result_type)
        offset = 0
        for scalar in as_returned(build, result).leaves():
            offset += -offset % scalar.type.itemsize
            build.store(ir.Address(place.base, place.offset, offset), scalar)
            offset += scalar.type.itemsize
        build.block.end = ir.Yield()
    except PathEnds:
        pass
    except TypingError as error:
        error.span = error.span or span
        raise
    return TranslatedFunction(_finished(function.py_func.__name__, parameters, span), result)


def as_returned(build: Builder, result: Item) -> Item:
    """Return a function's result as other PTX gets it, with an address for each pointer."""
    if isinstance(result, Tuple):
        return result.with_children(tuple(as_returned(build, part) for part in result.items))
    return convert(build, result, uint64) if isinstance(result, Pointer) else result


def _finished(name: str, parameters: Parameters, span: Span | None) -> ir.Function:
    build = parameters.build
    for _, _, array in build.device_arrays.values():
        parameters.add_array(array)
    captured = tuple(view for _, view, _ in build.device_arrays.values())
    values, arrays = tuple(parameters.values), tuple(parameters.arrays)
    body = ir.Block([*build.subroutines, *build.block.statements], build.block.end)
    conversions = frozenset(each.with_caller(None) for each in build.conversions)
    function = ir.Function(name, values, arrays, tuple(build.allocations), body, span, conversions, captured)
    if not build.subroutines:
        return function
    with IMPORTING:
        from lanewise._passes.settle_calls import settle_calls  # which a small kernel can do without

    return settle_calls(function)


def _name(source: Source, index: int) -> str:
    spec = source.node.args
    names = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    if index < len(names):
        return names[index]
    return f"{spec.vararg.arg if spec.vararg else 'arguments'}[{index - len(names)}]"
