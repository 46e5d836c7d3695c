"""Turns LLVM IR into an object file, or finds that file on disk."""

from __future__ import annotations

from typing import Any

from lanewise._backends.cpu.target import Target
from lanewise._backends.llvm import toolchain
from lanewise._forks import COMPILING
from lanewise._runtime.disk_cache import cached

LEVEL = 2  # of LLVM's code generator


def optimised(text: str, target: Target, *, is_hot: bool = True) -> tuple[Any, Any]:
    """Return LLVM's optimised module, and the machine that turns it into code. Hold `COMPILING`."""
    level = LEVEL if is_hot else 0
    machine = toolchain.target_machine(target.triple, target.cpu, target.features, level, *target.code_model)
    module = toolchain.parse(text, machine)
    toolchain.tidy(module, machine)
    return module, machine


def machine_code(text: str, target: Target, *, is_hot: bool = True) -> bytes:
    """The IR has every callee, captured value and option built in, so an entry cannot be stale.

    Code that is not *hot* is made several times as quickly, and runs more slowly.
    """

    def compiled() -> bytes:
        with COMPILING:
            module, machine = optimised(text, target, is_hot=is_hot)
            return bytes(machine.emit_object(module))

    return cached((*toolchain_settings(target), str(is_hot), text), compiled)


def toolchain_settings(target: Target) -> tuple[str, ...]:
    """Return all that shapes machine code besides the LLVM IR."""
    return toolchain.fingerprint(), str(LEVEL), target.triple, target.cpu, target.features, *target.code_model
