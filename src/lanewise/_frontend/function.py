"""A Python function that has been handed to `cuda.jit`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from lanewise._frontend.source.text import file_lines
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
