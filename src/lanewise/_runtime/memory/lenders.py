"""What is known about the ways of PyTorch, CuPy and JAX beyond the protocols that they follow."""

from __future__ import annotations

import dis
import os
import sys
from functools import lru_cache
from types import CodeType

from lanewise._runtime.devices.protocol import Loan

_GPU_LIBRARIES = ("torch", "jax", "cupy")
_WAYS_TO_ASK = ("__cuda_array_interface__", "getattr", "hasattr", "attrgetter", "getmembers")


def heeds_streams() -> bool:
    """Return False if the program has told Numba that it orders other libraries' streams itself."""
    return os.environ.get("NUMBA_CUDA_ARRAY_INTERFACE_SYNC") != "0"


def loan_of(owner: object, named: int | None) -> Loan:
    """Return the owner for a view of a GPU's memory whose array interface has `named` a stream, or none.

    PyTorch and CuPy work on whichever stream is current, and reuse memory in that stream's order.
    """
    if (torch := sys.modules.get("torch")) and isinstance(owner, getattr(torch, "Tensor", ())):
        return Loan(owner, _pytorchs_stream)
    if (cupy := sys.modules.get("cupy")) and isinstance(owner, getattr(cupy, "ndarray", ())):
        return Loan(owner, _cupys_stream)
    return Loan(owner, named)


def _pytorchs_stream(gpu: int) -> int:
    return int(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)


def _cupys_stream(gpu: int) -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)


def is_read_by_gpu_library() -> bool:
    """Return whether a library, not the program, is asking for an array's `__cuda_array_interface__`.

    Numba programs read that attribute on any device. But `torch.as_tensor` and its like take it to mean
    that the memory is on a GPU. They ask from their own modules, or from native code that the program calls.
    """
    frame = sys._getframe(1)
    while frame.f_code.co_name == "__cuda_array_interface__" and frame.f_back:
        frame = frame.f_back
    if not any(map(sys.modules.__contains__, _GPU_LIBRARIES)):
        return False
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in _GPU_LIBRARIES or not _asks_by_name(frame.f_code, frame.f_lasti)


@lru_cache(maxsize=256)
def _asks_by_name(code: CodeType, offset: int) -> bool:
    """Return whether the expression that an instruction completes reads an attribute by its name."""
    instructions = list(dis.get_instructions(code))
    last = max(at for at, each in enumerate(instructions) if each.offset <= offset)
    start = _start(instructions[last])
    for instruction in reversed(instructions[: last + 1]):
        if instruction.argval in _WAYS_TO_ASK and _start(instruction) >= start:
            return True
    return False


def _start(instruction: dis.Instruction) -> tuple[int, int]:
    place = instruction.positions
    return (place.lineno or 0, place.col_offset or 0) if place else (0, 0)
