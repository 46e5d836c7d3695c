"""Checks the invariants of the IR, which every pass may assume and must keep.

- A value is defined once in a subroutine or kernel, and used only where it is visible. A constant is never
  defined, and its number is of its type and exactly representable.
- An operation names a primitive, and has that primitive's number and types of operands and result. Only float
  `add`, `sub` and `mul` say `fuse`.
- A query gives an int64, along an axis that its quantity has.
- An address is a pointer plus an int64. An access moves one or more scalars of one type, never pointers.
- Atomic and warp operations have the operands and results that `nodes.py` lists.
- Conditions are bools, and a text has one more piece than it has values.
- A block yields the types that its owner takes; the function's body yields nothing. A loop's carried values
  have the types of the initial ones.
- A label names one statement. A break is inside that statement, and gives the types of its results.
- Subroutines come first in the kernel's body. A call names one, and has the types of its parameters and of
  what it yields.
- A spill or a reload has the type of its slot, and a region names subroutines.
- An operation has as many lanes as its operands. A condition has none.
- An allocation defines a pointer and is aligned to a power of two. Only shared memory is dynamic, and only
  constant memory has data, which fills it.
- An array's description names a pointer parameter, and an int64 extent and stride for each axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import assert_never, get_args

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.evaluate import constant
from lanewise._ir.primitives import PRIMITIVES
from lanewise._ir.printer import show
from lanewise._types.scalars import ScalarType, boolean, int32, int64, pointer, uint32, uint64
from lanewise.errors import InternalError

_NUMBER_CLASSES = {"bool": bool, "int": int, "uint": int, "float": float}


class _Violation(Exception):
    pass


def verify(function: ir.Function) -> None:
    """Raise `InternalError`, with the IR in its message, unless every invariant holds."""
    verifier = _Verifier()
    try:
        verifier.function(function)
    except _Violation as violation:
        span = verifier.current and verifier.current.span
        place = f"{span.render()}\n" if span else ""
        raise InternalError(f"invalid IR: {violation}\n{place}{show(function)}") from None


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise _Violation(complaint)


def _types(values: Sequence[ir.Value]) -> list[ScalarType]:
    return [value.type for value in values]


def _expect(what: str, values: Sequence[ir.Value], expected: Sequence[ScalarType]) -> None:
    if _types(values) != list(expected):
        raise _Violation(f"{what} should be {list(expected)}, not {_types(values)}")


class _Verifier:
    def __init__(self) -> None:
        self.current: ir.Statement | None = None
        self.defined: set[ir.Value | ir.Label] = set()
        self.visible: set[ir.Value] = set()
        self.targets: dict[ir.Label, list[ScalarType]] = {}
        self.subroutines: dict[ir.Label, ir.Subroutine] = {}

    def function(self, function: ir.Function) -> None:
        for allocation in function.allocations:
            _allocation(allocation)
        for array in function.arrays:
            _array(array, function.parameters)
        self.subroutines = walk.subroutines(function.body)
        leading = function.body.statements[: len(self.subroutines)]
        _require(leading == list(self.subroutines.values()), "a subroutine follows other statements")
        for region in function.regions:
            labels = set(region.parts.values())
            _require(labels <= self.subroutines.keys(), "a region names no subroutine")
        pointers = tuple(allocation.pointer for allocation in function.allocations)
        self.block(function.body, (), given=function.parameters + pointers)

    def block(self, block: ir.Block, takers: ir.Values, given: ir.Values = ()) -> None:
        local = list(given)
        self.define(given)
        for statement in block.statements:
            self.current = statement
            self.use(walk.operands(statement))
            self.statement(statement)
            results = walk.results(statement)
            self.define(results)
            local += results
        end = block.end
        self.use(walk.operands(end))
        if isinstance(end, ir.Yield):
            _expect("the values of a yield", end.values, _types(takers))
        elif isinstance(end, ir.Break):
            _require(end.label in self.targets, "a break is outside the statement that it leaves")
            _expect("the values of a break", end.values, self.targets[end.label])
        self.visible.difference_update(local)

    def define(self, values: ir.Values) -> None:
        for value in values:
            _require(not isinstance(value, ir.Constant), "a constant is defined")
            _require(value not in self.defined, "a value is defined twice")
            self.defined.add(value)
            self.visible.add(value)

    def use(self, values: ir.Values) -> None:
        for value in values:
            if isinstance(value, ir.Constant):
                _constant(value)
            elif value not in self.visible and not isinstance(value, ir.SimdConstant):
                user = type(self.current).__name__
                raise _Violation(f"a {value.type} is used where it is not visible, in or after a {user}")

    def labelled(self, statement: ir.Loop | ir.Scope, takers: ir.Values, given: ir.Values) -> None:
        _require(statement.label not in self.defined, "a label names two statements")
        self.defined.add(statement.label)
        self.targets[statement.label] = _types(statement.results)
        self.block(statement.body, takers, given)
        del self.targets[statement.label]

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Operation():
                _operation(statement)
            case ir.Query(quantity, axis, result):
                axes = 1 if quantity in ("lane", "shared_bytes", "stack_bytes", "rank", "gang_lane") else 3
                known = quantity in get_args(ir.Quantity) and 0 <= axis < axes
                _require(known, f"there is no query `{quantity}` along axis {axis}")
                _expect("the result of a query", [result], [int64])
            case ir.Load(address, values) | ir.Store(address, values):
                _access(address, values)
            case ir.Atomic():
                _atomic(statement)
            case ir.Fence() | ir.Barrier():
                pass
            case ir.Sleep(nanoseconds):
                _expect("the length of a sleep", [nanoseconds], [uint32])
            case ir.BlockCount(predicate, result):
                _expect("the operand and result of a block count", [predicate, result], [boolean, int32])
            case ir.Warp():
                _warp(statement)
            case ir.Check(condition):
                _expect("the condition of a check", [condition], [boolean])
                _text(statement.message)
            case ir.Print(text):
                _text(text)
            case ir.If(condition, then_block, else_block, results):
                _expect("the condition of an if", [condition], [boolean])
                _require(not condition.lanes, "the condition of an if has lanes")
                self.block(then_block, results)
                self.block(else_block, results)
            case ir.Loop(initial=initial, carried=carried):
                _expect("the initial values of a loop", initial, _types(carried))
                self.labelled(statement, carried, carried)
            case ir.Scope():
                self.labelled(statement, statement.results, ())
            case ir.Subroutine(label, _, parameters, body):
                _require(self.subroutines.get(label) is statement, "a subroutine is inside another statement")
                outer = self.defined, self.visible
                self.defined, self.visible = set(), set(self.visible)
                self.block(body, walk.operands(body.end), parameters)
                self.defined, self.visible = outer
            case ir.Spill(slot, value) | ir.Reload(slot, value):
                _expect("the contents of a slot", [value], [slot.type])
            case ir.Suspend() | ir.Instruction():
                pass
            case ir.Call():
                _require(statement.callee in self.subroutines, "a call names no subroutine")
                callee = self.subroutines[statement.callee]
                _expect("the arguments of a call", statement.arguments, _types(callee.parameters))
                if isinstance(callee.body.end, ir.Yield):
                    _expect("the results of a call", statement.results, _types(callee.body.end.values))
            case _:
                assert_never(statement)


def _constant(value: ir.Constant) -> None:
    if value.type is pointer:  # stands for a pointer on a path that never uses it
        exact = type(value.value) is int
    else:
        exact = type(value.value) is _NUMBER_CLASSES[value.type.kind]
    if not (exact and constant(value.type, value.value) == value):
        raise _Violation(f"the constant {value.value!r} is not a {value.type}")


def _operation(operation: ir.Operation) -> None:
    name, operands, result = operation.name, operation.operands, operation.result.type
    _require(name in PRIMITIVES, f"there is no primitive `{name}`")
    primitive = PRIMITIVES[name]
    _require(len(operands) == primitive.arity, f"`{name}` takes {primitive.arity} operands")
    type = operands[-1].type
    _require(type.kind in primitive.kinds, f"`{name}` does not take a {type}")
    expected = [boolean, type, type] if name == "select" else [type] * primitive.arity
    _expect(f"the operands of `{name}`", operands, expected)
    if primitive.result == "given":
        fits = result.kind in primitive.kinds and (name != "bitcast" or result.bitwidth == type.bitwidth)
    else:
        fits = result is {"bool": boolean, "int64": int64}.get(primitive.result, type)
    _require(fits, f"`{name}` of a {type} cannot give a {result}")
    lanes = {operand.lanes for operand in operands} - {0} or {0}
    _require(lanes == {operation.result.lanes}, f"`{name}` has other lanes than its operands")
    _require(not operation.fuse or (type.is_float and name in ("add", "sub", "mul")), f"`{name}` cannot fuse")


def _access(address: ir.Address, values: ir.Values) -> None:
    _expect("the parts of an address", [address.base, address.offset], [pointer, int64])
    types = set(_types(values))
    _require(len(types) == 1 and pointer not in types, f"an access cannot move {_types(values)}")


def _atomic(atomic: ir.Atomic) -> None:
    _require(atomic.name in get_args(ir.AtomicName), f"there is no atomic `{atomic.name}`")
    _access(atomic.address, (atomic.result,))
    type = atomic.result.type
    _expect(f"the operands of atomic `{atomic.name}`", atomic.operands, [type] * (1 + (atomic.name == "cas")))
    bitwise = atomic.name in ("and", "or", "xor")
    _require(not (bitwise and type.is_float), f"atomic `{atomic.name}` does not take a {type}")


def _warp(warp: ir.Warp) -> None:
    _require(warp.name in get_args(ir.WarpName), f"there is no warp operation `{warp.name}`")
    word = uint64 if _types(warp.operands[1:2]) == [uint64] else uint32
    signatures: dict[str, tuple[list[ScalarType], list[ScalarType]]] = {
        "ballot": ([uint32, boolean], [uint32]),
        "match": ([uint32, word], [uint32]),
        "active": ([], [uint32]),
        "absent": ([uint32], [uint32]),
        "sync": ([uint32], []),
    }
    operands, results = signatures.get(warp.name, ([uint32, word, uint32], [word]))
    _expect(f"the operands of warp `{warp.name}`", warp.operands, operands)
    _expect(f"the results of warp `{warp.name}`", warp.results, results)


def _text(text: ir.Text) -> None:
    _require(len(text.pieces) == len(text.values) + 1, "a text needs one more piece than it has values")


def _allocation(allocation: ir.Allocation) -> None:
    name = f"the allocation `{allocation.name}`"
    _expect(name, [allocation.pointer], [pointer])
    alignment = allocation.alignment
    _require(alignment > 0 and alignment.bit_count() == 1, f"{name} is not aligned to a power of two")
    sized = allocation.space == "shared" if allocation.size is None else allocation.size >= 0
    _require(sized, f"{name} has no size")
    expected = allocation.size if allocation.space == "constant" else 0
    _require(len(allocation.data) == expected, f"{name} should have {expected} bytes of data")


def _array(array: ir.ArrayParameter, parameters: ir.Values) -> None:
    name = f"the parameters of the array `{array.name}`"
    positions = array.pointer, *array.shape, *array.strides
    _require(all(0 <= position < len(parameters) for position in positions), f"{name} do not exist")
    _expect(
        name, [parameters[position] for position in positions], [pointer] + [int64] * 2 * len(array.shape)
    )
