"""The group `styles`, whose kernels vary in their indexing, block shapes and types. Each module is a family."""

from . import atomics, barriers, divergence, gathers, loops, stencils, streaming, warps  # noqa: F401
