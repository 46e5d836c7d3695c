"""What the workers of `time_on_gpu.py` share. Each worker measures the rows of one table."""

import faulthandler
import importlib
import json
import os
import sys

import numpy as np
from lanewise import cuda

ROW_SECONDS = 60  # after which a row is taken to hang


def serve(names, measure):
    """Send the names, and then the cells of each row, as lines of JSON. Any error ends the process.

    The first argument of the command is the number of rows that earlier processes have dealt with.
    """
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # for whatever the libraries print
    print(json.dumps(list(names)), file=channel, flush=True)
    for name in list(names)[int(sys.argv[1]) :]:
        faulthandler.dump_traceback_later(ROW_SECONDS, exit=True)
        print(json.dumps(measure(name)), file=channel, flush=True)


def unless_it_fails(measure, *arguments):
    """Return a measurement of another tool, or None, since its failure must not cost us the row."""
    try:
        return measure(*arguments)
    except Exception as error:
        print(repr(error)[:300], file=sys.stderr)
        return None


def numba_cuda():
    os.environ.update(NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS="0", NUMBA_CUDA_WARN_ON_IMPLICIT_COPY="0")
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped
    return importlib.import_module("numba.cuda")


@cuda.jit
def pause():
    for _ in range(10):
        cuda.nanosleep(500_000)


def gpu_milliseconds(action):
    """Time the work that any tool queues on the default stream. A pause before it lets the host get ahead."""
    start, end = cuda.event(), cuda.event()
    pause[1, 1]()
    start.record()
    action()
    end.record()
    return start.elapsed_time(end)
