"""How a function that other PTX calls hands back its result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from lanewise._backends.llvm.writer import Writer
from lanewise._types.scalars import ScalarType, boolean, uint8


@dataclass(frozen=True, slots=True)
class Callee:
    """The IR stores the scalars of the result, laid out as a C struct, through its first parameter.

    Under Numba's convention the caller gives that pointer and gets a status of zero. Under C's there is no
    such parameter, and the result comes back by value.
    """

    name: str
    abi: Literal["c", "numba"]
    results: tuple[ScalarType, ...]

    def result_space(self, writer: Writer) -> str:
        return writer.at_entry(f"alloca {self._struct(writer)}, align 8")

    def emit_return(self, writer: Writer, pointer: str) -> str:
        """End the function, and return its LLVM result type."""
        if self.abi == "numba" or not self.results:
            form, value = ("i32", "0") if self.abi == "numba" else ("void", "")
        else:
            form = self._struct(writer) if len(self.results) > 1 else self._struct(writer)[1:-1]
            value = writer.value(f"load {form}, ptr {pointer}")
        writer.do(f"ret {form} {value}")
        extends = self.abi == "c" and len(self.results) == 1 and not self.results[0].is_float
        return f"{'signext' if self.results[0].signed else 'zeroext'} {form}" if extends else form

    def _struct(self, writer: Writer) -> str:
        return (
            f"{{{', '.join(str(writer.form(uint8 if type is boolean else type)) for type in self.results)}}}"
        )
