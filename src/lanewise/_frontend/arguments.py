"""Matches the arguments of a call with a function's parameters, and with its signatures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType

from lanewise._builtins.constants import item_of
from lanewise._builtins.items import Item, Tuple
from lanewise._builtins.optionals import plain
from lanewise._builtins.promotion import join_numbers
from lanewise._builtins.registry import convert
from lanewise._frontend.frame import Variables
from lanewise._frontend.syntax import Source
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._types.base import Signature, Type
from lanewise._types.scalars import ComplexType, ScalarType
from lanewise.errors import TypingError

Defaults = Callable[[str], Item | None]


def defaults_of(build: Builder, source: Source, function: FunctionType) -> Defaults:
    spec = source.node.args
    names = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    values = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    values |= function.__kwdefaults__ or {}
    return lambda name: item_of(build, values[name], name) if name in values else None


def inner_defaults(source: Source, items: Sequence[Item]) -> Defaults:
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
    build: Builder, name: str, variables: Variables, signatures: Sequence[Signature]
) -> tuple[Variables, Type | None]:
    """Convert the arguments for the signature that suits them best, and return its result type too."""
    items = [plain(build, item) for item in variables.values()]
    fitting = [signature for signature in signatures if _fits(build, items, signature)]
    if not fitting:
        given = ", ".join(str(item.type) for item in items)
        raise TypingError(
            f"`{name}` cannot take `({given})`", hint=f"it takes {' or '.join(map(repr, signatures))}"
        )
    best = min(fitting, key=lambda signature: sorted(map(_distance, items, signature.args), reverse=True))
    results = (convert(build, item, type) for item, type in zip(items, best.args, strict=True))
    return dict(zip(variables, results, strict=True)), best.return_type


def _fits(build: Builder, items: Sequence[Item], signature: Signature) -> bool:
    with build.into(ir.Block()):
        try:
            for item, type in zip(items, signature.args, strict=False):
                convert(build, item, type)
        except TypingError:
            return False
    return len(items) == len(signature.args)


def _distance(item: Item, target: Type) -> tuple[bool, bool, int]:
    """Rank a conversion: those that may lose something last, then those to another kind of number."""
    given = item.type
    if not (isinstance(given, ScalarType | ComplexType) and isinstance(target, ScalarType | ComplexType)):
        return False, False, int(given != target)
    other_kind = given.dtype.kind.replace("u", "i") != target.dtype.kind.replace("u", "i")
    return join_numbers(given, target) != target, other_kind, abs(target.itemsize - given.itemsize)
