"""Arrays of vectors: in every kind of memory, in records, and as views of other arrays."""

from typing import NamedTuple

import numpy as np
import pytest

from lanewise import cuda
from lanewise.cuda import float32x2, float32x3, float32x4, int32x2, uint8x4
from lanewise.errors import TypingError

PALETTE = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1)], float32x3.dtype)


class Ray(NamedTuple):
    origin: float32x3
    direction: float32x3


SUNBEAM = Ray(float32x3(0, 9, 0), float32x3(0, -1, 0))


@pytest.mark.parametrize("count", [0, 1, 33, 1000])
def test_particles_stay_float32_and_need_no_copy(count):
    p, v = (np.random.default_rng(1).random((count, length), np.float32) for length in (4, 3))
    expected_v = v + np.array([0, -9.8, 0], np.float32) * np.float32(0.1)
    expected_p = p + np.pad(expected_v * np.float32(0.1), ((0, 0), (0, 1)))
    advance[8, 128](cuda.as_vectors(p), cuda.as_vectors(v), float32x3(0, -9.8, 0), 0.1)
    np.testing.assert_array_equal(v, expected_v)
    np.testing.assert_array_equal(p, expected_p)


@cuda.jit(fma=False)
def advance(position, velocity, gravity, dt):
    i = cuda.grid(1)
    if i < len(position):
        velocity[i] += gravity * dt
        position[i].xyz += velocity[i] * dt


def test_every_kind_of_memory_holds_vectors():
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        tile, mine = cuda.shared.array(6, float32x3), cuda.local.array(2, float32x3.dtype)
        mine[t % 2] = cuda.const.array_like(PALETTE)[t % 3] * t
        tile[t] = mine[t % 2] + PALETTE[0]
        cuda.syncthreads()
        out[t] = tile[5 - t]

    out = cuda.device_array(6, float32x3)
    kernel[1, 6](out)
    assert out.copy_to_host().tolist() == [(1, 0, 5), (1, 4, 0), (4, 0, 0), (1, 0, 2), (1, 1, 0), (1, 0, 0)]


def test_allocations_have_the_alignment_of_cuda_c():
    for kind, alignment in ((float32x4, 16), (cuda.float64x2, 16), (cuda.float16x16, 16), (uint8x4, 4)):
        arrays = [cuda.device_array(count, kind) for count in range(1, 9)]
        assert all(array.device_ctypes_pointer.value % alignment == 0 for array in arrays)


def test_a_field_of_an_array_is_a_column_in_kernels_too():
    @cuda.jit
    def kernel(a):
        a["z"][1] = a["x"].sum()

    a = np.ones(2, float32x3.dtype)
    kernel[1, 1](a)
    assert a.tolist() == [(1, 1, 1), (1, 1, 2)]


def test_named_tuples_are_structs():
    def along(ray, distance):
        return ray.origin + ray.direction * distance

    shift = float32x3(0, 0, 100)

    @cuda.jit
    def kernel(out, ray):
        out[0] = along(ray, 2) + shift
        out[1] = along(Ray(direction=ray.origin, origin=along(SUNBEAM, 4)), 1)

    out = np.zeros((2, 3))
    kernel[1, 1](out, Ray(float32x3(1, 2, 3), float32x3(1, 0, 0)))
    assert out.tolist() == [[3, 2, 103], [1, 7, 3]]


@pytest.mark.parametrize("align", [False, True])
def test_record_fields_follow_numpys_offsets(align):
    @cuda.jit
    def kernel(bodies):
        body = bodies[cuda.grid(1)]
        body.position += float32x4(body.colour) * body.tag

    bodies = np.zeros(5, np.dtype([("tag", "i1"), ("position", float32x4), ("colour", uint8x4)], align=align))
    bodies["tag"], bodies["colour"] = range(5), uint8x4(1, 2, 3, 4)
    kernel[1, 5](bodies)
    np.testing.assert_array_equal(cuda.as_scalars(bodies["position"]), np.outer(range(5), [1, 2, 3, 4]))


def test_a_plain_record_stays_a_record():
    @cuda.jit
    def kernel(a):
        a[0] += a[0]

    with pytest.raises(TypingError, match="record"):
        kernel[1, 1](np.zeros(1, [("x", "f4"), ("y", "f4"), ("z", "f4")]))
    with pytest.raises(TypingError, match="record"):
        kernel[1, 1](np.zeros(1, float32x4.dtype)[["x", "y", "z"]])


@pytest.mark.parametrize("shape", [(3,), (0, 2), (5, 1), (2, 5, 4), (2, 16)])
def test_views_share_memory(shape):
    scalars = np.zeros(shape, np.int16)
    vectors = cuda.as_vectors(scalars)
    assert (vectors.shape, vectors.dtype) == (shape[:-1], cuda.vector_type("int16", shape[-1]).dtype)
    assert cuda.as_scalars(cuda.as_vectors(vectors)).shape == shape
    cuda.as_scalars(vectors)[...] = 7
    assert (scalars == 7).all()


def test_views_of_slices():
    scalars = np.arange(40.0).reshape(10, 4)
    vectors = cuda.as_vectors(scalars[::-3, 1:])
    assert vectors["z"].tolist() == [39, 27, 15, 3]
    np.testing.assert_array_equal(cuda.as_scalars(vectors[::2]), scalars[::-6, 1:])


