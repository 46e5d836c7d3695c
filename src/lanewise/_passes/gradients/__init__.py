"""Differentiates the IR. `kernels.py` has the way in for kernels, and `values.py` that for device functions.

A derivative in forward mode is a *slope*, and one in reverse mode an *adjoint*. Those of an array's elements
are in its *shadow*, which has the same layout. docs/architecture.md follows a kernel through the steps.
"""
