"""Quaternions against SciPy's rotations."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp
from vectors.running import check_both, compile_only

from lanewise import cuda, vec
from lanewise.cuda import float32quat, float32x3, float32x4, float64quat
from lanewise.errors import TypingError


def turns(count=200):
    """Return rotation vectors: any, near no turn, and near a half turn."""
    rng = np.random.default_rng(0)
    axes = rng.normal(size=(3 * count, 3))
    tiny = 10.0 ** rng.uniform(-30, -1, count)
    angles = np.concatenate([rng.uniform(0, 3, count), tiny, np.pi - 10.0 ** rng.uniform(-6, -1, count)])
    return np.concatenate([axes * (angles / np.linalg.norm(axes, axis=1))[:, None], np.zeros((1, 3))])


def assert_ulps(ours, theirs, count, scale=1):
    assert (
        abs(ours - theirs).reshape(len(ours), -1).max(axis=1) <= count * np.finfo(ours.dtype).eps * scale
    ).all()


@pytest.mark.parametrize("quat", [float32quat, float64quat])
def test_every_form_agrees_with_scipy(quat):
    @cuda.jit
    def kernel(rotvecs, given, matrices, points, built, back, as_matrix):
        i = cuda.grid(1)
        if i < len(given):
            q, r, v = given[i], given[i - 1], points[i]
            built[0, i] = quat.from_rotvec(rotvecs[i])
            built[1, i] = quat.from_axis_angle(rotvecs[i] * 3, vec.length(rotvecs[i]))
            built[2, i] = quat.from_matrix(matrices[i])
            built[3, i] = q * r
            built[4, i] = vec.inverse(q * 2) * 2
            built[5, i] = vec.slerp(q, -r, 0.25)
            back[0, i], back[1, i], back[2, i] = q.to_rotvec(), (-q).to_rotvec(), q @ v
            as_matrix[i] = q.to_matrix()

    base = quat.base.dtype
    rotvecs = turns().astype(base)
    expected = Rotation.from_rotvec(rotvecs.astype(float))
    given, matrices = expected.as_quat().astype(base), expected.as_matrix().astype(base)
    points = np.random.default_rng(1).uniform(-1, 1, rotvecs.shape).astype(base)
    built, back = np.zeros((6, *given.shape), base), np.zeros((3, *points.shape), base)
    as_matrix = np.zeros_like(matrices)

    inputs = cuda.as_vectors(rotvecs), given.view(quat.dtype)[:, 0], matrices, cuda.as_vectors(points)
    kernel.forall(len(given))(*inputs, built, back, as_matrix)

    earlier = expected[np.arange(len(given)) - 1]
    between = [
        Slerp([0, 1], Rotation.concatenate(pair))(0.25) for pair in zip(expected, earlier, strict=True)
    ]
    others = Rotation.from_matrix(expected.as_matrix()), expected * earlier, expected.inv()
    for ours, theirs in zip(built[:5], (expected, expected, *others), strict=True):
        assert_ulps(ours, theirs.as_quat(), 4)
    is_clear = abs((given * np.roll(given, 1, axis=0)).sum(axis=1)) > 1e-4  # which way is the short one
    assert_ulps(built[5][is_clear], Rotation.concatenate(between).as_quat()[is_clear], 6)
    angles = np.linalg.norm(rotvecs.astype(float), axis=1)
    assert_ulps(built[0, :, :3], expected.as_quat()[:, :3], 4, angles)  # small turns keep all their digits
    for ours in back[:2]:
        assert_ulps(ours, rotvecs, 4, angles)
    assert_ulps(back[2], expected.apply(points.astype(float)), 6)
    assert_ulps(as_matrix, expected.as_matrix(), 4)


def test_euler_angles_in_every_order():
    for count, case in itertools.product((1, 2, 3), (str.lower, str.upper)):
        for letters in itertools.product("xyz", repeat=count):
            order, angles = case("".join(letters)), [30, -100, 170][:count]
            if all(a != b for a, b in itertools.pairwise(order)):
                expected = Rotation.from_euler(order, [angles], degrees=True).as_quat()[0]
                np.testing.assert_allclose(float64quat.from_euler(order, angles, True), expected, atol=1e-15)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda: float32quat.identity(), float32quat(0, 0, 0, 1)),
        (lambda: float32quat(1, 0, 0, 0) * float64quat(0, 1, 0, 0), float64quat(0, 0, 1, 0)),
        (lambda: 2 * float32quat(1, 2, 3, 4).conjugate(), float32quat(-2, -4, -6, 8)),
        (lambda: -float32quat.identity() - float32quat.splat(1) / 2, float32quat(-0.5, -0.5, -0.5, -1.5)),
        (lambda: float32quat(float32x3(1, 2, 3), 4).xyz, float32x3(1, 2, 3)),
        (lambda: vec.normalize(float32quat(0, 3, 0, 0)).replace(w=2), float32quat(0, 1, 0, 2)),
        (lambda: float32quat(0, 0, 1, 0) @ (1, 2, 3), float32x3(-1, -2, 3)),
        (lambda: float32quat(0, -1, 0, 0).to_rotvec(), float32x3(0, np.pi, 0)),
        (lambda: float32quat.from_euler("ZX", (0, 0)), float32quat(0, 0, 0, 1)),
        (lambda: float32quat.from_axis_angle((0, 0, 0), 1), float32quat(0, 0, 0, 1)),
        (lambda: vec.slerp(float32quat.identity(), float32quat.identity(), 0.5), float32quat(0, 0, 0, 1)),
    ],
)
def test_exact_cases(function, expected):
    check_both(function, expected)


def test_quaternions_in_memory_and_in_pickles(tmp_path):
    @cuda.jit
    def kernel(a, step):
        a[0] *= step
        a[1].w = 5
        cuda.atomic.add(a, 2, step)

    a = np.zeros(3, float32quat.dtype)
    a[:] = float32quat(1, 0, 0, 0)
    np.save(tmp_path / "a.npy", a)
    a = np.load(tmp_path / "a.npy")

    kernel[1, 1](a, pickle.loads(pickle.dumps(float32quat(0, 1, 0, 0))))

    assert cuda.as_scalars(a).tolist() == [[0, 0, 1, 0], [1, 0, 0, 5], [1, 1, 0, 0]]
    assert b"lanewise.cuda" in pickle.dumps(float32quat(a[0]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: float32quat.identity() * float32x3(1, 2, 3), "`q @ v` turns a vector"),
        (lambda: float32quat.identity() * float32x4(1, 2, 3, 4), "no operation on quaternions"),
        (lambda: float32quat.identity() / float32quat.identity(), "no operation on quaternions"),
        (lambda: float32quat.identity() ** 2, "no operation on quaternions"),
        (lambda: float32quat.identity() @ float32quat.identity(), "`q \\* r` composes"),
        (lambda: np.exp(float32quat.identity()), "no operation on quaternions"),
        (lambda: float32quat.identity() @ float32x4(1, 2, 3, 4), "turns a vector of 3"),
        (lambda: float32quat.from_euler("xYz", (1, 2, 3)), "order of Euler angles"),
        (lambda: float32quat(1, 2, 3), "give `x, y, z, w`"),
    ],
)
def test_mistakes(function, message):
    with pytest.raises(TypingError, match=message):
        compile_only(function)
