"""Shows a kernel's source with what makes it slow on the CPU, line by line."""

from __future__ import annotations

import math
import textwrap
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

from lanewise._backends.cpu.abi.geometry import Order, cooperates
from lanewise._backends.cpu.compiler import Module
from lanewise._backends.cpu.plan.plan import Plan
from lanewise._backends.cpu.plan.streaming import LINE, is_large
from lanewise._backends.cpu.plan.tallies import Tally
from lanewise._frontend.function import Declaration
from lanewise._frontend.source.finding import source_of
from lanewise._frontend.source.syntax import Source
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import TRUE, Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.terms import Term
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.specialise import drop_checker_notes
from lanewise._passes.stray_doubles import stray_doubles
from lanewise._runtime.devices.cpu.program import CpuProgram
from lanewise._runtime.devices.cpu.threads import thread_count
from lanewise._runtime.devices.protocol import Launch
from lanewise._runtime.devices.selection import CPU
from lanewise._runtime.launch.arguments import Bound
from lanewise._runtime.launch.configuration import typical_launch
from lanewise._runtime.launch.matching import apply_conversions
from lanewise._runtime.launch.variants import TypedKernel
from lanewise._span import Span
from lanewise._types.scalars import ScalarType, float64, int64

_ADJACENT = "let neighbouring threads take neighbouring elements, as in `a[k, i]` in place of `a[i, k]`"
_ADVICE = {
    "gather": f"Each lane loads on its own. If you can, {_ADJACENT}, or sort the indices.",
    "scatter": f"Each lane stores on its own. If you can, {_ADJACENT}.",
    "divergent loop": "Lanes that finish early idle until the last has. Give neighbouring threads similar "
    "work, say by sorting, or give the loop a fixed count.",
    "scalar code": "The lanes would load or store far apart, so they run one at a time unless enough are on. "
    "If you can, give neighbouring threads neighbouring elements and similar work.",
    "sweep": "Each thread goes along its own part of an array. If that is long, the threads take turns "
    f"and the lanes run several trips at once. On a GPU it is slow, so {_ADJACENT}.",
    "float64": "Half as many lanes fit a register, and most GPUs are far slower at it. Write "
    "`cuda.jit(weak_literals=True)`, or wrap the Python numbers and integers, as in `float32(0.5)`.",
    "library call": "This function runs one lane at a time. Move it out of loops, or use `exp`, `log`, `pow` "
    "and the trigonometric functions, which run on all lanes.",
    "atomic": "Lanes take turns, and cores fight for the memory. Each core gets its own copy of a small "
    "array if the kernel has no fence, ignores what the atomics return and does nothing else with the array. "
    "Otherwise gather each block's updates in a shared array, and add that once.",
    "recursion": "Each call saves its variables on a stack, and lanes at different depths do so one by one. "
    "Write a loop if you can.",
}
_WEAK_ADVICE = "Half as many lanes fit a register. Convert the integers, as in `float32(i)`."
_WIDTH = 100


class Explanation(str):
    """Text that a prompt or a notebook shows as it is."""

    __slots__ = ()
    __repr__ = str.__str__


def explanation(typed: TypedKernel, bound: Bound, launch: Launch | None) -> Explanation:
    """Explain the variant that a launch with these arguments gets on the CPU. None is a typical launch."""
    threads = math.prod((*launch.grid, *launch.block)) if launch else math.inf
    kernel, launch = typed.declaration, launch or typical_launch(typed.function)
    assumptions = typed.choice(bound, launch, CPU, typed.counts(bound))
    function = remove_dead_code(drop_checker_notes(typed.function), assumptions)
    program = CpuProgram(function, assumptions, replace(kernel.options, check=False))
    if isinstance(known := typed.known_program(assumptions, CPU), CpuProgram):
        program.adopt_history(known)
    module = program.module(launch)
    parameters = [*bound.parameters, *typed.captured.parameters]
    apply_conversions(typed.conversions(bound), parameters)
    copied = {each.number for each in module.plan.tallies.values() if _is_copied(each, parameters, threads)}
    remarks: dict[Span, list[str]] = defaultdict(list)
    for kind, span in (
        *_without_stack(function, module.remarks(copied)),
        *(("float64", each.span) for each in stray_doubles(function)),
    ):
        if span is not None:
            remarks[replace(span, caller=None)].append(kind)
    types, geometry = ", ".join(map(str, typed.types)), module.plan.geometry
    which = "of a block" if geometry.order is Order.FLAT else f"along {'xyz'[geometry.axis]}"
    lines = [
        f"kernel `{function.name}({types})` in blocks of {launch.block}",
        f"{geometry.lanes} threads {which} run together on {program.target.cpu}",
        *_strategies(module.plan, copied, function),
        *(
            f"`{name}` is too large for the caches, so its stores go straight to memory"
            for name in _streamed(module, parameters)
        ),
        *_listing(kernel, remarks),
        "",
    ]
    advice = _ADVICE | ({"float64": _WEAK_ADVICE} if kernel.options.weak_literals else {})
    found = {kind for kinds in remarks.values() for kind in kinds}
    for kind in filter(found.__contains__, advice):
        lines.append(textwrap.fill(f"{kind}: {advice[kind]}", _WIDTH, subsequent_indent="  "))
    return Explanation("\n".join(lines if found else [*lines, "Nothing here is known to be slow."]))


