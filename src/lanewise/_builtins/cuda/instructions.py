"""The intrinsics that stand for single GPU instructions: bit counts, `fma`, `selp` and cache hints."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from functools import partial

from lanewise._builtins.numbers.comparisons import truth
from lanewise._builtins.numbers.float_bits import nextafter
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import Pointer
from lanewise._language.intrinsic import Intrinsic, intrinsic
from lanewise._language.items import Array, Item, Matrix, Scalar, Vector
from lanewise._language.joins import choose
from lanewise._language.promotion import floats_for, is_half
from lanewise._language.registry import call, rule
from lanewise._language.weak_typing import (
    MATH,
    MIXED,
    WeakTyping,
)
from lanewise._types.scalars import integer_type, uint32
from lanewise.errors import TypingError


def _bits(operand: Scalar) -> Value:
    if not operand.type.is_integer:
        raise TypingError(f"expected an integer, not `{operand.type}`")
    return operand.value


@intrinsic("popc", Scalar)
def popc(build: Builder, x: Scalar) -> Item:
    """Return the number of bits that are set in `x`."""
    return Scalar(build.op("popcount", _bits(x)))


@intrinsic("clz", Scalar)
def clz(build: Builder, x: Scalar) -> Item:
    """Return the number of zeros above the highest bit that is set in `x`."""
    return Scalar(build.op("leading_zeros", _bits(x)))


@intrinsic("ffs", Scalar)
def ffs(build: Builder, x: Scalar) -> Item:
    """Return the place, counted from 1, of the lowest bit that is set in `x`, or 0 if none is."""
    place = build.op("add", build.cast(build.op("trailing_zeros", _bits(x)), uint32), 1)
    return Scalar(build.op("select", build.op("eq", x.value, 0), 0, place))


@intrinsic("brev", Scalar)
def brev(build: Builder, x: Scalar) -> Item:
    """Return the bits of `x` in reverse order, as a uint32 or a uint64."""
    word = build.cast(_bits(x), integer_type(max(x.type.bitwidth, 32), signed=False))
    return Scalar(build.op("reverse_bits", word))


def _on_each(key: Intrinsic, build: Builder, x: Vector | Matrix) -> Item:
    return x.rebuilt(call(build, key, Scalar(value)).leaves()[0] for value in x.components)


for _key in (popc, clz, ffs, brev):
    rule(_key, (Vector, Matrix))(partial(_on_each, _key))


@intrinsic("fma", Scalar, Scalar, Scalar, weak=MIXED)
def fma(build: Builder, a: Scalar, b: Scalar, c: Scalar) -> Item:
    """Return `a * b + c`, rounded once."""
    type = floats_for(a.type, b.type, c.type)
    result = build.op("fma", *(build.cast(operand.value, type) for operand in (a, b, c)))
    if not (is_half(a.type) and a.type is b.type is c.type):
        return Scalar(result)
    # Halves give a float32, as in Numba. If it lies on a tie that the exact value does not, it takes one
    # step towards the right half, so that storing it as a half is no second rounding.
    half = build.op("fma", a.value, b.value, c.value)
    agrees = build.op("eq", build.cast(result, a.type), half)
    return Scalar(build.op("select", agrees, result, nextafter(build, result, build.cast(half, type))))


if hasattr(math, "fma"):
    rule(math.fma, weak=MATH)(lambda build, x, y, z, /: call(build, fma, x, y, z))


@intrinsic("cbrt", Scalar)
def cbrt(build: Builder, a: Scalar) -> Item:
    """Return the cube root of `a`."""
    return Scalar(build.op("cbrt", build.cast(a.value, floats_for(a.type))))


@intrinsic("selp", weak=WeakTyping("unchanged"))
def selp(build: KernelBuilder, predicate: Item, a: Item, b: Item) -> Item:
    """Return `a` if `predicate` is true and `b` if not, without a branch."""
    return choose(build, truth(build, predicate), a, b)


def _access(
    build: Builder, caching: ir.Caching, function: object, array: Array | Pointer, *rest: Item
) -> Item:
    """Index an array, and give the accesses to it a cache operator."""
    start = len(build.block.statements)
    result = call(build, function, array, *rest)
    build.block.statements[start:] = [
        replace(each, caching=caching)
        if isinstance(each, ir.Load | ir.Store) and each.address.base is array.leaves()[0]
        else each
        for each in build.block.statements[start:]
    ]
    return result


def _load(caching: ir.Caching) -> Intrinsic:
    key = Intrinsic(
        f"ld{caching}", f"Given `(array, i)`, read `array[i]` with the cache operator `.{caching}`."
    )
    rule(key, (Array, Pointer))(lambda build, array, i: _access(build, caching, operator.getitem, array, i))
    return key


def _store(caching: ir.Caching) -> Intrinsic:
    summary = f"Given `(array, i, value)`, do `array[i] = value` with the cache operator `.{caching}`."
    key = Intrinsic(f"st{caching}", summary)
    rule(key, (Array, Pointer))(
        lambda build, array, i, value: _access(build, caching, operator.setitem, array, i, value)
    )
    return key


ldca, ldcg, ldcs, ldlu, ldcv = _load("ca"), _load("cg"), _load("cs"), _load("lu"), _load("cv")
stcg, stcs, stwb, stwt = _store("cg"), _store("cs"), _store("wb"), _store("wt")
