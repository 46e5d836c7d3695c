"""The operators of vectors and matrices. `@` is in `products.py`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from lanewise._builtins.vectors import arithmetic, componentwise, exact
from lanewise._builtins.vectors.arithmetic import primitive
from lanewise._builtins.vectors.componentwise import Componentwise, comparing, declare
from lanewise._builtins.vectors.construction import assemble
from lanewise._builtins.vectors.operands import OPERAND, SHAPED, Operands, Shaped
from lanewise._builtins.vectors.products import matmul
from lanewise._builtins.vectors.quaternion_products import composed
from lanewise._builtins.vectors.reductions import fold
from lanewise._ir.builder import Builder
from lanewise._language.items import Array, Item, Quaternion, Scalar, Tuple, Vector
from lanewise._language.registry import rule
from lanewise._types.scalars import ScalarType
from lanewise.errors import TypingError


class _Product(Componentwise):
    def __call__(self, build: Builder, /, *items: Item) -> Item:
        match items:
            case Quaternion() as q, Quaternion() as r:
                return composed(build, q, r)
        return super().__call__(build, *items)


# By the name that `operator` gives each.
ARITHMETIC = {
    "add": Componentwise("+", 2, componentwise.numbers, primitive("add")),
    "sub": Componentwise("-", 2, componentwise.numbers, primitive("sub")),
    "mul": _Product("*", 2, componentwise.numbers, primitive("mul")),
    "truediv": Componentwise("/", 2, componentwise.quotients, arithmetic.divide),
    "floordiv": Componentwise("//", 2, componentwise.numbers, exact.DIVISIONS["floordiv"]),
    "mod": Componentwise("%", 2, componentwise.numbers, exact.DIVISIONS["mod"]),
    "pow": Componentwise("**", 2, componentwise.numbers, exact.POWER),
    "and_": Componentwise("&", 2, componentwise.bits, primitive("and")),
    "or_": Componentwise("|", 2, componentwise.bits, primitive("or")),
    "xor": Componentwise("^", 2, componentwise.bits, primitive("xor")),
    "lshift": Componentwise("<<", 2, componentwise.integers, exact.SHIFT_LEFT),
    "rshift": Componentwise(">>", 2, componentwise.integers, exact.SHIFT_RIGHT),
    "pos": Componentwise("+", 1, componentwise.numbers, arithmetic.unchanged),
    "neg": Componentwise("-", 1, componentwise.numbers, primitive("neg")),
    "abs": Componentwise("abs", 1, componentwise.numbers, arithmetic.absolute),
    "invert": Componentwise("~", 1, componentwise.bits, primitive("not")),
}
_IN_PLACE = {
    getattr(operator, f"i{name.rstrip('_')}"): function
    for name, function in ARITHMETIC.items()
    if function.arity == 2
}
ORDERINGS = {
    "lt": Componentwise("<", 2, componentwise.comparisons, comparing("lt")),
    "le": Componentwise("<=", 2, componentwise.comparisons, comparing("le")),
    "gt": Componentwise(">", 2, componentwise.comparisons, comparing("lt", swapped=True)),
    "ge": Componentwise(">=", 2, componentwise.comparisons, comparing("le", swapped=True)),
}


def _in_place(
    symbol: str, function: Callable[..., Item], build: Builder, target: Shaped, value: Item
) -> Item:
    result = function(build, target, value)
    if not isinstance(result, SHAPED) or result.type.shape != target.type.shape:
        raise TypingError(
            f"`{symbol}=` gives `{result.type}`, which a `{target.type}` cannot hold",
            hint=f"assign `v {symbol} w` to a new variable",
        )
    if result.type.base.is_float and not target.type.base.is_float:
        raise _loses_fractions(symbol, str(target.type))
    return assemble(build, target.type, result.components)


def keep_fractions(key: object, target: Array, value: Shaped) -> None:
    """Hold rows that an operator such as `operator.iadd` updates to the same rule as vectors."""
    base, symbol = target.type.dtype, _IN_PLACE[key].name
    is_whole = isinstance(base, ScalarType) and not base.is_float
    if is_whole and isinstance(value, Vector) and (value.type.base.is_float or symbol == "/"):
        raise _loses_fractions(symbol, f"{base}x{value.type.length}")


def _loses_fractions(symbol: str, target: str) -> TypingError:
    hint = f"to drop the fractions, write `v = {target}(v {symbol} w)`"
    return TypingError(
        f"`{symbol}=` gives floats, which a `{target}` cannot hold",
        hint=f"write `//=`; or, {hint}" if symbol == "/" else f"{hint}; or start from a float vector",
    )


def _equal(symbol: str, build: Builder, left: Item, right: Item) -> Item:
    operands = Operands(build, symbol, [left, right])
    if isinstance(left, Scalar) or isinstance(right, Scalar):
        test = "np.equal(v, x).all()" if symbol == "==" else "np.not_equal(v, x).any()"
        raise operands.error(
            f"`{symbol}` compares whole values",
            f"write `{test}`, or leave out the method to get a mask",
        )
    same = fold(build, "and", componentwise.comparisons(comparing("eq"), operands))
    return Scalar(same if symbol == "==" else build.op("not", same))


def quotient_and_remainder(build: Builder, left: Item, right: Item) -> Item:
    return Tuple(tuple(ARITHMETIC[name](build, left, right) for name in ("floordiv", "mod")))


@rule(operator.truth, SHAPED)
def _truth(build: Builder, item: Shaped) -> Item:
    hint = "say which components count, with `.any()` or `.all()`; `vec.select(mask, a, b)` chooses for each"
    raise TypingError(f"a `{item.type}` is neither true nor false", hint=hint)


def _declare_operators() -> None:
    for name, function in ARITHMETIC.items():
        declare(getattr(operator, name), function, function.arity)
    for key, function in _IN_PLACE.items():
        rule(key, SHAPED, OPERAND)(partial(_in_place, function.name, function))
    rule(operator.imatmul, SHAPED, OPERAND)(partial(_in_place, "@", matmul))
    for name, function in ORDERINGS.items():
        declare(getattr(operator, name), function, 2)
    for key, symbol in ((operator.eq, "=="), (operator.ne, "!=")):
        rule(key, SHAPED, OPERAND)(partial(_equal, symbol))
        rule(key, (Scalar, Tuple, Array), SHAPED)(partial(_equal, symbol))
    declare(abs, ARITHMETIC["abs"], 1)
    declare(pow, ARITHMETIC["pow"], 2)
    declare(divmod, quotient_and_remainder, 2)


_declare_operators()
