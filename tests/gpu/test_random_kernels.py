"""Random kernels give the same results from their PTX as in the reference interpreter."""

import itertools
import os
import re
from functools import partial

import pytest
from fuzz import harness
from fuzz.generator import generate
from gpu import toolkit

from lanewise import cuda

toolkit.require()

# The generator puts warp operations in divergent code, which has a meaning on the CPU and none on a GPU.
_SUITABLE = (
    seed for seed in itertools.count() if not re.search(r"_sync\(|syncwarp|activemask", str(generate(seed)))
)
SEEDS = list(itertools.islice(_SUITABLE, int(os.environ.get("LANEWISE_PTX_SEEDS", "9"))))


@pytest.mark.parametrize(
    ("gpu", "seed"), [(toolkit.ARCHITECTURES[seed % 3], seed) for seed in SEEDS], indirect=["gpu"]
)
def test_ptx_agrees_with_the_interpreter(gpu, seed, tmp_path, monkeypatch):
    path, namespace = tmp_path / "random_kernel.py", dict(vars(harness))
    path.write_text(str(generate(seed)))
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    expected = harness.outcome(namespace["LAUNCH"], "_interpreter")
    if expected is IndexError or seed % 2:
        monkeypatch.setattr(cuda, "jit", partial(cuda.jit, boundscheck=True))
    found = harness.outcome(namespace["LAUNCH"], "cuda", opt=seed % 5 != 4, narrow=seed % 4 != 3)
    assert harness.difference(expected, found) is None
