"""A launch that is repeated takes a shortcut on the CPU, and must act just as the first one did."""

import collections
import enum
import functools
import gc
import inspect
import itertools
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise
from lanewise import cuda
from lanewise._runtime.addresses import address_of
from lanewise._runtime.launch import dispatcher, kernel
from lanewise.errors import DeviceError, TypingError, UninitializedError

pytestmark = pytest.mark.usefixtures("cpu")

Pair = collections.namedtuple("Pair", "first second")
Colour = enum.IntEnum("Colour", "RED GREEN")


@pytest.fixture
def repeated(monkeypatch):
    """Return a function that makes a launch until it takes a shortcut, which it must."""
    bindings, bind = [], dispatcher.bind
    monkeypatch.setattr(dispatcher, "bind", lambda *arguments: bindings.append(1) or bind(*arguments))

    def run(launch, *arguments):
        for _ in range(6):
            bindings.clear()
            launch(*arguments)
            if not bindings:
                return
        pytest.fail("the launch never took a shortcut")

    return run


@cuda.jit
def copy(target, source):
    for i in range(len(target)):
        target[i] = source[i] + 1


def test_each_launch_has_its_own_numbers(repeated):
    @cuda.jit
    def kernel(out, numbers, z, vector, matrix, pair, colour, nothing):
        for k in range(len(numbers)):
            out[k] = numbers[k]
        out[-6], out[-5], out[-4] = z.real - z.imag, vector.y, matrix[1, 0]
        out[-3], out[-2], out[-1] = pair.second[0], colour == Colour.GREEN, nothing is None

    types = [bool, int, float, np.bool_, *(np.dtype(code).type for code in "efdbhilBHIL")]
    out = np.zeros(len(types) + 6)
    for value, colour in zip((3, -7, 0, 100), itertools.cycle(Colour)):
        numbers = tuple(type(abs(value) if np.dtype(type).kind == "u" else value) for type in types)
        others = cuda.int16x2(0, value), cuda.float32x2x2(0, 0, value, 0), Pair(0, (np.float16(value),))
        (repeated if value == 3 else lambda launch, *given: launch(*given))(
            kernel[1, 1], out, numbers, complex(value, 1), *others, colour, None
        )
        assert out.tolist() == [*numbers, value - 1, value, value, value, colour == Colour.GREEN, 1]


def test_a_number_of_another_type_gets_its_own_code(repeated):
    @cuda.jit
    def halve(out, x):
        out[0] = x / 2

    out = np.zeros(1)
    for x in (3, 3.0, np.float32(5), np.uint8(255), True, np.int8(-1)) * 2:
        repeated(halve[1, 1], out, x)
        assert out[0] == x / 2
    halve[1, 1](out, 2**63)
    assert out[0] == 2**62
    with pytest.raises(TypingError, match=r"argument `x`.*65 bits"):
        halve[1, 1](out, 2**64)


@pytest.mark.parametrize("make", [np.array, cuda.to_device])
def test_any_views_of_one_array_give_numpys_answer(make, rng):
    """Views that look alike may differ in their stride, their alignment and whether they overlap."""
    for _ in range(150):
        parts = [slice(start, None, step) for start, step in rng.choice([4, 5, 8, 9], (2, 2)) - (0, 7)]
        expected, memory = np.arange(32, dtype=np.int16), make(np.arange(32, dtype=np.int16))
        target, source = (expected[part][:2] for part in parts)
        for _ in range(2):
            for i in range(2):
                target[i] = source[i] + 1
            copy[1, 1](*(memory[part][:2] for part in parts))
        assert_array_equal(memory, expected)


def test_an_overlap_is_noticed_after_launches_without_one(repeated):
    separating = cuda.jit(copy.py_func, separate_host_arrays=True)
    for launch, expected in ((copy[1, 1], range(65)), (separating[1, 1], [0] * 64 + [1])):
        repeated(launch, np.zeros(65)[1:], np.zeros(65)[:-1])
        for _ in range(3):
            launch((a := np.zeros(65))[1:], a[:-1])
            assert a.tolist() == list(expected)


def test_what_is_refused_stays_refused(repeated):
    launch, a = copy[1, 1], np.zeros(4)
    repeated(launch, a, np.zeros(4))
    a.flags.writeable = False
    with pytest.raises(TypingError, match="read-only"):
        launch(a, np.zeros(4))
    for arguments in ([], [a], [a, a, a]):
        with pytest.raises(TypingError, match=r"copy\(target, source\)"):
            launch(*arguments)
    repeated(launch, d := cuda.to_device(np.zeros(4)), d)
    with lanewise.device("_interpreter"), pytest.raises(DeviceError, match="belongs to the device cpu"):
        launch(d, d)


def test_errors_and_output_reach_the_caller(repeated, capsys):
    @cuda.jit
    def store(a, i):
        a[i] = 1

    @cuda.jit
    def show(i):
        print(i)

    repeated(store[1, 1], a := np.zeros(2), 1)
    with pytest.raises(IndexError, match="index 2"):
        store[1, 1](a, 2)
    repeated(show[1, 1], 1)
    show[1, 1](2)
    assert capsys.readouterr().out.split()[-2:] == ["1", "2"]


