"""Runs random kernels for as long as asked, and writes each finding, shrunk, as a script.

From the repository's root: `make fuzz`, or `PYTHONPATH=tests python -m fuzz.campaign --kernels 20000`.
"""

import argparse
import contextlib
import gc
import itertools
import multiprocessing
import os
import signal
import time
from collections import Counter
from pathlib import Path

from fuzz import races
from fuzz.comparison import RACY, blame, compare, configurations, script
from fuzz.faults import FAULTS
from fuzz.generator import generate
from fuzz.tree import shrink
from fuzz.world import STYLES

PROCESSOR_SECONDS = 60  # for one kernel
PROGRESS_STEP = 50


def serve(connection, fault, processor_seconds):
    # Signed overflow is undefined in Numba, and wraps as long as LLVM does not optimise.
    os.environ["NUMBA_OPT"] = "0"
    gc.set_threshold(200_000)  # a tenth of the time would go on collecting
    with contextlib.suppress(EOFError), FAULTS[fault]() if fault else contextlib.nullcontext():
        while True:
            function, *arguments = connection.recv()
            if hasattr(signal, "setitimer"):  # ends this process; unlike the clock, it ignores other load
                signal.setitimer(signal.ITIMER_PROF, processor_seconds)
            connection.send(function(*arguments))


class Lost(Exception):
    """The worker has crashed or hangs."""


class Worker:
    """Compares in another process, so that a crash or a hang is a finding like any other."""

    def __init__(self, fault, patience, slowness=1):
        self.fault, self.patience, self.slowness = fault, patience * slowness, slowness
        self.start()

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        arguments = theirs, self.fault, PROCESSOR_SECONDS * self.slowness
        self.process = context.Process(target=serve, args=arguments, daemon=True)
        self.process.start()
        theirs.close()

    def restart(self):
        self.process.kill()
        self.process.join()
        self.start()

    def call(self, function, *arguments):
        self.connection.send((function, *arguments))
        try:
            if self.connection.poll(self.patience):
                return self.connection.recv()
            complaint = f"hang: no answer in {self.patience} seconds"
        except EOFError:
            self.process.join()
            complaint = f"exit code {self.process.exitcode}: the process crashed or ran out of processor time"
        self.restart()
        raise Lost(complaint)

    def compare(self, source, choices):
        try:
            return self.call(compare, source, choices)
        except Lost as lost:
            if len(choices) == 1 and choices[0].get("quick") and f"code {-signal.SIGABRT}:" in str(lost):
                # With nothing optimised, LLVM itself gives up on a rare kernel. Users never run it so.
                return self.compare(source, [choices[0] | {"quick": False, "cpu": None}])
            if len(choices) == 1:
                return choices[0], str(lost)
            singly = (self.compare(source, [choice]) for choice in choices)
            return next(filter(None, singly), (None, str(lost)))


def shrunk(worker, tree, configuration, complaint, tries):
    """Return a smaller kernel with the same kind of complaint, under as few lowered limits as possible."""
    kind = complaint.partition(":")[0]

    def still_fails(candidate, choice):
        nonlocal complaint, tries
        tries -= 1
        if tries < 0:
            return False
        found = worker.compare(str(candidate), [] if choice is None else [choice])
        if found is None or (found[0], found[1].partition(":")[0]) != (choice, kind):
            return False
        complaint = found[1]
        return True

    tree = shrink(tree, lambda candidate: still_fails(candidate, configuration))
    lowered = (configuration or {}).get("limits", {})
    tries = len(lowered) * (tries >= 0)
    for name in lowered:
        fewer = {other: value for other, value in configuration["limits"].items() if other != name}
        if still_fails(tree, configuration | {"limits": fewer}):
            configuration = configuration | {"limits": fewer}
    return tree, configuration, complaint


