"""The translations of one kernel, and the choice among them by the types of the arguments."""

from __future__ import annotations

import enum
import inspect
import itertools
import operator
from typing import Any

from lanewise._annotations import parameters_of
from lanewise._forks import COMPILING
from lanewise._frontend.function import SourceFunction, declaration_of
from lanewise._runtime.launch.arguments import Bound
from lanewise._runtime.launch.matching import best_match
from lanewise._runtime.launch.variants import TypedKernel
from lanewise._types.base import Type
from lanewise._types.compounds import InstanceType, StaticType, TupleType
from lanewise._types.ranking import Types
from lanewise._types.typeof import typeof, weak_typeof
from lanewise.errors import TypingError

_MOST_KEYS = 512
# A program can make new functions, strings and classes without end, and each needs a translation of its own.
_MOST_FOR_OBJECTS = 64

_clock = itertools.count()


class Kernel:
    """Users see a `Dispatcher`, and the rest of the runtime works with this object behind it."""

    def __init__(self, source: SourceFunction) -> None:
        self.source = source
        self.py_func, self.options, self.signatures, self.is_device, _ = declaration_of(source)
        self.arity = self.py_func.__code__.co_argcount
        self.translations: dict[Types, TypedKernel] = {}
        self._python_signature: tuple[object, inspect.Signature | None] = None, None  # for these defaults
        self.extensions: list[Any] = []  # `shortcuts.ll` leaves launches to Python unless this is empty
        self.shortcut_count = 0  # in all its configurations
        self._by_key: dict[tuple[object, ...], TypedKernel] = {}
        self._last_uses: dict[TypedKernel, int] = {}  # of those whose types name objects of the user's

    def by_position(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Return the arguments of a launch in the order of the parameters, with the defaults filled in."""
        defaults, signature = self._python_signature
        if signature is None or defaults is not self.py_func.__defaults__:
            signature = parameters_of(self.py_func, follow_wrapped=False)
            self._python_signature = self.py_func.__defaults__, signature
        try:
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            if bound.kwargs.keys() & keywords:
                raise TypeError("a keyword-only argument cannot be given in a launch")
        except TypeError as error:
            count = len(arguments) + len(keywords)
            takes = ", ".join(signature.parameters)
            raise TypingError(
                f"kernel `{self.py_func.__name__}({takes})` was given {count} arguments: {error}"
            ) from None
        return bound.args

    def types_of(self, bound: Bound) -> Types:
        return tuple(map(weak_typeof if self.options.weak_literals else typeof, bound.values))

    def typed_for(self, bound: Bound) -> TypedKernel:
        """Return the translation that takes these arguments."""
        typed = self._by_key.get(bound.key)
        if typed is None or (typed.readings.log and typed.readings.have_changed()):
            self.by_position(tuple(bound.values), {})  # refuses too many arguments
            types, declared = self.types_of(bound), [signature.args for signature in self.signatures]
            if declared:
                types = best_match(self.py_func.__name__, types, bound.traits, declared)
            with COMPILING:
                typed = self.typed(types)
                if len(self._by_key) >= _MOST_KEYS:
                    self._by_key.clear()
                self._by_key[bound.key] = typed
        elif typed in self._last_uses:
            self._last_uses[typed] = next(_clock)
        return typed

    def typed(self, types: Types) -> TypedKernel:
        """Return the translation for these types. It is made again if an object that it read has changed."""
        with COMPILING:
            typed = self.translations.get(types)
            if typed is None or typed.readings.have_changed():
                stale, typed = typed, TypedKernel(self.source, types)
                if stale:
                    self._forget(stale)
                self.translations[types] = typed
            if any(map(_names_an_object, types)):
                self._last_uses[typed] = next(_clock)
                if len(self._last_uses) > _MOST_FOR_OBJECTS:
                    self._forget(min(self._last_uses.copy().items(), key=operator.itemgetter(1))[0])
            return typed

    def translate_again(self) -> None:
        with COMPILING:
            self.translations = {types: TypedKernel(self.source, types) for types in self.translations}
            self._last_uses = {self.translations[old.types]: use for old, use in self._last_uses.items()}
            self._by_key, self.shortcut_count = {}, 0

    def _forget(self, typed: TypedKernel) -> None:
        self.translations.pop(typed.types, None)
        self._last_uses.pop(typed, None)
        self._by_key = {key: each for key, each in self._by_key.items() if each is not typed}


def _names_an_object(type: Type) -> bool:
    """Return whether a type keeps an object or a class of the user's alive."""
    if isinstance(type, TupleType):
        return type.named is not None or any(map(_names_an_object, type.items))
    if isinstance(type, StaticType):
        return not (type.value is None or isinstance(type.value, enum.Enum))
    return isinstance(type, InstanceType)
