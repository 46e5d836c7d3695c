"""Functions with no file are rebuilt from their bytecode."""

import ast
import subprocess
import sys

import numpy as np
import pytest
from language.round_trip import Jumps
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


def test_syntax_that_kernels_lack_is_named():
    with pytest.raises(TypingError, match=r"cannot use `with`\n +<string>:2"):
        evaluate(made("def f(x):\n    with x:\n        return 1"), 1)
