"""Loads a module and runs its kernels.

Many blocks run side by side, and each step takes all the threads that stand at the earliest stretch of code.
A thread that goes round a loop in which it may be waiting for another lets the others run first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from gpu.ptx import access, arithmetic  # noqa: F401 (they fill the table of opcodes)
from gpu.ptx.cooperation import Meeting, meet_in_block, meet_in_warp
from gpu.ptx.decoding import STORAGE, Decoder
from gpu.ptx.memory import BrokenRule, Fault, Region, junk
from gpu.ptx.parser import UnknownPtx, parse

_ENDED = 2**30
_EVERY = slice(None)
_BATCH_THREADS, _BATCH_BYTES = 2**14, 2**27


@dataclass(eq=False)
class _Stretch:
    """Instructions that run one after another. Only the first can be a meeting, and the last a jump."""

    steps: list = field(default_factory=list)
    meeting: Meeting | None = None
    condition: object = None  # reads who takes `target`; the others go to `following`
    target: _Stretch | str | None = None  # None ends the function
    following: _Stretch | None = None
    exits: bool = False
    polls: bool = False
    rank: int = 0


class _Layout:
    """Hands out the addresses of one space."""

    def __init__(self):
        self.size = 0

    def place(self, variable):
        start = self.size + -self.size % variable.alignment
        self.size = start + (variable.size or 0)
        return start


class Module:
    """A PTX module whose global variables have been placed in `memory`."""

    def __init__(self, text, memory, owner=None):
        self.source, self.memory, self.owner = parse(text), memory, owner
        self.globals = {}
        self.layouts = {space: _Layout() for space in ("shared", "local", "const", "param")}
        self.reads_through_cache = ".nc." in text
        functions = self.source.functions.values()
        variables = [*self.source.variables]
        for function in functions:
            variables += function.variables
            variables += [] if function.is_kernel else [*function.parameters, *function.results]
        self.symbols = {}
        for variable in variables:
            if variable.space == "global":
                region = self.globals[variable.name] = memory.allocate(variable.size, owner)
                region.data[:] = np.frombuffer(variable.data.ljust(variable.size, b"\0"), np.uint8)
                self.symbols[variable.name] = "global", region.start
            elif variable.size is not None:
                self.symbols[variable.name] = variable.space, self.layouts[variable.space].place(variable)
        self.static_shared = self.dynamic_start = self.layouts["shared"].size
        dynamic = [variable for variable in variables if variable.size is None]
        self.dynamic_start += -self.dynamic_start % max((item.alignment for item in dynamic), default=1)
        self.symbols |= {variable.name: ("shared", self.dynamic_start) for variable in dynamic}
        self.constants = np.zeros(self.layouts["const"].size, np.uint8)
        for variable in variables:
            if variable.space == "const":
                start = self.symbols[variable.name][1]
                self.constants[start : start + len(variable.data)] = np.frombuffer(variable.data, np.uint8)
        self.argument_places = {}
        for kernel in (function for function in functions if function.is_kernel):
            layout = _Layout()
            places = self.argument_places[kernel.name] = [
                (layout.place(p), p.size) for p in kernel.parameters
            ]
            for parameter, (start, _) in zip(kernel.parameters, places, strict=True):
                self.symbols[parameter.name] = "arguments", start
        self.code = {function.name: self._decode(function) for function in functions}

    def _decode(self, function):
        stretches, labels = [_Stretch()], {}

        def start():
            stretches.append(_Stretch())
            stretches[-2].following = stretches[-1]
            return stretches[-1]

        for item in function.body:
            if isinstance(item, str):
                labels[item] = start()
                continue
            code, last = Decoder(item, self.symbols), stretches[-1]
            guard = item.guard and code.reader(item.guard, "pred")
            if item.opcode == "brx" and not guard:  # a jump table, as a chain of branches
                read = code.reader(item.operands[0], "u32")
                for index, label in enumerate(item.operands[1]):
                    stretches[-1].target = label.name
                    stretches[-1].condition = lambda frame, read=read, index=index: read(frame) == index
                    start()
                stretches[-1].steps.append(_trap(code))
                continue
            if item.opcode in ("bra", "ret", "exit"):
                last.target = item.operands[0].name if item.opcode == "bra" else None
                last.exits = item.opcode == "exit"
                last.condition = guard or _EVERY
                start()
                continue
            step = {"call": self._call, "trap": _trap}.get(item.opcode, Decoder.decode)(code)
            if isinstance(step, Meeting):
                if guard or not function.is_kernel:
                    raise code.unknown()
                start().meeting = step
                stretches[-1].steps.append(step.step)
                continue
            last.steps.append(_guarded(guard, step) if guard else step)
            ordered = item.opcode == "ld" and {"volatile", "relaxed", "acquire", "cg", "cv"} & {
                *item.modifiers
            }
            last.polls |= bool(ordered) or item.opcode in ("atom", "membar", "fence")
        for stretch in stretches:
            stretch.target = labels[stretch.target] if stretch.target else None
            if stretch.condition is None:
                stretch.target = stretch.following
            if stretch.condition in (None, _EVERY):
                stretch.condition = stretch.following = None
        ordered = _ordered(stretches[0], set(stretches[1:]))
        for rank, stretch in enumerate(ordered):
            stretch.rank = rank
        return ordered

    def _call(self, code):
        lists = [operand if isinstance(operand, tuple) else None for operand in code.operands]
        position = lists.index(None)
        callee = self.source.functions.get(code.operands[position].name)
        if callee is None:
            raise code.unknown()
        results, arguments = lists[0] or (), lists[-1] or ()

        def copy(frame, actuals, formals, inward):
            region, _, stride, _ = frame.batch.spaces["param"]
            table = region.data.reshape(-1, stride)
            for actual, formal in zip(actuals, formals, strict=True):
                source, target = (
                    self.symbols[item.name][1] for item in (actual, formal)[:: 1 if inward else -1]
                )
                size = formal.size
                table[frame.threads, target : target + size] = table[frame.threads, source : source + size]

        def call(frame):
            if callee.name in frame.callers:
                raise UnknownPtx(f"recursion: {code.text}")
            copy(frame, arguments, callee.parameters, inward=True)
            _Frame(frame.batch, frame.threads, (*frame.callers, callee.name)).run(self.code[callee.name])
            copy(frame, results, callee.results, inward=False)

        return call

    def launch(self, name, grid, block, dynamic_shared, arguments, cooperative=False):
        """Run a kernel, given the bytes of each of its arguments."""
        places = self.argument_places[name]
        packed = junk(sum(places[-1]) if places else 0)
        for (start, size), data in zip(places, arguments, strict=True):
            packed[start : start + size] = np.frombuffer(data, np.uint8)
        blocks = math.prod(grid)
        thread_bytes = self.layouts["local"].size + 8 * len(self.source.functions[name].body) + 8
        together = min(_BATCH_THREADS, _BATCH_BYTES // thread_bytes) // math.prod(block)
        together = blocks if cooperative else max(min(together, _BATCH_BYTES // (dynamic_shared + 2**16)), 1)
        uses = {} if self.reads_through_cache else None
        with np.errstate(all="ignore"):
            for first in range(0, blocks, together):
                batch = _Batch(self, grid, block, range(first, min(first + together, blocks)), uses)
                batch.furnish(self, dynamic_shared, packed)
                _Frame(batch, np.arange(len(batch.block)), (name,)).run(self.code[name])


def _trap(code):
    def trap(frame):
        raise Fault("CUDA_ERROR_LAUNCH_FAILED", code.text)

    return trap


def _guarded(guard, step):
    def guarded(frame):
        on, chosen = frame.on, guard(frame)
        if chosen.any():
            frame.select(frame.indices()[chosen])
            step(frame)
            frame.select(on)

    return guarded


def _ordered(head, others):
    """Order what `head` reaches so that each join follows its branches and each exit follows its loop."""

    def successors(stretch):
        return [other for other in (stretch.target, stretch.following) if other in others]

    finished, seen, stack, predecessors = [], {head}, [(head, iter(successors(head)))], {}
    while stack:
        stretch, rest = stack[-1]
        if (other := next(rest, None)) is None:
            finished.append(stack.pop()[0])
            continue
        predecessors.setdefault(other, []).append(stretch)
        if other not in seen:
            seen.add(other)
            stack.append((other, iter(successors(other))))
    order = []
    for stretch in reversed(finished):  # Kosaraju's search for strongly connected components
        if stretch in seen:
            seen.remove(stretch)
            loop = [stretch]
            for member in loop:
                fresh = seen.intersection(predecessors.get(member, ()))
                seen -= fresh
                loop += fresh
            order += _ordered(stretch, set(loop[1:])) if len(loop) > 1 else loop
    return order


class _Batch:
    """The threads of some consecutive blocks, and their memory."""

    def __init__(self, module, grid, shape, blocks, uses):
        self.memory, self.owner, self.uses = module.memory, module.owner, uses
        size = math.prod(shape)
        self.block, thread = divmod(np.arange(len(blocks) * size), size)
        self.lane = thread % 32
        self.warp = self.block * -(-size // 32) + thread // 32
        self._special = {"%laneid": self.lane, "%lanemask_lt": (1 << self.lane) - 1, "WARP_SZ": 32}
        for name, extents, place in (("tid", shape, thread), ("ctaid", grid, self.block + blocks.start)):
            for axis, extent in zip("xyz", extents, strict=True):
                place, self._special[f"%{name}.{axis}"] = divmod(place, extent)
                self._special[f"%n{name}.{axis}"] = extent

    def furnish(self, module, dynamic_shared, arguments):
        self._special["%dynamic_smem_size"] = dynamic_shared
        threads = np.arange(len(self.block))
        # space -> (region, bytes that each owner has, distance between owners, each thread's owner)
        self.spaces = {
            space: (Region(0, data), len(data), 0, threads)
            for space, data in (("const", module.constants), ("arguments", arguments))
        }
        for space, size, owners in (
            ("shared", module.dynamic_start + dynamic_shared, self.block),
            ("local", module.layouts["local"].size, threads),
            ("param", module.layouts["param"].size, threads),
        ):
            self.spaces[space] = Region(0, junk(max(size, 1) * (owners[-1] + 1))), size, max(size, 1), owners

    def special(self, name):
        return np.broadcast_to(self._special[name], self.block.shape)


class _Registers(dict):
    def __init__(self, count):
        self.count = count

    def __missing__(self, key):
        dtype = STORAGE[key[1]]
        self[key] = (
            np.ones(self.count, bool) if key[1] == 1 else junk(self.count * dtype.itemsize).view(dtype)
        )
        return self[key]


class _Frame:
    """One call of a function by some threads of a batch."""

    def __init__(self, batch, threads, callers):
        self.batch, self.everyone, self.callers = batch, threads, callers
        self.registers = _Registers(len(threads))
        self.select(_EVERY)

    def select(self, on):
        """Choose who runs the next instructions: `on` indexes registers, and `threads` the batch."""
        self.on = _EVERY if on is _EVERY or len(on) == len(self.everyone) else on
        self.threads = self.everyone[self.on]

    def indices(self):
        return np.arange(len(self.everyone)) if self.on is _EVERY else self.on

    def run(self, code):
        count = len(self.everyone)
        places = np.zeros(count, np.int32)
        held, resting, polled, admitted = np.zeros((4, count), bool)
        while True:
            ready = np.where(held | resting, _ENDED, places)
            rank = ready.min()
            if rank == _ENDED:
                freed = self._met(code, places, held)
                if not (freed.any() or resting.any()):
                    if held.any():
                        raise BrokenRule("deadlock: threads wait for others that wait elsewhere")
                    return
                held &= ~freed
                admitted |= freed
                resting[:] = False
                continue
            stretch, here = code[rank], ready == rank
            if stretch.meeting:
                if (here & ~admitted).any():
                    held |= here & ~admitted
                    admitted |= self._met(code, places, held)
                    held &= ~admitted
                    continue
                admitted &= ~here
            self.select(np.flatnonzero(here))
            for step in stretch.steps:
                step(self)
            if stretch.exits and len(self.callers) > 1:
                raise UnknownPtx("exit inside a called function")
            target = stretch.target.rank if stretch.target else _ENDED
            if stretch.condition:
                target = np.where(stretch.condition(self), target, stretch.following.rank)
            places[self.on] = target
            polled[self.on] |= stretch.polls
            resting[self.on] = rests = polled[self.on] & (target <= rank)
            polled[self.on] &= ~rests

    def _met(self, code, places, held):
        """Return the waiting threads whose partners have all come or ended."""
        freed, kinds = np.zeros(len(places), bool), {}
        for rank in np.unique(places[held]):
            meeting = code[rank].meeting
            kinds.setdefault(meeting.kind, []).append((meeting, np.flatnonzero(held & (places == rank))))
        for arrivals in kinds.values():
            meet = meet_in_warp if arrivals[0][0].mask else meet_in_block
            freed[meet(self, arrivals, np.flatnonzero(places != _ENDED))] = True
        return freed
