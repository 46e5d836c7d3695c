"""Run numba-cuda's own tests against lanewise and count the passes.

The tests are downloaded to a cache outside the project, and their `numba` imports are pointed at
`lanewise`. A name that lanewise lacks fails only the tests that use it. A test counts as passed
when it ran and all of its parameters and subtests passed; a skipped test has not passed.

    python tools/conformance/run.py                  # every file
    python tools/conformance/run.py cudapy/test_sm   # chosen files, with the reason for each failure
"""

import argparse
import ast
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

VERSION = "0.30.4"
HERE = Path(__file__).parent
CACHE = Path.home() / ".cache" / "lanewise-conformance" / VERSION
TESTS = CACHE / "numba_cuda" / "numba" / "cuda" / "tests"
FOLDERS = ("cudadrv", "cudapy", "doc_examples")  # the rest test Numba's simulator, its heap and its own parts


def download():
    if TESTS.exists():
        return
    pip = [sys.executable, "-m", "pip"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*pip, "download", "-q", "--no-deps", "-d", folder, f"numba-cuda=={VERSION}"], check=True
        )
        zipfile.ZipFile(next(Path(folder).glob("*.whl"))).extractall(CACHE)


class Redirect(ast.NodeTransformer):
    """Turn each import from numba into a call of `harness.find`."""

    def visit_ImportFrom(self, node):
        if node.level or node.module.split(".")[0] != "numba":
            return node
        return [self.bind(a.asname or a.name, f"{node.module}.{a.name}") for a in node.names]

    def visit_Import(self, node):
        return [
            self.bind(a.asname or "numba", a.name if a.asname else "numba")
            if a.name.split(".")[0] == "numba"
            else ast.Import([a])
            for a in node.names
        ]

    @staticmethod
    def bind(name, path):
        return ast.parse(f"{name} = __import__('harness').find({path!r})").body[0]


def tolerant(statement):
    """Let a module load although one of its top-level statements needs something missing."""
    if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
        return statement
    guard = ast.parse("try: pass\nexcept Exception: __import__('harness').lost()").body[0]
    guard.body = [statement]
    return guard


def stage(folder):
    for path in TESTS.rglob("*.py"):
        tree = Redirect().visit(ast.parse(path.read_text()))
        tree.body = [] if path.name == "__init__.py" else [tolerant(s) for s in tree.body]
        target = folder / "upstream" / path.relative_to(TESTS)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(ast.unparse(ast.fix_missing_locations(tree)))
    shutil.copy(HERE / "harness.py", folder)


def every_file():
    return [f"{name}/{path.stem}" for name in FOLDERS for path in sorted((TESTS / name).glob("test_*.py"))]


def declared(name):
    tree = ast.parse((TESTS / f"{name}.py").read_text())
    scopes = [tree, *(n for n in tree.body if isinstance(n, ast.ClassDef))]
    found = {n.name for s in scopes for n in s.body if isinstance(n, ast.FunctionDef)}
    return sorted(t for t in found if t.startswith("test_"))


def run(name, folder, seconds):
    """Return {test: reason} for the tests of one file, the reason being None for a pass."""
    log = folder / (name.replace("/", "-") + ".jsonl")
    log.touch()
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "harness",
        "-p",
        "no:cacheprovider",
        f"upstream/{name}.py",
    ]
    environment = {**os.environ, "CONFORMANCE_LOG": str(log)}
    with contextlib.suppress(subprocess.TimeoutExpired):  # the tests that it cuts off count as failed
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=seconds)
    records = [json.loads(line) for line in log.read_text().splitlines()]
    missing = next(
        (f"not collected: {why}" for test, why in records if test == ""), "not run (crash or time-out)"
    )
    outcome = {}
    for test in declared(name):
        reasons = [why for ran, why in records if ran == test]
        outcome[test] = next((why for why in reasons if why), None) if reasons else missing
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many files run at once")
    parser.add_argument(
        "--at-least", type=float, default=0, help="percentage below which the exit status is 1"
    )
    parser.add_argument("--seconds", type=int, default=300, help="time limit per file")
    parser.add_argument("--why", action="store_true", help="print the reason for each failure")
    args = parser.parse_args()
    download()
    names = args.files or every_file()
    passed = total = 0
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(args.jobs) as pool:
        folder = Path(temporary)
        stage(folder)
        outcomes = pool.map(lambda name: run(name, folder, args.seconds), names)
        for name, outcome in zip(names, outcomes, strict=True):
            failures = {test: why for test, why in outcome.items() if why}
            passed += len(outcome) - len(failures)
            total += len(outcome)
            print(f"{name:50} {len(outcome) - len(failures):4}/{len(outcome)}", flush=True)
            if args.files or args.why:
                print("".join(f"    {test}: {why}\n" for test, why in failures.items()), end="")
    print(f"{passed}/{total} passed ({100 * passed / total:.1f}%)")
    return int(100 * passed / total < args.at_least)


if __name__ == "__main__":
    sys.exit(main())
