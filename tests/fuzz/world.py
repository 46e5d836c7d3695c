"""What a random kernel works on: its launch, its memory, and the names in scope at one place in it."""

import itertools
import math
import re
from dataclasses import dataclass

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
TYPES = ["boolean", *INTEGERS, *FLOATS, *["int32", "int64", "float32"] * 3]
LAYOUTS = ["C"] * 6 + ["F", "spaced", "reversed"] * 2 + ["misaligned"]

# What a kernel mostly consists of, and the share of kernels.
_STYLES = {"mixed": 44, "idioms": 35, "calls": 11, "straight": 10}
_LINES = [(1,), (3,), (7,), (16,), (32,), (33,), (48,), (64,), (70,)]
_TILES = [(4, 4), (8, 8), (5, 3), (16, 2), (1, 19), (32, 2), (2, 32), (2, 3, 4), (4, 4, 2), (3, 1, 11)]
_USUAL_BLOCKS = [(1,), (32,), (32,), (50,), (64,), (64,), (96,), (128,), (256,)]
_USUAL_BLOCKS += [(8, 8), (16, 4), (16, 16), (32, 2), (32, 4), (4, 32), (8, 4, 2)]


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


@dataclass(frozen=True)
class Scope:
    variables: tuple = ()  # (name, type)
    vectors: tuple = ()  # (name, base, length)
    matrices: tuple = ()  # names
    counters: tuple = ()  # Bounded
    functions: tuple = ()  # those that may be called
    inputs: tuple = ()  # Cells that no thread writes
    own: tuple = ()  # Cells that only this thread uses
    depth: int = 0
    function: object = None  # the device function that the place is in
    may_synchronise: bool = False  # all threads of the block that will reach a barrier are here
    may_break: bool = False
    shared: str = ""  # "write" or "read", between two barriers


class World:
    def __init__(self, rng):
        self.rng, self.numbers = rng, itertools.count()
        (self.style,) = rng.choices(list(_STYLES), list(_STYLES.values()))
        self._choose_launch()
        self.has_barriers, self.has_warps, self.has_atomics, self.has_faults = (
            rng.random() < share for share in (0.35, 0.15, 0.3, 0.15)
        )
        self.has_vectors, self.has_matrices, self.has_records, self.has_views = (
            rng.random() < share for share in (0.3, 0.1, 0.15, 0.3)
        )
        # `has_warps` puts warp operations anywhere, which has a meaning on the CPU and none on a GPU.
        self.has_meetings = not self.has_warps and rng.random() < 0.15  # those that whole warps reach
        self.suits_numba = self.style == "mixed" and rng.random() < 0.045
        if self.suits_numba:
            self.has_barriers = self.has_warps = self.has_meetings = False
            self.has_vectors = self.has_matrices = self.has_records = False
        self.may_bypass = self.has_barriers and rng.random() < 0.35  # some threads may go round the barriers
        if self.style == "idioms":
            self.has_warps = self.has_vectors = self.has_matrices = False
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
        self.arguments = {"n": str(self.count), "delay": "delay"}  # what the host makes, by name
        self.locals = self._name_thread()  # what a function makes at its start, if it uses the name

    def _choose_launch(self):
        """The interpreter's time grows with the threads, so only kernels with little code get many."""
        rng = self.rng
        is_large = rng.random() < {"idioms": 0.85, "mixed": 0.1}.get(self.style, 0)
        self.block = rng.choice(_USUAL_BLOCKS if is_large else _LINES * 2 + _TILES)
        self.block_threads = math.prod(self.block)
        most = rng.choice(
            [130, 200, 260, 400] if is_large else [40, 40, 70, 70, 40 if self.style == "straight" else 140]
        )
        self.grid, self.is_large = (), is_large
        for _ in self.block:
            room = max(most // (self.block_threads * math.prod(self.grid)), 1)
            if is_large:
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
        """Define `x, y, z` and `g` in the grid, `t` in the block, and the block's number `b`."""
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
        return names | {"g": in_grid, "t": in_block, "b": block}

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


def needed(definitions, text):
    """Return the definitions on which some source rests, in their order."""
    words, found = set(re.findall(r"\w+", text)), {}
    for target, value in reversed(definitions.items()):
        if not words.isdisjoint(target.split(", ")):
            found[target] = value
            words.update(re.findall(r"\w+", value))
    return dict(reversed(found.items()))
