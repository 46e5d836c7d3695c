"""Times what the host spends on the GPU's behalf with one tool, and prints the microseconds as JSON.

Usage: host_costs.py lanewise|numba
"""

import importlib
import importlib.util
import json
import os
import sys
import time

import numpy as np

CALLS, ROUNDS = 200, 15  # so few calls never fill the driver's queue


def microseconds(cuda, action):
    times = []
    for _ in range(ROUNDS):
        cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            action()
        times.append(time.perf_counter() - start)
    return min(times) / CALLS * 1e6


def measure(cuda):
    @cuda.jit
    def add(out, a, b, scale):
        out[0] = a[0] + b[0] * scale

    stream, host = cuda.stream(), np.zeros(32, np.float32)
    arrays = {
        "three device arrays": [cuda.to_device(host) for _ in range(3)],
        "three NumPy arrays": [host.copy() for _ in range(3)],
    }
    if importlib.util.find_spec("torch") and (torch := importlib.import_module("torch")).cuda.is_available():
        arrays["three PyTorch tensors"] = [torch.zeros(32, device="cuda") for _ in range(3)]
    if importlib.util.find_spec("cupy"):
        arrays["three CuPy arrays"] = [importlib.import_module("cupy").asarray(host) for _ in range(3)]
    actions = {f"launch with {name}": lambda given=given: add[1, 32](*given, 2.0) for name, given in arrays.items()}
    actions["launch on a stream"] = lambda: add[1, 32, stream](*arrays["three device arrays"], 2.0)
    actions["make and drop an array of 4 MiB"] = lambda: cuda.device_array(2**20, np.float32)
    return {name: microseconds(cuda, action) for name, action in actions.items()}


if __name__ == "__main__":
    os.environ.update(
        LANEWISE_DEVICE="cuda", NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS="0", NUMBA_CUDA_WARN_ON_IMPLICIT_COPY="0"
    )
    json.dump(measure(importlib.import_module(f"{sys.argv[1]}.cuda")), sys.stdout)
