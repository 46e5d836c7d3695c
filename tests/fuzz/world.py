"""What a random kernel works on: its launch, its memory, and the names in scope at one place in it."""

import itertools
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from fuzz.tree import node

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
TYPES = ["boolean", *INTEGERS, *FLOATS, *["int32", "int64", "float32"] * 3]
LAYOUTS = ["C"] * 6 + ["F", "spaced", "reversed"] * 2 + ["misaligned"]
WHOLE_WARP = "0xFFFFFFFF"

# What a kernel mostly consists of, and the share of kernels.
STYLES = {"mixed": 38, "idioms": 32, "cooperation": 12, "calls": 10, "straight": 8}
_LINES = [(1,), (3,), (7,), (16,), (32,), (33,), (48,), (64,), (70,)]
_TILES = [(4, 4), (8, 8), (5, 3), (16, 2), (1, 19), (32, 2), (2, 32), (2, 3, 4), (4, 4, 2), (3, 1, 11)]
_WARPS = [(2,), (32,), (32,), (40,), (64,), (96,), (8, 5), (12, 6), (4, 4, 3)]
_USUAL_BLOCKS = [(1,), (16,), (32,), (32,), (50,), (64,), (64,), (96,), (128,), (256,)]
_USUAL_BLOCKS += [(8, 8), (16, 4), (16, 16), (32, 2), (32, 4), (4, 32), (8, 4, 2), (4, 4)]


def size_of(type):
    return 1 if type == "boolean" else int(re.search(r"\d+", type)[0]) // 8


@dataclass(frozen=True)
class Bounded:
    """An integer expression whose range is known."""

    text: str
    low: int
    high: int
    is_uniform: bool = False  # within a block


