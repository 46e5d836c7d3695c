"""The examples in docs/vectors.md, and the ray tracer."""

import doctest
import re
import runpy
import struct
import zlib
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]


def test_the_examples_in_the_reference_run(tmp_path):
    """Python blocks make one script. Sessions at the prompt then run with its names."""
    page = (ROOT / "docs/vectors.md").read_text(encoding="utf-8")
    scripts, sessions = (re.findall(f"(?s)```{kind}\n(.*?)```", page) for kind in ("python", "pycon"))
    (tmp_path / "examples.py").write_text("\n".join(scripts), encoding="utf-8")
    names = runpy.run_path(str(tmp_path / "examples.py"))
    examples = doctest.DocTestParser().get_doctest("\n".join(sessions), names, "vectors.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert scripts
    assert attempted
    assert not failed


def test_the_ray_tracer_draws_its_scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/raytrace.py"))["main"](width=48, samples=4)
    data = (tmp_path / "raytrace.png").read_bytes()
    assert struct.unpack(">II", data[16:24]) == (48, 27)
    rows = np.frombuffer(zlib.decompress(data[41:-16]), np.uint8).reshape(27, -1)
    red, green, blue = (
        rows[:, 1:].cumsum(axis=0, dtype=np.uint8).reshape(27, 48, 3).transpose(2, 0, 1).astype(int)
    )
    assert red[11, 12] > blue[11, 12] + 60  # the red ball
    assert blue[18, 32] > red[18, 32] + 60  # the blue one
    assert (red + green + blue)[0].min() > 400  # the sky
