"""Measure the memory that a gradient takes on the CPU, with and without checkpoints, as the steps grow."""

import tracemalloc

import kernels
import lanewise
import numpy as np
from lanewise import cuda, diff

import workloads


def cloth(segments, length, wrap):
    def steps(*arrays):
        x, v, rest, ends, force = arrays
        for _ in range(length):
            kernels.pull_springs.forall(len(rest))(x, rest, ends, force)
            kernels.advance.forall(len(x))(x, v, force)

    def function(position, velocity, rest, ends):
        x, v, ends, force = kernels.vectors(position, velocity, ends, kernels.zeros(position.shape))
        for _ in range(segments):
            wrap(steps)(x, v, rest, ends, force)
        return cuda.as_scalars(x)

    return function


def peak(function, seed, *inputs):
    """Return the most MiB that NumPy and Python hold at once."""
    tracemalloc.start()
    diff.vjp(function, *inputs)[1](seed)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most / 2**20


def main():
    arguments = workloads.springs(np.random.default_rng(0))
    peak(cloth(2, 2, diff.checkpoint), *arguments)  # compiles
    print(f"The positions take {arguments[1].nbytes / 2**20:.2f} MiB.\n\n| Steps | Stored, MiB | In segments, MiB |")
    print("|--:|--:|--:|")
    for side in (10, 32):
        stored, repeated = (peak(cloth(side, side, wrap), *arguments) for wrap in (lambda f: f, diff.checkpoint))
        print(f"| {side * side} | {stored:.0f} | {repeated:.0f} |")


if __name__ == "__main__":
    with lanewise.device("cpu"):
        main()
