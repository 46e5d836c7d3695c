"""A kernel's parameters as words of eight bytes, which is how both devices take them."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from lanewise._ir.evaluate import to_bits
from lanewise._ir.nodes import Number
from lanewise._types.scalars import ScalarType, float32, float64


def word_format(type: ScalarType) -> str:
    """Return the format that puts a parameter into the low bytes of a word. A half float goes as its bits."""
    integer = {1: "b", 2: "h", 4: "i", 8: "q"}[type.itemsize]
    code = {float32: "f", float64: "d"}.get(
        type, integer if type.is_integer and type.signed else integer.upper()
    )
    return f"{code}{8 - type.itemsize}x"


class WordPacker:
    def __init__(self, types: Sequence[ScalarType]) -> None:
        self._pack = struct.Struct("=" + "".join(map(word_format, types))).pack
        self._halves = {at: type for at, type in enumerate(types) if type.is_float and type.bitwidth == 16}

    def words(self, parameters: Sequence[Number]) -> bytes:
        if halves := self._halves:
            parameters = [
                to_bits(each, halves[at]) if at in halves else each for at, each in enumerate(parameters)
            ]
        return self._pack(*parameters)
