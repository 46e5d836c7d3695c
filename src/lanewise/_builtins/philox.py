"""Random numbers from Philox4x32-10, by Salmon, Moraes, Dror and Shaw (2011).

The key is the seed, and the counter is a position and then a stream, each with its low word first. One
position gives four words. Only exactly rounded operations follow, so every device gets the same bits.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import reduce

from lanewise._builtins.numbers.conversions import dtype_argument
from lanewise._builtins.vectors.arithmetic import compare
from lanewise._builtins.vectors.exact import holds
from lanewise._builtins.vectors.operands import at_least_float32
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._ir.terms import Term
from lanewise._language.builder import unfused
from lanewise._language.constants import integer
from lanewise._language.items import Item, Scalar, Tuple, shaped
from lanewise._language.optionals import is_none
from lanewise._types.compounds import MatrixType, QuaternionType, VectorType
from lanewise._types.scalars import ScalarType, float32, integer_type, uint32, uint64
from lanewise.errors import TypingError

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ROUNDS = 10


class _Words:
    """The words from a position on. A call always starts at a new position."""

    def __init__(self, build: Builder, state: Item) -> None:
        self.seed, self.stream, self.position = (Term(build, value) for value in state.leaves())
        self.unused: list[Term] = []

    def next(self, bits: int) -> Term:
        """Return a uint32 or a uint64."""
        if bits == 64:
            return self.next(32).cast(uint64) | self.next(32).cast(uint64) << 32
        if not self.unused:
            self.unused = _block([*_halves(self.position), *_halves(self.stream)], _halves(self.seed))
            self.position += 1
        return self.unused.pop(0)

    def result(self, type: ScalarType | VectorType | MatrixType, numbers: Iterable[Term]) -> Item:
        """Return a value made of the first of these numbers, and the next position."""
        base, count = _parts(type)
        values = tuple(number.cast(base).value for number in itertools.islice(numbers, count))
        value = Scalar(*values) if isinstance(type, ScalarType) else shaped(type, values)
        return Tuple((value, Scalar(self.position.value)))


def _halves(word: Term) -> list[Term]:
    return [word.cast(uint32), (word >> 32).cast(uint32)]


def _block(counter: list[Term], key: list[Term]) -> list[Term]:
    for _ in range(_ROUNDS):
        (low, high), (other_low, other_high) = (
            _halves(word.cast(uint64) * factor)
            for word, factor in zip(counter[::2], _MULTIPLIERS, strict=True)
        )
        counter = [other_high ^ counter[1] ^ key[0], other_low, high ^ counter[3] ^ key[1], low]
        key = [word + step for word, step in zip(key, _KEY_STEPS, strict=True)]
    return counter


def _parts(type: ScalarType | VectorType | MatrixType) -> tuple[ScalarType, int]:
    return (type, 1) if isinstance(type, ScalarType) else (type.base, math.prod(type.shape))


def _wanted(method: str, item: Item, are_floats: bool) -> ScalarType | VectorType | MatrixType:
    type = dtype_argument(item)
    if isinstance(type, ScalarType | VectorType | MatrixType) and not isinstance(type, QuaternionType):
        base, _ = _parts(type)
        if base.is_float if are_floats else base.is_integer:
            return type
    kind = "floats" if are_floats else "integers"
    raise TypingError(f"`{method}` gives a scalar, a vector or a matrix of {kind}, not `{type}`")


def uniform(build: Builder, state: Item, type: Item) -> Item:
    words, wanted = _Words(build, state), _wanted("uniform", type, are_floats=True)
    base, _ = _parts(wanted)
    working, precision = at_least_float32(base), FLOAT_FORMATS[base][0]

    def draw() -> Term:
        top = words.next(working.bitwidth) >> working.bitwidth - precision
        return top.cast(integer_type(working.bitwidth, signed=True)).cast(working) * 2.0**-precision

    with unfused(build):
        return words.result(wanted, (draw() for _ in itertools.count()))


def normal(build: Builder, state: Item, type: Item) -> Item:
    """Box and Muller's method: a radius and a direction give two numbers."""
    words, wanted = _Words(build, state), _wanted("normal", type, are_floats=True)
    base = at_least_float32(_parts(wanted)[0])
    bits = base.bitwidth
    signed = integer_type(bits, signed=True)

    def pair() -> tuple[Term, Term]:
        share = (words.next(bits) >> 1 | 1).cast(signed).cast(base) * 2.0 ** (
            1 - bits
        )  # above 0, and up to 1
        radius, word = abs(2 * _logarithm(share)).apply("sqrt"), words.next(bits)
        # An angle within a quarter of the circle. Two spare bits choose the quarter.
        angle = ((word >> 2).cast(signed) * 2 + 1 - 2 ** (bits - 2)).cast(base) * (math.pi / 2**bits)
        radius = (word & 1).equals(0).choose(radius, -radius)
        count = 5 if base is float32 else 9
        cosine, sine = (
            _series(angle * angle, [(-1) ** k / math.factorial(2 * k + odd) for k in range(count + 1 - odd)])
            for odd in (0, 1)
        )
        x, y, is_swapped = radius * cosine, radius * (sine * angle), (word & 2).equals(0)
        return is_swapped.choose(y, x), is_swapped.choose(x, y)

    with unfused(build):
        return words.result(wanted, (number for _ in itertools.count() for number in pair()))


