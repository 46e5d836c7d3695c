"""Functions of vectors and small matrices, for kernels and for plain Python alike.

Operands agree on a type as those of operators do: a scalar takes the base of the vectors beside it, and a
row of an array acts as a vector. Where the result must be a float, integers give float64.
"""

from __future__ import annotations

from collections.abc import Callable as _Callable
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any
from typing import TypeVar as _TypeVar
from typing import overload as _overload

from lanewise._builtins.linear_algebra import functions as _linear_algebra
from lanewise._builtins.linear_algebra import inverses as _inverses
from lanewise._builtins.vectors import blending as _blending
from lanewise._builtins.vectors import conversions as _conversions
from lanewise._builtins.vectors import geometry as _geometry
from lanewise._builtins.vectors import quaternions as _quaternions
from lanewise._language.registry import Rule as _Rule
from lanewise._language.registry import rule as _rule
from lanewise._language.weak_typing import MIXED as _MIXED
from lanewise._values.classes import run as _run

if _TYPE_CHECKING:
    from lanewise.cuda._vector_types import _Floats, _Matrix, _Operand, _Plane, _Quaternion, _Row, _Scalar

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
    "polar",
    "reflect",
    "refract",
    "saturate",
    "select",
    "signed_svd",
    "slerp",
    "smoothstep",
    "step",
]

_F = _TypeVar("_F", bound=_Callable[..., _Any])
_S = _TypeVar("_S")
_T = _TypeVar("_T")
_V = _TypeVar("_V", bound="_Floats[_Any, _Any] | _Quaternion[_Any, _Any, _Any]")
_Q = _TypeVar("_Q", bound="_Quaternion[_Any, _Any, _Any]")
_I = _TypeVar("_I", bound="_Matrix[_Any, _Any, _Any, _Any] | _Quaternion[_Any, _Any, _Any]")
_M = _TypeVar("_M", bound="_Matrix[_Any, _Any, _Any, _Any]")


def _defined_by(definition: _Rule) -> _Callable[[_F], _F]:
    """Make `definition` what the function means, both when a kernel names it and when it calls `_run`."""

    def declare(function: _F) -> _F:
        _rule(function, weak=_MIXED)(definition)
        return function

    return declare


@_overload
def dot(a: _Floats[_S, _Any], b: _Row) -> _S: ...
@_overload
def dot(a: _Row, b: _Row) -> _Any: ...
@_defined_by(_geometry.dot)
def dot(a: _Row, b: _Row) -> _Any:
    """Return `a @ b`: the products of the components, added from first to last. Integers widen to 64 bits."""
    return _run(dot, a, b)


@_overload
def cross(a: _Plane[_S], b: _Row) -> _S: ...
@_overload
def cross(a: _V, b: _Row) -> _V: ...
@_overload
def cross(a: _Row, b: _Row) -> _Any: ...
@_defined_by(_geometry.cross)
def cross(a: _Row, b: _Row) -> _Any:
    """Return the right-handed cross product of two vectors of 3, or the signed area between two of 2."""
    return _run(cross, a, b)


@_overload
def length(v: _Floats[_S, _Any]) -> _S: ...
@_overload
def length(v: _Row) -> _Any: ...
@_defined_by(_geometry.length)
def length(v: _Row) -> _Any:
    """Return `sqrt(v @ v)`, even where `v @ v` would overflow or underflow."""
    return _run(length, v)


@_overload
def length_squared(v: _Floats[_S, _Any]) -> _S: ...
@_overload
def length_squared(v: _Row) -> _Any: ...
@_defined_by(_geometry.length_squared)
def length_squared(v: _Row) -> _Any:
    """Return `v @ v`, which saves the square root when comparing lengths."""
    return _run(length_squared, v)


@_overload
def distance(a: _Floats[_S, _Any], b: _Row) -> _S: ...
@_overload
def distance(a: _Row, b: _Row) -> _Any: ...
@_defined_by(_geometry.distance)
def distance(a: _Row, b: _Row) -> _Any:
    """Return the length of `a - b`. Integers become floats first, so the difference does not wrap."""
    return _run(distance, a, b)


@_overload
def normalize(v: _V) -> _V: ...
@_overload
def normalize(v: _Row) -> _Any: ...
@_defined_by(_geometry.normalize)
def normalize(v: _Row) -> _Any:
    """Return `v` scaled to length 1, however large or small it is. The zero vector stays zero."""
    return _run(normalize, v)


@_overload
def reflect(incident: _V, normal: _Row) -> _V: ...
@_overload
def reflect(incident: _Row, normal: _Row) -> _Any: ...
@_defined_by(_geometry.reflect)
def reflect(incident: _Row, normal: _Row) -> _Any:
    """Return the direction of `incident` after it bounces off a surface. `normal` must have length 1."""
    return _run(reflect, incident, normal)


@_overload
def refract(incident: _V, normal: _Row, eta: _Scalar) -> _V: ...
@_overload
def refract(incident: _Row, normal: _Row, eta: _Scalar) -> _Any: ...
@_defined_by(_geometry.refract)
def refract(incident: _Row, normal: _Row, eta: _Scalar) -> _Any:
    """Return the direction of `incident` after it enters a surface, or zero at total reflection.

    Both vectors must have length 1, and `normal` must face the ray. `eta` is the index of refraction that the
    ray leaves over the one that it enters.
    """
    return _run(refract, incident, normal, eta)


