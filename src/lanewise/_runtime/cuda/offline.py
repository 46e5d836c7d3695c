"""Compiling to PTX from a signature alone, which needs no GPU."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lanewise._backends.cuda.callee import Callee
from lanewise._backends.cuda.compiler import compile_kernel, symbol
from lanewise._backends.cuda.target import DEFAULT, Target
from lanewise._frontend.function import SourceFunction
from lanewise._frontend.kernel import translate
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._language.items import NONE, Array, Item, Static
from lanewise._language.registry import convert, rule
from lanewise._options import Options
from lanewise._runtime.cuda.device import CudaDevice
from lanewise._runtime.matching import array_types
from lanewise._runtime.selection import current_device
from lanewise._runtime.specialisation import assumptions_for, declared_form
from lanewise._runtime.usage import array_usage
from lanewise._types.base import ArrayType, Signature, Type
from lanewise._types.compounds import none
from lanewise._types.scalars import ScalarType, uint8
from lanewise._types.signatures import read_signature
from lanewise.errors import TypingError, UnsupportedError

_RESULT = ArrayType(uint8, 0, "C")  # takes one parameter, a pointer
_C_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*|_[A-Za-z0-9_]+")


def compile(
    pyfunc: Callable[..., Any],
    sig: object,
    debug: bool | None = None,
    lineinfo: bool = False,
    device: bool = True,
    fastmath: bool = False,
    cc: tuple[int, int] | None = None,
    opt: bool | None = None,
    abi: str = "c",
    abi_info: Mapping[str, str] | None = None,
    output: str = "ptx",
    forceinline: bool = False,
    launch_bounds: object = None,
) -> tuple[str, Type]:
    """Return the PTX of a device function or, with `device=False` and `abi="numba"`, of a kernel.

    The result type comes with it. `cc` is the compute capability: by default the current GPU's, or 7.5.
    A function that `cuda.jit` has decorated keeps its options, except where these arguments set them.
    """
    if output != "ptx" or forceinline:
        raise UnsupportedError("lanewise compiles to PTX only, not to LTO-IR")
    if abi not in ("c", "numba") or (abi == "c" and not device):
        raise UnsupportedError(
            f"the ABI is 'numba' for a kernel, and that or 'c' for a function; not {abi!r}"
        )
    source = (
        pyfunc
        if isinstance(pyfunc, SourceFunction)
        else SourceFunction(getattr(pyfunc, "py_func", pyfunc), Options())
    )
    own, signature = source._options, read_signature(sig)
    options = replace(
        own,
        debug=own.debug if debug is None else bool(debug),
        opt=own.opt if opt is None else bool(opt),
        lineinfo=own.lineinfo or bool(lineinfo),
        fastmath=own.fastmath or bool(fastmath),
    )
    callee, types = None, signature.args
    if device:
        function, result, scalars = _device_function(source, signature, options)
        name = (abi_info or {}).get("abi_name", function.name)
        if abi != "c" or not _C_NAME.fullmatch(name):
            if abi == "c" and name != function.name:
                raise ValueError(f"`abi_name` must be a C identifier, not {name!r}")
            name = symbol(function.name, "function")
        callee, types = Callee(name, "c" if abi == "c" else "numba", scalars), (_RESULT, *types)
    elif signature.return_type not in (None, none):
        raise TypingError(f"a kernel's result type must be `void`, not `{signature.return_type}`")
    else:
        function, result = translate(source, types, options), none
    return ptx_for(function, array_types(types), options, cc, callee), result


def compile_ptx(
    pyfunc: Callable[..., Any],
    sig: object,
    debug: bool | None = None,
    lineinfo: bool = False,
    device: bool = False,
    fastmath: bool = False,
    cc: tuple[int, int] | None = None,
    opt: bool | None = None,
    abi: str = "numba",
    abi_info: Mapping[str, str] | None = None,
    forceinline: bool = False,
    launch_bounds: object = None,
) -> tuple[str, Type]:
    """Return the PTX of a kernel or, with `device=True`, of a device function; otherwise as `compile`."""
    return compile(pyfunc, sig, debug, lineinfo, device, fastmath, cc, opt, abi, abi_info, "ptx", forceinline)


def ptx_for(
    function: ir.Function,
    arrays: Sequence[ArrayType],
    options: Options,
    capability: tuple[int, int] | None,
    callee: Callee | None = None,
) -> str:
    """Return the PTX that serves all arrays of these types that are aligned as in CUDA C."""
    assumptions = assumptions_for(array_usage(function), list(map(declared_form, arrays)), wide=True)
    return compile_kernel(function, assumptions, options, _target(capability), callee).ptx


def _target(capability: tuple[int, int] | None) -> Target:
    if capability is None:
        device = current_device()
        return device.target if isinstance(device, CudaDevice) else Target(DEFAULT)
    if not isinstance(capability, tuple | list) or len(capability) != 2:
        raise TypeError(f"`cc` is a compute capability such as `(9, 0)`, not {capability!r}")
    return Target.for_capability((operator.index(capability[0]), operator.index(capability[1])))


class _Outcome:
    """Learns what a device function returns."""

    def __init__(self, declared: Type | None) -> None:
        self.declared = declared
        self.item: Item = NONE


def _hand_back(*arguments: object) -> None:
    """Stands for the rule below."""


@rule(_hand_back, Static, Array)
def _store_result(build: Builder, outcome: Static, place: Array, value: Item) -> Item:
    found = outcome.value
    assert isinstance(found, _Outcome)
    if found.declared is not None:
        value = NONE if found.declared == none else convert(build, value, found.declared)
    found.item, offset = value, 0
    for scalar in value.leaves():
        offset += -offset % scalar.type.itemsize
        build.store(ir.Address(place.base, place.offset, offset), scalar)
        offset += scalar.type.itemsize
    return NONE


def _device_function(
    source: SourceFunction, signature: Signature, options: Options
) -> tuple[ir.Function, Type, tuple[ScalarType, ...]]:
    """Return a kernel that stores what the function returns, the type of that, and its scalars."""
    outcome = _Outcome(signature.return_type)

    def caller(result: Any, *arguments: Any) -> None:
        _hand_back(outcome, result, source(*arguments))  # type: ignore[operator]

    function = translate(SourceFunction(caller, options), (_RESULT, *signature.args), options)
    scalars = tuple(value.type for value in outcome.item.leaves())
    return replace(function, name=source.py_func.__name__), outcome.item.type, scalars
