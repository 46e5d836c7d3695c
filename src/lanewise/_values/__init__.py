"""Vectors and matrices in plain Python. Their operations are the kernels' own rules, run on constants."""
