"""Random expressions, each with exactly one right answer."""

import math
from functools import partial

from fuzz.memory import table
from fuzz.tree import node
from fuzz.world import FLOATS, INTEGERS, Bounded

_integer = partial(node, simplest="1")
_float = partial(node, simplest="1.0")
_condition = partial(node, simplest="(n > 0)")

_SMALL = [0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 16, 31, 32, -1, -2, -5]
_LARGE = [
    63,
    64,
    127,
    128,
    255,
    256,
    65535,
    2**24 + 1,
    2**26,
    2**31 - 1,
    2**31,
    -(2**31),
    2**32,
    2**62,
    2**63 - 1,
]
_FRACTIONS = [0.0, -0.0, 0.5, 1.0, -1.5, 2.0, 0.1, 3.0, 1e-3, 1e10, 255.5]
_PRODUCTS = ["({} * {} + {})", "({} * {} - {})", "({} + {} * {})", "({} - {} * {})", "(-({} * {}) + {})"]
_CHOICES = ["(False if {} else {})", "({} if {} else True)", "({} != {})"]
_COMPARISONS = ["<", "<", "<=", ">", ">=", "==", "!="]
_FACTS = ["cuda.laneid", "cuda.gridDim.x", "cuda.blockDim.y"]
_LIBRARY = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan sinh cosh tanh asinh erf erfc"
_LIBRARY_OF_TWO = ["pow", "hypot", "atan2", "fmod"]


