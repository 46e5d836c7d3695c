"""The runner in `benchmarks/ordinary`, whose twins need Numba."""

import runpy
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lanewise import cuda

ROOT = Path(__file__).parents[2]


def test_a_few_kernels_agree_with_their_twins():
    pytest.importorskip("numba")
    command = [sys.executable, "-m", "benchmarks.ordinary", "--tiny", "gemv", "hash_join", "copies"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    agreeing = [line.split()[1] for line in done.stdout.splitlines() if "| agrees |" in line]
    assert agreeing == ["gemv", "hash_join", "copy", "grid_stride"]


def test_checking_mode_is_timed_against_a_normal_launch():
    pytest.importorskip("numba")
    command = [sys.executable, "-m", "benchmarks.ordinary", "--checked", "--tiny", "--rounds=1", "gemv"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    name, *figures = done.stdout.splitlines()[-1].strip("| ").split(" | ")
    assert (name, len([float(each) for each in figures])) == ("gemv", 3)


@pytest.mark.parametrize(
    ("ours", "theirs", "problem"),
    [(1.01, 1, "differs in 4 of 4"), (np.nan, 1, "differs in 4 of 4"), (0, 0, "never changed")],
)
def test_a_wrong_or_empty_answer_is_refused(ours, theirs, problem):
    timing = runpy.run_path(str(ROOT / "benchmarks" / "ordinary" / "timing.py"))

    @cuda.jit
    def fill(value, out):
        out[cuda.grid(1)] = value

    case = SimpleNamespace(
        gpu=lambda out: fill[1, 4](float(ours), out),
        cpu=lambda out: out.fill(theirs),
        inputs=(),
        outputs=(np.zeros(4),),
        tolerance=1e-3,
        canonical=lambda *outputs: outputs,
    )
    with pytest.raises(timing["WrongAnswer"], match=problem):
        timing["measure"](case, 1, time.perf_counter)
