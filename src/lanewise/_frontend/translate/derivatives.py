"""Calls in a kernel of `diff.grad`, `diff.jacobian`, `diff.stop` and functions with custom derivatives."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import cast

from lanewise._annotations import parameters_of
from lanewise._frontend.translate.frame import PathEnds
from lanewise._frontend.translate.objects.site import CallSite
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import Builder, fresh, zeros
from lanewise._ir.nodes import Value, Values
from lanewise._ir.slopes import ruled, stopped
from lanewise._ir.terms import Term
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import Struct
from lanewise._language.constants import item_of, known_integer
from lanewise._language.derivatives import Argnums, CustomFunction, Derivative, Derived, checked_argnums
from lanewise._language.items import NONE, Array, Item, Matrix, Packed, Record, Scalar, Static, Tuple, Vector
from lanewise._language.optionals import is_none, plain, present
from lanewise._passes.gradients.values import emit_slopes
from lanewise._types.compounds import MATRIX_SIDES
from lanewise._types.scalars import pointer
from lanewise.errors import TypingError


def call(site: CallSite, callee: Item, arguments: Sequence[Item], keywords: Mapping[str, Item]) -> Item:
    target = callee.value if isinstance(callee, Static) else None
    if isinstance(callee, Derived):
        name, argnums = cast(tuple[str, Argnums], callee.tag)
        return _derivative(site, callee.parts[0], name, argnums, arguments, keywords)
    if isinstance(target, Derivative):
        function = item_of(site.build, target._function)
        return _derivative(site, function, target._name, target._argnums, arguments, keywords)
    if isinstance(target, CustomFunction):
        return _custom(site, target, arguments, keywords)
    assert isinstance(target, FunctionType)
    try:
        first, *rest = parameters_of(target).bind(*arguments, **keywords).args
    except TypeError as error:
        raise site.error(f"`diff.{target.__name__}` cannot take these arguments: {error}") from None
    if target.__name__ != "stop":
        return Derived((first,), (target.__name__, checked_argnums(_constant(rest[0]) if rest else 0)))
    if _holds_memory(first):
        raise site.error("in a kernel `diff.stop` takes values, not memory", hint="write `diff.stop(a[i])`")
    return _stopped(site.build, first)


def _holds_memory(item: Item) -> bool:
    return any(isinstance(each, Array | Record) for each in item.descendants())


@contextmanager
def _differentiating(build: KernelBuilder, times: int) -> Iterator[None]:
    """Inline all calls, in code that may be differentiated so many times."""
    saved = build.differentiates, build.inlines_all
    build.differentiates, build.inlines_all = times, True
    try:
        yield
    finally:
        build.differentiates, build.inlines_all = saved


def _constant(item: Item) -> object:
    return tuple(map(known_integer, item.items)) if isinstance(item, Tuple) else known_integer(item)


def _floats(item: Item) -> Values:
    return tuple(leaf for leaf in item.leaves() if leaf.type.is_float)


def _with_floats(item: Item, floats: Iterable[Value]) -> Item:
    rest = iter(floats)
    return item.rebuilt(next(rest) if leaf.type.is_float else leaf for leaf in item.leaves())


def _stopped(build: Builder, item: Item) -> Item:
    return _with_floats(item, [stopped(build, leaf) for leaf in _floats(item)])


def _derivative(
    site: CallSite,
    function: Item,
    name: str,
    argnums: Argnums,
    given: Sequence[Item],
    keywords: Mapping[str, Item],
) -> Item:
    build, arguments, sources = site.build, list(given), dict[Value, Value]()
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    for number in numbers:
        if not -len(given) <= number < len(given):
            raise site.error(f"`argnums` names argument {number}, and the call has {len(given)} by position")
    for number in dict.fromkeys(number % len(given) for number in numbers):
        argument = _checked(site, name, present(build, given[number]))
        arguments[number] = _with_floats(argument, stand_ins := fresh(_floats(argument)))
        sources.update(zip(stand_ins, _floats(argument), strict=True))

    first_array = len(build.local_arrays)
    try:
        with _differentiating(build, build.differentiates + 1), build.into(ir.Block()) as body:
            result = plain(build, site.call(function, *arguments, **keywords))
    except PathEnds:
        raise site.error(f"`diff.{name}` was given a function that never returns") from None
    if not _floats(result) or (name == "grad" and not isinstance(result, Scalar)):
        hint = "take `diff.jacobian` of it" if _floats(result) else "return a float"
        raise site.error(f"`diff.{name}` cannot take a function that returns `{result.type}`", hint=hint)
    body.end = ir.Yield(_floats(result))
    own = list(filter(None, map(build.allocation_at, dict.fromkeys(build.local_arrays[first_array:]))))
    rows = [
        dict(zip(sources, row, strict=True))
        for row in emit_slopes(site.build, body, sources, own, partial(_shadow, build))
    ]
    found = tuple(_jacobian(build, result, arguments[number], iter(rows)) for number in numbers)
    return Tuple(found) if isinstance(argnums, tuple) else found[0]


def _shadow(build: KernelBuilder, array: ir.Allocation) -> Value:
    name = f"gradient of {array.name}"
    build.local_arrays.append(build.allocate_once(object(), "local", array.size, array.alignment, name))
    return build.local_arrays[-1]


def _checked(site: CallSite, name: str, argument: Item) -> Item:
    if _floats(argument):
        return argument
    hint = "pass a float, such as `3.0` for `3`"
    if isinstance(argument, Array | Record):
        hint = "make a vector of it, as in `float32x3(a)`; for whole arrays, use `diff.vjp`"
    raise site.error(f"`diff.{name}` cannot differentiate by an argument of `{argument.type}`", hint=hint)


def _jacobian(build: Builder, result: Item, argument: Item, rows: Iterator[Mapping[Value, Value]]) -> Item:
    """Return a row for each float of the result, in the plainest type that holds them all."""
    if isinstance(result, Tuple):
        return Tuple(tuple(_jacobian(build, each, argument, rows) for each in result.items))
    by = _floats(argument)
    slopes = [[row[each] for each in by] for row in itertools.islice(rows, len(_floats(result)))]
    if isinstance(argument, Scalar) and not isinstance(result, Scalar):
        return _gradient(result, [row[0] for row in slopes])
    found = [
        _gradient(argument, [build.cast(*pair) for pair in zip(row, (each.type for each in by), strict=True)])
        for row in slopes
    ]
    if isinstance(result, Scalar):
        return found[0] if found else NONE
    if (
        isinstance(result, Vector)
        and isinstance(argument, Vector)
        and {len(found), len(by)} <= set(MATRIX_SIDES)
    ):
        return Matrix(Tuple(tuple(found)).leaves(), len(by))
    return Tuple(tuple(found))


def _gradient(like: Item, floats: Iterable[Value]) -> Item:
    """Return an item of the same type with these floats, in which other numbers are zero."""
    return _with_floats(_cleared(like), floats)


def _cleared(item: Item) -> Item:
    if isinstance(item, Scalar | Packed):
        return item.rebuilt(iter(zeros(item.leaves())))
    return (
        item.with_children(tuple(map(_cleared, item.children())))
        if isinstance(item, Tuple | Struct)
        else item
    )


def _custom(
    site: CallSite, custom: CustomFunction, arguments: Sequence[Item], keywords: Mapping[str, Item]
) -> Item:
    """The function gets constants, and the user's derivative takes their place in the chain rule."""
    build, function = site.build, item_of(site.build, custom._function)
    name = getattr(custom._function, "__name__", "function")
    if not build.differentiates:
        return site.call(function, *arguments, **keywords)
    if custom._derivative is None:
        raise site.error(f"`{name}` has no derivative yet", hint=f"give it one with `@{name}.derivative`")
    arguments, keywords = _by_position(site, name, custom._function, arguments, keywords)
    first_array, block, start = len(build.local_arrays), build.block, len(build.block.statements)
    with _differentiating(build, build.differentiates):
        result = site.call(function, *(_stopped(build, each) for each in arguments), **keywords)
    if store := _outer_store(
        ir.Block(block.statements[start:], ir.Yield()), build.local_arrays[first_array:]
    ):
        raise TypingError(
            f"`{name}` has a custom derivative, which cannot cover a float that it stores in an outer array",
            span=store.span,
            hint="return the value, and store it in the caller",
        )
    # The derivative may call the function, which ends because it is differentiated one time less.
    with _differentiating(build, times := build.differentiates - 1):
        given = site.call(item_of(build, custom._derivative), *arguments, **keywords)
    given = given if times else _stopped(build, given)
    parts = (given,) if len(arguments) == 1 else given.children() if isinstance(given, Tuple) else ()
    if len(parts) != len(arguments):
        raise site.error(
            f"the derivative of `{name}` must return an item for each of its {len(arguments)} arguments"
        )
    outputs, inputs, factors = _floats(result), list[Value](), list[Value]()
    for argument, part in zip(arguments, parts, strict=True):
        if is_none(part) or not (_floats(argument) or _holds_memory(argument)):
            continue
        by, count = _floats(argument), len(outputs) * len(_floats(argument))
        numbers = part.leaves() if len(part.leaves()) == count else _floats(part)
        is_turned = isinstance(part, Matrix) and isinstance(argument, Vector) and part.columns != len(by)
        if len(numbers) != count or is_turned or _holds_memory(argument):
            raise site.error(
                f"the derivative of `{name}` returns `{part.type}` for an argument of `{argument.type}`",
                hint=f"return what `diff.jacobian` would for a result of `{result.type}`, or None",
            )
        inputs += by
        factors += (each for column in range(len(by)) for each in numbers[column :: len(by)])
    build = site.build
    return _with_floats(result, ruled(build, outputs, (*outputs, *inputs, *factors), _chain_rule))


