"""The processors that code can be made for, and what each does well."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from lanewise._backends.llvm import toolchain
from lanewise._lazy import cached_property

# Processors that can be asked for by name, with the features that the code generator looks at.
_NAMED = {
    "x86-64": "+sse2",
    "haswell": "+avx,+avx2,+f16c,+fma",
    "skylake-avx512": "+avx,+avx2,+f16c,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl",
}


@dataclass(frozen=True)
class Target:
    """A processor, in LLVM's words."""

    triple: str
    cpu: str
    features: str = ""

    @cached_property
    def enabled(self) -> frozenset[str]:
        return frozenset(name[1:] for name in self.features.split(",") if name.startswith("+"))

    @property
    def has_mask_registers(self) -> bool:
        """Whether any access, gathers and scatters included, takes a mask at no cost."""
        return self.enabled >= {"avx512f", "avx512bw", "avx512vl"}

    def masks_accesses(self, itemsize: int) -> bool:
        """Whether there are masked loads and stores of adjacent elements."""
        return self.has_mask_registers or ("avx2" in self.enabled and itemsize >= 4)

    @property
    def permutes(self) -> int:
        """From how many registers one instruction can pick 32-bit lanes, by indices that are not constant."""
        return 4 if self.is_arm else int("avx2" in self.enabled)

    @property
    def streams(self) -> bool:
        """Whether large outputs bypass the caches. That has not been measured with AVX-512 or on Arm."""
        return self.is_x86 and not self.has_mask_registers

    @property
    def converts_halves(self) -> bool:
        """Whether there are instructions that convert between float16 and float32."""
        return "f16c" in self.enabled or self.is_arm

    @property
    def shifts_lanes_apart(self) -> bool:
        """Whether one instruction can shift each lane by a count of its own."""
        return "avx2" in self.enabled or not self.is_x86

    @property
    def has_fma(self) -> bool:
        return "fma" in self.enabled or not self.is_x86

    @property
    def register_bytes(self) -> int:
        return 64 if self.has_mask_registers else 32 if "avx2" in self.enabled else 16

    @property
    def code_model(self) -> tuple[str, str]:
        """Return LLVM's relocation and code models. On Windows the loader may put sections far apart."""
        return ("static", "large") if "windows" in self.triple else ("pic", "default")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))


@cache
def target_named(cpu: str | None) -> Target:
    """Return the host, or the host's system on one of the named x86 processors."""
    llvm = toolchain.binding()
    triple = llvm.get_process_triple()
    if "windows" in triple:
        triple += "-elf"  # the same calling convention, without unwind tables that must lie near the code
    if cpu is not None:
        return Target(f"x86_64-{triple.partition('-')[2]}", cpu, _NAMED[cpu])
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # some systems do not tell
        features = ""
    return Target(triple, llvm.get_host_cpu_name(), features)