def _strategies(plan: Plan, copied: Container[int], written: ir.Function) -> Iterator[str]:
    """Say what is done to make the kernel faster than it is written."""
    regions, has_barriers = plan.function.regions, cooperates(written)
    ordered = {each.pointer for each in written.allocations if each.strides}
    if any(region.bounds for region in regions):
        yield "threads away from the edges skip the tests and bounds checks that they are sure to pass"
    if not plan.geometry.has_interiors:
        yield "most threads of an earlier launch were at an edge, so every thread now makes every test"
    for allocation in plan.function.allocations:
        if allocation.space == "shared" and allocation.pointer in ordered and not allocation.strides:
            yield f"`{allocation.name}` is stored in another order, to bring neighbouring threads together"
    for name in dict.fromkeys(each.array.name for each in plan.tallies.values() if each.number in copied):
        yield f"each core updates its own copy of `{name}`, with no locks"
    added = [] if has_barriers else [each.after for each in regions if each.after]
    for line in sorted({each.span.line for each in added if each.reason == "block" and each.span}):
        yield f"neighbouring threads go through the loop at line {line} together, to share cache lines"


def _known(type: ScalarType, number: ir.Number) -> Term:
    """Operations on such terms emit nothing, and give their answer."""
    return Term(Builder(), constant(type, number))


def _is_copied(tally: Tally, parameters: Sequence[ir.Number], threads: float) -> bool:
    """Say whether, in a launch of so many threads, a core would keep its own copy of an array to update."""
    counts = (_known(float64, each) for each in (threads, thread_count()))
    return tally.is_worth_copying(lambda at: _known(int64, parameters[at]), *counts).value == TRUE


def _streamed(module: Module, parameters: Sequence[ir.Number]) -> Iterator[str]:
    statements = walk.statements(module.lowered.body)
    stored = {
        each.details[0] for each in statements if isinstance(each, ir.Instruction) and each.name == "stream"
    }
    for array in filter(stored.__contains__, module.plan.streamed.values()):
        large = is_large(array, lambda at: _known(int64, parameters[at]))
        if large.value == TRUE and parameters[array.pointer] % LINE == 0:
            yield array.name


def _without_stack(
    function: ir.Function, remarks: Iterable[tuple[str, Span | None]]
) -> Iterator[tuple[str, Span | None]]:
    """Replace the remarks on a recursion's stack, whose layout users cannot change, with one on its call."""
    stacks = {each.pointer for each in function.allocations if each.name == "stack" and each.strides is None}
    statements = list(walk.statements(function.body))

    def place(span: Span | None) -> Span | None:
        return span and span.with_caller(None)  # a subroutine's spans lack some of their callers

    accesses = [
        ("gather" if isinstance(each, ir.Load) else "scatter", place(each.span), each.address.base in stacks)
        for each in statements
        if isinstance(each, ir.Load | ir.Store)
    ]
    hidden = {(kind, span) for kind, span, on_stack in accesses if on_stack}
    hidden -= {(kind, span) for kind, span, on_stack in accesses if not on_stack}
    loops = {place(each.span) for each in statements if isinstance(each, ir.Loop)}
    for kind, span in remarks:
        if (kind, place(span)) not in hidden:
            yield kind, span
        elif place(span) in loops:
            yield "recursion", span


def _listing(kernel: Declaration, remarks: dict[Span, list[str]]) -> Iterator[str]:
    """Yield the whole kernel, then the lines of other functions that have remarks."""
    source = source_of(kernel.py_func, kernel.lines)
    own = source.span(source.node, f"kernel `{source.name}`", None)
    by_owner: dict[tuple[str, str], dict[int, list[Span]]] = {(own.file, own.owner): defaultdict(list)}
    for span in sorted(remarks, key=lambda span: (span.line, span.column, -span.end_column)):
        by_owner.setdefault((span.file, span.owner), defaultdict(list))[span.line].append(span)
    for (file, owner), noted in by_owner.items():
        texts = {line: spans[0].text for line, spans in noted.items()}
        if owner == own.owner and type(source) is Source:
            last = source.node.end_lineno or own.line
            texts = {line: source.lines[line - 1].rstrip() for line in range(own.line, last + 1)}
        indent = min((len(text) - len(text.lstrip()) for text in texts.values() if text.strip()), default=0)
        yield f"\n{file}, in {owner}"
        for line, text in texts.items():
            yield f"{line:6} | {text[indent:]}".rstrip()
            for span, kind in _outermost(noted.get(line, []), remarks):
                yield f"{'':6} | {' ' * (span.column - indent)}{'^' * (span.end_column - span.column)} {kind}"


def _outermost(spans: list[Span], remarks: dict[Span, list[str]]) -> Iterator[tuple[Span, str]]:
    """Yield each remark on a line, unless the same one covers a longer stretch around it."""
    ends: dict[str, int] = {}
    for span in spans:
        for kind in remarks[span]:
            if span.end_column > ends.get(kind, -1):
                ends[kind] = span.end_column
                yield span, kind
