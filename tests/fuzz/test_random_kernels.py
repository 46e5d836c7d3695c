"""Random kernels give the same results on the CPU, as PTX and in Numba as in the reference interpreter."""

import itertools
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from fuzz import races
from fuzz.comparison import blame, compare, configurations, script
from fuzz.faults import FAULTS
from fuzz.generator import generate
from fuzz.tree import node, shrink
from fuzz.world import World

FOR_NUMBA = next(seed for seed in itertools.count(100) if World(random.Random(seed)).suits_numba)

# One kernel that every planted fault spoils.
VICTIM = """
def kernel(a, twin, rows, ones):
    t = cuda.threadIdx.x
    tile = cuda.shared.array(8, int64)
    steps = t
    while steps % 5:
        steps += 1
    a[t] += steps
    tile[t] = t * 2**29 >> 3

    cuda.syncthreads()
    a[t] += tile[7 - t]
    twin[t] += 1
    a[t] += 1

    cuda.syncthreads()
    tile[t] = 0  # or a later run that read too early might find the right values


def forgetful(a, twin, rows, ones):
    t = cuda.threadIdx.x
    rows[t, 0] = 70
    rows[t, 1] += 1
    a[t] = ones[t, 0] + ones[t, 1] + rows[t, 0]


def make_arguments(array, delay):
    a, rows, ones = (array(name, int64, (8, 2), 0, "C", "tame") for name in ("a", "rows", "ones"))
    return a[:, 0], {twin}[:, 0], rows, ones


LAUNCH = Launch({kernel}, (1,), (8,), 0, False, make_arguments)
"""


ORDERLY = """
def kernel(a, flag):
    t, tile = cuda.threadIdx.x, cuda.shared.array(4, int64)
    tile[t] = t
    cuda.syncthreads()
    a[cuda.grid(1)] = tile[3 - t]
    cuda.syncwarp()
    if cuda.grid(1) == 4:
        cuda.threadfence()
        cuda.atomic.exch(flag, 0, 1)
    if cuda.grid(1) == 0:
        while cuda.atomic.add(flag, 0, 0) == 0:
            pass
        a[0] += a[4]


def make_arguments(array, delay):
    return [array(name, int64, (8,), 0, "C", "zero") for name in ("a", "flag")]


LAUNCH = Launch(kernel, (2,), (4,), 0, False, make_arguments)
"""


@pytest.mark.parametrize("seed", [*range(14), FOR_NUMBA])
@pytest.mark.sampled(3)
def test_all_agree_with_the_interpreter(seed):
    assert compare(str(generate(seed)), configurations(seed)) is None


@pytest.mark.parametrize("seed", range(2, 6))
@pytest.mark.sampled(2)
def test_all_agree_on_warps_and_waits(seed):
    choices = configurations(seed, "default", "cooperation")

    assert compare(str(generate(seed, "cooperation")), choices) is None


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("cuda.syncthreads()", "race found"),
        ("cuda.syncwarp()", "no race"),
        ("cuda.threadfence()", "race found"),
    ],
)
def test_the_record_and_the_checker_agree_on_what_a_missing_line_does(line, verdict):
    assert races.judge(ORDERLY, ORDERLY.replace(line, "pass"))[0] == verdict


@pytest.mark.parametrize("seed", [14, 16, 18, 19, 20])
@pytest.mark.sampled(2)
def test_all_agree_with_every_limit_lowered(seed):
    quickest = configurations(seed, "low")[0] | {"opt": True, "verify": True, "quick": True}

    assert compare(str(generate(seed)), [quickest]) is None


def test_a_seed_gives_the_same_kernel_in_every_process():
    program = "from fuzz.generator import generate; print(*map(generate, range(60)), end='')"

    assert run_python("-c", program).stdout == " ".join(str(generate(seed)) for seed in range(60))


@pytest.mark.parametrize(
    ("fault", "culprit"),
    [
        ("mask", "the back end"),
        ("barrier", "`insert_suspensions`"),
        ("narrowing", "the back end"),
        ("overlap", "`forward_loads`"),
        ("merging", "`merge_accesses`"),
    ],
)
def test_a_planted_fault_is_noticed_and_blamed_on_its_pass(fault, culprit):
    source = VICTIM.format(kernel="forgetful", twin="ones.copy()") if fault == "merging" else None
    source = source or VICTIM.format(kernel="kernel", twin="a")
    choice = {"device": "cpu", "lanes": 4, "quick": True, "boundscheck": False}
    choice["limits"] = {"tracked_accesses": 2}
    assert compare(source, [choice]) is None

    with FAULTS[fault]():
        assert compare(source, [choice])[1].startswith("mismatch")
        assert culprit in blame(source, choice)


def run_python(*arguments):
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=120)


def test_a_finding_is_a_script_that_runs(tmp_path):
    path = tmp_path / "finding.py"
    path.write_text(script(str(generate(0)), {"device": "cpu", "lanes": 2}, "mismatch: of two\nlines"))

    assert run_python(path).stderr == ""


def test_shrinking_keeps_only_what_the_failure_needs():
    def number(template, *parts):
        return node(template, *parts, simplest="1")

    culprit = node("a = {}", number("({} + {})", number("b"), number("({} // {})", number("c"), number("0"))))
    tree = node("{}", (node("b = 2"), node("if b:\n    {}", (node("c = 3"), culprit), is_wrapper=True)))

    assert str(shrink(tree, lambda candidate: "//" in str(candidate))) == "a = (c // 0)"
