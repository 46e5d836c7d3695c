"""Turns a row of adjacent scalars for each lane into a vector for each column, and back.

Before AVX-512, x86 is quick only at shuffles that keep within *chunks* of 16 bytes. So whole chunks are first
put in place, and each group of lanes is then transposed inside its own chunk of the registers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from lanewise._backends.cpu.lower.code import Code
from lanewise._ir.nodes import Value
from lanewise._types.scalars import ScalarType, float32, float64

CHUNK = 16
# Each step makes a new vector of two earlier ones: it names them, and picks from a chunk of each.
# The inputs are numbered first, and the last steps give the results.
_Steps: TypeAlias = Sequence[tuple[int, int, str]]
_TWO: _Steps = ((0, 1, "02"), (0, 1, "13"))
_FOUR: _Steps = (
    *((0, 1, "0415"), (0, 1, "2637"), (2, 3, "0415"), (2, 3, "2637")),
    *((4, 6, "0145"), (4, 6, "2367"), (5, 7, "0145"), (5, 7, "2367")),
)
_FROM_THREES: _Steps = ((1, 2, "2356"), (0, 1, "1245"), (0, 3, "0346"), (4, 3, "0257"), (4, 2, "1347"))
_TO_THREES: _Steps = (
    *((0, 1, "0246"), (1, 2, "1357"), (2, 0, "0257")),
    *((3, 5, "0246"), (4, 3, "0257"), (5, 4, "1357")),
)
# By the size of a scalar and the length of a row.
_TO_COLUMNS = {(8, 2): _TWO, (4, 3): _FROM_THREES, (4, 4): _FOUR}
_TO_ROWS = {(8, 2): _TWO, (4, 3): _TO_THREES, (4, 4): _FOUR}


def goes_by_chunks(code: Code, type: ScalarType, count: int, lanes: int) -> bool:
    is_chunked = code.target.is_x86 and not code.target.has_mask_registers
    return is_chunked and (type.itemsize, count) in _TO_COLUMNS and lanes * type.itemsize >= CHUNK


def to_columns(code: Code, parts: Sequence[Value], count: int, lanes: int) -> list[Value]:
    """The `parts` hold all the rows, one after another."""
    type = parts[0].type
    if not goes_by_chunks(code, type, count, lanes):
        return [_shuffled(code, parts, range(k, lanes * count, count)) for k in range(count)]
    size = CHUNK // type.itemsize
    firsts = [lane // size * size * count + lane % size for lane in range(lanes)]
    vectors = [_shuffled(code, parts, [first + k * size for first in firsts]) for k in range(count)]
    return _within_chunks(code, vectors, _TO_COLUMNS[type.itemsize, count])


def load_columns(
    code: Code, start: Value, type: ScalarType, memory: str | None, count: int, needed: int
) -> list[Value]:
    """Load rows that lie end to end, of whose scalars only the first `needed` may be read.

    Each chunk is read by itself. Given one wide load, LLVM would choose slow shuffles of its own.
    """
    size, chunks = CHUNK // type.itemsize, []
    for first in range(0, needed, size):
        back = max(first + size - needed, 0)
        chunk = code.read(code.advance(start, (first - back) * type.itemsize), type, memory, size)
        chunks.append(_shuffled(code, [chunk], [(at + back) % size for at in range(size)]) if back else chunk)
    return to_columns(code, chunks, count, len(chunks) * size // count)


def to_rows(code: Code, columns: Sequence[Value]) -> Value:
    """Return all the rows, one after another."""
    type, count, lanes = columns[0].type, len(columns), columns[0].lanes
    size = 1
    if goes_by_chunks(code, type, count, lanes):
        size, columns = CHUNK // type.itemsize, _within_chunks(code, columns, _TO_ROWS[type.itemsize, count])
        columns = [_hidden(code, each) for each in columns]
    starts = (k * lanes + first for first in range(0, lanes, size) for k in range(count))
    return _shuffled(code, columns, [start + at for start in starts for at in range(size)])


def _hidden(code: Code, vector: Value) -> Value:
    """Keep LLVM from merging the shuffles before this with those after, as it would make slow ones."""
    floats = code.bitcast(vector, float32 if vector.type.itemsize == 4 else float64)
    return code.bitcast(code.pure("hide", floats.type, floats.lanes, floats), vector.type)


def _within_chunks(code: Code, inputs: Sequence[Value], steps: _Steps) -> list[Value]:
    vectors, lanes = list(inputs), inputs[0].lanes
    for left, right, digits in steps:
        size = len(digits)
        picks = [int(digit) // size * lanes + int(digit) % size for digit in digits]
        spread = [first + pick for first in range(0, lanes, size) for pick in picks]
        vectors.append(_shuffled(code, (vectors[left], vectors[right]), spread))
    return vectors[-len(inputs) :]


def _shuffled(code: Code, vectors: Sequence[Value], picks: Sequence[int]) -> Value:
    return code.pure("shuffle", vectors[0].type, len(picks), *vectors, details=tuple(picks))
