"""Every workload by its name. Importing a family registers its workloads."""

from . import atomics, barriers, divergence, fields, gathers, loops, stencils, streaming, styles, warps  # noqa: F401
from .cases import WORKLOADS

__all__ = ["WORKLOADS"]
