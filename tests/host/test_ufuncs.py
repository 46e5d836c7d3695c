import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lanewise import cuda, guvectorize, vectorize
from lanewise.errors import TypingError


@vectorize(["float64(float64, float64)", "float32(float32, float32)", "int32(int32, int32)"], target="cuda")
def add(a, b):
    return a + b


@guvectorize(["void(f8[:, :], f8[:], f8, f8[:], f8[:])"], "(m,n),(n),()->(m),()", target="cuda")
def product(matrix, vector, scale, out, total):
    total[0] = 0
    for i in range(matrix.shape[0]):
        out[i] = 0
        for j in range(len(vector)):
            out[i] += scale * matrix[i, j] * vector[j]
        total[0] += out[i]


def test_elementwise_types_and_broadcasting(either_memory):
    a = np.arange(12, dtype=np.float32).reshape(3, 4)
    for left, right in ((a, a), (a, 2.5), (a.T, a[:, 0]), (a[:0], 1), (1.5, 2.0)):
        assert_array_equal(add(left, right), np.add(left, right), strict=True)
    assert add(np.arange(3, dtype=np.int16), np.int16(1)).dtype == np.float64  # the first that is safe
    assert_array_equal(add(cuda.to_device(a), a).copy_to_host(), 2 * a)
    assert add.reduce(np.arange(1000, dtype=np.float32)) == 499500


def test_an_output_may_overlap_an_input_or_have_another_type(either_memory):
    a, wide = np.arange(600, dtype=np.float32), np.zeros(600)
    expected = a + a[::-1]
    assert add(a, a[::-1], wide) is wide
    assert add(a, a[::-1], out=a) is a
    assert_array_equal([a, wide], [expected, expected])


def test_generalised(either_memory, rng):
    matrices, vectors = rng.integers(9, size=(2, 3, 4, 5)), rng.integers(9, size=(3, 5))
    out, total = product(matrices, vectors, 2)
    assert_array_equal(out, 2 * np.einsum("abij,bj->abi", matrices, vectors))
    assert_array_equal(total, out.sum(axis=-1))


def test_ufuncs_pickle():
    assert pickle.loads(pickle.dumps(add))(1.0, 2.0) == 3


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: add(1j, 1), TypingError, "complex128"),
        (lambda: add(1), TypeError, "2 positional"),
        (lambda: add(np.ones(2), np.ones(3)), ValueError, "broadcast"),
        (lambda: add(np.ones(2), 1, out=np.ones(1)), ValueError, "shape"),
        (lambda: add(np.ones(2), 1, out=np.ones(2, int)), TypingError, "cannot store"),
        (lambda: product(np.ones((2, 3)), np.ones(4), 1), ValueError, "4 along `n`"),
        (lambda: guvectorize([], "(n)->()"), TypeError, "signatures"),
        (lambda: guvectorize("void(f8[:], f8)", "(n)->()")(lambda a, b: None), TypingError, "one element"),
        (lambda: guvectorize("void(f8[:])", "n->")(lambda a: None), ValueError, "layout"),
    ],
)
def test_mistakes_are_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_reduce():
    total = cuda.reduce(lambda a, b: a + b)
    for count in (0, 1, 16, 17, 257, 5000):
        assert total(np.arange(count), init=3) == sum(range(count)) + 3
    result = cuda.device_array(2, np.int64)
    assert total(cuda.to_device(np.arange(50)), size=10, res=result) is None
    assert result[0] == 45
    vectors = cuda.as_vectors(np.arange(90, dtype=np.float32).reshape(30, 3))
    assert cuda.float32x3(total(vectors)) == cuda.float32x3(1305, 1335, 1365)
    assert cuda.float32x3(total(vectors, init=[1, 2, 3])) == cuda.float32x3(1306, 1337, 1368)


def test_a_ufunc_without_signatures_takes_any_types_and_kernels_call_ufuncs():
    @vectorize
    def scaled(a, b):
        return a * b

    singles = np.arange(3, dtype=np.float32)
    assert (scaled(singles, singles).dtype, scaled(singles, 1j).dtype) == (np.float32, np.complex128)
    assert_array_equal(pickle.loads(pickle.dumps(scaled))(singles, singles), [0, 1, 4])
    with pytest.raises(TypingError, match="must return a number"):
        vectorize()(lambda a: None)(singles)

    @cuda.jit
    def kernel(a):
        a[0] = add(scaled(a[2], 3), a[1])

    kernel[1, 1](singles)
    assert singles[0] == 7


