"""Calls: a builtin applies its rule, and any other function is translated from its source."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType, MethodType

import numpy as np

from lanewise._builtins.arrays.pointers import carray, farray
from lanewise._builtins.containers.iteration import literal_unroll
from lanewise._builtins.numbers.conversions import named_type
from lanewise._forks import IMPORTING
from lanewise._frontend.function import SourceFunction, declaration_of
from lanewise._frontend.source.finding import source_of
from lanewise._frontend.source.operators import IN_PLACE
from lanewise._frontend.source.rewriting import as_written
from lanewise._frontend.source.syntax import Located, Source
from lanewise._frontend.source.text import Lines
from lanewise._frontend.translate.arguments import converted, defaults_of, inner_defaults, matched
from lanewise._frontend.translate.expressions import Closure, named_attribute
from lanewise._frontend.translate.flow import scope
from lanewise._frontend.translate.frame import CALL_WORK, Frame, JumpTarget, Translation, Variables
from lanewise._frontend.translate.host_only import refuse_host_call
from lanewise._frontend.translate.objects import classes
from lanewise._frontend.translate.objects.attributes import make_super
from lanewise._frontend.translate.objects.site import CallSite, overrides
from lanewise._frontend.translate.operators import apply, try_apply
from lanewise._frontend.translate.statements import suite
from lanewise._ir.nodes import Constant, Value
from lanewise._language.builder import reading
from lanewise._language.bundles import Changed, Choice, Element, Returned, Struct
from lanewise._language.constants import item_of
from lanewise._language.derivatives import Derived, is_about_derivatives
from lanewise._language.items import NONE, Item, Scalar, Static
from lanewise._language.joins import type_key
from lanewise._language.objects import python_value
from lanewise._language.optionals import plain, present
from lanewise._language.registry import Method, convert, has_rules
from lanewise._language.weak import with_weakness
from lanewise._options import Options
from lanewise._types.base import Signature, declared_type
from lanewise._types.classes import is_method, is_users
from lanewise._types.compounds import MatrixType, VectorType
from lanewise._types.numba import from_numba, numba_classes
from lanewise._types.overloads import OverloadedMethod, literally, written_in_llvm
from lanewise.errors import TypingError

_ALLOCATORS = ("array", "empty", "zeros", "ones", "full", "empty_like", "zeros_like", "arange")
_INSTEAD = {
    **dict.fromkeys(_ALLOCATORS, "allocate with `cuda.local.array(shape, dtype)`, or on the host"),
    **dict.fromkeys(("eye", "identity"), "name the matrix's type, as in `float32x3x3.identity()`"),
}


def call(
    frame: Frame, node: Located, callee: Item, arguments: Sequence[Item], keywords: Mapping[str, Item]
) -> Item:
    """Translate a call of anything that kernels can call."""
    build = frame.at(node)
    if isinstance(callee, Method):
        return call(frame, node, Static(callee.key), [callee.owner, *arguments], keywords)
    if isinstance(callee, Closure):
        inner = callee.function
        variables = matched(inner.source, arguments, keywords, inner_defaults(inner.source, callee.parts))
        entered = _frame(frame.translation, inner.source, inner.frame.function, variables)
        entered.enclosing = inner.frame
        return _entered(entered, build.options)
    site, callee = CallSite(frame, node), present(build, callee)
    if isinstance(callee, Choice):
        calls = [partial(site.call, function, *arguments, **keywords) for function in callee.parts[1:]]
        return _chosen(site, callee.leaves()[0], calls)
    if isinstance(callee, Derived) or (isinstance(callee, Static) and is_about_derivatives(callee.value)):
        with IMPORTING:
            from lanewise._frontend.translate import derivatives  # which most kernels can do without

        assignments, derivative = len(frame.assigned), derivatives.call(site, callee, arguments, keywords)
        if len(frame.assigned) > assignments:
            raise site.error(
                f"a function that is differentiated cannot assign to `{as_written(frame.assigned[-1])}`",
                hint="leave out `nonlocal`, and work the value out in a call of its own",
            )
        return derivative
    if overrides(callee, "__call__"):
        return site.invoke(callee, "__call__", *arguments, **keywords)
    if not isinstance(callee, Static):
        raise TypingError(f"`{callee.type}` cannot be called")
    target = _stand_in(callee.value)
    if target is breakpoint or target is getattr(sys.modules.get("pdb"), "set_trace", breakpoint):
        return _breakpoint(frame)
    if target is super and not keywords:
        return make_super(site, *arguments)
    if _is_numpy_function(target):
        with IMPORTING:
            import lanewise._builtins.numpy_functions.catalogue  # noqa: F401
    if has_rules(target) or target is hasattr or any(target is function for function in IN_PLACE.values()):
        return _builtin(frame, node, target, arguments, keywords)
    as_usual = partial(_call_object, site, callee, arguments, keywords)
    if id(target) not in frame.translation.overloads and not isinstance(target, OverloadedMethod):
        return as_usual()
    with IMPORTING:
        from lanewise._frontend.translate import overloads

    return overloads.call_function(site, target, arguments, keywords, as_usual)


def _call_object(
    site: CallSite, callee: Static, arguments: Sequence[Item], keywords: Mapping[str, Item]
) -> Item:
    """Call a function or a class that no rule is for."""
    frame, node, build, target = site.frame, site.node, site.build, _stand_in(callee.value)
    if is_ufunc := hasattr(type(target), "_in_kernels"):
        target = operator.attrgetter("_in_kernels")(target)
    if isinstance(target, SourceFunction):
        return call_jitted(frame.translation, target, arguments, keywords, is_ufunc)
    refuse_host_call(target)
    if made := classes.try_call(site, target, arguments, keywords):
        return made
    if "_Intrinsic" in numba_classes(target):
        raise written_in_llvm(str(callee.type))
    if function := _python_function(target):
        reading(build, operator.attrgetter("__code__"), function)
        source, signatures = _source(frame.translation, function), _numba_signatures(target)
        return _function(frame.translation, source, function, arguments, keywords, build.options, signatures)
    if (
        isinstance(target, MethodType)
        and not isinstance(declared_type(target.__self__), VectorType | MatrixType)
        and (_python_function(target.__func__) or is_users(type(target.__func__)))
    ):
        owner = item_of(build, target.__self__)
        return call(frame, node, item_of(build, target.__func__), [owner, *arguments], keywords)
    if isinstance(target, partial):
        wrapped, leading, named = reading(build, _presets, target)
        preset = {name: item_of(build, value, name) for name, value in named}
        arguments = [*(item_of(build, value) for value in leading), *arguments]
        return call(frame, node, item_of(build, wrapped), arguments, {**preset, **keywords})
    result = try_apply(frame, node, operator.call, callee, *arguments, **keywords)
    if result is not None:
        if named_type(target) and (span := frame.span(node)):
            build.conversions.append(span)
        return result
    name = str(callee.type)
    raise TypingError(f"kernels cannot call `{name}`", hint=_INSTEAD.get(name, ""))


def _breakpoint(frame: Frame) -> Item:
    translation = frame.translation
    if os.environ.get("PYTHONBREAKPOINT") != "0":
        translation.breakpoint = translation.breakpoint or frame.build.span
        if translation.observer:
            translation.observer.breaking(frame)
    return NONE


def _chosen(site: CallSite, position: Value, calls: Sequence[Callable[[], Item]], first: int = 0) -> Item:
    """Make the call at a position, by halving the choices."""
    if len(calls) == 1:
        return calls[0]()
    half = len(calls) // 2
    return site.branch(
        site.build.op("lt", position, first + half),
        partial(_chosen, site, position, calls[:half], first),
        partial(_chosen, site, position, calls[half:], first + half),
    )


def call_jitted(
    translation: Translation,
    callee: SourceFunction,
    arguments: Sequence[Item],
    keywords: Mapping[str, Item],
    is_ufunc: bool = False,
) -> Item:
    """Call a function that has options and signatures of its own."""
    declared = declaration_of(callee)
    source = _source(translation, callee.py_func, declared.lines)
    options, signatures = _inherited(translation.build.options, declared.options), declared.signatures
    return _function(translation, source, callee.py_func, arguments, keywords, options, signatures, is_ufunc)


def expand(translation: Translation, function: FunctionType, *arguments: Item) -> Item:
    """Inline a builtin that is written in the kernel language."""
    build, source = translation.build, _source(translation, function)
    variables = _typed(matched(source, arguments, {}, lambda name: None))
    entered = _frame(translation, source, function, variables)
    entered.is_builtin, entered.literals = True, frozenset()
    options = replace(build.options, debug=False, fma=False, weak_literals=False)
    return translation.enter(entered, options, partial(_inline, options))


def run(frame: Frame, options: Options) -> None:
    """Translate the body of a kernel or of an inlined function."""
    build, frames = frame.build, frame.translation.frames
    if frame.source.suspension:
        raise frame.unsupported(frame.source.suspension)
    saved = build.options, build.fuse, build.instance
    build.options, build.instance = options, frame.instance
    build.fuse = options.fma and (options.opt or not options.debug)
    frames.append(frame)
    try:
        suite(frame, frame.source.body)
    finally:
        frames.pop()
        build.options, build.fuse, build.instance = saved


def _builtin(
    frame: Frame, node: Located, key: object, arguments: Sequence[Item], keywords: Mapping[str, Item]
) -> Item:
    """Apply a rule that the user calls by name.

    The rules behind `.` and `[]` rely on what that syntax ensures, so a call such as `getattr(...)` is
    checked.
    """
    names = (name for name in arguments[1:2] if key in (getattr, hasattr, setattr))
    if not all(isinstance(name, Static) and isinstance(name.value, str) for name in names):
        raise TypingError("the name of an attribute must be a constant string")
    if key is getattr and len(arguments) == 2 and not keywords:
        return named_attribute(frame, node, arguments[0], str(python_value(arguments[1])))
    if (key, len(arguments)) in ((hasattr, 2), (getattr, 3)) and not keywords:
        found = _attribute_if_any(frame, node, arguments[0], str(python_value(arguments[1])))
        return item_of(frame.build, found is not None) if key is hasattr else found or arguments[2]
    result = apply(frame, node, key, *arguments, **keywords)
    if key in (setattr, operator.setitem) and result is not NONE:
        raise TypingError(f"a call cannot change a `{result.type}`", hint="assign to the component with `=`")
    return result


def _attribute_if_any(frame: Frame, node: Located, owner: Item, name: str) -> Item | None:
    """Whatever kernels cannot read counts as missing, unless the user's own class may define it."""
    if isinstance(owner, Static) and not reading(frame.build, lambda held: hasattr(held, name), owner.value):
        return None
    try:
        return named_attribute(frame, node, owner, name)
    except TypingError:
        if isinstance(owner, Static) or overrides(owner, name, "__getattr__", "__getattribute__"):
            raise
        return None


