"""Checks the gradients of `benchmarks/gradients` on a GPU against PyTorch's, and times them."""

import sys
from pathlib import Path

import rows

sys.path.insert(0, str(Path(__file__).parents[1] / "gradients"))
import reference

import run
import workloads


def measure(name):
    line = run.measure("lanewise", name, reference.expected(name, workloads.arguments(name)))
    if not line.startswith("right"):
        raise ValueError(f"{name}: {line}")
    forward, both = float(line.split()[2]), float(line.split()[4])
    return {"forward": forward, "forward and backward": both}


if __name__ == "__main__":
    rows.serve(workloads.WORKLOADS, measure)
