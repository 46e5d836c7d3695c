"""Compiles the benchmark kernels to PTX with one compiler, and prints the PTX and the times as JSON.

Usage: compile_worker.py lanewise|numba ARCHITECTURE ROUNDS
"""

import dataclasses
import importlib
import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from workloads import WORKLOADS


def lanewise_compiler(capability):
    from lanewise import typeof
    from lanewise._analysis.usage import array_usage
    from lanewise._backends.cuda.compiler import compile_kernel
    from lanewise._backends.cuda.target import GpuTarget
    from lanewise._frontend.kernel import translate
    from lanewise._runtime.launch.specialisation import assumptions_for
    from lanewise._runtime.memory.traits import describe

    def compile_ptx(kernel, arguments):
        """Build the variant that a launch on separate, newly allocated device arrays gets."""
        function = translate(kernel, [typeof(argument) for argument in arguments], kernel._options)
        arrays = [describe(a.shape, a.strides, a.dtype, True, 0)[0] for a in arguments if isinstance(a, np.ndarray)]
        assumptions = assumptions_for(array_usage(function), arrays, wide_accesses=True)
        assumptions = dataclasses.replace(assumptions, disjoint=True, narrow=True)
        return compile_kernel(function, assumptions, kernel._options, GpuTarget.for_capability(capability)).ptx

    return compile_ptx


def numba_compiler(capability):
    from numba import cuda, typeof
    from numba.cuda import dispatcher

    # It asks the driver for the GPU's generation whenever a kernel calls a device function.
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
    return lambda kernel, arguments: cuda.compile_ptx(kernel.py_func, tuple(map(typeof, arguments)), cc=capability)[0]


def main(tool, architecture, rounds):
    os.environ["BENCHMARK_CUDA"] = tool
    compile_ptx = {"lanewise": lanewise_compiler, "numba": numba_compiler}[tool](divmod(int(architecture), 10))
    kernels = importlib.import_module("cuda_kernels")
    results = {name: {"seconds": []} for name in WORKLOADS}
    for _ in range(int(rounds)):
        for name, workload in WORKLOADS.items():
            arguments = list(workload.arguments(tiny=True).values())
            kernel = getattr(importlib.reload(kernels), name)  # so that no device function is compiled yet
            start = time.process_time()
            results[name]["ptx"] = compile_ptx(kernel, arguments)
            results[name]["seconds"].append(time.process_time() - start)
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
