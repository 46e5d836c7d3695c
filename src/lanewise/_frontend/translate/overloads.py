"""Calls, operators and attributes that the program has overloaded.

The candidates are tried in turn, as in Numba, and the first that compiles is kept. One is passed over if its
chooser returns None or raises a typing error, or if the function that it chooses does not compile.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from types import FunctionType
from typing import Any, TypeAlias

from lanewise._annotations import parameters_of
from lanewise._frontend.function import SourceFunction
from lanewise._frontend.source.operators import FALLBACKS
from lanewise._frontend.translate.descriptions import described
from lanewise._frontend.translate.flow import attempt, errors_put_off
from lanewise._frontend.translate.frame import PathEnds
from lanewise._frontend.translate.objects import attributes
from lanewise._frontend.translate.objects.site import CallSite
from lanewise._ir import nodes as ir
from lanewise._language.bundles import EnumMember, Instance, Optional, Struct
from lanewise._language.intrinsic import CudaName
from lanewise._language.items import NONE, Array, Item, Matrix, Record, Static, Tuple, Vector
from lanewise._language.objects import field_names
from lanewise._language.optionals import present, with_axes_read
from lanewise._language.registry import Method, refusal
from lanewise._options import Options
from lanewise._types.base import Signature, declared_type
from lanewise._types.numba import numba_classes
from lanewise._types.overloads import TARGETS, Overload, OverloadedMethod, is_numbas, registered
from lanewise._types.signatures import read_signature
from lanewise._types.to_numba import takes_numbas_types, to_numba
from lanewise.errors import LanewiseError, TypingError

Candidate: TypeAlias = Callable[[], Item | None]  # None means that it does not take these arguments


_method = cache(OverloadedMethod)


def call(
    site: CallSite, function: object, items: Sequence[Item], keywords: Mapping[str, Item], built_in: Candidate
) -> Item | None:
    """Apply a function or an operator that has overloads, or else its `built_in` meaning."""
    keys = [function]
    if items and (function is operator.truth or not isinstance(items[0], Array)):  # `+=` changes an array
        keys += [plain for key, plain in FALLBACKS.items() if key is function]
    overloads = [each for key in keys for each in site.frame.translation.overloads.get(id(key), ())]
    result = _Call(site, items, keywords).first(overloads, built_in, _numba_knows(keys[-1], items))
    if result and function is operator.truth:
        return site.rule(operator.truth, result)
    return NONE if result and function is operator.setitem else result


def attribute(site: CallSite, owner: Item, name: str) -> Item | None:
    """Read an attribute or a method whose name has overloads, though perhaps only for other types."""
    built_in = partial(attributes.read, site, owner, name)
    if name in ((owner.type.dtype.names or ()) if isinstance(owner, Record) else field_names(owner)):
        return built_in()
    if _members(site, owner, "method", name):
        return Method(_method(name), owner)
    return _Call(site, [owner], {}).first(_members(site, owner, "attribute", name), built_in)


def call_function(
    site: CallSite, function: object, items: Sequence[Item], keywords: Mapping[str, Item], as_usual: Candidate
) -> Item:
    """Call an overloaded method, or a function that is no builtin. Its Python body is often a stub."""
    if isinstance(function, OverloadedMethod):

        def built_in() -> Item | None:
            method = attributes.read(site, items[0], function.__name__)
            return method and site.call(method, *items[1:], **keywords)

        overloads = _members(site, items[0], "method", function.__name__)
        result = _Call(site, items, keywords).first(overloads, built_in)
    else:
        has_meaning = isinstance(function, type | SourceFunction)
        result = call(site, function, items, keywords, as_usual if has_meaning else lambda: None)
    if result is None:
        raise site.error(
            refusal(function, items, keywords), hint="none of its overloads for kernels takes these types"
        )
    return result


def _members(site: CallSite, owner: Item, kind: str, name: str) -> list[Overload]:
    overloads = site.frame.translation.overloads.get((kind, name), ())
    return [each for each in overloads if _is_of(described(owner, False), each.subject)]


def _is_of(given: Any, subject: Any) -> bool:
    """Return whether a type is `subject`, or belongs to it if that is a class of types."""
    given = to_numba(given) if is_numbas(subject) else given
    is_class = isinstance(subject, type) and not declared_type(subject)
    return isinstance(given, subject) if is_class else bool(given == subject)


def _numba_knows(function: object, items: Sequence[Item]) -> bool:
    """Return whether our meaning for a call is Numba's too, which a generic overload cannot replace."""
    if isinstance(function, CudaName):
        return True
    parts = [part for item in items for part in item.descendants()]
    if any(isinstance(part, Tuple) and (part.named or function is operator.mul) for part in parts):
        return False
    is_ours = any(isinstance(part, Vector | Matrix | Struct | Instance | EnumMember) for part in parts)
    return not is_ours and getattr(function, "__module__", None) in ("_operator", "builtins", "math", "cmath")


