"""Functions with no file are rebuilt from their bytecode."""

import ast
import importlib.util
import pickle
import subprocess
import sys

import numpy as np
import pytest
from language.round_trip import Jumps, Patterns
from language_support import each, evaluate, pairs

from lanewise import cuda
from lanewise.errors import TypingError

PROGRAM = """
import numpy as np
from lanewise import cuda

@cuda.jit
def reverse(a):
    tile = cuda.shared.array(4, np.int64)
    t = cuda.threadIdx.x
    tile[t] = a[t] if t % 2 else -a[t]
    cuda.syncthreads()
    a[t] = tile[3 - t]

a = np.arange(1, 5)
reverse[1, 4](a)
print(a.tolist())
"""


def made(text, name="f"):
    scope = {"cuda": cuda}
    exec(text, scope)
    return scope[name]


@pytest.mark.parametrize("arguments", [["-c", PROGRAM], ["-"], ["-i"]], ids=["command", "input", "prompt"])
def test_a_program_with_no_file(arguments):
    done = subprocess.run([sys.executable, *arguments], input=PROGRAM, capture_output=True, text=True)
    assert done.stdout == "[4, -3, 2, -1]\n", done.stderr


@pytest.mark.parametrize("seed", range(10))
def test_tangled_control_flow_gives_pythons_answers(seed):
    function, columns = made(Jumps(seed).function()), pairs([0, 1, 2, 5])
    assert each(function, *columns).tolist() == list(map(function, *(column.tolist() for column in columns)))


@pytest.mark.parametrize("seed", range(4))
def test_tangled_patterns_and_comprehensions_give_pythons_answers(seed):
    function, columns = made(Patterns(seed).function()), pairs([0, 1, 2, 5])
    assert each(function, *columns).tolist() == list(map(function, *(column.tolist() for column in columns)))


BODIES = {
    "constant patterns": """
    match n:
        case 0 | 5: return 10
        case Side.LEFT if n > 0: return 20
        case (2 | 3) as small: return -small
        case other: return other * 3
    """,
    "tuple patterns": """
    for k in range(3):
        match n % 3, (k, n // 3):
            case 0, 1, 2: return 99
            case (0, (1, z)) | (z, (2, 1)): n += z + 1
            case _, (_, z) if z > k: break
            case _: continue
        n *= 2
    return n
    """,
    "comprehensions": """
    k = n + 1
    rows = [[k * j + n for j in range(3) if j != 1] for k in (1, 2)]
    n, last = [n for n in rows[0]][1], [a - b for a, b in rows]
    return n + last[1] + k + [(lambda: j)() for j in (SCALE,)][0]
    """,
    "generators": """
    some = any(k > n for k in (1, 2)) + all(k < n for k in (1, 2) if k != n)
    return some + tuple(k * n for k in range(3))[2] + min(*(j - n for k in (1, 2) for j in (k, 4)))
    """,
    "nonlocal": """
    def add(k: int, *more, by: float = 2) -> None:
        nonlocal n
        n += k * by + len(more)
    add(*PAIR)
    add(n, by=3)
    return n
    """,
    "slices and conditions": """
    t = (n, 2, 3, 4)
    assert n >= 0, f"{n:+d} is below {0.0:.{2}f}"
    return t[1:][0] + t[::2][0] + t[:-1][-1] + t[1 + 1 : 3][0] + ((n % 2 or n % 3) and (n - 1 or 9))
    """,
    "global": """
    SCALE = n
    def outermost():
        global SCALE
        return SCALE
    return outermost() - SCALE
    """,
    "super": """
    return Twice(n).size()
    """,
}
AROUND = """
import collections, enum
SCALE, PAIR, Side = 10, (1, 2), enum.IntEnum("Side", "LEFT")
class Once(collections.namedtuple("Once", "n")):
    def size(self): return self.n + 1
class Twice(Once):
    def size(self): return super().size() + super(Twice, self).size()
"""


