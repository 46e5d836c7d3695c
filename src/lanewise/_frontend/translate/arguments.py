"""Matches the arguments of a call with a function's parameters, and with its signatures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType

from lanewise._frontend.source.syntax import Source
from lanewise._frontend.translate.frame import Variables
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._language.builder import reading
from lanewise._language.constants import item_of
from lanewise._language.items import Item, Tuple
from lanewise._language.optionals import plain
from lanewise._language.registry import convert
from lanewise._types.base import Signature, Type
from lanewise._types.classes import MISSING
from lanewise._types.ranking import ranked, ufunc_loop
from lanewise.errors import TypingError

Defaults = Callable[[str], Item | None]


def defaults_of(build: Builder, source: Source, function: FunctionType) -> Defaults:
    """Return a function that gives the default value of a parameter, if it has one."""
    spec = source.node.args
    names = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]

    def default(name: str) -> Item | None:
        value = reading(build, partial(_default, names, name), function)
        return None if value is MISSING else item_of(build, value, name)

    return default


def _default(positional: Sequence[str], name: str, function: FunctionType) -> object:
    values = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    return (values | (function.__kwdefaults__ or {})).get(name, MISSING)


def inner_defaults(source: Source, items: Sequence[Item]) -> Defaults:
    """As `defaults_of`, for an inner function, whose defaults were evaluated to `items` at its `def`."""
    spec = source.node.args
    positional = (*spec.posonlyargs, *spec.args)
    given = [*positional[len(positional) - len(spec.defaults) :]]
    given += [parameter for parameter, value in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if value]
    return {parameter.arg: item for parameter, item in zip(given, items, strict=True)}.get


def matched(
    source: Source, arguments: Sequence[Item], keywords: Mapping[str, Item], defaults: Defaults
) -> Variables:
    """Return the item for each parameter, in the parameters' order."""
    spec, name = source.node.args, source.name
    positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    named = [parameter.arg for parameter in spec.kwonlyargs]
    if spec.kwarg:
        raise TypingError(
            f"kernels cannot use the `**{spec.kwarg.arg}` of `{name}`", hint="name each parameter"
        )
    if len(arguments) > len(positional) and not spec.vararg:
        count = len(positional)
        raise TypingError(f"`{name}` takes {count} argument{'s' * (count != 1)}, but got {len(arguments)}")
    given = dict(zip(positional, arguments, strict=False))
    for keyword, item in keywords.items():
        if keyword not in (*positional[len(spec.posonlyargs) :], *named):
            raise TypingError(f"`{name}` has no parameter `{keyword}`")
        if keyword in given:
            raise TypingError(f"`{name}` got two values for `{keyword}`")
        given[keyword] = item
    variables = {}
    for parameter in (*positional, *named):
        found = given.get(parameter) or defaults(parameter)
        if found is None:
            raise TypingError(f"`{name}` needs an argument for `{parameter}`")
        variables[parameter] = found
    if spec.vararg:
        variables[spec.vararg.arg] = Tuple(tuple(arguments[len(positional) :]))
    return variables


def converted(
    build: Builder, name: str, variables: Variables, signatures: Sequence[Signature], is_ufunc: bool
) -> tuple[Variables, Type | None]:
    """Convert the arguments for the signature that suits them best, and return its result type too."""
    items = [plain(build, item) for item in variables.values()]
    best = _chosen(build, name, items, signatures, is_ufunc)
    results = (convert(build, item, type) for item, type in zip(items, best.args, strict=True))
    return dict(zip(variables, results, strict=True)), best.return_type


def _chosen(
    build: Builder, name: str, items: Sequence[Item], signatures: Sequence[Signature], is_ufunc: bool
) -> Signature:
    given, candidates = tuple(item.type for item in items), [signature.args for signature in signatures]
    if is_ufunc and (loop := ufunc_loop(given, candidates)) is not None:
        return signatures[loop]
    for place in ranked(given, candidates):
        if _fits(build, items, signatures[place]):
            return signatures[place]
    raise no_signature(name, given, signatures)


def no_signature(name: str, given: Sequence[Type], signatures: Sequence[Signature]) -> TypingError:
    return TypingError(
        f"`{name}` cannot take `({', '.join(map(str, given))})`",
        hint=f"it takes {' or '.join(map(repr, signatures))}",
    )


def _fits(build: Builder, items: Sequence[Item], signature: Signature) -> bool:
    """Return whether the arguments convert to a signature. The conversions are thrown away."""
    with build.into(ir.Block()):
        try:
            for item, type in zip(items, signature.args, strict=False):
                convert(build, item, type)
        except TypingError:
            return False
    return len(items) == len(signature.args)