class _Call:
    """One call, and what has gone wrong with its candidates."""

    def __init__(self, site: CallSite, items: Sequence[Item], keywords: Mapping[str, Item]) -> None:
        self.site, self.items, self.keywords = site, items, keywords
        self.failures: list[TypingError] = []  # in chosen functions, which tell the user most
        self.refusals: list[TypingError] = []

    def first(
        self, overloads: Sequence[Overload], built_in: Candidate, is_known: bool = False
    ) -> Item | None:
        """Use the first candidate that compiles. If `is_known`, `built_in` goes before generic overloads."""
        early = [each for each in overloads if TARGETS[each.target]]
        late = [each for each in overloads if not TARGETS[each.target]]
        if not is_known:
            early, late = early + late, []
        result = self._overloaded(early) or self._tried(built_in, self.refusals) or self._overloaded(late)
        if result is None and (errors := self.failures or self.refusals):
            raise errors[0]
        return result

    def _overloaded(self, overloads: Sequence[Overload]) -> Item | None:
        for overload in overloads:
            for function, unwraps in self._functions(overload):
                if result := self._tried(partial(self._invoke, function, unwraps), self.failures):
                    return result
        return None

    def _invoke(self, function: Item, unwraps: bool) -> Item:
        def given(item: Item) -> Item:
            return present(self.site.build, item) if unwraps else item

        keywords = {name: given(item) for name, item in self.keywords.items()}
        return self.site.call(function, *map(given, self.items), **keywords)

    def _functions(self, overload: Overload) -> Iterator[tuple[Item, bool]]:
        """Yield each function that a chooser offers, and whether it takes optionals for what they hold."""
        items = [with_axes_read(self.site.build, item) for item in (*self.items, *self.keywords.values())]
        held = [item.parts[1] if isinstance(item, Optional) else item for item in items]
        asked = []
        for given in (items, held):
            for literals in (overload.prefer_literal, not overload.prefer_literal):
                if (types := tuple(described(item, literals) for item in given)) in asked:
                    continue
                asked.append(types)
                function = self._chosen(overload, types)
                if isinstance(function, TypingError):
                    self.refusals.append(function)
                elif _asks_for_literals(function) and types != tuple(described(item, True) for item in given):
                    continue
                elif function is not None:
                    yield Static(function), given is held

    def _chosen(self, overload: Overload, types: tuple[Any, ...]) -> object:
        """Ask once, since a function must be the same one each time that a loop or a recursion is read."""
        known, key = self.site.frame.translation.choices, (id(overload), types, *self.keywords)
        if key not in known:
            known[key] = _ask(overload, types, list(self.keywords))
            registered()  # a chooser may import more overloads
        found = known[key]
        if isinstance(found, TypingError):  # each call gives it its own place
            return self.site.error(found.message, hint=found.hint)
        return found

    def _tried(self, candidate: Candidate, problems: list[TypingError]) -> Item | None:
        """Emit a candidate's code and return its result, or else leave no trace of it."""
        frame, build, block = self.site.frame, self.site.build, ir.Block()
        translation, results = frame.translation, list[Item | None]()
        saved = frame.variables, translation.used_iterators, build.size
        with errors_put_off(translation) as errors:
            attempt(frame, block, lambda: results.append(candidate()))
        frame.at(self.site.node)
        if errors or results == [None]:
            frame.variables, translation.used_iterators, build.size = saved
            problems += errors
            return None
        build.block.statements += block.statements
        if not results:
            raise PathEnds
        return results[0]


def _asks_for_literals(function: object) -> bool:
    return isinstance(function, SourceFunction) and "literally" in function.py_func.__code__.co_names


def _ask(overload: Overload, types: Sequence[Hashable], names: Sequence[str]) -> object:
    """Return the function that a chooser picks, None, or the error with which it refuses."""
    chooser, count = overload.chooser, len(types) - len(names)
    given = list(map(to_numba, types)) if takes_numbas_types(overload) else types
    arguments, keywords = given[:count], dict(zip(names, given[count:], strict=True))
    try:
        parameters_of(chooser).bind(*arguments, **keywords)
    except TypeError:
        return None
    try:
        function = chooser(*arguments, **keywords)
    except (
        Exception
    ) as error:  # any but a typing error is a bug in the chooser, and its traceback shows where
        if isinstance(error, TypingError):
            return error
        if isinstance(error, LanewiseError) or "NumbaError" in numba_classes(error):
            return TypingError(str(error))
        raise
    signatures = []
    if isinstance(function, tuple) and len(function) == 2:
        signatures, function = [Signature(None, read_signature(function[0]).args)], function[1]
    if function is not None and not callable(function):
        return TypingError(
            f"the chooser `{getattr(chooser, '__name__', chooser)}` returned `{type(function).__name__}`",
            hint="return the function to compile, or None",
        )
    return SourceFunction(function, Options(), signatures) if isinstance(function, FunctionType) else function
