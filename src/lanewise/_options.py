"""The options of `cuda.jit` that shape a kernel's code and its launches."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from typing import Any

# The usual room for a thread's recursive calls. A GPU sets it aside for all the threads that it can hold.
CPU_STACK_BYTES, GPU_STACK_BYTES = 32 * 1024, 4 * 1024


@dataclass(frozen=True, slots=True)
class Options:
    """They are as the user gave them, so `None` may leave one to the device or the caller."""

    boundscheck: bool | None = None  # None: on for the CPU, and for a GPU only with `debug`
    check: bool | None = None  # None: as `LANEWISE_CHECK` says
    wraparound: bool | None = None  # None: as the caller, or else on with a warning in checking mode
    debug: bool = False
    fma: bool = True
    fastmath: bool = False
    opt: bool = True  # False skips the optional passes
    lineinfo: bool = False
    max_registers: int | None = None
    launch_bounds: tuple[int, ...] = ()  # the most threads in a block, then CUDA's two hints, as far as given
    weak_literals: bool | None = None  # None: off for a kernel, and as its caller for a device function
    stack_bytes: int | None = None  # for each thread of a kernel that uses recursion. None: as above
    separate_host_arrays: bool = False  # as in Numba, NumPy arguments that overlap are separate copies


def checks_by_default() -> bool:
    setting = os.environ.get("LANEWISE_CHECK", "").strip()
    if setting not in ("", "0", "1"):
        raise ValueError(f"LANEWISE_CHECK must be 0 or 1, not {setting!r}")
    return setting == "1"


def stops_at_errors() -> bool:
    return os.environ.get("LANEWISE_PDB") == "1"


def running_coverage() -> Any:
    """Return coverage.py's object, if it is measuring."""
    current = getattr(getattr(sys.modules.get("coverage"), "Coverage", None), "current", None)
    return current() if current and os.environ.get("LANEWISE_COVERAGE") != "0" else None
