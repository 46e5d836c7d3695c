"""Random kernels on floats that are smooth almost everywhere and have no races, for testing gradients."""

import random
from typing import NamedTuple

from fuzz.tree import fixed, node, wrapper

FLOATS = "x", "y", "z"
SIDE = 12  # the length of the arrays that are only read
# Most need no function of the math library, whose code is slow to compile.
_FUNCTIONS = [
    *("abs({})", "math.sqrt(1 + ({}) ** 2)", "vec.fract({})", "(-{})", "(complex({}, 0.5) ** 2).imag") * 6,
    *("math.sin({})", "math.tanh({})", "math.exp(-(({}) ** 2))"),
]
_PAIRS = [
    *("({} + {})", "({} - {})", "({} * {})") * 3,
    "({} / (2 + bounded({})))",
    "min({}, {})",
    "max({}, {})",
    "vec.lerp({}, {}, 0.3)",
]
_LONG_PAIRS = [
    "vec.length(float64x3({}, {}, 1))",
    "vec.normalize(float64x2({}, 3 + {})).x",
    "first_above({}, {})",
    "recurse({}, {}, t % 3)",
]
_HEAD = """
def bounded(u):
    return 3 * u / (1 + u * u)

def first_above(u, v):
    for k in range(cuda.blockDim.y + 1):
        if u > 0.8:
            return u * v
        u = bounded(u + v)
    return v

def recurse(u, v, depth):
    return u if depth == 0 else bounded(recurse(v, u, depth - 1)) * u

def kernel(a, b, own, sums, table, slots, counter, n):
    t = cuda.threadIdx.x + cuda.blockDim.x * cuda.threadIdx.y
    block, size = cuda.blockIdx.x + cuda.gridDim.x * cuda.blockIdx.y, cuda.blockDim.x * cuda.blockDim.y
    i = INDEX
    x, y, z, k, m = a[t % SIDE], b[(t + block) % SIDE], 0.3 + 0.01 * t, t % 5, 0
    p, q = a, b
    local = cuda.local.array(4, float64)
    for j in range(4):
        local[j] = x * j
"""
_SHARED = """
    tile, common = cuda.shared.array(TILE, float64), cuda.shared.array(2, float64)
    mine = cuda.shared.array((2, 40), float64)
    tile[t], mine[0, t], mine[1, t] = x, y, 0.5
    if t == 0:
        common[0], common[1] = 0.25, y
    cuda.syncthreads()
"""


class Program(NamedTuple):
    tree: object
    grid: tuple
    block: tuple
    is_dynamic: bool  # whether its tile is in dynamic shared memory
    aliasing: str
    launches: tuple  # the value of `n` in each


class _Place(NamedTuple):
    depth: int = 0
    is_together: bool = True  # whether all the threads of the block that have not ended come here
    in_loop: bool = False
    may_return: bool = True


def generate(seed):
    """Most kernels are short, since a long one takes ten times as long to try."""
    rng = random.Random(f"gradients {seed}")
    programs = iter(lambda: _Generator(rng).program(), None)
    return next(each for each in programs if seed % 25 == 0 or str(each.tree).count("\n") < 52)


