"""Functions of vectors and small matrices, for kernels and for plain Python alike.

Operands agree on a type as those of operators do: a scalar takes the base of the vectors beside it, and a
row of an array acts as a vector. Where the result must be a float, integers give float64.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from lanewise._builtins.registry import Rule, rule
from lanewise._builtins.vectors import blending, conversions, geometry, linear_algebra
from lanewise._values.classes import run

if TYPE_CHECKING:
    from lanewise.cuda._vector_types import _Floats, _Matrix, _Operand, _Row, _Scalar

__all__ = [
    "bitcast",
    "clamp",
    "cross",
    "det",
    "distance",
    "dot",
    "fma",
    "fract",
    "inverse",
    "length",
    "length_squared",
    "lerp",
    "normalize",
    "outer",
    "reflect",
    "refract",
    "saturate",
    "select",
    "smoothstep",
    "step",
]

_F = TypeVar("_F", bound=Callable[..., Any])
_S = TypeVar("_S")
_T = TypeVar("_T")
_V = TypeVar("_V", bound="_Floats[Any, Any]")
_M = TypeVar("_M", bound="_Matrix[Any, Any, Any, Any]")


def _defined_by(definition: Rule) -> Callable[[_F], _F]:
    """Make `definition` what the function means, both when a kernel names it and when it calls `run`."""

    def declare(function: _F) -> _F:
        rule(function)(definition)
        return function

    return declare


@overload
def dot(a: _Floats[_S, Any], b: _Row) -> _S: ...
@overload
def dot(a: _Row, b: _Row) -> Any: ...
@_defined_by(geometry.dot)
def dot(a: _Row, b: _Row) -> Any:
    """Return `a @ b`: the products of the components, added from first to last. Integers widen to 64 bits."""
    return run(dot, a, b)


@overload
def cross(a: _V, b: _Row) -> _V: ...
@overload
def cross(a: _Row, b: _Row) -> Any: ...
@_defined_by(geometry.cross)
def cross(a: _Row, b: _Row) -> Any:
    """Return the right-handed cross product of two vectors of length 3."""
    return run(cross, a, b)


@overload
def length(v: _Floats[_S, Any]) -> _S: ...
@overload
def length(v: _Row) -> Any: ...
@_defined_by(geometry.length)
def length(v: _Row) -> Any:
    """Return `sqrt(v @ v)`."""
    return run(length, v)


@overload
def length_squared(v: _Floats[_S, Any]) -> _S: ...
@overload
def length_squared(v: _Row) -> Any: ...
@_defined_by(geometry.length_squared)
def length_squared(v: _Row) -> Any:
    """Return `v @ v`, which saves the square root when comparing lengths."""
    return run(length_squared, v)


@overload
def distance(a: _Floats[_S, Any], b: _Row) -> _S: ...
@overload
def distance(a: _Row, b: _Row) -> Any: ...
@_defined_by(geometry.distance)
def distance(a: _Row, b: _Row) -> Any:
    """Return the length of `a - b`. Integers become floats first, so the difference does not wrap."""
    return run(distance, a, b)


@overload
def normalize(v: _V) -> _V: ...
@overload
def normalize(v: _Row) -> Any: ...
@_defined_by(geometry.normalize)
def normalize(v: _Row) -> Any:
    """Return `v` scaled to length 1, however large or small it is. The zero vector stays zero."""
    return run(normalize, v)


@overload
def reflect(incident: _V, normal: _Row) -> _V: ...
@overload
def reflect(incident: _Row, normal: _Row) -> Any: ...
@_defined_by(geometry.reflect)
def reflect(incident: _Row, normal: _Row) -> Any:
    """Return the direction of `incident` after it bounces off a surface. `normal` must have length 1."""
    return run(reflect, incident, normal)


@overload
def refract(incident: _V, normal: _Row, eta: _Scalar) -> _V: ...
@overload
def refract(incident: _Row, normal: _Row, eta: _Scalar) -> Any: ...
@_defined_by(geometry.refract)
def refract(incident: _Row, normal: _Row, eta: _Scalar) -> Any:
    """Return the direction of `incident` after it enters a surface, or zero at total reflection.

    Both vectors must have length 1, and `normal` must face the ray. `eta` is the index of refraction that the
    ray leaves over the one that it enters.
    """
    return run(refract, incident, normal, eta)


@overload
def lerp(a: _V, b: _Operand, t: _Operand) -> _V: ...
@overload
def lerp(a: _Operand, b: _Operand, t: _Operand) -> Any: ...
@_defined_by(blending.lerp)
def lerp(a: _Operand, b: _Operand, t: _Operand) -> Any:
    """Return `a * (1 - t) + b * t`: `a` at 0, `b` at 1, and a straight line through both."""
    return run(lerp, a, b, t)


@overload
def clamp(x: _V, low: _Operand, high: _Operand) -> _V: ...
@overload
def clamp(x: _Operand, low: _Operand, high: _Operand) -> Any: ...
@_defined_by(blending.clamp)
def clamp(x: _Operand, low: _Operand, high: _Operand) -> Any:
    """Return `x` limited to the range from `low` to `high`. As in `np.clip`, a NaN stays."""
    return run(clamp, x, low, high)


@overload
def smoothstep(low: _Operand, high: _Operand, x: _V) -> _V: ...
@overload
def smoothstep(low: _Operand, high: _Operand, x: _Operand) -> Any: ...
@_defined_by(blending.smoothstep)
def smoothstep(low: _Operand, high: _Operand, x: _Operand) -> Any:
    """Return 0 up to `low`, 1 from `high` on, and the curve `3 * t**2 - 2 * t**3` between."""
    return run(smoothstep, low, high, x)


@overload
def step(edge: _Operand, x: _V) -> _V: ...
@overload
def step(edge: _Operand, x: _Operand) -> Any: ...
@_defined_by(blending.step)
def step(edge: _Operand, x: _Operand) -> Any:
    """Return 0.0 where `x < edge` and 1.0 elsewhere."""
    return run(step, edge, x)


@overload
def fract(x: _V) -> _V: ...
@overload
def fract(x: _Operand) -> Any: ...
@_defined_by(blending.fract)
def fract(x: _Operand) -> Any:
    """Return `x - floor(x)`."""
    return run(fract, x)


@overload
def select(mask: _Operand, if_true: _V, if_false: _Operand) -> _V: ...
@overload
def select(mask: _Operand, if_true: _Operand, if_false: _Operand) -> Any: ...
@_defined_by(blending.select)
def select(mask: _Operand, if_true: _Operand, if_false: _Operand) -> Any:
    """Return each component from `if_true` where `mask` is true, and from `if_false` where it is not."""
    return run(select, mask, if_true, if_false)


@overload
def fma(a: _V, b: _Operand, c: _Operand) -> _V: ...
@overload
def fma(a: _Operand, b: _Operand, c: _Operand) -> Any: ...
@_defined_by(blending.fma)
def fma(a: _Operand, b: _Operand, c: _Operand) -> Any:
    """Return `a * b + c` rounded once, on every device and whatever the kernel's `fma` option is."""
    return run(fma, a, b, c)


