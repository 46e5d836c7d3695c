"""Compares the CPU device with the reference interpreter on one random kernel."""

import random
import re
import tempfile
import traceback
from pathlib import Path

from fuzz import harness

from lanewise._backends.cpu.target import target_named

_NEEDS = {"x86-64": "sse2", "haswell": "avx2"}


def configurations(seed):
    """Return the defaults, then two other ways to compile: one optimised and one not."""
    rng = random.Random(f"configurations {seed}")
    cpus = [None, *(cpu for cpu, feature in _NEEDS.items() if feature in target_named(None).enabled)]
    others = [
        {"opt": opt, "cpu": rng.choice(cpus), "lanes": rng.choice([1, 2, 4, 8, 16, 32])}
        for opt in (True, False)
    ]
    others[0]["narrow"] = rng.random() < 0.7
    return [{}, *others]


def compare(source, choices):
    """Return the first configuration that fails and a complaint, or None.

    A complaint starts with its kind and a colon. If the interpreter itself fails, the configuration is None.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "random_kernel.py")
        path.write_text(source)
        current = None
        try:
            namespace = {name: value for name, value in vars(harness).items() if not name.startswith("__")}
            exec(compile(source, str(path), "exec"), namespace)
            launch = namespace["LAUNCH"]
            expected = harness.outcome(launch, "_interpreter")
            for current in choices:
                if complaint := harness.difference(expected, harness.outcome(launch, "cpu", **current)):
                    return current, complaint
        except Exception as error:
            origin = traceback.extract_tb(error.__traceback__)[-1].name
            gist = re.sub(r"0x\w+|[^A-Za-z `]", "", str(error).partition("\n")[0])[:40]
            return current, f"{type(error).__name__} in {origin} ({gist}): {str(error)[:600]}"
    return None


def script(source, configuration, complaint):
    """Return a program that shows a finding, and needs only lanewise."""
    heading = "".join(f"# {line}\n" for line in complaint.splitlines())
    runs = f"outcome(LAUNCH, '_interpreter'), outcome(LAUNCH, 'cpu', **{configuration or {}})"
    return f"{heading}{Path(harness.__file__).read_text()}\n\n{source}raise SystemExit(difference({runs}))\n"
