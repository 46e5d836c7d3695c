"""Memory over a million launches and over thousands of discarded kernels, and the delay after Ctrl-C. Linux only."""

import gc
import math
import os
import signal
import sys
import tempfile
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
from lanewise import cuda


def resident_mib():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def adder(amount):
    @cuda.jit
    def add(a):
        a[cuda.grid(1)] += amount

    return add


def growth(step, count):
    """Return the MiB that `count` steps add, after a fifth as many have settled the allocators."""
    for number in range(-count // 5, count):
        if number == 0:
            before = resident_mib()
        step(number)
    return resident_mib() - before


def delay(body):
    @cuda.jit
    def endless(a, going):
        x = cuda.grid(1)
        while True:
            x = body(a, x)
            if not going:
                break

    a = np.random.default_rng(0).permutation(2**24)
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), suppress(KeyboardInterrupt):
        endless[64, 64](a, False)
        start = time.perf_counter()
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        endless[64, 64](a, True)
    return time.perf_counter() - start - 0.2


def chase(a, x):
    a[x] = following = a[a[x]]
    return following


def speak(a, x):
    print(x)
    return x


BODIES = {
    "cache misses": chase,
    "atomics": lambda a, x: x + 0 * cuda.atomic.add(a, x % 2, 1),
    "library calls": lambda a, x: chase(a, int(math.lgamma(x + 2.5)) % 999),
    "barriers": lambda a, x: x + cuda.syncthreads_count(x),
    "print": speak,
}


def main():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for name, body in BODIES.items():
        print(f"Ctrl-C in an endless loop of {name}: {delay(body):.3f} s")
    kernel, kernels = adder(1), int(sys.argv[1]) if sys.argv[1:] else 3000
    print(f"1,000,000 launches: {growth(lambda n: kernel[1, 1 + n % 8](np.zeros(8 + n % 5000)), 10**6):+.1f} MiB")
    print(f"{kernels:,} discarded kernels: {growth(lambda n: adder(n)[1, 8](np.zeros(8)), kernels):+.1f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["LANEWISE_CACHE_DIR"]:
        main()
