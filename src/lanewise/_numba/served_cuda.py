"""What `numba.cuda` resolves to: all of `lanewise.cuda`, with Numba's defaults where the two differ.

No module of ours may have "numba.cuda" in its name: numba-cuda's import hook takes any such name for its own.
"""

from __future__ import annotations

import functools as _functools
from typing import Any as _Any

import lanewise.cuda as __wrapped__  # a pickled kernel names that module in place of this one

__all__ = __wrapped__.__all__
__path__: list[str] = []  # makes this a package, whose submodules the import hook finds


@_functools.wraps(__wrapped__.jit, assigned=("__doc__",))
def jit(*arguments: _Any, **options: _Any) -> _Any:
    return __wrapped__.jit(*arguments, **{"separate_host_arrays": True, **options})


def __getattr__(name: str) -> _Any:
    return globals().setdefault(name, getattr(__wrapped__, name))


def __dir__() -> list[str]:
    return dir(__wrapped__)
