"""The primitives for which a GPU has something better than the shared emitter's code, or needs a library."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.cuda import libdevice
from lanewise._backends.cuda.target import GpuTarget
from lanewise._backends.llvm.operations import emit_cast, emit_operation
from lanewise._backends.llvm.writer import Writer
from lanewise._ir import nodes as ir
from lanewise._ir.primitives import LIBRARY
from lanewise._types.scalars import ScalarType, bfloat16, float32, float64, int64, integer_type

_FAST_FUNCTIONS = frozenset({"sin", "cos", "tan", "exp", "log", "log2", "log10", "pow"})
_FAST_INSTRUCTIONS = {"div": "llvm.nvvm.div.approx.ftz.f", "sqrt": "llvm.nvvm.sqrt.approx.ftz.f"}
_PURE = "nounwind willreturn memory(none)"


def emit_arithmetic(
    writer: Writer, operation: ir.Operation, operands: Sequence[str], target: GpuTarget, fastmath: bool
) -> str:
    name, source, result = operation.name, operation.operands[-1].type, operation.result.type
    form = writer.form(result)
    arguments = [(form, operand) for operand in operands]
    if fastmath and result is float32:
        if name in _FAST_INSTRUCTIONS:
            return writer.call(form, _FAST_INSTRUCTIONS[name], *arguments)
        if name in _FAST_FUNCTIONS:
            return writer.call(form, f"{libdevice.PREFIX}fast_{name}f", *arguments)
        if name == "tanh" and target.has_fast_tanh:
            return writer.value(
                f'call float asm "tanh.approx.f32 $0, $1;", "=f,f"(float {operands[0]}) {_PURE}'
            )
    if name in LIBRARY:
        return _library_call(writer, name, result, operands)
    if name == "cast" and source.is_float and result.is_integer:
        return _to_integer(writer, operands[0], source, result)
    if (
        name in ("shl", "shr")
        and source.bitwidth == 64
        and not isinstance(operation.operands[1], ir.Constant)
    ):
        return _shift(
            writer, "shl.b64" if name == "shl" else f"shr.{'s' if source.signed else 'u'}64", *operands
        )
    # LLVM takes these two through float32, and would round twice.
    if name == "cast" and result is bfloat16 and source.is_integer and source.bitwidth > 16:
        wide = emit_cast(writer, operands[0], source, int64)
        return _rounded_once(writer, "ll2f.{}" if source.signed else "ull2f.{}", [("i64", wide)])
    if name == "fma" and result is bfloat16 and not target.has_bfloat16_fma:
        singles = [("float", emit_cast(writer, operand, bfloat16, float32)) for operand in operands]
        return _rounded_once(writer, "fma.{}.f", singles)
    return emit_operation(writer, operation, operands)


def _library_call(writer: Writer, name: str, type: ScalarType, operands: Sequence[str]) -> str:
    if type.bitwidth == 16:
        singles = [emit_cast(writer, operand, type, float32) for operand in operands]
        return emit_cast(writer, _library_call(writer, name, float32, singles), float32, type)
    form, function = writer.form(type), libdevice.PREFIX + name + "f" * (type is float32)
    result = writer.call(form, function, *((form, operand) for operand in operands))
    if name == "hypot":
        # Where one side is too small to count, the library's last bit could turn the other into infinity.
        sizes = [writer.intrinsic("fabs", form, operand) for operand in operands]
        negligible = writer.constant(type, 2.0 ** -(type.bitwidth // 2))
        for large, small in (sizes, sizes[::-1]):
            bound = writer.value(f"fmul {form} {large}, {negligible}")
            result = writer.select(form, writer.value(f"fcmp olt {form} {small}, {bound}"), large, result)
    return result


def _to_integer(writer: Writer, value: str, source: ScalarType, target: ScalarType) -> str:
    """`cvt` saturates by itself, and turns NaN into 0 unless either side has 64 bits."""
    if source.bitwidth == 16:
        value, source = emit_cast(writer, value, source, float32), float32
    held = integer_type(max(target.bitwidth, 32), target.signed)
    before, after = writer.form(source), writer.form(held)
    instruction = f"cvt.rzi.{'s' if target.signed else 'u'}{target.bitwidth}.f{source.bitwidth} $0, $1;"
    registers = f"={'l' if held.bitwidth == 64 else 'r'},{'d' if source is float64 else 'f'}"
    whole = writer.value(f'call {after} asm "{instruction}", "{registers}"({before} {value}) {_PURE}')
    if 64 in (source.bitwidth, target.bitwidth):
        whole = writer.select(after, writer.value(f"fcmp uno {before} {value}, {value}"), "0", whole)
    return emit_cast(writer, whole, held, target)


def _shift(writer: Writer, instruction: str, value: str, count: str) -> str:
    """PTX clamps a 32-bit count. LLVM 22 counts on that for a 64-bit one too, and drops its upper half."""
    clamped = writer.intrinsic("umin", writer.form(int64), count, "64")
    operands = f"i64 {value}, i32 {writer.value(f'trunc i64 {clamped} to i32')}"
    return writer.value(f'call i64 asm "{instruction} $0, $1, $2;", "=l,l,r"({operands}) {_PURE}')


def _rounded_once(writer: Writer, intrinsic: str, arguments: Sequence[tuple[str, str]]) -> str:
    """Give a bfloat16. Of the two float32 values around the exact result, the odd one rounds as it would."""
    down, up = (
        writer.call("float", f"llvm.nvvm.{intrinsic.format(mode)}", *arguments) for mode in ("rm", "rp")
    )
    is_odd = writer.value(f"trunc i32 {writer.value(f'bitcast float {down} to i32')} to i1")
    return emit_cast(writer, writer.select(writer.form(float32), is_odd, down, up), float32, bfloat16)
