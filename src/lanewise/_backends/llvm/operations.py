"""Each primitive as LLVM instructions, on scalars or on vectors of any width.

No input gives poison or traps, since lanes that are switched off compute on whatever they hold. The
functions in `primitives.LIBRARY` are left to each target.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.llvm.writer import Form, Writer
from lanewise._ir import nodes as ir
from lanewise._ir.evaluate import convert
from lanewise._types.scalars import ScalarType, float32, float64, int32

_FLOAT_INTRINSICS = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "fma", "copysign")},
    "abs": "fabs",
    "min": "minnum",
    "max": "maxnum",
}
_FLOAT_TESTS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}


def emit_operation(writer: Writer, operation: ir.Operation, operands: Sequence[str], lanes: int = 0) -> str:
    """Emit an operation on `operands`, which are scalars if `lanes` is 0 and otherwise vectors."""
    name, type = operation.name, operation.operands[-1].type
    form = writer.form(type, lanes)
    if name == "select":
        return writer.select(form, *operands)
    if name == "cast":
        return emit_cast(writer, operands[0], type, operation.result.type, lanes)
    if name == "bitcast":
        return writer.value(f"bitcast {form} {operands[0]} to {writer.form(operation.result.type, lanes)}")
    if name == "address":
        return writer.value(f"ptrtoint {form} {operands[0]} to {form.of('i64')}")
    if type.is_float:
        return _float_operation(writer, name, form, operands)
    if name in ("floordiv", "mod"):
        if lanes and type.bitwidth <= 32 and not isinstance(operation.operands[1], ir.Constant):
            return _divide_as_floats(writer, name, type, form, *operands)
        return _divide(writer, name, type, form, *operands)
    return _integer_operation(writer, name, type, form, operands)


def _float_operation(writer: Writer, name: str, form: Form, operands: Sequence[str]) -> str:
    if name in _FLOAT_INTRINSICS:
        return writer.intrinsic(_FLOAT_INTRINSICS[name], form, *operands)
    if name in _FLOAT_TESTS:
        return writer.value(f"fcmp {_FLOAT_TESTS[name]} {form} {', '.join(operands)}")
    assert name in ("add", "sub", "mul", "div", "neg"), name
    return writer.value(f"f{name} {form} {', '.join(operands)}")


def _integer_operation(
    writer: Writer, name: str, type: ScalarType, form: Form, operands: Sequence[str]
) -> str:
    left, right = operands[0], operands[-1]
    sign = "s" if type.signed else "u"
    match name:
        case "add" | "sub" | "mul" | "and" | "or" | "xor":
            return writer.value(f"{name} {form} {left}, {right}")
        case "eq" | "ne":
            return writer.value(f"icmp {name} {form} {left}, {right}")
        case "lt" | "le":
            return writer.value(f"icmp {sign}{name} {form} {left}, {right}")
        case "in_range":
            return writer.value(f"icmp ult {form} {left}, {right}")
        case "neg":
            return writer.value(f"sub {form} zeroinitializer, {left}")
        case "not":
            return writer.value(f"xor {form} {left}, {form.all(-1)}")
        case "min" | "max":
            return writer.intrinsic(sign + name, form, left, right)
        case "abs" if not type.signed:
            return left
        case "abs" | "leading_zeros" | "trailing_zeros":
            intrinsic = {"abs": "abs", "leading_zeros": "ctlz", "trailing_zeros": "cttz"}[name]
            return writer.call(form, f"llvm.{intrinsic}.{form.mangled}", (form, left), ("i1", "false"))
        case "popcount" | "reverse_bits":
            return writer.intrinsic("ctpop" if name == "popcount" else "bitreverse", form, left)
        case "wrap_index":
            negative = writer.value(f"icmp slt {form} {left}, zeroinitializer")
            return writer.select(form, negative, writer.value(f"add {form} {left}, {right}"), left)
        case "shr" if type.signed:
            count = writer.intrinsic("umin", form, right, form.all(type.bitwidth - 1))
            return writer.value(f"ashr {form} {left}, {count}")
        case "shl" | "shr":
            shifted = writer.value(f"{'shl' if name == 'shl' else 'lshr'} {form} {left}, {right}")
            small = writer.value(f"icmp ult {form} {right}, {form.all(type.bitwidth)}")
            return writer.select(form, small, shifted, "zeroinitializer")
    raise AssertionError(name)


def _divide(writer: Writer, name: str, type: ScalarType, form: Form, left: str, right: str) -> str:
    zero, one, test = "zeroinitializer", form.all(1), form.of("i1")
    by_zero = writer.value(f"icmp eq {form} {right}, {zero}")
    if not type.signed:
        divisor = writer.select(form, by_zero, one, right)
        result = writer.value(f"{'urem' if name == 'mod' else 'udiv'} {form} {left}, {divisor}")
        return result if name == "mod" else writer.select(form, by_zero, zero, result)
    by_minus_one = writer.value(f"icmp eq {form} {right}, {form.all(-1)}")  # traps on the least integer
    special = writer.value(f"or {test} {by_zero}, {by_minus_one}")
    divisor = writer.select(form, special, one, right)
    quotient = writer.value(f"sdiv {form} {left}, {divisor}")
    remainder = writer.value(f"srem {form} {left}, {divisor}")
    signs = writer.value(f"xor {form} {remainder}, {divisor}")
    opposed = writer.value(f"icmp slt {form} {signs}, {zero}")
    inexact = writer.value(f"icmp ne {form} {remainder}, {zero}")
    adjust = writer.value(f"and {test} {opposed}, {inexact}")
    if name == "mod":
        return writer.select(form, adjust, writer.value(f"add {form} {remainder}, {divisor}"), remainder)
    floored = writer.select(form, adjust, writer.value(f"sub {form} {quotient}, {one}"), quotient)
    negated = writer.select(form, by_zero, zero, writer.value(f"sub {form} {zero}, {left}"))
    return writer.select(form, special, negated, floored)


def _divide_as_floats(writer: Writer, name: str, type: ScalarType, form: Form, left: str, right: str) -> str:
    """No SIMD unit divides integers, but with twice their bits a float quotient floors to the right one."""
    real = float64 if type.bitwidth == 32 else float32
    reals, sign = writer.form(real, form.lanes), "s" if type.signed else "u"
    a, b = (emit_cast(writer, operand, type, real, form.lanes) for operand in (left, right))
    ratio = writer.value(f"fdiv {reals} {a}, {b}")
    if type.signed:
        ratio = writer.intrinsic("floor", reals, ratio)
    quotient = writer.value(f"fpto{sign}i {reals} {ratio} to {form}")
    if type.signed:  # the one quotient that does not fit
        by_minus_one = writer.value(f"icmp eq {form} {right}, {form.all(-1)}")
        negated = writer.value(f"sub {form} zeroinitializer, {left}")
        quotient = writer.select(form, by_minus_one, negated, quotient)
    if name == "mod":
        quotient = writer.value(f"sub {form} {left}, {writer.value(f'mul {form} {quotient}, {right}')}")
    by_zero = writer.value(f"icmp eq {form} {right}, zeroinitializer")
    return writer.select(form, by_zero, "zeroinitializer", quotient)


def emit_cast(writer: Writer, value: str, source: ScalarType, target: ScalarType, lanes: int = 0) -> str:
    before, after = writer.form(source, lanes), writer.form(target, lanes)
    if target.kind == "bool":
        return writer.value(
            f"{'fcmp une' if source.is_float else 'icmp ne'} {before} {value}, zeroinitializer"
        )
    if source.is_float and target.is_integer:
        return _saturate(writer, value, source, target, lanes)
    if source.is_float and source.bitwidth == target.bitwidth:
        return emit_cast(writer, emit_cast(writer, value, source, float32, lanes), float32, target, lanes)
    if source.is_float:
        instruction = "fpext" if source.bitwidth < target.bitwidth else "fptrunc"
    elif target.is_float:
        instruction = "sitofp" if source.signed else "uitofp"
    elif before == after:
        return value
    elif source.bitwidth > target.bitwidth:
        instruction = "trunc"
    else:
        instruction = "sext" if source.signed else "zext"
    return writer.value(f"{instruction} {before} {value} to {after}")


def _saturate(writer: Writer, value: str, source: ScalarType, target: ScalarType, lanes: int) -> str:
    before, after = writer.form(source, lanes), writer.form(target, lanes)
    sign = "s" if target.signed else "u"
    if not lanes:  # LLVM would take a vector apart for this intrinsic
        return writer.call(after, f"llvm.fpto{sign}i.sat.{after.mangled}.{before.mangled}", (before, value))

    def bound(number: int) -> str:
        return writer.constant(source, convert(number, source), lanes)

    def compare(test: str, limit: str) -> str:
        return writer.value(f"fcmp {test} {before} {value}, {limit}")

    if target.signed:
        value = writer.select(before, compare("ord", value), value, "zeroinitializer")
    value = writer.select(before, compare("ogt", bound(target.minval)), value, bound(target.minval))
    if target.bitwidth < 32:
        value = writer.select(before, compare("olt", bound(target.maxval)), value, bound(target.maxval))
        whole = writer.value(f"fptosi {before} {value} to {before.of('i32')}")
        return emit_cast(writer, whole, int32, target, lanes)
    whole = writer.value(f"fpto{sign}i {before} {value} to {after}")
    greatest = writer.constant(target, target.maxval, lanes)
    return writer.select(after, compare("olt", bound(target.maxval + 1)), whole, greatest)