def test_views_of_device_arrays():
    @cuda.jit
    def swap(pairs):
        pairs[cuda.grid(1)] = pairs[cuda.grid(1)].yx

    scalars = cuda.to_device(np.arange(8, dtype=np.float32).reshape(4, 2))
    swap[1, 4](cuda.as_vectors(scalars))
    quads = scalars.reshape(8).view(float32x4)
    assert quads.copy_to_host().tolist() == [(1, 0, 3, 2), (5, 4, 7, 6)]
    assert cuda.as_scalars(quads).copy_to_host().tolist() == [[1, 0, 3, 2], [5, 4, 7, 6]]


def test_a_foreign_tensor_is_viewed_in_place():
    class Tensor:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    @cuda.jit
    def kernel(pairs):
        pairs[1] = int32x2(5, 6)

    memory = np.zeros((2, 2), np.int32)
    vectors = cuda.as_vectors(Tensor(memory))
    kernel[1, 1](vectors)
    assert memory.tolist() == np.from_dlpack(cuda.as_scalars(vectors)).tolist() == [[0, 0], [5, 6]]


@pytest.mark.parametrize(
    ("array", "error", "words"),
    [
        (np.zeros((4, 17)), ValueError, r"(?s)\(4, 17\).*reshape"),
        (np.zeros(()), ValueError, "last axis"),
        (np.zeros((3, 4)).T, ValueError, "(?s)not contiguous.*ascontiguousarray"),
        (np.zeros((4, 2), complex), TypeError, "complex128"),
    ],
)
def test_an_array_that_cannot_be_viewed_says_why(array, error, words):
    with pytest.raises(error, match=words):
        cuda.as_vectors(array)


@cuda.jit
def reverse_quads(flat):
    quads = flat.view(float32x4)
    if cuda.grid(1) < len(quads):
        quads[cuda.grid(1)] = quads[cuda.grid(1)].wzyx


def test_a_misaligned_view_inside_a_kernel():
    memory = np.arange(402, dtype=np.float32)
    reverse_quads[1, 128](memory[1:401])
    assert memory.tolist() == [0, *np.arange(1, 401).reshape(-1, 4)[:, ::-1].ravel(), 401]


@pytest.mark.parametrize(("part", "words"), [(np.s_[:6], "multiple|divi"), (np.s_[::2], "contiguous")])
def test_a_view_inside_a_kernel_is_checked(part, words):
    with pytest.raises((ValueError, TypingError), match=words):
        reverse_quads[1, 1](cuda.to_device(np.zeros(8, np.float32))[part])
        cuda.synchronize()


def test_as_vectors_and_as_scalars_inside_a_kernel():
    @cuda.jit
    def kernel(pairs, out):
        tile = cuda.local.array((2, 2), np.float32)
        cuda.as_vectors(tile)[1] = float32x2(3, 4)
        out[0] = cuda.as_scalars(pairs)[1, 0] + tile[1, 1]

    out = np.zeros(1)
    kernel[1, 1](np.array([(1, 2), (30, 4)], float32x2.dtype), out)
    assert out[0] == 34


@pytest.mark.parametrize("as_rows", [False, True])
def test_atomics_act_on_each_component_and_return_the_old_vector(as_rows):
    @cuda.jit
    def kernel(values, totals, old):
        i = cuda.grid(1)
        old[i] = cuda.atomic.add(totals, 0, int32x2(1, 2))
        cuda.atomic.sub(totals, 1, values[i])
        cuda.atomic.min(totals, 2, values[i])
        cuda.atomic.max(totals, -1, values[i])

    values = np.random.default_rng(2).integers(-99, 99, (96, 2), np.int32)
    totals, old = np.zeros((4, 2), np.int32), np.zeros((96, 2), np.int32)
    kernel[3, 32](cuda.as_vectors(values), totals if as_rows else cuda.as_vectors(totals), old)
    np.testing.assert_array_equal(totals, [[96, 192], -values.sum(0), values.min(0), values.max(0)])
    np.testing.assert_array_equal(np.sort(old, axis=0), np.outer(range(96), [1, 2]))


@pytest.mark.parametrize("base", ["float32", "uint8", "float64"])
def test_shuffles_move_a_whole_vector(base):
    @cuda.jit
    def kernel(a, out):
        t, everyone = cuda.threadIdx.x, 0xFFFFFFFF
        out[0, t] = cuda.shfl_sync(everyone, a[t], 5)
        out[1, t] = cuda.shfl_up_sync(everyone, a[t], 1)
        out[2, t] = cuda.shfl_down_sync(everyone, a[t], 1)
        out[3, t] = cuda.shfl_xor_sync(everyone, a[t], 3)

    a, out, lanes = np.arange(96).reshape(32, 3).astype(base), np.zeros((4, 32, 3), base), np.arange(32)
    kernel[1, 32](cuda.as_vectors(a), out)
    np.testing.assert_array_equal(
        out, a[[lanes * 0 + 5, (lanes - 1).clip(0), (lanes + 1).clip(0, 31), lanes ^ 3]]
    )


def test_print_shows_the_type_and_the_components(capfd):
    @cuda.jit
    def kernel(a):
        print("at", a[0], a[0] > 1)

    kernel[1, 1](np.array([(1, 2)], int32x2.dtype))
    cuda.synchronize()
    shown = "at int32x2(1, 2) boolx2(False, True)\n"
    assert capfd.readouterr().out == shown
