"""The inputs that all the tools get, and how their answers are timed and checked."""

import runpy
import time
from functools import cache
from pathlib import Path

import numpy as np

PARTICLES, SNOW_STEPS, WARM_STEPS = 16000, 100, 2400  # the balls have met by then


def matrices(count=10**6, side=3):
    return np.random.default_rng(0).normal(size=(count, side, side)).astype(np.float32)


def least_ms(function, rounds=7):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def svd_error(a, u, s, vh):
    """Return the largest error in a singular value or in the product of the factors, in `eps` of the norm."""
    a, u, s, vh = (each[: 10**5].astype(float) for each in (a, u, s, vh))
    exact = np.linalg.svd(a, compute_uv=False)
    errors = np.maximum(abs(np.sort(abs(s))[:, ::-1] - exact).max(1), abs((u * s[:, None]) @ vh - a).max((1, 2)))
    return float((errors / exact[:, 0]).max() / np.finfo(np.float32).eps)


def check_solutions(a, x):
    assert np.median(abs(a @ x[..., None] - 1)) < 1e-5


@cache
def snow():
    """Return the names of the example."""
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/snow.py"))
