"""From the words that `shortcuts.ll` reads from a launch's arguments to those that the program takes."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from lanewise._ir.nodes import Number
from lanewise._runtime.devices.words import word_format
from lanewise._runtime.launch.arguments import Bound
from lanewise._runtime.launch.matching import apply_conversions
from lanewise._runtime.launch.variants import Variant
from lanewise._types.parameters import flattened, parameter_types
from lanewise._types.scalars import ScalarType, float16
from lanewise._types.typeof import typeof

_Pack: TypeAlias = Callable[[Sequence[Number]], bytes]


def converter(variant: Variant, bound: Bound, pack: _Pack, words: bytes) -> Callable[[bytes], bytes] | None:
    """Return what turns the native code's words into the program's, if it does so for this launch."""
    convert: Callable[[bytes], bytes] = bytes
    if variant.conversions:
        types = (part for type in flattened(map(typeof, bound.values)) for part in parameter_types(type))
        given = struct.Struct("=" + "".join(map(_format, types)))
        if given.size != len(words):
            return None
        convert = partial(_converted, given, variant, pack)
    # The words differ if binding has filled in a default, or tidied the stride of an axis with one element.
    return convert if convert(words) == pack(bound.parameters) else None


def _format(type: ScalarType) -> str:
    return "e6x" if type is float16 else word_format(type)


def _converted(given: struct.Struct, variant: Variant, pack: _Pack, words: bytes) -> bytes:
    parameters = list(given.unpack(words))
    apply_conversions(variant.conversions, parameters)
    return pack(parameters)