def _stand_in(target: object) -> object:
    """Return our own function for one of Numba's, such as `prange`, which shared code may use."""
    if isinstance(target, type | FunctionType) and str(target.__module__).startswith("numba."):
        ours = {"prange": range, "literal_unroll": literal_unroll, "literally": literally}
        return (ours | {"carray": carray, "farray": farray}).get(target.__name__, target)
    return target


def _is_numpy_function(target: object) -> bool:
    """Ufuncs and types, which most kernels that name NumPy keep to, do not count."""
    is_common = isinstance(target, np.ufunc | type) and target is not np.nditer
    return not is_common and getattr(target, "__module__", None) in ("numpy", "numpy.linalg")


def _presets(function: partial[object]) -> tuple[object, tuple[object, ...], tuple[tuple[str, object], ...]]:
    return function.func, function.args, tuple(function.keywords.items())


def _source(translation: Translation, function: FunctionType, known: Lines = ()) -> Source:
    """Return a function's source.

    The file may have been edited since it was imported. So the text is preferred that `cuda.jit` read for a
    caller in the same file.
    """
    if function not in translation.sources:
        file = function.__code__.co_filename
        known = known or next((one.source.lines for one in translation.frames if one.source.file == file), ())
        translation.sources[function] = source_of(function, known)
    return translation.sources[function]


