"""A block may wait for any other, earlier or later, however few threads run the launch."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import signal, threading
import numpy as np
from lanewise import cuda

BLOCKS = 256

def is_set(flags, at):
    return cuda.atomic.add(flags, at, 0) != 0

@cuda.jit
def chain(flags, sums, step):
    # Each block adds to the sum of the one at a distance of `step`. The flag passes through an array.
    b = cuda.blockIdx.x
    if cuda.threadIdx.x == 0:
        if 0 <= b + step < BLOCKS:
            while sums[b] == 0:
                sums[b] = is_set(flags, b + step)
            cuda.threadfence()
            sums[b] = sums[b + step]
        sums[b] += b
        cuda.threadfence()
        cuda.atomic.exch(flags, b, 1)

@cuda.jit
def mirror(arrived, rows):
    # A barrier for the whole grid, made from a counter.
    i = cuda.grid(1)
    for phase in range(1, len(rows)):
        rows[phase, i] = rows[phase - 1, -1 - i] + i
        cuda.syncthreads()
        if cuda.threadIdx.x == 0:
            cuda.threadfence()
            cuda.atomic.add(arrived, 0, 1)
            while cuda.ldcv(arrived, 0) < phase * BLOCKS:
                pass
            cuda.threadfence()
        cuda.syncthreads()

@cuda.jit
def look_ahead(flags, out, first):
    # The lanes of a warp vote on whether the next 32 blocks have started.
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    if b >= first:
        cuda.atomic.exch(flags, b, 1)
    while not cuda.all_sync(0xFFFFFFFF, is_set(flags, (b + t + 1) % BLOCKS)):
        cuda.nanosleep(10)
    cuda.atomic.add(out, 0, 1)

def zeros(*shape):
    return np.zeros(shape, np.int32)

def all_end():
    for step in (-1, 1):
        chain[BLOCKS, 32](zeros(BLOCKS), sums := zeros(BLOCKS), step)
        assert (sums[::-step] == np.arange(BLOCKS)[::-step].cumsum()).all()
    mirror[BLOCKS, 40](zeros(1), rows := zeros(4, BLOCKS * 40))
    assert (rows[3] == np.arange(BLOCKS * 40) + BLOCKS * 40 - 1).all()
    look_ahead[BLOCKS, 32](zeros(BLOCKS), out := zeros(1), 0)
    assert out[0] == BLOCKS * 32
    print("ended")

all_end()
signal.signal(signal.SIGINT, signal.default_int_handler)
for endless in (
    lambda: chain[BLOCKS, 32](zeros(BLOCKS), zeros(BLOCKS), 0),
    lambda: mirror[BLOCKS, 40](zeros(1) - 1, zeros(4, BLOCKS * 40)),
    lambda: look_ahead[BLOCKS, 32](zeros(BLOCKS), zeros(1), 1),
):
    try:
        threading.Timer(0.15, signal.raise_signal, [signal.SIGINT]).start()
        endless()
    except KeyboardInterrupt:
        print("stopped")
all_end()
"""


@pytest.mark.parametrize("threads", ["1", "3"])
def test_waits_among_256_blocks_end_and_ctrl_c_stops_those_that_cannot(tmp_path, threads):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"LANEWISE_NUM_THREADS": threads, "LANEWISE_DEVICE": "cpu"}

    done = subprocess.run(
        [sys.executable, path], env=environment, capture_output=True, text=True, timeout=120
    )

    assert (done.stdout.split(), done.stderr) == (["ended", *["stopped"] * 3, "ended"], "")
