"""The switches for programs that need more of a GPU than `numba.cuda`, and the advice to use them."""

from __future__ import annotations

import re
import sys
from typing import Any

HELP = {
    "--cupy": "serve `cupy` from NumPy",
    "--torch": 'let PyTorch\'s "cuda" tensors live on the CPU',
    "--no-boundscheck": "let kernels reach a little past their arrays, as a GPU does",
}
_NO_GPU_IN_TORCH = re.compile(
    "not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|NVIDIA driver on your system"
)


def switch_for(error: BaseException) -> str | None:
    """Return the switch that would let a program get past an error."""
    is_missing = isinstance(error, ImportError) and str(error.name).partition(".")[0] in ("cupy", "cupyx")
    is_served = type(sys.modules.get("cupy")).__module__.startswith("lanewise")
    if (is_missing and not is_served) or type(error).__name__ in ("CUDARuntimeError", "CUDADriverError"):
        return "--cupy"
    if isinstance(error, IndexError) and hasattr(error, "_culprit") and "is out of bounds" in str(error):
        return "--no-boundscheck"
    return (
        "--torch"
        if isinstance(error, AssertionError | RuntimeError) and _NO_GPU_IN_TORCH.search(str(error))
        else None
    )


def advise(error: BaseException) -> None:
    if switch := switch_for(error):
        keyword = {"--no-boundscheck": "boundscheck=False"}.get(switch, f"{switch[2:]}=True")
        error.add_note(
            f"To {HELP[switch]}, use `lanewise run {switch}`, `pytest --lanewise-{switch[2:]}` or "
            f"`lanewise.install({keyword})`."
        )


def advise_at_exit() -> None:
    report = sys.excepthook

    def advised(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        advise(error)
        report(kind, error, traceback)

    sys.excepthook = advised
