"""Launches keep to the thread limits that other libraries set."""

import os
import subprocess
import sys

import pytest

from lanewise._runtime.devices.cpu import threads

SCRIPT = """
import numpy as np
from lanewise import cuda
import threadpoolctl
from lanewise._limits import LIMITS

LIMITS.unparked_rounds = 2**60  # a block that waits keeps its core, so blocks can count the cores

@cuda.jit
def crowd(counts, expected):
    # Each block waits for as many as may run at once, lingers, and notes the most that it has seen.
    cuda.atomic.add(counts, 0, 1)
    turns = 0
    while cuda.atomic.max(counts, 1, cuda.atomic.add(counts, 0, 0)) < expected or turns < 100_000:
        turns += 1
    cuda.atomic.sub(counts, 0, 1)

def at_once(expected):
    crowd[12, 1](counts := np.zeros(2, np.int32), expected)
    (pool,) = threadpoolctl.ThreadpoolController().select(user_api="lanewise").info()
    print(counts[1], pool["num_threads"])

with threadpoolctl.threadpool_limits(1):  # before anything is compiled
    at_once(1)
at_once(4)
with threadpoolctl.threadpool_limits(2, "lanewise"):
    at_once(2)
with threadpoolctl.threadpool_limits(1, "blas"):
    at_once(4)
with threadpoolctl.threadpool_limits(99, "lanewise"):
    at_once(4)
"""


def test_threadpoolctl_sets_how_many_blocks_run_at_once(tmp_path):
    pytest.importorskip("threadpoolctl")
    (tmp_path / "script.py").write_text(SCRIPT)
    settings = {"LANEWISE_NUM_THREADS": "4", "OMP_NUM_THREADS": "1", "LANEWISE_DEVICE": "cpu"}
    output = subprocess.check_output(
        [sys.executable, tmp_path / "script.py"], env=os.environ | settings, text=True, timeout=120
    )
    assert output.splitlines() == ["1 1", "4 4", "2 2", "4 4", "4 4"]


@pytest.mark.parametrize(("text", "limit"), [("3", 3), (" 4,2", 4), ("", None), ("all", None), ("-1", None)])
def test_openmp_settings(monkeypatch, text, limit):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert threads._openmp_limit() == limit


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
    ],
)
def test_container_quotas(monkeypatch, tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(threads, "_CONTAINER", str(tmp_path))
    assert threads._container_quota() == cores
