"""Overloads, with lanewise's decorators and types, and with Numba's if it is installed."""

import enum
import math
import operator
import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from language_support import each, evaluate

import lanewise
from lanewise import cuda, diff
from lanewise._types.overloads import registered
from lanewise.errors import TypingError
from lanewise.extending import overload, overload_method


class Point(NamedTuple):
    x: float
    y: float


class Mode(enum.IntEnum):
    FAST = 1


@pytest.fixture(autouse=True)
def forget_overloads():
    """An overload of an operator would last into other tests."""
    yield
    registered().clear()


@pytest.fixture(params=["lanewise", "numba"])
def library(request):
    pytest.importorskip(f"{request.param}.extending")
    return sys.modules[request.param]


@pytest.fixture
def extending(library):
    return library.extending


@pytest.fixture
def types(library):
    return library.types


def test_choosers_see_numbas_kinds_of_type(extending, types):
    def kind(x=None):
        raise NotImplementedError

    @extending.overload(kind)
    def choose(x=None):
        tests = [
            x is None,
            isinstance(x, types.NoneType),
            x == types.float32,
            isinstance(x, types.Integer) and (x.bitwidth, x.signed) == (16, False),
            x in types.integer_domain,
            isinstance(x, types.Array)
            and (x.dtype, x.ndim, x.layout, x.mutable) == (types.int8, 2, "F", True),
            isinstance(x, types.UniTuple) and (x.dtype, x.count, len(x)) == (types.float64, 2, 2),
            isinstance(x, types.Tuple) and list(x) == [types.int64, types.boolean],
            isinstance(x, types.BaseNamedTuple) and (x.instance_class, x.fields) == (Point, ("x", "y")),
            isinstance(x, types.UnicodeType),
            isinstance(x, types.NumberClass) and x.instance_type == types.int16,
            isinstance(x, types.DType) and x.dtype == types.int8,
            isinstance(x, types.IntEnumMember) and x.instance_class is Mode,
            isinstance(x, types.SliceType) and x.has_step,
            isinstance(x, types.Record) and "mass" in x.fields,
            isinstance(x, types.Optional) and x.type == types.float64,
            isinstance(getattr(x, "dtype", x), types.Complex),
        ]
        first = tests.index(True)
        return lambda x=None: first

    def kinds(a, records):
        return (
            *(kind(), kind(None), kind(np.float32(1)), kind(np.uint16(1)), kind(1), kind(a)),
            *(kind((1.0, 2.0)), kind((1, True)), kind(Point(1.0, 2.0)), kind("text"), kind(np.int16)),
            *(kind(a.dtype), kind(Mode.FAST), kind(slice(0, 4, 2)), kind(records[0])),
            *(kind(1.0 if a[0, 0] else None), kind(x=1j)),
        )

    arguments = np.zeros((2, 3), np.int8, order="F"), np.zeros(1, [("mass", "f4")])
    assert evaluate(kinds, *arguments, count=17) == list(range(17))


def test_literals_come_last_unless_they_are_preferred(extending, types):
    plain, preferring, needing, asking = (lambda x: 0 for _ in range(4))

    def choose(x):
        value = x.literal_value if isinstance(x, types.IntegerLiteral) else -1
        return (lambda x: value) if isinstance(x, types.Integer) else None

    extending.overload(plain)(choose)
    extending.overload(preferring, prefer_literal=True)(choose)
    literally = sys.modules["numba"].literally if types is not lanewise.types else extending.literally

    @extending.overload(needing)
    def by_name(x):
        if isinstance(x, types.StringLiteral):
            length = len(x.literal_value)
            return lambda x: length

    @extending.overload(asking)
    def on_request(x):
        return choose(x) if isinstance(x, types.Literal) else lambda x: literally(x)

    def cases(n):
        return plain(5), preferring(5), preferring(6), preferring(n), needing("four"), asking(9)

    assert evaluate(cases, 3, count=6) == [-1, 5, 6, -1, 4, 9]
    with pytest.raises(TypingError, match="`literally` takes"):
        evaluate(lambda n: asking(n), 3)


def test_candidates_are_tried_by_target_and_then_in_order(library, extending, types):
    def pick(out, x):
        return -1

    def on(kind, function, **options):
        extending.overload(pick, **options)(lambda out, x: function if isinstance(x, kind) else None)

    def does_not_compile(out, x):
        out[0] = 99
        return x.nothing

    @extending.overload(pick)
    def refuses(out, x):
        raise library.errors.TypingError("no tuples here")

    on(types.Type, lambda out, x: 0, target="cpu")
    on(types.Number, does_not_compile)
    on(types.Number, lambda out, x: 1)
    on(types.Number, lambda out, x: 2)
    on(types.Float, lambda out, x: 3, target="cuda")

    def cases(out):
        return pick(out, 1), pick(out, 1.0), pick(out, 1 if out[0] == 0 else None), out[0]

    assert evaluate(cases, np.zeros(1), count=4) == [1, 3, 1, 0]
    with pytest.raises(TypingError, match="no tuples here") as caught:
        evaluate(lambda out: pick(out, ()), np.zeros(1))
    assert "pick(out, ())" in caught.value.span.text


