"""Vectors inside the brackets of a NumPy array.

A vector has to be a tuple, or NumPy would not store it in `a[i] = v`. But NumPy takes any tuple in brackets
for one index to each axis, and gives it no say: it only iterates, as `tuple(v)` does. What tells the two
apart is the instruction that the calling Python code is running.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from functools import lru_cache, partial
from operator import itemgetter
from types import BuiltinFunctionType, CodeType, MethodWrapperType, WrapperDescriptorType
from typing import Any

import numpy as np

_SUBSCRIPTS = {"BINARY_SUBSCR", "STORE_SUBSCR"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}
_ACCESSORS = {"__getitem__", "__setitem__", "getitem", "setitem", "itemgetter"}


def called_by_subscript() -> bool:
    """Say whether the special method that asks was called by `a[...]`, with no Python code in between."""
    here = inspect.currentframe()
    caller = here and here.f_back and here.f_back.f_back
    del here  # a frame that holds itself is a cycle
    found = caller is not None and _subscript_or_callee(caller.f_code, caller.f_lasti)
    if caller is None or isinstance(found, bool):
        return bool(found)
    callee = caller.f_globals.get(found.argval)
    if found.opname != "LOAD_GLOBAL":  # reading `f_locals` may keep the caller's objects alive for longer
        callee = caller.f_locals.get(found.argval, callee)
    while isinstance(callee, partial):
        callee = callee.func
    if isinstance(callee, BuiltinFunctionType | MethodWrapperType | WrapperDescriptorType):
        return callee.__name__ in _ACCESSORS
    return callee is itemgetter or isinstance(callee, itemgetter)


@lru_cache(maxsize=1024)
def _subscript_or_callee(code: CodeType, offset: int) -> bool | dis.Instruction:
    """Say whether an instruction indexes. If that depends on a variable that it calls, return its load."""
    *earlier, running = (step for step in dis.get_instructions(code) if step.offset <= offset)
    if "CALL" not in running.opname:
        return running.opname in _SUBSCRIPTS or (running.opname, running.argrepr) == ("BINARY_OP", "[]")
    # The call may be `super().__getitem__(key)`. Its callee is the last name that starts where it does.
    names = [step for step in earlier if _start(step) == _start(running) and _is_name(step)]
    if not names:
        return False
    return names[-1].argval in _ACCESSORS if names[-1].opname in _ATTRIBUTES else names[-1]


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
