"""`breakpoint()` in kernels, and the debugger at an error."""

import bdb
import io
import re

import numpy as np
import pytest

from lanewise import cuda, errors, float32


@pytest.fixture
def session(monkeypatch, capsys):
    """Return a function that makes a launch with these commands typed in, and returns the answers."""
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)

    def run(launch, *commands):
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(commands) + "\n"))
        launch()
        return capsys.readouterr().out

    return run


def answers(output):
    return re.findall(r"^\(Pdb\) (?!>|\(Pdb\)| |in block)(.+)$", output, re.MULTILINE)


@cuda.jit(device=True)
def halved(v):
    half = v / 2
    return half


def test_variables_have_their_kernel_types_and_the_launch_ends_right(session):
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        v = cuda.float32x3(a[i], 2, 3)
        tile = cuda.shared.array(32, float32)
        own = cuda.local.array(2, np.int16)
        own[0], own[1] = i, -i
        tile[cuda.threadIdx.x] = a[i]
        cuda.syncthreads()
        if i == 37:
            breakpoint()
        out[i] = tile[31 - cuda.threadIdx.x] + v.y + own[i % 2]

    a, out = np.arange(64, dtype=np.float32), np.zeros(64)
    commands = ["p i", "p type(v).__name__, float(v.x)", "p own.tolist()", "p float(tile.sum())"]
    output = session(lambda: kernel[2, 32](a, out), *commands, "p cuda.blockIdx.x, cuda.grid(1)", "c")
    assert answers(output) == ["np.int64(37)", "('float32x3', 37.0)", "[37, -37]", "1520.0", "(1, 37)"]
    assert np.array_equal(out, a.reshape(2, 32)[:, ::-1].ravel() + 2 + a * (-1) ** a)


def test_stepping_goes_into_calls_round_loops_and_over_barriers(session):
    @cuda.jit
    def kernel(out):
        total = 0.0
        if cuda.threadIdx.x == 3:
            breakpoint()
        for k in range(2):
            total += halved(k + 4)
            cuda.syncthreads()
        out[cuda.threadIdx.x] = total

    out = np.zeros(8)
    commands = [
        "n",
        "n",
        "s",
        "p int(v)",
        "up",
        "p int(k)",
        "down",
        "r",
        "n",
        "n",
        "n",
        "p float(total)",
        "c",
    ]
    output = session(lambda: kernel[1, 8](out), *commands)
    assert answers(output) == ["4", "0", "4.5"]
    assert "halved()\n-> half = v / 2" in output
    assert (out == 4.5).all()


def test_each_thread_stops_in_turn_and_quitting_ends_the_launch(session):
    @cuda.jit
    def kernel(out):
        i = cuda.grid(1)
        breakpoint()
        out[i] = 1

    out = np.zeros(3)
    assert answers(session(lambda: kernel[3, 1](out), *["p int(i)", "c"] * 3)) == ["0", "1", "2"]
    with pytest.raises(bdb.BdbQuit):
        session(lambda: kernel[3, 1](out), "q")


def test_breakpoints_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")

    @cuda.jit
    def kernel(out):
        breakpoint()
        out[0] = 1

    out = np.zeros(1)
    kernel[1, 1](out)
    assert out[0] == 1


def test_the_debugger_opens_in_a_thread_whose_index_fails(session, monkeypatch, capsys):
    monkeypatch.setenv("LANEWISE_PDB", "1")

    @cuda.jit
    def kernel(a, places):
        i = cuda.grid(1)
        a[i] += 1
        j = places[i]
        a[j] = a[j] + 0

    a, places = np.zeros(64), np.arange(64)
    places[41] = 99
    with pytest.raises(IndexError, match="99"):
        session(lambda: kernel[2, 32](a, places), "p int(i), int(j), float(a[i])", "q")
    assert answers(capsys.readouterr().out) == ["(41, 99, 1.0)"]


def test_the_debugger_opens_in_a_thread_that_races(session, monkeypatch, capsys):
    monkeypatch.setenv("LANEWISE_PDB", "1")

    @cuda.jit(check=True)
    def kernel(a):
        i = cuda.grid(1)
        place = 3 if i == 20 else i
        a[place] = i

    with pytest.raises(errors.RaceError):
        session(lambda: kernel[1, 32](np.zeros(32)), "p int(place)", "q")
    assert answers(capsys.readouterr().out) == ["3"]


def test_a_caller_shows_what_an_inner_function_has_assigned(session):
    @cuda.jit
    def kernel():
        total = 1

        def add():
            nonlocal total
            total += 2
            breakpoint()

        add()

    assert answers(session(kernel[1, 1], "p int(total)", "up", "p int(total)", "c")) == ["3", "3"]


def test_the_prompt_knows_the_thread_through_the_module_that_stands_for_numba_cuda(session):
    from lanewise._numba import served_cuda

    @served_cuda.jit
    def kernel(out):
        if served_cuda.threadIdx.x == 5:
            breakpoint()
        out[served_cuda.threadIdx.x] = 1

    assert answers(session(lambda: kernel[1, 8](np.zeros(8)), "p int(served_cuda.threadIdx.x)", "c")) == ["5"]
