"""NumPy's functions that need no new array. Few kernels use them, so they are loaded late."""
