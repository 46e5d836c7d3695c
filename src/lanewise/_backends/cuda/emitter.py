"""One thread's program as an LLVM function: its parameters, its control flow, and who emits the rest."""

from __future__ import annotations

from lanewise._analysis import pointers
from lanewise._backends.cuda import threads
from lanewise._backends.cuda.arithmetic import emit_arithmetic
from lanewise._backends.cuda.callee import Callee
from lanewise._backends.cuda.grid_barrier import GridBarrier
from lanewise._backends.cuda.lines import LineTable
from lanewise._backends.cuda.memory import Memory, from_bits
from lanewise._backends.cuda.reporter import Reporter
from lanewise._backends.cuda.target import GpuTarget
from lanewise._backends.llvm.control import Destination, FunctionEmitter
from lanewise._backends.llvm.writer import Writer
from lanewise._ir import atomics, walk
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import Builder
from lanewise._options import Options
from lanewise._types.scalars import boolean, pointer

_MAX_REGISTERS = 255


class Emitter(FunctionEmitter):
    def __init__(
        self,
        function: ir.Function,
        assumptions: Assumptions,
        options: Options,
        target: GpuTarget,
        callee: Callee | None,
    ) -> None:
        self._function = function
        self._assumptions = assumptions
        self._options = options
        self._target = target
        self._callee = callee
        super().__init__(Writer())
        self._statements = list(walk.statements(function.body))
        self._memory = Memory(self.writer, function, assumptions, self.name, is_kernel=callee is None)
        self._lines: LineTable | None = None
        self._grid: GridBarrier | None = None
        self._can_fail = self._has(ir.Check)
        self.reporter = Reporter(self.writer, self.name)
        self.cooperative = any(isinstance(s, ir.Barrier) and s.scope == "grid" for s in self._statements)

    def module(self, name: str) -> str:
        """Return the text of a module that holds the function under this name."""
        writer, function, options, callee = self.writer, self._function, self._options, self._callee
        if options.lineinfo or options.debug:
            self._lines = LineTable(name, function.span)
            writer.suffix = self._lines.suffix(function.span)
        parameters = self._parameters(callee)
        self.names.update(self._memory.allocate())
        if self.cooperative:
            self._grid = GridBarrier(writer)
        self.block(function.body, Destination(self.exit))
        self.reporter.finish(self.exit)
        writer.start(self.exit)
        if self._grid:
            self._grid.leave()
        result = (
            callee.emit_return(writer, self.name(function.parameters[0])) if callee else "ptx_kernel void"
        )
        if not callee:
            writer.do("ret void")

        header = [f"define {result} @{name}({', '.join(parameters)})", "nounwind"]
        if options.fastmath:
            header.append('"denormal-fp-math-f32"="preserve-sign,preserve-sign"')
        if options.max_registers:
            header.append(f'"nvvm.maxnreg"="{min(options.max_registers, _MAX_REGISTERS)}"')
        if not callee:
            names = ("maxntid", "minctasm", "maxclusterrank")[: 3 if self._target.capability >= (9, 0) else 2]
            header += (
                f'"nvvm.{name}"="{bound}"' for name, bound in zip(names, options.launch_bounds, strict=False)
            )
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
        writer, declared = self.writer, []
        for position, parameter in enumerate(self._function.parameters):
            name, form = f"%p{position}", str(writer.form(parameter.type))
            self.names[parameter] = name
            if callee and position == 0 and callee.abi == "c":
                self.names[parameter] = callee.result_space(writer)
                continue
            if parameter.type is pointer and not callee:
                form = "ptr addrspace(1)" + " noalias" * (
                    is_private and not (communicates and position in written)
                )
                self.names[parameter] = writer.value(f"addrspacecast ptr addrspace(1) {name} to ptr")
            elif parameter.type is boolean:
                form, self.names[parameter] = "i8", from_bits(writer, name, boolean)
            declared.append(f"{form} noundef {name}")
        return declared

    def locate(self, statement: ir.Statement) -> None:
        if self._lines:
            self.writer.suffix = self._lines.suffix(statement.span)

    def statement(self, statement: ir.Statement) -> None:
        writer, names = self.writer, self.names
        match statement:
            case ir.Operation():
                operands = [self.name(operand) for operand in statement.operands]
                fastmath = self._options.fastmath
                names[statement.result] = emit_arithmetic(writer, statement, operands, self._target, fastmath)
            case ir.Query(quantity, axis):
                names[statement.result] = threads.query(writer, quantity, axis, self._assumptions.narrow)
            case ir.Load():
                self.bind(statement.results, self._memory.load(statement))
            case ir.Store():
                self._memory.store(statement)
            case ir.Atomic():
                names[statement.result] = self._memory.atomic(
                    statement, lambda old: self._updated(statement, old)
                )
            case ir.Fence():
                threads.fence(writer, statement.scope)
            case ir.Sleep(nanoseconds):
                if nanoseconds != ir.Constant(nanoseconds.type, 0):
                    writer.call("void", "llvm.nvvm.nanosleep", ("i32", self.name(nanoseconds)))
                if self._can_fail:
                    self.reporter.give_up_after_failure(self.exit)
            case ir.Barrier(scope="grid") if self._grid:
                self._grid.wait()
            case ir.Barrier():
                threads.barrier(writer)
            case ir.BlockCount():
                names[statement.result] = threads.count(writer, self.name(statement.predicate))
            case ir.Warp():
                operands = [self.name(operand) for operand in statement.operands]
                self.bind(statement.results, threads.exchange(writer, statement, operands))
            case ir.Check():
                self.reporter.check(statement)
            case ir.Print():
                self.reporter.print(statement)
            case _:
                raise AssertionError(f"a GPU has no use for {statement}")

    def _updated(self, atomic: ir.Atomic, old_name: str) -> str:
        build, old = Builder(), ir.Value(atomic.result.type)
        self.names[old] = old_name
        new = atomics.updated(build, atomic.name, old, atomic.operands)
        for statement in build.block.statements:
            self.statement(statement)
        return self.name(new)
