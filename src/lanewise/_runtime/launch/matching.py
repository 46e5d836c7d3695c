"""Matching the arguments of a launch to the signatures that a kernel declares."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from lanewise._ir.evaluate import convert
from lanewise._ir.nodes import Number
from lanewise._runtime.memory.traits import ArrayTraits
from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import PointerType, RecordType, StaticType
from lanewise._types.parameters import flattened, has_pointers, parameter_places
from lanewise._types.ranking import Harshness, Types, harshness, paired, ranked
from lanewise._types.scalars import ComplexType, ScalarType, TimeType
from lanewise.errors import TypingError

# The parameters that one argument gave, and what turns them into those of the declared type.
Conversion: TypeAlias = tuple[slice, Callable[[list[Number]], list[Number]]]


def best_match(name: str, given: Types, arrays: Sequence[ArrayTraits], candidates: Sequence[Types]) -> Types:
    """Return the best candidate of those that a launch can convert its arguments for."""
    for place in ranked(given, candidates):
        remaining = iter(arrays)
        if all(_fits(*pair, remaining) for pair in paired(given, candidates[place])):
            _refuse_unclear_address(name, given, candidates[place], candidates)
            return candidates[place]
    wanted = " or ".join(f"`({', '.join(map(str, candidate))})`" for candidate in candidates)
    raise TypingError(
        f"kernel `{name}` is declared for {wanted}, and was given `({', '.join(map(str, given))})`",
        hint="convert the arguments, as in `np.ascontiguousarray(a, np.float32)` or `int(x)`, "
        "or leave the signature out",
    )


def conversions(given: Types, declared: Types) -> list[Conversion]:
    """Return the conversions that a match needs, from last to first, since one may add a parameter."""
    found: list[Conversion] = [
        (place, partial(_converted, source, target))
        for (source, place), target in zip(parameter_places(given), flattened(declared), strict=True)
        if source != target and isinstance(target, ScalarType | ComplexType | TimeType)
    ]
    return found[::-1]


def apply_conversions(needed: Sequence[Conversion], parameters: list[Number]) -> None:
    for place, conversion in needed:
        parameters[place] = conversion(parameters[place])


def _refuse_unclear_address(name: str, given: Types, best: Types, candidates: Sequence[Types]) -> None:
    """An address does not say what it points to, so it cannot choose between signatures."""
    for rival in candidates if has_pointers(*best) else ():
        pairs = zip(paired(given, best), paired(given, rival), strict=False)
        differences = [(type, ours, theirs) for (type, ours), (_, theirs) in pairs if ours != theirs]
        if differences and all(
            isinstance(type, ScalarType) and isinstance(ours, PointerType) and isinstance(theirs, PointerType)
            for type, ours, theirs in differences
        ):
            raise TypingError(
                f"kernel `{name}` could take an address as `{differences[0][1]}` or `{differences[0][2]}`",
                hint="pass the array itself for the pointer",
            )


def _fits(given: Type, declared: Type, arrays: Iterator[ArrayTraits]) -> bool:
    if isinstance(given, ArrayType | RecordType):
        orders = next(arrays).orders  # a single row or column is in both orders
        if isinstance(given, ArrayType) and isinstance(declared, ArrayType):
            alike = (given.dtype, given.ndim) == (declared.dtype, declared.ndim)
            return alike and declared.layout in f"A{orders}"
    return harshness(given, declared) < Harshness.FORCED


def _converted(
    source: Type, target: ScalarType | ComplexType | TimeType, numbers: list[Number]
) -> list[Number]:
    if isinstance(target, TimeType):
        assert isinstance(source, TimeType)
        return [int(target(source.from_ticks(*numbers)).view("i8"))]
    if isinstance(source, StaticType) and isinstance(source.value, int):
        numbers = [int(source.value)]
    if isinstance(target, ComplexType):
        return [convert(number, target.part) for number in (*numbers, 0.0)[:2]]
    (number,) = numbers
    if target.is_float and abs(number) < 2**53:
        number = float(number)  # exact, and quicker to round
    return [convert(number, target)]
