"""Check and time gradients: `python benchmarks/gradients/run.py [--peers warp,taichi] [--workloads splat]`.

Each case runs in its own process, since some peers crash. A peer's line-by-line port runs first; if its
gradient is not right, its rewritten form follows. Times are the least of several runs, in milliseconds.
On a busy machine use `--one-core`, which gives every peer one thread and counts processor time.
"""

import argparse
import importlib
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import workloads

PEERS = {
    "lanewise": "kernels",
    "by_hand": "peers.by_hand",
    "warp": "peers.warp_cpu",
    "taichi": "peers.taichi_cpu",
    "torch": "peers.torch_eager",
}
OURS = {"lanewise", "by_hand"}


def least_time(function, seconds=0.5):
    clock = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter
    times = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(timeit.timeit(function, timer=clock, number=1))
    return 1000 * min(times)


def measure(peer, case, expected):
    """In the child process: return a line about one case."""
    arguments = workloads.arguments(case.removesuffix("_rewritten"))
    run = getattr(importlib.import_module(PEERS[peer]), case)(*arguments)
    for _ in range(2):  # the second shows whether the gradients are cleared
        run.both()
    output, *gradients = (np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(run.read(), expected, strict=True))
    if not output < workloads.TOLERANCE:
        return f"WRONG output, by {output:.2g}"
    if not np.max(gradients, initial=0) < workloads.TOLERANCE:
        return "WRONG gradients, by " + ", ".join(f"{error:.2g}" for error in gradients)
    forward = least_time(run.forward)
    both = least_time(run.both)
    return f"right  forward {forward:7.2f}  both {both:7.2f}  ratio {both / forward:4.1f}  error {max(gradients):.0e}"


def in_child(peer, case, stored):
    command = [sys.executable, __file__, "--child", peer, case, stored]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode < 0:
        return f"CRASHED with signal {-done.returncode}"
    if done.returncode:
        return "REFUSED: " + done.stderr.strip().splitlines()[-1][:150]
    return done.stdout.strip().splitlines()[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--workloads", default=",".join(workloads.WORKLOADS))
    parser.add_argument("--one-core", action="store_true")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        peer, case, stored = options.child
        print(measure(peer, case, pickle.loads(Path(stored).read_bytes())))
        return

    if options.one_core:
        os.environ["OMP_NUM_THREADS"] = "1"
    import reference  # PyTorch, which the children need not load

    times = {}
    with tempfile.TemporaryDirectory() as folder:
        stored = Path(folder, "expected")
        for name in options.workloads.split(","):
            stored.write_bytes(pickle.dumps(reference.expected(name, workloads.arguments(name))))
            for peer in options.peers.split(","):
                for case in (name, f"{name}_rewritten"):
                    line = in_child(peer, case, stored)
                    print(f"{case:18} {peer:10} {line}", flush=True)
                    if line.startswith("right"):
                        times.setdefault(name, {})[peer] = float(line.split()[2]), float(line.split()[4])
                    if line.startswith("right") or peer == "lanewise":  # it gets no second form
                        break
    sys.exit(not summary([times.get(name, {}) for name in options.workloads.split(",")]))


def summary(rows):
    """Print lanewise's speed over the others, and return whether all its gradients were right."""
    if not all("lanewise" in row for row in rows):
        return False
    for label, among in (("the best right peer", PEERS.keys() - OURS), ("the adjoints by hand", {"by_hand"})):
        if all(among & row.keys() for row in rows):
            leads = [min(row[peer][1] for peer in among & row.keys()) / row["lanewise"][1] for row in rows]
            print(f"{statistics.geometric_mean(leads):.2f} times the speed of {label}, and at worst {min(leads):.2f}")
    return True


if __name__ == "__main__":
    main()
