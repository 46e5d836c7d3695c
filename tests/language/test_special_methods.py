"""The methods of the user's classes give Python's answer in a kernel, or the kernel is refused."""

import dataclasses
import enum
import functools
import math
import operator
from collections import namedtuple
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pytest
from language_support import each, evaluate, explanation

from lanewise import cuda, float32
from lanewise.cuda import float32x2
from lanewise.errors import TypingError


def agree(function, *arguments, **options):
    """Check a function that returns a tuple, with its arguments passed and then captured."""
    expected = list(function(*arguments))
    assert evaluate(function, *arguments, count=len(expected), **options) == expected
    assert evaluate(lambda: function(*arguments), count=len(expected), **options) == expected


def refused(words, function, *arguments):
    with pytest.raises(TypingError) as caught:
        evaluate(function, *arguments)
    assert words in explanation(caught.value)
    assert caught.value.span is not None


class Dual(NamedTuple):
    value: float
    slope: float

    def __add__(self, other):
        if isinstance(other, int | float):
            return Dual(self.value + other, self.slope)
        if not isinstance(other, Dual):
            return NotImplemented
        return Dual(self.value + other.value, self.slope + other.slope)

    __radd__ = __add__

    def __mul__(self, factor):
        return Dual(self.value * factor, self.slope * factor)

    def __rmul__(self, factor):
        return Dual(self.value * factor, -1.0)

    def __isub__(self, other):
        return Dual(self.value - other, 9.0)

    def __neg__(self):
        return Dual(-self.value, -self.slope)

    def __abs__(self):
        return self.value * 100

    def __pow__(self, count):
        return self.value**count

    def __divmod__(self, other):
        return other, self.value

    def __lt__(self, other):
        return self.slope < other.slope

    def __eq__(self, other):
        return self.value == other.value

    def __bool__(self):
        return self.value > 2

    def __round__(self, digits=7):
        return self.value + digits

    def __float__(self):
        return self.value + 0.5

    def __floor__(self):
        return 41

    def __call__(self, x, by=1):
        return self.value + x * self.slope * by


def test_operators_of_a_named_tuple():
    def cases(a, b):
        c = a
        c -= 1
        for _ in range(int(b.value)):
            c += b
        results = (a + b)[0], (a * 3)[0], (3 * a)[1], (2 + a)[0], c.slope, (-a).slope, abs(a), a**2, pow(b, 2)
        return *results, divmod(a, 4)[0], a < b, a > b, operator.mul(a, 2).value, (float32x2(1, 2) + a)[1]

    agree(cases, Dual(1.0, 20.0), Dual(3.0, 4.0))
    refused("cannot apply `+`", lambda a: a + (1, 2), Dual(1.0, 2.0))  # noqa: RUF005


def test_truth_conversions_and_calls():
    def cases(a, b):
        maybe = b if a.slope > 0 else None
        truths = bool(a), not b, 1 if a else 2, (a or b).slope, (b and a).slope, 1 if maybe else 0
        numbers = round(a), round(a, 2), float(a), math.floor(a), math.sqrt(b), math.ceil(a)
        return *truths, *numbers, a(2), a(2, by=3), functools_bound(4)

    functools_bound = functools.partial(Dual(1.0, 2.0), by=5)
    agree(cases, Dual(1.0, 20.0), Dual(3.5, 4.0))


def test_builtins_over_tuples_ask_the_items():
    def cases(a, b, c):
        searches = a in (b, c), a not in [b], (a, 1) == (c, 1), (a, 1) != (c, 1), (a, 5) < (c, 6), (a,) < (b,)
        folds = min(a, b).value, max((b, a)).value, sum((a, b)).slope, sum((a,), start=b).value
        return *searches, *folds, any((a, c)), all((b, b)), math.prod((a, 2)).slope, a != c

    agree(cases, Dual(1.0, 20.0), Dual(3.0, 4.0), Dual(1.0, 2.0))


