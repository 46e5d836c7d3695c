"""Random classes with random special methods: kernels must call the one that Python calls."""

import enum
import operator
import random
from collections import namedtuple

import pytest
from language_support import evaluate

from lanewise.errors import TypingError

FAMILIES = [
    ([operator.add, operator.iadd], ["add", "radd", "iadd"]),
    ([operator.mul, operator.imul], ["mul", "rmul", "imul"]),
    ([operator.sub], ["sub", "rsub"]),
    ([operator.or_, operator.ior], ["or", "ror", "ior"]),
    ([operator.lt, operator.gt], ["lt", "gt"]),
    ([operator.eq, operator.ne], ["eq", "ne"]),
]


def answering(mark):
    return lambda self, other: mark


def declining(self, other):
    return NotImplemented


def methods(rng, names):
    chosen = [name for name in names if rng.random() < 0.45]
    return {
        f"__{n}__": declining if rng.random() < 0.3 else answering(rng.randrange(100, 999)) for n in chosen
    }


def operand(rng, names, relative=None):
    """Return a plain value or an instance of a new class, which may derive from that of `relative`."""
    if relative is not None and type(relative) is not bool and not isinstance(relative, enum.Enum):
        cls = (
            type(relative) if rng.random() < 0.3 else type("Derived", (type(relative),), methods(rng, names))
        )
    elif rng.random() < 0.3:
        return rng.choice([2, 2.5, True, (3, 4)])
    elif rng.random() < 0.25:
        mixin = type("Methods", (), methods(rng, names))
        base = rng.choice([enum.Enum, enum.IntEnum])
        return base("Member", {"two": 2}, type=mixin).two
    else:
        base = rng.choice([int, float, tuple, namedtuple("Pair", "a b"), object])
        cls = type("Own", (base,), methods(rng, names))
    if issubclass(cls, tuple):
        return tuple.__new__(cls, (3, rng.choice([4, 5])))
    return cls(rng.choice([2, 3])) if issubclass(cls, int | float) else cls()


def summary(result):
    if isinstance(result, tuple):
        total = 0
        for item in result:
            total = total * 7 + item
        return total
    return float(result)


def check(seed):
    rng = random.Random(seed)
    functions, names = rng.choice(FAMILIES)
    function, left = rng.choice(functions), operand(rng, names)
    right = operand(rng, names, left if rng.random() < 0.4 else None)
    if function is operator.imul and not isinstance(left, tuple) and isinstance(right, tuple):
        function = (
            operator.mul
        )  # by an accident of CPython, a subclass of `int` cannot repeat a tuple in place

    def case():
        return summary(function(left, right))

    try:
        expected = case()
    except TypeError:
        expected = "refused"
    try:
        assert evaluate(case) == expected
    except TypingError:
        # Kernels do not compare a tuple with a number, repeat it by a bool, or know the identity of a value.
        mixed = isinstance(left, tuple) != isinstance(right, tuple)
        may_refuse = (
            (mixed or type(left) is type(right))
            if "eq" in names
            else mixed and bool in (type(left), type(right))
        )
        assert expected == "refused" or may_refuse


@pytest.mark.parametrize("seed", range(60))
def test_the_method_that_python_calls_is_called(seed):
    check(seed)
