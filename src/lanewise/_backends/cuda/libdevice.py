"""NVIDIA's math library. Only the functions that a kernel calls are copied into its module."""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from lanewise._backends.llvm import toolchain
from lanewise._forks import COMPILING
from lanewise.errors import CudaSupportError

PREFIX = "__nv_"
METADATA_NUMBERS = 1000  # the library's own metadata is numbered below this

_FILE = "nvvm/libdevice/libdevice.10.bc"
_GLOBAL = re.compile(r"@([\w.$]+)")
_ITEM = re.compile(r"^(?:define [^\n]*\n.*?^}|declare [^\n]*|@[^\n]*)", re.M | re.S)
_SHARED = re.compile(r"^(?:%[^\n]* = type |attributes #|!\d)[^\n]*", re.M)
_QUESTION = re.compile(r"(?:tail )?call i32 @__nvvm_reflect\(ptr @([\w.]+)\)[^\n]*")


@cache
def locate() -> Path:
    """Return the library's file: from NVIDIA's wheel, or else from an installed toolkit."""
    wheels = importlib.util.find_spec("nvidia")
    for folder in (wheels and wheels.submodule_search_locations) or ():
        for path in sorted(Path(folder).glob(f"*/{_FILE}"), reverse=True):
            return path
    for toolkit in (*map(os.environ.get, ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")), "/usr/local/cuda"):
        if toolkit and Path(toolkit, _FILE).is_file():
            return Path(toolkit, _FILE)
    raise CudaSupportError(
        "NVIDIA's math library (libdevice, in the package `nvidia-nvvm`) is missing; "
        "run `pip install nvidia-nvvm`"
    )


@cache
def _library() -> tuple[dict[str, str], str]:
    """Return the text of each function and variable by name, and the text that they all rely on."""
    with COMPILING:
        llvm = toolchain.binding()
        text = str(llvm.parse_bitcode(locate().read_bytes(), llvm.create_context()))
    items = {name[1]: item for item in _ITEM.findall(text) if (name := _GLOBAL.search(item))}
    return items, "\n".join(_SHARED.findall(text))


def preamble() -> str:
    """Return the text that a module with `definitions` must start with."""
    return _library()[1] + "\n"


def definitions(names: Iterable[str], capability: tuple[int, int], flush: bool) -> dict[str, str]:
    """Return LLVM text for these functions and all that they use, by name."""
    items, _ = _library()
    # The library asks how it is being compiled. LLVM would take the answers from process-wide options.
    settings = {
        "__CUDA_FTZ": flush,
        "__CUDA_PREC_SQRT": 1,
        "__CUDA_ARCH": 100 * capability[0] + 10 * capability[1],
    }

    def answer(question: re.Match[str]) -> str:
        return f"add i32 0, {sum(value for name, value in settings.items() if name in items[question[1]])}"

    found, pending = dict[str, str](), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            text = _QUESTION.sub(answer, items[name])
            found[name] = re.sub(r"^define (internal )?", "define internal ", text)
            pending += [used for used in _GLOBAL.findall(text) if used in items]
    return found
