"""Differentiates plain Python that launches kernels. `transforms.py` has the way in."""
