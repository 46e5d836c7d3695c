"""Compiling to PTX from a signature alone, which needs no GPU."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lanewise._analysis.usage import array_usage
from lanewise._backends.cuda.callee import Callee
from lanewise._backends.cuda.compiler import compile_kernel, symbol
from lanewise._backends.cuda.target import DEFAULT, GpuTarget
from lanewise._frontend.function import NO_CAPTURE_IN_PTX, SourceFunction, declaration_of
from lanewise._frontend.kernel import RESULT_POINTER, as_returned, translate, translate_function
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._options import Options
from lanewise._passes.specialise import drop_checker_notes
from lanewise._runtime.devices.cuda.device import CudaDevice
from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.launch.configuration import read_launch_bounds
from lanewise._runtime.launch.specialisation import assumptions_for, declared_traits
from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import none
from lanewise._types.parameters import array_types, with_bare_pointers
from lanewise._types.signatures import read_signature
from lanewise.errors import TypingError, UnsupportedError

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
    own, signature = declaration_of(source).options, read_signature(sig)
    options = replace(
        own,
        debug=own.debug if debug is None else bool(debug),
        opt=own.opt if opt is None else bool(opt),
        lineinfo=own.lineinfo or bool(lineinfo),
        fastmath=own.fastmath or bool(fastmath),
        launch_bounds=own.launch_bounds if launch_bounds is None else read_launch_bounds(launch_bounds),
    )
    callee, types = None, tuple(map(with_bare_pointers, signature.args))
    if device:
        function, item = translate_function(source, types, options, signature.return_type)
        result = item.type if item else none
        scalars = tuple(leaf.type for leaf in as_returned(Builder(), item).leaves()) if item else ()
        name = (abi_info or {}).get("abi_name", function.name)
        if abi != "c" or not _C_NAME.fullmatch(name):
            if abi == "c" and name != function.name:
                raise ValueError(f"`abi_name` must be a C identifier, not {name!r}")
            name = symbol(function.name, "function")
        callee, types = Callee(name, "c" if abi == "c" else "numba", scalars), (RESULT_POINTER, *types)
    elif signature.return_type not in (None, none):
        raise TypingError(f"a kernel's result type must be `void`, not `{signature.return_type}`")
    else:
        function, result = translate(source, types, options), none
    if function.captured:
        raise UnsupportedError(NO_CAPTURE_IN_PTX)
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
    return compile(
        pyfunc,
        sig,
        debug,
        lineinfo,
        device,
        fastmath,
        cc,
        opt,
        abi,
        abi_info,
        "ptx",
        forceinline,
        launch_bounds,
    )


def compile_all(
    pyfunc: Callable[..., Any], sig: object, *arguments: Any, **options: Any
) -> tuple[list[str], Type]:
    """As `compile`, with the PTX in a list. That holds every callee, so the list has no other item."""
    ptx, result = compile(pyfunc, sig, *arguments, **options)
    return [ptx], result


def ptx_for(
    function: ir.Function,
    arrays: Sequence[ArrayType],
    options: Options,
    capability: tuple[int, int] | None,
    callee: Callee | None = None,
) -> str:
    """Return the PTX that serves all arrays of these types that are aligned as in CUDA C."""
    assumptions = assumptions_for(
        array_usage(function), list(map(declared_traits, arrays)), wide_accesses=True
    )
    function = drop_checker_notes(function) if options.check else function
    return compile_kernel(function, assumptions, options, _target(capability), callee).ptx


def _target(capability: tuple[int, int] | None) -> GpuTarget:
    if capability is None:
        device = current_device()
        return device.target if isinstance(device, CudaDevice) else GpuTarget(DEFAULT)
    if not isinstance(capability, tuple | list) or len(capability) != 2:
        raise TypeError(f"`cc` is a compute capability such as `(9, 0)`, not {capability!r}")
    return GpuTarget.for_capability((operator.index(capability[0]), operator.index(capability[1])))
