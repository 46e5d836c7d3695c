"""pdb, for a thread of a kernel. The thread waits in its probe, and frames of Python stand for its calls."""

from __future__ import annotations

import bdb
import pdb
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from lanewise._runtime.launch.watching.probes import Call, Event, Position

_ENTER = "__lanewise_enter__"


class _Indices(NamedTuple):
    x: int
    y: int
    z: int


class _Cuda:
    """Stands for the module `cuda` in the expressions that are typed at the prompt."""

    def __init__(self, module: ModuleType, position: Position) -> None:
        self._module, self._position = module, position
        vars(self).update({name: _Indices(*each) for name, each in position._asdict().items()})
        (x, y, z), _, (width, height, _), _ = position
        self.laneid, self.warpsize = (x + width * (y + height * z)) % 32, 32

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    def grid(self, axes: int) -> Any:
        places = tuple(thread + block * size for thread, block, size, _ in zip(*self._position, strict=True))
        return places[0] if axes == 1 else places[:axes]

    def gridsize(self, axes: int) -> Any:
        sizes = tuple(size * blocks for _, _, size, blocks in zip(*self._position, strict=True))
        return sizes[0] if axes == 1 else sizes[:axes]


class KernelDebugger(pdb.Pdb):
    """Follows one thread at a time. While that is being stepped, others pass their breakpoints."""

    def __init__(self) -> None:
        super().__init__(nosigint=True)
        self._thread: Position | None = None
        # While it is stepping, this says whether to stop, given the depth and the line.
        self._stops: Callable[[int, int], bool] | None = None
        self._frames: list[FrameType] = []

    def listen(self, event: Event) -> None:
        if event.position != self._thread and (self._stops or event.kind != "breakpoint"):
            return
        if event.kind == "end":
            self._thread = self._stops = None
        elif event.kind == "breakpoint" or self._stops or self.breaks:
            self.show(event.position, event.calls(), event.kind == "breakpoint")

    def show(self, position: Position, calls: Sequence[Call], must_stop: bool = True) -> None:
        """Make a frame for each call, and take commands in the innermost if there is a reason to stop."""

        def enter() -> None:
            if len(self._frames) < len(calls):
                call = calls[len(self._frames)]
                exec(_code_at(call), _globals(call, position) | {_ENTER: called}, dict(call.variables))
            elif (
                must_stop
                or (self._stops and self._stops(len(calls), calls[-1].line))
                or self.break_here(self._frames[-1])
            ):
                self._take_commands(position)

        def called() -> None:
            self._frames.append(sys._getframe(1))
            enter()

        try:
            enter()
        finally:
            self._frames = []

    def _take_commands(self, position: Position) -> None:
        if position != self._thread:
            self.message(f"in block {position.blockIdx}, thread {position.threadIdx}")
        self._thread, self._stops = position, None
        self.reset()
        self.interaction(self._frames[-1], None)
        if self.quitting:
            raise bdb.BdbQuit

    def get_stack(self, f: FrameType | None, t: object) -> tuple[list[tuple[FrameType, int]], int]:
        return [(each, each.f_lineno) for each in self._frames], len(self._frames) - 1

    # pdb calls these to go on. They would otherwise set Python's trace function.

    def set_step(self) -> None:
        self._stops = lambda depth, line: True

    def set_next(self, frame: FrameType) -> None:
        own = self._frames.index(frame) + 1
        self._stops = lambda depth, line: depth <= own

    def set_return(self, frame: FrameType) -> None:
        own = self._frames.index(frame) + 1
        self._stops = lambda depth, line: depth < own

    def set_until(self, frame: FrameType, lineno: int | None = None) -> None:
        own, wanted = self._frames.index(frame) + 1, lineno or frame.f_lineno + 1
        self._stops = lambda depth, line: depth < own or (depth == own and line >= wanted)

    def set_continue(self) -> None:
        self._stops = None

    def set_quit(self) -> None:
        self.quitting = True

    def do_jump(self, arg: str) -> None:
        self.error("a kernel cannot jump to another line")

    do_j = do_jump


def _code_at(call: Call) -> CodeType:
    """Return code that does nothing but go on into the next frame, and seems to be at the call's line."""
    first = call.source.node.lineno
    code = compile("\n" * (call.line - first) + f"{_ENTER}()", call.source.file, "exec")
    return code.replace(co_name=call.source.name, co_firstlineno=first)


def _globals(call: Call, position: Position) -> dict[str, Any]:
    function = call.function
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is empty
            names[name] = cell.cell_contents
    modules = {name: each for name, each in names.items() if isinstance(each, ModuleType)}
    return names | {
        name: _Cuda(each, position)
        for name, each in modules.items()
        if each.__name__.endswith("cuda") and hasattr(each, "threadIdx")
    }
