"""Checks and times kernels, launches and gradients on a GPU, beside numba-cuda and CuPy.

Usage: time_on_gpu.py [nine] [host] [gradients] [ordinary] [--tiny]. With `--tiny`, only the answers mean anything.

A worker measures each table. If a row fails, hangs or ruins the context, a new process goes on from the next row.
"""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

# Each table has a worker, a heading, and the second of the run by which it must end.
TABLES = {
    "nine": ("timing_worker.py", "The nine workloads, in microseconds of the GPU's time for a launch", 110),
    "host": ("host_costs.py", "Microseconds of the host's time", 160),
    "gradients": ("gradients_worker.py", "The gradients, in milliseconds", 250),
    "ordinary": ("ordinary_worker.py", "The ordinary kernels, in milliseconds", 450),
}


def rows_of(script, options, deadline):
    """Yield the name of each row with its cells, or else with the reason why it has none."""
    names, done = [script], 0
    while done < len(names) and time.monotonic() < deadline:
        command = [sys.executable, Path(__file__).parent / script, str(done), *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            (timer := threading.Timer(deadline - time.monotonic(), worker.kill)).start()
            try:
                lines = map(json.loads, worker.stdout)
                names = next(lines, names)
                for cells in lines:
                    yield names[done], cells
                    done += 1
                worker.wait()
            finally:
                timer.cancel()
        if done < len(names) and time.monotonic() < deadline:
            yield names[done], "failed"
            done += 1
    for name in names[done:]:
        yield name, "did not get to run"


def print_table(heading, rows):
    """Print the rows as they come, and the mean of each column of speeds. Return the rows that have no cells."""
    print(f"\n## {heading}\n", flush=True)
    found, missing = {}, []
    for name, cells in rows:
        if isinstance(cells, str):
            print(f"| {name} | {cells} |", flush=True)
            missing.append((name, cells))
            continue
        if not found:
            print("| |", " | ".join(cells), "|\n|---|" + "--:|" * len(cells))
        found[name] = cells
        print(f"| {name} |", " | ".join(f"{cell:.4g}" if cell else "" for cell in cells.values()), "|", flush=True)
    for column in next(iter(found.values()), ()):
        speeds = {name: cells[column] for name, cells in found.items() if cells[column]}
        if "speed" in column and speeds:
            mean, worst = statistics.geometric_mean(speeds.values()), min(speeds, key=speeds.get)
            print(f"\n{column}: geometric mean {mean:.2f} over {len(speeds)}, worst {speeds[worst]:.2f} ({worst})")
    return missing


def main(arguments):
    os.environ["LANEWISE_DEVICE"] = "cuda"
    start, options, missing = time.monotonic(), [each for each in arguments if each.startswith("--")], {}
    for table in [each for each in TABLES if each in arguments] or TABLES:
        script, heading, seconds = TABLES[table]
        for name, reason in print_table(heading, rows_of(script, options, start + seconds)):
            missing.setdefault(reason, []).append(f"{name} ({table})")
    print(f"\nThe run took {time.monotonic() - start:.0f} seconds.")
    sys.exit("\n".join(f"These {reason}: {', '.join(names)}" for reason, names in missing.items()) or 0)


if __name__ == "__main__":
    main(sys.argv[1:])
