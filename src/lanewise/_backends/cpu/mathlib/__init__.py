"""The common functions of C's math library as straight-line IR, which runs on all SIMD lanes at once.

Each is within the error that CUDA documents, whether or not the CPU fuses multiplies with adds. Wherever a
formula counts on an exact result, its products are exact too, so fusing them changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise._backends.cpu.mathlib import angles, exponentials, logarithms, powers, trigonometry
from lanewise._backends.cpu.terms import Term
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._types.scalars import float32, float64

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


def expand_library_call(build: Builder, name: str, operands: Sequence[Value]) -> Value | None:
    """Build the primitive `name`, or return None if it is left to the C library.

    The result may itself hold `name`, on a path for rare inputs, and must not be expanded again.
    """
    if name not in _FUNCTIONS or operands[0].type not in (float32, float64):
        return None
    fuse, build.fuse = build.fuse, True
    result = _FUNCTIONS[name](*(Term(build, operand) for operand in operands))
    build.fuse = fuse
    return result.value
