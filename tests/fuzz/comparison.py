"""Compares the reference interpreter with the CPU device, the executed PTX and Numba on one random kernel."""

import contextlib
import importlib.util
import random
import re
import tempfile
import traceback
from pathlib import Path

import pytest
from fuzz import harness, internals
from fuzz.world import World
from gpu import plugin, toolkit

RACY = "the answer depends on the order of threads, so the kernel is at fault"
_NEEDS = {"x86-64": "sse2", "haswell": "avx2", "skylake-avx512": "avx512vl"}
_WIDTHS = [1, 2, 4, 8, 2, 4, 8, 16, 32]  # the wide ones are slow to compile, and the compiler's own choice


def lowered_limits(rng, share=1.0):
    """Return a value from 1 to 3 for about this share of the compiler's limits."""
    return {name: rng.randint(1, 3) for name in internals.LIMIT_NAMES if rng.random() < share}


def _limits(rng, mode):
    """Lowering only some matters too, since one low limit can shut the path that leads to another."""
    drawn = rng.choices(["default", "low", "some", "forced"], [11, 3, 4, 2])[0] if mode == "mixed" else mode
    if drawn == "forced":
        return rng.choice(internals.FORCED_PATHS)
    limits = lowered_limits(rng, {"default": 0, "some": 0.4, "low": 1}[drawn])
    if mode == "mixed" and rng.random() < 0.9:  # a function for every few statements is slow to compile
        limits.pop("function_statements", None)
    return limits


def configurations(seed, limits="mixed", style=None):
    """Return the ways to run one kernel: mostly two on the CPU, and for some kernels PTX and Numba too.

    LLVM takes most of the time, so it never optimises the second, nor always the first of a large kernel.
    """
    rng, world = random.Random(f"configurations {seed}"), World(random.Random(seed), style)
    named = [cpu for cpu in _NEEDS if internals.host_has("sse2") and (internals.fuses(cpu) or not world.fma)]
    runnable = [cpu for cpu in named if internals.host_has(_NEEDS[cpu])]
    cooperates = world.style == "cooperation"
    is_slow = cooperates or world.has_warps  # each place where a thread may have to wait adds much code
    if is_slow and limits == "mixed" and rng.random() < 0.75:
        limits = "default"
    # Bounds checks keep accesses apart, and most of a long run's code would be theirs.
    unchecked = 0 if world.has_faults else 0.7 if world.style in ("straight", "cooperation") else 0.2

    def anywhere(device):
        choice = {"device": device, "opt": rng.random() < 0.85, "narrow": rng.random() < 0.85}
        return choice | {"boundscheck": rng.random() >= unchecked, "limits": _limits(rng, limits)}

    first = anywhere("cpu") | {"cpu": rng.choice([*[None] * 7, *runnable]), "verify": rng.random() < 0.2}
    first["in_step"] = True
    # None leaves it to the compiler, which takes 4 or more. Wide gangs on SSE2 are slow to optimise.
    first["lanes"] = rng.choice([*[None] * 6, *_WIDTHS[: 4 if first["cpu"] == "x86-64" else None]])
    if world.style == "straight":
        first["quick"] = first["boundscheck"] or not first["opt"] or rng.random() < 0.4
    elif is_slow or world.style == "calls":
        first["quick"] = rng.random() < (0.7 if is_slow else 0.4)
    second = anywhere("cpu") | {"cpu": rng.choice([None, *named]), "verify": False}
    others = [lanes for lanes in _WIDTHS if lanes != first["lanes"]]
    if first["lanes"] is None:
        others = [1, 2, *[4] * (first["cpu"] != "x86-64" and "haswell" in runnable)]
    choices = [first, second | {"lanes": rng.choice(others), "quick": True, "in_step": True}]
    if world.suits_checking and rng.random() < (0.35 if cooperates else 0.03 + 0.05 * world.has_atomics):
        choices[1] |= {"check": True, "boundscheck": True, "cpu": None, "in_step": False}
    elif world.has_warps:  # its gangs are 32 wide whatever is asked
        del choices[1]
    # Only a GPU fuses the half types, and it hangs where lanes can never meet.
    suits_gpu = not (world.deadlocks or (world.fma and world.has_halves))
    if suits_gpu and rng.random() < (0.8 if cooperates else 0.22) and toolkit.is_installed():
        checked = world.has_faults or rng.random() < 0.25
        choices.append(anywhere("cuda") | {"sm": rng.choice(toolkit.ARCHITECTURES), "boundscheck": checked})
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


@contextlib.contextmanager
def loaded(source):
    with tempfile.TemporaryDirectory() as folder:
        path, namespace = Path(folder, "random_kernel.py"), dict(harness.NAMES)
        path.write_text(source)
        exec(compile(source, str(path), "exec"), namespace)
        yield namespace["LAUNCH"]


def compare(source, choices):
    """Return the first configuration that fails and a complaint, or None.

    A complaint starts with its kind and a colon. If the interpreter itself fails, the configuration is None.
    """
    current = None
    try:
        with loaded(source) as launch:
            expected = harness.outcome(launch, internals.INTERPRETER)
            for current in choices:
                found = run(launch, **current)
                if found and (complaint := harness.difference(expected, found)):
                    return current, complaint
    except Exception as error:
        origin = traceback.extract_tb(error.__traceback__)[-1].name
        gist = re.sub(r"0x\w+|[^A-Za-z `]", "", str(error).partition("\n")[0])[:40]
        return current, f"{type(error).__name__} in {origin} ({gist}): {str(error)[:600]}"
    return None


def blame(source, choice):
    """Say which part of the compiler causes a mismatch, by interpreting the IR after each pass."""
    if choice["device"] == "numba":
        return "the front end or the interpreter differs from Numba"
    # A GPU works on copies with other strides, so its IR cannot run here. Its passes start the CPU's.
    counts_on_step = choice.get("in_step") and "IN_STEP" in source
    choice = {name: value for name, value in choice.items() if name != "sm"}
    choice |= {"device": "cpu", "quick": True, "in_step": False}
    with loaded(source) as launch:
        expected = harness.outcome(launch, internals.INTERPRETER)
        for seed in range(1, 4):
            with internals.ordered_by(seed):
                if harness.difference(expected, harness.outcome(launch, internals.INTERPRETER)):
                    return RACY
        with internals.recorded_passes() as stages:
            found = harness.outcome(launch, **choice)
        if counts_on_step and not harness.difference(expected, found):
            return "the answer is right with every `syncwarp`, so a warp does not run in step"
        for number, (name, function) in enumerate(stages):
            if not internals.can_interpret(function, stages[0][1]):
                return f"the passes before `{name}` agree with the interpreter, so the back end is at fault"
            with internals.interpreting(function):
                if harness.difference(expected, harness.outcome(launch, internals.INTERPRETER)):
                    culprit = f"pass {number}, `{name}`, is the first that" if number else "the front end"
                    return f"{culprit} changes the answer"
    return "all passes agree with the interpreter, so the back end is at fault"


def script(source, configuration, complaint):
    """Return a program that shows a finding. It needs `PYTHONPATH=tests`."""
    heading = "".join(f"# {line}\n" for line in complaint.splitlines())
    imports = "from fuzz import comparison, harness, internals\n\nglobals().update(harness.NAMES)\n"
    ending = f"found = comparison.run(LAUNCH, **{configuration or {'device': 'cpu'}})\n"
    ending += "raise SystemExit(harness.difference(harness.outcome(LAUNCH, internals.INTERPRETER), found))\n"
    return f"{heading}{imports}{source}{ending}"
