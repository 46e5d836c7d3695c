"""coverage.py reports of a kernel what it reports of the same code when Python runs it."""

import json

import coverage
import numpy as np

from lanewise import cuda

PROGRAM = """
    import os
    import numpy as np
    from lanewise import cuda

    IS_COMPILED = bool(os.environ.get("COMPILED"))
    jit = cuda.jit if IS_COMPILED else lambda function: function

    @jit
    def clipped(x, low):
        if x < low:
            return low
        elif x > 1000:
            return 1000
        elif x == 5:
            x += 1
        return x

    @jit
    def unused(x):
        return -x

    @jit
    def kernel(a):
        total = 0
        for i in range(len(a)):
            if a[i] == 3:
                continue
            if a[i] == 77:
                break
            total += clipped(a[i],
                             2)
        else:
            total += 1
        while total > 20:
            total -= 7
            if total == 12345:
                total = unused(total)
        for i in range(a[0]):
            total += 100
        if total < 0:
            return
        a[0] = total

    def test_kernel():
        a = np.arange(9)
        (kernel[1, 1] if IS_COMPILED else kernel)(a)
        assert a[0] == 17

    test_kernel()
"""


def report(path):
    found = json.loads(path.read_text())["files"]["program.py"]
    return found["executed_lines"], found["missing_lines"], found["missing_branches"]


def test_checking_mode_does_not_take_counting_for_the_kernels_own_work():
    @cuda.jit(check=True)
    def kernel(a):
        t = cuda.threadIdx.x
        if t < 40:
            a[t] = 1
            cuda.syncthreads()
        t = 0

    with coverage.Coverage(data_file=None, include=__file__).collect():
        kernel[1, 64](a := np.zeros(64))
    assert a.sum() == 40


def test_lines_and_branches_are_those_of_python(python, tmp_path, monkeypatch):
    python(PROGRAM, "-m", "coverage", "run", "--branch", "--include=program.py", "program.py")
    python(PROGRAM, "-m", "coverage", "json")
    expected = report(tmp_path / "coverage.json")
    assert expected[1] == [13, 20, 29, 37, 39, 41]

    monkeypatch.setenv("COMPILED", "1")
    python(PROGRAM, "-m", "coverage", "run", "--branch", "--include=program.py", "program.py")
    python(PROGRAM, "-m", "coverage", "json")
    assert report(tmp_path / "coverage.json") == expected

    python(PROGRAM, "-m", "pytest", "program.py", "--cov=.", "--cov-branch", "--cov-report=json:other.json")
    assert report(tmp_path / "other.json") == expected
