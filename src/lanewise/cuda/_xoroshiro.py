"""The sequence of Blackman and Vigna's xoroshiro128+ generator, in its 2016 form.

`step`, `jumped` and `scrambled` work alike on uint64 scalars in a kernel and on NumPy arrays on the host.
"""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import numpy as np

States: TypeAlias = np.ndarray[Any, np.dtype[np.uint64]]  # a row of two words for each

_JUMP_POLYNOMIAL = np.uint64(0xBEAC0467EBA5FACB), np.uint64(0xD86B048B86AA9922)


def step(first: Any, second: Any) -> tuple[Any, Any]:
    """Return the state after this one."""
    mixed = first ^ second
    return (first << 55 | first >> 9) ^ mixed ^ mixed << 14, mixed << 36 | mixed >> 28


def jumped(first: Any, second: Any) -> tuple[Any, Any]:
    """Return the state 2**64 steps on."""
    sum_first = sum_second = first ^ first
    for word in _JUMP_POLYNOMIAL:
        for bit in range(64):
            if word >> bit & 1:
                sum_first, sum_second = sum_first ^ first, sum_second ^ second
            first, second = step(first, second)
    return sum_first, sum_second


def scrambled(seed: Any) -> Any:
    """Return the first output of SplitMix64, which makes a good state from any uint64."""
    word = seed + np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> 27) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> 31


def spaced_states(count: int, seed: int, skipped: int) -> States:
    """Return `count` states that are one jump apart, starting `skipped` jumps from the seed's."""
    first = scrambled(np.full((1, 2), seed % 2**64, np.uint64))
    for power in range(skipped.bit_length()):
        if skipped >> power & 1:
            first = _mapped(_jumps(power), first)
    states = np.empty((count, 2), np.uint64)
    states[:1] = first
    for power in range(max(count - 1, 0).bit_length()):
        known = 2**power
        states[known : 2 * known] = _mapped(_jumps(power), states[: min(known, count - known)])
    return states


@cache
def _jumps(power: int) -> States:
    """Return where 2**power jumps take each state of one set bit. Jumps are linear, so that says it all."""
    if power:
        return _mapped(_jumps(power - 1), _jumps(power - 1))
    words = np.array([divmod(1 << bit, 2**64)[::-1] for bit in range(128)], np.uint64)
    return np.stack(jumped(words[:, 0], words[:, 1]), axis=1)


def _mapped(images: States, states: States) -> States:
    """Apply a linear map, given by the images of the 128 bits, a byte at a time."""
    tables = np.zeros((16, 1, 2), np.uint64)
    for bit in range(8):
        tables = np.concatenate([tables, tables ^ images[bit::8, np.newaxis]], axis=1)
    result = np.zeros_like(states)
    for table, values in zip(tables, states.astype("<u8").view(np.uint8).T, strict=True):
        result ^= table.take(values, axis=0)
    return result
