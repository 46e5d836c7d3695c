"""Lists, comprehensions, products and `match` give Python's answers."""

import enum
import itertools
import math

import numpy as np
import pytest

import lanewise
from lanewise import cuda
from lanewise.errors import TypingError

WEIGHTS = [[1, 2], [3, 4]]
k = 100


class Kind(enum.Enum):
    WALL = 0
    AIR = 1
    FIRE = 2


def lists(a, n):
    w = [a[0], a[1]] + [n] * 2
    first, *rest = w
    return w[n], w[-1], len(rest), first, WEIGHTS[n - 1][0], w[:2] == [a[0], a[1]], w == tuple(w), n in w


def comprehensions(a, n):
    x = 7
    grid = [[a[i] * j for j in range(3)] for i in range(2)]
    pairs = [x * y for x in range(4) if x % 2 for y in (x, n)]
    p, q = (x + k for x in a[:2].shape * 2)
    return *grid[1], *pairs, x, p, q, *(k for k in range(2)), k, *tuple(i * x for i, x in enumerate(pairs))


def folds(a, n):
    total = sum((a[i] for i in range(4) if a[i] > n), start=0.5)
    stops = any(a[i * 3] > 4 for i in range(9)), all(a[i * 3] < 4 for i in range(9))
    return total, *stops, math.prod(x + n for x in (1, 2)), max(a[i] % 4 for i in range(4))


def products(a, n):
    total = 0
    for i, j in np.ndindex(n, 3):
        total = total * 2 + i - j
    for index in np.ndindex((2, 2)):
        if index == (1, 0):
            continue
        total += WEIGHTS[index[0]][index[1]]
    for i, j, m in itertools.product(range(n, -3, -2), (5, 6), range(a[1])):
        total = (total * 3 + i * j + m) % 1009
        if i < 0:
            break
    for _ in np.ndindex(n, n - 2):
        total = -1
    for (i,), x in np.ndenumerate(a):
        total += i * x
    return total, sum(p - 2 * q for p, q in itertools.product(range(6), repeat=2))


def matches(a, n):
    total = 0
    for x in a:
        match x % 5, Kind(x % 3):
            case 0 | 1, Kind.WALL:
                total += 1
            case ((2 as two), _) if two == n:
                total += 10
            case other, Kind.AIR | Kind.FIRE:
                total += 100 * other
                continue
            case _:
                total += 1000
        total *= 2
    match n, 2:
        case total, 5:
            pass
    match n:
        case None | [_, _]:
            return 0, 0
        case -2:
            return 1, 0
    return total, n


def choices(a, n):
    def shifted(x):
        return x + n

    functions = [abs, shifted, lambda x: x * x]
    return functions[n](a[1]), functions[n - 1](a[1]), functions[n - 5](-4)


@pytest.mark.parametrize("function", [lists, comprehensions, folds, products, matches, choices])
def test_the_answer_is_pythons(function):
    @cuda.jit
    def kernel(a, n, out):
        out[:] = function(a, n)

    a = np.array([3, 2, 7, 6, 10, 4])
    expected = function(a, 2)
    out = np.zeros(len(expected))

    kernel[1, 1](a, 2, out)

    assert out.tolist() == list(expected)


def assigns(a):
    w = [1, 2]
    w[0] = 3


def extends(a):
    w = [1, 2]
    w += [3]


def matches_a_class(a):
    match a[0]:
        case float():
            pass


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (assigns, "a list cannot change(.|\n)*cuda.local.array"),
        (extends, "a list cannot change"),
        (lambda a: WEIGHTS.append(1), "a list cannot change"),
        (lambda a: a[[0, 1]], "index with a list"),
        (lambda a: [x for x in a], "length must be known"),  # noqa: C416
        (lambda a: [i for i in range(3) if a[i]], "decide the length"),
        (lambda a: zip((i for i in range(3)), a), "a generator here"),  # noqa: B905
        (matches_a_class, "`match` with classes"),
    ],
)
def test_mistakes(function, message):
    @cuda.jit
    def kernel(a):
        function(a)

    with pytest.raises(TypingError, match=message):
        kernel[1, 1](np.zeros(3))


def test_the_indices_of_a_thread_act_as_tuples():
    @cuda.jit
    def kernel(out):
        x, y, z = cuda.threadIdx
        place = cuda.int32x3(cuda.blockIdx) * cuda.blockDim + cuda.threadIdx
        out[place] = (
            100 * x + 10 * cuda.threadIdx[1] + z + y * len(cuda.gridDim) + (cuda.blockIdx == (1, 0, 0))
        )

    out = np.zeros((4, 3, 2))
    kernel[2, (2, 3, 2)](out)

    x, y, z = np.indices(out.shape)
    assert (out == 100 * (x % 2) + 13 * y + z + x // 2).all()


@pytest.mark.parametrize(
    ("shape", "block"),
    [((37, 5, 1), 0), ((3, 70, 9), 0), ((1, 1, 500), 0), ((9, 9, 9), (2, 3, 4)), ((4, 0, 4), 64)],
)
def test_forall_covers_several_axes(shape, block):
    @cuda.jit
    def kernel(out):
        i, j, m = cuda.grid(3)
        if i < out.shape[0] and j < out.shape[1] and m < out.shape[2]:
            out[i, j, m] += 1

    out = np.zeros(shape)
    kernel.forall(shape, block)(out)
    assert out.sum() == out.size and (out == 1).all()


def test_configure_sets_the_defaults_of_later_kernels():
    def body(a):
        a[0] = isinstance(a[0] * 0.5, np.float32)

    before = cuda.jit(body)
    lanewise.configure(weak_literals=True)
    try:
        during, overridden = cuda.jit(body), cuda.jit(body, weak_literals=False)
    finally:
        lanewise.configure(weak_literals=None)
    out = np.zeros((4, 1), np.float32)

    for kernel, row in zip((before, during, overridden, cuda.jit(body)), out, strict=True):
        kernel[1, 1](row)

    assert out.ravel().tolist() == [0, 1, 0, 0]
    with pytest.raises(TypeError, match="`device` can have no default"):
        lanewise.configure(device=True)
    with pytest.raises(TypeError, match="did you mean `weak_literals`"):
        lanewise.configure(weak_literal=True)
