"""Runs compiled kernels on the cores of this machine."""
