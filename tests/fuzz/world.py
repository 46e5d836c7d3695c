"""What a random kernel works on: its launch, its arrays, and the names in scope at one place in it."""

import math
from dataclasses import dataclass, replace

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
TYPES = ["boolean", *INTEGERS, *FLOATS, *["int32", "int64", "float32"] * 3]
BLOCKS = [
    (1,),
    (3,),
    (7,),
    (16,),
    (32,),
    (33,),
    (48,),
    (64,),
    (70,),
    (4, 4),
    (8, 8),
    (5, 3),
    (16, 2),
    (1, 19),
]
BLOCKS += [(32, 2), (2, 32), (2, 3, 4), (4, 4, 2), (3, 1, 11)]
MOST_THREADS = [40, 40, 70, 70, 140]  # the interpreter's time grows with them
LAYOUTS = ["C"] * 6 + ["F", "spaced", "reversed"] * 2 + ["misaligned"]


@dataclass(frozen=True)
class Bounded:
    """An integer expression whose range is known."""

    text: str
    low: int
    high: int
    is_uniform: bool = False  # within a block


@dataclass(frozen=True)
class Array:
    name: str
    type: str
    shape: tuple
    layout: str = "C"
    own: str = ""  # for an output: the subscript of the thread's elements, with `{}` for a choice of `width`
    width: int = 1
    as_vectors: bool = False  # whether the kernel sees the last axis as the components of its elements


@dataclass(frozen=True)
class Scope:
    variables: tuple = ()  # (name, type)
    vectors: tuple = ()  # (name, base, length)
    counters: tuple = ()  # Bounded
    helpers: tuple = ()  # names
    local: Array | None = None
    depth: int = 0
    result: str | None = None  # the type that a device function returns
    may_synchronise: bool = False  # all threads of the block that will reach a barrier are here
    may_break: bool = False
    shared: str = ""  # "write" or "read", between two barriers


class World:
    def __init__(self, rng):
        self.rng = rng
        self.block = rng.choice(BLOCKS + BLOCKS[:9])
        self.block_threads = math.prod(self.block)
        self.grid, most = (), max(rng.choice(MOST_THREADS), self.block_threads)
        for _ in self.block:
            room = most // (self.block_threads * math.prod(self.grid))
            self.grid += (rng.randint(1, min(room, 40 if self.block_threads < 4 else 4)),)
        self.extents = tuple(map(math.prod, zip(self.grid, self.block, strict=True)))
        self.threads = math.prod(self.extents)
        self.axes = "xyz"[: len(self.block)]
        self.count = rng.randint(self.threads // 2, self.threads)
        self.has_barriers, self.has_warps, self.has_atomics, self.has_vectors, self.has_faults = (
            rng.random() < share for share in (0.35, 0.2, 0.3, 0.35, 0.15)
        )
        # `has_warps` puts warp operations anywhere, which has a meaning on the CPU and none on a GPU.
        self.has_meetings = not self.has_warps and rng.random() < 0.2  # those that whole warps reach
        self.suits_numba = rng.random() < 0.05
        if self.suits_numba:
            self.has_barriers = self.has_warps = self.has_meetings = self.has_vectors = False
        self.floats = FLOATS[2:] if self.suits_numba else FLOATS
        self.prologue = self.name_thread()
        usable = [type for type in TYPES if type in self.floats or type not in FLOATS]
        self.types = rng.sample(usable, 4)  # few, so that they meet
        self.inputs = [self.input(f"a{number}") for number in range(rng.randint(2, 4))]
        self.outputs = [self.output(f"out{number}") for number in range(rng.randint(1, 3))]
        if rng.random() < 0.15:
            self.outputs.append(replace(self.outputs[0], name="twin"))  # the same memory, passed again
        self.tile = Array("tile", rng.choice(self.types), (self.block_threads,))
        self.totals = Array(
            "totals", rng.choice(["int32", "uint32", "int64", "uint64"]), (rng.choice([1, 5, 40]),)
        )
        self.operation = rng.choice(["add", "add", "sub", "min", "max", "and_", "or_", "xor"])

    def input(self, name):
        rng, threads = self.rng, self.threads
        type, width = rng.choice(self.types), rng.choice([2, 3, 4, 4, 8])
        if self.has_vectors and type != "boolean" and rng.random() < 0.4:
            return Array(name, type, (threads + 1, width), as_vectors=True)
        padded = tuple(extent + rng.randint(0, 2) for extent in self.extents)
        shapes = [(threads,), (threads + 5,), (4 * threads + 3,), (rng.randint(1, 40),), (threads, width)]
        return Array(
            name, type, rng.choice([*shapes, (width, threads), padded, padded[::-1]]), rng.choice(LAYOUTS)
        )

    def output(self, name):
        rng, threads = self.rng, self.threads
        type, width, layout = rng.choice(self.types), rng.choice([2, 3, 4, 4, 8]), rng.choice(LAYOUTS)
        stride = rng.choice([factor for factor in (3, 5, 7, 11) if threads % factor])
        slot = rng.choice(
            ["g", "g", "g", f"{threads - 1} - g", f"g - {threads}", f"g * {stride} % {threads}"]
        )
        if self.has_vectors and type != "boolean" and rng.random() < 0.5:
            as_vectors = rng.random() < 0.5
            return Array(
                name,
                type,
                (threads, width),
                "C",
                f"{slot}][{{}}" if as_vectors else f"{slot}, {{}}",
                width,
                as_vectors,
            )
        shape, own, width = rng.choice(
            [
                ((threads,), slot, 1),
                ((threads, width), f"{slot}, {{}}", width),
                ((width, threads), f"{{}}, {slot}", width),
                ((threads * width,), f"{width} * ({slot}) + {{}}", width),
                (self.extents, ", ".join(self.axes), 1),
                (self.extents[::-1], ", ".join(self.axes[::-1]), 1),
            ]
        )
        return Array(name, type, shape, layout, own, width)

    def coordinates(self):
        found = [Bounded("g", 0, self.threads - 1)] * 3 + [Bounded("t", 0, self.block_threads - 1)]
        found.append(Bounded("n", self.count, self.count, True))
        for axis, blocks, threads in zip(self.axes, self.grid, self.block, strict=True):
            found += [Bounded(axis, 0, blocks * threads - 1)] * 2
            found.append(Bounded(f"cuda.threadIdx.{axis}", 0, threads - 1))
            found.append(Bounded(f"cuda.blockIdx.{axis}", 0, blocks - 1, True))
        return found

    def name_thread(self):
        """Return the lines that name the thread: `x, y, z` and `g` in the grid, and `t` in its block."""
        rng, axes = self.rng, self.axes
        lines = [f"{', '.join(axes)} = cuda.grid({len(axes)})"]
        if rng.random() < 0.4:
            lines = [f"{a} = cuda.blockIdx.{a} * cuda.blockDim.{a} + cuda.threadIdx.{a}" for a in axes]
        (first, _), *others = rng.sample(list(zip(axes, self.extents, strict=True)), len(axes))
        in_grid, in_block = first, f"cuda.threadIdx.{axes[-1]}"
        for axis, extent in others:
            in_grid = f"({in_grid}) * {extent} + {axis}"
        for axis in axes[-2::-1]:
            in_block = f"({in_block}) * cuda.blockDim.{axis} + cuda.threadIdx.{axis}"
        return [*lines, f"g = {in_grid}", f"t = {in_block}"]