def running_total(x, out):
    for j in range(1, len(x)):
        x[j] += x[j - 1]
    out[0] += x[-1]


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_host_inputs_stay_whole(either_memory, target):
    @guvectorize(["void(i8[:], i8, i8[:])"], "(n),()->()", target=target)
    def total(x, start, out):
        out[0] = start
        running_total(x, out)

    @vectorize(target=target)
    def taken(record):
        record.count -= 1
        return record.count

    a, records = np.ones((2, 4), np.int64), np.ones(3, [("count", np.int32)])
    assert total(a, 0).tolist() == total(np.broadcast_to(1, (2, 4)), 0).tolist() == [4, 4]
    assert total(a[0], np.arange(99)).tolist() == list(range(4, 103))  # the threads share one row
    assert taken(records).tolist() == [0, 0, 0]
    assert (a == 1).all() and (records["count"] == 1).all()


def test_a_device_input_that_cannot_be_changed_serves_as_scratch(cpu):
    total = guvectorize(["void(i8[:], i8[:])"], "(n)->()")(running_total)
    shared, frozen = cuda.to_device(np.ones(4, np.int64)), np.ones((3, 4), np.int64)
    frozen.flags.writeable = False
    assert total(shared, out=np.zeros(3, np.int64)).tolist() == [4] * 3
    assert total(cuda.as_cuda_array(frozen)).copy_to_host().tolist() == [4] * 3
    assert (frozen == 1).all() and (shared.copy_to_host() == 1).all()


def test_inputs_that_are_changed_in_place(either_memory):
    def total(x, out):
        out[0] = 0
        running_total(x, out)

    signature = ["void(i8[:], i8[:])"]
    plain = guvectorize(signature, "(n)->()")(total)
    declared = pickle.loads(pickle.dumps(guvectorize(signature, "(n)->()", writable_args=["x"])(total)))
    without_outputs = guvectorize(signature, "(n),()->")(total)
    for call, a in (
        (plain, cuda.to_device(np.ones((2, 3), np.int64))),
        (plain, cuda.to_device(np.ones((2, 3), np.int16))),
        (lambda a: plain(a, out=np.zeros((1, 2), np.int64)), cuda.to_device(np.ones((2, 3), np.int64))),
        (declared, np.ones((2, 3), np.int64)),
        (declared, np.ones((2, 3), np.int16)),
        (lambda a: without_outputs(a, np.zeros(2, np.int64)), np.ones((2, 3), np.int64)),
    ):
        call(a)
        assert np.asarray(a).tolist() == [[1, 2, 3]] * 2
    for lost in ([1, 2], np.broadcast_to(1, 2)):
        with pytest.raises(TypingError, match="changes operand 1"):
            declared(lost)
    with pytest.raises(ValueError, match="'y', which is no parameter"):
        guvectorize(signature, "(n)->()", writable_args=["y"])(total)


def test_new_outputs_are_zero_on_the_cpu(cpu):
    total = guvectorize(["void(i8[:], i8[:])"], "(n)->()")(running_total)
    for convert in (np.asarray, cuda.to_device) * 5:
        assert np.asarray(total(convert(np.ones((16, 4), np.int64)))).tolist() == [4] * 16


@pytest.mark.parametrize("target", ["cpu", "parallel"])
def test_a_cpu_ufunc_reduces_from_left_to_right(target, rng):
    subtract = vectorize(["i8(i8, i8)", "f4(f4, f4)"], target=target)(lambda a, b: a - b)
    digits = vectorize(target=target)(lambda a, b: 10 * a + b)
    for a in (np.arange(1, 101), np.arange(5, 6), np.arange(40)[::-3], rng.random(999, np.float32)):
        assert_array_equal(subtract.reduce(a), np.subtract.reduce(a), strict=True)
    assert digits.reduce(np.array([1, 2, 3, 4, 5], np.uint8)) == 12345


