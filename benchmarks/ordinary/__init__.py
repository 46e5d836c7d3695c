"""Kernels as people write them for a GPU, each beside the same work as people write it for a CPU in Numba's `njit`.

They stand for code that users already have, so they are never edited to suit lanewise. `python -m benchmarks.ordinary`
checks and times them.
"""
