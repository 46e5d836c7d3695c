"""Compares the gradients of a function that launches kernels with finite differences."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._runtime.addresses import HostArray
from lanewise._runtime.gradients import trees
from lanewise._runtime.gradients.shadows import has_floats
from lanewise._runtime.gradients.transforms import taking_leaves, vjp
from lanewise._runtime.memory.arrays import DeviceNDArray, fetched, find_array, to_device
from lanewise._types.dtypes import from_dtype
from lanewise._types.scalars import ScalarType

_LOOSEST = 0.1  # the tolerance for floats of 16 bits
_MOST_ELEMENTS = 64  # of each argument. Each takes two runs of the function


class Comparison(NamedTuple):
    """The element whose gradient agrees worst with its finite difference. It is true if even that agrees."""

    argument: int
    element: tuple[int | str, ...]  # its index, then the names and indices inside it
    gradient: float
    difference: float
    error: float  # the gap that rounding does not explain, over the argument's largest gradient
    tolerance: float

    def __bool__(self) -> bool:
        return self.error <= self.tolerance

    def __repr__(self) -> str:
        return (
            f"the gradients {'agree' if self else 'DISAGREE'} with finite differences. The worst is element "
            f"{list(self.element)} of argument {self.argument}: {self.gradient:.6g} against "
            f"{self.difference:.6g}, an error of {self.error:.1e}"
        )


def check(function: Callable[..., Any], /, *arguments: Any, tolerance: float | None = None) -> Comparison:
    """Compare the gradients that `vjp` gives for a random seed with finite differences.

    Of a large argument, the elements with the largest gradients are tried, and some others.
    """
    rng, given = np.random.default_rng(0), [_on_host(each) for each in trees.all_leaves(arguments)]
    function = taking_leaves(function, arguments)
    positions = trees.positions(arguments)
    output, pullback = vjp(function, *given)
    seeds = [np.zeros_like(each) for each in _fetched(output)]
    for part in _all_floats(seeds):
        part[...] = rng.standard_normal(part.shape)
    gradients = pullback(seeds[0] if isinstance(output, DeviceNDArray) else seeds)

    def outputs() -> list[HostArray]:
        copies = (to_device(each) if isinstance(each, np.ndarray) else each for each in given)
        return [part.astype(np.float64) for part in _all_floats(_fetched(function(*copies)))]

    def slope(numbers: HostArray, index: Any, step: float) -> tuple[float, float]:
        """Step an element to each side. Return the difference quotient, and what rounding may add to it."""
        middle, ends = numbers[index], []
        for moved in (float(middle) + step, float(middle) - step):
            numbers[index] = moved
            ends.append((float(numbers[index]), outputs()))
        numbers[index] = middle
        (high, above), (low, below) = ends
        rise = noise = 0.0
        for a, b, seed in zip(above, below, _all_floats(seeds), strict=True):
            weights = seed.astype(np.float64)[moves := a != b]
            rise += float((a[moves] - b[moves]) @ weights)
            noise += 2.0 ** (1 - _precision(seed)) * float(np.linalg.norm(a[moves] * weights))
        return rise / (high - low), noise / (high - low)

    floats = _all_floats([*seeds, *(each for each in given if isinstance(each, np.ndarray))])
    step, found = 2.0 ** (-min(map(_precision, floats), default=53) / 3), []
    limit = min(30 * step ** (3 / 2), _LOOSEST) if tolerance is None else tolerance
    for number, gradient in enumerate(gradients):
        if gradient is None:
            continue
        parts = zip(_floats(given[number]), _floats(fetched(gradient)), strict=True)
        for (path, numbers), (_, exact) in parts:
            indices = _chosen(exact, rng)
            slopes = [slope(numbers, at, step * max(abs(float(numbers[at])), 1)) for at in indices]
            sizes = [*(abs(float(exact[at])) for at in indices), *(abs(each) for each, _ in slopes)]
            scale, axes = max(filter(math.isfinite, sizes), default=0) or 1, given[number].ndim
            for at, first in zip(indices, slopes, strict=True):
                value, size = float(exact[at]), abs(float(numbers[at]))
                best = _error(value, *first, scale)
                # A function such as `log` needs a step that is small beside the element itself.
                if best[0] > limit and 0 < size < 1 and numbers.dtype.type(size * (1 + step)) != size:
                    best = min(best, _error(value, *slope(numbers, at, step * size), scale))
                element: tuple[int | str, ...] = *at[:axes], *path, *at[axes:]
                found.append(Comparison(positions[number], element, value, best[1], best[0], limit))
    if not found:
        raise TypeError("`diff.check` needs an argument that is an array of floats, and is not empty")
    return max(found, key=operator.attrgetter("error"))


def _precision(floats: HostArray) -> int:
    return FLOAT_FORMATS[cast(ScalarType, from_dtype(floats.dtype))][0]


def _chosen(gradient: HostArray, rng: np.random.Generator) -> list[tuple[int, ...]]:
    order = np.argsort(-np.nan_to_num(abs(gradient.astype(np.float64)), nan=np.inf), axis=None)
    half = _MOST_ELEMENTS // 2
    chosen = *order[:half], *rng.permutation(order[half:])[:half]
    return [tuple(map(int, np.unravel_index(flat, gradient.shape))) for flat in chosen]


def _error(gradient: float, difference: float, noise: float, scale: float) -> tuple[float, float]:
    """Return the part of the gap that rounding does not explain, over `scale`, and the difference."""
    gap = abs(gradient - difference) - noise
    return max(gap, 0) / scale if math.isfinite(gap) else math.inf, difference


def _on_host(argument: Any) -> Any:
    array = find_array(argument)
    return (
        argument if array is None else fetched(array) if isinstance(array, DeviceNDArray) else array.copy("K")
    )


def _fetched(output: Any) -> list[HostArray]:
    return list(map(fetched, [output] if isinstance(output, DeviceNDArray) else output))


def _floats(array: HostArray, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], HostArray]]:
    """Yield the views of plain floats inside an array, with the names that lead to each."""
    if array.dtype.names:
        for name in array.dtype.names:
            yield from _floats(array[name], (*path, name))
    elif array.dtype.kind == "c":
        yield from (((*path, "real"), array.real), ((*path, "imag"), array.imag))
    elif has_floats(array.dtype):
        yield path, array


def _all_floats(arrays: Iterable[HostArray]) -> list[HostArray]:
    return [part for array in arrays for _, part in _floats(array)]
