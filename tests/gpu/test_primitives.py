"""Every primitive and atomic, on every type, means in PTX what the IR says that it means."""

import itertools
import math

import numpy as np
import pytest
from gpu import toolkit

from lanewise._ir import atomics
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import convert, evaluate, from_bits, to_bits
from lanewise._ir.primitives import LIBRARY, PRIMITIVES
from lanewise._options import Options
from lanewise._runtime.devices.protocol import Arguments, Launch
from lanewise._runtime.devices.selection import current_device
from lanewise._types.scalars import SCALARS, boolean, pointer

toolkit.require()
pytestmark = pytest.mark.usefixtures("gpu")

FLOATS = (0.0, -0.0, 1.0, -2.5, 0.3, 300.7, 6e-8, 1e-40, 3e9, -1e19, math.inf, -math.inf, math.nan)
ATOMICS = ("add", "and", "or", "xor", "min", "max", "nanmin", "nanmax", "inc", "dec", "exch", "cas")


def samples(type):
    whole = (0, 1, -1, 7, -9, 31, 64, 2**32, type.minval, type.maxval, 0x5EED_0180_8000_0001)
    return [convert(value, type) for value in (FLOATS if type.is_float else whole)]


def run(type, emit):
    """Give each thread three operands, and return them with the row of results that `emit` stores."""
    build, base = Builder(), ir.Value(pointer)
    width, rows = 64, [(a, b, a) for a, b in itertools.product(samples(type), repeat=2)]
    rows = [(a, b, rows[7 * index % len(rows)][1]) for index, (a, b, _) in enumerate(rows)]
    start = build.op("mul", build.query("global"), 8 * width)
    cells = [ir.Address(base, start, 8 * column) for column in range(width)]
    emit(build, [build.load(cell, type) for cell in cells[:3]], cells[3:])
    build.block.end = ir.Yield()
    table = np.zeros((len(rows), width), np.uint64)
    table[:, :3] = np.array([[to_bits(value, type) for value in row] for row in rows], np.uint64)

    device, function = current_device(), ir.Function("primitives", (base,), (), (), build.block, None)
    program = device.compile(function, Assumptions(multiples=((0, 16),)), Options())
    memory = device.allocate(table.nbytes)
    device.upload(memory.address, table.ctypes.data, table.nbytes, 0)
    program.run(Launch((1, 1, 1), (len(rows), 1, 1)), Arguments([memory.address], [], [memory], False, False))
    device.download(table.ctypes.data, memory.address, table.nbytes, 0)
    device.synchronize()
    return zip(rows, table[:, 3:].tolist(), strict=True)


def same(found, expected, signed_zeros=True):
    return repr(found) == repr(expected) or (not signed_zeros and found == expected)


@pytest.mark.parametrize("type", SCALARS, ids=str)
def test_primitives(type):
    cases = [("cast", 1, target) for target in SCALARS if target is not type]
    for name, primitive in PRIMITIVES.items():
        special = name in (*LIBRARY, "select", "cast", "bitcast", "wrap_index", "in_range")
        if type.kind in primitive.kinds and not special:
            cases.append((name, primitive.arity, boolean if primitive.result == "bool" else type))

    def emit(build, operands, cells):
        for (name, arity, result), cell in zip(cases, cells, strict=False):
            build.store(cell, build.apply(name, tuple(operands[:arity]), result))

    for operands, found in run(type, emit):
        for (name, arity, result), bits in zip(cases, found, strict=False):
            expected = evaluate(name, operands[:arity], type, result)
            assert same(from_bits(bits, result), expected, name not in ("min", "max")), (
                name,
                operands,
                result,
            )


@pytest.mark.parametrize("type", [type for type in SCALARS if type is not boolean], ids=str)
def test_atomics(type):
    names = [name for name in ATOMICS if type.is_integer or name not in ("and", "or", "xor", "inc", "dec")]

    def emit(build, operands, cells):
        for name, cell, result in zip(names, cells[::2], cells[1::2], strict=False):
            build.store(cell, operands[0])
            build.store(result, build.atomic(name, cell, *operands[1 : 3 if name == "cas" else 2]))

    for operands, found in run(type, emit):
        old, *given = (ir.Constant(type, value) for value in operands)
        for name, left, returned in zip(names, found[::2], found[1::2], strict=False):
            if name == "add" and str(type) == "float32" and any(0 < abs(x) < 2**-126 for x in operands):
                continue  # the hardware flushes these to zero
            expected = atomics.updated(Builder(), name, old, tuple(given[: 2 if name == "cas" else 1])).value
            assert same(from_bits(left, type), expected, not name.startswith("nan")), (name, operands)
            assert same(from_bits(returned, type), old.value), (name, operands)
