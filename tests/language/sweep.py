"""Feeds the front end every function of some modules. Each must compile or get a diagnostic.

python tests/language/sweep.py MODULE ...
"""

import collections
import importlib
import inspect
import sys
import warnings
from types import FunctionType

import numpy as np

from lanewise import cuda
from lanewise.errors import TypingError


def functions(module):
    owners = [module, *(each for each in vars(module).values() if inspect.isclass(each))]
    found = (getattr(each, "__func__", each) for owner in owners for each in list(vars(owner).values()))
    return [each for each in found if isinstance(each, FunctionType) and each.__module__ == module.__name__]


def outcome(function, sample):
    """Any other exception is a bug, and passes through."""

    def kernel(arguments):
        function(*arguments)

    count = function.__code__.co_argcount - len(function.__defaults__ or ())
    try:
        with warnings.catch_warnings(action="ignore"):
            cuda.jit(kernel).specialize((sample,) * count)
    except TypingError as error:
        assert error.span is not None, error
        return "diagnosed"
    return "compiled"


def sweep(name):
    each = functions(importlib.import_module(name))
    return collections.Counter(
        outcome(function, sample) for function in each for sample in (1, 0.5, np.zeros(3))
    )


if __name__ == "__main__":
    print(dict(sum(map(sweep, sys.argv[1:]), collections.Counter())))
