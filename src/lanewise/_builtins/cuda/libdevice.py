"""`cuda.libdevice`, by NVIDIA's names and with Numba's types. One definition serves both devices."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from lanewise._builtins.cuda import bessel, instructions, rounding, special_functions
from lanewise._builtins.cuda.bessel_tables import table_for
from lanewise._builtins.cuda.formulas import TO_WHOLE, TYPES, Formula, declared, primitive
from lanewise._builtins.numbers import float_bits
from lanewise._builtins.numbers.powers import whole_power
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.primitives import LIBRARY, PRIMITIVES
from lanewise._ir.slopes import ruled
from lanewise._ir.terms import Term
from lanewise._language.builder import KernelBuilder
from lanewise._language.constants import integer, item_of
from lanewise._language.intrinsic import Intrinsic
from lanewise._language.items import Scalar
from lanewise._language.registry import call
from lanewise._types.scalars import (
    ScalarType,
    float16,
    float32,
    float64,
    int16,
    int32,
    int64,
    integer_type,
    uint64,
)

FUNCTIONS: dict[str, Intrinsic] = {}


def _declare(name: str, signature: str, formula: Formula) -> None:
    FUNCTIONS[name] = declared(f"libdevice.{name}", signature, formula)


def _declare_floats(name: str, signature: str, formula: Formula) -> None:
    """Declare a function of doubles, and its twin for floats."""
    _declare(name, signature, formula)
    _declare(f"{name}f", signature.replace("d", "f"), formula)


def _builtin(key: Hashable) -> Formula:
    return lambda build, *values: call(build, key, *map(Scalar, values)).leaves()


def _in_float64(function: Callable[..., Any], build: KernelBuilder, x: Value) -> Values:
    results = build.expand(function, Scalar(wide := build.cast(x, float64))).leaves()
    if (factors := _FACTORS.get(function.__name__)) is None:
        return results
    return ruled(build, results, [wide], lambda y, x, slopes: [slopes[0] * each for each in factors(*x, *y)])


def _steepness(y: Term, width: float) -> Term:
    return (y * y * width).apply("exp") * (math.sqrt(math.pi) / 2)


# The derivatives of the functions whose own formulas would give poor ones, from the argument and the results.
_FACTORS: dict[str, Callable[..., list[Term]]] = {
    "sincospi": lambda x, sine, cosine: [cosine * math.pi, sine * -math.pi],
    "sinpi": lambda x, y: [(x.apply("remainder", 2) * math.pi).apply("cos") * math.pi],
    "cospi": lambda x, y: [(x.apply("remainder", 2) * math.pi).apply("sin") * -math.pi],
    "erfinv": lambda x, y: [_steepness(y, 1)],
    "erfcinv": lambda x, y: [-_steepness(y, 1)],
    "normcdfinv": lambda x, y: [_steepness(y, 0.5) * math.sqrt(8)],
}


def _bessel(is_second_kind: bool, order: int, build: KernelBuilder, x: Value) -> Values:
    table = item_of(build, table_for(is_second_kind, order), "Bessel table")
    choice = item_of(build, is_second_kind), integer(order)
    return build.expand(bessel.first_orders, table, *choice, Scalar(build.cast(x, float64))).leaves()


def _bessel_of_order(is_second_kind: bool, build: KernelBuilder, n: Value, x: Value) -> Values:
    starts = (_bessel(is_second_kind, order, build, x)[0] for order in (0, 1))
    arguments = map(Scalar, (build.cast(n, int64), build.cast(x, float64), *starts))
    return build.expand(bessel.second_kind if is_second_kind else bessel.first_kind, *arguments).leaves()


def _remainder_and_quotient(build: Builder, x: Value, y: Value) -> Values:
    """Of the quotient, only the sign and the last three bits are given."""
    size, divisor = (abs(Term(build, each)) for each in (x, y))
    whole = size.apply("fmod", divisor * 8) / divisor - size.apply("remainder", divisor) / divisor
    bits, is_negative = whole.apply("rint").cast(int32) & 7, (Term(build, x) < 0) ^ (Term(build, y) < 0)
    return build.op("remainder", x, y), is_negative.choose(-bits, bits).value


def _round_away(build: Builder, x: Value) -> Value:
    op, whole = build.op, build.op("trunc", x)
    is_half_or_more = op("le", 0.5, op("abs", op("sub", x, whole)))
    return op("select", is_half_or_more, op("add", whole, op("copysign", 1, x)), whole)


def _logb(build: Builder, x: Value) -> Value:
    op, size = build.op, build.op("abs", x)
    exponent = build.cast(op("sub", float_bits.frexp(build, x)[1], 1), x.type)
    return op("select", op("eq", x, 0), -math.inf, op("select", op("lt", size, math.inf), exponent, size))


def _ilogb(build: Builder, x: Value) -> Value:
    return build.op("max", _logb(build, x), -math.inf)  # NaN gives the least integer, as 0 does


def _high_half(build: Builder, x: Value, y: Value) -> Value:
    """Return the upper half of the whole product."""
    op = build.op
    if x.type.bitwidth == 32:
        return op("shr", op("mul", *_doubled(build, (x, y))), 32)
    (x_high, x_low), (y_high, y_low) = ((op("shr", z, 32), op("and", z, 2**32 - 1)) for z in (x, y))
    carry = build.cast(op("shr", build.cast(op("mul", x_low, y_low), uint64), 32), x.type)
    first = op("add", op("mul", x_high, y_low), carry)
    second = op("add", op("mul", x_low, y_high), op("and", first, 2**32 - 1))
    return op("add", op("mul", x_high, y_high), op("add", op("shr", first, 32), op("shr", second, 32)))


def _doubled(build: Builder, values: Sequence[Value]) -> list[Value]:
    return [build.cast(value, integer_type(64, value.type.signed)) for value in values]


def _mean(bias: int, build: Builder, x: Value, y: Value) -> Value:
    return build.op("shr", build.op("add", build.op("add", *_doubled(build, (x, y))), bias), 1)


def _multiply_24_bits(build: Builder, *factors: Value) -> Value:
    return build.op("mul", *(build.op("shr", build.op("shl", factor, 8), 8) for factor in factors))


def _add_difference(build: Builder, x: Value, y: Value, z: Value) -> Value:
    return build.op("add", build.op("sub", build.op("max", x, y), build.op("min", x, y)), z)


def _joined(build: Builder, high: Value, low: Value) -> Value:
    return build.op("or", build.op("shl", build.cast(high, uint64), 32), build.cast(low, uint64))


def _permute_bytes(build: Builder, x: Value, y: Value, selectors: Value) -> Value:
    op, source = build.op, _joined(build, y, x)
    result: Value = constant(uint64, 0)
    for place in range(4):
        shift = build.cast(op("shl", op("and", op("shr", selectors, 4 * place), 7), 3), uint64)
        result = op("or", result, op("shl", op("and", op("shr", source, shift), 255), 8 * place))
    return result


def _as_bits(type: ScalarType) -> Formula:
    return lambda build, x: build.bitcast(x, type)


def _to_whole(name: str, type: ScalarType, build: Builder, x: Value) -> Value:
    return build.cast(build.op(name, x), type)


def _declare_math() -> None:
    same = {name: name for name in (*LIBRARY, "sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")}
    for name, key in (same | {"fabs": "abs", "fmin": "min", "fmax": "max", "nearbyint": "rint"}).items():
        _declare_floats(name, "d" * PRIMITIVES[key].arity + ">d", primitive(key))
    for name in ("sinpi", "cospi", "normcdf", "normcdfinv", "erfinv", "erfcinv", "erfcx"):
        _declare_floats(name, "d>d", partial(_in_float64, getattr(special_functions, name)))
    formulas: dict[str, tuple[str, Formula]] = {
        "rsqrt": ("d>d", lambda build, x: build.op("div", 1, build.op("sqrt", x))),
        "rcbrt": ("d>d", lambda build, x: build.op("div", 1, build.op("cbrt", x))),
        "exp10": ("d>d", lambda build, x: build.op("pow", 10, x)),
        "fdim": (
            "dd>d",
            lambda build, x, y: build.op("select", build.op("le", x, y), 0, build.op("sub", x, y)),
        ),
        "powi": ("di>d", whole_power),
        "round": ("d>d", _round_away),
        "llround": ("d>l", _round_away),
        "llrint": ("d>l", primitive("rint")),
        "logb": ("d>d", _logb),
        "ilogb": ("d>i", _ilogb),
        "sincos": ("d>dd", lambda build, x: (build.op("sin", x), build.op("cos", x))),
        "sincospi": ("d>dd", partial(_in_float64, special_functions.sincospi)),
        "frexp": ("d>di", float_bits.frexp),
        "remquo": ("dd>di", _remainder_and_quotient),
        "modf": ("d>dd", _builtin(math.modf)),
        "ldexp": ("di>d", _builtin(math.ldexp)),
        "scalbn": ("di>d", _builtin(math.ldexp)),
        "nextafter": ("dd>d", float_bits.nextafter),
    }
    for name, (signature, formula) in formulas.items():
        _declare_floats(name, signature, formula)
    for letter in "df":
        _declare(f"isnan{letter}", f"{letter}>i", _builtin(math.isnan))
        _declare(f"isinf{letter}", f"{letter}>i", _builtin(math.isinf))
        _declare("isfinited" if letter == "d" else "finitef", f"{letter}>i", _builtin(math.isfinite))
        _declare(
            f"signbit{letter}",
            f"{letter}>i",
            lambda build, x: build.op("lt", float_bits.bits_of(build, x), 0),
        )
    _declare("saturatef", "f>f", lambda build, x: build.op("min", build.op("max", x, 0), 1))
    # The approximate forms get the precise answer.
    for name in ("sin", "cos", "tan", "exp", "exp10", "log", "log2", "log10", "pow", "sincos"):
        FUNCTIONS[f"fast_{name}f"] = FUNCTIONS[f"{name}f"]
    for letter, is_second_kind in (("j", False), ("y", True)):
        for order in (0, 1):
            _declare_floats(f"{letter}{order}", "d>d", partial(_bessel, is_second_kind, order))
        _declare_floats(f"{letter}n", "id>d", partial(_bessel_of_order, is_second_kind))


def _rounded(name: str, mode: str, build: Builder, *operands: Value) -> Value:
    if name == "sub":
        name, operands = "add", (operands[0], build.op("neg", operands[1]))
    elif name == "rcp":
        name, operands = "div", (constant(operands[0].type, 1), *operands)
    return build.op(name, *operands) if mode == "rn" else rounding.operation(name, mode, build, *operands)


def _converted(type: ScalarType, mode: str, build: Builder, x: Value) -> Value:
    return x if mode == "rn" else rounding.conversion(type, mode, build, x)


def _declare_rounded() -> None:
    """Declare the functions whose names end in a rounding mode."""
    for mode, to_whole in TO_WHOLE.items():
        _declare(f"double2float_{mode}", "d>f", partial(_converted, float32, mode))
        _declare(f"fsub_{mode}", "ff>f", partial(_rounded, "sub", mode))
        for letter, word in (("f", "float"), ("d", "double")):
            for name, arity in (("add", 2), ("mul", 2), ("div", 2), ("sqrt", 1), ("rcp", 1), ("fma", 3)):
                stem = letter + name if name != "fma" else name + letter.strip("d")
                _declare(f"{stem}_{mode}", f"{letter * arity}>{letter}", partial(_rounded, name, mode))
            for whole, code in (("int", "i"), ("uint", "I"), ("ll", "l"), ("ull", "L")):
                _declare(
                    f"{whole}2{word}_{mode}", f"{code}>{letter}", partial(_converted, TYPES[letter], mode)
                )
                formula = partial(_to_whole, to_whole, TYPES[code])
                _declare(f"{word}2{whole}_{mode}", f"{letter}>{code.lower()}", formula)
    _declare(
        "frsqrt_rn", "f>f", lambda build, x: build.op("div", 1, build.op("sqrt", build.cast(x, float64)))
    )
    FUNCTIONS["fast_fdividef"] = FUNCTIONS["fdiv_rn"]


def _declare_integers() -> None:
    for name in ("min", "max"):
        for prefix, signature in (("", "ii>i"), ("u", "II>i"), ("ll", "ll>l"), ("ull", "LL>l")):
            _declare(prefix + name, signature, primitive(name))
    _declare("abs", "i>i", primitive("abs"))
    _declare("llabs", "l>l", primitive("abs"))
    for name in ("popc", "clz", "ffs", "brev"):
        _declare(name, "i>i", _builtin(getattr(instructions, name)))
        _declare(f"{name}ll", "l>l" if name == "brev" else "l>i", _builtin(getattr(instructions, name)))
    for prefix, word, long in (("", "i", "l"), ("u", "I", "L")):
        _declare(f"{prefix}mulhi", f"{word * 2}>i", _high_half)
        _declare(f"{prefix}mul64hi", f"{long * 2}>l", _high_half)
        _declare(f"{prefix}mul24", f"{word * 2}>i", _multiply_24_bits)
        _declare(f"{prefix}hadd", f"{word * 2}>i", partial(_mean, 0))
        _declare(f"{prefix}rhadd", f"{word * 2}>i", partial(_mean, 1))
        _declare(f"{prefix}sad", f"{word * 3}>i", _add_difference)
    _declare("byte_perm", "III>i", _permute_bytes)


def _declare_bit_casts() -> None:
    _declare("float_as_int", "f>i", _as_bits(int32))
    _declare("int_as_float", "i>f", _as_bits(float32))
    _declare("double_as_longlong", "d>l", _as_bits(int64))
    _declare("longlong_as_double", "l>d", _as_bits(float64))
    _declare("double2loint", "d>i", _as_bits(int64))
    _declare("double2hiint", "d>i", lambda build, x: build.op("shr", build.bitcast(x, int64), 32))
    _declare("hiloint2double", "II>d", lambda build, *halves: build.bitcast(_joined(build, *halves), float64))
    _declare("half2float", "h>f", _as_bits(float16))
    _declare("float2half_rn", "f>h", lambda build, x: build.bitcast(build.cast(x, float16), int16))


_declare_math()
_declare_rounded()
_declare_integers()
_declare_bit_casts()
