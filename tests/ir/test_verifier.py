"""Each invariant of the IR, broken."""

from dataclasses import replace

import pytest

from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Block, Break, Constant, Value, Yield
from lanewise._ir.verifier import verify
from lanewise._types.scalars import boolean, float32, int8, int32, int64, pointer, uint32
from lanewise.errors import InternalError

memory, whole, real, flag, word = PARAMETERS = tuple(map(Value, (pointer, int64, float32, boolean, uint32)))
ADDRESS, LABEL, INNER = ir.Address(memory, whole), ir.Label(), Value(int64)
EMPTY = ir.Function("example", PARAMETERS, (), (), Block([], Yield()), None)
TILE = ir.Allocation("shared", 8, 4, Value(pointer), "tile", None)


def operation(name, operands, result, fuse=False):
    return ir.Operation(name, operands, Value(result), None, fuse)


def scope(*statements, end=None, results=()):
    return ir.Scope(LABEL, Block(list(statements), end or Yield()), results, None)


def body(*statements, end=None):
    return {"body": Block(list(statements), end or Yield())}


BROKEN = [
    ("defined twice", body(ir.Query("thread", 0, whole, None))),
    ("not visible", body(operation("neg", (INNER,), int64))),
    ("not visible", body(scope(ir.Query("thread", 0, INNER, None)), operation("neg", (INNER,), int64))),
    ("a constant is defined", body(ir.Query("thread", 0, Constant(int64, 1), None))),
    ("300 is not a int8", body(operation("neg", (Constant(int8, 300),), int8))),
    ("0.1 is not a float32", body(operation("neg", (Constant(float32, 0.1),), float32))),
    ("1 is not a float32", body(operation("neg", (Constant(float32, 1),), float32))),
    ("no primitive", body(operation("negate", (whole,), int64))),
    ("takes 2 operands", body(operation("add", (whole,), int64))),
    ("does not take a int64", body(operation("sqrt", (whole,), int64))),
    ("operands of `add`", body(operation("add", (whole, real), float32))),
    ("operands of `select`", body(operation("select", (whole, whole, whole), int64))),
    ("cannot give a int64", body(operation("lt", (whole, whole), int64))),
    ("cannot give a int64", body(operation("bitcast", (real,), int64))),
    ("cannot fuse", body(operation("add", (whole, whole), int64, fuse=True))),
    ("no query", body(ir.Query("lane", 1, INNER, None))),
    ("result of a query", body(ir.Query("thread", 0, Value(int32), None))),
    ("parts of an address", body(ir.Store(ir.Address(memory, word), (real,), None))),
    ("cannot move", body(ir.Store(ADDRESS, (real, whole), None))),
    ("cannot move", body(ir.Store(ADDRESS, (memory,), None))),
    ("cannot move", body(ir.Load(ADDRESS, (), None))),
    ("no atomic", body(ir.Atomic("sub", ADDRESS, (whole,), INNER, None))),
    ("operands of atomic", body(ir.Atomic("cas", ADDRESS, (whole,), INNER, None))),
    ("does not take a float32", body(ir.Atomic("xor", ADDRESS, (real,), Value(float32), None))),
    ("block count", body(ir.BlockCount(flag, INNER, None))),
    ("no warp operation", body(ir.Warp("vote", (), (), None))),
    ("operands of warp", body(ir.Warp("shuffle", (word, real, word), (Value(float32),), None))),
    ("results of warp", body(ir.Warp("ballot", (word, flag), (Value(int32),), None))),
    ("condition of a check", body(ir.Check(whole, ValueError, ir.Text(("",)), None))),
    ("condition of an if", body(ir.If(whole, Block(), Block(), (), None))),
    ("one more piece", body(ir.Print(ir.Text(("",), (whole,)), None))),
    ("values of a yield", body(end=Yield((whole,)))),
    ("values of a yield", body(ir.If(flag, Block(), Block([], Yield((real,))), (INNER,), None))),
    ("values of a yield", body(ir.Loop(LABEL, (whole,), (INNER,), Block([], Yield()), (), None))),
    ("initial values", body(ir.Loop(LABEL, (real,), (INNER,), Block(), (), None))),
    ("names two statements", body(scope(), scope())),
    ("break is outside", body(scope(), end=Break(LABEL))),
    ("values of a break", body(scope(end=Break(LABEL), results=(INNER,)))),
    (r"should be \[pointer\]", {"allocations": (replace(TILE, pointer=INNER),)}),
    ("power of two", {"allocations": (replace(TILE, alignment=12),)}),
    ("has no size", {"allocations": (replace(TILE, space="local", size=None),)}),
    ("8 bytes of data", {"allocations": (replace(TILE, space="constant"),)}),
    ("do not exist", {"arrays": (ir.ArrayParameter("a", 0, (1,), (9,), 4),)}),
    ("parameters of the array", {"arrays": (ir.ArrayParameter("a", 0, (1,), (2,), 4),)}),
]


@pytest.mark.parametrize(("complaint", "changes"), BROKEN, ids=[complaint for complaint, _ in BROKEN])
def test_a_broken_invariant_is_reported_with_the_ir(complaint, changes):
    with pytest.raises(InternalError, match=f"invalid IR: .*{complaint}.*\nkernel example"):
        verify(replace(EMPTY, **changes))
