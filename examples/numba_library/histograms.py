"""A library that is written for Numba CUDA and knows nothing of lanewise."""

import numpy as np
from numba import cuda, int32

BINS = 256


@cuda.jit
def count_bytes(data, counts):
    partial = cuda.shared.array(BINS, int32)
    t = cuda.threadIdx.x
    partial[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), len(data), cuda.gridsize(1)):
        cuda.atomic.add(partial, data[i], 1)
    cuda.syncthreads()
    cuda.atomic.add(counts, t, partial[t])


def histogram(data):
    """Return how often each value occurs in an array of bytes."""
    counts = cuda.to_device(np.zeros(BINS, np.int64))
    count_bytes[32, BINS](cuda.to_device(data), counts)
    return counts.copy_to_host()