def _by_position(
    site: CallSite, name: str, function: object, arguments: Sequence[Item], keywords: Mapping[str, Item]
) -> tuple[Sequence[Item], Mapping[str, Item]]:
    """Return an argument for each parameter, with the defaults filled in, and those that need a keyword."""
    if not isinstance(python := getattr(function, "py_func", function), FunctionType):
        return arguments, keywords
    try:
        bound = parameters_of(python).bind(*arguments, **keywords)
    except TypeError as error:
        raise site.error(f"`{name}` cannot take these arguments: {error}") from None
    named = bound.kwargs
    bound.apply_defaults()
    given = [each if isinstance(each, Item) else item_of(site.build, each) for each in bound.args]
    return given, {key: each for key, each in named.items() if key in bound.kwargs}


def _outer_store(body: ir.Block, own: Sequence[Value]) -> ir.Store | ir.Atomic | None:
    """Return a statement that may write a float to memory other than the `own` arrays."""
    if all(each in own for each in walk.free_values(body) if each.type is pointer):
        return None
    writes = (each for each in walk.statements(body) if isinstance(each, ir.Store | ir.Atomic))
    return next(
        (each for each in writes if each.address.base not in own and walk.moved(each)[0].type.is_float), None
    )


def _chain_rule(outputs: list[Term], inputs: list[Term], slopes: list[Term]) -> Sequence[Term]:
    """The inputs are the outputs as they were computed, the arguments, and a column of factors for each."""
    rows = len(outputs)
    columns = (len(inputs) - rows) // (1 + rows)
    totals, factors = slopes[:rows], iter(inputs[rows + columns :])
    for slope in slopes[rows : rows + columns]:
        totals = [total + slope.cast(total.type) * next(factors).cast(total.type) for total in totals]
    return totals
