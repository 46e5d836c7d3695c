import itertools

import numpy as np
import pytest
from language_support import evaluate
from numpy.testing import assert_allclose, assert_array_equal

from lanewise import cuda, float32, int32
from lanewise.errors import TypingError

CUBE = np.arange(24.0).reshape(2, 3, 4)
WEIGHTS = np.asfortranarray([[1, 2, 3], [4, 5, 6]], np.int16)
PARTICLE = np.dtype([("id", "u1"), ("mass", "f8"), ("place", "f4", (2, 2)), ("tag", [("code", "i2")])])


def checksum(array):
    total = 0.0
    for element in array.flat:
        total = total * 1.5 + element
    return total


def run_both(function, *arrays):
    """Run a function that changes its arguments in a kernel and in NumPy, and compare what is left."""
    expected = [array.copy() for array in arrays]
    function(*expected)
    cuda.jit(function)[1, 1](*arrays)
    for found, wanted in zip(arrays, expected, strict=True):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    "array", [CUBE, np.asfortranarray(CUBE), CUBE[::-1, :, ::-1]], ids=["C", "F", "flipped"]
)
def test_indices_views_and_attributes(array):
    def cases(a, i):
        x, y, z = a[1, :, 0]
        elements = a[i, -1, 2], a[i][-2][np.uint8(3)], a[(0, 1, i)], a.flat[-5], a.T[3, 0, 1], x + y * z
        views = checksum(a[..., i]), checksum(a[:, None, 1:, ::-2]), checksum(a.transpose(1, -1, 0))
        stride = abs(a.strides[2])  # a GPU gets a packed copy of a host array
        return *elements, *views, len(a[0]), a.size, a.ndim, a.shape[i], stride, a.nbytes, a.itemsize

    assert evaluate(cases, array, 1, count=16, fma=False) == list(cases(array, 1))


def test_slices_clamp_as_in_python():
    @cuda.jit(fma=False)
    def kernel(a, bounds, out):
        i = cuda.grid(1)
        start, stop, step = bounds[i]
        out[i] = (
            checksum(a[start:stop:step]),
            checksum(a[start::step]),
            checksum(a[:stop:step]),
            len(a[start:stop]),
        )

    a, ends = np.arange(1.0, 6), (-(2**63), -9, -5, -1, 0, 2, 5, 2**63 - 1)
    bounds = list(itertools.product(ends, ends, (-(2**63), -2, -1, 1, 3)))
    out = np.zeros((len(bounds), 4))
    kernel[1, len(bounds)](a, np.array(bounds), out)
    assert out.tolist() == [
        [checksum(a[i:j:k]), checksum(a[i::k]), checksum(a[:j:k]), len(a[i:j])] for i, j, k in bounds
    ]


def test_assignment_to_slices():
    def function(a, b):
        a[0] = 7
        a[1, :, 0] = 1, 2, 3
        a[1, 1:] = b[:4]
        a[0, 1] += b[1:5]
        a[:, 2] *= 2
        b[1:] = b[:-1]
        b[:-2] += b[2:]
        b[::-1][1:] = b[::-1][:-1]
        np.multiply(a[0], b[:4], a[0])
        a[1, 0].fill(9)

    run_both(function, CUBE.copy(), np.arange(8.0) ** 2)


@pytest.mark.parametrize("order", "CF")
def test_shifting_an_array_along_both_axes(order):
    def function(a):
        a[1:, :-1] = a[:-1, 1:]
        a[:-1, 1:] += a[1:, :-1]

    run_both(function, np.arange(20.0).reshape(4, 5).copy(order))


def test_an_array_of_constant_shape_can_be_copied():
    def function(n):
        own = WEIGHTS[:, ::-1].copy()
        own[0] += n
        return own.reshape(n - 4, 2)[1, 0], WEIGHTS[0, 0], n.bit_count()

    assert evaluate(function, 3, count=3) == list(function(3))


def test_views_that_overlap_beyond_repair_are_refused():
    def function(a):
        a[:] = a[::-1]

    with pytest.raises(ValueError, match="overlaps"):
        cuda.jit(function)[1, 1](np.arange(5))


def test_shapes_that_do_not_fit_are_reported():
    def function(a, case):
        if case == 0:
            a[0, 0] = a[0, :, 0]
        elif case == 1:
            a[0, 0] = 1, 2
        elif case == 2:
            _, _ = a[0]
        elif case == 3:
            a.reshape(5, -1)
        elif case == 4:
            a[:, :, :2].ravel()
        elif case == 5:
            a[0, 0, :3].view(np.complex128)
        else:
            a[:0].min()

    kernel = cuda.jit(function)
    for case, words in enumerate(
        ("broadcast", "2 items", "unpack", "reshape", "contiguous", "multiple", "empty")
    ):
        with pytest.raises(ValueError, match=words):
            kernel[1, 1](CUBE.copy(), case)


def test_reshape_and_view():
    def cases(a, z):
        reshaped = (
            a.reshape(4, -1)[1, 2],
            a.reshape((6, 4))[5, 1],
            a.ravel()[7],
            a[0, 0, ::2].reshape(2, 1)[1, 0],
        )
        return *reshaped, a.view(np.int32)[0, 1, 3], a.view(np.complex128)[1, 1, 1].imag, z.imag[1], z.real[0]

    z = np.array([1 + 2j, 3 + 4j])
    assert evaluate(cases, CUBE, z, count=8) == list(cases(CUBE, z))