@pytest.mark.parametrize("name", BODIES)
def test_the_rest_of_the_language_gives_pythons_answers(name):
    function = made(f"{AROUND}def f(n):{BODIES[name]}")
    assert each(function, range(8)).tolist() == list(map(function, range(8)))


def test_an_inner_function_assigns_a_component():
    text = """
def f(a):
    v = cuda.float64x2(1, 2)
    def step(k):
        nonlocal v
        v.y += a[k]
        a[k] = v.y
    for k in range(3):
        step(k)
"""
    a = np.ones(3)
    cuda.jit(made(text))[1, 1](a)
    assert a.tolist() == [3, 4, 5]


def test_a_pickle_opens_in_another_version_of_python(monkeypatch):
    text = "def f(a):\n    match a[0], a[1]:\n        case 1, y: a[2] = sum([y * k for k in (1, 2)])"
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "MAGIC_NUMBER", b"else")
        stored = pickle.dumps(cuda.jit(made(text)))
    program = "import pickle, sys, numpy; a = numpy.array([1, 5, 0]); pickle.load(sys.stdin.buffer)[1, 1](a)"
    done = subprocess.run([sys.executable, "-c", f"{program}; print(a)"], input=stored, capture_output=True)
    assert done.stdout.split() == [b"[", b"1", b"5", b"15]"], done.stderr


@pytest.mark.skipif(sys.version_info < (3, 14), reason="earlier versions evaluate annotations at once")
def test_annotations_may_name_what_is_not_defined():
    text = """
from typing import ClassVar
from lanewise import float32
@cuda.struct
class Ball:
    UNIT: ClassVar[Ball]
    radius: float32
    def grown(self, by: Unknown) -> Ball:
        return Ball(self.radius + by)
@cuda.jit
def f(a: Unknown, by: Unknown = 2):
    a[0] = Ball(1).grown(by).radius
"""
    a = np.zeros(1)
    made(text)[1, 1](a)
    assert a[0] == 3
    with pytest.raises(TypeError, match="the field `x` of `Bad` cannot have the type `Unknown`"):
        made("@cuda.struct\nclass Bad:\n    x: Unknown")


@pytest.mark.parametrize("outer", ["while a[0] < 3:", "while True:\n        if a[0] == 3: return"])
def test_a_function_that_ends_in_nested_while_loops(outer):
    inner = "while a[1] < 2 * a[0]:\n            a[1] += 1"
    kernel = cuda.jit(made(f"def f(a):\n    {outer}\n        a[0] += 1\n        {inner}"))
    a = np.zeros(2)
    kernel[1, 1](a)
    assert a.tolist() == [3, 6]


def test_a_tree_that_a_program_rewrote():
    tree = ast.parse("def f(x):\n    for k in range(3):\n        x += k if x > 1 else 5\n    return x")
    tree.body[0].body.insert(0, ast.parse("x *= 2").body[0])
    assert evaluate(made(compile(tree, __file__, "exec")), 0) == 8


def test_an_error_has_the_original_line_number():
    kernel = cuda.jit(debug=True)(made("def f(a):\n    k = 1\n\n    a[k + 1] = 0"))
    with pytest.raises(IndexError, match=r"<string>:4.*\n +4 \| a\[k \+ 1\] = 0"):
        kernel[1, 1](np.zeros(2))


@pytest.mark.parametrize(
    ("statement", "syntax"),
    [
        ("with x:\n        return 1", "`with`"),
        ("return {k for k in x}", "sets and dicts"),
        ("match x:\n        case [y, *_]: return y", "`match` with classes, mappings or `\\*`"),
    ],
)
def test_syntax_that_kernels_lack_is_named(statement, syntax):
    with pytest.raises(TypingError, match=rf"cannot use {syntax}\n +<string>:[23]"):
        evaluate(made(f"def f(x):\n    {statement}"), 1)
