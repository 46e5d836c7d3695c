"""What a call reads from its caller: its arguments, and the variables that inner functions capture."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from lanewise._frontend.source.syntax import Source
from lanewise._frontend.translate.expressions import Closure
from lanewise._frontend.translate.frame import Frame
from lanewise._language.items import Item, Tuple


class Inputs:
    """A subroutine cannot see its caller's values, so it takes both kinds of input through parameters."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.captured: dict[tuple[Frame, str], Item] = {}  # by the frame that holds each, and its name there
        self._capture(frame.source, frame.enclosing)
        for item in frame.variables.values():
            self._follow_closures(item)
        self.names = [*frame.variables, *(name for _, name in self.captured)]
        self.items = Tuple((*frame.variables.values(), *self.captured.values()))

    @contextmanager
    def replaced_by(self, items: Tuple) -> Iterator[Frame]:
        """Give a frame for the callee in which `items` stand for the inputs."""
        frame, remaining = self._frame, iter(items.items)
        entered = replace(frame, variables={name: next(remaining) for name in frame.variables})
        saved = {holder: holder.variables for holder, _ in self.captured}
        for holder, variables in saved.items():
            holder.variables = dict(variables)
        for holder, name in self.captured:
            holder.variables[name] = next(remaining)
        try:
            yield entered
        finally:
            for holder, variables in saved.items():
                holder.variables = variables

    def _follow_closures(self, item: Item) -> None:
        for part in item.descendants():
            if isinstance(part, Closure):
                self._capture(part.function.source, part.function.frame)

    def _capture(self, source: Source, enclosing: Frame | None) -> None:
        for name in source.outer_names if enclosing else ():
            holder = enclosing and enclosing.holder_of(name)
            if holder is None or holder not in holder.translation.frames:
                continue  # it is a global, or its call has returned
            if name in holder.source.cells:
                continue  # the callee has borrowed it
            if name in holder.variables and (holder, name) not in self.captured:
                self.captured[holder, name] = holder.variables[name]
                self._follow_closures(holder.variables[name])
