"""Turn the calls that the front end has emitted into those that every target can take.

This runs once, before multiplies fuse and whatever the options are, so all variants round alike.
"""

from __future__ import annotations

from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.rewrite import Rewriter
from lanewise._passes.dead_code import drop_unused_subroutines
from lanewise._passes.inline import inline_single_calls, require_size
from lanewise._passes.recursion import remove_recursion

_MOST_REACHED = 20_000_000  # statements if all calls were inlined; only calls that multiply give so many


def settle_calls(function: ir.Function) -> ir.Function:
    """Leave only subroutines that have several calls and never call themselves."""
    function = remove_recursion(drop_unused_subroutines(function))
    require_size(function, walk.subroutines(function.body), _MOST_REACHED)
    return bind_constant_parameters(inline_single_calls(function))


def bind_constant_parameters(function: ir.Function) -> ir.Function:
    """Replace each parameter that gets the same constant from every call with that constant."""
    callees = walk.subroutines(function.body)
    sources = walk.sources(function.body) if callees else {}
    passed = {parameter: sources[parameter] for each in callees.values() for parameter in each.parameters}
    constants = {}
    for parameter in passed:
        first, *others = walk.closure([parameter], passed).difference(passed)
        if isinstance(first, ir.Constant) and not others:
            constants[parameter] = first
    return _Binder(function, constants).run() if constants else function


class _Binder(Rewriter):
    def __init__(self, function: ir.Function, constants: dict[ir.Value, ir.Constant]) -> None:
        super().__init__(function)
        self.callees, self.constants = walk.subroutines(function.body), constants
        self.values.update(constants)

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Subroutine):
            old = replace(old, parameters=self._kept(old.parameters, old))
        elif isinstance(old, ir.Call):
            old = replace(old, arguments=self._kept(old.arguments, self.callees[old.callee]))
        return super().statement(old)

    def _kept(self, values: ir.Values, callee: ir.Subroutine) -> ir.Values:
        pairs = zip(values, callee.parameters, strict=True)
        return tuple(value for value, parameter in pairs if parameter not in self.constants)
