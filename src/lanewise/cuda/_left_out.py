"""The parts of `numba.cuda` that lanewise leaves out. They can be imported, and say so when they are used."""

from __future__ import annotations

from typing import Any, NoReturn

from lanewise.errors import UnsupportedError

_LINKING = "lanewise does not link CUDA C or PTX; write the function in Python with `cuda.jit(device=True)`"
_SHARING = "lanewise does not share device memory between processes; pickle the array, which copies it"
_MANAGING = "lanewise has no plug-in memory managers; allocate with the other library and pass its arrays"

REASONS = {
    **dict.fromkeys(("declare_device", "LinkableCode", "CUSource", "PTXSource", "Cubin"), _LINKING),
    **dict.fromkeys(("Fatbin", "LTOIR", "Archive", "Object"), _LINKING),
    **dict.fromkeys(("open_ipc_array", "IpcHandle", "GetIpcHandleMixin"), _SHARING),
    **dict.fromkeys(("set_memory_manager", "BaseCUDAMemoryManager", "HostOnlyCUDAMemoryManager"), _MANAGING),
}


def __getattr__(name: str) -> Any:
    if name not in REASONS:
        raise AttributeError(name)

    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise UnsupportedError(f"`cuda.{name}` is not supported: {REASONS[name]}")

    return type(name, (), {"__new__": refuse})  # a class, since programs subclass some of these
