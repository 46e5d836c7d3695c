"""Advice for vector names that people bring from elsewhere."""

from __future__ import annotations

import re

from lanewise._types.dtypes import element_named
from lanewise._values.names import C_NAMES

_SHADER_BASES = {"": "float32", "d": "float64", "i": "int32", "u": "uint32", "b": "bool"}
_OTHER_BASES = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "uint": "uint32"}


def missing_name_hint(name: str) -> str | None:
    """Return what to write instead of `cuda.<name>`, if the name looks like a vector's or a matrix's."""
    if name.startswith("make_"):
        wanted = name.removeprefix("make_")
        if type := C_NAMES.get(wanted) or element_named(wanted):
            spellings = " or ".join(
                f"`cuda.{spelling}(...)`" for spelling in dict.fromkeys((wanted, str(type)))
            )
            return f"there are no `make_` functions; call the type itself: {spellings}"
    if re.fullmatch(r"(\w*\d)?[qQ]uat(ernion|[fd])?", name):
        return "write `cuda.float32quat` or `cuda.float64quat`"
    if match := re.fullmatch(r"([diub]?)vec([1-4])", name):
        return f"write `cuda.{_SHADER_BASES[match[1]]}x{match[2]}`"
    if match := re.fullmatch(r"(d?)mat([2-4])(?:x([2-4]))?", name):  # GLSL counts the columns first
        return (
            f"write `cuda.{_SHADER_BASES[match[1]]}x{match[3] or match[2]}x{match[2]}` (rows, then columns)"
        )
    if match := re.fullmatch(r"(half|float|double|u?int|bool)(\d+(?:x\d+)?)", name):
        spelling = f"{_OTHER_BASES.get(match[1], match[1])}x{match[2]}"
        if element_named(spelling) and not element_named(name):
            return f"write `cuda.{spelling}`"
    if (match := re.fullmatch(r"([a-z]+\d*)x\d+(x\d+)?", name)) and element_named(match[1]):
        if match[2]:
            return "a matrix has a real base and 2 to 8 rows and columns"
        return "a vector has a real base and 1 to 16 components; for more, use `cuda.local.array`"
    return None