def report(worker, seed, tree, found, options):
    """Shrinking may remove a wait or a barrier, and so leave a race. The whole kernel is reported then."""
    for tries in dict.fromkeys((options.shrink, 0)):
        smaller, configuration, complaint = shrunk(worker, tree, *found, tries)
        if complaint.startswith("mismatch"):
            with contextlib.suppress(Lost):
                complaint += f"\n{worker.call(blame, str(smaller), configuration)}"
        if not complaint.endswith(RACY):
            break
    write_finding(seed, str(smaller), configuration, complaint, options)


def write_finding(seed, source, configuration, complaint, options):
    options.findings.mkdir(parents=True, exist_ok=True)
    path = options.findings / f"seed_{seed}.py"
    path.write_text(script(source, configuration, complaint))
    print(path, configuration, *complaint.splitlines()[:2], sep="\n    ", flush=True)


def campaign(options):
    """Return the number of findings."""
    worker = Worker(options.plant, options.patience, options.slowness)
    deadline = time.monotonic() + options.seconds
    runs, failed = Counter(), 0
    for tried, seed in enumerate(range(options.first, options.first + options.kernels), 1):
        tree, choices = generate(seed, options.style), configurations(seed, options.limits, options.style)
        choices = [
            choice
            for choice in choices[: 1 if options.once else None]
            if not options.plant or (choice["device"] == "cpu" and "check" not in choice)
        ]
        runs.update("checked" if "check" in choice else choice["device"] for choice in choices)
        if found := worker.compare(str(tree), choices):
            failed += 1
            report(worker, seed, tree, found, options)
        is_last = tried == options.kernels or time.monotonic() > deadline
        if is_last or tried % PROGRESS_STEP == 0:
            counts = ", ".join(f"{count} {device}" for device, count in sorted(runs.items()))
            print(f"{tried} kernels ({counts}), {failed} findings; go on with --first {seed + 1}", flush=True)
        if is_last:
            break
        if tried % 1000 == 0:
            worker.restart()  # Numba never frees its code
    return failed


def race_campaign(options):
    """Plant a race in each of so many kernels, and return the number that the checker judges wrongly."""
    worker, deadline = Worker(None, options.patience, options.slowness), time.monotonic() + options.seconds
    kernels = ((seed, races.planted(seed, options.style)) for seed in itertools.count(options.first))
    verdicts, failed = Counter(), 0
    for tried, (seed, (right, changed)) in enumerate((each for each in kernels if each[1]), 1):
        try:
            verdict, details = worker.call(races.judge, right, changed)
        except Lost as lost:
            verdict, details = "lost", str(lost)
        verdicts[verdict] += 1
        if verdict in ("race missed", "false alarm", "lost"):
            failed += 1
            write_finding(seed, changed, races.CHECKED, f"{verdict}: {details}", options)
        is_last = tried == options.kernels or time.monotonic() > deadline
        if is_last or tried % PROGRESS_STEP == 0:
            counts = ", ".join(f"{verdict}: {count}" for verdict, count in sorted(verdicts.items()))
            print(f"{tried} kernels ({counts}); go on with --first {seed + 1}", flush=True)
        if is_last:
            return failed


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--kernels", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--patience", type=float, default=600, help="seconds to wait for one kernel")
    parser.add_argument("--slowness", type=float, default=1, help="how many times longer a kernel may take")
    parser.add_argument("--shrink", type=int, default=150, help="smaller kernels to try for each finding")
    parser.add_argument("--findings", type=Path, default=Path("build/fuzz"), help="where the scripts go")
    parser.add_argument("--style", choices=STYLES, help="make only kernels of this kind")
    parser.add_argument(
        "--once", action="store_true", help="make only the first run on the CPU, to save time"
    )
    parser.add_argument("--plant", choices=FAULTS, help="break the compiler, to see that it is noticed")
    parser.add_argument("--races", action="store_true", help="plant races, and count those that are found")
    parser.add_argument(
        "--limits",
        choices=["mixed", "default", "low", "some"],
        default="mixed",
        help="lower none, all or some of the compiler's limits to between 1 and 3; by default it varies",
    )
    options = parser.parse_args()
    return int((race_campaign if options.races else campaign)(options) > 0)


if __name__ == "__main__":
    raise SystemExit(main())
