"""A Python function that has been handed to `cuda.jit`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from lanewise._frontend.source.text import Lines, file_lines
from lanewise._options import Options
from lanewise._types.base import Signature
from lanewise.errors import UnsupportedError

NO_CAPTURE_IN_PTX = "PTX cannot hold the address of a device array; pass the array as an argument"


class SourceFunction:
    """The base of kernels and device functions: a function, its options and the text of its file."""

    def __init__(
        self,
        py_func: Callable[..., Any],
        options: Options,
        signatures: Sequence[Signature] = (),
        is_device: bool = False,
    ) -> None:
        if not isinstance(py_func, FunctionType):
            raise TypeError(f"`cuda.jit` takes a Python function, not `{type(py_func).__name__}`")
        self.py_func: FunctionType = py_func
        self._options = options
        self._declared_signatures = tuple(signatures)
        self._is_device = is_device
        self._lines = file_lines(py_func)  # now, since the file may be edited before the first launch

    def _device_view(self, array: object) -> Any:
        """Return a device array over the memory of an array that the function captures."""
        raise UnsupportedError(NO_CAPTURE_IN_PTX)


class Declaration(NamedTuple):
    """What `cuda.jit` was given. A kernel keeps these under private names, since users can see the kernel."""

    py_func: Any
    options: Options
    signatures: tuple[Signature, ...]
    is_device: bool
    lines: Lines


def declaration_of(function: SourceFunction) -> Declaration:
    return Declaration(
        function.py_func,
        function._options,
        function._declared_signatures,
        function._is_device,
        function._lines,
    )
