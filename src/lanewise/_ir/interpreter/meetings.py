"""Barriers and warp operations in the reference interpreter, by the rules of NVIDIA's PTX manual.

A barrier waits for every thread of its block or grid that has not ended. A shuffle, vote, match or `syncwarp`
waits for every lane in its mask that has not ended to reach one of the same kind with the same mask, wherever
that is. Each method that lets threads go on gives them their answers, and returns them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from lanewise._ir import nodes as ir
from lanewise._ir.interpreter.thread import WARP_SIZE, Thread
from lanewise.errors import BarrierError


def deadlock(problem: str, threads: Iterable[Thread]) -> BarrierError:
    return BarrierError("\n".join([problem, *(each.whereabouts() for each in threads)]))


class BarrierGroup:
    """The threads of a block or of the grid."""

    def __init__(self, scope: str, size: int) -> None:
        self.scope, self.alive = scope, size
        self.waiting: list[Thread] = []

    def arrive(self, thread: Thread) -> list[Thread]:
        first = self.waiting[0] if self.waiting else thread
        if (first.place, first.calls) != (thread.place, thread.calls):
            raise deadlock(f"the threads of a {self.scope} wait at different barriers", (first, thread))
        self.waiting.append(thread)
        return self._open()

    def leave(self) -> list[Thread]:
        self.alive -= 1
        return self._open()

    def _open(self) -> list[Thread]:
        if not 0 < len(self.waiting) == self.alive:
            return []
        threads, self.waiting = self.waiting, []
        if isinstance(threads[0].place, ir.BlockCount):
            count = sum(each.operands[0] for each in threads)
            for each in threads:
                each.answer = (count,)
        _synchronise(threads)
        return threads


class WarpGroup:
    def __init__(self) -> None:
        self.alive: dict[int, Thread] = {}  # by lane
        self.groups: dict[tuple[int, Hashable], dict[int, Thread]] = {}  # by mask and kind, then by lane

    def arrive(self, thread: Thread, operation: ir.Warp) -> list[Thread]:
        mask = int(thread.operands[0])
        if not mask >> thread.lane & 1:
            raise deadlock(f"the mask {mask:#010x} leaves out the lane that gives it", (thread,))
        key = mask, (operation.name, *(each.type for each in operation.operands))
        self.groups.setdefault(key, {})[thread.lane] = thread
        return self._meet(key)

    def leave(self, thread: Thread) -> list[Thread]:
        del self.alive[thread.lane]
        return [each for key in list(self.groups) for each in self._meet(key)]

    def find_active(self, thread: Thread) -> None:
        """Answer `activemask`, which waits for nobody: it names those that happen to be at that very call."""
        here = [
            each
            for each in self.alive.values()
            if (each.place, each.calls, each.answer) == (thread.place, thread.calls, ())
        ]
        answer = (_bits(each.lane for each in here),)
        for each in here:
            each.answer = answer

    def require_progress(self) -> None:
        """Once every lane waits, only a barrier could free one, and no barrier opens without all of them."""
        if self.groups and all(each.is_blocked for each in self.alive.values()):
            key, group = next(iter(self.groups.items()))
            threads = next(iter(group.values())), next(self._missing(key))
            raise deadlock("the threads of a warp can never meet", threads)

    def _missing(self, key: tuple[int, Hashable]) -> Iterator[Thread]:
        mask, group = key[0], self.groups[key]
        return (each for lane, each in self.alive.items() if mask >> lane & 1 and lane not in group)

    def _meet(self, key: tuple[int, Hashable]) -> list[Thread]:
        if any(self._missing(key)):
            return []
        group = self.groups.pop(key)
        threads = list(group.values())
        operation = threads[0].place
        assert isinstance(operation, ir.Warp)
        if operation.name == "sync":
            _synchronise(threads)
        else:
            given = {lane: int(each.operands[1]) for lane, each in group.items()}
            for each in threads:
                each.answer = (_received(operation.name, each, given),)
        return threads


def _received(name: ir.WarpName, thread: Thread, given: dict[int, int]) -> int:
    """Return what a thread gets from a shuffle, vote or match, given the value of each lane that has met."""
    lane = thread.lane
    if name in ("ballot", "match"):
        wanted = 1 if name == "ballot" else given[lane]
        return _bits(other for other, value in given.items() if value == wanted)
    amount = int(thread.operands[2]) % WARP_SIZE
    sources = {
        "shuffle": amount,
        "shuffle_up": lane - amount,
        "shuffle_down": lane + amount,
        "shuffle_xor": lane ^ amount,
    }
    return given.get(sources[name], given[lane])


def _synchronise(threads: list[Thread]) -> None:
    if observer := threads[0].machine.observer:
        observer.barrier([each.number for each in threads])


def _bits(lanes: Iterable[int]) -> int:
    return sum(1 << lane for lane in lanes)
