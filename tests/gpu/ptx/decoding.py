"""Turns an instruction into a function of a frame. Values are NumPy arrays with one entry per thread."""

from __future__ import annotations

import numpy as np
from gpu.ptx.parser import Literal, Register, Symbol, UnknownPtx

DTYPES = {
    "pred": np.dtype(bool),
    **{f"{kind}{bits}": np.dtype(f"uint{bits}") for kind in "bu" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "f32x2": np.dtype(np.uint64),
    **dict.fromkeys(("s16x2", "u16x2"), np.dtype(np.uint32)),
    # Halves travel as their bits.
    **dict.fromkeys(("f16", "bf16"), np.dtype(np.uint16)),
    **dict.fromkeys(("f16x2", "bf16x2"), np.dtype(np.uint32)),
}
STORAGE = {1: DTYPES["pred"], **{bits: DTYPES[f"b{bits}"] for bits in (8, 16, 32, 64)}}
SPECIAL_REGISTERS = {
    *(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"),
    *("%laneid", "%lanemask_lt", "%dynamic_smem_size", "WARP_SZ"),
}
OPCODES = {}


def opcode(*names):
    """Register the function that decodes these opcodes."""

    def register(decode):
        OPCODES.update(dict.fromkeys(names, decode))
        return decode

    return register


def unsigned(values):
    return values.view(STORAGE[8 * values.itemsize])


def is_float(type):
    return "f" in type


def _on_both_halves(function, half):
    def both(*words):
        low, high = (unsigned(function(*((word >> at).astype(half) for word in words))) for at in (0, 16))
        return low.astype(np.uint32) | high.astype(np.uint32) << 16

    return both


class Decoder:
    """One instruction. A modifier that nobody takes makes it unknown."""

    def __init__(self, instruction, symbols):
        self.name = instruction.opcode
        self.operands = instruction.operands
        self.text = instruction.text
        self.symbols = symbols  # name -> (space, address within the space)
        self.types = [word for word in instruction.modifiers if word in DTYPES]
        self.modifiers = [word for word in instruction.modifiers if word not in DTYPES]

    @property
    def type(self):
        return self.types[-1]

    def unknown(self):
        return UnknownPtx(f"unknown instruction: {self.text}")

    def take(self, *choices):
        for word in self.modifiers:
            if word in choices:
                self.modifiers.remove(word)
                return word
        return None

    def need(self, *choices):
        if (word := self.take(*choices)) is None:
            raise self.unknown()
        return word

    def decode(self):
        if self.name not in OPCODES:
            raise self.unknown()
        step = OPCODES[self.name](self)
        if self.modifiers:
            raise self.unknown()
        return step

    def reader(self, operand, type):
        """Return a function that gives the operand's values. A constant has one entry, which broadcasts."""
        dtype = DTYPES[type]
        match operand:
            case Register(name, 1, True):
                return lambda frame: ~frame.registers[name, 1][frame.on]
            case Register(name, bits) if STORAGE[bits].itemsize == dtype.itemsize:
                return lambda frame: frame.registers[name, bits][frame.on].view(dtype)
            case Register(name, bits) if bits > 8 * dtype.itemsize and self.name in ("st", "cvt"):
                low = STORAGE[8 * dtype.itemsize]
                return lambda frame: frame.registers[name, bits][frame.on].astype(low).view(dtype)
            case Symbol(name) if name in SPECIAL_REGISTERS:
                return lambda frame: frame.batch.special(name)[frame.threads].astype(dtype)
            case Symbol(name) if name in self.symbols:
                constant = np.array([self.symbols[name][1]], dtype)
            case Literal(value) if type == "pred":
                constant = np.array([bool(value)])
            case Literal(value, bits) if dtype.kind == "f" and (bits is None or value == value):
                constant = np.array([value], dtype)
            case Literal(value, bits):
                width = 8 * dtype.itemsize
                pattern = value if bits is None else bits
                constant = np.array([pattern % (1 << width)], STORAGE[width]).view(dtype)
            case _:
                raise self.unknown()
        return lambda frame: constant

    def writer(self, operand, type):
        """Return a function that sets a register. A wider one gets the value extended."""
        if operand == Symbol("_"):
            return lambda frame, values: None
        dtype = DTYPES[type]
        if not isinstance(operand, Register):
            raise self.unknown()
        key, storage = (operand.name, operand.bits), STORAGE[operand.bits]
        if storage.itemsize != dtype.itemsize and self.name not in ("ld", "cvt"):
            raise self.unknown()

        def write(frame, values):
            values = values.astype(dtype, copy=False)
            frame.registers[key][frame.on] = unsigned(values) if dtype.kind == "f" else values

        return write

    def compute(self, function, result=None, sources=None):
        """Return the step that puts `function` of the other operands into the first."""
        sources = sources or [self.type] * (len(self.operands) - 1)
        if len(sources) != len(self.operands) - 1:
            raise self.unknown()
        if self.types[-1:] in (["s16x2"], ["u16x2"]):
            function = _on_both_halves(function, DTYPES[self.type[:3]])
        write = self.writer(self.operands[0], result or self.type)
        reads = [self.reader(*pair) for pair in zip(self.operands[1:], sources, strict=True)]
        return lambda frame: write(frame, function(*[read(frame) for read in reads]))
