"""Worked examples of each form, in a kernel and on the host."""

import math

import numpy as np
import pytest
from vectors.running import check_both

from lanewise import cuda, float32, uint32, vec
from lanewise.cuda import (
    boolx2,
    boolx3,
    float16x2,
    float32x2,
    float32x3,
    float32x4,
    float64x2,
    int8x2,
    int16x2,
    int32x2,
    int32x3,
    int64x2,
    uint8x2,
    uint8x4,
    uint32x2,
    uint32x3,
    uint32x4,
    uint64x2,
)

A, B = float32x3(1, 2, 3), float32x3(4, -5, 0.5)
PIXEL, PAIR = uint8x4(200, 100, 0, 255), uint32x2(1, 2)
LONG = cuda.int32x8(0, 1, 2, 3, 4, 5, 6, 7)
NAN, INF = math.nan, math.inf
SPLAT = float32x3.splat


def unpacked():
    x, y, z = A
    total = 0.0
    for component in B:
        total += component
    return float32x4(z, y - x, total, len(A))


def updated_in_place():
    small, single = uint8x2(250, 3), float32x2(1, 2)
    small += int32x2(10, 1)
    single *= float64x2(0.5, 2)
    return small + uint8x2(single)


CONSTRUCTION = [
    (lambda: uint32x3(uint32(0), PAIR), uint32x3(0, 1, 2)),
    (lambda: uint32x4(PAIR, PAIR), uint32x4(1, 2, 1, 2)),
    (lambda: uint8x2(300, -1), uint8x2(44, 255)),
    (lambda: int32x3(B), int32x3(4, -5, 0)),
    (lambda: int32x3(1e20, NAN, -1.9), int32x3(2**31 - 1, 0, -1)),
    (lambda: uint8x2(300.0, -1.0), uint8x2(44, 0)),
    (lambda: float32x4(int32x2(7, 8), 0, True), float32x4(7, 8, 0, 1)),
    (lambda: float32x3((1, 2, 3)) + float32x3(*B), float32x3(5, -3, 3.5)),
    (lambda: float32x3.splat(2) + SPLAT(1), float32x3(3, 3, 3)),
    (lambda: boolx3(0, NAN, -2), boolx3(False, True, True)),
]
TAKING_APART = [
    (lambda: float32x4(A.zx, B.gg), float32x4(3, 1, -5, -5)),
    (lambda: uint8x4(PIXEL.a, PIXEL.bgr), uint8x4(255, 0, 100, 200)),
    (lambda: A.xxyy, float32x4(1, 1, 2, 2)),
    (lambda: float32x3(A[0], A[-1], A[-3]), float32x3(1, 3, 1)),
    (lambda: LONG[6:2:-2] + LONG.s7, int32x2(13, 11)),
    (lambda: A.replace(y=9) + A.replace(zx=(0, 1), g=0), float32x3(2, 9, 3)),
    (unpacked, float32x4(3, 1, -0.5, 3)),
]
TYPES_OF_RESULTS = [
    (lambda: A + B * 0.5, float32x3(3, -0.5, 3.25)),
    (lambda: 1 - A / 2, float32x3(0.5, 0, -0.5)),
    (lambda: A * (1, 0.5, 2), float32x3(1, 1, 6)),
    (lambda: PIXEL + PIXEL, uint8x4(144, 200, 0, 254)),
    (lambda: PIXEL.xy + int8x2(100, -101), int16x2(300, -1)),
    (lambda: A.xy + int32x2(1, 1), float64x2(2, 3)),
    (lambda: float16x2(1, 2) + cuda.bfloat16x2(1, 2), float32x2(2, 4)),
    (lambda: int32x2(1, 3) * float32(0.5), float32x2(0.5, 1.5)),
    (lambda: int32x2(1, 3) * 0.5, float64x2(0.5, 1.5)),
    (lambda: PIXEL.xy + np.int32(300), uint8x2(244, 144)),
    (lambda: PIXEL.xy / 400, float64x2(0.5, 0.25)),
    (lambda: float16x2(2, 32768) / 2**17, float16x2(2**-16, 0.25)),
    (lambda: np.sqrt(PIXEL.yz), float64x2(10, 0)),
    (lambda: int32x2(-7, 7) // 2 + int32x2(-7, 7) % 0, int32x2(-4, 3)),
    (lambda: int32x3(2, -1, 1) ** -3, int32x3(0, -1, 1)),
    (lambda: divmod(int32x2(-7, 7), 4)[1], int32x2(1, 3)),
    (lambda: boolx2(True, False) << 2, int8x2(4, 0)),
    (lambda: int64x2(PIXEL.sum(), (PIXEL > 100).sum()), int64x2(555, 2)),
    (lambda: int64x2(PIXEL @ PIXEL, PIXEL.xy.prod()), int64x2(115025, 20000)),
    (updated_in_place, uint8x2(4, 8)),
]
COMPARISONS = [
    (lambda: boolx3(int32x3(1, 2, 3) == A, A != A.zyx, A == (1, 2, 4)), boolx3(True, True, False)),  # noqa: SIM300
    (lambda: (PIXEL.xw < 300) & (PIXEL.xw > -1) & ~np.equal(PIXEL.xw, -1), boolx2(True, True)),
    (lambda: int64x2(-1, 2**62 + 1) < uint64x2(2**64 - 1, 2**62 + 2), boolx2(True, True)),
    (lambda: uint64x2(0, 2**64 - 1) > np.int8(-1), boolx2(True, True)),
    (lambda: int32x2(2**24 + 1, 2**24) > float32(2**24), boolx2(True, False)),
    (lambda: float32x2(0.1, 0.2) <= 0.1, boolx2(True, False)),
    (lambda: float32x2(A.replace(y=NAN).min(), A.replace(y=NAN).argmax()), float32x2(NAN, 1)),
]
FUNCTIONS = [
    (lambda: vec.cross(A, B), float32x3(16, 11.5, -13)),
    (lambda: vec.normalize(float32x3.splat(0)), float32x3(0, 0, 0)),
    (lambda: vec.normalize(float32x2(3, -4) * 2.0**100), float32x2(0.6, -0.8)),
    (lambda: vec.normalize(float32x2(3, -4) * 2.0**-140), float32x2(0.6, -0.8)),
    (
        lambda: float16x2(vec.length(float16x2(300, 400)), vec.distance(PIXEL.zz, PIXEL.zy)),
        float16x2(500, 100),
    ),
    (lambda: vec.normalize(float32x2(NAN, 0)), float32x2(NAN, NAN)),
    (lambda: float32x2(any(A > 2), 5 in A) + float32x2(-INF, 4) ** 0.5, float32x2(INF, 2)),
    (lambda: vec.reflect(A, float32x3(0, 1, 0)), float32x3(1, -2, 3)),
    (lambda: vec.refract(float32x2(0.8, -0.6), float32x2(0, 1), eta=1.5), float32x2(0, 0)),
    (lambda: vec.select(A < B, A, B), float32x3(1, -5, 0.5)),
    (lambda: vec.select(A.xy > 1, 5, -1) + vec.select(False, PAIR, 1), int64x2(0, 6)),
    (lambda: vec.lerp(PIXEL.xy, PIXEL.zz, float32(0.25)), float32x2(150, 75)),
    (lambda: vec.smoothstep(1, 3, A) + vec.step(2, A), float32x3(0, 1.5, 2)),
    (lambda: vec.clamp(PIXEL, 50, 150), uint8x4(150, 100, 50, 150)),
    (lambda: vec.fma(float32x2(1 + 2**-20, 2), 1 - 2**-20, -1), float32x2(-(2**-40), 1 - 2**-19)),
    (lambda: int32x2(1, 2) * vec.clamp(A.z, 0, 1.5) * vec.fract(-A.x / float32(4)), float32x2(1.125, 2.25)),
    (lambda: vec.saturate(float32x4(PIXEL) * 1.5 - 0.25, uint8x4), uint8x4(255, 150, 0, 255)),
    (lambda: vec.saturate(float32x4(0.5, 1.5, NAN, -INF), cuda.int8x4), cuda.int8x4(0, 2, 0, -128)),
    (lambda: vec.saturate(uint64x2(2**64 - 1, 5), int32x2), int32x2(2**31 - 1, 5)),
    (lambda: vec.bitcast(float32x2(1, -2), uint32x2), uint32x2(0x3F800000, 0xC0000000)),
    (lambda: vec.bitcast(uint32(0x04030201), uint8x4), uint8x4(1, 2, 3, 4)),
    (lambda: uint32x2.splat(vec.bitcast(PIXEL, uint32)), uint32x2.splat(0xFF0064C8)),
    (lambda: np.where(A > 1, np.clip(A, None, 2.5), np.dot(A, A) + np.sum(A)), float32x3(20, 2, 2.5)),
    (lambda: np.cross(A, B) * np.linalg.norm(float32x2(0, 2)), float32x3(32, 23, -26)),
]


@pytest.mark.parametrize(
    ("function", "expected"), [*CONSTRUCTION, *TAKING_APART, *TYPES_OF_RESULTS, *COMPARISONS, *FUNCTIONS]
)
def test_kernel_and_host_give(function, expected):
    check_both(function, expected)


def test_refraction_obeys_snells_law():
    for angle in np.linspace(0, 1.5, 7):
        bent = vec.refract(float64x2(math.sin(angle), -math.cos(angle)), float64x2(0, 1), 1 / 1.5)
        np.testing.assert_allclose([bent.x * 1.5, vec.length(bent)], [math.sin(angle), 1])
        assert bent.y < 0


@pytest.mark.parametrize(
    ("base", "powers"), [("float32", range(-149, 125)), ("float64", range(-1074, 1021, 3))]
)
def test_length_and_distance_hold_at_every_scale(base, powers):
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        out[i] = vec.length(a[i]), vec.distance(a[i].zyx * 0, a[i]), np.linalg.norm(a[i])

    scales = np.ldexp(1.0, powers)[:, None]
    a, out = cuda.as_vectors((scales * [2, -3, 6]).astype(base)), np.zeros((len(scales), 3), base)
    kernel[1, len(a)](a, out)
    assert (out == 7 * scales).all()
    assert [vec.length(a[0]), vec.length(a[-1])] == out[[0, -1], 0].tolist()


def test_min_and_max_take_vectors_in_kernels():
    @cuda.jit
    def kernel(a, out):
        out[0], out[1] = min(a[0], a[1]), max(2, a[0], a[1])
        out[2] = min(a[1]), max(a[1]), sum(a[1])

    out = np.zeros(3, float32x3.dtype)
    kernel[1, 1](np.array([(NAN, 2, 3), (4, -5, 7)], float32x3.dtype), out)
    assert out.tolist() == [(4, -5, 3), (4, 2, 7), (-5, 7, 6)]


def test_a_scalar_known_only_at_run_time_takes_the_base_too():
    @cuda.jit(fma=False)
    def kernel(pixels, points, count, dt, masks):
        masks[0] = pixels[0] < count
        pixels[0], pixels[1] = pixels[0] + count, vec.saturate(pixels[0] / count * 3, uint8x2)
        points[0], points[1].x = points[0] * dt, points[0].x * dt

    pixels, points, masks = (
        np.full((2, 2), 200, np.uint8),
        np.full((2, 2), 9, np.float32),
        np.zeros((1, 2), bool),
    )
    kernel[1, 1](cuda.as_vectors(pixels), cuda.as_vectors(points), 300, 0.1, masks)
    assert pixels.tolist() == [[244, 244], [2, 2]]
    assert masks.all()
    assert points[0, 0] == np.float32(9) * np.float32(0.1) != points[1, 0] == np.float32(9 * 0.1)


@pytest.mark.parametrize("base", ["int32", "float32"])
def test_debug_reports_a_zero_divisor_in_any_component(base):
    @cuda.jit(debug=True)
    def kernel(a):
        a[0] = 1 // a[0]

    with pytest.raises(ZeroDivisionError):
        kernel[1, 1](cuda.as_vectors(np.array([[1, 0]], base)))
        cuda.synchronize()
