"""Check and time the ordinary kernels on a GPU, each beside the same source under numba-cuda.

Usage: python -m benchmarks.ordinary.on_gpu [NAME ...]. Where numba-cuda cannot compile a kernel, its njit twin gives
the answer. A time is the least of several runs, each from the first launch to the end of the last.
"""

import importlib
import os
import statistics
import sys
import time
from unittest import mock

import lanewise.cuda
import numpy as np

from .timing import WrongAnswer, check, place

ROUNDS = 7


def workloads_for(cuda):
    """Return the workloads, imported anew with this module as their `cuda`."""
    for name in [name for name in sys.modules if name.startswith(f"{__package__}.")]:
        del sys.modules[name]
        vars(sys.modules[__package__]).pop(name.rpartition(".")[2], None)
    with mock.patch.object(lanewise, "cuda", cuda):
        return importlib.import_module(".catalogue", __package__).WORKLOADS


def run(cuda, case):
    """Return the seconds of the first run and of the best, and the outputs of the last."""
    inputs, outputs = place(case, cuda.to_device)
    times = []
    for _ in range(1 + ROUNDS):
        for output, initial in zip(outputs, case.outputs, strict=True):
            output.copy_to_device(initial)
        cuda.synchronize()
        start = time.perf_counter()
        case.gpu(*inputs, *outputs)
        cuda.synchronize()
        times.append(time.perf_counter() - start)
    return times[0], min(times), [output.copy_to_host() for output in outputs]


def main():
    os.environ.update(LANEWISE_DEVICE="cuda", NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS="0")
    numba_cuda = importlib.import_module("numba.cuda")
    ours, theirs = workloads_for(lanewise.cuda), workloads_for(numba_cuda)
    speeds, starts, wrong = {}, [], []
    print(
        "| Kernel | lanewise, ms | numba-cuda, ms | Speed | First run, ms | numba-cuda's |\n|---|--:|--:|--:|--:|--:|"
    )
    for name in sys.argv[1:] or ours:
        case = ours[name].make(False)
        first, best, found = run(lanewise.cuda, case)
        try:
            their_first, their_best, expected = run(numba_cuda, theirs[name].make(False))
        except Exception as error:
            inputs, expected = place(case, np.copy)
            case.cpu(*inputs, *expected)
            cells = f"{type(error).__name__} | | {first * 1e3:.0f} |"
        else:
            speeds[name] = their_best / best
            starts.append(their_first / first)
            cells = f"{their_best * 1e3:.3f} | {speeds[name]:.2f} | {first * 1e3:.0f} | {their_first * 1e3:.0f}"
        try:
            check(case, found, expected)
        except WrongAnswer as problem:
            wrong.append(f"{name}: {problem}")
        print(f"| {name} | {best * 1e3:.3f} | {cells} |", flush=True)
    worst = min(speeds, key=speeds.get)
    print(
        f"\nOver {len(speeds)} kernels, the geometric mean is {statistics.geometric_mean(speeds.values()):.2f}, and "
        f"the worst is {speeds[worst]:.2f} ({worst}). A first run is {statistics.geometric_mean(starts):.1f} times"
        " as fast."
    )
    sys.exit("\n".join(wrong) or 0)


if __name__ == "__main__":
    main()
