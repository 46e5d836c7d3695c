"""Structs in kernels, in arrays and on the host."""

import ctypes
import enum
import pickle
import subprocess
import sys
import warnings
from typing import ClassVar, NamedTuple

import numpy as np
import pytest
from vectors.running import compile_only

from lanewise import complex64, cuda, float32, float64, int8, int32, int64, void
from lanewise.cuda import float32quat, float32x2x2, float32x3, float32x4
from lanewise.errors import LanewiseWarning, TypingError


class Phase(enum.Enum):
    SOLID = 1
    LIQUID = 2


@cuda.struct
class Counter:
    count: int32 = 0
    total: float64 = 0

    def take(self):
        self.count += 1
        return self.count

    def add(self, amount):
        if amount < 0:
            return False
        self.total += amount
        self.take()
        return True

    @property
    def mean(self):
        return self.total / self.count

    @mean.setter
    def mean(self, value):
        self.total = value * self.count

    @staticmethod
    def of(value):
        return Counter(1, value)

    def __add__(self, other):
        return Counter(self.count + other.count, self.total + other.total)

    def __rmul__(self, factor):
        return self.replace(total=self.total * factor)


@cuda.struct
class Body:
    flag: int8
    position: float32x3
    colour: float32x4
    phase: Phase = Phase.SOLID
    hits: Counter = Counter()
    turn: float32quat = float32quat.identity()
    stress: float32x2x2 = 0
    wave: complex64 = 1j
    GRAVITY: ClassVar[float] = 2.5

    def fall(self):
        self.position.y -= self.GRAVITY
        self.hits.take()


BODY = Body(1, (1, 2, 3), float32x4(4, 5, 6, 7))


def result_of(function, *arguments):
    @cuda.jit
    def kernel(out, *arguments):
        for place, value in enumerate(function(*arguments)):
            out[place] = value
            out[-1] = place + 1

    out = np.zeros(20)
    kernel[1, 1](out, *arguments)
    return out[: int(out[-1])].tolist()


def test_the_layout_is_that_of_c():
    class Twin(ctypes.Structure):
        _fields_ = (
            ("a", ctypes.c_int8),
            ("b", ctypes.c_double),
            ("c", ctypes.c_float * 3),
            ("d", ctypes.c_int8),
        )

    @cuda.struct
    class Mixed:
        a: int8
        b: float
        c: float32x3
        d: bool

    assert [Mixed.dtype.fields[name][1] for name in "abcd"] == [getattr(Twin, name).offset for name in "abcd"]
    assert Mixed.dtype.itemsize == ctypes.sizeof(Twin)
    assert [Body.dtype.fields[name][1] for name in Body.dtype.names] == [0, 4, 16, 32, 40, 64, 80, 96]
    assert Body.dtype.itemsize == 112


def test_every_kind_of_field_goes_through_every_memory():
    table = np.array([BODY.replace(flag=9)])

    @cuda.jit
    def kernel(body, element, out):
        t = cuda.threadIdx.x
        shared, own = cuda.shared.array(32, Body), cuda.local.array(2, Body.dtype)
        own[:] = body
        own[t % 2].flag, own[t % 2].phase = t, Phase.LIQUID
        shared[t] = own[t % 2]
        shared[t].fall()
        shared[t].colour[t % 4] = -1
        cuda.syncthreads()
        out[t] = cuda.shfl_xor_sync(-1, shared[31 - t], 1)
        if t == 0:
            out[32], out[33], out[34] = table[0], Body(element), BODY

    out = cuda.device_array(35, Body)
    kernel[1, 32](BODY, table[0], out)

    fallen = BODY.replace(position=(1, -0.5, 3), phase=Phase.LIQUID, hits=Counter(1))
    assert Body(out[0]) == fallen.replace(flag=30, colour=(4, 5, -1, 7))
    assert [Body(each) for each in out.copy_to_host()[32:]] == [Body(table[0])] * 2 + [BODY]


def test_methods_change_their_variable_wherever_they_are_called():
    def function(n):
        c, other = Counter(), Counter()
        copy = c
        for i in range(n):
            for _ in range(i):
                c.add(i - 2)
        while other.take() < n:
            pass
        first = c.take() if n > 2 else c.take() + c.take()
        second = n < 0 and c.take() > 0
        c.total += c.take()
        c.add(c.take())
        Counter.take(c)
        return (
            copy.count,
            other.count,
            first,
            second,
            c.count,
            c.total,
            *[c.take() for _ in range(2)],
            c.count,
        )

    assert result_of(function, 5) == [0, 5, 10, 0, 14, 34, 15, 16, 16]