def test_a_comparison_stops_at_the_first_difference():
    class Counted(NamedTuple):
        calls: np.ndarray
        key: int

        def __eq__(self, other):
            self.calls[0] += 1
            return self.key == other.key

    def cases(calls, x):
        a, b, c = Counted(calls, x), Counted(calls, 1), Counted(calls, x)
        return (a, a) == (b, c), a in (c, b, b), (a, a) == (c,), calls[0]

    assert evaluate(cases, np.zeros(1), 2, count=4) == list(cases(np.zeros(1), 2))


def test_total_ordering_and_weak_literals():
    @functools.total_ordering
    class Version(namedtuple("Version", "major minor")):
        def __lt__(self, other):
            return self.minor < other.minor

    agree(lambda a, b: (a < b, a > b, a <= b, min(a, b).major), Version(1, 9), Version(2, 3))
    doubled = lambda x: isinstance(sum((Dual(x, x) * 0.5, 1.0)).value, float32)  # noqa: E731
    assert evaluate(doubled, np.float32(1), weak_literals=True)


class Ring(tuple):
    """It has no fields, and every way of reading it differs from a tuple's."""

    START = 1

    def __new__(cls, *items):
        return super().__new__(cls, (*items, 0))

    def __len__(self):
        return tuple.__len__(self) - 1

    def __getitem__(self, index):
        return super().__getitem__((index + self.START) % len(self))

    def __iter__(self):
        return iter((self[0], self[1]))

    def __contains__(self, x):
        return x % 2

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return len(name)

    @classmethod
    def of(cls, x):
        return cls(x, x + 1)

    @staticmethod
    def twice(x):
        return 2 * x


def test_a_tuple_subclass_is_read_through_its_methods():
    def cases(ring, i):
        first, second = ring
        total = 0
        for at, item in enumerate(ring):
            total += item * 10**at
        reads = (
            len(ring),
            ring[i],
            first,
            second,
            total,
            3 in ring,
            4 in ring,
            max(ring),
            max(*ring),
            sum(ring),
        )
        made = Ring(i, 8)[0], ring.of(i)[1], ring.twice(i), ring.abc, bool(Ring())
        return *reads, *made, isinstance(ring, Ring), type(ring) is Ring, ring == (5, 6, 7, 0)

    agree(cases, Ring(5, 6, 7), 4)
    refused("`__len__`", lambda ring: sum(reversed(ring)), Ring(5, 6))
    refused("`__iter__`", lambda ring: ring, Ring(5))


def test_new_init_and_overridden_members_of_a_named_tuple():
    class Interval(namedtuple("Interval", "low high")):
        __slots__ = ()

        def __new__(cls, a, b=0):
            return super().__new__(cls, min(a, b), high=max(a, b))

        def __init__(self, a, b=0):
            assert a != b, "empty"

        @property
        def high(self):
            return super().high + 100

        def _replace(self, low):
            return super()._replace(low=low * 2)

    def cases(x):
        made = Interval(x, 1)
        return (
            made.low,
            made.high,
            made[1],
            Interval(-x).low,
            made._replace(low=4).low,
            Interval._make((x, 1)).low,
        )

    agree(cases, 5)
    with pytest.raises(AssertionError, match="empty"):
        evaluate(lambda x: Interval(x).low, 0)


def test_an_attribute_of_an_instance_never_gives_way_to_that_of_its_class():
    class Tagged(namedtuple("Tagged", "x")):
        scale = 1

    tagged = Tagged(2)
    assert evaluate(lambda t: t.x * t.scale, tagged) == 2
    tagged.scale = 5
    assert evaluate(lambda t: t.x + t[0] + len(t), tagged) == 5
    refused("stored on this instance", lambda t: t.scale, tagged)
    refused("stored on this instance", lambda: tagged.scale)


class Mod7(int):
    def __new__(cls, value):
        return super().__new__(cls, value % 7)

    def __add__(self, other):
        return Mod7(int(self) + int(other))

    __radd__ = __add__

    def __neg__(self):
        return Mod7(super().__neg__())

    def __eq__(self, other):
        return int.__sub__(self, other) % 7 == 0

    __hash__ = int.__hash__


