"""`grad`, `jacobian` and `custom`. A derivative that is called on the host runs as a kernel of one thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise._frontend.function import declaration_of
from lanewise._frontend.kernel import translate_function
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._language.derivatives import IN_KERNELS, Argnums, CustomFunction, Derivative
from lanewise._language.items import NONE, Array, Item, Record
from lanewise._language.registry import rule
from lanewise._lazy import cached_property
from lanewise._runtime.gradients.transforms import stop
from lanewise._runtime.launch.arguments import bind
from lanewise._runtime.launch.dispatcher import Dispatcher
from lanewise._runtime.launch.jit import jit
from lanewise._span import Span
from lanewise._types.typeof import typeof
from lanewise._values.bridge import object_of
from lanewise.errors import TypingError


def grad(function: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """Return the gradient of a function of values that returns one float, for use in kernels or on the host.

    It has the type of the argument at `argnums`. If that is a tuple, there is a tuple of gradients.
    """
    return _HostDerivative(function, "grad", argnums)


def jacobian(function: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """As `grad`, for a function with any number of results. Each has a row of the Jacobian."""
    return _HostDerivative(function, "jacobian", argnums)


IN_KERNELS.extend((grad, jacobian, stop))


class custom(CustomFunction):
    """Decorate a device function, so that its `derivative` can be given by hand."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        super().__init__(function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def derivative(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a function of the same arguments that returns the derivative, as `jacobian` would.

        For several arguments it returns a tuple with one for each. None stands for no derivative.
        """
        self._derivative = function
        return function


def _store_all(out: Any, value: Any) -> None:
    """In a kernel, store each scalar of a value in a word of its own."""


@rule(_store_all, Array, Item)
def _storing(build: Builder, out: Array, value: Item) -> Item:
    for place, leaf in enumerate(value.leaves()):
        build.store(ir.Address(out.base, out.offset, 8 * place), leaf)
    return NONE


def _users_part(span: Span | None) -> Span | None:
    """Return a chain of calls without those in this file."""
    return None if span is None or span.file == __file__ else span.with_caller(_users_part(span.caller))


class _HostDerivative(Derivative):
    def __init__(self, function: Callable[..., Any], name: str, argnums: Argnums) -> None:
        if not callable(function):
            raise TypeError(f"`diff.{name}` takes a function, not a `{type(function).__name__}`")
        super().__init__(function, name, argnums)
        self._results: dict[tuple[object, ...], Item] = {}  # by the kinds of the arguments

    def __repr__(self) -> str:
        return f"<{self._name} of {getattr(self._function, '__name__', self._function)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return grad if self._name == "grad" else jacobian, (self._function, self._argnums)

    @cached_property
    def _kernels(self) -> tuple[Dispatcher, Dispatcher]:
        def derivative(*arguments: Any) -> Any:
            return self(*arguments)

        def on_host(out: Any, *arguments: Any) -> None:
            _store_all(out, self(*arguments))

        return jit(derivative, device=True), jit(on_host)

    def __call__(self, *arguments: Any) -> Any:
        function, kernel = self._kernels
        bound = bind(arguments, function.py_func)
        if (result := self._results.get(bound.key)) is None:
            given = list(map(typeof, bound.values))
            try:
                result = translate_function(function, given, declaration_of(kernel).options).result
            except TypingError as error:
                error.span = _users_part(error.span)
                raise
            assert result
            if any(isinstance(each, Array | Record) for each in result.descendants()):
                raise TypingError("on the host, a gradient cannot be a struct that holds arrays")
            self._results[bound.key] = result
        words = np.zeros((len(result.leaves()), 8), np.uint8)
        kernel[1, 1](words, *arguments)
        types = [leaf.type for leaf in result.leaves()]
        numbers = (word.view(type.dtype)[0] for word, type in zip(words, types, strict=True))
        leaves = (
            constant(type, float(each) if type.is_float else int(each))
            for type, each in zip(types, numbers, strict=True)
        )
        return object_of(result.rebuilt(leaves))
