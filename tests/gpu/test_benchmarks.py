"""The benchmark's kernels give right answers from their PTX, and so do their twins in CUDA C."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from gpu import toolkit
from gpu.ptx.machine import Module
from gpu.ptx.memory import GlobalMemory

toolkit.require()


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks" / "ptx")
    return importlib.import_module("timing_worker")


def test_lanewise(gpu, worker):
    rows = [worker.measure(name, tiny=True, with_peers=False) for name in worker.NAMES]  # each is checked
    assert [bool(row["lanewise, with vector operators"]) for row in rows] == [True] * 4 + [False] * 5


def test_cuda_c(worker):
    memory = GlobalMemory()
    module = Module(toolkit.compile_cuda_c(worker.cuda_c_source()), memory)
    for name, workload in worker.workloads.WORKLOADS.items():
        arguments, on_device, parameters = workload.arguments(tiny=True), {}, []
        for key, value in arguments.items():
            if isinstance(value, np.ndarray):
                region = memory.allocate(value.nbytes)
                on_device[key] = region.data.view(value.dtype).reshape(value.shape)
                on_device[key][:] = value
                value = np.uint64(region.start)
            parameters.append(value)
        grid, block = ((*extents, 1, 1)[:3] for extents in worker.workloads.launch_shape(name, arguments))
        parameters += worker.cuda_c_extents(arguments)
        module.launch(name, grid, block, 0, [value.tobytes() for value in parameters])
        workload.check(on_device, workload.reference(**arguments))
