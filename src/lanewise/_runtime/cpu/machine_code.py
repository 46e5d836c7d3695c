"""Turns LLVM IR into an object file, or finds that file on disk."""

from __future__ import annotations

from lanewise._backends.cpu.compiler import is_light, optimised
from lanewise._backends.cpu.target import Target
from lanewise._backends.llvm import toolchain
from lanewise._forks import COMPILING
from lanewise._runtime.disk_cache import cached


def machine_code(text: str, target: Target) -> bytes:
    """The IR has every callee, captured value and option built in, so an entry cannot be stale."""

    def compiled() -> bytes:
        with COMPILING:
            module, machine = optimised(text, target)
            return bytes(machine.emit_object(module))

    settings = toolchain.fingerprint(), str(is_light(text)), target.triple, target.cpu, target.features
    return cached((*settings, *target.code_model, text), compiled)