def test_the_body_of_an_overloaded_function_is_never_compiled(extending):
    def only_on_the_cpu(x):
        return 100

    extending.overload(only_on_the_cpu, target="cpu")(lambda x: lambda x: x)
    doubled = extending.register_jitable(lambda x: x * 2)
    assert evaluate(lambda x: doubled(x), 4) == 8
    with pytest.raises(TypingError, match="`only_on_the_cpu` cannot take `int64`"):
        evaluate(lambda x: only_on_the_cpu(x), 4)


def test_operators(extending, types):
    def on_points(key, function):
        extending.overload(key)(lambda p, *rest: function if isinstance(p, types.NamedUniTuple) else None)

    on_points(operator.add, lambda p, q: Point(p.x + q.x, p.y + q.y))
    on_points(operator.mul, lambda p, k: Point(p.x * k, p.y * k))
    on_points(operator.neg, lambda p: p * -1)
    on_points(operator.contains, lambda p, t: p.x <= t < p.y)
    on_points(bool, lambda p: p.x != 0)
    on_points(abs, lambda p: math.hypot(p.x, p.y))

    @extending.overload(operator.getitem)
    def interpolated(a, t):
        if isinstance(a, types.Array) and isinstance(t, types.Float):
            return lambda a, t: a[int(t)] + t % 1 * (a[int(t) + 1] - a[int(t)])

    @extending.overload(operator.setitem)
    def at_a_point(a, p, value):
        def store(a, p, value):
            a[int(p.x)] = value

        return store if isinstance(p, types.NamedUniTuple) else None

    def cases(a, p):
        total = Point(0.0, 0.0)
        for k in range(len(a)):
            total += p * k
        a[Point(0.0, 0.0)] = 2
        flags = 3.5 in p, 4 not in p, 1 if p + -p else 0
        return *total, abs(p), a[0.25], *flags, len((1, 2) + (3,))  # noqa: RUF005

    assert evaluate(cases, np.array([0.0, 6, 7]), Point(3.0, 4.0), count=8) == [9, 12, 5, 3, 1, 1, 0, 3]


def test_only_an_overload_for_cuda_replaces_what_numba_defines(extending, types):
    extending.overload(operator.sub)(lambda a, b: lambda a, b: 100)
    extending.overload(cuda.popc)(lambda a: lambda a: 300)
    extending.overload(operator.mod, target="cuda")(lambda a, b: lambda a, b: 200)
    assert evaluate(lambda a, b: (a - b, a % b, math.gcd(a, b), (a,) - b, cuda.popc(a)), 12, 8, count=5) == [
        4,
        200,
        4,
        100,
        2,
    ]


def test_methods_and_attributes(extending, types):
    @extending.overload_attribute(types.Array, "last")
    def last(a):
        return (lambda a: a[-1]) if a.ndim == 1 else None

    @extending.overload_method(types.Array, "sum")
    def weighted(a, weights, scale=1):
        return lambda a, weights, scale=1: scale * (a[0] * weights[0] + a[1] * weights[1])

    @extending.overload_method(types.float32, "halved", target="cuda")
    def halved(x):
        return lambda x: x / 2

    @extending.overload_attribute(types.Record, "both")
    def both(record):
        return lambda record: Point(record.a, record.b)

    @extending.overload_classmethod(types.Array, "unit")
    def unit(cls, n):
        return lambda cls, n: n + 1

    array_class = types.Array

    def cases(a, records):
        return a.last, a.sum(), a.sum((1, 2), scale=10), a[1].halved(), records[0].both.y, array_class.unit(1)

    a, records = np.array([3, 5], np.float32), np.array([(1, 2)], [("a", "f8"), ("b", "f8")])
    assert evaluate(cases, a, records, count=6) == [5, 8, 130, 2.5, 2, 2]
    with pytest.raises(TypingError, match="`float64` has no attribute `halved`"):
        evaluate(lambda x: x.halved(), 1.0)


def test_types_of_a_chooser_serve_in_its_function(extending, types):
    def wrapped(a, x):
        pass

    @extending.overload(wrapped)
    def choose(a, x):
        element = a.dtype

        def function(a, x):
            scratch = cuda.local.array(1, element)
            scratch[0] = x
            return scratch[0], element(x + 1), x

        return types.none(a, types.int64), function

    assert evaluate(lambda a: wrapped(a, 300.5), np.zeros(1, np.uint8), count=3) == [44, 45, 300]


