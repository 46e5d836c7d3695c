"""Show the versions, the devices, and why a GPU is not usable."""

from __future__ import annotations

import argparse
import platform
import warnings
from collections.abc import Callable

import lanewise
from lanewise._cli import cache
from lanewise._cli.output import show
from lanewise.errors import CudaSupportError, LanewiseError, LanewiseWarning

_NEEDED = ("numpy", "ml_dtypes", "llvmlite")
_OPTIONAL = ("cuda-bindings", "nvidia-nvvm", "numba", "numba-cuda")
_INSTRUCTIONS = ("avx512f", "avx2", "neon", "sse2")  # widest first


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def main(options: argparse.Namespace) -> int:
    """Return 1 if kernels cannot run with the present settings. Having no GPU is no failure."""
    needed = [
        _show("lanewise", lambda: lanewise.__version__),
        _show("python", lambda: f"{platform.python_version()} on {platform.system()} {platform.machine()}"),
        _show("packages", _packages),
        _show("llvm", _llvm),
        _show("cpu", _cpu),
        _show("threads", _threads),
    ]
    _show("gpu", _gpus)
    needed.append(_show("kernels on", _default))
    _show("cache", cache.summary)
    return 0 if all(needed) else 1


def _show(label: str, describe: Callable[[], str]) -> bool:
    """Print one row, and return whether it could be found. People ask when something is broken."""
    try:
        text, is_sound = describe(), True
    except (LanewiseError, ImportError, OSError, RuntimeError, ValueError) as error:
        text, is_sound = f"error: {error}", False
    show(f"{label:<12}" + text.replace("\n", "\n" + " " * 12))
    return is_sound


def _packages() -> str:
    from importlib import metadata

    found = []
    for name in (*_NEEDED, *_OPTIONAL):
        try:
            found.append(f"{name} {metadata.version(name)}")
        except metadata.PackageNotFoundError:
            if name in _NEEDED:
                found.append(f"{name} missing")
    return ", ".join(found)


def _llvm() -> str:
    from lanewise._backends.llvm import toolchain

    return ".".join(map(str, toolchain.binding().llvm_version_info))


def _cpu() -> str:
    from lanewise._backends.cpu.target import target_named

    target = target_named(None)
    instructions = next((f" ({name})" for name in _INSTRUCTIONS if name in target.enabled), "")
    size = target.register_bytes
    return f"{target.cpu}, {size * 8}-bit SIMD{instructions}: {size // 4} float32 lanes in a register"


def _threads() -> str:
    from lanewise._runtime.devices.cpu.threads import thread_count, thread_limit

    count, limit = thread_count(), thread_limit()
    return str(count) if limit == count else f"{limit} of {count}, as OMP_NUM_THREADS asks"


def _gpus() -> str:
    from lanewise._runtime.devices.selection import gpus

    try:
        devices = gpus()
    except CudaSupportError as error:
        return f"none usable: {error}"
    return "\n".join(
        "{}: {}, compute capability {}.{}, CUDA {}.{}".format(
            device,
            device.name,
            device.attribute("COMPUTE_CAPABILITY_MAJOR"),
            device.attribute("COMPUTE_CAPABILITY_MINOR"),
            *device.versions(),
        )
        for device in devices
    )


def _default() -> str:
    from lanewise._runtime.devices.selection import default_device

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LanewiseWarning)  # the row above has given the reason
        return str(default_device())
