"""Gathers and scatters: the loads and stores that go lane by lane.

Where speed matters they are unrolled. Elsewhere they are loops, or calls of a loop that all of them share.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lanewise._backends.cpu.lower.addressing import Scattered
from lanewise._backends.cpu.lower.code import new_value, stored
from lanewise._backends.cpu.lower.gang import SCRATCH, Gang, Lanes, LoadSource, VectorBuilder
from lanewise._backends.cpu.lower.transposes import to_columns, to_rows
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, SimdConstant, Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, int64, pointer, uint32, uint64


def gather(
    gang: Gang, places: Scattered, memory: str | None, type: ScalarType, count: int, is_usual: bool
) -> list[Value]:
    """Load `count` adjacent scalars in each lane that is on."""
    code, size = gang.code, type.itemsize
    if code.target.has_mask_registers and size >= 4:
        mask, details = gang.spread(gang.mask), (places.scale,)
        return [
            code.value(
                "gather", type, gang.lanes, *_shifted(gang, places, k * size)[:2], mask, details=details
            )
            for k in range(count)
        ]
    if is_usual:
        return _gather_unrolled(gang, places, memory, type, count)
    if gang.context.is_usual:  # a call would cost the usual path its registers
        return _gather_looped(gang, gang.mask, places, memory, type, count)
    own, bits = _parameters(places)
    routine = gang.launch.shared(
        ("gather", *_key(places), type, count),
        lambda: code.function(
            "gather",
            (*_passed(own), bits),
            lambda: _gather_looped(gang, gang.from_bits(code.term(bits)), own, None, type, count),
        ),
    )
    return list(code.call(routine, *_passed(places), gang.bits(gang.mask).value))


def scatter(
    gang: Gang, places: Scattered, memory: str | None, vectors: Sequence[Value], is_usual: bool
) -> None:
    """Store adjacent scalars from each lane that is on. Where lanes collide, the last one wins."""
    code, size = gang.code, vectors[0].type.itemsize
    if code.target.has_mask_registers and size >= 4:
        for k, vector in enumerate(vectors):
            start, indices, scale, _ = _shifted(gang, places, k * size)
            code.do("scatter", start, indices, vector, gang.spread(gang.mask), details=(scale,))
    elif is_usual and gang.mask == TRUE:
        store_rows(
            gang, (place_of(gang, places, each) for each in gang.taken_apart(places.indices)), memory, vectors
        )
    elif gang.context.is_usual:
        _scatter_looped(gang, gang.mask, places, memory, vectors)
    else:
        (own, bits), given = _parameters(places), [new_value(each.type, each.lanes) for each in vectors]
        routine = gang.launch.shared(
            ("scatter", *_key(places), vectors[0].type, len(vectors)),
            lambda: code.function(
                "scatter",
                (*_passed(own), bits, *given),
                lambda: _scatter_looped(gang, gang.from_bits(code.term(bits)), own, None, given),
            ),
        )
        code.call(routine, *_passed(places), gang.bits(gang.mask).value, *vectors)


def store_run(gang: Gang, start: Value, vector: Value, run: range, memory: str | None) -> None:
    """Store some adjacent lanes, by two plain stores that may overlap."""
    code, length = gang.code, 1 << len(run).bit_length() - 1
    for first in dict.fromkeys((run.start, run.stop - length)):
        piece = (
            code.pure("shuffle", vector.type, length, vector, details=tuple(range(first, first + length)))
            if length > 1
            else gang.extract(vector, code.term(first))
        )
        code.write(code.advance(start, first * vector.type.itemsize), piece, memory)


def store_runs(gang: Gang, start: Value, vector: Value, mask: Value) -> None:
    """Make a masked store where the processor has none, by copying each run of lanes that are on."""
    code, size, source = gang.code, vector.type.itemsize, gang.scratch(0)
    target, space, bits = Value(pointer), Value(pointer), Value(uint32)

    def copy(first: Term, length: Term, most: int) -> None:
        """Two copies of the same width, which may overlap, cover any length up to twice that."""

        def both_ends() -> None:
            for at in dict.fromkeys((first.value, (first + length - most).value)):
                piece = code.read(
                    code.advance(space, code.term(at) * size), vector.type, None, most * (most > 1)
                )
                code.write(code.advance(target, code.term(at) * size), piece, None)

        code.either(length >= most if most > 1 else TRUE, both_ends, lambda: copy(first, length, most // 2))

    def each_run() -> None:
        left = code.variable(uint64, initial=code.cast(bits, uint64))
        with code.forever() as done:
            first = (remaining := left.term()).apply("trailing_zeros")
            length = (~(remaining >> first)).apply("trailing_zeros")
            copy(first.cast(int64), length.cast(int64), gang.lanes // 2)
            left.set(rest := remaining & (remaining + (remaining & -remaining)))
            code.leave_if(rest.equals(0), done)

    key, parameters = ("store runs", vector.type, gang.lanes), (target, space, bits)
    routine = gang.launch.shared(key, lambda: code.function("store runs", parameters, each_run))
    code.write(source, vector, SCRATCH)
    code.call(routine, start, source, gang.bits(mask).value)


def place_of(lanes: Lanes, places: Scattered, index: Value) -> Value:
    """Return the pointer for one lane's index."""
    return lanes.code.advance(places.start, Term(lanes.code, index).cast(int64) * places.scale)


