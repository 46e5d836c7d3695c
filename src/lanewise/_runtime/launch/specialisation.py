"""Which facts about a launch's arrays are worth a variant of the kernel."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lanewise._analysis.alignment import WIDEST
from lanewise._analysis.usage import ArrayUsage
from lanewise._ir.assumptions import Assumptions
from lanewise._runtime.devices.protocol import ByteRange
from lanewise._runtime.memory.traits import ArrayTraits
from lanewise._types.base import ArrayType, ElementType
from lanewise.errors import TypingError

_LOW = operator.itemgetter(0)


def assumptions_for(
    usages: Sequence[ArrayUsage], arrays: Sequence[ArrayTraits], wide_accesses: bool
) -> Assumptions:
    """Return the strides, extents and alignments to compile with.

    A GPU has `wide_accesses`, which move several scalars at once but must be aligned to their whole size.
    """
    constants, multiples = [], []
    for usage, traits in zip(usages, arrays, strict=True):
        array, known = usage.array, {}
        if traits.dense_axis is not None:
            known[array.strides[traits.dense_axis]] = array.itemsize
        if traits.small_extent and usage.gains_from_last_extent:
            known[array.shape[-1]] = traits.small_extent
            if traits.dense_rows:
                known[array.strides[-2]] = traits.small_extent * array.itemsize
        constants += sorted(known.items())
        # Alignment past the usual one is a matter of luck, and would only multiply the variants.
        element = traits.type.dtype
        usual = max(element.alignment if wide_accesses else 1, natural_alignment(element.dtype))
        if wide_accesses and traits.small_extent and usage.gains_from_last_extent:  # a row may be one access
            usual = max(usual, math.gcd(traits.small_extent * array.itemsize, WIDEST))
        for position, alignment in zip((array.pointer, *array.strides), traits.alignments, strict=True):
            if not (wide_accesses and alignment == WIDEST):
                alignment = min(alignment, usual)
            if alignment > 1 and position not in known:
                multiples.append((position, alignment))
    return Assumptions(tuple(constants), tuple(multiples))


def declared_traits(type: ArrayType) -> ArrayTraits:
    """Return what a type alone says of an array, taking it to be aligned as in CUDA C."""
    dense_axis = None if type.layout == "A" or not type.ndim else 0 if type.layout == "F" else type.ndim - 1
    alignments = (min(type.dtype.alignment, WIDEST),) * (1 + type.ndim)
    return ArrayTraits(
        type, None, False, False, type.layout.strip("A"), dense_axis, None, False, alignments, False
    )


def generic_traits(traits: ArrayTraits, type: ArrayType) -> ArrayTraits:
    """Return the traits that all arrays of this type share, unless they are misaligned."""
    natural = natural_alignment(type.dtype.dtype)
    alignment = natural if min(traits.alignments) >= natural else 1
    return replace(declared_traits(type), alignments=(alignment,) * (1 + type.ndim))


def are_disjoint(ranges: Sequence[ByteRange], written: Sequence[int]) -> bool:
    """Return whether each of the arrays numbered in `written` is clear of all the other arrays."""
    end = 0  # usually no two overlap at all, which one pass in order of address shows
    for low, high, _ in sorted(ranges, key=_LOW):
        if low < end:
            break
        end = high
    else:
        return True
    return not any(
        other != index and max(low, ranges[index][0]) < min(high, ranges[index][1])
        for index in written
        for other, (low, high, _) in enumerate(ranges)
    )


def check_usage(usage: ArrayUsage, traits: ArrayTraits) -> None:
    """Refuse an array on which the kernel's accesses cannot be carried out."""
    name = usage.array.name
    if usage.is_written and traits.type.readonly:
        raise TypingError(
            f"the kernel writes to `{name}`, which is read-only", hint="pass a writable copy, `np.array(a)`"
        )
    for size in usage.atomic_sizes:
        if not _allows_atomics(traits.type.dtype, min(traits.alignments), size):
            raise ValueError(
                f"the kernel uses atomics on `{name}`, which is misaligned: its elements must lie at "
                f"multiples of {size}. Pass a copy, `a.copy()`; for records, make the dtype with `align=True`"
            )


def _allows_atomics(element: ElementType, alignment: int, size: int) -> bool:
    """A wider atomic comes from a view that the kernel makes, and `require_aligned_atomics` checks it."""
    offsets = [offset for offset, part in _fields(element.dtype) if part == size]
    return alignment >= min(size, natural_alignment(element.dtype)) and not any(at % size for at in offsets)


def natural_alignment(dtype: np.dtype[Any]) -> int:
    return max((size for _, size in _fields(dtype) if size in (2, 4, 8)), default=1)


def _fields(dtype: np.dtype[Any], start: int = 0) -> list[tuple[int, int]]:
    """Return the offset and size of each kind of scalar in a dtype."""
    dtype = dtype.base
    if not dtype.names or not dtype.fields:
        return [
            (start, dtype.alignment if dtype.kind in "SU" else dtype.itemsize // (1 + (dtype.kind == "c")))
        ]
    fields = [dtype.fields[name] for name in dtype.names]
    return [scalar for field in fields for scalar in _fields(field[0], start + field[1])]
