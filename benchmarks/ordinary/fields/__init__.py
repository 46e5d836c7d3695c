"""The groups `set7` and `set8`, whose kernels come from many fields. Each module is a family."""

from . import atomics, barriers, divergence, gathers, loops, stencils, streaming, warps  # noqa: F401