def _logarithm(x: Term) -> Term:
    """For a positive normal number, as `2**exponent * (1 + s) / (1 - s)`."""
    word, shift = integer_type(x.type.bitwidth, signed=True), FLOAT_FORMATS[x.type][0] - 1
    exponent = x.bitcast(word) - x.like(math.sqrt(0.5)).bitcast(word) >> shift
    near_one = (x.bitcast(word) - (exponent << shift)).bitcast(x.type)
    s, count = (near_one - 1) / (near_one + 1), 5 if x.type is float32 else 11
    return exponent.cast(x.type) * math.log(2) + s * _series(s * s, [2 / (2 * k + 1) for k in range(count)])


def _series(x: Term, coefficients: Sequence[float]) -> Term:
    return reduce(lambda rest, first: rest * x + first, coefficients[-2::-1], x.like(coefficients[-1]))


def integers(build: Builder, state: Item, low: Item, high: Item, type: Item) -> Item:
    """Scale a fraction of 128 bits, so that no number is likelier than another by more than 2**-64."""
    words, wanted = _Words(build, state), _wanted("integers", type, are_floats=False)
    base, _ = _parts(wanted)
    low, high = (integer(0), low) if is_none(high) else (low, high)
    if not (
        isinstance(low, Scalar) and isinstance(high, Scalar) and low.type.is_integer and high.type.is_integer
    ):
        raise TypingError(f"the bounds of `integers` are two integers, not `{low.type}` and `{high.type}`")
    bounds = low.value, " and ", high.value
    build.check(compare("lt", build, low.value, high.value), ValueError, "no integer lies between ", *bounds)
    last = build.op("sub", high.value, 1)
    fits = build.op("and", holds(build, base, low.value), holds(build, base, last))
    build.check(fits, ValueError, f"`{base}` cannot hold every integer between ", *bounds)
    start = Term(build, low.value).cast(uint64)
    span = Term(build, high.value).cast(uint64) - start

    def draw() -> Term:
        carry, top = _high_product(words.next(64), span), words.next(64)
        return start + _high_product(top, span) + (top * span + carry < carry).cast(uint64)

    return words.result(wanted, (draw() for _ in itertools.count()))


def _high_product(left: Term, right: Term) -> Term:
    """Return the upper 64 bits of the product of two uint64."""
    (a, b), (c, d) = ([half.cast(uint64) for half in _halves(word)] for word in (left, right))
    middle = b * c + (a * c >> 32)
    return b * d + (middle >> 32) + (a * d + (middle & 0xFFFFFFFF) >> 32)
