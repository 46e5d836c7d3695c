"""`LANEWISE_DUMP` shows each stage of a kernel."""

from pathlib import Path

import numpy as np

import lanewise
from lanewise import cuda


def test_every_stage_is_written_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANEWISE_DUMP", "doubled")

    @cuda.jit
    def doubled(a):
        a[cuda.grid(1)] *= 2

    a = np.ones(64, np.float32)
    with lanewise.device("cpu"):
        doubled[1, 64](a)
    doubled.inspect_asm(cc=(8, 0))
    assert (a == 2).all()

    paths = sorted(Path("lanewise-dump/doubled").iterdir(), key=lambda path: int(path.name.split("-")[0]))
    stages = iter(path.name.partition("-")[2] for path in paths)
    on_cpu = "input.ir simplify.ir split_regions.ir plan.txt lower_to_gangs.ir emitted.ll assembly.s"
    on_gpu = "input.ir simplify.ir emitted.ll optimised.ll kernel.ptx"
    assert [each for each in f"{on_cpu} {on_gpu}".split() if each not in stages] == []
    plan = next(path for path in paths if path.name.endswith("plan.txt")).read_text()
    assert "query global 0  # stride 1" in plan
