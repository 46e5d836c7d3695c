"""What each atomic operation leaves in memory."""

from __future__ import annotations

from typing import assert_never

from lanewise._ir.builder import Builder
from lanewise._ir.nodes import AtomicName, Value, Values
from lanewise._types.scalars import integer_type


def updated(build: Builder, name: AtomicName, old: Value, operands: Values) -> Value:
    """Build the value that replaces `old`."""
    op, value = build.op, operands[-1]
    match name:
        case "add" | "and" | "or" | "xor":
            return op(name, old, value)
        case "min":  # a NaN in memory stays, and a NaN operand is ignored
            return op("select", op("lt", value, old), value, old)
        case "max":
            return op("select", op("lt", old, value), value, old)
        case "nanmin":
            return op("min", old, value)
        case "nanmax":
            return op("max", old, value)
        case "inc":
            return op("select", op("le", value, old), 0, op("add", old, 1))
        case "dec":
            return op("select", op("or", op("eq", old, 0), op("lt", value, old)), value, op("sub", old, 1))
        case "exch":
            return value
        case "cas":  # compares bits
            bits = integer_type(old.type.bitwidth, signed=False)
            same = op("eq", build.bitcast(old, bits), build.bitcast(operands[0], bits))
            return op("select", same, value, old)
        case _:
            assert_never(name)
