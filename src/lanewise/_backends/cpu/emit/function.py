"""One function of a lowered kernel as LLVM IR: its signature, its calls and its operations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lanewise._backends.cpu.emit import neon
from lanewise._backends.cpu.emit.instructions import emit_instruction
from lanewise._backends.cpu.emit.operands import ValueNames
from lanewise._backends.cpu.target import Target
from lanewise._backends.llvm.control import Destination, FunctionEmitter
from lanewise._backends.llvm.operations import emit_operation
from lanewise._backends.llvm.writer import Writer
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.primitives import LIBRARY
from lanewise._types.scalars import bfloat16, boolean, float16, float32

_BITWISE = {"and": "and", "or": "or", "xor": "xor", "ne": "xor"}


@dataclass
class ModuleState:
    """What the functions of a module have in common."""

    target: Target
    symbols: dict[ir.Label, str]
    declarations: dict[str, str] = field(default_factory=dict)
    memories: dict[str, int] = field(default_factory=dict)  # the number of each one's tag

    def metadata(self) -> Iterator[str]:
        """Tell LLVM that the named memories never overlap, through its metadata for type-based aliasing."""
        for number in self.memories.values():
            kind = f'!{{!"memory {number}", !{{!"lanewise"}}}}'
            yield f"!{number} = !{{{kind}, {kind}, i64 0}}"


class CpuEmitter(FunctionEmitter):
    """Emits one function. A subroutine returns whether the launch goes on, and then its results.

    float16 and bfloat16 values are held as their bits, in `i16`.
    """

    def __init__(self, shared: ModuleState) -> None:
        super().__init__(Writer({float16: "i16", bfloat16: "i16"}))
        self.shared, self.writer.declarations = shared, shared.declarations
        self.values = ValueNames(self.writer, shared.target, self.name, shared.memories)

    def name(self, value: ir.Value) -> str:
        if not isinstance(value, ir.SimdConstant):
            return super().name(value)
        numbers = (
            -each if value.type is boolean else self.writer.constant(value.type, each)
            for each in value.numbers
        )
        return self.values.form(value).each(list(numbers))

    def entry(self, symbol: str, parameters: ir.Values, body: ir.Block) -> str:
        """Emit the function that the pool calls, and return its signature."""
        signature = f"void @{symbol}({self._parameters(parameters)})"
        self.block(body, Destination(self.exit))
        self.writer.start(self.exit)
        self.writer.do("ret void")
        return signature

    def subroutine(self, symbol: str, subroutine: ir.Subroutine) -> str:
        writer, results = self.writer, walk.operands(subroutine.body.end)
        form = self._returned(results)
        signature = f"{form} @{symbol}({self._parameters(subroutine.parameters)})"
        self.statements(subroutine.body)
        if isinstance(subroutine.body.end, ir.Yield):
            whole = writer.value(f"insertvalue {form} poison, i1 true, 0")
            for index, value in enumerate(results, 1):
                whole = writer.value(f"insertvalue {form} {whole}, {self.values.typed(value)}, {index}")
            writer.do(f"ret {form} {whole}")
        else:
            writer.jump(self.exit)
        writer.start(self.exit)
        writer.do(f"ret {form} {writer.value(f'insertvalue {form} poison, i1 false, 0')}")
        return signature

    def _parameters(self, parameters: ir.Values) -> str:
        self.bind(parameters, [f"%p{index}" for index in range(len(parameters))])
        return ", ".join(map(self.values.typed, parameters))

    def _returned(self, results: Sequence[ir.Value]) -> str:
        return f"{{{', '.join(['i1', *(str(self.values.form(each)) for each in results)])}}}"

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Operation):
            self.names[statement.result] = self._operation(statement)
        elif isinstance(statement, ir.Instruction):
            name = emit_instruction(self.values, statement)
            self.bind(statement.results, [name] * len(statement.results))
        else:
            assert isinstance(statement, ir.Call)
            self._call(statement)

    def _call(self, call: ir.Call) -> None:
        writer, form = self.writer, self._returned(call.results)
        arguments = ", ".join(map(self.values.typed, call.arguments))
        whole = writer.value(f"call fastcc {form} @{self.shared.symbols[call.callee]}({arguments})")
        writer.go_on_if(writer.value(f"extractvalue {form} {whole}, 0"), self.exit, odds=10000)
        self.bind(
            call.results,
            [writer.value(f"extractvalue {form} {whole}, {index + 1}") for index in range(len(call.results))],
        )

    def _operation(self, operation: ir.Operation) -> str:
        writer, names, name, result = self.writer, self.values, operation.name, operation.result
        lanes, source = result.lanes, operation.operands[-1].type
        if lanes and source is boolean and (name in _BITWISE or name == "not"):
            form = names.form(result)
            left, *rest = (names.spread(each, lanes) for each in operation.operands)
            return writer.value(
                f"{_BITWISE.get(name, 'xor')} {form} {left}, {rest[0] if rest else form.all(-1)}"
            )
        if lanes and name == "select":
            condition, form = operation.operands[0], names.form(result)
            first, second = (names.spread(each, lanes) for each in operation.operands[1:])
            if condition.lanes:
                return names.masks.select(names.name(condition), form, first, second)
            return writer.value(f"select {names.typed(condition)}, {form} {first}, {form} {second}")
        operands = [names.plain(each, lanes) for each in operation.operands]
        if name in LIBRARY:
            form, function = writer.form(source), name + "f" * (source is float32)
            return writer.call(
                form, function, *((form, each) for each in operands), marks="nobuiltin nounwind"
            )
        if name == "cast" and float16 in (source, result.type):
            return self._convert_half(operands[0], source is float16, lanes)
        if name == "cast" and lanes and names.target.is_arm and boolean not in (source, result.type):
            return neon.cast(writer, operands[0], source, result.type, lanes)
        if name in ("min", "max") and source.is_float and names.target.is_arm:
            # The usual intrinsics would give NaN here if an operand is a signalling NaN.
            return writer.intrinsic(f"{name}imumnum", writer.form(source, lanes), *operands)
        plain = emit_operation(writer, operation, operands, lanes)
        return names.masks.from_bools(plain, lanes) if lanes and result.type is boolean else plain

    def _convert_half(self, operand: str, widens: bool, lanes: int) -> str:
        """Lowering leaves only these two casts, and only where the processor has an instruction for them."""
        writer, singles = self.writer, self.writer.form(float32, lanes)
        bits, halves = singles.of("i16"), singles.of("half")
        if widens:
            return writer.value(
                f"fpext {halves} {writer.value(f'bitcast {bits} {operand} to {halves}')} to {singles}"
            )
        return writer.value(
            f"bitcast {halves} {writer.value(f'fptrunc {singles} {operand} to {halves}')} to {bits}"
        )
