"""Derivatives of kernels, of the Python that launches them, and of functions on values.

A launch takes memory before to memory after. Its gradient is the derivative of that along the path that the
threads took, or else an error at the line that has none.
"""

from lanewise._runtime.gradients.checks import check
from lanewise._runtime.gradients.libraries import jax_function, torch_function
from lanewise._runtime.gradients.transforms import checkpoint, jvp, stop, vjp
from lanewise._runtime.gradients.values import custom, grad, jacobian

__all__ = [
    "check",
    "checkpoint",
    "custom",
    "grad",
    "jacobian",
    "jax_function",
    "jvp",
    "stop",
    "torch_function",
    "vjp",
]