@dataclass(frozen=True)
class Cells:
    """Scalars in memory, which a kernel reaches through one template."""

    text: str  # with a `{}` for an index into each extent of `shape`
    type: str
    shape: tuple = ()
    axes: int = 0  # how many of the leading indices run along a whole axis, and so may be negative
    array: str = ""  # the array that the first index goes into, if there is one
    row: str = ""  # a view of one axis that holds them all
    whole: str = ""  # a place that takes them all as one vector
    is_punned: bool = False  # whether the same bytes are read as another type
    is_aligned: bool = False  # whether `text` is an array and a subscript on which atomics work

    @property
    def width(self):
        return math.prod(self.shape)

    def at(self, position):
        """Return the cell at a position in row order."""
        steps = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return self.text.format(*(position // step % n for step, n in zip(steps, self.shape, strict=True)))

    def storable(self, value):
        """The bits of a NaN are left open, so none may go where another type would show them."""
        return f"number({self.type}({value}))" if self.is_punned and self.type in FLOATS else value


class Rounds(NamedTuple):
    """The only warp operations that the lanes of a team make in some code. They pair up wherever they are."""

    team: str
    call: str  # an int64 expression, with a `{}` for a value and one for a distance


@dataclass(frozen=True)
class Scope:
    variables: tuple = ()  # (name, type)
    vectors: tuple = ()  # (name, base, length)
    matrices: tuple = ()  # names
    structs: tuple = ()  # names
    counters: tuple = ()  # Bounded
    functions: tuple = ()  # those that may be called
    inputs: tuple = ()  # Cells that no thread writes
    own: tuple = ()  # Cells that only this thread uses
    depth: int = 0
    function: object = None  # the device function that the place is in
    may_synchronise: bool = False  # all threads of the block that will reach a barrier are here
    team: str = ""  # a mask, all of whose lanes are here unless they have ended
    rounds: Rounds | None = None
    may_break: bool = False
    may_return: bool = True  # whether a thread may do so without the others
    shared: str = ""  # "write" or "read", between two barriers

    @property
    def is_together(self):
        return self.may_synchronise or bool(self.team)


class World:
    def __init__(self, rng, style=None):
        self.rng, self.numbers = rng, itertools.count()
        (drawn,) = rng.choices(list(STYLES), list(STYLES.values()))
        self.style = style or drawn
        self._choose_launch()
        self.has_barriers, self.has_warps, self.has_waits, self.has_atomics, self.has_faults = (
            rng.random() < share for share in (0.35, 0.15, 0.06, 0.3, 0.15)
        )
        self.has_vectors, self.has_matrices, self.has_records, self.has_views = (
            rng.random() < share for share in (0.3, 0.1, 0.15, 0.3)
        )
        self.has_structs = rng.random() < 0.2
        self.suits_numba = self.style == "mixed" and rng.random() < 0.05
        if self.suits_numba:
            self.has_barriers = self.has_warps = self.has_waits = self.has_records = False
        if self.style == "cooperation":
            self.has_warps, self.has_waits = rng.choices(
                [(True, False), (True, True), (False, True)], [5, 3, 2]
            )[0]
            self.has_faults &= rng.random() < 0.3
            self.has_records = self.has_views = False
        if self.suits_numba or self.style in ("idioms", "cooperation"):
            self.has_vectors = self.has_matrices = self.has_structs = False
        self.has_matrices &= not self.has_warps
        self.deadlocks = self.style == "cooperation" and self.block_threads > 2 and rng.random() < 0.025
        self.has_faults &= not self.deadlocks
        # Some threads may go round the barriers and warp operations, on their way to the end.
        self.may_bypass = (self.has_barriers or self.has_warps) and rng.random() < 0.25
        # Any alarm is false on these. Checking a long run would take too long to compile.
        self.suits_checking = not (self.may_bypass or self.style == "straight")
        self.has_exits = self.may_bypass or not self.has_warps or rng.random() < 0.5
        self.fma = not self.suits_numba and rng.random() < 0.35
        self.has_halves = not self.suits_numba and rng.random() < (0.3 if self.fma else 1)
        self.floats = FLOATS if self.has_halves else FLOATS[2:]
        usable = [type for type in TYPES if type in self.floats or type not in FLOATS]
        self.types = rng.sample(usable, 4)  # few, so that they meet
        self.numeric = [type for type in self.types if type != "boolean"]
        self.contents = rng.choice(["wild", "wild", "tame"])
        self.layouts = LAYOUTS if self.style == "mixed" or rng.random() < 0.25 else ["C"]
        self.shared_bytes = 0
        self.constants = {}  # the module's globals
        self.classes = []  # the definitions of structs
        self.arguments = {"n": str(self.count), "delay": "delay"}  # what the host makes, by name
        self.locals = self._name_thread()  # what a function makes at its start, if it uses the name
        self.functions = []  # the definitions of device functions

    def _choose_launch(self):
        """The interpreter's time grows with the threads, so only kernels with little code get many."""
        rng = self.rng
        is_large = rng.random() < {"idioms": 0.85, "mixed": 0.1}.get(self.style, 0)
        small = _LINES + _TILES + (_WARPS * 2 if self.style == "cooperation" else _LINES)
        self.block = rng.choice(_USUAL_BLOCKS if is_large else small)
        self.block_threads = math.prod(self.block)
        most = rng.choice(
            [130, 200, 260, 400] if is_large else [40, 40, 70, 70, 40 if self.style == "straight" else 140]
        )
        if self.style == "cooperation":  # so that there are blocks to wait for
            most = max(most, rng.randint(1, 3) * self.block_threads)
        self.grid, self.is_large = (), is_large
        for _ in self.block:
            room = max(most // (self.block_threads * math.prod(self.grid)), 1)
            if is_large or self.style == "cooperation":
                self.grid += (
                    room if len(self.grid) == len(self.block) - 1 else rng.randint(1, min(room, 4)),
                )
            else:
                self.grid += (rng.randint(1, min(room, 40 if self.block_threads < 4 else 4)),)
        self.extents = tuple(map(math.prod, zip(self.grid, self.block, strict=True)))
        self.threads, self.blocks = math.prod(self.extents), math.prod(self.grid)
        self.axes = "xyz"[: len(self.block)]
        self.count = rng.randint(-(-self.threads // 2), self.threads)

    def _name_thread(self):
        """Define `x, y, z` and `g` in the grid, `t` in the block `b`, and `lane` among the warp's `lanes`."""
        rng, axes = self.rng, self.axes
        if rng.random() < 0.4:
            names = {a: f"cuda.blockIdx.{a} * cuda.blockDim.{a} + cuda.threadIdx.{a}" for a in axes}
        else:
            names = {", ".join(axes): f"cuda.grid({len(axes)})"}
        (in_grid, _), *others = rng.sample(list(zip(axes, self.extents, strict=True)), len(axes))
        in_block, block = f"cuda.threadIdx.{axes[-1]}", f"cuda.blockIdx.{axes[-1]}"
        for axis, extent in others:
            in_grid = f"({in_grid}) * {extent} + {axis}"
        for axis in axes[-2::-1]:
            in_block = f"({in_block}) * cuda.blockDim.{axis} + cuda.threadIdx.{axis}"
            block = f"({block}) * cuda.gridDim.{axis} + cuda.blockIdx.{axis}"
        names |= {"g": in_grid, "t": in_block, "b": block, "lane": rng.choice(["cuda.laneid", "t % 32"])}
        return names | {"lanes": f"(1 << min({self.block_threads} - t // 32 * 32, 32)) - 1"}

    def grid_stride(self):
        return " * ".join(f"cuda.gridDim.{axis} * cuda.blockDim.{axis}" for axis in self.axes)

    def coordinates(self):
        found = [Bounded("g", 0, self.threads - 1)] * 3 + [Bounded("t", 0, self.block_threads - 1)]
        found.append(Bounded("n", self.count, self.count, True))
        for axis, blocks, threads in zip(self.axes, self.grid, self.block, strict=True):
            found += [Bounded(axis, 0, blocks * threads - 1)] * 2
            found.append(Bounded(f"cuda.threadIdx.{axis}", 0, threads - 1))
            found.append(Bounded(f"cuda.blockIdx.{axis}", 0, blocks - 1, True))
        return found

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def define(self, table, stem, value):
        """Add a new name to `constants`, `arguments` or `locals`, and return it."""
        table[name := self.name(stem)] = value
        return name

    def array(self, stem, type, shape, layout=None, contents=None, wrapped="{}"):
        """Add an argument with memory of its own, and return its name."""
        name, layout = self.name(stem), layout or self.rng.choice(self.layouts)
        details = f"{tuple(shape)}, {self.rng.randrange(1000)}, {layout!r}, {contents or self.contents!r}"
        self.arguments[name] = wrapped.format(f"array({name!r}, {type}, {details})")
        return name

    def definition(self, name, parameters, body, given=()):
        """Return a function that takes and defines just the names that its body uses, and those it takes."""
        prologue = assignments(needed(self.locals, str(body)))
        words = set(re.findall(r"\w+", " ".join(map(str, (*prologue, body)))))
        passed = tuple(each for each in (*self.arguments, *given) if each in words)
        heading = f"def {name}({', '.join((*passed, *parameters))}):"
        return node(f"{heading}\n    {{}}\n    {{}}\n\n", prologue, (body,)), passed

    def helper(self, parameters, lines):
        """Add a function that may call `ITSELF`, and return a call of it with a `{}` for the arguments."""
        name, text = self.name("step"), "\n".join(lines)
        _, passed = self.definition(name, parameters, node(text))
        opening = f"{name}({''.join(f'{each}, ' for each in passed)}"
        self.functions.append(self.definition(name, parameters, node(text.replace("ITSELF(", opening)))[0])
        return opening + "{})"


def assignments(definitions):
    return tuple(node(f"{target} = {value}") for target, value in definitions.items())


def needed(definitions, text):
    """Return the definitions on which some source rests, in their order."""
    words, found = set(re.findall(r"\w+", text)), {}
    for target, value in reversed(definitions.items()):
        if not words.isdisjoint(target.split(", ")):
            found[target] = value
            words.update(re.findall(r"\w+", value))
    return dict(reversed(found.items()))
