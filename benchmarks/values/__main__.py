"""Time structs, quaternions and linear algebra on the CPU. Each tool runs in a process of its own.

The rows need no arguments. Those for Warp and Taichi are left out if these are not installed.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile

from ..processor import cpu_model

TOOLS = {"lanewise": "ours", "warp": "with_warp", "taichi": "with_taichi"}
ROWS = {
    "svd": "A million 3 \N{MULTIPLICATION SIGN} 3 float32 SVDs, ms",
    "svd error": "Their largest error in a value or in the product, in `eps`",
    "first launch": "The first launch of an SVD and a 6 \N{MULTIPLICATION SIGN} 6 solve, ms",
    "snow": "A step of the snow example, with 16,000 particles, ms",
}


def measured(module):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"LANEWISE_DEVICE": "cpu", "LANEWISE_CACHE_DIR": cache, "WARP_CACHE_PATH": cache}
        command = [sys.executable, "-m", f"benchmarks.values.{module}"]
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def main():
    results = {tool: measured(module) for tool, module in TOOLS.items() if importlib.util.find_spec(tool)}
    print(f"{cpu_model()}; {os.cpu_count()} cores\n\n| | {' | '.join(results)} |\n|---|{'--:|' * len(results)}")
    for key, label in ROWS.items():
        print(f"| {label} | {' | '.join(f'{each[key]:.4g}' if key in each else '' for each in results.values())} |")
    print()
    for name, ratio in measured("beside_scalars").items():
        print(f"{name}: {ratio:.2f} times as long as in scalars")


if __name__ == "__main__":
    main()