class _Generator:
    def __init__(self, rng):
        self.rng, self.names = rng, 0
        self.cooperates, self.has_warps = rng.random() < 0.35, rng.random() < 0.15
        self.pairs = _PAIRS + [each for each in _LONG_PAIRS if rng.random() < 0.12]

    def program(self):
        rng = self.rng
        block = rng.choice([(7, 1), (32, 1), (18, 2)] if self.has_warps else [(1, 1), (5, 1), (9, 1), (3, 2)])
        grid = rng.choice([(1, 1), (2, 1)] + [(3, 1), (2, 2)] * (not self.has_warps))
        is_flat, is_dynamic = block[1] == grid[1] == 1, rng.random() < 0.2
        head = _HEAD.replace("INDEX", "cuda.grid(1)" if is_flat else "block * size + t").replace(
            "SIDE", str(SIDE)
        )
        head += _SHARED.replace("TILE", "0" if is_dynamic else "64")[1:] * self.cooperates
        body = self.block(_Place(), rng.randint(2, 4))
        tree = node(head + "    {}\n    own[i, 0] += x * y + z + local[k % 4]\n", body)
        aliasing = rng.choice(["none", "none", "none", "same", "shifted", "reversed"])
        return Program(tree, grid, block, is_dynamic, aliasing, rng.choice([(3,), (3,), (3, 2)]))

    def index(self):
        return self.rng.choice(["t", "k", "m", "i", "(t + k)", "(3 * t + 1)", "block", "n", "2", "(k - m)"])

    def number(self, depth=2):
        rng = self.rng
        if depth and (kind := rng.random()) < 0.75:
            if kind < 0.2:
                return node(rng.choice(_FUNCTIONS), self.number(depth - 1), simplest="x")
            parts = self.number(depth - 1), self.number(depth - 1)
            if kind < 0.68:
                return node(rng.choice(self.pairs), *parts, simplest="x")
            return node("({} if {} else {})", parts[0], self.condition(), parts[1], simplest="x")
        leaves = [*FLOATS * 3, "0.7", f"local[{self.index()} % 4]", "own[i, 0]", "own[i, 1]"]
        leaves += [f"{rng.choice('abpq')}[{self.index()} % {SIDE}]"] * 3
        if self.cooperates:
            leaves += [f"tile[{self.index()} % size]"] * 3 + [f"mine[{self.index()} % 2, t]"]
            leaves += [f"table[block, {self.index()} % size]", f"common[{self.index()} % 2]"]
        return node(rng.choice(leaves), simplest="x")

    def bounded(self):
        return node("bounded({})", self.number(self.rng.randint(1, 2)))

    def condition(self):
        rng = self.rng
        if rng.random() < 0.5:
            return node(f"{self.index()} % {rng.randint(2, 4)} == 1")
        return node(f"{{}} > {rng.uniform(-0.6, 0.9):.4f}", self.number(1))

    def block(self, place, length=None):
        return tuple(self.statement(place) for _ in range(length or self.rng.choice([1, 1, 2, 3])))

    def statement(self, place):
        kinds = [self.assignment] * 5 + [self.jump]
        kinds += [self.branch, self.loop] * 2 * (place.depth < 3)
        kinds += [self.exchange] * 3 * (self.cooperates and place.is_together)
        kinds += [self.shuffle] * 3 * (self.has_warps and place.is_together)
        return self.rng.choice(kinds)(place)

    def assignment(self, place):
        rng = self.rng
        templates = [f"{name} = {{}}" for name in FLOATS] * 2 + ["z += 0.3 * {}", "x *= 0.6 * {}"]
        templates += [f"local[{self.index()} % 4] = {{}}", "own[i, 1] = {}", "own[i, 0] *= 0.6 * {}"]
        templates += [f"cuda.atomic.add(sums, {self.index()} % 3, {{}})"] * 2
        templates += ["cuda.atomic.add(slots, cuda.atomic.add(counter, 0, 1) % 7, {})"]
        templates += [f"mine[{self.index()} % 2, t] = {{}}"] * self.cooperates
        if rng.random() < 0.15:
            return node(
                rng.choice(["p, q = q, p", "k = (2 * k + 1) % 7", "m += 1", "k = int(abs(y) * 3 + 0.123)"])
            )
        return node(rng.choice(templates), self.bounded())

    def jump(self, place):
        ways = ["return"] * place.may_return + ["break", "continue"] * 2 * place.in_loop
        if not ways:
            return self.assignment(place)
        before = self.block(place._replace(depth=3, is_together=False, in_loop=False, may_return=False), 1)
        return node(f"if {{}}:\n    {{}}\n    {self.rng.choice(ways)}", self.condition(), before)

    def _together(self, place):
        return place.is_together and (self.cooperates or self.has_warps) and self.rng.random() < 0.6

    def branch(self, place):
        inner = place._replace(depth=place.depth + 1, is_together=self._together(place))
        agreed = node(self.rng.choice(["block % 2 == 0", "n > 2", f"a[block % {SIDE}] > 0.1"]))
        condition = agreed if inner.is_together else self.condition()
        return wrapper("if {}:\n    {}\nelse:\n    {}", condition, self.block(inner), self.block(inner))

    def loop(self, place):
        rng, self.names = self.rng, self.names + 1
        name, together = f"j{self.names}", self._together(place)
        inner = _Place(place.depth + 1, together, not together, place.may_return)
        lengths = ["2", "n", "block + 1", "n, 0, -2", f"int(abs(a[block % {SIDE}]) * 2 + 1.3)"]
        lengths += ["t % 4", "k % 3", "t % 3, 7, 3", "int(abs(x) * 2 + 0.321) % 4"] * (not together)
        body = (node(f"m = {name}"), *self.block(inner))
        if together and self.cooperates and rng.random() < 0.3:
            head = f"{name} = 0\nwhile cuda.syncthreads_or({name} < t % 3):\n    {name} += 1\n    {{}}"
        elif not together and rng.random() < 0.3:
            head = f"{name} = 1\nwhile {name} < 9 and x < 0.9:\n    {name} *= 2\n    {{}}"
        else:
            head = f"for {name} in range({rng.choice(lengths)}):\n    {{}}"
        return node(head, body)

    def exchange(self, place):
        agreed = node(f"bounded(a[block % {SIDE}] * common[0] + b[n])")
        store, value = self.rng.choice(
            [
                ("tile[t] = w", None),
                ("tile[size - 1 - t] = w", None),
                ("tile[(t + 1) % size] *= 0.5 * w", None),
                ("table[block, (t + 2) % size] = w", None),
                (f"cuda.atomic.add(common, {self.index()} % 2, w / size)", None),
                (f"cuda.atomic.add(table, (block, {self.index()} % size), w / size)", None),
                ("common[1] = w", agreed),
                ("table[block, 0] = w", agreed),
            ]
        )
        return fixed(
            node("w = {}", value or self.bounded()), node(f"cuda.syncthreads()\n{store}\ncuda.syncthreads()")
        )

    def shuffle(self, place):
        rng, (target, source) = self.rng, self.rng.sample(FLOATS, 2)
        distance = rng.choice(["1", "5", "n", "t % 3"])
        name, lane = rng.choice(
            [("_up", "cuda.laneid - d"), ("_down", "cuda.laneid + d"), ("_xor", "cuda.laneid ^ d"), ("", "d")]
        )
        # A lane that takes no part has no value, so what comes from there is not used.
        return node(
            f"c, d = {{}}, {distance}\nmask = cuda.ballot_sync(0xFFFFFFFF, c)\nif c:\n"
            f"    w = cuda.shfl{name}_sync(mask, {source}, d)\n"
            f"    if 0 <= {lane} < 32 and mask >> ({lane}) & 1:\n        {target} = bounded({target} + w)",
            self.condition() if rng.random() < 0.5 else node("True"),
        )