def _shifted(gang: Gang, places: Scattered, distance: int) -> Scattered:
    if isinstance(places.start, Constant):  # the indices are whole addresses
        return places._replace(indices=gang.code.op("add", places.indices, distance))
    return places._replace(start=gang.code.advance(places.start, distance))


def _key(places: Scattered) -> tuple[object, ...]:
    return places.indices.type, places.indices.lanes, places.scale, isinstance(places.start, Constant)


def _parameters(places: Scattered) -> tuple[Scattered, Value]:
    """Return places and the bits of a mask, for a shared function to take."""
    start = places.start if isinstance(places.start, Constant) else Value(pointer)
    return Scattered(start, new_value(places.indices.type, places.indices.lanes), places.scale), Value(uint32)


def _passed(places: Scattered) -> list[Value]:
    return [places.indices] if isinstance(places.start, Constant) else [places.start, places.indices]


def _load_row(lanes: Lanes, place: Value, memory: str | None, type: ScalarType, count: int) -> list[Value]:
    return [lanes.code.read(lanes.code.advance(place, k * type.itemsize), type, memory) for k in range(count)]


def _store_row(lanes: Lanes, place: Value, scalars: Sequence[Value], memory: str | None) -> None:
    for k, scalar in enumerate(scalars):
        lanes.code.write(lanes.code.advance(place, k * scalar.type.itemsize), scalar, memory)


def _gather_unrolled(
    gang: Gang, places: Scattered, memory: str | None, type: ScalarType, count: int
) -> list[Value]:
    """Gather with no branch for each lane. A lane that is off reads from some address that is known to be
    safe.
    """
    code, indices = gang.code, places.indices
    # Across a negative stride, a word that was merged from bytes may pass the first element.
    goes_up = all(number >= 0 for _, number in gang.launch.plan.assumptions.constants)
    if gang.mask != TRUE and places.has_zero and count == 1 and goes_up:
        indices = code.op("select", gang.mask, indices, 0)
    elif gang.mask != TRUE:
        indices = code.op("select", gang.mask, indices, gang.extract(indices, gang.first_lane()))
    if isinstance(indices, SimdConstant):
        rows = (place_of(gang, places, each) for each in gang.taken_apart(indices))
        return load_rows(gang, rows, memory, type, count)
    source = gang.load_sources.get(indices)
    if count == 1 and not isinstance(places.start, Constant):
        is_in_memory = source and source.stride == indices.type.itemsize and gang.mask == TRUE
        table = source.place(code, code.term(0)) if source and is_in_memory else gang.scratch(0)
        if not is_in_memory:
            code.write(table, indices, SCRATCH)
        details = places.scale, indices.type, memory
        return [
            code.cast(
                code.value("look_up", stored(type), gang.lanes, places.start, table, details=details), type
            )
        ]
    rows = (place_of(gang, places, index) for _, (index,) in gang.every_lane(indices))
    return load_rows(gang, rows, memory, type, count)


