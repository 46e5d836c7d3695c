"""Arrays of strings, enum members as arguments, and memory that a kernel captures."""

import enum

import numpy as np
import pytest
from language_support import evaluate

from lanewise import cuda, types
from lanewise.errors import TypingError


@pytest.mark.parametrize("word", ["né", b"ab"])
def test_strings_are_stored_compared_and_measured_as_in_numpy(word):
    long = word * 4

    def function(a, records, out):
        a[0], a[1] = a[1], a[0]
        a[2] = word
        a[3] = long
        records[0]["name"] = a[3]
        for i in range(len(a)):
            out[i] = len(a[i]), a[i] == word, word != a[i], a[i] == records[0]["name"], bool(a[i])

    def arguments():
        a = np.array([word[:1], word[:0], long, word, word + word[:1]], (type(word), 5))
        return a, np.zeros(1, [("flag", "u1"), ("name", type(word), 3)]), np.zeros((5, 5), int)

    got, expected = arguments(), arguments()
    cuda.jit(function)[1, 1](*got)
    function(*expected)
    assert [array.tolist() for array in got] == [array.tolist() for array in expected]


def test_elements_that_kernels_cannot_hold_are_refused_with_a_way_out():
    kernel = cuda.jit(lambda a: None)
    with pytest.raises(TypingError, match=r"np\.uint32"):
        kernel[1, 1](np.zeros(1, "U300"))


class Size(enum.IntEnum):
    small, large = 1, 2


class Side(enum.IntEnum):
    left, right = 1, 2


def test_an_int_enum_argument_stays_a_member():
    @cuda.jit
    def kernel(a, b, out):
        out[:] = a == b, a is b, a.value + b, isinstance(b, Side)

    out = np.zeros(4, int)
    for other, expected in ((Size.large, [1, 1, 4, 0]), (Side.right, [1, 0, 4, 1])):
        kernel[1, 1](Size.large, other, out)
        assert out.tolist() == expected

    @cuda.jit("void(float32, int32, int64[:])")
    def declared(a, b, out):
        out[0] = 10 * a + b

    declared[1, 1](Size.large, Side.left, out)
    assert out[0] == 21


class Foreign:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def test_records_mapped_arrays_and_other_libraries_arrays_are_captured_by_address():
    records = cuda.to_device(np.zeros(2, [("x", "f8")]))
    record, mapped, foreign = records[1], cuda.mapped_array(1), Foreign(cuda.to_device(np.zeros(1)))

    @cuda.jit
    def kernel():
        record.x += mapped[0]
        foreign[0] += record.x

    for mapped[0] in (1, 2):
        kernel[1, 1]()
        cuda.synchronize()
    assert (records.copy_to_host()["x"].tolist(), foreign.array[0]) == ([0, 3], 4)


def test_a_free_extent_in_reshape():
    def function(a):
        own = cuda.local.array((2, 3), np.int64)
        own[:] = a
        return (
            a.reshape(-1)[4],
            a.reshape((-1, 2))[2, 1],
            own.reshape(-1).copy()[3],
            a[1].reshape(-1, 1).shape[0],
        )

    assert evaluate(function, np.arange(6).reshape(2, 3), count=4) == [4, 5, 3, 3]


def test_numbas_classes_of_types():
    examples = {
        types.Array: types.Array(types.float32, 2, "C"),
        types.Boolean: types.boolean,
        types.Integer: types.Integer("uint8"),
        types.Float: types.complex64.underlying_float,
        types.Complex: types.complex64,
        types.Tuple: types.Tuple((types.int8, types.float32)),
        types.UniTuple: types.UniTuple(types.int8, 2),
        types.CharSeq: types.CharSeq(3),
        types.Record: types.Record(np.dtype("i4,f4")),
    }
    for family in examples:
        assert [isinstance(example, family) for example in examples.values()] == [
            f is family for f in examples
        ]
    assert evaluate(lambda x: (isinstance(x, types.Number), isinstance(x, types.Float)), 1, count=2) == [1, 0]
