"""A lowered kernel as an LLVM module, with a function for each of its subroutines."""

from __future__ import annotations

from lanewise._backends.cpu.abi.job import ENTRY
from lanewise._backends.cpu.emit.function import CpuEmitter, ModuleState
from lanewise._backends.cpu.target import Target
from lanewise._ir import nodes as ir
from lanewise._ir import walk


def emit_module(function: ir.Function, target: Target) -> str:
    callees = walk.subroutines(function.body)
    shared = ModuleState(target, {label: f"f{number}" for number, label in enumerate(callees)})
    # Unless it is told, LLVM may leave the stack as it comes, and spill vectors across cache lines.
    texts, attributes = [], f'nounwind "no-builtins" alignstack({target.register_bytes}) "stackrealign"'
    for label, each in callees.items():
        emitter = CpuEmitter(shared)
        signature = emitter.subroutine(shared.symbols[label], each)
        texts.append(emitter.writer.function(f"define internal fastcc {signature} noinline {attributes}"))
    emitter = CpuEmitter(shared)
    signature = emitter.entry(
        ENTRY, function.parameters, ir.Block(function.body.statements[len(callees) :], function.body.end)
    )
    texts.append(emitter.writer.function(f"define {signature} {attributes}"))
    return "\n".join((*texts, *shared.declarations.values(), *shared.metadata(), ""))
