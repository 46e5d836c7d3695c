"""NVIDIA's compilers, from its wheels. They need no GPU."""

from __future__ import annotations

import functools
import importlib.util
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

ARCHITECTURES = (75, 90, 120)


def is_installed():
    return bool(importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings"))


def is_on_hardware():
    """Say whether this is `make test-gpu`."""
    return os.environ.get("LANEWISE_DEVICE", "").startswith("cuda") and "LANEWISE_STAND_IN" not in os.environ


def require():
    """Skip the calling test module where NVIDIA publishes no wheels."""
    if not is_installed():
        pytest.skip("needs NVIDIA's wheels, which exist for Linux and Windows only", allow_module_level=True)


@functools.cache
def _ptxas():
    from cuda import pathfinder

    return pathfinder.find_nvidia_binary_utility("ptxas") or "ptxas"


@functools.lru_cache(maxsize=64)
def assemble(ptx, architecture):
    """Have ptxas build `ptx`, and return its report on registers and memory."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [_ptxas(), "--verbose", f"--gpu-name=sm_{architecture}", "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"ptxas refused the PTX for sm_{architecture}:\n{done.stderr}"
    return done.stderr


def compile_cuda_c(source, architecture=75, *options):
    """Return the PTX that NVRTC makes of CUDA C."""
    from cuda import pathfinder
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    headers = pathfinder.find_nvidia_header_directory("cudart")
    flags = [flag.encode() for flag in (f"-arch=compute_{architecture}", f"-I{headers}", *options)]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert not status, log.decode()
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    nvrtc.nvrtcDestroyProgram(program)
    return ptx.rstrip(b"\0").decode()
