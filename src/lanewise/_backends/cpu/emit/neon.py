"""The operations that need another spelling on Arm, where LLVM would make poor code of the usual one."""

from __future__ import annotations

from lanewise._backends.cpu.emit.masks import IntegerMasks
from lanewise._backends.llvm.operations import emit_cast
from lanewise._backends.llvm.writer import Form, Writer
from lanewise._types.scalars import ScalarType, float64, int8, int16, int32, int64, integer_type

_LANES = 4  # of 32 bits, in a register
_AS_WIDE = {"i8": int8, "i16": int16, "i32": int32, "float": int32, "i64": int64, "double": int64}


class NeonMasks(IntegerMasks):
    """NEON has no instruction that reads only the signs of a mask, so these use all of its bits."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer, _LANES)

    def _only_own_bits(self, vector: str, lanes: int) -> str:
        """Keep the lowest bit in the first lane, the next in the second, and so on."""
        form = Form("i32", lanes)
        return self.writer.value(f"and {form} {vector}, {form.each([1 << lane for lane in range(lanes)])}")

    def bits(self, mask: str, lanes: int) -> str:
        form = Form("i32", lanes)
        return self.writer.call(
            "i32", f"llvm.vector.reduce.add.{form.mangled}", (form, self._only_own_bits(mask, lanes))
        )

    def from_bits(self, bits: str, lanes: int) -> str:
        form = Form("i32", lanes)
        own = self._only_own_bits(self.writer.splat(form, bits), lanes)
        return self.from_bools(self.writer.value(f"icmp ne {form} {own}, zeroinitializer"), lanes)

    def test_register(self, name: str, mask: str, lanes: int) -> str:
        writer, form, word = self.writer, Form("i32", lanes), f"i{32 * min(lanes, 2)}"
        if lanes == _LANES:
            form, mask = form.of("i16"), writer.value(f"trunc {form} {mask} to {form.of('i16')}")
        return self.compare_bits(name, word, writer.value(f"bitcast {form} {mask} to {word}"))

    def select(self, mask: str, form: Form, if_on: str, if_off: str) -> str:
        writer, type, parts = self.writer, _AS_WIDE[form.element], []
        bits, mask = writer.form(type, form.lanes), cast(writer, mask, int32, type, form.lanes)
        for vector, chosen in ((if_on, mask), (if_off, writer.value(f"xor {bits} {mask}, {bits.all(-1)}"))):
            # Without `freeze`, an undefined lane that is not chosen could spoil the result.
            frozen = writer.value(f"freeze {bits} {writer.value(f'bitcast {form} {vector} to {bits}')}")
            parts.append(writer.value(f"and {bits} {frozen}, {chosen}"))
        return writer.value(f"bitcast {bits} {writer.value(f'or {bits} {parts[0]}, {parts[1]}')} to {form}")


def permute(writer: Writer, *registers: str) -> str:
    """Pick 32-bit lanes by the indices in the last register. NEON picks bytes, so each index becomes four."""
    *table, picks = registers
    words, octets = Form("i32", _LANES), Form("i8", 4 * _LANES)
    first = writer.value(f"mul {words} {picks}, {words.all(0x04040404)}")
    indices = writer.value(f"add {words} {first}, {words.all(0x03020100)}")
    operands = [(octets, writer.value(f"bitcast {words} {each} to {octets}")) for each in (*table, indices)]
    picked = writer.call(octets, f"llvm.aarch64.neon.tbl{len(table)}.{octets.mangled}", *operands)
    return writer.value(f"bitcast {octets} {picked} to {words}")


def cast(writer: Writer, value: str, source: ScalarType, target: ScalarType, lanes: int) -> str:
    """Convert a vector of numbers.

    Bytes go by way of 16 bits. Otherwise LLVM uses table look-ups, and then misses that two casts cancel.
    """
    if source.is_float and target.is_integer:
        return _saturate(writer, value, source, target, lanes)
    if source.bitwidth == 8 and target.bitwidth > 16:
        steps = [int16, int32] if target.is_float else [int16]
    else:
        steps = [int16] * (source.bitwidth > 16 and target.bitwidth == 8)
    for step in (*steps, target):
        value, source = emit_cast(writer, value, source, step, lanes), step
    return value


def _saturate(writer: Writer, value: str, source: ScalarType, target: ScalarType, lanes: int) -> str:
    """Arm's conversions saturate and turn NaN into 0, as ours must, but keep the width of the lanes."""
    if target.bitwidth > source.bitwidth:
        value, source = emit_cast(writer, value, source, float64, lanes), float64
    sign, width = "s" if target.signed else "u", source.bitwidth
    reals, form = writer.form(source, lanes), Form(f"i{width}", lanes)
    value = writer.call(form, f"llvm.fpto{sign}i.sat.{form.mangled}.{reals.mangled}", (reals, value))
    while width > target.bitwidth:  # each step is one instruction
        half = integer_type(width := width // 2, signed=target.signed)
        value = writer.intrinsic(f"{sign}min", form, value, form.all(half.maxval))
        if target.signed:
            value = writer.intrinsic("smax", form, value, form.all(half.minval))
        value, form = writer.value(f"trunc {form} {value} to {form.of(f'i{width}')}"), form.of(f"i{width}")
    return value
