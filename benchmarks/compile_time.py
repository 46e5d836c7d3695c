"""Compile time against the length of a kernel, and against Numba's `njit` on the same body.

    python benchmarks/compile_time.py [--statements 3000] [--no-numba] [--run-time] [shapes...]

Each shape is compiled at a tenth of the length and at the full length, with an empty disk cache. A time is the
processor time of the first launch, in a process that has compiled a kernel before. Only lanewise checks bounds.
Both must give the same answer. Numba has no barriers, so its twin of that shape leaves them out.

With `--run-time`, it compares the time that each statement takes to run on one core, at the same two lengths.
"""

import argparse
import importlib.util
import os
import runpy
import tempfile
import textwrap
import time
import timeit
from pathlib import Path

import numpy as np

THREADS = 64
ROWS = 1000  # blocks that all do the same, where the run is timed

# Each shape repeats a piece, in which `{k}` counts the repeats. The number is of its statements once inlined.
SHAPES = {
    "arithmetic": (2, "x = x * float32(0.5) + y * float32({k} % 7 / 16)\ny = y * float32(0.25) - x * float32(0.125)"),
    "branches": (
        4,
        "if x > y:\n    x = x * float32(0.5) + float32({k} % 7)\nelse:\n    y = y / float32(3 + {k} % 7) + x\n"
        "    out[i] = y",
    ),
    "accesses": (2, "x = x * float32(0.5) + a[i + {k}]\nscratch[{k}, i] = x"),
    "gathers": (2, "j = places[j + {k} % 7]\nx = x * float32(0.5) + a[j]"),
    "loops": (3, "for j in range(n + {k} % 3):\n    x = x * float32(0.5) + a[j]\ny += x"),
    "calls": (6, "x, y = mix(x, y, float32({k} % 7))"),
    "variables": (3, "v{k} = x * float32({k} % 7)\nif v{k} > y:\n    x = x * float32(0.5) - float32(1)"),
    "live": (4, "v{k} = x * float32({k} % 7)\nif v{k} > y:\n    x = x * float32(0.5) - float32(1)"),
    "elif": (2, "elif places[i] + n == {k}:\n    y = x * float32({k} % 7)"),
    "barriers": (4, "tile[i] = x\nsync()\nx = tile[i] * float32(0.5) + float32({k} % 7)\nsync()"),
}
# What a shape needs before its pieces, and the pieces that it repeats after them.
OPENINGS = {"elif": "if n < 0:\n    y = x"}
ENDINGS = {"live": "y += v{k}"}

PROGRAM = """
import numpy as np
from numpy import float32
{imports}

@helper
def mix(x, y, k):
    z = x * float32(0.5) + k
    if z > y:
        return z - y, y * float32(0.5)
    w = y - z
    return z, w

def body(i, a, places, scratch, n, out):
    x, y, j = a[i], a[i + 1], i
    {tile}
{pieces}
    out[i] = x + y
{entry}
"""
LANEWISE = {
    "imports": "from lanewise import cuda\nhelper, sync = cuda.jit(device=True), cuda.syncthreads",
    "tile": f"tile = cuda.shared.array({THREADS}, float32)",
    "entry": f"""
@cuda.jit(fma=False)
def kernel(a, places, scratch, n, out):
    body(cuda.grid(1), a, places, scratch, n, out)
run, run_many = kernel[1, {THREADS}], kernel[(1, {ROWS}), {THREADS}]
""",
}
NUMBA = {
    "imports": "from numba import njit\nhelper = njit(error_model='numpy')",
    "tile": f"tile = np.empty({THREADS}, float32)",
    "entry": f"""
body = helper(body)
def run(*arguments):
    for i in range({THREADS}):
        body(i, *arguments)
""",
}


def loaded(tool, shape, statements, folder):
    """Return the names that the program defines, and the arguments for its kernel."""
    size, piece = SHAPES[shape]
    count = max(statements // size, 1)
    repeats = (part.format(k=k) for part in (piece, ENDINGS.get(shape)) if part for k in range(count))
    pieces = "\n".join([OPENINGS.get(shape, ""), *repeats])
    if tool is NUMBA:
        pieces = pieces.replace("sync()", "pass")
    parts = tool if shape == "barriers" else tool | {"tile": ""}
    rng = np.random.default_rng(0)
    a, places = rng.random(count + 2 * THREADS, np.float32), rng.integers(0, THREADS, 2 * THREADS)
    scratch, out = np.zeros((count, THREADS), np.float32), np.zeros(THREADS, np.float32)
    os.environ["LANEWISE_CACHE_DIR"] = folder
    path = Path(folder, "long_kernel.py")
    path.write_text(PROGRAM.format(pieces=textwrap.indent(pieces, "    "), **parts))
    return runpy.run_path(str(path)), (a, places, scratch, 5, out)


def first_launch(tool, shape, statements):
    """Return the seconds that the first launch takes, and its answer."""
    with tempfile.TemporaryDirectory() as folder:
        names, arguments = loaded(tool, shape, statements, folder)
        start = time.process_time()
        names["run"](*arguments)
        return time.process_time() - start, arguments[-1]


def nanoseconds_a_statement(shape, statements):
    with tempfile.TemporaryDirectory() as folder:
        names, arguments = loaded(LANEWISE, shape, statements, folder)
        times = timeit.repeat(lambda: names["run_many"](*arguments), timer=time.process_time, number=1, repeat=20)
        return min(times) / (ROWS * THREADS * statements) * 1e9


def print_run_times(shapes, short, long):
    os.environ["LANEWISE_NUM_THREADS"] = "1"
    print(f"| Shape | {short:,} statements, ns each | {long:,}, ns each | Ratio |\n|---|--:|--:|--:|")
    for shape in shapes:
        small, large = (nanoseconds_a_statement(shape, count) for count in (short, long))
        print(f"| {shape} | {small:.3f} | {large:.3f} | {large / small:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--statements", type=int, default=3000)
    parser.add_argument("--no-numba", action="store_true")
    parser.add_argument("--run-time", action="store_true")
    options = parser.parse_args()
    if options.run_time:
        return print_run_times(options.shapes, options.statements // 10, options.statements)
    with_numba = not options.no_numba and importlib.util.find_spec("numba") is not None
    for tool in (LANEWISE, NUMBA)[: 1 + with_numba]:
        first_launch(tool, "calls", 1)
    short, long = options.statements // 10, options.statements
    print(f"| Shape | {short:,} statements, s | {long:,}, s | Growth | njit on {long:,}, s |\n|---|--:|--:|--:|--:|")
    for shape in options.shapes:
        small = min(first_launch(LANEWISE, shape, short)[0] for _ in range(2))
        large, answer = first_launch(LANEWISE, shape, long)
        theirs = "-"
        if with_numba:
            seconds, expected = first_launch(NUMBA, shape, long)
            np.testing.assert_allclose(answer, expected, rtol=1e-5)
            theirs = f"{seconds:.3g}"
        print(f"| {shape} | {small:.3g} | {large:.3g} | {large / small:.1f} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
