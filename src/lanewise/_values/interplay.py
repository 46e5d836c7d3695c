"""What NumPy does when it meets a vector or a matrix."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lanewise._builtins.vectors.ufuncs import MATRIX_FUNCTIONS, NUMPY_FUNCTIONS
from lanewise._types.compounds import MatrixType, VectorType
from lanewise._types.dtypes import from_dtype
from lanewise._values.bridge import run
from lanewise._values.classes import CLASSES, HostValue

Array = np.ndarray[Any, Any]


def as_array(value: HostValue, dtype: Any, copy: bool | None) -> Array:
    """Return the components, or one element if `dtype` is structured: this is how `a[i] = v` stores it."""
    if copy is False:
        raise ValueError(f"a `{type(value).__name__}` cannot become an array without a copy")
    if dtype is None or np.dtype(dtype).names is None:
        plain = [tuple(part) if isinstance(part, HostValue) else part for part in value]
        components: Array = np.array(plain, value._lanewise_type.base.dtype)
        return components if dtype is None else components.astype(dtype)
    element = from_dtype(np.dtype(dtype))
    if not isinstance(element, VectorType | MatrixType):
        return np.array(tuple(value), dtype)
    packed: Array = np.asarray(CLASSES[element](value)).ravel().view(dtype)
    return packed.reshape(())


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Use the kernels' rule if there is one for these operands; otherwise a value acts as its array."""
    if any(isinstance(out, HostValue) for out in keywords.get("out", ())):
        raise TypeError("a vector or matrix cannot be changed, so it cannot be `out`")
    if method == "__call__" and not keywords and _has_rule(ufunc, inputs):
        return run(ufunc, *inputs)
    if method == "__call__" and set(keywords) == {"out"} and ufunc.nout == 1 and _has_rule(ufunc, inputs):
        (out,) = keywords["out"]  # as for `a[i] += v`
        result = run(ufunc, *inputs)
        np.copyto(out, result, casting="same_kind")
        return out
    arrays = [np.asarray(value) if isinstance(value, HostValue) else value for value in inputs]
    return getattr(ufunc, method)(*arrays, **_plain(dict(keywords), None))


def apply_function(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """As `apply_ufunc`, but beside an array of vectors, as in `np.full`, a value is one element."""
    if not keywords and _has_rule(function, arguments):
        return run(function, *arguments)
    dtypes = [given.dtype for given in arguments if isinstance(given, np.ndarray) and given.dtype.names]
    arguments, keywords = _plain((tuple(arguments), dict(keywords)), dtypes[0] if dtypes else None)
    return np.empty(0).__array_function__(function, (np.ndarray,), tuple(arguments), keywords)


def _has_rule(function: object, operands: Sequence[Any]) -> bool:
    if len(operands) != NUMPY_FUNCTIONS.get(function):
        return False
    ranks = [len(type(value)._lanewise_type.shape) for value in operands if isinstance(value, HostValue)]
    if not ranks or (max(ranks) == 2 and function not in MATRIX_FUNCTIONS):
        return False
    if max(ranks) == 2 and function in (np.matmul, np.dot):  # `points @ m` has any number of rows
        ranks = [1]
    return all(np.ndim(value) <= max(ranks) for value in operands if isinstance(value, np.ndarray | list))


def _plain(given: Any, dtype: np.dtype[Any] | None) -> Any:
    """Replace each value in nested arguments with its array."""
    if isinstance(given, HostValue):
        return np.asarray(given, dtype)
    if type(given) in (tuple, list):
        return type(given)(_plain(part, dtype) for part in given)
    if isinstance(given, dict):
        return {name: _plain(part, dtype) for name, part in given.items()}
    return given
