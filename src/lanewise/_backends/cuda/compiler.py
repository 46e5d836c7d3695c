"""From a kernel's IR to PTX."""

from __future__ import annotations

import re
from dataclasses import dataclass

from lanewise._analysis.alignment import WIDEST
from lanewise._backends.cuda import grid_barrier, libdevice
from lanewise._backends.cuda.callee import Callee
from lanewise._backends.cuda.emitter import Emitter
from lanewise._backends.cuda.memory import padded_size
from lanewise._backends.cuda.target import GpuTarget
from lanewise._backends.llvm import toolchain
from lanewise._depth import deep_recursion
from lanewise._dump import dump_for
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._options import GPU_STACK_BYTES, Options
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.fuse import fuse_half_multiplies, fuse_multiplies
from lanewise._passes.inline import inline_calls
from lanewise._passes.mark_waits import mark_waits
from lanewise._passes.narrow import narrow_integers
from lanewise._passes.pipeline import COMMON, Pass, run_passes
from lanewise._passes.specialise import with_stack
from lanewise._types.scalars import ScalarType
from lanewise.errors import TypingError

STATIC_SHARED_BYTES = 48 * 1024
_LOCAL_BYTES = 512 * 1024
_PARAMETER_BYTES = 32764

PASSES: tuple[Pass, ...] = (
    Pass(fuse_half_multiplies, required=True),
    Pass(fuse_multiplies, required=True),  # before anything that depends on the variant
    Pass(inline_calls, required=True),
    *COMMON,
    Pass(narrow_integers),  # late: its casts would hide offsets from `merge_accesses`
    Pass(remove_dead_code),
    Pass(mark_waits, required=True),
)


@dataclass(frozen=True, slots=True)
class Compiled:
    """A kernel's PTX, and what its launcher must know."""

    name: str
    ptx: str
    llvm_ir: str
    parameters: tuple[ScalarType, ...]
    reports: tuple[ir.Check | ir.Print, ...]  # in the order of the indices in `reports.py`
    shared_bytes: int  # static
    cooperative: bool
    lineinfo: bool


@deep_recursion()
def compile_kernel(
    function: ir.Function,
    assumptions: Assumptions,
    options: Options,
    target: GpuTarget,
    callee: Callee | None = None,
) -> Compiled:
    """Compile a kernel or, given `callee`, a function for other PTX to call."""
    dump = dump_for(function.name)
    boundscheck = options.debug if options.boundscheck is None else options.boundscheck
    if not options.stack_bytes:
        function = with_stack(function, GPU_STACK_BYTES)
    function = run_passes(
        function, PASSES, assumptions, boundscheck=boundscheck, optimise=options.opt, dump=dump
    )
    emitter = Emitter(function, assumptions, options, target, callee)
    name = callee.name if callee else symbol(function.name, "kernel")
    if callee and emitter.cooperative:
        raise TypingError("only a kernel can be compiled with a grid-wide barrier", span=function.span)
    shared_bytes = _size(function, "shared") + grid_barrier.SHARED_BYTES * emitter.cooperative
    parameter_bytes = 0
    for parameter in function.parameters:
        parameter_bytes += -parameter_bytes % parameter.type.itemsize + parameter.type.itemsize
    _require(
        function, "shared arrays", shared_bytes, STATIC_SHARED_BYTES, "use `cuda.shared.array(0, dtype)`"
    )
    _require(
        function, "local arrays", _size(function, "local"), _LOCAL_BYTES, "pass a device array to work in"
    )
    _require(function, "arguments", parameter_bytes, _PARAMETER_BYTES, "pass the data in an array")

    text = emitter.module(name)
    if dump:
        dump.write("emitted.ll", text)
    machine = toolchain.target_machine(
        "nvptx64-nvidia-cuda", target.processor, target.features(parameter_bytes)
    )
    context = toolchain.binding().create_context()
    module = toolchain.parse(text, machine, context)
    libdevice.link(module, machine, context, target.capability, options.fastmath)
    toolchain.optimise(module, machine, 2 if options.opt else 1, vectorise=_has_halves(function))
    llvm_ir, ptx = str(module), machine.emit_assembly(module)
    module.close()
    if dump:
        dump.write("optimised.ll", llvm_ir)
        dump.write("kernel.ptx", ptx)
    return Compiled(
        name,
        ptx,
        llvm_ir,
        tuple(parameter.type for parameter in function.parameters),
        tuple(emitter.reporter.statements),
        shared_bytes + -shared_bytes % WIDEST,
        emitter.cooperative,
        options.lineinfo or options.debug,
    )


def symbol(name: str, suffix: str) -> str:
    """Return a PTX identifier. The suffix keeps it clear of every name that PTX or LLVM reserves."""
    return re.sub(r"^\d|[^A-Za-z0-9_]", "_", name) + f"_{suffix}"


def _size(function: ir.Function, space: ir.Space) -> int:
    return sum(padded_size(allocation) for allocation in function.allocations if allocation.space == space)


def _require(function: ir.Function, what: str, size: int, limit: int, hint: str) -> None:
    if size > limit:
        problem = f"the kernel's {what} take {size} bytes, and the limit on a GPU is {limit}"
        raise TypingError(problem, span=function.span, hint=hint)


def _has_halves(function: ir.Function) -> bool:
    """Say whether there is arithmetic that LLVM could pair up into the packed instructions."""
    operations = (each for each in walk.statements(function.body) if isinstance(each, ir.Operation))
    return any(each.result.type.is_float and each.result.type.bitwidth == 16 for each in operations)
