"""The examples that need neither Dask nor PyTorch. The ray tracer is tested as `lanewise demo`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lanewise import cuda


@pytest.fixture
def images():
    return pytest.importorskip("PIL.Image")


def test_the_bodies_attract_as_newton_says_and_move(example, images, rng):
    names = example("nbody.py")
    bodies, velocity = rng.random((200, 4), np.float32), np.zeros((200, 3), np.float32)
    names["accelerate"][2, 128](cuda.as_vectors(bodies), cuda.as_vectors(velocity), 1.0)
    offsets = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
    strengths = bodies[:, 3] * ((offsets**2).sum(axis=2) + 0.01) ** -1.5
    assert_allclose(velocity, np.einsum("ij,ijk->ik", strengths, offsets), atol=1e-3)

    names["main"](count=200, frames=3)
    with images.open("nbody.gif") as animation:
        assert animation.n_frames == 3  # Pillow would merge frames that are the same


def test_the_ripples_come_to_draw_the_picture(example, images):
    names = example("ripples.py")
    goal = names["lettering"](24)
    (height, speed), _ = names["fit"](goal, 12)
    for _ in range(names["SEGMENTS"] * names["STEPS_IN_SEGMENT"]):
        neighbours = (np.roll(height, by, axis) for by in (1, -1) for axis in (0, 1))
        speed = speed + names["STEP"] * sum(np.tanh(each - height) for each in neighbours)
        height = height + names["STEP"] * speed
    assert ((height - goal) ** 2).sum() < 0.35 * (goal**2).sum()

    names["main"](24, 1)
    with images.open("ripples.png") as picture:
        assert picture.size == (4 * 28, 28)


def test_the_shadow_matches_pillows_compositing(example, images):
    names = example("drop_shadow.py")
    names["main"]()
    source = names["shapes"]()
    cover = np.asarray(source, float)[..., 3]
    for axis, offset in enumerate(names["OFFSET"]):
        cover = np.apply_along_axis(np.convolve, axis, cover, np.r_[np.zeros(offset), names["BELL"]])
    shadow = images.new("RGB", source.size, (13, 13, 51))
    shadow.putalpha(images.fromarray(np.uint8(cover[8:, 8:][: source.height, : source.width] * 0.7 + 0.5)))
    with images.open("drop_shadow.png") as result:
        found, expected = result.convert("RGBa"), images.alpha_composite(shadow, source).convert("RGBa")
    assert_allclose(np.asarray(found, int), np.asarray(expected, int), atol=2)


def test_snow_in_flight_keeps_its_shape_and_falls_as_galileo_says(example, images):
    names = example("snow.py")
    flakes, *grids = names["start"](400)
    before, time = flakes.copy_to_host(), 100 * names["STEP"]

    names["advance"](flakes, *grids, 100)

    after, (velocity, position) = (
        flakes.copy_to_host(),
        (cuda.as_scalars(before[x]) for x in ("velocity", "position")),
    )
    gravity = np.array([0, -names["GRAVITY"]])
    assert_allclose(cuda.as_scalars(after["velocity"]), velocity + gravity * time, atol=1e-3)
    assert_allclose(
        cuda.as_scalars(after["position"]), position + (velocity + gravity * time / 2) * time, atol=1e-5
    )
    names["main"](count=400, frames=2)
    with images.open("snow.gif") as animation:
        assert animation.n_frames == 2


def test_only_the_box_that_spins_about_its_middle_axis_flips(example, images):
    names = example("tumbling.py")
    boxes, kind, least = names["three_boxes"](), names["Box"], np.ones(3)
    energies = [box.spin @ box.momentum for box in map(kind, boxes)]

    for _ in range(8):
        names["advance"][1, 3](boxes, 400)
        own = [box.turn.conjugate() @ box.momentum for box in map(kind, boxes)]
        least = np.minimum(least, np.diag(own) / np.linalg.norm(np.array(own), axis=1))

    assert (least < 0).tolist() == [False, True, False]
    assert_allclose([box.spin @ box.momentum for box in map(kind, boxes)], energies, rtol=1e-3)
    names["main"](frames=2)
    with images.open("tumbling.gif") as animation:
        assert animation.n_frames == 2


def test_the_port_from_cuda_c(example, capsys):
    example("cuda_c_port.py")["main"]()  # which compares with NumPy
    assert capsys.readouterr().out == "256 rows agree with NumPy\n"


def test_the_numba_library_passes_its_tests():
    output = subprocess.check_output(
        [sys.executable, "-m", "pytest", "--lanewise", "-p", "lanewise._numba.pytest_plugin"],
        cwd=Path(__file__).parents[2] / "examples/numba_library",
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        text=True,
    )
    assert " 3 passed in " in output
