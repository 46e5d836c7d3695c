"""The common functions of C's math library as straight-line IR, which runs on all SIMD lanes at once.

Each is within the error that CUDA documents, whether or not the CPU fuses multiplies with adds. Wherever a
formula counts on an exact result, its products are exact too, so fusing them changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from lanewise._backends.cpu.mathlib import angles, exponentials, logarithms, powers, trigonometry
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._ir.primitives import LIBRARY
from lanewise._ir.rewrite import Rewriter, paste
from lanewise._ir.terms import Term
from lanewise._passes.fuse import fuse_multiplies
from lanewise._types.scalars import ScalarType, float32, float64

_FUNCTIONS: dict[str, Callable[..., Term]] = {
    "exp": exponentials.exp,
    "exp2": exponentials.exp2,
    "expm1": exponentials.expm1,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "erf": exponentials.erf,
    "log": logarithms.log,
    "log2": logarithms.log2,
    "log10": logarithms.log10,
    "log1p": logarithms.log1p,
    "pow": powers.power,
    "cbrt": powers.cbrt,
    "hypot": powers.hypot,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "asin": angles.asin,
    "acos": angles.acos,
    "atan": angles.atan,
    "atan2": angles.atan2,
}


def expand_library_calls(function: ir.Function, assumptions: Assumptions, fuses: bool) -> ir.Function:
    """Replace each function in the table by its formula. A formula may leave rare inputs to the C library."""
    wanted = any(map(_has_formula, walk.statements(function.body)))
    return _Expander(function, fuses).run() if wanted else function


def _has_formula(statement: ir.Statement) -> bool:
    return (
        isinstance(statement, ir.Operation)
        and statement.name in _FUNCTIONS
        and statement.result.type in (float32, float64)
    )


@cache
def _formula(name: str, type: ScalarType, fuses: bool) -> ir.Function:
    """Build a formula on unknown operands, so that it fuses the same operations when they are constants."""
    build, operands = Builder(), tuple(Value(type) for _ in range(LIBRARY[name]))
    build.fuse = fuses
    build.block.end = ir.Yield((_FUNCTIONS[name](*(Term(build, each) for each in operands)).value,))
    return fuse_multiplies(ir.Function(name, operands, (), (), build.block, None), Assumptions())


class _Expander(Rewriter):
    def __init__(self, function: ir.Function, fuses: bool) -> None:
        super().__init__(function)
        self.fuses = fuses

    def operation(self, old: ir.Operation) -> Value:
        if not _has_formula(old):
            return super().operation(old)
        (result,) = paste(self, _formula(old.name, old.result.type, self.fuses), self.mapped(old.operands))
        return result