class Expressions:
    def __init__(self, world):
        self.world, self.rng = world, world.rng
        self.tile = table("tile", self.rng.choice(world.types), (world.block_threads,))  # in shared memory
        self.exchanges_left = self.rng.choice(
            [1, 2, 2, 3, 4]
        )  # warp operations and waits; each adds much code

    def pick(self, *choices):
        """Call one of the functions in (weight, function) pairs. A weight may be zero or false."""
        weights, functions = zip(*choices, strict=True)
        return self.rng.choices(functions, weights)[0]()

    def typed(self, scope, type, depth):
        if type == "boolean":
            return self.condition(scope, depth)
        usual, other = (self.float, self.integer) if type in FLOATS else (self.integer, self.float)
        source = self.rng.choices([usual, other, self.condition], [12, 2, 1])[0]
        return node(f"{type}({{}})", source(scope, depth), simplest=f"{type}(1)")

    def bounded(self, scope, uniform=False):
        """Return an affine expression in the thread's coordinates and the loop counters."""
        rng = self.rng
        terms = [
            term
            for term in (*self.world.coordinates(), *scope.counters * 4)
            if term.is_uniform or not uniform
        ]
        term = rng.choice(terms)
        text, low, high = term.text, term.low, term.high
        if (factor := rng.choice([1, 1, 1, 1, 1, 2, 3, 4, -1])) != 1:
            text, (low, high) = f"{factor} * {text}", sorted((low * factor, high * factor))
        if rng.random() < 0.2:
            term = rng.choice(terms)
            text, low, high = f"{text} + {term.text}", low + term.low, high + term.high
        if offset := rng.choice([0, 0, 0, 1, 2, -1, -3, -high]):
            text, low, high = f"{text} + {offset}", low + offset, high + offset
        if rng.random() < 0.12:
            divisor = rng.choice([2, 3, 4, 32])
            text, low, high = f"({text}) // {divisor}", low // divisor, high // divisor
        return Bounded(f"({text})", low, high)

    def index(self, scope, extent, depth, may_be_negative=True):
        rng, index = self.rng, partial(node, simplest="0")
        least = -extent if may_be_negative else 0
        if extent <= 8 and rng.random() < 0.6:
            return index(str(rng.randrange(least, extent)))
        for _ in range(3):
            affine = self.bounded(scope)
            is_inside = least <= affine.low and affine.high < extent
            if is_inside or (self.world.has_faults and may_be_negative and rng.random() < 0.1):
                if rng.random() < 0.8:
                    return index(affine.text)
                break
        inner = _integer(affine.text) if rng.random() < 0.6 else self.integer(scope, depth - 1)
        forms = [f"int64({{}}) % {extent}", f"min(max(int64({{}}), 0), {extent - 1})"]
        forms += [f"uint32({{}}) % uint32({extent})", f"int32({{}}) & {(1 << extent.bit_length() - 1) - 1}"]
        if may_be_negative:
            forms += [f"int64({{}}) % {-extent}", f"max(min(int64({{}}), {extent - 1}), {-extent})"]
        return index(f"({rng.choice(forms)})", inner)

    def element(self, scope, cells, depth):
        if cells.array and len(cells.shape) == 1 and cells.width > 2 and self.rng.random() < 0.1:
            view = f"{cells.array}[{self.rng.choice(['1:', '::-1', ':-1'])}]"
            return node(f"{view}[{{}}]", self.index(scope, cells.width - 1, depth))
        indices = (self.index(scope, n, depth, axis < cells.axes) for axis, n in enumerate(cells.shape))
        return node(cells.text, *indices)

    def stored(self, scope, types, depth):
        """Return a variable, component or element that has one of the types, or None."""
        memory = [*scope.inputs * 2, *scope.own, *[self.tile] * 6 * (scope.shared == "read")]
        choices = [partial(node, name) for name, type in scope.variables * 2 if type in types]
        choices += [
            partial(node, f"{name}[{self.rng.randrange(length)}]")
            for name, base, length in scope.vectors
            if base in types
        ]
        if depth >= 0:
            choices += [partial(self.element, scope, cells, depth) for cells in memory if cells.type in types]
        return self.rng.choice(choices)() if choices else None

    def integer(self, scope, depth):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.15:
            if rng.random() < 0.55 and (stored := self.stored(scope, INTEGERS, depth)):
                return _integer("{}", stored)
            return _integer(self.bounded(scope).text if rng.random() < 0.7 else f"int64{self.literal()}")
        inner = partial(self.integer, scope, depth - 1)
        type = rng.choice(INTEGERS)
        same = partial(self.typed, scope, type, depth - 1)
        operator = rng.choice(["+", "+", "-", "-", "*", "*", "&", "|", "^", "//", "%", "<<", ">>"])
        # On a CPU, Numba leaves longer shifts undefined, and takes integer powers through float64.
        is_rich = not self.world.suits_numba
        unary = ["(-{})", "(~{})", "abs({})", *["({} ** 2)"] * is_rich]
        right = "({} & 63)" if self.world.suits_numba and operator in ("<<", ">>") else "{}"
        return self.pick(
            (8, lambda: _integer(f"({{}} {operator} {right})", inner(), inner())),
            (8, lambda: _integer(f"({{}} {operator} {right.format(self.literal())})", inner())),
            (4, lambda: _integer("{}", same())),
            (2, lambda: _integer(rng.choice(unary), inner())),
            (2, lambda: _integer(rng.choice(["min({}, {})", "max({}, {})"]), same(), same())),
            (2, lambda: _integer("({} if {} else {})", same(), self.condition(scope, depth - 1), same())),
            (
                is_rich,
                lambda: _integer(
                    f"cuda.{rng.choice(['popc', 'clz', 'ffs', 'brev'])}({{}})",
                    self.typed(scope, rng.choice(["uint32", "uint64"]), depth - 1),
                ),
            ),
            (0.5, lambda: _integer("round({})", self.typed(scope, rng.choice(FLOATS[2:]), depth - 1))),
            (0.5, lambda: _integer("(3, -1, 40, 7)[{}]", self.index(scope, 4, depth - 1))),
            (0.5, lambda: _integer(rng.choice([*_FACTS, f"len({scope.inputs[0].array})"]))),
            (0.7 * is_rich, lambda: self.library_call(scope, depth)),
            (0.4 * is_rich, lambda: self.bits(scope, depth)),
            (12 * (bool(scope.rounds) and self.exchanges_left > 0), lambda: self.round(scope, depth - 1)),
        )

    def library_call(self, scope, depth):
        """Devices differ in the last bits of these, so round the result at points that none comes near."""
        rng, type = self.rng, self.rng.choice(FLOATS[2:])
        while True:
            name = rng.choice(_LIBRARY.split() + _LIBRARY_OF_TWO)
            step = rng.choice([1 / 8, 2**40]) if name in ("sin", "cos") else 1 / 8
            rest, shift = [1.5] * (name in _LIBRARY_OF_TWO), rng.randrange(100) / 100
            if all(
                0.01 < (64 * getattr(math, name)(k * step, *rest) + shift) % 1 < 0.99 for k in range(1, 8)
            ):
                break
        arguments = [f"{type}(((int64({{}}) & 7) or 3) * {step})", *(f"{type}({each})" for each in rest)]
        call = f"int64(math.floor(64 * math.{name}({', '.join(arguments)}) + {shift}))"
        return _integer(call, self.integer(scope, depth - 1))

    def bits(self, scope, depth):
        size = self.rng.choice([32, 64])
        value = self.typed(scope, f"float{size}", depth - 1)
        return _integer(f"number({{}}).view({self.rng.choice(['int', 'uint'])}{size})", value)

    def literal(self):
        return f"({self.rng.choice(_SMALL if self.rng.random() < 0.8 else _LARGE)})"

    def round(self, scope, depth):
        self.exchanges_left -= 1
        distance = self.index(scope, self.rng.choice([4, 32]), depth, may_be_negative=False)
        return _integer(scope.rounds.call, self.integer(scope, depth), distance)

    def float(self, scope, depth):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.15:
            if rng.random() < 0.8 and (stored := self.stored(scope, FLOATS, depth)):
                return _float("{}", stored)
            source = rng.choice([rng.choice(_FRACTIONS), self.bounded(scope).text])
            return _float(f"{rng.choice(self.world.floats)}({source})")
        inner = partial(self.float, scope, depth - 1)
        same = partial(self.typed, scope, rng.choice(self.world.floats + FLOATS[2:]), depth - 1)
        wide = partial(self.typed, scope, rng.choice(FLOATS[2:]), depth - 1)
        unary = ["(-{})", "abs({})", "math.sqrt({})", "math.floor({})", "math.ceil({})", "math.trunc({})"]
        return self.pick(
            (8, lambda: _float(f"({{}} {rng.choice('++--**/')} {{}})", same(), same())),
            (3, lambda: _float(f"({{}} {rng.choice('+-*/')} {rng.choice(_FRACTIONS)})", inner())),
            (1, lambda: _float(f"({{}} {rng.choice(['//', '%'])} {{}})", wide(), wide())),
            (1 + 6 * self.world.fma, lambda: _float(rng.choice(_PRODUCTS), same(), same(), same())),
            (3, lambda: _float(rng.choice(unary), wide())),
            (1, lambda: _float(rng.choice(unary[:2]), same())),
            (
                0.5 * (not self.world.suits_numba),
                lambda: _float("math.copysign({}, number({}))", same(), same()),
            ),
            # Adding zero hides which of two zeros won, which is left open.
            (2, lambda: _float(f"({rng.choice(['min', 'max'])}({{}}, {{}}) + float32(0))", wide(), wide())),
            (2, lambda: _float("({} if {} else {})", same(), self.condition(scope, depth - 1), same())),
            (not self.world.suits_numba, lambda: _float("cuda.fma({}, {}, {})", same(), same(), same())),
        )

    def condition(self, scope, depth):
        rng = self.rng
        comparison = rng.choice(_COMPARISONS)
        inner = partial(self.condition, scope, depth - 1)
        integer, real = partial(self.integer, scope, depth - 1), partial(self.float, scope, depth - 1)
        is_deep = depth > 0
        return self.pick(
            (4, lambda: self.threshold(scope)),
            (1, lambda: _condition(f"({self.bounded(scope).text} {comparison} {self.bounded(scope).text})")),
            (1, lambda: self.interval(scope)),
            (1, lambda: _condition("{}", self.stored(scope, ["boolean"], depth) or self.threshold(scope))),
            (
                2,
                lambda: _condition(
                    f"({{}} % {rng.choice([2, 3, 5])} {rng.choice(['==', '!='])} 0)", integer()
                ),
            ),
            (2 * is_deep, lambda: _condition(f"({{}} {comparison} {{}})", integer(), integer())),
            (2 * is_deep, lambda: _condition(f"({{}} {comparison} {{}})", real(), real())),
            (
                3 * is_deep,
                lambda: _condition(
                    f"({{}} {rng.choice(['and', 'or', '&', '|', '^'])} {{}})", inner(), inner()
                ),
            ),
            (0.5 * is_deep, lambda: _condition("(not {})", inner())),
            (0.5 * is_deep, lambda: _condition(rng.choice(_CHOICES), inner(), inner())),
            (
                0.5 * is_deep,
                lambda: _condition(
                    rng.choice(["math.isnan({})", "math.isinf({})", "bool({})"]),
                    self.typed(scope, "float32", depth - 1),
                ),
            ),
        )

    def threshold(self, scope, uniform=False):
        """Return a comparison that some threads, blocks or trips pass."""
        term = self.bounded(scope, uniform)
        return _condition(
            f"({term.text} {self.rng.choice(_COMPARISONS)} {self.rng.randint(term.low, term.high)})"
        )

    def interval(self, scope):
        term, rng = self.bounded(scope), self.rng
        low, high = sorted(rng.randint(term.low - 1, term.high + 1) for _ in range(2))
        high = rng.choice([high, "n", "n - 1"])
        return _condition(f"({low} {rng.choice(['<', '<='])} {term.text} {rng.choice(['<', '<='])} {high})")

    def vector(self, scope, base, length, depth):
        rng, name = self.rng, f"cuda.vector_type({base}, {length})"
        kind = partial(node, simplest=f"{name}.splat(1)")
        inner = partial(self.vector, scope, base, length, depth - 1)
        scalar = partial(self.typed, scope, base, depth - 1)
        alike = [variable for variable, _, other in scope.vectors if other == length]
        rows = [cells for cells in scope.inputs if cells.array and cells.shape[1:] == (length,)]
        operator = rng.choice(
            ["+", "-", "*", "/"] if base in FLOATS else ["+", "-", "*", "//", "%", "&", "^", ">>"]
        )
        swizzle = "".join(rng.choices("xyzw"[:length], k=length))
        is_deep = depth > 0

        mine = [cells.whole for cells in scope.own if cells.whole and cells.width == length]

        def row(cells):
            return kind(f"{name}({cells.array}[{{}}])", self.index(scope, cells.shape[0], depth))

        return self.pick(
            (4 * bool(alike), lambda: kind(f"{name}({rng.choice(alike)})")),
            (5 * bool(rows), lambda: row(rng.choice(rows))),
            (2 * bool(mine), lambda: kind(f"{name}({rng.choice(mine)})")),
            (1, lambda: kind(f"{name}.splat({{}})", scalar())),
            (
                length <= 4,
                lambda: kind(f"{name}({', '.join(['{}'] * length)})", *(scalar() for _ in range(length))),
            ),
            (5 * is_deep, lambda: kind(f"({{}} {operator} {{}})", inner(), rng.choice([inner, scalar])())),
            (2 * is_deep * (length <= 4), lambda: kind(f"{{}}.{swizzle}", inner())),
            (is_deep, lambda: kind("vec.select({} < {}, {}, {})", inner(), inner(), inner(), inner())),
        )
