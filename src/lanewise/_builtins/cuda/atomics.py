"""`cuda.atomic`. Each function returns the old element, and updates its components one at a time."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise._builtins.arrays.memory import address_of, locate, require_writable
from lanewise._builtins.vectors.atomics import atomic_extreme, is_whole
from lanewise._builtins.vectors.rows import element_addresses
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import AtomicName
from lanewise._language.constants import integer
from lanewise._language.intrinsic import Intrinsic, Namespace, intrinsic
from lanewise._language.items import Array, Item, Matrix, Vector, shaped
from lanewise._language.promotion import real_type
from lanewise._language.registry import convert, rule
from lanewise._language.weak import with_weakness
from lanewise._types.base import ElementType
from lanewise._types.compounds import MatrixType, VectorType, with_shape
from lanewise._types.scalars import (
    ComplexType,
    ScalarType,
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int32,
    int64,
    uint32,
    uint64,
)
from lanewise.errors import TypingError

_UNSIGNED = (uint32, uint64)
_INTEGERS = (int32, int64, *_UNSIGNED)
_NUMBERS = (*_INTEGERS, float32, float64)
_ADDENDS = (*_NUMBERS, float16, bfloat16, complex64, complex128)


@dataclass(eq=False, repr=False)
class _AtomicRule:
    """The rule for one function of `cuda.atomic`, which takes elements of these `types`."""

    name: str
    primitive: AtomicName
    types: tuple[ElementType, ...]

    def __call__(self, build: Builder, ary: Item, idx: Item, val: Item) -> Item:
        return self.apply(build, ary, idx, val)

    def apply(self, build: Builder, array: Item, index: Item, *operands: Item) -> Item:
        if not isinstance(array, Array):
            raise TypingError(
                f"`cuda.atomic.{self.name}` takes an array and an index, not `{array.type}`",
                hint=f"write `cuda.atomic.{self.name}(a, i, ...)`, not `a[i]`",
            )
        require_writable(array)
        view, element = locate(build, array, index), array.type.dtype
        base = element.base if isinstance(element, VectorType | MatrixType) else element
        if not isinstance(base, ScalarType | ComplexType) or base not in self.types:
            names = ", ".join(f"`{type}`" for type in self.types)
            raise TypingError(
                f"`cuda.atomic.{self.name}` cannot act on `{element}`", hint=f"it takes {names}"
            )
        base = real_type(base)
        if not view.shape:
            addresses = [address_of(view, at) for at in range(0, element.itemsize, base.itemsize)]
        elif isinstance(operands[-1], Vector | Matrix):
            element = with_shape(base, operands[-1].type.shape)
            addresses = element_addresses(build, view, element.shape)
        else:
            raise TypingError(f"an atomic operation takes an index for each of the {array.type.ndim} axes")
        converted = [convert(build, operand, element) for operand in operands]
        columns = [operand.leaves() for operand in converted]
        if self.name == "sub":
            columns = [tuple(build.op("neg", value) for value in columns[0])]
        primitive = self.primitive
        if not base.is_float and primitive in ("nanmin", "nanmax"):
            primitive = "min" if primitive == "nanmin" else "max"
        if (
            primitive in ("min", "max")
            and isinstance(element, VectorType | MatrixType)
            and is_whole(base, operands[0])
        ):
            return shaped(element, atomic_extreme(build, primitive, addresses, base, *operands[0].leaves()))
        old = tuple(
            build.atomic(primitive, address, *values)
            for address, *values in zip(addresses, *columns, strict=True)
        )
        return with_weakness(converted[0].rebuilt(iter(old)), False)


def _declare(name: str, primitive: AtomicName, types: tuple[ElementType, ...], effect: str) -> Intrinsic:
    key = Intrinsic(f"atomic.{name}", f"Given `(ary, idx, val)`, {effect}, and return the old `ary[idx]`.")
    rule(key)(_AtomicRule(name, primitive, types))
    return key


@intrinsic("atomic.cas")
def _cas(build: Builder, ary: Item, idx: Item, old: Item, val: Item) -> Item:
    """Store `val` in `ary[idx]` if that has the bits of `old`, and return what it held."""
    return _AtomicRule("cas", "cas", _NUMBERS).apply(build, ary, idx, old, val)


@intrinsic("atomic.compare_and_swap")
def _compare_and_swap(build: Builder, ary: Item, old: Item, val: Item) -> Item:
    """Store `val` in `ary[0]` if that has the bits of `old`, and return what it held."""
    return _AtomicRule("compare_and_swap", "cas", _NUMBERS).apply(build, ary, integer(0), old, val)


atomic = Namespace(
    "atomic",
    "Indivisible updates of array elements.",
    _declare("add", "add", _ADDENDS, "add `val`"),
    _declare("sub", "add", _ADDENDS, "subtract `val`"),
    _declare("and_", "and", _INTEGERS, "keep only the bits of `val`"),
    _declare("or_", "or", _INTEGERS, "set the bits of `val`"),
    _declare("xor", "xor", _INTEGERS, "flip the bits of `val`"),
    _declare("min", "min", _NUMBERS, "store `val` if it is less"),
    _declare("max", "max", _NUMBERS, "store `val` if it is greater"),
    _declare("nanmin", "nanmin", _NUMBERS, "store `val` if it is less or the element is NaN"),
    _declare("nanmax", "nanmax", _NUMBERS, "store `val` if it is greater or the element is NaN"),
    _declare("inc", "inc", _UNSIGNED, "count up, going to 0 from `val` and above"),
    _declare("dec", "dec", _UNSIGNED, "count down, going to `val` from 0 and from above `val`"),
    _declare("exch", "exch", _NUMBERS, "store `val`"),
    _cas,
    _compare_and_swap,
)
