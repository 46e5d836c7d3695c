"""The decorator that makes kernels and device functions."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, overload

from lanewise._forks import IMPORTING
from lanewise._options import Options
from lanewise._runtime.launch.configuration import read_launch_bounds
from lanewise._runtime.launch.dispatcher import Dispatcher
from lanewise._types.base import Signature, declared_type
from lanewise._types.numba import from_numba
from lanewise._types.signatures import read_signatures
from lanewise.errors import UnsupportedError

_OPTIONS = tuple(field.name for field in dataclasses.fields(Options))
_COUNTS = {"max_registers": 2**31 - 1, "stack_bytes": 500 * 1024}  # and the greatest of each
# Numba's hints to its own compiler, which change no answer.
_HINTS = (
    "inline",
    "forceinline",
    "cache",
    "lto",
    "shared_memory_carveout",
    "nopython",
    "nogil",
)
_DEFAULTS: dict[str, Any] = {}  # those that `configure` has set
_LEFT_OUT = {
    "link": "lanewise does not link CUDA C or PTX files; write those functions in Python",
}


@overload
def jit(
    func_or_sig: Signature | str | tuple[Any, ...] | list[Any] | None = None,
    device: bool = False,
    **options: Any,
) -> Callable[[Callable[..., Any]], Dispatcher]: ...
@overload
def jit(func_or_sig: Callable[..., Any], device: bool = False, **options: Any) -> Dispatcher: ...


def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Make a function a kernel or, with `device=True`, a function that kernels call.

    Use it bare, with options, or with a signature or a list of them. A kernel with signatures is checked at
    once and takes only those types; one without is checked at its first launch with each set of types.

    boundscheck    check every index: by default on the CPU, and on a GPU only with `debug`
    check          look for races, reads of unwritten memory and missing threads, on the CPU
    wraparound     False puts a computed index out of range if it is negative; `a[-1]` still works
    debug          report errors on a GPU as on the CPU
    fma            False keeps each multiply and add apart, so that all devices give the same bits
    fastmath       allow approximate float32 functions
    weak_literals  Python's numbers take the type of the other operand, so `x * 0.5` stays float32
    opt            False skips optimisation
    lineinfo       give GPU profilers the Python lines
    max_registers  limit a GPU thread's registers
    launch_bounds  the most threads in a block; or a tuple that adds the least blocks on a multiprocessor
    stack_bytes    the room that each thread has for recursive calls
    extensions     objects whose `prepare_args` may replace the arguments of a launch

    With `separate_host_arrays`, NumPy arguments that overlap are separate copies, as they are in Numba.
    """
    extensions = options.pop("extensions", None) or ()
    own, settings = _read_options(options), _read_options(_DEFAULTS | options)
    signatures = () if is_function(func_or_sig) or func_or_sig is None else read_signatures(func_or_sig)

    def decorate(function: Callable[..., Any]) -> Dispatcher:
        # `functools.wraps` copies a kernel's `py_func` to the function that wraps it.
        body = function if isinstance(function, FunctionType) else getattr(function, "py_func", function)
        is_ours = str(getattr(body, "__module__", "")).startswith("lanewise.")
        dispatcher = Dispatcher(body, own if is_ours else settings, signatures, bool(device))
        dispatcher.extensions.extend(extensions)
        if not device:
            for signature in signatures:
                dispatcher.compile(signature)
        return dispatcher

    return decorate(func_or_sig) if is_function(func_or_sig) else decorate


def configure(**options: Any) -> None:
    """Set the defaults of `cuda.jit` for the functions that are defined from now on. `None` resets one."""
    if own := sorted(options.keys() & {"device", "extensions"}):
        raise TypeError(f"`{own[0]}` can have no default; give it to each `cuda.jit` that needs it")
    _read_options(options)  # for its errors
    _DEFAULTS.update(options)


def is_function(subject: object) -> bool:
    """Return whether a decorator's first argument is the function. Types can be called too."""
    return callable(subject) and not declared_type(subject) and not from_numba(subject)


def _read_options(given: Mapping[str, Any]) -> Options:
    settings: dict[str, Any] = {}
    for name, value in given.items():
        if name in _LEFT_OUT:
            if value:
                raise UnsupportedError(_LEFT_OUT[name])
        elif name in _OPTIONS:
            if value is not None:
                settings[name] = _read_option(name, value)
        elif name not in _HINTS:
            with IMPORTING:
                import difflib

            guesses = difflib.get_close_matches(name, ("device", *_OPTIONS, *_HINTS), 1)
            advice = f"did you mean `{guesses[0]}`?" if guesses else f"its options are {', '.join(_OPTIONS)}"
            raise TypeError(f"`cuda.jit` has no option `{name}`; {advice}")
    return Options(**settings)


def _read_option(name: str, value: Any) -> bool | int | tuple[int, ...]:
    if name == "launch_bounds":
        return read_launch_bounds(value)
    if name in _COUNTS:
        if not 1 <= operator.index(value) <= _COUNTS[name]:
            raise ValueError(f"`{name}` must be from 1 to {_COUNTS[name]}, not {value}")
        return operator.index(value)
    if name == "fastmath" and isinstance(value, set | frozenset | dict):  # LLVM's flags, as Numba takes them
        flags = {flag for flag in value if not isinstance(value, dict) or value[flag]}
        return "fast" in flags or "afn" in flags
    if value not in (True, False):
        raise TypeError(f"the option `{name}` is True or False, not {value!r}")
    return bool(value)
