import colorsys
import contextlib
import inspect
import math
import re
import statistics
import textwrap

import numpy as np
import pytest
from language.sweep import sweep
from language_support import evaluate, explanation

from lanewise import cuda, float32
from lanewise.errors import TypingError

VALUES = [1, 2]


def factorial(n):
    return n * factorial(n - 1) if n else 1


def guarded(a):
    try:
        return a[0]
    except IndexError:
        return 0


def too_early(a):
    for _ in a:
        x = x + 1  # noqa: F821, F841


def generator(a):
    yield a


def escaping(a):
    def make(x):
        return lambda: x

    return make(a[0])()


def assigns_global(a):
    global VALUES
    VALUES = 1


MISTAKES = [
    (lambda a: a[0.5], "index must be an integer"),
    (lambda a: a[True], "not `bool`"),
    (lambda a: a[0, 0], "too many indices"),
    (lambda a: a[0][0], "cannot index `float64`"),
    (lambda a: a + 1, r"cannot apply `\+`"),
    (lambda a: 1 if a else 0, "cannot be used as a condition"),
    (lambda a: a.lenght, "no attribute `lenght`"),
    (lambda a: math.sine(1), "no attribute 'sine'"),
    (lambda a: valeus, "`valeus` is not defined"),  # noqa: F821
    (lambda a: math.__dict__["pi"], "make it a tuple"),
    (lambda a: {1, 2}, "cannot use sets"),
    (lambda a: sum(x for x in a), "length must be known"),
    (lambda a: np.zeros(3)[0], r"cuda\.local\.array"),
    (lambda a: np.linalg.norm(a), "`norm` cannot take"),
    (lambda a: np.sqrt(a), "allocate"),
    (lambda a: 1j, r"`complex128` to `float64`"),
    (lambda a: 2**64, "does not fit in 64 bits"),
    (lambda a: (1, 2)[2], "out of range"),
    (lambda a: (1, a)[int(a[0])], "must be a constant"),
    (lambda a: 1 if a[0] else (1, 2), "one path gives"),
    (lambda a: len(range(2.5)), "takes integers"),
    (lambda a: cuda.grid(4), "1, 2 or 3"),
    (lambda a: cuda.local.array(len(a), float32)[0], "constant"),
    (lambda a: cuda.local.array(-1, float32)[0], "cannot hold -1"),
    (lambda a: cuda.local.array(2**40, float32)[0], "too large"),
    (lambda a: cuda.atomic.add(a[0], 0, 1), "takes an array"),
    (lambda a: cuda.atomic.xor(a, 0, 1), "cannot act on `float64`"),
    (lambda a: cuda.shfl_sync(1, a, 0), "shuffle"),
    (lambda a: print(a), "cannot show"),
    (lambda a: factorial(), "needs an argument for `n`"),
    (lambda a: factorial(1, 2), "takes 1 argument, but got 2"),
    (lambda a: factorial(m=1), "no parameter `m`"),
    (lambda a: getattr(a, VALUES), "constant string"),
    (lambda a: setattr(cuda.float32x2(1, 2), "x", 0), "cannot change"),
    (guarded, "`try`"),
    (too_early, "`x` is read before"),
    (generator, "generators"),
    (escaping, "has returned"),
    (assigns_global, "global `VALUES`"),
]


@pytest.mark.parametrize(("function", "words"), MISTAKES, ids=[words for _, words in MISTAKES])
def test_a_mistake_is_explained(function, words):
    with pytest.raises(TypingError) as caught:
        evaluate(function, np.zeros(3))
    assert re.search(words, explanation(caught.value))
    assert "^" in str(caught.value)


def test_the_whole_message():
    def größe(a):
        return größe.maß + a[0] & 1

    größe.maß = 2

    @cuda.jit
    def kernel(a):
        a[0] = größe(a)

    with pytest.raises(TypingError) as caught:
        kernel[1, 1](np.zeros(1))
    line = größe.__code__.co_firstlineno + 1
    assert str(caught.value) == textwrap.dedent(f"""\
        cannot apply `&` to `float64` and `int64`
          {__file__}:{line}:16, in function `größe`
            {line} | return größe.maß + a[0] & 1
            {" " * len(str(line))} |        ^^^^^^^^^^^^^^^^^^^^
          called from {__file__}:{line + 6}:16, in kernel `kernel`: a[0] = größe(a)""")


def test_a_kernel_returns_nothing():
    with pytest.raises(TypeError, match="cannot return a value"):
        cuda.jit(lambda: 1)[1, 1]()


def test_any_python_function_compiles_or_is_explained():
    def calling(function, arguments):
        @cuda.jit
        def kernel():
            if cuda.threadIdx.x:
                function(*arguments)
            return 1

        return kernel

    explained = 0
    for module in (colorsys, statistics, textwrap, inspect, contextlib):
        for _, function in inspect.getmembers(module, inspect.isfunction):
            with pytest.raises(TypingError) as caught:  # at the latest, for returning a value
                calling(function, (0.5,) * function.__code__.co_argcount)[1, 1]()
            explained += caught.value.span is not None
    assert explained > 100


@pytest.mark.parametrize("module", ["colorsys", "heapq", "calendar", "statistics", "textwrap"])
def test_any_function_compiles_or_is_diagnosed(module):
    assert sweep(module).total() >= 20


def test_what_only_the_host_can_do_is_refused_at_the_users_line():
    @cuda.jit
    def child(a):
        pass

    configured = child[1, 1]
    for function, words in (
        (lambda a: child[len(a), 32](a), "cannot launch"),
        (lambda a: child.forall(len(a))(a), "cannot launch"),
        (lambda a: configured(a), "cannot launch"),
        (lambda a: cuda.synchronize(), "`cuda.synchronize` works only on the host"),
        (lambda a: cuda.to_device(a), "`cuda.to_device` works only on the host"),
    ):
        with pytest.raises(TypingError, match=words) as caught:
            cuda.jit(function)[1, 1](np.zeros(3))
        assert caught.value.span.file == __file__ and "host" in str(caught.value)
