"""Check and time ordinary GPU kernels under lanewise, each beside the same work in `njit(parallel=True)`.

The two sides take turns in one process, and a time is the least over the rounds. The speed is njit's time over
lanewise's, so below 1 is a loss. The first launch includes compiling, with an empty cache. The exit status is 1
if an answer is wrong.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from functools import partial

from ..processor import cpu_model

GROUPS = {
    "classic": "sixteen kernels in the style of the classic GPU benchmarks",
    "set1": "twelve more of the same families, from other fields",
    "set2": "twelve more",
    "set3": "twelve more",
    "set4": "twelve more, which were written after the tuning for the others",
    "set5": "sixteen more, from the classic suites and from Numba's users, written without a look at the compiler",
    "set6": "sixteen more, written in the same way",
    "set7": "24 more, written in the same way",
    "set8": "24 more, which the compiler has not been tuned for",
    "styles": "48 kernels that are written in many different ways",
    "hot-cells": "float atomics on a few cells, and on one",
    "copies": "a plain copy, and a grid-stride loop",
    "everyday": "the short kernels of tutorials",
}
SETS = ("set1", "set2", "set3", "set4", "set5", "set6", "set7")
UNIONS = {"set1 to set7": SETS, "classic, set1 to set8 and styles": ("classic", *SETS, "set8", "styles")}


def parse():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.ordinary",
        description=__doc__,
        epilog="groups:\n" + "\n".join(f"  {name:<12}{text}" for name, text in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="kernels, families or groups (default: all)")
    parser.add_argument("--tiny", action="store_true", help="only check the answers, at small sizes")
    parser.add_argument("--one-core", action="store_true", help="processor time on one core, not wall time on all")
    parser.add_argument("--checked", action="store_true", help="time checking mode against one core, without njit")
    parser.add_argument("--covered", action="store_true", help="time what coverage.py costs, without njit")
    parser.add_argument("--avx2", action="store_true", help="keep both sides to AVX2, on a processor with AVX-512")
    parser.add_argument("--rounds", type=int, default=9, help="timed runs of each side (default: 9)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.one_core |= options.checked
    return options


def instruction_set(options):
    if not options.avx2:
        return contextlib.nullcontext()
    from lanewise._backends.cpu import settings

    return settings.overridden(cpu="haswell", verify=False)


def choose(workloads, names):
    """Return the workloads that have one of these names, families or groups, in the order of the groups."""
    labels = {name: {name, each.family, each.group} for name, each in workloads.items()}
    if unknown := set(names).difference(*labels.values()):
        sys.exit(f"no such kernel, family or group: {', '.join(sorted(unknown))}")
    chosen = [name for name in workloads if not names or labels[name] & set(names)]
    return {name: workloads[name] for name in sorted(chosen, key=lambda name: [*GROUPS].index(workloads[name].group))}


def print_kernels(workloads, options):
    """Print a row for each workload, and return the speeds and the names of those whose answers are wrong."""
    from .timing import WrongAnswer, measure

    clock = time.process_time if options.one_core else time.perf_counter
    speeds, wrong = {}, []
    print("| Kernel | Group | Family | lanewise, ms | njit, ms | Speed | First launch, ms |")
    print("|---|---|---|--:|--:|--:|--:|")
    for name, workload in workloads.items():
        try:
            times = measure(workload.make(options.tiny), 0 if options.tiny else options.rounds, clock)
        except WrongAnswer as problem:
            wrong.append(name)
            cells = f"| | WRONG: {problem} |"
        else:
            cells = "| | agrees |"
            if times:
                speeds[name] = times.njit / times.lanewise
                first, ours, theirs = (each * 1e3 for each in times)
                cells = f"{ours:.2f} | {theirs:.2f} | {speeds[name]:.2f} | {first:.0f}"
        print(f"| {name} | {workload.group} | {workload.family} | {cells} |", flush=True)
    return speeds, wrong


def print_costs(workloads, options):
    """Print what checking mode or coverage costs, and return the names of the workloads whose answers it changes."""
    from lanewise.errors import BarrierError, RaceError, UninitializedError

    from .timing import WrongAnswer, checking, covering, measure_mode

    wrong, clock = [], time.process_time if options.one_core else time.perf_counter
    title, mode = ("Checked", checking) if options.checked else ("Covered", covering())
    print(f"| Kernel | Normal, ms | {title}, ms | Ratio |", "|---|--:|--:|--:|", sep="\n")
    for name, workload in workloads.items():
        try:
            normal, checked = measure_mode(partial(workload.make, options.tiny), options.rounds, mode, clock) * 1e3
            cells = f"{normal:.2f} | {checked:.2f} | {checked / normal:.1f}"
        except (BarrierError, RaceError, UninitializedError) as finding:
            cells = f"| | {type(finding).__name__}"
        except WrongAnswer as problem:
            wrong.append(name)
            cells = f"| | WRONG: {problem}"
        print(f"| {name} | {cells} |", flush=True)
    return wrong


def print_groups(workloads, speeds):
    """Summarise each group that was timed in full. A mean that left some of a group's kernels out would mislead."""
    rows = []
    for label, groups in ({group: (group,) for group in GROUPS} | UNIONS).items():
        names = [name for name, each in workloads.items() if each.group in groups]
        if speeds.keys() >= set(names):
            mean, worst = statistics.geometric_mean(speeds[name] for name in names), min(names, key=speeds.get)
            losses = sum(speeds[name] < 1 for name in names)
            rows.append(f"| {label} | {len(names)} | {mean:.2f} | {speeds[worst]:.2f} ({worst}) | {losses} |")
    if rows:
        print("\n| Group | Kernels | Geometric mean | Worst | Under 1 |", "|---|--:|--:|---|--:|", *rows, sep="\n")


def report(options):
    """Print the tables, and return the exit status."""
    # Both libraries read the environment as they are imported.
    import lanewise
    import numba

    from .catalogue import WORKLOADS

    workloads = choose(WORKLOADS, options.names)
    cores = "processor time on one core" if options.one_core else f"wall time on {numba.get_num_threads()} cores"
    machine = cpu_model() + (", kept to AVX2" if options.avx2 else "")
    print(f"{machine}; {cores}; lanewise {lanewise.__version__}; numba {numba.__version__}\n")
    with instruction_set(options):
        if options.checked or options.covered:
            return 1 if print_costs(workloads, options) else 0
        speeds, wrong = print_kernels(workloads, options)
    print_groups(WORKLOADS, speeds)
    print(f"\n{len(workloads) - len(wrong)} of {len(workloads)} agree")
    return 1 if wrong else 0


def main():
    options = parse()
    os.environ["LANEWISE_DEVICE"] = "cpu"
    if options.one_core:
        os.environ.update(LANEWISE_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
    if options.avx2:
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["LANEWISE_CACHE_DIR"] = cache
        return report(options)


if __name__ == "__main__":
    sys.exit(main())
