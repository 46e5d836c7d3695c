"""Checks the gradients of random kernels: `PYTHONPATH=tests python -m fuzz.gradients --kernels 5000`.

Forward mode must agree with finite differences of the plain kernel, and reverse mode with forward mode. Each
backward kernel runs in checking mode, and the rest in the interpreter. Some run again compiled or as PTX.
"""

import argparse
import contextlib
import linecache
import math
import random
import sys
import time
import traceback
from collections import Counter

import numpy as np
import pytest
from fuzz import internals
from fuzz.campaign import Lost, Worker
from fuzz.smooth import SIDE, generate
from fuzz.tree import shrink

import lanewise
from lanewise import cuda, diff, float64, vec

KINK = "set aside"  # differences of several sizes disagree, so there is a kink close by
_NAMES = {"cuda": cuda, "math": math, "vec": vec, "float64": float64}
_NAMES |= {"float64x2": cuda.float64x2, "float64x3": cuda.float64x3}


def second_run(seed):
    """Return where a kernel runs besides the interpreter and checking mode, if anywhere."""
    return random.Random(f"second {seed}").choices(["cpu", "cuda", "checked", None], [8, 6, 1, 85])[0]


def _function(source, program, **options):
    name = f"<gradients {hash(source)}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), names := dict(_NAMES))
    kernel = cuda.jit(names["kernel"], **options)[program.grid, program.block, 0, 512 * program.is_dynamic]

    def function(a, b, own, table, sums, slots):
        b = {"none": b, "same": a, "shifted": a[1:], "reversed": a[SIDE - 1 :: -1]}[program.aliasing]
        counter = cuda.to_device(np.zeros(1, np.int64))
        for n in program.launches:
            kernel(a, b, own, sums, table, slots, counter, n)
        return own, sums, table, slots

    return function


def _weighed(outputs, weights):
    return sum((each.copy_to_host() * weight).sum() for each, weight in zip(outputs, weights, strict=True))


def _agree(first, second, tolerance):
    return abs(first - second) <= tolerance * (1 + abs(first))


def judge(source, seed):
    """Return what is wrong, or `KINK`, or None."""
    try:
        return _judge(source, seed)
    except Exception as error:
        return f"{type(error).__name__}: {traceback.format_exc()}"


def _judge(source, seed):
    program, rng = generate(seed), np.random.default_rng(seed)
    blocks, size = math.prod(program.grid), math.prod(program.block)
    shapes = SIDE + 1, SIDE, (blocks * size, 2), (blocks, size), 3, 7
    inputs, tangents = ([rng.uniform(-1, 1, shape) for shape in shapes] for _ in range(2))
    # Which slot a thread gets depends on the order of the threads, so the slots weigh the same.
    weights = [rng.normal(size=shapes[2]), rng.normal(size=3), rng.normal(size=shapes[3]), np.ones(7)]

    def reverse(function):
        outputs, pullback = diff.vjp(function, *inputs)
        return _weighed(outputs, weights), _weighed(pullback(weights), tangents)

    def forward(function):
        return [_weighed(each, weights) for each in diff.jvp(function, inputs, tangents)]

    def moved(step):
        arrays = (
            cuda.to_device(each + step * tangent) for each, tangent in zip(inputs, tangents, strict=True)
        )
        return _weighed(plain(*arrays), weights)

    quickly = internals.compiler(
        None, 1 if seed % 10 else None, False, {}, quick=True
    )  # one lane compiles sooner
    with lanewise.device(internals.INTERPRETER), quickly, internals.checking_backward_kernels():
        plain = _function(source, program)
        value, slope = forward(plain)
        found, differences = {"plain": (moved(0), slope), "checked": reverse(plain)}, []
        for step in (1e-6, 1e-7, 1e-8):
            differences.append((moved(step) - moved(-step)) / (2 * step))
            if _agree(slope, differences[-1], 1e-5):
                break
    if place := second_run(seed):
        with _on(place):
            function = _function(source, program, check=place == "checked")
            found[place] = (forward if seed % 4 == 0 else reverse)(function)
    for name, pair in found.items():
        if not (_agree(value, pair[0], 1e-9) and _agree(slope, pair[1], 1e-8)):
            return f"mismatch: forward mode gives {value, slope}, and {name} {pair}"
    if any(_agree(slope, each, 1e-5) for each in differences):
        return None
    if not (_agree(*differences[:2], 1e-4) or _agree(*differences[1:], 1e-4)):
        return KINK
    return f"difference: forward mode gives {slope}, and differences {differences}"


@contextlib.contextmanager
def _on(place):
    from gpu.plugin import install

    with pytest.MonkeyPatch.context() as patch:
        if place == "cuda":
            install(patch)
        with lanewise.device("cuda" if place == "cuda" else "cpu"):
            yield


def main():
    parser = argparse.ArgumentParser(prog="fuzz.gradients", description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--kernels", type=int, default=1000)
    parser.add_argument("--shrink", type=float, default=60, help="seconds to spend on shrinking each finding")
    options = parser.parse_args()
    worker, counts = Worker(None, 600), Counter()

    def verdict(tree, seed):
        try:
            return worker.call(judge, str(tree), seed)
        except Lost as lost:
            return str(lost)

    def shrunk(tree, seed, kind):
        deadline = time.monotonic() + options.shrink
        return shrink(
            tree, lambda each: time.monotonic() < deadline and str(verdict(each, seed)).startswith(kind)
        )

    for tried, seed in enumerate(range(options.first, options.first + options.kernels), 1):
        found = verdict(tree := generate(seed).tree, seed)
        counts.update([f"also on {second_run(seed)}"] * bool(second_run(seed)))
        counts["agree" if found is None else KINK if found == KINK else "findings"] += 1
        if found not in (None, KINK):
            tree = shrunk(tree, seed, found.partition(":")[0])
            print(f"seed {seed}: {verdict(tree, seed) or found}\n{generate(seed)[1:]}{tree}", flush=True)
        if tried % 50 == 0 or tried == options.kernels:
            print(
                f"{tried} kernels: {dict(sorted(counts.items()))}; go on with --first {seed + 1}", flush=True
            )
    return int(counts["findings"] > 0)


if __name__ == "__main__":
    from fuzz.gradients import main as run  # the worker must find `judge` under that name

    sys.exit(run())
