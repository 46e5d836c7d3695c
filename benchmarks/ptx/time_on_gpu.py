"""Times the benchmark kernels on a GPU, beside numba-cuda and CuPy. `--tiny` only checks the answers."""

import json
import subprocess
import sys
from pathlib import Path


def main():
    results = {}
    for tool in ("lanewise", "numba", "cupy"):
        command = [sys.executable, Path(__file__).with_name("timing_worker.py"), tool, *sys.argv[1:]]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            results[tool] = json.loads(done.stdout)
        elif tool == "lanewise":
            sys.exit(done.stderr)
        else:
            print(f"{tool} did not run: {done.stderr.strip().rpartition(chr(10))[2]}")
    copy_rate = max(moved / seconds for seconds, moved in (found["copy"] for found in results.values()))
    print(f"Milliseconds for a launch, and bandwidth as a share of a device copy's {copy_rate / 1e9:.0f} GB/s\n")
    print("| kernel |", " | ".join(results), "|\n|" + "---|" * (len(results) + 1))
    for name in results["lanewise"]:
        pairs = (found[name] for found in results.values())
        cells = (f"{seconds * 1000:.3f} ({moved / seconds / copy_rate:.0%})" for seconds, moved in pairs)
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