class Degrees(float):
    def __sub__(self, other):
        return Degrees(super().__sub__(other) % 360)

    def __float__(self):
        return self * math.pi / 180


class Mirror(complex):
    def __abs__(self):
        return self.real


class Halving(np.float32):
    def __mul__(self, other):
        return self + other


def test_subclasses_of_numbers():
    def cases(m, d, z, h):
        total = Mod7(0)
        for k in range(m):
            total += k
        ints = (
            m + 5,
            5 + m,
            0.5 + m,
            m * 3,
            -m,
            m == 12,
            total,
            (1, 2, 3, 4, 5, 6)[m],
            sum((m, m)),
            (m, 1)[0] + 4,
        )
        kinds = isinstance(m, Mod7), isinstance(m, int), isinstance(m * 1, Mod7), isinstance(d, float)
        return *ints, *kinds, (d - 20.0) + 0, 20.0 - d, float(d), abs(z), z.imag, h * 3, Halving(1) * 3

    agree(cases, Mod7(12), Degrees(10.0), Mirror(3, 4), Halving(2))
    refused("`__float__`", lambda d: d, Degrees(10.0))
    refused("one path gives", lambda m, x: (m if x else x) + 6, Mod7(1), 2)


def test_a_subclass_that_changes_nothing_is_a_run_time_value_like_any_other():
    class Metres(float):
        pass

    @cuda.jit
    def kernel(x, out):
        for _ in range(len(out)):
            x = x * 2
        out[0] = x

    for x in (1.0, 2.0):
        kernel[1, 1](Metres(x), out := np.zeros(3))
        assert out[0] == 8 * x
    assert len(kernel.signatures) == 1


