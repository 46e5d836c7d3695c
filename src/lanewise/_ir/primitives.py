"""The pure operations of the IR: what each takes, and what it gives.

`evaluate.py` holds their exact meaning. Signedness is in the types, and integers wrap.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

_SIGNED = frozenset({"int"})
_INTEGER = _SIGNED | {"uint"}
_FLOAT = frozenset({"float"})
_NUMBER = _INTEGER | _FLOAT
_BITS = _INTEGER | {"bool"}
_ANY = _NUMBER | {"bool"}


class Primitive(NamedTuple):
    """All operands have one type, of a kind in `kinds`, except the bool that `select` takes first."""

    arity: int
    kinds: frozenset[str]
    result: Literal["same", "bool", "int64", "given"] = "same"


# The functions of C's math library, on float32 and float64. Targets may differ in the last few bits.
LIBRARY: dict[str, int] = {
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"), 1),
    **dict.fromkeys(("erf", "erfc", "tgamma", "lgamma"), 1),
    **dict.fromkeys(("atan2", "pow", "hypot", "fmod", "remainder"), 2),
}
APPROXIMATE = LIBRARY.keys() - {"fmod", "remainder"}

PRIMITIVES: dict[str, Primitive] = {
    **dict.fromkeys(("add", "sub", "mul"), Primitive(2, _NUMBER)),
    **dict.fromkeys(("neg", "abs"), Primitive(1, _NUMBER)),
    # On floats a NaN loses to a number, and which of two zeros wins is left open.
    **dict.fromkeys(("min", "max"), Primitive(2, _NUMBER)),
    # Floored, as in Python. A zero divisor gives 0.
    **dict.fromkeys(("floordiv", "mod"), Primitive(2, _INTEGER)),
    # The count is read as unsigned. From the type's width on, the result is 0 or the sign.
    **dict.fromkeys(("shl", "shr"), Primitive(2, _INTEGER)),
    **dict.fromkeys(("popcount", "leading_zeros", "trailing_zeros", "reverse_bits"), Primitive(1, _INTEGER)),
    **dict.fromkeys(("and", "or", "xor"), Primitive(2, _BITS)),
    "not": Primitive(1, _BITS),
    **dict.fromkeys(("div", "copysign"), Primitive(2, _FLOAT)),
    **dict.fromkeys(("sqrt", "floor", "ceil", "trunc", "rint"), Primitive(1, _FLOAT)),
    "fma": Primitive(3, _FLOAT),  # rounded once, on every target
    **dict.fromkeys(("eq", "ne"), Primitive(2, _ANY, "bool")),  # of the comparisons only `ne` is true of NaN
    **dict.fromkeys(("lt", "le"), Primitive(2, _NUMBER, "bool")),
    "select": Primitive(3, _ANY | {"pointer"}),
    # Integers wrap. Floats round to nearest even; to an integer they truncate and saturate, and NaN gives 0.
    # To bool is `!= 0`.
    "cast": Primitive(1, _ANY, "given"),
    "bitcast": Primitive(1, _NUMBER, "given"),  # between types of one width
    "address": Primitive(1, frozenset({"pointer"}), "int64"),  # where a kernel finds that memory
    # On (index, extent), where the extent is never negative.
    "wrap_index": Primitive(2, _SIGNED),  # the index, plus the extent if it is negative
    "in_range": Primitive(2, _SIGNED, "bool"),  # 0 <= index < extent
    **{name: Primitive(arity, _FLOAT) for name, arity in LIBRARY.items()},
}
