"""The `lanewise` command. More of `run` is in host/test_programs.py."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stdout

import numpy as np
import pytest

import lanewise
from lanewise import _cli, cuda
from lanewise._runtime import disk_cache
from lanewise._runtime.devices import selection


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        try:
            found = _cli.main(arguments)
        except SystemExit as exit:
            found = exit.code
        output = capsys.readouterr()
        assert found == status, output
        return output.err if status else output.out

    return run


def test_help_and_version(command):
    assert command("--version") == f"lanewise {lanewise.__version__}\n"
    for name in ("run", "explain", "info", "cache", "demo"):
        assert f"\n    {name} " in command("--help")
        assert command(name, "--help").startswith(f"usage: lanewise {name}")


@pytest.mark.parametrize(
    "arguments", ["", "draw", "cache empty", "demo --width 1", "demo --samples -3", "demo --width 1e9", "run"]
)
def test_a_wrong_command_line_gives_status_2(command, arguments):
    assert "error: " in command(*arguments.split(), status=2)


def test_info_says_why_there_is_no_gpu(command, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    output = command("info")
    assert f"numpy {np.__version__}" in output
    assert "-bit SIMD" in output
    assert "none usable: CUDA_VISIBLE_DEVICES hides every GPU" in output
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(selection, "_has_driver", lambda: False)
    assert "none usable: NVIDIA's driver is not installed" in command("info")


def test_info_lists_a_gpu(command, monkeypatch):
    pytest.importorskip("cuda.bindings")
    from gpu.plugin import install

    install(monkeypatch, capability=(8, 6))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(selection, "_has_driver", lambda: True)
    monkeypatch.setattr(selection, "default_device", selection.default_device.__wrapped__)
    assert "compute capability 8.6" in command("info")


def test_info_reports_every_bad_setting():
    settings = {"LANEWISE_NUM_THREADS": "many", "LANEWISE_DEVICE": "abacus"}
    done = subprocess.run(
        [sys.executable, "-m", "lanewise", "info"], env=os.environ | settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "not 'many'" in done.stdout
    assert "no device called 'abacus'" in done.stdout


def test_the_cache_is_shown_and_cleared(command, monkeypatch, tmp_path):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(folder := tmp_path / "cache"))
    assert command("cache").startswith("0 entries")
    assert command("cache", "dir") == f"{folder}\n"
    cuda.jit(lambda a: a.fill(3))[1, 1](np.zeros(1))
    assert disk_cache.entries()
    (folder / "notes.txt").write_text("not ours")
    assert not command("cache").startswith("0 entries")
    assert command("cache", "clear").startswith("deleted ")
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_an_entry_that_cannot_be_deleted_does_not_keep_the_others(command, monkeypatch, tmp_path):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    for number in range(20):
        (tmp_path / f"{number}.lanewise").touch()
    (stuck := disk_cache.entries()[0]).unlink()
    stuck.mkdir()  # refused on every system, as an open file is on Windows
    assert stuck.name in command("cache", "clear", status=1)
    assert disk_cache.entries() == [stuck]


@pytest.mark.parametrize("arguments", [["info"], ["cache"], ["cache", "dir"], ["cache", "clear"]])
def test_letters_that_the_output_lacks_are_escaped(monkeypatch, tmp_path, arguments):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "Łucja"))
    with redirect_stdout(io.TextIOWrapper(written := io.BytesIO(), "cp1252", write_through=True)):
        assert _cli.main(arguments) == 0
        assert rb"\u0141ucja" in written.getvalue()


def test_the_demo_draws_its_scene(command, tmp_path):
    images = pytest.importorskip("PIL.Image")
    assert "wrote raytrace.png" in command("demo", "--width", "144", "--samples", "4")
    with images.open(tmp_path / "raytrace.png") as picture:
        assert picture.size == (144, 81)
        red, green, blue = np.asarray(picture.reduce(3), int).transpose(2, 0, 1)
    assert red[11, 12] > blue[11, 12] + 60  # the red ball
    assert blue[18, 32] > red[18, 32] + 60  # the blue one
    assert (red + green + blue)[0].min() > 400  # the sky
    assert (red + green + blue)[-1].min() > 0  # the last band


def test_the_demo_says_when_it_cannot_write(command, tmp_path):
    (tmp_path / "raytrace.png").mkdir()
    assert "raytrace.png" in command("demo", "--width", "2", "--samples", "1", status=1)


RACY = """
import numpy as np
from numba import cuda

@cuda.jit
def scale(a):
    a[cuda.grid(1) // 2] *= 0.1

for _ in range(2):
    scale[1, 8](np.ones(4, np.float32))
print("done")
"""


def test_a_script_is_checked_and_explained(tmp_path):
    def lanewise(*arguments):
        command = [sys.executable, "-m", "lanewise", *arguments, script]
        return subprocess.run(
            command, env=os.environ | {"LANEWISE_DEVICE": "cpu"}, capture_output=True, text=True
        )

    (script := tmp_path / "racy.py").write_text(RACY)
    checked, explained = lanewise("run", "--check"), lanewise("explain")
    assert checked.returncode == 1
    assert "RaceError: two threads use `a[0]`" in checked.stderr
    assert (explained.returncode, explained.stdout.split()[0]) == (0, "done")
    assert explained.stdout.count("^ float64\n") == 1