def test_a_method_on_an_element_writes_only_what_it_assigns():
    @cuda.struct
    class Slots:
        first: int64
        second: int64

        def claim(self, t):
            if t == 0:
                self.first = 10
            cuda.syncthreads()
            if t == 40:
                self.second = self.first + 1

    @cuda.jit
    def kernel(a):
        a[0].claim(cuda.threadIdx.x)

    a = np.zeros(1, Slots.dtype)
    kernel[1, 64](a)
    assert a.tolist() == [(10, 11)]


def test_properties_operators_and_static_methods():
    def function(c):
        d = 2 * (c + Counter.of(3))
        d += c
        return d.mean, d == c, d != c, sum((c, c), Counter()) == Counter(4, 10), isinstance(d, Counter)

    def changing(a):
        c = a[0]
        c.mean = a[0].mean = 4
        return c.total, a[0].replace(count=0).total, a.count[0]

    assert result_of(function, Counter(2, 5)) == list(function(Counter(2, 5))) == [4.2, 0, 1, 1, 1]
    assert result_of(changing, np.array([Counter(2, 5)])) == [8, 8, 2]


def test_recursive_methods_class_methods_and_calls():
    @cuda.struct
    class Sum:
        total: int

        @classmethod
        def fresh(cls):
            return cls(100)

        def walk(self, depth):
            if depth > 0:
                self.walk(depth - 1)
                self.total += depth

        def doubled(self, depth):
            if depth <= 0:
                return 0
            below = self.doubled(depth - 1)
            self.total = self.total * 2 + below
            return below + 1

        def __call__(self):
            self.total += 1
            return self.total

    def function(depth):
        first, second = Sum.fresh(), Sum(1)
        first.walk(depth)
        return first(), first(), second.doubled(depth), second.total

    assert result_of(function, 3) == [107, 108, 3, 12]


def test_the_fields_of_a_bundle_change():
    @cuda.struct
    class Stack:
        items: int64[:]
        size: int = 0

        def push(self, item):
            self.items[self.size] = item
            self.size += 1

    def function(count):
        stack = Stack(cuda.local.array(8, int64))
        for i in range(count):
            stack.push(i * i)
        stack.items = stack.items[2:]
        return stack.size, stack.items[1]

    assert result_of(function, 5) == [5, 9]


def test_an_element_of_zeros_is_read_though_its_enum_has_no_zero():
    element = np.zeros(1, Body.dtype)[0]

    assert Body(element).replace(flag=3).phase == 0
    assert result_of(lambda body: (body.phase.value, body.phase is Phase.SOLID), element) == [0, 0]


def test_a_struct_may_derive_from_another_and_act_as_a_sequence():
    @cuda.struct
    class Window(Counter):
        last: float32x3 = 0

        def add(self, amount):
            self[self.count % 3] = amount
            return super().add(amount)

        def __len__(self):
            return min(self.count, 3)

        def __getitem__(self, index):
            return self.last[index]

        def __setitem__(self, index, value):
            self.last[index] = value

    def function(window, a, n):
        for i in range(n):
            window.add(i)
            a[0].add(2 * i)
        return len(window), window[0], window.total, a[0][1], a[0].count

    assert result_of(function, Window(), np.zeros(1, Window.dtype), 4) == [3, 3, 6, 2, 4]


def test_a_bundle_holds_arrays_of_any_kind_and_other_bundles():
    @cuda.struct
    class Field:
        values: float32[:, :]
        counters: Counter[:]

        def record(self, i):
            self.values[i, 0] += 1
            self.counters[i].take()

    @cuda.struct
    class Model:
        field: Field
        steps: int

    @cuda.jit(void(Model))
    def kernel(model):
        for _ in range(model.steps):
            model.field.record(cuda.grid(1))

    values, counters = np.zeros((2, 3), np.float32).T, cuda.to_device(np.zeros(3, Counter.dtype))
    for steps in range(5):
        kernel[1, 3](Model(Field(values, counters), steps))

    assert values[:, 0].tolist() == counters.copy_to_host()["count"].tolist() == [10] * 3
    assert not hasattr(Model, "dtype")
    with pytest.raises(TypingError, match=r"field `values` of `Field`: cannot convert `float64\[:, ::1\]`"):
        Field(np.zeros((2, 2)), counters)


def test_two_classes_of_one_name_keep_their_own_methods():
    def make(factor):
        @cuda.struct
        class Scaled:
            x: float32

            def value(self):
                return self.x * factor

        return np.array([Scaled(1)])

    assert result_of(lambda a, b: (a[0].value(), b[0].value()), make(2), make(3)) == [2, 3]


