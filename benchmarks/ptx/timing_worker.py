"""Times the benchmark kernels on the GPU with one tool, and prints the seconds of a launch as JSON.

Usage: timing_worker.py lanewise|numba|cupy [--tiny]
"""

import importlib
import json
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import workloads

ROUNDS, LAUNCHES = 7, 20
COPY_BYTES = 2**28


def cuda_c_source():
    names = ("FORCE", "SOFTENING", "LIGHT", "SKY", "BOUNCES", "BINS", "BLOCK", "TILE")
    macros = "".join(f"#define {name} {str(getattr(workloads, name)).strip('()')}\n" for name in names)
    return macros + Path(__file__).with_name("kernels.cu").read_text()


def cuda_c_extents(arguments):
    arrays = [argument for argument in arguments.values() if isinstance(argument, np.ndarray)]
    return [np.int32(extent) for array in (arrays[0], arrays[-1]) for extent in (*array.shape, 1)[:2]]


class PythonKernels:
    """lanewise or numba-cuda."""

    def __init__(self, tool):
        os.environ["BENCHMARK_CUDA"] = tool
        self.kernels = importlib.import_module("cuda_kernels")
        self.upload, self.synchronize = self.kernels.cuda.to_device, self.kernels.cuda.synchronize

    def download(self, array):
        return array.copy_to_host()

    def copy(self, target, source):
        target.copy_to_device(source)

    def launcher(self, name, arguments, on_device):
        return partial(getattr(self.kernels, name)[workloads.launch_shape(name, arguments)], *on_device)


class CuPy:
    def __init__(self):
        import cupy

        self.module = cupy.RawModule(code=cuda_c_source())
        self.upload, self.download, self.copy = cupy.asarray, cupy.asnumpy, cupy.copyto
        self.synchronize = cupy.cuda.Device().synchronize

    def launcher(self, name, arguments, on_device):
        shape = workloads.launch_shape(name, arguments)
        return partial(self.module.get_function(name), *shape, (*on_device, *cuda_c_extents(arguments)))


def seconds(tool, launch, rounds, launches):
    times = []
    for _ in range(rounds):
        tool.synchronize()
        start = time.perf_counter()
        for _ in range(launches):
            launch()
        tool.synchronize()
        times.append((time.perf_counter() - start) / launches)
    return min(times)


def measure(tool, tiny):
    """Return, for each workload and for a plain copy, the seconds and the bytes read and written."""
    results, repeats = {}, (1, 1) if tiny else (ROUNDS, LAUNCHES)
    for name, workload in workloads.WORKLOADS.items():
        arguments = workload.arguments(tiny)
        expected = workload.reference(**arguments)
        arrays = {key: a for key, a in arguments.items() if isinstance(a, np.ndarray)}
        on_device = arguments | {key: tool.upload(array) for key, array in arrays.items()}
        launch = tool.launcher(name, arguments, list(on_device.values()))
        launch()
        workload.check({key: tool.download(on_device[key]) for key in expected}, expected)
        # An array that starts as zeros is only written; another that changes is read too.
        moved = sum(a.nbytes * (2 if key in expected and a.any() else 1) for key, a in arrays.items())
        results[name] = seconds(tool, launch, *repeats), moved
    source, target = (tool.upload(np.zeros(4096 if tiny else COPY_BYTES, np.uint8)) for _ in range(2))
    results["copy"] = seconds(tool, partial(tool.copy, target, source), *repeats), 2 * source.nbytes
    return results


if __name__ == "__main__":
    os.environ["LANEWISE_DEVICE"] = "cuda"
    chosen = CuPy() if sys.argv[1] == "cupy" else PythonKernels(sys.argv[1])
    json.dump(measure(chosen, "--tiny" in sys.argv), sys.stdout)
