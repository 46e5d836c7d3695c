"""`cuda.random.Generator`. Its methods are both Python and the kernel language."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise._builtins import philox
from lanewise._language.registry import Rule, rule
from lanewise._types.scalars import float32, int64
from lanewise._values.changing import ChangingStruct
from lanewise._values.classes import run
from lanewise._values.structs import struct


def _on_host(definition: Rule) -> Callable[..., Any]:
    """Return a function that applies a rule, whether a kernel calls it or Python does."""

    def function(*arguments: object) -> Any:
        return run(function, *arguments)

    rule(function)(definition)
    return function


_uniform, _normal, _integers = _on_host(philox.uniform), _on_host(philox.normal), _on_host(philox.integers)


@struct
class Generator(ChangingStruct):
    """Random numbers that depend only on `seed`, `stream` and how many have been drawn.

    Give each thread a stream of its own, as in `Generator(seed, cuda.grid(1))`.
    """

    seed: np.uint64
    stream: np.uint64 = np.uint64(0)
    position: np.uint64 = np.uint64(0)

    def uniform(self, type: Any = float32) -> Any:
        """Return a float in [0, 1), or a vector or a matrix of them."""
        value, self.position = _uniform((self.seed, self.stream, self.position), type)
        return value

    def normal(self, type: Any = float32) -> Any:
        """Return a float from the standard normal distribution, or a vector or a matrix of them."""
        value, self.position = _normal((self.seed, self.stream, self.position), type)
        return value

    def integers(self, low: Any, high: Any = None, type: Any = int64) -> Any:
        """Return an integer from `low` up to but not including `high`, or a vector or a matrix of them."""
        value, self.position = _integers((self.seed, self.stream, self.position), low, high, type)
        return value


Generator.__module__ = "lanewise.cuda.random"  # pickles name it
