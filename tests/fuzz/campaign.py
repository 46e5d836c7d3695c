"""Runs random kernels for as long as asked, and writes each finding, shrunk, as a script.

From the repository's root: `PYTHONPATH=tests python -m fuzz.campaign --kernels 20000`.
"""

import argparse
import contextlib
import multiprocessing
import time
from pathlib import Path

from fuzz.comparison import compare, configurations, script
from fuzz.faults import FAULTS
from fuzz.generator import generate
from fuzz.tree import shrink

PATIENCE = 60  # seconds for one kernel


def serve(connection, fault):
    if fault:
        FAULTS[fault]()
    with contextlib.suppress(EOFError):
        while True:
            connection.send(compare(*connection.recv()))


class Worker:
    """Compares in another process, so that a crash or a hang is a finding like any other."""

    def __init__(self, fault=None):
        self.fault = fault
        self.start()

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, self.fault), daemon=True)
        self.process.start()
        theirs.close()

    def compare(self, source, choices):
        self.connection.send((source, choices))
        try:
            if self.connection.poll(PATIENCE):
                return self.connection.recv()
            complaint = f"hang: no answer in {PATIENCE} seconds"
        except EOFError:
            complaint = "crash: the process died"
        self.process.kill()
        self.process.join()
        self.start()
        if len(choices) == 1:
            return choices[0], complaint
        singly = (self.compare(source, [choice]) for choice in choices)
        return next(filter(None, singly), (None, complaint))


def shrunk(worker, tree, configuration, complaint, seconds):
    deadline, kind = time.monotonic() + seconds, complaint.partition(":")[0]

    def still_fails(candidate):
        nonlocal complaint
        if time.monotonic() > deadline:
            return False
        found = worker.compare(str(candidate), [] if configuration is None else [configuration])
        if found is None or (found[0], found[1].partition(":")[0]) != (configuration, kind):
            return False
        complaint = found[1]
        return True

    return shrink(tree, still_fails), complaint


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--kernels", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--shrink-seconds", type=float, default=60, help="for each finding")
    parser.add_argument("--findings", type=Path, default=Path("build/fuzz"), help="where the scripts go")
    parser.add_argument("--plant", choices=FAULTS, help="break the compiler, to see that it is noticed")
    options = parser.parse_args()
    worker, deadline = Worker(options.plant), time.monotonic() + options.seconds
    tried = failed = 0
    while tried < options.kernels and time.monotonic() < deadline:
        seed = options.first + tried
        tried += 1
        tree = generate(seed)
        if found := worker.compare(str(tree), configurations(seed)):
            failed += 1
            tree, complaint = shrunk(worker, tree, *found, options.shrink_seconds)
            options.findings.mkdir(parents=True, exist_ok=True)
            path = options.findings / f"seed_{seed}.py"
            path.write_text(script(str(tree), found[0], complaint))
            print(f"{path} {found[0]}\n    {complaint.splitlines()[0]}", flush=True)
    print(f"{tried} kernels, {failed} findings")
    return int(failed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
