"""Vectors inside the brackets of a NumPy array.

A vector has to be a tuple, or NumPy would not store it in `a[i] = v`. But NumPy takes any tuple in brackets
for one index to each axis, and gives it no say: it only iterates, as `tuple(v)` does. What tells the two
apart is the instruction that the calling Python code is running.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

_SUBSCRIPTS = {"BINARY_SUBSCR", "STORE_SUBSCR"}
_ACCESSORS = {"__getitem__", "__setitem__", "getitem", "setitem"}


def called_by_subscript() -> bool:
    """Say whether the special method that asks was called by `a[...]`, with no Python code in between."""
    here = inspect.currentframe()
    caller = here and here.f_back and here.f_back.f_back
    del here  # a frame that holds itself is a cycle
    return caller is not None and _is_subscript(caller.f_code, caller.f_lasti)


@lru_cache(maxsize=1024)
def _is_subscript(code: CodeType, offset: int) -> bool:
    *earlier, running = (step for step in dis.get_instructions(code) if step.offset <= offset)
    if "CALL" not in running.opname:
        return running.opname in _SUBSCRIPTS or (running.opname, running.argrepr) == ("BINARY_OP", "[]")
    # The call may be `super().__getitem__(key)`. Its callee is the last name that starts where it does.
    names = [step.argval for step in earlier if _start(step) == _start(running) and _is_name(step)]
    return bool(names) and names[-1] in _ACCESSORS


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _is_name(step: dis.Instruction) -> bool:
    return step.opname.startswith("LOAD") and isinstance(step.argval, str)


class MaskIndex:
    """Gives NumPy a mask as one boolean array. A list's slice asks for an iterator again, and gets bools."""

    def __init__(self, components: Iterator[Any]) -> None:
        self._components = list(components)
        self._indices = iter([np.array(self._components)])

    def __next__(self) -> Any:
        return next(self._indices)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._components)