def load_rows(
    gang: Gang, rows: Iterable[Value], memory: str | None, type: ScalarType, count: int, volatile: bool = True
) -> list[Value]:
    """Load `count` adjacent scalars from a place for each lane, and return them as `count` vectors.

    Two or four scalars are read as one short vector, and those are then transposed. If the reads are
    `volatile`, LLVM keeps each next to the computing of its address.
    """
    code, held, lanes, parts = gang.code, stored(type), gang.lanes, list[tuple[int, int]]()
    while (at := sum(width for _, width in parts)) < count:
        widths = (each for each in (4, 2) if each <= count - at and each * type.itemsize in (8, 16))
        parts.append((at, next(widths, 1)))
    loaded = [
        [
            code.read(code.advance(row, at * type.itemsize), held, memory, width * (width > 1), volatile)
            for at, width in parts
        ]
        for row in rows
    ]
    columns = []
    for (_, width), pieces in zip(parts, zip(*loaded, strict=True), strict=True):
        columns += (
            to_columns(code, pieces, width, lanes)
            if width > 1
            else [code.value("pack", held, lanes, *pieces)]
        )
    return [code.cast(each, type) for each in columns]


class TransposedRows:
    """Given a vector for each column, lets the row of one lane be read as a vector.

    If the columns were loaded from such rows, it reads those again. Otherwise it transposes them on the
    stack.
    """

    def __init__(self, gang: Gang, vectors: Sequence[Value]) -> None:
        code, type, count = gang.code, stored(vectors[0].type), len(vectors)
        self.code, self.type, self.count = code, type, count
        source = gang.load_sources.get(vectors[0])
        if (
            not source
            or type is not vectors[0].type
            or any(
                gang.load_sources.get(each)
                != source._replace(displacement=source.displacement + k * type.itemsize)
                for k, each in enumerate(vectors)
            )
        ):
            whole = to_rows(code, [code.cast(each, type) for each in vectors])
            source = LoadSource(
                code.stack(whole.lanes * type.itemsize, "rows"), 0, count * type.itemsize, SCRATCH
            )
            code.write(source.start, whole, SCRATCH)
        self.source = source

    def of(self, lane: Term) -> Value:
        """Return one lane's row. The read is volatile, or LLVM would take the vectors apart."""
        place, lanes = self.source.place(self.code, lane), self.count * (self.count > 1)
        return self.code.read(place, self.type, self.source.memory, lanes, volatile=True)


def store_rows(gang: Gang, places: Iterable[Value], memory: str | None, vectors: Sequence[Value]) -> None:
    """Store adjacent scalars at a place for each lane."""
    rows = TransposedRows(gang, vectors)
    for lane, place in enumerate(places):
        gang.code.write(place, rows.of(gang.code.term(lane)), memory)


def _gather_looped(
    lanes: Lanes, mask: Value, places: Scattered, memory: str | None, type: ScalarType, count: int
) -> list[Value]:
    results = [VectorBuilder(lanes, type, 1 + k) for k in range(count)]
    with lanes.each_lane(mask, places.indices) as (lane, (index,)):
        for result, scalar in zip(
            results, _load_row(lanes, place_of(lanes, places, index), memory, type, count), strict=True
        ):
            result.put(lane, scalar)
    return [each.vector() for each in results]


def _scatter_looped(
    lanes: Lanes, mask: Value, places: Scattered, memory: str | None, vectors: Sequence[Value]
) -> None:
    with lanes.each_lane(mask, places.indices, *vectors) as (_, (index, *scalars)):
        _store_row(lanes, place_of(lanes, places, index), scalars, memory)
