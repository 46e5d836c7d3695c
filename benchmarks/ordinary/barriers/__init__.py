"""Kernels whose blocks work together in shared memory: tiles, trees, butterflies and wavefronts."""

from . import tiles, trees, wavefronts  # noqa: F401
