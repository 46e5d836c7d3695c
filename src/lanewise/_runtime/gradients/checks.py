"""Compares the gradients of a function that launches kernels with finite differences."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._runtime.addresses import HostArray
from lanewise._runtime.gradients.shadows import has_floats
from lanewise._runtime.gradients.transforms import vjp
from lanewise._runtime.memory.arrays import DeviceNDArray, fetched, find_array, to_device
from lanewise._types.dtypes import from_dtype
from lanewise._types.scalars import ScalarType

_MOST_ELEMENTS = 64  # of each argument. Each takes two runs of the function


class Comparison(NamedTuple):
    """The element whose gradient agrees worst with its finite difference. It is true if even that agrees."""

    argument: int
    element: tuple[int | str, ...]  # its index, then the names and indices inside it
    gradient: float
    difference: float
    error: float  # between those two, over the largest gradient of the argument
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
    rng, given = np.random.default_rng(0), [_on_host(each) for each in arguments]
    output, pullback = vjp(function, *given)
    seeds = [np.zeros_like(each) for each in _fetched(output)]
    for part in _all_floats(seeds):
        part[...] = rng.standard_normal(part.shape)
    gradients = pullback(seeds[0] if isinstance(output, DeviceNDArray) else seeds)

    def outputs() -> list[HostArray]:
        copies = (to_device(each) if isinstance(each, np.ndarray) else each for each in given)
        return [part.astype(np.float64) for part in _all_floats(_fetched(function(*copies)))]

    def change(numbers: HostArray, index: Any, step: float) -> tuple[float, float]:
        """Step an element to each side. Return how far it really moves, and how far the output does."""
        middle, ends = numbers[index], []
        for moved in (float(middle) + step, float(middle) - step):
            numbers[index] = moved
            ends.append((float(numbers[index]), outputs()))
        numbers[index] = middle
        (high, above), (low, below) = ends
        parts = zip(above, below, _all_floats(seeds), strict=True)
        return high - low, sum(
            float(np.where(a == b, 0, (a - b) * seed.astype(np.float64)).sum()) for a, b, seed in parts
        )

    floats = _all_floats([*seeds, *(each for each in given if isinstance(each, np.ndarray))])
    precision = min(
        (FLOAT_FORMATS[cast(ScalarType, from_dtype(each.dtype))][0] for each in floats), default=53
    )
    step, found = 2.0 ** (-precision / 3), []
    for number, gradient in enumerate(gradients):
        if gradient is None:
            continue
        parts = zip(_floats(given[number]), _floats(fetched(gradient)), strict=True)
        for (path, numbers), (_, exact) in parts:
            sizes = np.nan_to_num(abs(exact.astype(np.float64)), nan=np.inf)
            order = np.argsort(-sizes, axis=None)
            half, pairs = _MOST_ELEMENTS // 2, []
            for flat in (*order[:half], *rng.permutation(order[half:])[:half]):
                index = tuple(map(int, np.unravel_index(flat, exact.shape)))
                run, rise = change(numbers, index, step * max(abs(float(numbers[index])), 1))
                pairs.append((index, float(exact[index]), rise / run))
            scale = (
                max((abs(each) for _, *both in pairs for each in both if math.isfinite(each)), default=0) or 1
            )
            axes = given[number].ndim
            for index, value, difference in pairs:
                error = float(np.nan_to_num(abs(value - difference) / scale, nan=np.inf, posinf=np.inf))
                limit = 30 * step ** (3 / 2) if tolerance is None else tolerance
                found.append(
                    Comparison(number, (*index[:axes], *path, *index[axes:]), value, difference, error, limit)
                )
    if not found:
        raise TypeError("`diff.check` needs an argument that is an array of floats, and is not empty")
    return max(found, key=operator.attrgetter("error"))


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
