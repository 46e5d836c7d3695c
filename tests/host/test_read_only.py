"""An array that is immutable, or that comes as a copy, can be read. Every way to write to it is refused."""

from types import SimpleNamespace

import numpy as np
import pytest

from lanewise import cuda, guvectorize, vectorize
from lanewise.errors import TypingError

pytestmark = pytest.mark.usefixtures("cpu")

VALUES = [[1, 2], [3, 4]]


class Holder:
    def __init__(self):
        self.data = np.array(VALUES, np.float32)


class BeforeVersions(Holder):
    """Its capsule has no flags, so it cannot say that it is writable."""

    def __dlpack__(self, stream=None):
        return self.data.__dlpack__()


class IgnoresTheVersion(Holder):
    def __dlpack__(self, **options):
        return self.data.__dlpack__()


class NeedsACopy(Holder):
    def __dlpack__(self, *, copy=None, **options):
        if copy is False:
            raise BufferError("this needs a copy")
        return self.data.copy().__dlpack__()


class NeedsACopyAndSaysSoOddly(Holder):
    def __dlpack__(self, *, copy=None, **options):
        if copy is False:
            raise RuntimeError("this needs a copy")
        return self.data.copy().__dlpack__(**options)


class FlagsItsCopy(Holder):
    def __dlpack__(self, *, copy=None, **options):
        return self.data.__dlpack__(copy=True, **options) if options else self.data.__dlpack__()


class HidesItsCopy(Holder):
    def __dlpack__(self, **options):
        return self.data.copy().__dlpack__(**options)


class ArrayNeedsACopy(Holder):
    def __array__(self, dtype=None, copy=None):
        if copy is False:
            raise ValueError("this needs a copy")
        return self.data.copy()


class ArrayHidesItsCopy(Holder):
    def __array__(self, dtype=None, copy=None):
        return self.data.copy()


class InterfaceOfACopy(Holder):
    @property
    def __array_interface__(self):
        return {"version": 3, "shape": (2, 2), "typestr": "=f4", "data": bytearray(self.data)}


def frozen():
    array = Holder().data
    array.flags.writeable = False
    return array


def frozen_on_the_device():
    device = cuda.to_device(Holder().data)
    interface = device.__cuda_array_interface__
    return SimpleNamespace(
        owner=device, __cuda_array_interface__=interface | {"data": (interface["data"][0], True)}
    )


def jax_array():
    return pytest.importorskip("jax.numpy").array(VALUES, "float32")


def jax_array_through_numpy():
    return np.from_dlpack(jax_array())


@pytest.fixture(
    params=[*Holder.__subclasses__(), frozen, frozen_on_the_device, jax_array, jax_array_through_numpy]
)
def source(request):
    return request.param()


@cuda.jit
def copy(target, source):
    i, j = cuda.grid(2)
    target[i, j] = source[i, j]


@cuda.jit
def clear(arrays):
    arrays[1][0][0] = 0


@cuda.jit("void(float32[:, :])")
def count(a):
    cuda.atomic.add(a, (0, 0), 1)


@vectorize(["float32(float32)"])
def negated(x):
    return -x


@guvectorize(["void(float32[:], float32[:])"], "(n)->(n)")
def flipped(row, out):
    out[0], out[1] = row[1], row[0]


def test_it_is_read(source):
    copy[1, (2, 2)](out := np.zeros((2, 2)), source)
    assert out.tolist() == VALUES
    assert np.asarray(negated(source)).tolist() == [[-1, -2], [-3, -4]]
    assert np.asarray(flipped(source)).tolist() == [[2, 1], [4, 3]]
    assert cuda.as_cuda_array(source).copy_to_host().tolist() == VALUES


def test_it_is_not_written(source):
    device, zeros = cuda.as_cuda_array(source), np.zeros((2, 2), np.float32)

    @cuda.jit
    def clear_captured():
        device[0, 0] = 0

    for write in (
        lambda: copy[1, (2, 2)](source, zeros),
        lambda: copy[1, (2, 2)](device, zeros),
        lambda: copy[1, (2, 1)](device.reshape(4, 1)[::2].view(np.int32), zeros),
        lambda: clear[1, 1]((0, (source,))),
        lambda: clear[1, 1]((0, (cuda.as_vectors(source),))),
        lambda: clear[1, 1]((0, (cuda.as_scalars(cuda.as_vectors(device)),))),
        lambda: count[1, 1](source),
        lambda: clear_captured[1, 1](),
        lambda: negated(zeros, out=source),
        lambda: negated(zeros, out=device),
        lambda: flipped(zeros, source),
        lambda: device.copy_to_device(zeros),
        lambda: device.setitem(0, 0),
        lambda: cuda.to_device(zeros, to=device),
        lambda: cuda.to_device(zeros).copy_to_host(np.asarray(device, copy=False)),
    ):
        with pytest.raises((TypingError, ValueError), match="read-only"):
            write()
    assert cuda.as_cuda_array(source).copy_to_host().tolist() == VALUES


def test_a_record_of_a_read_only_array_is_not_written():
    @cuda.jit
    def reset(record):
        record.x = 0

    records = np.ones(1, [("x", np.int32)])
    records.flags.writeable = False
    with pytest.raises(TypingError, match="read-only"):
        reset[1, 1](records[0])


def test_a_store_to_a_fetched_vector_is_not_lost():
    vectors = cuda.as_vectors(cuda.to_device(Holder().data))
    with pytest.raises(ValueError, match="read-only"):
        vectors[0]["x"] = 9
    vectors["x"][0] = 9
    assert vectors[0].tolist() == (9, 2)


def test_only_numpy_arrays_are_mapped():
    with pytest.raises(TypeError, match="NumPy array"), cuda.mapped(cuda.device_array(4)):
        pass
