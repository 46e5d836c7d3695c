"""Times kernels and launches on a GPU, beside numba-cuda and CuPy. `--tiny` only checks the nine kernels' answers.

Each part runs in a process of its own and has a time limit, so a fault or a hang in one does not stop the others.
"""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
WORKER_SECONDS = 40
SUITES = {
    "the gradients": (["benchmarks/gradients/run.py", "--peers", "lanewise"], 70),
    "the ordinary kernels": (["-m", "benchmarks.ordinary.on_gpu"], 200),
}
failures = []


def results_of(script, tools, *arguments):
    results = {}
    for tool in tools:
        command = [sys.executable, HERE / script, tool, *arguments]
        try:
            done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=WORKER_SECONDS)
            results[tool] = json.loads(done.stdout)
        except subprocess.SubprocessError as error:
            print(f"{script} did not run with {tool}: {error}\n{str(error.stderr)[-2000:]}")
            failures.extend([script] * (tool == "lanewise"))
    return results


def print_table(heading, results, cell):
    print(f"\n{heading}\n\n| |", " | ".join(results), "|\n|---|" + "--:|" * len(results))
    for name in results["lanewise"]:
        print(f"| {name} |", " | ".join(cell(found[name]) for found in results.values()), "|", flush=True)


def main():
    if "lanewise" in (results := results_of("timing_worker.py", ("lanewise", "numba", "cupy"), *sys.argv[1:])):
        rate = max(moved / seconds for seconds, moved in (found["copy"] for found in results.values()))
        heading = f"Milliseconds for a launch, and bandwidth as a share of a device copy's {rate / 1e9:.0f} GB/s"
        print_table(heading, results, lambda pair: f"{pair[0] * 1000:.3f} ({pair[1] / pair[0] / rate:.0%})")
    if "--tiny" not in sys.argv:
        if "lanewise" in (results := results_of("host_costs.py", ("lanewise", "numba"))):
            print_table("Microseconds of the host's time", results, "{:.1f}".format)
        print(flush=True)
        for name, (arguments, seconds) in SUITES.items():
            try:
                subprocess.run([sys.executable, *arguments], cwd=HERE.parents[1], check=True, timeout=seconds)
            except subprocess.SubprocessError as error:
                print(error)
                failures.append(name)
    sys.exit(f"These failed: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