def _python_function(target: object) -> FunctionType | None:
    """Return the function to compile for a plain function, or for one of Numba's `njit` or `vectorize`."""
    if type(target).__module__.startswith("numba."):
        target = getattr(getattr(target, "_dispatcher", target), "py_func", None)
    if isinstance(target, FunctionType) and str(target.__module__).partition(".")[0] not in (
        "numpy",
        "numba",
    ):
        return target
    return None


def _numba_signatures(target: object) -> list[Signature]:
    if getattr(target, "_can_compile", True):  # it was given no signatures
        return []
    return [
        Signature(from_numba(signature.return_type), tuple(filter(None, map(from_numba, signature.args))))
        for signature in getattr(target, "nopython_signatures", ())
    ]


def _inherited(caller: Options, own: Options) -> Options:
    """Return the options for a device function, from its caller's and its own."""
    return replace(
        caller,
        boundscheck=caller.boundscheck if own.boundscheck is None else own.boundscheck,
        wraparound=caller.wraparound if own.wraparound is None else own.wraparound,
        debug=caller.debug or own.debug,
        fma=caller.fma and own.fma,
        weak_literals=caller.weak_literals if own.weak_literals is None else own.weak_literals,
    )


def _function(
    translation: Translation,
    source: Source,
    function: FunctionType,
    arguments: Sequence[Item],
    keywords: Mapping[str, Item],
    options: Options,
    signatures: Sequence[Signature],
    is_ufunc: bool = False,
) -> Item:
    """Call a Python function: bind the arguments, translate the body, and convert the result."""
    build, result_type = translation.build, None
    if arguments and _is_method_of(arguments[0], function):
        source = source.as_method
    with build.under(options):
        variables = matched(source, arguments, keywords, defaults_of(build, source, function))
    if signatures or (build.options.weak_literals and not options.weak_literals):
        variables = _typed(variables)
    if signatures:
        variables, result_type = converted(build, source.name, variables, signatures, is_ufunc)
    entered = _frame(translation, source, function, variables)
    result = _entered(entered, options)
    if options.weak_literals and (result_type or not build.options.weak_literals):
        result = with_weakness(result, False)
    if result_type is None or result_type == NONE.type:
        return result
    if isinstance(result, Changed):
        return Changed((convert(build, plain(build, result.parts[0]), result_type), result.parts[1]))
    return convert(build, plain(build, result), result_type)


