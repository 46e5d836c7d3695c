"""Decides how each call of a Python function is translated: inlined, as a subroutine, or as a recursion.

Every function is first tried inline. That is given up if it grows too large, or turns out to call itself.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from lanewise._forks import IMPORTING
from lanewise._frontend.translate.frame import Frame
from lanewise._language.builder import Outgrown
from lanewise._language.items import Item
from lanewise._lazy import cached_property
from lanewise._options import Options

if TYPE_CHECKING:
    from lanewise._frontend.translate.recursion import Recursion
    from lanewise._frontend.translate.subroutines import Subroutines

# The IR statements of the largest function that is inlined. A multiply does not fuse with a sum across the
# call of a subroutine, so this can change an answer, and is not among the `LIMITS`.
LARGEST_INLINED = 60


class _CallsItself(Exception):
    """Unwinds to the call that has this instance, to translate it again as a recursion."""


class Callees:
    """What one translation has learnt of each *instance*: a function with the types of its arguments."""

    def __init__(self) -> None:
        self._entered: set[Hashable] = set()  # those under way that are not known to be recursive
        self._recursive: set[Hashable] = set()
        self._large: set[Hashable] = set()

    @cached_property
    def _recursion(self) -> Recursion:
        with IMPORTING:
            from lanewise._frontend.translate.recursion import Recursion  # which most kernels can do without

        return Recursion()

    @cached_property
    def _subroutines(self) -> Subroutines:
        with IMPORTING:
            from lanewise._frontend.translate.subroutines import Subroutines

        return Subroutines()

    def enter(self, frame: Frame, options: Options, inline: Callable[[Frame], Item]) -> Item:
        """Translate a call, given the callee's frame and a function that inlines its body."""
        build, instance = frame.build, frame.instance
        if instance in self._entered:
            raise _CallsItself(instance)
        if instance not in self._recursive:
            self._entered.add(instance)
            try:
                # Within a recursion the types are not yet settled, so no translation can be shared.
                if frame.is_builtin or build.is_trial or build.on_stack or build.inlines_all:
                    return inline(replace(frame))
                if instance not in self._large:
                    with suppress(Outgrown), _undone_if_large(frame):
                        return inline(replace(frame))
                    self._large.add(instance)
                return self._subroutines.call(replace(frame), options, inline)
            except _CallsItself as signal:
                if signal.args[0] != instance:
                    raise
                self._recursive.add(instance)
                build.span = frame.caller
            finally:
                self._entered.remove(instance)
        return self._recursion.call(frame, options, inline)


@contextmanager
def _undone_if_large(frame: Frame) -> Iterator[None]:
    """Raise `Outgrown` once the code inside is too large, and forget what it has done."""
    translation, build = frame.translation, frame.build
    size, limit, used = build.size, build.size_limit, translation.used_iterators
    errors, build.size_limit = len(translation.put_off or ()), size + LARGEST_INLINED
    try:
        yield
    except Outgrown:
        build.size, build.span, translation.used_iterators = size, frame.caller, used
        del (translation.put_off or [])[errors:]
        raise
    finally:
        build.size_limit = limit
