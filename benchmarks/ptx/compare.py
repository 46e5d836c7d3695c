"""Compares lanewise's GPU code with numba-cuda's on the benchmark kernels. It needs no GPU."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cuda import pathfinder

TOOLS = ("lanewise", "numba")
INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]+\*/\s+(?:@!?\w+\s+)?(\w+)", re.M)
GLOBAL_ACCESSES = {"LD", "LDG", "ST", "STG", "ATOM", "ATOMG", "RED", "REDG"}


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout, done.stderr


def machine_code_figures(ptx, architecture):
    """Count in the machine code as it is listed, not as it runs."""
    ptxas, nvdisasm = map(pathfinder.find_nvidia_binary_utility, ("ptxas", "nvdisasm"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        _, report = output(ptxas, "-v", f"-arch=sm_{architecture}", "-o=kernel.cubin", "kernel.ptx", cwd=folder)
        listing, _ = output(nvdisasm, "--print-code", "kernel.cubin", cwd=folder)
    opcodes = [opcode for opcode in INSTRUCTION.findall(listing) if opcode != "NOP"]
    return {
        "registers": int(re.search(r"Used (\d+) registers", report)[1]),
        "spilled bytes": sum(map(int, re.findall(r"(\d+) bytes spill stores", report))),
        "instructions": len(opcodes),
        "global accesses": sum(opcode in GLOBAL_ACCESSES for opcode in opcodes),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sm", type=int, nargs="+", default=[75, 90, 120], help="the architectures")
    parser.add_argument("--rounds", type=int, default=5, help="how often each kernel is compiled")
    settings = parser.parse_args()
    worker = Path(__file__).with_name("compile_worker.py")
    for architecture in settings.sm:
        ours, theirs = (
            json.loads(output(sys.executable, worker, tool, str(architecture), str(settings.rounds))[0])
            for tool in TOOLS
        )
        rows, speedups = {}, []
        for name in ours:
            pair = ours[name], theirs[name]
            times = [min(result["seconds"]) * 1000 for result in pair]
            mine, other = (machine_code_figures(result["ptx"], architecture) for result in pair)
            speedups.append(times[1] / times[0])
            rows[name] = {"compile ms": f"{times[0]:.0f} / {times[1]:.0f}", "speed-up": f"{speedups[-1]:.1f}"}
            rows[name] |= {key: f"{mine[key]} / {other[key]}{' (more)' * (mine[key] > other[key])}" for key in mine}
        columns = list(rows[name])
        print(f"\nsm_{architecture}: lanewise / numba-cuda\n")
        print("| kernel |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
        for name, row in rows.items():
            print(f"| {name} |", " | ".join(row.values()), "|")
        first = [sum(result["seconds"][0] for result in tool.values()) for tool in (ours, theirs)]
        print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.1f}.", end=" ")
        print(f"All kernels once, in a new process: {first[0]:.2f} s / {first[1]:.2f} s.")


if __name__ == "__main__":
    main()
