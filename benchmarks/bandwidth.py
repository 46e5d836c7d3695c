"""The bytes that memory-bound kernels read and write in a second, beside a parallel copy in Numba's `njit`."""

import numpy as np

import cuda_kernels
from ordinary import streaming
from ordinary.timing import seconds
from workloads import WORKLOADS

ROUNDS = 15


def workload(name, passes):
    arguments = WORKLOADS[name].arguments(tiny=False)
    size = sum(each.nbytes for each in arguments.values() if isinstance(each, np.ndarray))
    return cuda_kernels.prepare(name, arguments)[0], (), passes * size


def ordinary(make, twin=False):
    case = make(tiny=False)
    arguments = *case.inputs, *case.outputs
    return case.cpu if twin else case.gpu, arguments, sum(each.nbytes for each in arguments)


def main():
    runs = {
        "parallel copy in njit": ordinary(streaming.copy, twin=True),
        "copy": ordinary(streaming.copy),
        "grid_stride": ordinary(streaming.grid_stride),
        "particles": workload("particles", passes=2),
        "reduce": workload("reduce", passes=1),
    }
    rounds = [[seconds(run, arguments) for run, arguments, _ in runs.values()] for _ in range(ROUNDS)]
    rates = np.array([size for *_, size in runs.values()]) / np.min(rounds, axis=0)
    print("| Kernel | GB/s | Share of the copy |\n|---|--:|--:|")
    for name, rate in zip(runs, rates, strict=True):
        print(f"| {name} | {rate / 1e9:.1f} | {rate / rates[0]:.0%} |")


if __name__ == "__main__":
    main()
