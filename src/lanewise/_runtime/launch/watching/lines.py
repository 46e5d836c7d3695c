"""Tells coverage.py which lines and branches of kernels have run.

Each run of statements with no branch in it has a counter, which the first threads to get there set to 1. The
counters are read when coverage.py gathers its data, so a launch costs the host nothing.
"""

from __future__ import annotations

import ast
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from lanewise._frontend.source.liveness import if_chain
from lanewise._frontend.source.syntax import Source
from lanewise._frontend.translate.frame import Frame, Observer
from lanewise._ir import nodes as ir
from lanewise._language.constants import ZERO, item_of
from lanewise._passes.line_counters import COUNTERS
from lanewise._runtime.memory.arrays import DeviceNDArray, to_device, view_of
from lanewise._runtime.memory.recorders import unseen
from lanewise._types.scalars import uint8

_Arc: TypeAlias = tuple[int, int]  # from one line to the next. The end of a function is minus its first line
_PER_ARRAY = 256  # counters
_SET = ir.Constant(uint8, 1)  # a wider type would keep a kernel on bytes from its wide gangs
_COMPOUND = ast.If | ast.For | ast.While


class _Stretch(NamedTuple):
    file: str
    arcs: list[_Arc]


class _Counters(NamedTuple):
    array: DeviceNDArray
    stretches: list[_Stretch]


_watched: WeakKeyDictionary[Any, list[_Counters]] = WeakKeyDictionary()  # by the `Coverage` object


class LineCounter(Observer):
    def __init__(self, coverage: Any) -> None:
        if coverage not in _watched:
            _watched[coverage] = []
            coverage.get_data = partial(_with_kernels, coverage.get_data, _watched[coverage])
        self._all, self._own = _watched[coverage], list[_Counters]()
        self._sources: set[Source] = set()
        # By the `id` of a suite, or of a compound statement for what follows it.
        self._places: dict[int, tuple[DeviceNDArray, int]] = {}

    def entering(self, frame: Frame, suite: Sequence[ast.stmt]) -> None:
        if frame.source not in self._sources:
            self._sources.add(source := frame.source)
            first = min(each.lineno for each in (source.node, *getattr(source.node, "decorator_list", ())))
            if os.path.exists(source.file):
                self._survey(source.file, source.body, [], -first)
        self._count(frame, suite)

    def passed(self, frame: Frame, statement: ast.stmt) -> None:
        self._count(frame, statement)

    def _count(self, frame: Frame, start: object) -> None:
        if (place := self._places.get(id(start))) is not None:
            with (build := frame.build).uncounted():
                base = item_of(build, place[0], COUNTERS).leaves()[0]
                span, build.span = build.span, None  # which tells checking mode that this is not the user's
                counter = ir.Address(base, ZERO, place[1])
                is_first = build.op("eq", build.load(counter, uint8), 0)
                build.branch(
                    is_first, lambda: [build.atomic("or", counter, _SET)], lambda: [_SET], odds=-1000
                )
                build.span = span

    def _survey(self, file: str, suite: Sequence[ast.stmt], ways: list[_Arc], following: int) -> None:
        """`ways` lead into the suite. `following` is the line that comes after it."""
        arcs = self._add(suite, _Stretch(file, ways))
        for place, statement in enumerate(suite):
            line, after = statement.lineno, suite[place + 1].lineno if place + 1 < len(suite) else following
            arcs.append((line, line))
            if isinstance(statement, _COMPOUND) and (place + 1 < len(suite) or _has_one_end(statement)):
                arcs = self._add(statement, _Stretch(file, []))
            if isinstance(statement, ast.If):
                self._survey_choice(file, statement, after)
            elif isinstance(statement, ast.For | ast.While):
                self._survey(file, statement.body, [(line, statement.body[0].lineno)], line)
                end = line, _first_line(statement.orelse, after)
                if _has_one_end(statement):  # a counter in its exit would hide a counted loop from the passes
                    arcs.append(end)
                else:
                    self._survey(file, statement.orelse, [end], after)

    def _survey_choice(self, file: str, choice: ast.If, after: int) -> None:
        """An `elif` is read with its `if`, so the arms after it must tell that its test has run."""
        passed: list[_Arc] = []
        for link in (chain := if_chain(choice)):
            self._survey(file, link.body, [*passed, (link.lineno, link.body[0].lineno)], after)
            passed.append((link.lineno, _first_line(link.orelse, after)))
        self._survey(file, chain[-1].orelse, passed, after)

    def _add(self, start: object, stretch: _Stretch) -> list[_Arc]:
        if not self._own or len(self._own[-1].stretches) == _PER_ARRAY:
            with unseen():
                self._own.append(_Counters(to_device(np.zeros(_PER_ARRAY, np.uint8)), []))
            self._all.append(self._own[-1])
        array, stretches = self._own[-1]
        self._places[id(start)] = array, len(stretches)
        stretches.append(stretch)
        return stretch.arcs


def _has_one_end(statement: ast.stmt) -> bool:
    """Say whether a statement is a loop with no `else` and no `break`."""
    if not isinstance(statement, ast.For | ast.While) or statement.orelse:
        return False
    return not any(isinstance(each, ast.Break) for each in ast.walk(statement))


def _first_line(suite: Sequence[ast.stmt], otherwise: int) -> int:
    return suite[0].lineno if suite else otherwise


def _with_kernels(get_data: Callable[[], Any], counters: Iterable[_Counters]) -> Any:
    """Add to the files that coverage.py measures, and to no others."""
    data, found = get_data(), defaultdict[str, set[_Arc]](set)
    measured = {os.path.realpath(name): name for name in data.measured_files()}
    for array, stretches in counters:
        for count, (file, arcs) in zip(view_of(array).on_host(), stretches, strict=False):
            if count and (name := measured.get(os.path.realpath(file))):
                found[name].update(arcs)
    if found and data.has_arcs():
        data.add_arcs(found)
    elif found:
        data.add_lines(
            {name: {line for arc in arcs for line in arc if line > 0} for name, arcs in found.items()}
        )
    return data
