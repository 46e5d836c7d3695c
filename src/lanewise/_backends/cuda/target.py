"""The generations of GPU that there is code for."""

from __future__ import annotations

from dataclasses import dataclass

# Every instruction that the back end emits exists from here on, unless its emitter asks `GpuTarget` first.
# LLVM ends the process when it meets one that the target lacks.
OLDEST = (7, 0)
DEFAULT = (7, 5)  # the oldest that CUDA 13 supports

# The oldest PTX version for each. A driver builds the PTX of one generation for any later one.
_PTX_VERSIONS = {
    **dict.fromkeys(((7, 0), (7, 2), (7, 5), (8, 0), (8, 6), (8, 7), (8, 9), (9, 0)), 78),
    (10, 0): 86,
    (12, 0): 87,
}
_ORDINARY_PARAMETER_BYTES = 4096
_LARGE_PARAMETERS_VERSION = 81


@dataclass(frozen=True, slots=True)
class GpuTarget:
    capability: tuple[int, int]

    @classmethod
    def for_capability(cls, capability: tuple[int, int]) -> GpuTarget:
        """Return the newest target whose code runs on a GPU of this compute capability."""
        if capability < OLDEST:
            raise ValueError(
                f"lanewise needs compute capability {OLDEST[0]}.{OLDEST[1]} or later, "
                f"not {capability[0]}.{capability[1]}"
            )
        return cls(max(known for known in _PTX_VERSIONS if known <= capability))

    @property
    def processor(self) -> str:
        return f"sm_{self.capability[0]}{self.capability[1]}"

    @property
    def has_fast_tanh(self) -> bool:
        return self.capability >= (7, 5)

    @property
    def has_bfloat16_fma(self) -> bool:
        return self.capability >= (8, 0)

    def features(self, parameter_bytes: int) -> str:
        needed = _LARGE_PARAMETERS_VERSION * (parameter_bytes > _ORDINARY_PARAMETER_BYTES)
        return f"+ptx{max(_PTX_VERSIONS[self.capability], needed)}"
