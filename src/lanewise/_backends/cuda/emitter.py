"""One thread's program as an LLVM function: its parameters, its control flow, and who emits the rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import assert_never

from lanewise._analysis import pointers
from lanewise._analysis.waits import awaited
from lanewise._backends.cuda import threads
from lanewise._backends.cuda.arithmetic import emit_arithmetic
from lanewise._backends.cuda.callee import Callee
from lanewise._backends.cuda.grid_barrier import GridBarrier
from lanewise._backends.cuda.lines import LineTable
from lanewise._backends.cuda.memory import Memory, from_bits
from lanewise._backends.cuda.reporter import Reporter
from lanewise._backends.cuda.target import Target
from lanewise._backends.llvm.writer import Variable, Writer
from lanewise._ir import atomics, walk
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import Builder
from lanewise._options import Options
from lanewise._types.scalars import boolean, pointer

_MAX_REGISTERS = 255
_Edge = tuple[str, Sequence[Variable]]  # where a terminator goes, and the variables that take its values


class Emitter:
    def __init__(
        self,
        function: ir.Function,
        assumptions: Assumptions,
        options: Options,
        target: Target,
        callee: Callee | None,
    ) -> None:
        self._function, self._assumptions, self._options, self._target = (
            function,
            assumptions,
            options,
            target,
        )
        self._callee = callee
        self._writer = Writer()
        self._names: dict[ir.Value, str] = {}
        self._exits: dict[ir.Label, _Edge] = {}
        self._end = self._writer.label()
        self._statements = list(walk.statements(function.body))
        self._memory = Memory(self._writer, function, assumptions, self._name, is_kernel=callee is None)
        self._lines: LineTable | None = None
        self._grid: GridBarrier | None = None
        self._can_fail = self._has(ir.Check)
        self.reporter = Reporter(self._writer, self._name)
        self.cooperative = any(isinstance(s, ir.Barrier) and s.scope == "grid" for s in self._statements)

    def module(self, name: str) -> str:
        """Return the text of a module that holds the function under this name."""
        writer, function, options, callee = self._writer, self._function, self._options, self._callee
        if options.lineinfo or options.debug:
            self._lines = LineTable(name, function.span)
            writer.suffix = self._lines.suffix(function.span)
        parameters = self._parameters(callee)
        self._names.update(self._memory.allocate())
        if self.cooperative:
            self._grid = GridBarrier(writer)
        self._block(function.body, (self._end, ()))
        self.reporter.finish(self._end)
        writer.start(self._end)
        if self._grid:
            self._grid.leave()
        result = (
            callee.emit_return(writer, self._name(function.parameters[0])) if callee else "ptx_kernel void"
        )
        if not callee:
            writer.do("ret void")

        header = [f"define {result} @{name}({', '.join(parameters)})", "nounwind"]
        if options.fastmath:
            header.append('"denormal-fp-math-f32"="preserve-sign,preserve-sign"')
        if options.max_registers:
            header.append(f'"nvvm.maxnreg"="{min(options.max_registers, _MAX_REGISTERS)}"')
        if self._lines:
            header.append(f"!dbg {self._lines.function}")
        return writer.module(" ".join(header)) + (self._lines.text() if self._lines else "")

    def _has(self, *kinds: type) -> bool:
        return any(isinstance(statement, kinds) for statement in self._statements)

    def _parameters(self, callee: Callee | None) -> list[str]:
        # `noalias` lets LLVM move accesses across barriers, so no array that carries messages may have it.
        written = pointers.written_parameters(self._function)
        is_private = self._assumptions.disjoint and not self._has(ir.Fence, ir.Sleep)
        communicates = self._has(ir.Barrier, ir.BlockCount, ir.Warp, ir.Atomic)
        writer, declared = self._writer, []
        for position, parameter in enumerate(self._function.parameters):
            name, form = f"%p{position}", str(writer.form(parameter.type))
            self._names[parameter] = name
            if callee and position == 0 and callee.abi == "c":
                self._names[parameter] = callee.result_space(writer)
                continue
            if parameter.type is pointer and not callee:
                form = "ptr addrspace(1)" + " noalias" * (
                    is_private and not (communicates and position in written)
                )
                self._names[parameter] = writer.value(f"addrspacecast ptr addrspace(1) {name} to ptr")
            elif parameter.type is boolean:
                form, self._names[parameter] = "i8", from_bits(writer, name, boolean)
            declared.append(f"{form} noundef {name}")
        return declared

    def _name(self, value: ir.Value) -> str:
        if isinstance(value, ir.Constant):
            return self._writer.constant(value.type, value.value)
        return self._names[value]

    def _bind(self, values: Sequence[ir.Value], names: Sequence[str]) -> None:
        self._names.update(zip(values, names, strict=True))

    def _edge(self, values: ir.Values) -> _Edge:
        return self._writer.label(), [
            self._writer.variable(self._writer.form(value.type)) for value in values
        ]

    def _follow(self, edge: _Edge, values: ir.Values) -> None:
        for variable, value in zip(edge[1], values, strict=True):
            variable.set(self._name(value))
        self._writer.jump(edge[0])

    def _arrive(self, edge: _Edge, values: ir.Values) -> None:
        self._writer.start(edge[0])
        self._bind(values, [variable.get() for variable in edge[1]])

    def _block(self, block: ir.Block, onward: _Edge) -> None:
        for statement in block.statements:
            if self._lines:
                self._writer.suffix = self._lines.suffix(statement.span)
            self._statement(statement)
        if isinstance(block.end, ir.Exit):
            self._writer.jump(self._end)
        else:
            self._follow(
                onward if isinstance(block.end, ir.Yield) else self._exits[block.end.label], block.end.values
            )

    def _control(self, statement: ir.If | ir.Loop | ir.Scope) -> None:
        writer, after = self._writer, self._edge(statement.results)
        if isinstance(statement, ir.If):
            otherwise = writer.label()
            writer.go_on_if(self._name(statement.condition), otherwise)
            self._block(statement.then_block, after)
            writer.start(otherwise)
            self._block(statement.else_block, after)
        else:
            onward = self._exits[statement.label] = after
            if isinstance(statement, ir.Loop):
                onward = self._edge(statement.carried)
                self._follow(onward, statement.initial)
                self._arrive(onward, statement.carried)
                if self._can_fail and awaited(statement):
                    self.reporter.give_up_after_failure(self._end)
            self._block(statement.body, onward)
        self._arrive(after, statement.results)

    def _statement(self, statement: ir.Statement) -> None:
        writer, names = self._writer, self._names
        match statement:
            case ir.Operation():
                operands = [self._name(operand) for operand in statement.operands]
                fastmath = self._options.fastmath
                names[statement.result] = emit_arithmetic(writer, statement, operands, self._target, fastmath)
            case ir.Query(quantity, axis):
                names[statement.result] = threads.query(writer, quantity, axis, self._assumptions.narrow)
            case ir.Load():
                self._bind(statement.results, self._memory.load(statement))
            case ir.Store():
                self._memory.store(statement)
            case ir.If() | ir.Loop() | ir.Scope():
                self._control(statement)
            case ir.Atomic():
                names[statement.result] = self._memory.atomic(
                    statement, lambda old: self._updated(statement, old)
                )
            case ir.Fence():
                threads.fence(writer, statement.scope)
            case ir.Sleep():
                writer.call("void", "llvm.nvvm.nanosleep", ("i32", self._name(statement.nanoseconds)))
            case ir.Barrier(scope="grid") if self._grid:
                self._grid.wait()
            case ir.Barrier():
                threads.barrier(writer)
            case ir.BlockCount():
                names[statement.result] = threads.count(writer, self._name(statement.predicate))
            case ir.Warp():
                operands = [self._name(operand) for operand in statement.operands]
                self._bind(statement.results, threads.exchange(writer, statement, operands))
            case ir.Check():
                self.reporter.check(statement)
            case ir.Print():
                self.reporter.print(statement)
            case ir.Subroutine() | ir.Call():
                raise AssertionError(statement)
            case _:
                assert_never(statement)

    def _updated(self, atomic: ir.Atomic, old_name: str) -> str:
        build, old = Builder(), ir.Value(atomic.result.type)
        self._names[old] = old_name
        new = atomics.updated(build, atomic.name, old, atomic.operands)
        for statement in build.block.statements:
            self._statement(statement)
        return self._name(new)