def _entered(callee: Frame, options: Options) -> Item:
    translation = callee.translation

    def enter(frame: Frame) -> Item:
        return translation.enter(frame, options, partial(_inline, options))

    if not (translation.frames and translation.frames[-1].cells):
        return enter(callee)
    with IMPORTING:
        from lanewise._frontend.translate.nonlocals import lending

    return lending(translation.frames[-1], callee, enter)


def _is_method_of(owner: Item, function: FunctionType) -> bool:
    if isinstance(owner, Struct):
        return is_method(owner.struct_type.cls, function)
    return isinstance(owner, Element)


def _typed(variables: Variables) -> Variables:
    """Return the variables with no weak numbers in them."""
    return {name: with_weakness(item, False) for name, item in variables.items()}


def _frame(translation: Translation, source: Source, function: FunctionType, variables: Variables) -> Frame:
    instance = function, source, tuple(map(type_key, variables.values())), translation.build.differentiates
    literals = frozenset(
        name
        for name, item in variables.items()
        if isinstance(item, Scalar) and isinstance(item.value, Constant)
    )
    owner, caller = f"function `{source.name}`", translation.build.span
    return Frame(
        translation,
        source,
        function,
        owner,
        caller,
        instance=instance,
        variables=variables,
        literals=literals,
    )


def _with_changes(frame: Frame, result: Item, variables: Variables) -> Item:
    """Add its struct to the result of a method that has assigned to a field on any path."""
    name = frame.source.receiver
    return Changed((result, variables[name])) if name and name in frame.assigned else result


def _inline(options: Options, frame: Frame) -> Item:
    def body(end: JumpTarget) -> Item:
        frame.returns = end
        try:
            run(frame, options)
        finally:
            for edge in end.edges:
                edge.value = _with_changes(frame, edge.value, edge.variables)
        return _with_changes(frame, NONE, frame.variables)

    frame.translation.spend(CALL_WORK)
    build, span = frame.build, frame.caller
    with build.within(span and (span.line, span.column, span.end_column, frame.instance)):
        result = scope(frame, body, live=())
    build.span = span
    if not frame.borrowed:
        return result
    names = tuple(name for name in frame.borrowed.values() if name in frame.variables)
    return Returned((result, *map(frame.variables.__getitem__, names)), names)
