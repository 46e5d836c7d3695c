"""Checks and times the ordinary kernels on a GPU, each beside the same source under numba-cuda.

Where numba-cuda cannot run a kernel, its njit twin gives the answer.
"""

import importlib
import sys
import time
from functools import cache, partial
from pathlib import Path
from unittest import mock

import lanewise.cuda
import numpy as np
import rows

sys.path.insert(0, str(Path(__file__).parents[2]))
from benchmarks.ordinary.timing import check, place

PACKAGE = "benchmarks.ordinary"
TINY = "--tiny" in sys.argv
ROUNDS = 1 if TINY else 5


@cache
def workloads_for(cuda):
    """Return the workloads, imported anew with this module as their `cuda`."""
    for name in [name for name in sys.modules if name.startswith(PACKAGE)]:
        del sys.modules[name]
    with mock.patch.object(lanewise, "cuda", cuda):
        return importlib.import_module(f"{PACKAGE}.catalogue").WORKLOADS


def run(cuda, name):
    """Return the case, its outputs, and the milliseconds of its first run, of its best, and of the GPU's part."""
    case = workloads_for(cuda)[name].make(TINY)
    inputs, outputs = place(case, cuda.to_device)

    def wall_milliseconds(action):
        start = time.perf_counter()
        action()
        cuda.synchronize()
        return 1000 * (time.perf_counter() - start)

    def timed(timer):
        for output, initial in zip(outputs, case.outputs, strict=True):
            output.copy_to_device(initial)
        cuda.synchronize()
        return timer(partial(case.gpu, *inputs, *outputs))

    first = timed(wall_milliseconds)
    least = [min(timed(timer) for _ in range(ROUNDS)) for timer in (wall_milliseconds, rows.gpu_milliseconds)]
    return case, [output.copy_to_host() for output in outputs], (first, *least)


def measure(name):
    case, found, ours = run(lanewise.cuda, name)
    _, expected, theirs = rows.unless_it_fails(lambda: run(rows.numba_cuda(), name)) or (None, None, [None] * 3)
    if expected is None:
        inputs, expected = place(case, np.copy)
        case.cpu(*inputs, *expected)
    check(case, found, expected)
    cells = {}
    for what, our_time, their_time in zip(("first run", "later run", "GPU's part"), ours, theirs, strict=True):
        cells |= {what: our_time, f"{what}, speed over numba-cuda": their_time and their_time / our_time}
    return cells


if __name__ == "__main__":
    rows.serve(workloads_for(lanewise.cuda), measure)
