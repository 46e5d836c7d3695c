"""`cuda.bf16`: arithmetic in bfloat16, and conversions to and from it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from lanewise._builtins.cuda import rounding
from lanewise._builtins.cuda.formulas import TO_WHOLE, TYPES, Formula, declared
from lanewise._builtins.numbers.float_bits import bits_of
from lanewise._builtins.numbers.real_math import apply_float
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._ir.primitives import PRIMITIVES
from lanewise._ir.terms import Term
from lanewise._language.intrinsic import Intrinsic
from lanewise._types.scalars import ScalarType, bfloat16, float32, int16, int32

FUNCTIONS: dict[str, Intrinsic] = {}

_PRIMITIVES = "add sub mul div fma neg abs sqrt floor ceil rint trunc sin cos tanh exp exp2 log log2 log10"
_C_NAMES = dict(
    zip("bhilBHIL", ("char", "short", "int", "ll", "uchar", "ushort", "uint", "ull"), strict=True)
)


def _declare(names: str, signature: str, formula: Formula) -> None:
    """Declare a function under one or more names."""
    FUNCTIONS.update(dict.fromkeys(names.split(), declared(f"bf16.{names.split()[0]}", signature, formula)))


def _on_terms(function: Callable[..., Term]) -> Formula:
    return lambda build, *values: function(*(Term(build, each) for each in values)).value


def _primitive(name: str, *operands: Term) -> Term:
    return Term(operands[0].build, apply_float(operands[0].build, name, *(each.value for each in operands)))


def _saturated(name: str, *operands: Term) -> Term:
    result = _primitive(name, *operands)
    return (result > 0).choose(result.apply("min", 1), 0)  # which makes NaN +0


def _rectified(x: Term, y: Term, z: Term) -> Term:
    result = x.apply("fma", y, z)
    return (result <= 0).choose(0, result)


def _extreme(name: str, passes_nan: bool, x: Term, y: Term) -> Term:
    """Here -0 is less than +0."""
    is_negative = Term(x.build, bits_of(x.build, x.value)) < 0
    wins = (x < y) | (x.equals(y) & is_negative) if name == "min" else (x > y) | (x.equals(y) & ~is_negative)
    return (wins | (x.differs(x) if passes_nan else y.differs(y))).choose(x, y)


def _or_unordered(relation: Callable[[Term, Term], Term], x: Term, y: Term) -> Term:
    return relation(x, y) | x.differs(x) | y.differs(y)


def _to_whole(primitive: str, type: ScalarType, x: Term) -> Term:
    """The result saturates. NaN gives 0, but in 64 bits only the top bit is set."""
    whole = x.cast(float32).apply(primitive).cast(type)
    return x.differs(x).choose(2**63, whole) if type.bitwidth == 64 else whole


def _same(build: Builder, x: Value) -> Value:
    return x


def _declare_arithmetic() -> None:
    for name in _PRIMITIVES.split():
        signature = "E" * PRIMITIVES[name].arity + ">E"
        twin = f"h{name}_rn" if name in ("add", "sub", "mul") else "htanh_approx" * (name == "tanh")
        _declare(f"h{name} {twin}", signature, _on_terms(partial(_primitive, name)))
        if name in ("add", "sub", "mul", "fma"):
            _declare(f"h{name}_sat", signature, _on_terms(partial(_saturated, name)))
    _declare("hfma_relu", "EEE>E", _on_terms(_rectified))
    _declare("hrcp", "E>E", _on_terms(lambda x: 1 / x))
    _declare("hrsqrt", "E>E", _on_terms(lambda x: 1 / x.cast(float32).apply("sqrt")))
    _declare("hexp10", "E>E", _on_terms(lambda x: (wide := x.cast(float32)).like(10).apply("pow", wide)))
    for name in ("min", "max"):
        _declare(f"h{name}", "EE>E", _on_terms(partial(_extreme, name, False)))
        _declare(f"h{name}_nan", "EE>E", _on_terms(partial(_extreme, name, True)))


def _declare_comparisons() -> None:
    relations: dict[str, Callable[[Term, Term], Term]] = {
        **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
        "eq": Term.equals,
        "ne": lambda x, y: (x < y) | (x > y),
    }
    for name, relation in relations.items():
        _declare(f"h{name}", "EE>?", _on_terms(relation))
        _declare(f"h{name}u", "EE>?", _on_terms(partial(_or_unordered, relation)))
    _declare("hisnan", "E>?", _on_terms(lambda x: x.differs(x)))
    _declare(
        "hisinf", "E>i", _on_terms(lambda x: x.equals(math.inf).cast(int32) - x.equals(-math.inf).cast(int32))
    )


def _declare_conversions() -> None:
    """Each has NumPy's names for the types, and also C's."""
    _declare("bfloat16_to_float32 bfloat162float", "E>f", _same)
    _declare("float32_to_bfloat16 float2bfloat16", "f>E", _same)
    _declare("float64_to_bfloat16 double2bfloat16", "d>E", _same)
    for letter, word in (_C_NAMES | {"f": "float"}).items():
        type = TYPES[letter]
        for mode, primitive in TO_WHOLE.items():
            if type.bitwidth > 8:
                formula: Formula = _same if mode == "rn" else partial(rounding.conversion, bfloat16, mode)
                _declare(f"{type}_to_bfloat16_{mode} {word}2bfloat16_{mode}", f"{letter}>E", formula)
            if type.is_integer and (type.bitwidth > 8 or mode == "rz"):
                formula = _on_terms(partial(_to_whole, primitive, type))
                _declare(f"bfloat16_to_{type}_{mode} bfloat162{word}_{mode}", f"E>{letter}", formula)
        if type.bitwidth == 16:
            _declare(
                f"bfloat16_as_{type} bfloat16_as_{word}", f"E>{letter}", _on_terms(lambda x: x.bitcast(int16))
            )
            _declare(
                f"{type}_as_bfloat16 {word}_as_bfloat16",
                f"{letter}>E",
                _on_terms(lambda x: x.bitcast(bfloat16)),
            )


_declare_arithmetic()
_declare_comparisons()
_declare_conversions()
