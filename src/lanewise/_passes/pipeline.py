"""The table of passes that every target runs, and the loop that runs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from lanewise._dump import Dump
from lanewise._forks import IMPORTING
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Function
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.forward_loads import forward_loads
from lanewise._passes.line_counters import drop_repeated_counters
from lanewise._passes.merge_accesses import merge_accesses
from lanewise._passes.simplify import simplify
from lanewise._passes.specialise import drop_bounds_checks, fix_stack_size, specialise
from lanewise._passes.unroll import unroll_loops
from lanewise._passes.use_ranges import use_ranges
from lanewise.errors import InternalError


class Pass(NamedTuple):
    run: Callable[[Function, Assumptions], Function]
    required: bool = False  # runs under `opt=False` too

    @property
    def name(self) -> str:
        return (self.run.func if isinstance(self.run, partial) else self.run).__name__


COMMON: tuple[Pass, ...] = (
    Pass(fix_stack_size, required=True),
    Pass(specialise),
    Pass(remove_dead_code),  # before the analysis of ranges, which goes round loops several times
    Pass(use_ranges),
    Pass(remove_dead_code),  # so that unrolling weighs only what is left
    Pass(unroll_loops),
    Pass(drop_repeated_counters),
    Pass(forward_loads),  # after unrolling, which brings neighbouring accesses into one block
    Pass(merge_accesses),
    Pass(simplify),  # loads that were merged now give equal values
    Pass(remove_dead_code),
)


def run_passes(
    function: Function,
    passes: Sequence[Pass],
    assumptions: Assumptions,
    *,
    boundscheck: bool = True,
    optimise: bool = True,
    verify: bool = False,
    dump: Dump | None = None,
) -> Function:
    """Run `passes` in order. With `verify`, a broken invariant is blamed on the pass that broke it."""
    if not boundscheck:
        passes = (Pass(drop_bounds_checks, required=True), *passes)
    _inspect(function, "input", verify, dump)
    for step in passes:
        if optimise or step.required:
            function = step.run(function, assumptions)
            _inspect(function, step.name, verify, dump)
    return function


def _inspect(function: Function, stage: str, verify: bool, dump: Dump | None) -> None:
    if not (verify or dump):
        return
    with IMPORTING:
        from lanewise._ir import printer, verifier

    if dump:
        dump.write(f"{stage}.ir", printer.show(function))
    if verify:
        try:
            verifier.verify(function)
        except InternalError as error:
            raise InternalError(f"after `{stage}`: {error}") from None
