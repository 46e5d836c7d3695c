"""Measures which branches of the passes and the CPU back end the random kernels reach."""

import argparse
import os
from collections import Counter
from pathlib import Path

import coverage

# Each file counts for the first of these that holds it.
PARTS = ["_passes/checking", "_passes", "_analysis", "_backends/cpu/mathlib", "_backends/cpu"]


def main():
    parser = argparse.ArgumentParser(prog="fuzz.reach", description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--kernels", type=int, default=1000)
    options = parser.parse_args()
    os.environ["LANEWISE_COVERAGE"] = "0"  # which would add counters to the kernels
    measure = coverage.Coverage(
        data_file=None, branch=True, include=[f"*/lanewise/{part}/*" for part in PARTS]
    )
    with measure.collect():
        from fuzz.comparison import compare, configurations
        from fuzz.generator import generate

        for seed in range(options.first, options.first + options.kernels):
            choices = [choice for choice in configurations(seed) if choice["device"] == "cpu"]
            if found := compare(str(generate(seed)), choices):
                print(f"seed {seed}: {found[1]}", flush=True)
    measure.report(show_missing=True, skip_covered=True)
    taken, possible = Counter(), Counter()
    for file in measure.get_data().measured_files():
        part = next(part for part in PARTS if f"/{part}/" in Path(file).as_posix())
        for ways, ways_taken in measure.branch_stats(file).values():
            possible[part] += ways
            taken[part] += ways_taken
    for part in PARTS:
        print(f"{part}: {taken[part]} of {possible[part]} branches, {taken[part] / possible[part]:.0%}")


if __name__ == "__main__":
    main()
