"""What NumPy does when it meets a vector or a matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from lanewise._builtins.linear_algebra.functions import LINEAR_ALGEBRA
from lanewise._builtins.vectors.ufuncs import NUMPY_FUNCTIONS
from lanewise._types.compounds import MATRIX_SIDES
from lanewise._values.base import CLASSES, HostValue
from lanewise._values.bridge import NoRule, run
from lanewise._values.elements import NumpyArray, shaped_element


def as_array(value: HostValue, dtype: Any, copy: bool | None) -> NumpyArray:
    """Return the components, or one element if `dtype` is structured: this is how `a[i] = v` stores it."""
    if copy is False:
        raise ValueError(f"a `{type(value).__name__}` cannot become an array without a copy")
    if dtype is None or np.dtype(dtype).names is None:
        plain = [tuple(part) if isinstance(part, HostValue) else part for part in value]
        components: NumpyArray = np.array(plain, value._lanewise_type.base.dtype)
        return components if dtype is None else components.astype(dtype)
    element = shaped_element(np.dtype(dtype))
    if element is None:
        return np.array(tuple(value), dtype)
    packed: NumpyArray = np.asarray(CLASSES[element](value)).ravel().view(dtype)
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
    if method == "at":  # its second operand is an index, where an integer vector acts as a tuple
        target, index, *rest = inputs
        is_place = isinstance(index, HostValue) and index._lanewise_type.base.is_integer
        inputs = [target, tuple(index) if is_place else index, *rest]
    with _as_arrays(None) as plain:
        return getattr(ufunc, method)(*plain(list(inputs)), **plain(dict(keywords)))


def apply_function(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """As `apply_ufunc`, but beside an array of vectors, as in `np.full`, a value is one element."""
    if function in LINEAR_ALGEBRA and _are_small(arguments):
        with suppress(NoRule):
            return run(function, *arguments, **keywords)
    if not keywords and _has_rule(function, arguments):
        return run(function, *arguments)
    with _as_arrays(next(_structures([*arguments, *keywords.values()]), None)) as plain:
        return np.empty(0).__array_function__(
            function, (np.ndarray,), plain(tuple(arguments)), plain(dict(keywords))
        )


def _structures(given: object) -> Iterator[np.dtype[Any]]:
    """Yield the dtypes of the structured arrays and elements in nested arguments."""
    if isinstance(given, np.ndarray | np.void) and given.dtype.names:
        yield given.dtype
    elif isinstance(given, tuple | list) and not isinstance(given, HostValue):
        for part in given:
            yield from _structures(part)


def _are_small(operands: Sequence[Any]) -> bool:
    """Return whether every array among the operands of a function of linear algebra can act as a vector."""
    arrays = (np.asarray(each) for each in operands if isinstance(each, np.ndarray | list))
    return all(each.ndim == 1 and each.size in MATRIX_SIDES and each.dtype.kind in "iuf" for each in arrays)


def _has_rule(function: object, operands: Sequence[Any]) -> bool:
    """Return whether the kernels' rule for a NumPy function takes these operands."""
    if len(operands) != NUMPY_FUNCTIONS.get(function):
        return False
    if any(isinstance(value, np.ndarray) and value.ndim and value.dtype.names for value in operands):
        return False
    ranks = [len(type(value)._lanewise_type.shape) for value in operands if isinstance(value, HostValue)]
    if not ranks or (max(ranks) == 2 and function is np.cross):
        return False
    if max(ranks) == 2 and function in (np.matmul, np.dot):  # `points @ m` has any number of rows
        ranks = [1]
    return all(np.ndim(value) <= max(ranks) for value in operands if isinstance(value, np.ndarray | list))


@contextmanager
def _as_arrays(structure: np.dtype[Any] | None) -> Iterator[Callable[[Any], Any]]:
    """Give a function that replaces each value in nested arguments with an array, which must not be written.

    Beside arrays of the dtype `structure` that array is one element.
    """
    made: list[tuple[HostValue, NumpyArray, bytes]] = []

    def plain(given: Any, dtype: np.dtype[Any] | None = structure) -> Any:
        if isinstance(given, HostValue):
            array = np.asarray(given, dtype)
            made.append((given, array, array.tobytes()))
            return array
        if type(given) in (tuple, list):
            return type(given)(map(plain, given))
        if isinstance(given, dict):
            return {name: plain(part, None if name == "where" else dtype) for name, part in given.items()}
        return given

    yield plain
    for value, array, contents in made:
        if array.tobytes() != contents:
            raise TypeError(
                f"a `{type(value).__name__}` cannot be changed, so NumPy cannot write to it\n"
                "  hint: pass the array `np.array(v)`, and make a new value from it afterwards"
            )