@_overload
def lerp(a: _V, b: _Operand, t: _Operand) -> _V: ...
@_overload
def lerp(a: _Operand, b: _Operand, t: _Operand) -> _Any: ...
@_defined_by(_blending.lerp)
def lerp(a: _Operand, b: _Operand, t: _Operand) -> _Any:
    """Return `a * (1 - t) + b * t`: `a` at 0, `b` at 1, and a straight line through both."""
    return _run(lerp, a, b, t)


@_overload
def clamp(x: _V, low: _Operand, high: _Operand) -> _V: ...
@_overload
def clamp(x: _Operand, low: _Operand, high: _Operand) -> _Any: ...
@_defined_by(_blending.clamp)
def clamp(x: _Operand, low: _Operand, high: _Operand) -> _Any:
    """Return `x` limited to the range from `low` to `high`. As in `np.clip`, a NaN stays."""
    return _run(clamp, x, low, high)


@_overload
def smoothstep(low: _Operand, high: _Operand, x: _V) -> _V: ...
@_overload
def smoothstep(low: _Operand, high: _Operand, x: _Operand) -> _Any: ...
@_defined_by(_blending.smoothstep)
def smoothstep(low: _Operand, high: _Operand, x: _Operand) -> _Any:
    """Return 0 up to `low`, 1 from `high` on, and the curve `3 * t**2 - 2 * t**3` between."""
    return _run(smoothstep, low, high, x)


@_overload
def step(edge: _Operand, x: _V) -> _V: ...
@_overload
def step(edge: _Operand, x: _Operand) -> _Any: ...
@_defined_by(_blending.step)
def step(edge: _Operand, x: _Operand) -> _Any:
    """Return 0.0 where `x < edge` and 1.0 elsewhere."""
    return _run(step, edge, x)


@_overload
def fract(x: _V) -> _V: ...
@_overload
def fract(x: _Operand) -> _Any: ...
@_defined_by(_blending.fract)
def fract(x: _Operand) -> _Any:
    """Return `x - floor(x)`."""
    return _run(fract, x)


@_overload
def select(mask: _Operand, if_true: _V, if_false: _Operand) -> _V: ...
@_overload
def select(mask: _Operand, if_true: _Operand, if_false: _Operand) -> _Any: ...
@_defined_by(_blending.select)
def select(mask: _Operand, if_true: _Operand, if_false: _Operand) -> _Any:
    """Return each component from `if_true` where `mask` is true, and from `if_false` where it is not."""
    return _run(select, mask, if_true, if_false)


@_overload
def fma(a: _V, b: _Operand, c: _Operand) -> _V: ...
@_overload
def fma(a: _Operand, b: _Operand, c: _Operand) -> _Any: ...
@_defined_by(_blending.fma)
def fma(a: _Operand, b: _Operand, c: _Operand) -> _Any:
    """Return `a * b + c` rounded once, on every device and whatever the kernel's `fma` option is."""
    return _run(fma, a, b, c)


@_overload
def saturate(v: _Operand, to_type: type[_T]) -> _T: ...
@_overload
def saturate(v: _Operand, to_type: object) -> _Any: ...
@_defined_by(_conversions.saturate)
def saturate(v: _Operand, to_type: object) -> _Any:
    """Convert to the nearest value that `to_type` holds, where calling the type would truncate and wrap.

    `to_type` is a vector type of the same length, or just its base. A NaN gives the integer 0.
    """
    return _run(saturate, v, to_type)


@_overload
def bitcast(v: _Operand, to_type: type[_T]) -> _T: ...
@_overload
def bitcast(v: _Operand, to_type: object) -> _Any: ...
@_defined_by(_conversions.bitcast)
def bitcast(v: _Operand, to_type: object) -> _Any:
    """Read the bits of a vector or scalar as another of the same size. The first component is the lowest."""
    return _run(bitcast, v, to_type)


@_defined_by(lambda build, m: _inverses.det(build, m, "vec.det"))
def det(m: _Matrix[_S, _Any, _Any, _Any]) -> _S:
    """Return the determinant of a square matrix."""
    result: _S = _run(det, m)
    return result


@_defined_by(lambda build, m: _inverses.inverse(build, m, "vec.inverse"))
def inverse(m: _I) -> _I:
    """Return the inverse of a square matrix or a quaternion. If it has none, that is infinite or NaN."""
    result: _I = _run(inverse, m)
    return result


@_defined_by(_linear_algebra.outer)
def outer(a: _Row, b: _Row) -> _Matrix[_Any, _Any, _Any, _Any]:
    """Return the matrix whose entry `[i, j]` is `a[i] * b[j]`."""
    result: _Matrix[_Any, _Any, _Any, _Any] = _run(outer, a, b)
    return result


@_defined_by(_linear_algebra.polar)
def polar(m: _M) -> tuple[_M, _M]:
    """Return a rotation and a symmetric matrix whose product is the square matrix `m`."""
    result: tuple[_M, _M] = _run(polar, m)
    return result


@_defined_by(_linear_algebra.signed_svd)
def signed_svd(m: _M) -> tuple[_M, _Any, _M]:
    """Return `u, s, vh` as `np.linalg.svd` does, but with two rotations, and a sign on the last of `s`."""
    result: tuple[_M, _Any, _M] = _run(signed_svd, m)
    return result


@_defined_by(_quaternions.slerp)
def slerp(a: _Q, b: _Q, t: _Scalar) -> _Q:
    """Return the unit quaternion that has turned the share `t` of the short way from `a` to `b`."""
    result: _Q = _run(slerp, a, b, t)
    return result
