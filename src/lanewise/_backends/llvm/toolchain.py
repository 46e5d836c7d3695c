"""LLVM itself: parsing, optimising and making machine code. It sets nothing for the whole process."""

from __future__ import annotations

import inspect
import sys
from functools import cache
from typing import Any

from lanewise._forks import IMPORTING, library_locks
from lanewise.errors import InternalError


@cache
def binding() -> Any:
    """Return `llvmlite.binding`, which is loaded on first use."""
    with IMPORTING:
        import llvmlite.binding as llvm

        library_locks.append(llvm.ffi.lib._lock)  # held in every call, those that free an object included
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@cache
def fingerprint() -> str:
    """Return all that shapes machine code besides the IR and the arguments given here.

    That is the versions of LLVM and llvmlite, and this file, which has every setting of theirs.
    """
    with IMPORTING:
        import llvmlite

    return f"{binding().llvm_version_info} {llvmlite.__version__} {inspect.getsource(sys.modules[__name__])}"


@cache
def target_machine(
    triple: str,
    cpu: str,
    features: str = "",
    level: int = 2,
    reloc: str = "default",
    codemodel: str = "default",
) -> Any:
    target = binding().Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=level, reloc=reloc, codemodel=codemodel)


def parse(text: str, machine: Any, context: Any = None) -> Any:
    """Return a verified module. It has a context of its own, so that its constants go when it does."""
    llvm = binding()
    header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    try:
        module = llvm.parse_assembly(header + text, context or llvm.create_context())
        module.verify()
    except RuntimeError as error:
        raise InternalError(f"lanewise generated code that LLVM refuses: {error}") from None
    return module


def optimise(module: Any, machine: Any, level: int, *, vectorise: bool) -> None:
    """Run LLVM's standard pipeline. `vectorise` lets it join neighbouring scalar operations."""
    llvm = binding()
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.loop_interleaving = tuning.loop_unrolling = False
    tuning.slp_vectorization = vectorise
    with llvm.create_pass_builder(machine, tuning) as builder:
        _run_once(builder.getModulePassManager(), module, builder)


def tidy(module: Any, machine: Any) -> None:
    """Run only the passes that turn variables into registers and give loops their usual form."""
    llvm = binding()
    manager = llvm.create_new_module_pass_manager()
    manager.add_always_inliner_pass()
    manager.add_sroa_pass()
    manager.add_dead_code_elimination_pass()
    manager.add_simplify_cfg_pass()
    manager.add_loop_rotate_pass()
    with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)) as builder:
        _run_once(manager, module, builder)


def _run_once(manager: Any, module: Any, builder: Any) -> None:
    manager.run(module, builder)
    # llvmlite's `close` reaches the wrong base class and frees nothing, which would leak 100 KiB a kernel.
    if dispose := getattr(getattr(binding(), "NewPassManager", None), "_dispose", None):
        dispose(manager)
        manager.detach()
