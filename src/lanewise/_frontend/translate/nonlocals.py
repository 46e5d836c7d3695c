"""Variables that inner functions assign, with `nonlocal`.

Paths are joined one frame at a time. So a call that can reach such a variable *borrows* it: the callee has it
as one more parameter, and returns its last value beside the result. It then crosses branches, loops,
subroutines and recursions as any other variable does.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

from lanewise._frontend.source.rewriting import marked
from lanewise._frontend.translate.expressions import Closure
from lanewise._frontend.translate.frame import Frame
from lanewise._language.bundles import Returned
from lanewise._language.items import Item
from lanewise._language.joins import type_key


def lending(caller: Frame, callee: Frame, enter: Callable[[Frame], Item]) -> Item:
    """Make a call with the variables that it may assign, and take their new values back."""
    reachable = {cell for home in _homes(callee) for cell in home.cells}
    lent = {cell: name for cell, name in caller.cells.items() if cell in reachable}
    if not lent:
        return enter(callee)
    frames = caller.translation.frames
    borrowed = {(holder, name): marked(name, frames.index(holder)) for holder, name in lent}
    given = {
        borrowed[cell]: caller.variables[name] for cell, name in lent.items() if name in caller.variables
    }
    instance = callee.instance, *((name, type_key(item)) for name, item in given.items())
    returned = enter(
        replace(callee, variables=given | callee.variables, borrowed=borrowed, instance=instance)
    )
    assert isinstance(returned, Returned)
    values = dict(zip(cast(tuple[str, ...], returned.tag), returned.parts[1:], strict=True))
    caller.variables = caller.variables.copy()  # the arms of an expression share their variables
    for cell, name in lent.items():
        if not _are_same(caller.variables.get(name), new := values.get(borrowed[cell])):
            caller.assign(name, new)
    return returned.parts[0]


def _homes(callee: Frame) -> Iterable[Frame]:
    """Yield the frames that have defined the callee and the inner functions among its arguments."""
    if callee.enclosing:
        yield callee.enclosing
    for item in callee.variables.values():
        yield from (part.function.frame for part in item.descendants() if isinstance(part, Closure))


def _are_same(old: Item | None, new: Item | None) -> bool:
    if old is None or new is None:
        return old is new
    return type_key(old) == type_key(new) and all(map(operator.is_, old.leaves(), new.leaves()))
