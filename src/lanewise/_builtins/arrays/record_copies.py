"""Copies one record to another. The bytes between fields stay, since they may be another view's field."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lanewise._builtins.arrays import overlap
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Address, Value, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.constants import ZERO
from lanewise._language.items import Array
from lanewise._types.dtypes import ScalarField, scalar_fields, scalar_types
from lanewise._types.scalars import integer_type

_MOST_UNROLLED = 64  # words; more are copied by a loop


class _Repeat(NamedTuple):
    """A field that is an array of records with gaps in them."""

    start: int
    times: int
    stride: int
    pieces: list[range | _Repeat]  # of one element


def copy_record(build: Builder, target: Array, source: Array) -> None:
    """Copy between arrays with no axes, as if all of the source were read first."""
    element = source.type.dtype
    if build.differentiates and any(each.is_float for each in scalar_types(element.dtype)):
        return _copy_scalars(build, target, source)
    pieces = _pieces(element.dtype)
    copier = _Copier(build, target, source, math.gcd(4, element.itemsize, *_boundaries(pieces)))
    if _byte_count(pieces) <= _MOST_UNROLLED * copier.word or not overlap.may_share_memory(
        build, target, source
    ):
        copier.copy(pieces, ZERO)
        return
    ahead = overlap.bytes_between(build, source, target)
    starts_inside = build.op("and", build.op("lt", 0, ahead), build.op("lt", ahead, element.itemsize))
    build.branch(
        starts_inside,
        lambda: replace(copier, backwards=True).copy(pieces, ZERO),
        lambda: copier.copy(pieces, ZERO),
    )


def _copy_scalars(build: Builder, target: Array, source: Array) -> None:
    """Move floats as floats, which have derivatives. They go through a local copy, in case of an overlap."""
    dtype = source.type.dtype.dtype
    assert isinstance(build, KernelBuilder)
    base = build.allocate_once((_copy_scalars, build.span, dtype), "local", dtype.itemsize, 8, "record")
    build.local_arrays.append(base)
    spare = replace(source, base=base, offset=ZERO)

    def move(to: Array, origin: Array, field: ScalarField, offset: Value) -> Values:
        if not field.shape:
            source_at, target_at = (
                Address(each.base, build.op("add", each.offset, offset), field.offset)
                for each in (origin, to)
            )
            build.store(target_at, build.load(source_at, field.type))
            return ()
        inner = field._replace(shape=field.shape[1:], strides=field.strides[1:])

        def trip(index: Value) -> Values:
            move(to, origin, inner, build.op("add", offset, build.op("mul", index, field.strides[0])))
            return (build.op("add", index, 1),)

        return build.loop_while((ZERO,), lambda index: build.op("lt", index, field.shape[0]), trip)

    for to, origin in ((spare, source), (target, spare)):
        for field in scalar_fields(dtype):
            move(to, origin, field, ZERO)


def _pieces(dtype: np.dtype[Any], start: int = 0) -> list[range | _Repeat]:
    """Return the bytes that fields fill, in order, with neighbours joined."""
    base = dtype.base
    if not base.names or not base.fields or not dtype.itemsize:
        return [range(start, start + dtype.itemsize)]
    if dtype.shape:
        inner, count = _pieces(base), dtype.itemsize // base.itemsize
        is_dense = inner == [range(base.itemsize)]
        return [
            range(start, start + dtype.itemsize) if is_dense else _Repeat(start, count, base.itemsize, inner)
        ]
    fields = (base.fields[name] for name in base.names)
    parts = (piece for field, offset, *_ in fields for piece in _pieces(field, start + offset))
    joined: list[range | _Repeat] = []
    for piece in sorted(parts, key=lambda piece: piece.start):
        last = joined[-1] if joined else None
        if isinstance(last, range) and isinstance(piece, range) and piece.start <= last.stop:
            joined[-1] = range(last.start, max(last.stop, piece.stop))
        else:
            joined.append(piece)
    return joined


def _boundaries(pieces: Sequence[range | _Repeat]) -> Iterator[int]:
    """Yield the numbers that the size of a word must divide."""
    for piece in pieces:
        yield piece.start
        yield from [piece.stop] if isinstance(piece, range) else [piece.stride, *_boundaries(piece.pieces)]


def _byte_count(pieces: Sequence[range | _Repeat]) -> int:
    return sum(
        len(each) if isinstance(each, range) else each.times * _byte_count(each.pieces) for each in pieces
    )


@dataclass(eq=False, repr=False)
class _Copier:
    """Emits the loads and stores of one copy, each of which moves one word."""

    build: Builder
    target: Array
    source: Array
    word: int  # in bytes
    backwards: bool = False

    def copy(self, pieces: Sequence[range | _Repeat], offset: Value) -> Values:
        """Copy pieces whose places count from `offset` bytes into the record."""
        if _byte_count(pieces) <= _MOST_UNROLLED * self.word:
            self._unrolled(list(self._words(pieces, 0)), offset)
        elif len(pieces) > 1:
            for piece in pieces[::-1] if self.backwards else pieces:
                self.copy([piece], offset)
        elif isinstance(piece := pieces[0], range):
            self._loop(_Repeat(piece.start, len(piece) // self.word, self.word, [range(self.word)]), offset)
        else:
            self._loop(piece, offset)
        return ()

    def _words(self, pieces: Sequence[range | _Repeat], start: int) -> Iterator[int]:
        for piece in pieces:
            if isinstance(piece, range):
                yield from range(start + piece.start, start + piece.stop, self.word)
            else:
                for index in range(piece.times):
                    yield from self._words(piece.pieces, start + piece.start + index * piece.stride)

    def _unrolled(self, places: Sequence[int], offset: Value) -> None:
        build, type = self.build, integer_type(8 * self.word, signed=False)
        source, target = (
            view.offset if offset == ZERO else build.op("add", view.offset, offset)
            for view in (self.source, self.target)
        )
        words = [build.load(Address(self.source.base, source, at), type) for at in places]
        for at, word in zip(places, words, strict=True):
            build.store(Address(self.target.base, target, at), word)

    def _loop(self, repeat: _Repeat, offset: Value) -> None:
        op = self.build.op

        def trip(count: Value) -> Values:
            index = op("sub", repeat.times - 1, count) if self.backwards else count
            self.copy(
                repeat.pieces, op("add", op("mul", index, repeat.stride), op("add", offset, repeat.start))
            )
            return (op("add", count, 1),)

        self.build.repeat((ZERO,), lambda count: op("lt", count, repeat.times), trip)
