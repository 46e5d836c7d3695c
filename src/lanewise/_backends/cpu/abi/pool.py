"""The LLVM IR of the worker pool, which is in `pool.ll`, with its numbers filled in."""

from __future__ import annotations

from pathlib import Path
from string import Template

from lanewise._backends.cpu.abi.job import Core, Header, Job, Outcome, Pool, Worker
from lanewise._backends.cpu.target import Target

LAUNCH, WORKER, PRINT = "lanewise_launch", "lanewise_worker", "lanewise_print"
FIRST_FUEL = 12_000  # statements before the workers are asked: about what waking one costs
REFILL = 1_000_000  # statements between later polls

_TUNING = {
    "first_fuel": FIRST_FUEL,
    "refill": REFILL,
    "polls_per_signal_check": 16,  # each check takes the GIL
    "microseconds_per_signal_check": 20_000,  # while the launching thread sleeps
    "spins": 4000,  # tens of microseconds, which bridges the gap between launches in a Python loop
}


def pool_text(target: Target) -> str:
    numbers = {
        f"{kind.__name__}_{member.name}".lower(): member.value
        for kind in (Job, Core, Outcome, Header, Pool, Worker)
        for member in kind
    }
    text = Path(__file__).with_suffix(".ll").read_text(encoding="utf-8")
    if target.is_x86:
        relax, declaration = "call void @llvm.x86.sse2.pause()", "declare void @llvm.x86.sse2.pause()\n"
    elif target.is_arm:
        relax, declaration = "call void @llvm.aarch64.isb(i32 15)", "declare void @llvm.aarch64.isb(i32)\n"
    else:
        relax = declaration = ""
    return Template(text).substitute(numbers | _TUNING, relax=relax) + declaration
