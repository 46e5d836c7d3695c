"""Compares the reference interpreter with the CPU device, the executed PTX and Numba on one random kernel."""

import functools
import importlib.util
import random
import re
import tempfile
import traceback
from pathlib import Path

import pytest
from fuzz import harness
from fuzz.world import World
from gpu import plugin, toolkit

from lanewise import cuda
from lanewise._backends.cpu.target import target_named

_NEEDS = {"x86-64": "sse2", "haswell": "avx2"}
WIDTHS = [None, 1, 2, 4, 8, 16, 32]  # None leaves it to the compiler


def configurations(seed):
    """Return the ways to run one kernel: one on the CPU, and for some kernels PTX and Numba too.

    Compiling takes nearly all the time, and a new kernel finds more than the same one compiled again.
    """
    rng, world = random.Random(f"configurations {seed}"), World(random.Random(seed))
    older = [cpu for cpu, feature in _NEEDS.items() if feature in target_named(None).enabled]
    shared = {"opt": rng.random() < 0.75, "narrow": rng.random() < 0.8}
    cpu = {"cpu": rng.choice([*[None] * 6, *older]), "lanes": rng.choice([None, *WIDTHS])}
    choices = [{"device": "cpu", **shared, **cpu, "verify": rng.random() < 0.2}]
    if rng.random() < 0.1:
        choices[0]["huge"] = True
    if not world.has_warps and rng.random() < 0.03:  # the kernels have no races, so any alarm is false
        choices[0] |= {"check": True, "cpu": None, "lanes": None}  # a wide gang on SSE2 takes minutes
    if not world.has_warps and rng.random() < 0.25 and toolkit.is_installed():
        checked = world.has_faults or rng.random() < 0.25
        sm = rng.choice(toolkit.ARCHITECTURES)
        choices.append({"device": "cuda", **shared, "sm": sm, **({"boundscheck": True} if checked else {})})
    if world.suits_numba and importlib.util.find_spec("numba"):
        choices.append({"device": "numba"})
    return choices


def run(launch, device, sm=None, **choice):
    """Return a kernel's outcome in one configuration. With `sm`, ptxas and the stand-in GPU take the PTX."""
    if device == "numba":
        from fuzz import with_numba

        return with_numba.outcome(launch)
    with pytest.MonkeyPatch.context() as patch:
        if sm:
            plugin.install(patch, [sm], capability=divmod(sm, 10))
        return harness.outcome(launch, device, **choice)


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
            # Devices share a translation. The interpreter runs no pass, whatever `opt` says.
            jit, opt = functools.cache(cuda.jit), all(choice.get("opt", True) for choice in choices)
            expected, used = harness.outcome(launch, "_interpreter", opt, jit=jit), set()
            for current in choices:
                found = run(launch, **current, jit=cuda.jit if current["device"] in used else jit)
                used.add(current["device"])
                if found and (complaint := harness.difference(expected, found)):
                    return current, complaint
        except Exception as error:
            origin = traceback.extract_tb(error.__traceback__)[-1].name
            gist = re.sub(r"0x\w+|[^A-Za-z `]", "", str(error).partition("\n")[0])[:40]
            return current, f"{type(error).__name__} in {origin} ({gist}): {str(error)[:600]}"
    return None


def script(source, configuration, complaint):
    """Return a program that shows a finding. One about PTX or Numba needs `PYTHONPATH=tests`."""
    configuration = configuration or {"device": "cpu"}
    heading = "".join(f"# {line}\n" for line in complaint.splitlines())
    runner = "run = outcome" if configuration["device"] == "cpu" else "from fuzz.comparison import run"
    runs = f"outcome(LAUNCH, '_interpreter'), run(LAUNCH, **{configuration})"
    ending = f"{runner}\nraise SystemExit(difference({runs}))\n"
    return f"{heading}{Path(harness.__file__).read_text()}\n\n{source}{ending}"
