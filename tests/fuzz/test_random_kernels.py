"""Random kernels give the same results on the CPU, as PTX and in Numba as in the reference interpreter."""

import subprocess
import sys

import pytest
from fuzz.comparison import compare, configurations, script
from fuzz.generator import generate
from fuzz.tree import node, shrink


@pytest.mark.parametrize("seed", [*range(14), 19, 20, 46])  # the last one suits Numba
def test_all_agree_with_the_interpreter(seed):
    assert compare(str(generate(seed)), configurations(seed)) is None


def test_a_finding_is_a_script_that_runs_alone(tmp_path):
    path = tmp_path / "finding.py"
    path.write_text(script(str(generate(0)), {"device": "cpu", "lanes": 2}, "mismatch: of two\nlines"))

    assert subprocess.run([sys.executable, path], cwd=tmp_path, timeout=120).returncode == 0


def test_shrinking_keeps_only_what_the_failure_needs():
    def number(template, *parts):
        return node(template, *parts, simplest="1")

    culprit = node("a = {}", number("({} + {})", number("b"), number("({} // {})", number("c"), number("0"))))
    tree = node("{}", (node("b = 2"), node("if b:\n    {}", (node("c = 3"), culprit), is_wrapper=True)))

    assert str(shrink(tree, lambda candidate: "//" in str(candidate))) == "a = (c // 0)"