@overload
def saturate(v: _Operand, to_type: type[_T]) -> _T: ...
@overload
def saturate(v: _Operand, to_type: object) -> Any: ...
@_defined_by(conversions.saturate)
def saturate(v: _Operand, to_type: object) -> Any:
    """Convert to the nearest value that `to_type` holds, where calling the type would truncate and wrap.

    `to_type` is a vector type of the same length, or just its base. A NaN gives the integer 0.
    """
    return run(saturate, v, to_type)


@overload
def bitcast(v: _Operand, to_type: type[_T]) -> _T: ...
@overload
def bitcast(v: _Operand, to_type: object) -> Any: ...
@_defined_by(conversions.bitcast)
def bitcast(v: _Operand, to_type: object) -> Any:
    """Read the bits of a vector or scalar as another of the same size. The first component is the lowest."""
    return run(bitcast, v, to_type)


@_defined_by(linear_algebra.det)
def det(m: _Matrix[_S, Any, Any, Any]) -> _S:
    """Return the determinant of a square matrix."""
    result: _S = run(det, m)
    return result


@_defined_by(linear_algebra.inverse)
def inverse(m: _M) -> _M:
    """Return the inverse of a square matrix. One whose `det` is zero gives infinities or NaN."""
    result: _M = run(inverse, m)
    return result


@_defined_by(linear_algebra.outer)
def outer(a: _Row, b: _Row) -> _Matrix[Any, Any, Any, Any]:
    """Return the matrix whose entry `[i, j]` is `a[i] * b[j]`."""
    result: _Matrix[Any, Any, Any, Any] = run(outer, a, b)
    return result
