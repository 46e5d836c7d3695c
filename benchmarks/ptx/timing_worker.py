"""Checks and times the nine workloads on a GPU: with vector operators, as Numba code, and in CUDA C."""

import os
import runpy
import sys
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import rows
from lanewise import cuda

sys.path.insert(0, str(Path(__file__).parents[1]))
import vector_kernels
import workloads

ROUNDS, LAUNCHES = 7, 20
COPY_BYTES = 2**28
NAMES = list(dict.fromkeys([*vector_kernels.WORKLOADS, *workloads.WORKLOADS]))


def cuda_c_source():
    names = ("FORCE", "SOFTENING", "LIGHT", "SKY", "BOUNCES", "BINS", "BLOCK", "TILE")
    macros = "".join(f"#define {name} {str(getattr(workloads, name)).strip('()')}\n" for name in names)
    return macros + Path(__file__).with_name("kernels.cu").read_text()


def cuda_c_extents(arguments):
    arrays = [argument for argument in arguments.values() if isinstance(argument, np.ndarray)]
    return [np.int32(extent) for array in (arrays[0], arrays[-1]) for extent in (*array.shape, 1)[:2]]


def uploaded(arguments, upload):
    return {key: upload(a) if isinstance(a, np.ndarray) else a for key, a in arguments.items()}


@cache
def kernels_for(tool):
    with mock.patch.dict(os.environ, BENCHMARK_CUDA=tool):
        return runpy.run_path(str(Path(__file__).parents[1] / "cuda_kernels.py"))


# Each of these three returns a function that launches a workload, and one that gets an argument back by its name.
def with_vectors(name, arguments):
    scalars = uploaded(arguments, cuda.to_device)
    values = [cuda.as_vectors(a) if np.ndim(arguments[key]) and key != "weights" else a for key, a in scalars.items()]
    kernel = getattr(vector_kernels, name)[workloads.launch_shape(name, arguments)]
    return partial(kernel, *values), lambda key: scalars[key].copy_to_host()


def as_numba_code(tool, name, arguments):
    values = uploaded(arguments, (rows.numba_cuda() if tool == "numba" else cuda).to_device)
    kernel = kernels_for(tool)[name][workloads.launch_shape(name, arguments)]
    return partial(kernel, *values.values()), lambda key: values[key].copy_to_host()


def in_cuda_c(name, arguments):
    import cupy

    values, kernel = uploaded(arguments, cupy.asarray), cupy.RawModule(code=cuda_c_source()).get_function(name)
    shape, extents = workloads.launch_shape(name, arguments), cuda_c_extents(arguments)
    return partial(kernel, *shape, (*values.values(), *extents)), lambda key: values[key].get()


def microseconds(launch, tiny):
    rounds, launches = (1, 1) if tiny else (ROUNDS, LAUNCHES)
    times = [rows.gpu_milliseconds(lambda: [launch() for _ in range(launches)]) for _ in range(rounds)]
    return 1000 * min(times) / launches


@cache
def copy_rate(tiny):
    """Return the bytes that a plain copy reads and writes in a microsecond."""
    source, target = (cuda.device_array(4096 if tiny else COPY_BYTES, np.uint8) for _ in range(2))
    return 2 * source.nbytes / microseconds(partial(target.copy_to_device, source, cuda.default_stream()), tiny)


def measure(name, tiny, with_peers=True):
    workload = workloads.WORKLOADS[name]
    arguments = workload.arguments(tiny)
    expected = workload.reference(**arguments)

    def checked_time(prepare):
        launch, read = prepare(name, arguments)
        launch()
        workload.check({key: read(key) for key in expected}, expected)
        return microseconds(launch, tiny)

    vectors = checked_time(with_vectors) if name in vector_kernels.WORKLOADS else None
    ours = checked_time(partial(as_numba_code, "lanewise"))
    numba, c = (
        with_peers and rows.unless_it_fails(checked_time, peer) for peer in (partial(as_numba_code, "numba"), in_cuda_c)
    )
    # An array that starts as zeros is only written; another that changes is read too.
    moved = sum(a.nbytes * (2 if key in expected and a.any() else 1) for key, a in arguments.items())
    return {
        "lanewise, with vector operators": vectors,
        "lanewise": ours,
        "numba-cuda": numba,
        "CUDA C": c,
        "speed over numba-cuda": numba and numba / ours,
        "speed over CUDA C": c and c / ours,
        "GB/s": moved / ours / 1000,
        "share of a copy's bandwidth": moved / ours / copy_rate(tiny),
    }


if __name__ == "__main__":
    rows.serve(NAMES, partial(measure, tiny="--tiny" in sys.argv))
