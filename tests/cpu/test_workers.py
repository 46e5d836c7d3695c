"""Launches share the cores, give up the GIL, and survive threads, forks and Ctrl-C."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lanewise import cuda

PRELUDE = """
import os, signal, threading
import numpy as np
from lanewise import cuda
from lanewise._limits import LIMITS

LIMITS.unparked_rounds = 2**60  # a block that waits keeps its core, so blocks can count the cores

@cuda.jit
def meet(arrived):
    # Each block waits for all the others, so this ends only if they run at once.
    cuda.atomic.add(arrived, 0, 1)
    while cuda.atomic.add(arrived, 0, 0) < cuda.gridDim.x:
        pass

def press_ctrl_c_in(seconds):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(seconds, signal.raise_signal, [signal.SIGINT]).start()
"""


def run(tmp_path, script, threads):
    path = tmp_path / "script.py"
    path.write_text(PRELUDE + textwrap.dedent(script))
    environment = os.environ | {"LANEWISE_NUM_THREADS": threads, "LANEWISE_DEVICE": "cpu"}
    return subprocess.run(
        [sys.executable, path], env=environment, capture_output=True, text=True, timeout=120
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_the_chosen_number_of_threads_runs_before_and_after_a_fork(tmp_path):
    script = """
        def together():
            arrived = np.zeros(1, np.int32)
            meet[5, 1](arrived)
            return int(arrived[0])

        print(together(), flush=True)
        if os.fork() == 0:
            os._exit(together())
        print(os.waitstatus_to_exitcode(os.wait()[1]), together())
    """
    assert run(tmp_path, script, "5").stdout == "5\n5 5\n"


def test_a_bad_number_of_threads_is_refused(tmp_path):
    assert "LANEWISE_NUM_THREADS must be" in run(tmp_path, "meet[1, 1](np.zeros(1, np.int32))", "many").stderr


def test_ctrl_c_ends_endless_kernels_and_the_next_launch_works(tmp_path):
    script = """
        @cuda.jit
        def count(step, out):
            n = 1
            while n != 0:
                n = (n + step) % 10
            out[cuda.grid(1)] = 1

        @cuda.jit
        def outlast(arrived, step):
            # Only the worker's block is endless, so the launching thread is asleep when Ctrl-C comes.
            cuda.atomic.add(arrived, 0, 1)
            while cuda.atomic.add(arrived, 0, 0) < 2 + step * cuda.blockIdx.x:
                pass

        out, arrived = np.zeros(128), np.zeros(1, np.int32)
        count[4, 32](1, out)
        meet[1, 1](arrived)
        outlast[2, 1](arrived * 0, 0)
        for launch in (
            lambda: count[4, 32](2, out),
            lambda: meet[9, 1](arrived - 100),
            lambda: outlast[2, 1](arrived * 0, 1),
        ):
            try:
                press_ctrl_c_in(0.2)
                launch()
            except KeyboardInterrupt:
                out[:] = 0
                count[4, 32](1, out)
                print(out.sum())
    """
    assert run(tmp_path, script, "2").stdout == "128.0\n" * 3


def test_the_last_worker_wakes_the_launching_thread(tmp_path):
    script = """
        from lanewise._backends.cpu.abi import pool

        pool._TUNING.update(spins=0, microseconds_per_signal_check=10**9)  # nothing else can wake it

        @cuda.jit
        def uneven(out, trips):
            x = 0.0
            for _ in range(trips[cuda.blockIdx.x]):
                x = x * 0.5 + 0.5
            cuda.syncthreads()
            out[cuda.grid(1)] += round(x)

        out = np.zeros(3)
        for trips in np.random.default_rng(0).integers(100, 50_000, (500, 3)):
            uneven[3, 1](out, trips)
        print(*out)
    """
    assert run(tmp_path, script, "3").stdout == "500.0 500.0 500.0\n"


def test_python_runs_while_a_kernel_does():
    @cuda.jit
    def wait(flags):
        cuda.atomic.exch(flags, 0, 1)
        while cuda.atomic.add(flags, 1, 0) == 0:
            pass

    def answer():
        while not flags[0]:
            pass
        flags[1] = 7

    flags = np.zeros(2, np.int32)
    threading.Thread(target=answer, daemon=True).start()
    wait[1, 1](flags)
    assert flags.tolist() == [1, 7]


def test_launches_from_many_threads():
    @cuda.jit
    def add(a, k):
        a[cuda.grid(1)] += k

    def launches(k):
        a = np.zeros(2**17, np.int64)
        for _ in range(30):
            add[2**10, 2**7](a, k)
        return set(a.tolist())

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(launches, range(6))) == [{30 * k} for k in range(6)]


def test_spawned_children_and_launches_at_exit(tmp_path):
    script = """
        import atexit, multiprocessing

        @cuda.jit
        def fill(a, k):
            a[cuda.grid(1)] = k

        def total(k):
            fill[2**10, 2**8](a := np.zeros(2**18), k)
            return int(a.mean())

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(total, [3]))
            atexit.register(lambda: print(total(4.0)))
            threading.Thread(target=meet[9, 1], args=[np.zeros(1, np.int32)], daemon=True).start()
    """
    done = run(tmp_path, script, "2")
    assert (done.returncode, done.stdout, done.stderr) == (0, "3\n4\n", "")


def test_ctrl_c_ends_a_kernel_that_prints(tmp_path):
    script = """
        @cuda.jit
        def chatter(going):
            while going:
                print(end="")

        chatter[2, 32](False)
        for _ in range(5):
            try:
                press_ctrl_c_in(0.05)
                chatter[2, 32](True)
            except KeyboardInterrupt:
                print("stopped")
    """
    done = run(tmp_path, script, "2")
    assert (done.stdout, done.stderr) == ("stopped\n" * 5, "")


@pytest.mark.parametrize("threads", ["3", "11"])
def test_every_thread_runs_once_however_the_job_is_shared_out(tmp_path, threads):
    script = """
        @cuda.jit
        def visit(visits, tally, trips):
            i, x = cuda.grid(1), 1.0
            for _ in range(trips):
                x = x * 0.5 + 0.5
            cuda.syncthreads()
            visits[i] += int(x)
            cuda.atomic.add(tally, i % len(tally), x)

        for blocks in (1, 2, 3, 7, 9, 17, 23, 100, 1001):
            visits, tally = np.zeros(blocks * 37, np.int32), np.zeros(37)
            visit[blocks, 37](visits, tally, 3000)
            assert (visits == 1).all() and (tally == blocks).all(), blocks
        print("done")
    """
    assert run(tmp_path, script, threads).stdout == "done\n"