def test_a_cpu_ufunc_reduces_from_its_identity():
    subtract = vectorize(["i8(i8, i8)"], target="cpu", identity=1)(lambda a, b: a - b)
    for a in (np.arange(0), np.arange(50)):
        assert pickle.loads(pickle.dumps(subtract)).reduce(a) == np.subtract.reduce(a, initial=1)


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_a_result_that_cannot_hold_the_elements_does_not_reduce(target):
    with pytest.raises(TypingError, match="cannot reduce"):
        vectorize(["b1(i8, i8)"], target=target)(lambda a, b: a == b).reduce(np.array([2, 3]))


def test_a_reduction_keeps_its_functions_signature():
    whole_sum = cuda.jit("i8(i8, i8)", device=True)(lambda a, b: a + b + 0.5)
    assert cuda.reduce(whole_sum)(np.arange(100.0)) == 4950


def test_a_result_type_is_inferred():
    halved = vectorize((("int8",), "(float32,)"))(lambda a: a / np.float32(2))
    for a in (np.int8([1, 5]), np.float32([1, 5])):
        assert_array_equal(halved(a), np.float32([0.5, 2.5]), strict=True)

    @cuda.jit
    def kernel(a):
        a[0] = halved(a[1])

    kernel[1, 1](a)
    assert a[0] == 2.5


def test_scalars_are_left_out_of_the_choice_as_on_numbas_gpu():
    whole, signatures = np.int32([1, 2]), ["f8(f8, f8)", "i4(i4, i4)"]
    for scalar in (2.5, np.float64(2.5), np.int64(2)):
        assert_array_equal(add(whole, scalar), np.int32([3, 4]), strict=True)
    assert add(whole, np.array(2.5)).tolist() == [3.5, 4.5]  # an array, though it has no axes
    assert vectorize(signatures, target="cpu")(lambda a, b: a + b)(whole, 2.5).tolist() == [3.5, 4.5]
    with pytest.raises(TypingError, match="complex128"):
        add(whole, 1j)


def test_host_data_is_narrowed_for_a_generalised_ufunc(either_memory):
    @guvectorize(["void(f4[:], i2, f4[:])"], "(n),()->()")
    def pick(row, index, out):
        out[0] = row[index]

    rows = np.array([[0.1, 0.2], [0.3, 0.4]])
    assert_array_equal(pick(rows, [1, 0]), np.float32([0.2, 0.3]), strict=True)
    assert pick(rows[0], [1], out=np.zeros((), np.float32)) == np.float32(0.2)
    with pytest.raises(TypingError, match="float64"):
        pick(cuda.to_device(rows), 0)


def test_operands_take_over_a_call_as_in_numpy():
    class Base:
        def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
            return type(self), ufunc.nin, method, len(inputs), keywords

    class Derived(Base):
        pass

    class Declines(np.ndarray):
        def __array_ufunc__(self, *arguments, **keywords):
            return NotImplemented

    class Refuses:
        __array_ufunc__ = None

    out, plain = Base(), np.ones(2).view(Declines)
    for call in (
        lambda f: f(Base(), Derived()),
        lambda f: f(plain, 1, out),
        lambda f: f(1, 2, out=out),
        lambda f: f.reduce(out),
    ):
        assert call(add) == call(np.add)
    assert add(plain, plain).tolist() == [2, 2]
    with pytest.raises(TypeError, match="declines `add`"):
        add(Refuses(), 1)


def test_an_operand_cannot_mistake_a_ufunc_for_numpys():
    class ByName:
        def __array_ufunc__(self, ufunc, method, *inputs):
            return getattr(np, ufunc.__name__, ufunc)(2.0, 5.0)

    @vectorize
    def power(volts, amperes):
        return volts * amperes

    assert power(ByName(), 1) == 10


def test_a_table_keeps_its_axes_in_a_generalised_ufunc():
    class Table:
        def __array__(self, dtype=None, copy=None):
            return np.arange(6).reshape(2, 3)

        def __array_ufunc__(self, ufunc, method, *inputs):
            return ufunc(np.asarray(self).T)  # as pandas does

    assert guvectorize(["void(i8[:], i8[:])"], "(n)->()", "cpu")(running_total)(Table()).tolist() == [3, 12]
