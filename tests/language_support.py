"""Runs a plain function in a kernel, so that a test can compare it with the same function in Python."""

import numpy as np

from lanewise import cuda


def evaluate(function, *arguments, count=1, dtype=np.float64, **options):
    """Return the `count` numbers that one thread gets from `function(*arguments)`."""

    @cuda.jit(**options)
    def kernel(out, arguments):
        out[:] = function(*arguments)

    out = np.zeros(count, dtype)
    kernel[1, 1](out, arguments)
    return out.tolist() if count > 1 else out.item()


def each(function, *columns, count=1, dtype=np.float64, **options):
    """Return an array with a row of `count` results for each row of the columns, one thread to a row."""

    @cuda.jit(**options)
    def kernel(out, columns):
        i = cuda.grid(1)
        if i < len(out):
            row = ()
            for column in columns:
                row += (column[i],)
            out[i] = function(*row)

    out = np.zeros((len(columns[0]), count), dtype)
    kernel[len(out) // 64 + 1, 64](out, tuple(np.asarray(column) for column in columns))
    return out if count > 1 else out[:, 0]


def pairs(left, right=None):
    """Return two columns that hold every pair."""
    right = left if right is None else right
    return np.repeat(left, len(right)), np.tile(right, len(left))


def explanation(error):
    """Return the words of a `TypingError` without its excerpt, which may hold the words that a test wants."""
    return " ".join([error.message, error.label, error.hint])
