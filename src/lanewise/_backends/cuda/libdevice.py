"""NVIDIA's math library. Only the functions that a kernel calls are copied into its module."""

from __future__ import annotations

import importlib.util
import os
from functools import cache
from pathlib import Path
from typing import Any

from lanewise._backends.llvm import toolchain
from lanewise.errors import CudaSupportError

PREFIX = "__nv_"

_FILE = "nvvm/libdevice/libdevice.10.bc"

# The library asks how it is being compiled, by passing a name such as "__CUDA_FTZ" to a function. LLVM would
# take the answers from options of the whole process, so ours stands in. It reads four bytes after "__CUDA_".
_ANSWER = """
define linkonce_odr i32 @"libdevice.answer"(ptr %name) alwaysinline {{
  %place = getelementptr i8, ptr %name, i64 7
  %word = load i32, ptr %place, align 1
  switch i32 %word, label %other [i32 {ARCH}, label %arch i32 {FTZ}, label %flush i32 {PREC}, label %precise]
arch:
  ret i32 {arch}
flush:
  ret i32 {flush}
precise:
  ret i32 1
other:
  ret i32 0
}}
"""
_WORDS = {name: int.from_bytes(name.encode(), "little") for name in ("ARCH", "FTZ", "PREC")}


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


def link(module: Any, machine: Any, context: Any, capability: tuple[int, int], flush: bool) -> None:
    """Give a module the library's functions that it declares, and all that those use. Hold `COMPILING`."""
    if not any(each.is_declaration and each.name.startswith(PREFIX) for each in module.functions):
        return
    own = {each.name for each in module.functions if not each.is_declaration}
    library = toolchain.binding().parse_bitcode(locate().read_bytes(), context)
    library.triple, library.data_layout = module.triple, module.data_layout
    library.get_function("__nvvm_reflect").name = "libdevice.answer"
    for function in library.functions:
        if not function.is_declaration and function.linkage.name == "external":
            function.linkage = "linkonce_odr"  # which the linker copies only if it is needed
    module.link_in(library)
    answer = _ANSWER.format(**_WORDS, arch=100 * capability[0] + 10 * capability[1], flush=int(flush))
    module.link_in(toolchain.parse(answer, machine, context))
    for function in module.functions:
        if not function.is_declaration and function.name not in own:
            function.linkage = "internal"