def test_recursion_over_types_and_over_values(extending):
    def total(*numbers):
        pass

    def halvings(n):
        pass

    @extending.overload(total)
    def choose(*numbers):
        return (lambda *numbers: numbers[0] + total(*numbers[1:])) if numbers else lambda *numbers: 0

    extending.overload(halvings)(lambda n: lambda n: 0 if n < 2 else 1 + halvings(n // 2))
    results = each(lambda n: total(n, 0.5, halvings(n)), range(1, 40))
    assert results.tolist() == [n + 0.5 + int(math.log2(n)) for n in range(1, 40)]


def test_decorators_and_types_from_different_libraries():
    numba = pytest.importorskip("numba")

    def is_single(x):
        pass

    def is_double(x):
        pass

    overload(is_single)(lambda x: (lambda x: 1) if x == numba.float32 else lambda x: 0)
    numba.extending.overload(is_double)(lambda x: (lambda x: 1) if x == cuda.float64 else lambda x: 0)
    assert evaluate(lambda x: (is_single(np.float32(x)), is_single(x), is_double(x)), 1.0, count=3) == [
        1,
        0,
        1,
    ]


def test_vectors_and_structs_are_known_by_their_classes(extending):
    @cuda.struct
    class Ball:
        radius: cuda.float32

    @extending.overload(operator.xor)
    def wedge(u, v):
        return (lambda u, v: u.x * v.y - u.y * v.x) if u is v is cuda.float32x2 else None

    overload_method(Ball, "diameter")(lambda ball: lambda ball: 2 * ball.radius)
    extending.overload(len)(lambda a: (lambda a: -1) if a.dtype is cuda.float32x2 else None)

    def cases(balls):
        return cuda.float32x2(1, 2) ^ cuda.float32x2(3, 4), balls[0].diameter(), len(balls)

    assert evaluate(cases, np.array([Ball(4)], Ball.dtype), count=3) == [-2, 8, 1]


def test_gradients_go_through_the_chosen_function():
    def cube(x):
        pass

    overload(cube)(lambda x: lambda x: x * x * x)
    assert evaluate(lambda x: diff.grad(cube)(x), 2.0) == 12


def test_a_bug_in_a_chooser_is_not_hidden(extending):
    def stub(x):
        pass

    extending.overload(stub)(lambda x: x.no_such_thing)
    with pytest.raises(AttributeError, match="no_such_thing"):
        evaluate(lambda x: stub(x), 1)


def test_what_numba_was_given_as_llvm_is_refused():
    extending = pytest.importorskip("numba.extending")

    def lowered(x):
        return 0

    extending.lower_builtin(lowered, sys.modules["numba"].int64)(lambda context, builder, signature, x: x)
    intrinsic = extending.intrinsic(lambda context, x: None)
    for function in (lambda x: lowered(x), lambda x: intrinsic(x)):
        with pytest.raises(TypingError, match="is written for Numba in LLVM IR"):
            evaluate(function, 1)


PROGRAM = """
import pickle, sys
import numpy as np
from numba import cuda, types
from numba.core import errors
from numba.core.extending import overload_attribute
from numba.cuda import extending
from numba.extending import overload

def size(x):
    pass

overload(size)(lambda x: lambda x: 1)
extending.overload(size)(lambda x: (lambda x: 2) if isinstance(x, types.BaseTuple) else None)
overload_attribute(types.Integer, "twice")(lambda n: lambda n: 2 * n)

@extending.intrinsic
def raw(context, x):
    pass

@cuda.jit
def kernel(out):
    out[:] = size(0), size(()), len(out).twice

kernel[1, 1](out := np.zeros(3))
assert out.tolist() == [1, 2, 6]
for attempt, words in (
    (lambda: cuda.jit(lambda: raw(1))[1, 1](), "`raw` is written for Numba in LLVM IR"),
    (lambda: extending.lower_builtin(size), "write it in Python"),
    (lambda: extending.models.StructModel, "use a `cuda.struct`"),
):
    try:
        attempt()
    except Exception as error:
        assert words in str(error), error
    else:
        sys.exit(words)
pickle.loads(open(sys.argv[1], "rb").read())[1, 1](out)
assert out[0] == 7
"""


def test_a_numba_program_and_a_pickled_kernel(tmp_path):
    def seven():
        return 0

    overload(seven)(lambda: lambda: 7)

    @cuda.jit
    def kernel(out):
        out[0] = seven()

    (tmp_path / "kernel").write_bytes(pickle.dumps(kernel))
    (tmp_path / "main.py").write_text(PROGRAM)
    subprocess.run([sys.executable, "-m", "lanewise", "run", "main.py", "kernel"], cwd=tmp_path, check=True)