class Folded(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    __hash__ = str.__hash__

    def __len__(self):
        return super().__len__() + 10

    def __mul__(self, x):
        return x + 1


def test_a_subclass_of_str():
    agree(
        lambda s, x: (s == "ABC", s == "Abc", s != "ABC", s in ("x", "ABC"), len(s), s * x), Folded("abc"), 2
    )


class Suit(enum.Enum):
    clubs, hearts = (1, 2.5), (2, 4.0)

    def __init__(self, rank, weight):
        self.rank, self.weight = rank, weight

    def __lt__(self, other):
        return self.rank > other.rank

    def __bool__(self):
        return self is Suit.hearts

    def __index__(self):
        return self.rank

    @property
    def double(self):
        return self.weight * 2

    def scaled(self, x):
        return self.weight * x


class Turn(enum.IntEnum):
    north, east = 0, 1

    def __add__(self, count):
        return Turn((self.value + count) % 2)

    @classmethod
    def _missing_(cls, value):
        return cls.north


class Step(enum.IntEnum):
    low, high = 0, 1

    def __add__(self, count):
        return Step((self.value + count) % 2)


def test_enums_with_methods():
    def cases(x):
        suit, step = Suit.clubs if x else Suit.hearts, Step(x)
        compared = (
            suit < Suit.hearts,
            bool(suit),
            max(suit, Suit.hearts).rank,
            (5, 6, 7)[suit],
            len(range(suit)),
        )
        stepped = step + 1, 1 + step, (step, 0)[0] + 1, max(step, Step.low) + 1, isinstance(step, int)
        return *compared, suit.weight, suit.double, suit.scaled(2), Suit.clubs.double, *stepped, Turn(7)

    assert each(cases, [0, 1], count=15).tolist() == [list(cases(x)) for x in (0, 1)]
    refused("`_missing_`", lambda x: Turn(x), 7)


def test_enums_that_are_strings_or_floats():
    mode = enum.StrEnum("Mode", {"none": "", "fast": "fast"})
    rate = enum.Enum("Rate", {"zero": 0.0, "half": 0.5}, type=float)

    def cases(m, r):
        texts = m == "fast", m in ("a", "fast"), bool(mode.none), len(m), m.startswith("f"), m is mode("fast")
        return *texts, r == 0.5, r * 4, bool(rate.zero), m is mode.none

    agree(cases, mode.fast, rate.half)


def test_the_name_of_a_member_that_is_a_vector():
    axis = enum.Enum("Axis", {"x": float32x2(1, 0), "y": float32x2(0, 1)})
    agree(lambda a: (a.name == "y", a.value.y, a == axis.x), axis.y)


def test_an_enum_whose_members_differ_from_their_values():
    class Code(int, enum.Enum):
        def __new__(cls, value):
            member = int.__new__(cls, value * 10)
            member._value_ = value
            return member

        one = 1

    agree(lambda c: (c.value, c == Code.one), Code.one)
    refused("differ from their `.value`", lambda c: c == 10, Code.one)
    refused("cannot apply `+`", lambda c: c + 1, Code.one)


@pytest.mark.parametrize("base", [enum.Flag, enum.IntFlag])
def test_flags(base):
    flags = base("Flags", {"read": 1, "write": 2, "run": 8})

    def cases(x):
        given = flags(x)
        more = given
        more |= flags.write
        values = (~given).value, more.value, (given ^ flags.read).value, (~flags.read).value
        return *values, flags.read in given, bool(given & flags.run), more == flags.read | flags.write

    assert each(cases, [0, 1, 3, 9], count=7).tolist() == [list(cases(x)) for x in (0, 1, 3, 9)]


def test_int_flags_beside_integers():
    flags = enum.IntFlag("Flags", {"read": 1, "write": 2, "run": 8})

    def cases(x):
        return x | flags.read, flags.write ^ x, ~flags(x), x & ~flags.read, flags.run + x

    numbers = [0, 4, 21, -1, -7, -16, -17, -100]
    assert each(cases, numbers, count=5).tolist() == [list(cases(x)) for x in numbers]


class Grid:
    """It wraps round at its edges."""

    def __init__(self, cells):
        self.cells = cells

    def __len__(self):
        return len(self.cells)

    def __getitem__(self, i):
        return self.cells[i % len(self)]

    def __setitem__(self, i, value):
        self.cells[i % len(self)] = value

    def __iter__(self):
        return iter(self.cells)

    def __call__(self, x):
        return self[x] * 2

    @property
    def first(self):
        return self.cells[0]

    @first.setter
    def first(self, value):
        self.cells[0] = value

    @property
    def side(self):
        return {2: 4}[self.cells.shape[0]]


def test_a_captured_object_reads_and_writes_device_memory_at_run_time():
    grid = Grid(cuda.to_device(np.array([1, 2])))

    @cuda.jit
    def kernel(out):
        grid[5] += 10
        grid.first += 1
        out[:] = grid[1], grid.first, grid(3), sum(grid), len(cuda.local.array(grid.side, np.int8))

    out = np.zeros(5)
    for expected in ([12, 2, 24, 14, 4], [22, 3, 44, 25, 4]):
        kernel[1, 1](out)
        assert out.tolist() == expected


def test_captured_objects_compare_as_in_python():
    @dataclasses.dataclass
    class Size:
        width: int

    class Even:
        def __eq__(self, x):
            return x % 2 == 0

    a, b, c, even, half, names = Size(1), Size(1), Size(2), Even(), Decimal("0.5"), (["x"], ["x"])
    agree(
        lambda x: (
            a == b,
            a != b,
            a is b,
            a in (c, b),
            a == x,
            x == even,
            even != x,
            half == 0.5,
            names[0] == names[1],
        ),
        4,
    )
    refused("cannot apply `==`", lambda x: half == x, 0.5)
    refused("cannot apply `==`", lambda x: f"{x}" == "1", 1)


def test_messages_use_the_methods_that_show_an_object(capfd):
    class Point(NamedTuple):
        x: int

        def __repr__(self):
            return f"<{self.x}>"

    def show(x):
        print(Point(x), (Point(x), 1), f"{Point(x)} {'a'!r} {Step.low!r}")

    cuda.jit(show)[1, 1](3)
    cuda.synchronize()
    show(3)
    compiled, interpreted = capfd.readouterr().out.splitlines()
    assert compiled == interpreted