def test_stored_arrays_open_in_plain_numpy_and_still_hold_structs(tmp_path):
    np.save(tmp_path / "a.npy", np.array([BODY] * 2))
    program = "import sys, numpy; print(numpy.load('a.npy')['position']['y'], 'lanewise' in sys.modules)"
    loaded = np.load(tmp_path / "a.npy")

    def function(a):
        copy = a[1]
        copy.fall()
        a[1].hits.take()
        return copy.position.y, a[1].position.y, a[1].hits.count, a[1].phase is Phase.SOLID

    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "[2. 2.] False\n"
    for a in (pickle.loads(pickle.dumps(loaded)), np.concatenate([loaded, loaded]), loaded[::-1]):
        assert result_of(function, a) == [-0.5, 2, 1, 1]


def test_on_the_host(capsys):
    counter = Counter(total=0.5, count=2.9)

    assert repr(counter) == "Counter(count=2, total=0.5)" and type(counter.count) is np.int32
    assert pickle.loads(pickle.dumps(BODY)) == BODY != BODY.replace(flag=2) and BODY.phase is Phase.SOLID
    assert counter != (2, 0.5) and {counter: 1}[Counter(2, 0.5)] and np.float32(2) * counter == Counter(2, 1)
    assert np.full(2, counter, Counter.dtype).tolist() == [(2, 0.5)] * 2
    cuda.jit(lambda c: print(c))[1, 1](counter)
    cuda.synchronize()
    assert capsys.readouterr().out.startswith("Counter(count=2, total=0.5")
    with pytest.raises(AttributeError, match="replace"):
        counter.take()
    with pytest.raises(TypeError):
        BODY + BODY


def test_a_change_that_nothing_can_see_gives_a_warning():
    def draws(counter):
        while True:
            if counter.take() > 2:
                return 1

    def forgets(a):
        copy = a[0]
        copy.fall()
        return (0,)

    def discards(a):
        for counter in a:
            counter.take()
        return (0,)

    def hands_back(counter):
        return counter.take(), counter

    with pytest.warns(LanewiseWarning, match="only the variable `counter`"):
        result_of(lambda: (draws(Counter()),))
    with pytest.warns(LanewiseWarning, match="only the variable `copy`"):
        result_of(forgets, np.array([BODY]))
    with pytest.warns(LanewiseWarning, match="only the variable `counter`"):
        result_of(discards, np.array([Counter()]))
    with warnings.catch_warnings(action="error"):
        assert result_of(lambda: (hands_back(Counter())[1].count,)) == [1]


def wrong_field():
    body = BODY
    body.postion = 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (wrong_field, "no field `postion`(.|\n)*did you mean `position`"),
        (lambda: BODY.fall(), "`Body` that is a global"),
        (lambda: Counter().take(), "`Counter` that is a temporary"),
        (lambda: Body(1), "needs a value for `position`"),
        (lambda: Counter(1, 2, 3), "2 fields, but got 3"),
        (lambda: Counter(float32x3(1, 2, 3)), "field `count` of `Counter`"),
        (lambda: BODY + BODY, "cannot apply `\\+` to `Body` and `Body`"),
        (lambda: Counter() * 2, "cannot apply `\\*`"),
        (lambda: Counter() if cuda.grid(1) else BODY, "one path gives `Counter` and another `Body`"),
    ],
)
def test_mistakes_in_kernels(function, message):
    with pytest.raises(TypingError, match=message) as caught:
        compile_only(function)
    assert "test_structs.py" in str(caught.value)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "at least one annotated field"),
        ({"__annotations__": {"name": str}}, "`name` of `Wrong` cannot have the type `str`"),
        ({"__annotations__": {"dtype": int}}, "cannot define `dtype`"),
        ({"__annotations__": {"x": "float32"}, "__init__": lambda self: None}, "cannot define `__init__`"),
    ],
)
def test_mistakes_in_classes(members, message):
    with pytest.raises(TypeError, match=message):
        cuda.struct(type("Wrong", (), members))


class Pair(NamedTuple):
    total: float
    count: int


def test_records_are_copied_and_take_named_fields():
    def function(a, n):
        a[:] = Pair(0.5, 1)
        a[1], a[2] = Counter(2, 1.5), Counter(3, 2.5)
        saved = a[0].copy()
        a[0].count = 7
        current, rises = saved, 0
        for i in range(1, n):
            previous, current = current, a[i].copy()
            rises += current.count - previous.count
        return saved.count, rises, Counter(a[2]).total

    assert result_of(function, np.zeros(3, [("count", "i2"), ("total", "f4")]), 3) == [1, 2, 2.5]


def test_a_copy_of_an_array_outlives_the_next_copy():
    def function(n):
        own = cuda.local.array(2, int64)
        own[:] = 0
        older = newer = own.copy()
        for _ in range(n):
            own[:] += 1
            oldest, older, newer = older, newer, own.copy()
        return oldest[0], older[0], newer[1]

    assert result_of(function, 5) == [3, 4, 5]
