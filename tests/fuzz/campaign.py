"""Runs random kernels for as long as asked, and writes each finding, shrunk, as a script.

From the repository's root: `make fuzz`, or `PYTHONPATH=tests python -m fuzz.campaign --kernels 20000`.
"""

import argparse
import contextlib
import gc
import multiprocessing
import os
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from fuzz.comparison import compare, configurations, script
from fuzz.faults import FAULTS
from fuzz.generator import generate
from fuzz.tree import shrink

PROCESSOR_SECONDS = 60  # for one kernel
PROGRESS_STEP = 50


def serve(connection, fault):
    # Signed overflow is undefined in Numba, and wraps as long as LLVM does not optimise.
    os.environ["NUMBA_OPT"] = "0"
    gc.set_threshold(200_000)  # a tenth of the time would go on collecting
    if fault:
        FAULTS[fault]()
    with contextlib.suppress(EOFError):
        while True:
            request = connection.recv()
            if hasattr(signal, "setitimer"):  # ends this process; unlike the clock, it ignores other load
                signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
            connection.send(compare(*request))


class Worker:
    """Compares in another process, so that a crash or a hang is a finding like any other."""

    def __init__(self, fault, patience):
        self.fault, self.patience = fault, patience
        self.start()

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, self.fault), daemon=True)
        self.process.start()
        theirs.close()

    def restart(self):
        self.process.kill()
        self.process.join()
        self.start()

    def compare(self, source, choices):
        self.connection.send((source, choices))
        try:
            if self.connection.poll(self.patience):
                return self.connection.recv()
            complaint = f"hang: no answer in {self.patience} seconds"
        except EOFError:
            self.process.join()
            complaint = f"exit code {self.process.exitcode}: the process crashed or ran out of processor time"
        self.restart()
        if len(choices) == 1:
            return choices[0], complaint
        singly = (self.compare(source, [choice]) for choice in choices)
        return next(filter(None, singly), (None, complaint))


def shrunk(worker, tree, configuration, complaint, tries):
    kind = complaint.partition(":")[0]

    def still_fails(candidate):
        nonlocal complaint, tries
        tries -= 1
        if tries < 0:
            return False
        found = worker.compare(str(candidate), [] if configuration is None else [configuration])
        if found is None or (found[0], found[1].partition(":")[0]) != (configuration, kind):
            return False
        complaint = found[1]
        return True

    return shrink(tree, still_fails), complaint


def campaign(options):
    """Return the number of findings."""
    worker, deadline = Worker(options.plant, options.patience), time.monotonic() + options.seconds
    runs, failed = Counter(), 0
    for tried, seed in enumerate(range(options.first, options.first + options.kernels), 1):
        tree, choices = generate(seed), configurations(seed)
        choices = choices[:1] if options.plant else choices  # the faults are planted on the CPU's path
        runs.update(choice["device"] for choice in choices)
        if found := worker.compare(str(tree), choices):
            failed += 1
            tree, complaint = shrunk(worker, tree, *found, options.shrink)
            options.findings.mkdir(parents=True, exist_ok=True)
            path = options.findings / f"seed_{seed}.py"
            path.write_text(script(str(tree), found[0], complaint))
            print(f"{path} {found[0]}\n    {complaint.splitlines()[0]}", flush=True)
        is_last = tried == options.kernels or time.monotonic() > deadline
        if is_last or tried % PROGRESS_STEP == 0:
            counts = ", ".join(f"{count} {device}" for device, count in sorted(runs.items()))
            print(f"{tried} kernels ({counts}), {failed} findings; go on with --first {seed + 1}", flush=True)
        if is_last:
            break
        if tried % 1000 == 0:
            worker.restart()  # Numba never frees its code
    return failed


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--kernels", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--patience", type=float, default=600, help="seconds to wait for one kernel")
    parser.add_argument("--shrink", type=int, default=150, help="smaller kernels to try for each finding")
    parser.add_argument("--findings", type=Path, default=Path("build/fuzz"), help="where the scripts go")
    parser.add_argument("--plant", choices=FAULTS, help="break the compiler, to see that it is noticed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:  # so that the user's own kernels stay in the disk cache
        os.environ["LANEWISE_CACHE_DIR"] = folder
        return int(campaign(options) > 0)


if __name__ == "__main__":
    raise SystemExit(main())