@pytest.mark.parametrize(
    "array", [np.float64([[3, -1, 4], [np.nan, 9, 9]]), np.uint8([[200, 0, 250], [250, 7, 1]])]
)
def test_reductions(array):
    def cases(a):
        whole = a.sum(), a.min(), a.max(), a.argmax(), np.argmin(a), a.any(), a.all(), np.count_nonzero(a)
        first = a[0].prod(), a[0].mean(), a[0].var(), np.std(a[0]), min(a[0]), max(a[1]), any(a[0])
        return *whole, *first, np.nansum(a), np.nanmin(a[1]), np.nanmax(a), np.nanmean(a), sum(a[0, 1:])

    assert_allclose(evaluate(cases, array, count=20), cases(array), rtol=1e-14)


def test_iteration():
    def function(a, b):
        total = 0.0
        for k, (row, weight) in enumerate(zip(a[1], reversed(b), strict=False)):
            for element in row:
                total += k * weight * element
        return total

    assert evaluate(function, CUBE, np.arange(5)) == function(CUBE, np.arange(5))


def test_an_index_error_says_where():
    @cuda.jit(boundscheck=True)
    def kernel(grid, column):
        grid[1, column - cuda.threadIdx.x] = 1

    with pytest.raises(
        IndexError, match=r"(?s)index -5 .*axis 1 of `grid`.*\(3, 4\).*grid\[1, col.*thread \(2, 0"
    ):
        kernel[1, 3](np.zeros((3, 4)), -3)
    with pytest.raises(IndexError, match=str(2**64 - 1)):
        evaluate(lambda a, i: a[i], np.zeros(4), np.uint64(2**64 - 1), boundscheck=True)


def test_a_device_function_can_leave_out_its_checks():
    peek = cuda.jit(lambda a, i: a[i], device=True, boundscheck=False)
    assert evaluate(lambda a: peek(a[:2], 3), np.arange(5.0)) == 3


def test_local_shared_and_constant_arrays():
    size = np.int32(2)

    def scratch(value, length):
        own = cuda.local.array(length + 1, dtype=np.float32)
        own[:] = value
        return own

    def counter():
        return cuda.shared.array(1, int32)

    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        first, second = scratch(t, size), scratch(10, size)
        left, right = cuda.shared.array((size, 2), out.dtype), cuda.shared.array((size, 2), out.dtype)
        left[t // 2, t % 2], right[t // 2, t % 2] = t, -t
        counter()[0] = 5
        cuda.syncthreads()
        out[t] = (
            first.sum(),
            second.sum(),
            left.sum(),
            right[1, 0],
            cuda.const.array_like(WEIGHTS)[1, t % 3],
            counter()[0],
        )

    out = np.zeros((4, 6))
    kernel[1, 4](out)
    assert out.tolist() == [[3 * t, 30, 6, -2, 4 + t % 3, 5] for t in range(4)]


def test_a_global_device_array_is_captured_and_a_host_array_is_read_only():
    captured = cuda.to_device(np.zeros(2, np.float32))

    @cuda.jit
    def kernel():
        captured[1] += float32(2)

    @cuda.jit
    def refused():
        WEIGHTS[0, 0] = 1

    kernel[1, 1]()
    kernel[1, 1]()
    assert captured.copy_to_host().tolist() == [0, 4]
    with pytest.raises(TypingError, match="read-only array `WEIGHTS`"):
        refused[1, 1]()


def test_records():
    def function(a):
        first = a[0]
        first["id"] = 7
        first.mass += 2.5
        first.place[1] = 3, 4
        a[1] = first
        a[1].tag.code = -2
        a.mass[2] = a["place"][1, 1, 0] + a[1][0]

    run_both(function, np.zeros(3, PARTICLE).view(np.recarray))


GAPPED = np.dtype([("flag", "u1"), ("weight", "f4")], align=True)
LARGE_RECORDS = {
    "a long field": np.dtype([("tag", "i2"), ("x", "f4", (20_000,))], align=True),
    "many fields": np.dtype([(f"f{k}", "u1") for k in range(3000)]),
    "nested gaps": np.dtype([("rows", [("cells", GAPPED, (70,)), ("end", "u1")], (40, 2))], align=True),
}


def copy_fields(source, target):
    """Leave the gaps between fields alone, which some versions of NumPy copy."""
    if source.dtype.names is None:
        target[...] = source
    for field in source.dtype.names or ():
        copy_fields(source[field], target[field])


@pytest.mark.parametrize("name", LARGE_RECORDS)
def test_a_large_record_is_copied_by_a_loop(name, rng):
    @cuda.jit
    def copy(source, target):
        i = cuda.grid(1)
        target[i] = source[i]

    dtype = LARGE_RECORDS[name]
    source, target = rng.integers(0, 100, (2, 3 * dtype.itemsize), np.uint8)
    expected = target.copy()
    copy_fields(source.view(dtype), expected.view(dtype))
    copy[1, 3](source.view(dtype), target.view(dtype))
    assert (target == expected).all()
    (code,) = copy.inspect_llvm().values()
    assert code.count("\n") < 10_000


@pytest.mark.parametrize(("source", "target"), [(0, 3), (3, 0)])
def test_large_records_may_overlap(source, target):
    dtype = np.dtype([("x", "i4", (500,))])

    @cuda.jit
    def copy(a):
        a[target : target + 500].view(dtype)[0] = a[source : source + 500].view(dtype)[0]

    a, expected = np.arange(503, dtype=np.int32), np.arange(503)
    expected[target : target + 500] = expected[source : source + 500].copy()
    copy[1, 1](a)
    assert (a == expected).all()
