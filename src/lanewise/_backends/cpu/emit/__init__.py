"""Spells the program of one core as LLVM IR. Lowering has made every decision but how a mask is held.

`module.py` is the place to start.
"""
