"""The ray tracer, which docs/vectors.md ends with."""

import runpy
import struct
import zlib
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]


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
