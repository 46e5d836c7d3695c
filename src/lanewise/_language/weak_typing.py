"""How a rule treats Python's numbers under `weak_literals`. Each rule is declared with one of these."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal

from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant
from lanewise._language.casts import NUMBER, cast_number
from lanewise._language.items import Array, Item, Matrix, Scalar, Static, Tuple, Vector
from lanewise._language.promotion import NumberType, join_numbers, real_type
from lanewise._language.weak import Weak, WeakScalar, type_beside, with_weakness
from lanewise._types.scalars import ComplexType, ScalarType, int64


@dataclass(eq=False, repr=False)
class WeakTyping:
    """Which weak operands take the type of the typed ones beside them, and whether the result is weak.

    The result is one of these:

        "typed"      never weak
        "weak"       always weak, as a length is
        "python"     weak if no operand is typed, since Python would then give a plain number
        "math"       weak unless an operand is a typed float, whose precision it keeps
        "items"      the items of a tuple among the operands, as they are; without a tuple it is typed
        "unchanged"  as the rule made it
    """

    result: Literal["typed", "weak", "python", "math", "items", "unchanged"]
    mixed: slice | None = None  # the positional operands that agree on one type; keywords follow them
    in_tuples: bool = False  # the items of a tuple count as operands
    compares: bool = False  # so an integer that may be negative must not become unsigned
    is_power: bool = False  # a whole exponent leaves the base's type as it is
    start: int | None = None  # the default of the keyword `start`

    def apply(
        self, rule: Callable[..., Item], build: Builder, items: Sequence[Item], keywords: Mapping[str, Item]
    ) -> Item:
        if self.start is not None and len(items) == 1:
            keywords = {"start": WeakScalar(Constant(int64, self.start)), **keywords}
        types, operands = list(self._types([*items, *keywords.values()])), list(items)
        if self.mixed and self._mixes(items) and (beside := list(self._types(items[self.mixed]))):
            adapt = partial(self._adapted, build, reduce(join_numbers, beside))
            operands[self.mixed] = map(adapt, items[self.mixed])
            keywords = {name: adapt(item) for name, item in keywords.items()}
        return self._marked(rule(build, *operands, **keywords), items, types)

    def _mixes(self, items: Sequence[Item]) -> bool:
        if self.is_power and type(items[0]) is Scalar and isinstance(items[1], WeakScalar):
            return not items[1].type.is_integer
        return not any(isinstance(item, Vector | Matrix) for item in items)  # a vector converts any scalar

    def _types(self, items: Iterable[Item]) -> Iterator[NumberType]:
        """Yield the types of the numbers that are not weak."""
        for item in items:
            if isinstance(item, NUMBER) and not isinstance(item, Weak):
                yield item.type
            elif isinstance(item, Array) and isinstance(item.type.dtype, ScalarType | ComplexType):
                yield item.type.dtype
            elif isinstance(item, Tuple) and self.in_tuples:
                yield from self._types(item.items)

    def _adapted(self, build: Builder, other: NumberType, item: Item) -> Item:
        if isinstance(item, Tuple) and self.in_tuples:
            return item.with_children(tuple(self._adapted(build, other, part) for part in item.items))
        if not (isinstance(item, NUMBER) and isinstance(item, Weak)):
            return item
        if self.compares and not real_type(other).is_float and not isinstance(item.leaves()[0], Constant):
            return item
        return cast_number(build, item, type_beside(item, other))

    def _marked(self, result: Item, items: Sequence[Item], types: Sequence[NumberType]) -> Item:
        moves_items = self.result == "items" or (self.in_tuples and isinstance(result, Tuple))
        if self.result == "unchanged" or not isinstance(result, (*NUMBER, Tuple)):
            return result
        if moves_items and any(isinstance(item, Tuple) for item in items):
            return result
        if self.result in ("python", "math") and all(
            isinstance(item, (*NUMBER, Tuple, Static)) for item in items
        ):
            return with_weakness(
                result, not any(self.result == "python" or real_type(type).is_float for type in types)
            )
        return with_weakness(result, self.result == "weak")


ALL = slice(None)

TYPED = WeakTyping("typed")
MIXED = WeakTyping("typed", ALL)  # as NumPy's functions are
COUNT = WeakTyping("weak")
ARITHMETIC = WeakTyping("python", ALL)
COMPARISON = WeakTyping("python", ALL, compares=True)
SEARCH = WeakTyping("python", ALL, in_tuples=True, compares=True)
MATH = WeakTyping("math", ALL)
REARRANGES = WeakTyping("items")