def test_a_signature_converts_the_numbers_each_time(repeated):
    @cuda.jit("void(complex128[:], float32, int8, complex64, float32)")
    def kernel(out, x, i, z, half):
        out[0], out[1], out[2], out[3] = x, i, z, half

    repeated(kernel[1, 1], out := np.zeros(4, complex), 0.0, 0, 0, np.float16(0))
    kernel[1, 1](out, 0.1, 200, 3, np.float16(1.5))
    assert out.tolist() == [np.float32(0.1), -56, 3, 1.5]


def test_defaults_and_keywords_are_read_each_time():
    @cuda.jit
    def kernel(out, x=1, y=2):
        out[0] = 10 * x + y

    out = np.zeros(1)
    for kernel.py_func.__defaults__ in [(1, 2)] * 4 + [(3, 4)]:
        x, y = kernel.py_func.__defaults__
        for arguments, keywords, expected in [
            ([], {}, 10 * x + y),
            ([5, 6], {}, 56),
            ([], {"y": 7}, 10 * x + 7),
        ]:
            kernel[1, 1](out, *arguments, **keywords)
            assert out[0] == expected


def test_a_captured_array_may_become_an_argument(repeated):
    table, other = cuda.to_device(np.zeros(1)), cuda.to_device(np.zeros(1))

    @cuda.jit
    def kernel(a):
        a[0] = 1
        table[0] = 2
        a[0] += 10

    for a, expected in [(other, 11), (table, 12)] * 2:
        repeated(kernel[1, 1], a)
        assert a[0] == expected


def test_checking_mode_knows_what_a_repeated_launch_wrote(repeated):
    checked, ones = cuda.jit(copy.py_func, check=True), cuda.to_device(np.ones(4))
    repeated(copy[1, 1], cuda.device_array(4), ones)
    copy[1, 1](written := cuda.device_array(4), ones)
    checked[1, 1](ones, written)
    with pytest.raises(UninitializedError):
        checked[1, 1](ones, cuda.device_array(4))


def test_inspection_shows_the_latest_variant(repeated):
    launch, texts = cuda.jit("void(f4[:], f4[:])")(copy.py_func)[1, 1], []
    for step in (1, 2, 1):
        repeated(launch, np.zeros(8, np.float32)[::step], np.zeros(8, np.float32))
        texts += launch.dispatcher.inspect_llvm().values()
    assert texts[0] == texts[2] != texts[1]


@pytest.mark.parametrize("count", [20, 300])
def test_many_arguments(count):
    @cuda.jit
    def total(out, *numbers):
        out[0] = sum(numbers[0]) + sum(numbers[1])

    for value in range(4):
        total[1, 1](out := np.zeros(1), (value,) * count, (1,) * count)
        assert out[0] == (value + 1) * count


def test_a_shortcut_keeps_no_argument_alive(repeated):
    host, device = np.zeros(4), cuda.to_device(np.zeros(4))
    repeated(copy[1, 1], host, device)
    counts = list(map(sys.getrefcount, (host, device, host.dtype, np.ndarray, 8)))
    for _ in range(100):
        copy[1, 1](host, device)
    assert list(map(sys.getrefcount, (host, device, host.dtype, np.ndarray, 8))) == counts
    references = weakref.ref(host), weakref.ref(device)
    del host, device
    assert [reference() for reference in references] == [None, None]


def test_a_configured_kernel_is_an_ordinary_callable(repeated):
    launch = cuda.jit(copy.py_func)[1, 1]
    repeated(functools.partial(launch, a := np.zeros(1)), np.ones(1))
    assert a[0] == 2
    assert callable(launch) and inspect.signature(launch).bind(a, a)


def test_fresh_functions_as_arguments_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(kernel, "_MOST_FOR_OBJECTS", 3)

    @cuda.jit
    def apply(f, out):
        out[0] = f(1)

    def steady(x):
        return -x

    out, references = np.zeros(1), []
    apply[1, 1](steady, out)
    (first,) = apply.overloads.values()
    for number in range(8):
        fresh = functools.partial(max, number) if number % 2 else lambda x, k=number: max(x, k)
        references.append(weakref.ref(fresh))
        for function in (fresh, steady):
            apply[1, 1](function, out)
            assert out[0] == function(1)
    gc.collect()
    assert [reference() is not None for reference in references] == [False] * 6 + [True] * 2
    assert first in apply.overloads.values() and len(apply.overloads) == 3


def test_the_address_of_an_array_is_numpys():
    for array in (np.zeros(3), np.zeros(9, np.uint8)[3:], np.zeros((2, 3)).T[::-1], np.rec.array([(1, 2)])):
        assert address_of(array) == array.ctypes.data


@pytest.mark.parametrize("kind", [int, np.int32, np.int64, np.uint32])
def test_an_integer_that_stops_being_small(kind, repeated):
    @cuda.jit
    def kernel(pair, out):
        i = cuda.grid(1)
        out[i] = (i + pair[0]) // 3 if pair[1] * 8 < i else -1

    launch, out = kernel[1, 40], np.zeros(40, np.int64)
    for first, second in [(5, 1), (2**31 - 1, 1), (5, 2**29 + 1), (-7, -1), (2**29, 0)]:
        if kind is not np.uint32 or first > 0:
            repeated(launch, (kind(first), kind(second)), out)
            assert out.tolist() == [(i + first) // 3 if second * 8 < i else -1 for i in range(40)]
