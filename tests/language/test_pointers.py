"""`CPointer`, `voidptr`, `carray`, `farray` and `a.ctypes`."""

import re

import numpy as np
import pytest
from language_support import each, evaluate, explanation

import lanewise
from lanewise import cuda, diff, float32, int32, types
from lanewise.errors import DeviceError, RaceError, TypingError, UninitializedError, UnsupportedError


def address(array):
    return array.device_ctypes_pointer.value


@cuda.jit("void(CPointer(int32), CPointer(int32), int64, int64)")
def add_twice(target, source, first, count):
    i = first + cuda.grid(1)
    if i < first + count:
        target[i] += source[i]
        target[i] += source[i]


def test_addresses_and_arrays_as_arguments():
    a, ones = cuda.to_device(np.arange(100, dtype=np.int32)), cuda.to_device(np.ones(100, np.int32))
    for target in (address(a), a.device_ctypes_pointer, np.uint64(address(a)), a, a.reshape(10, 10)):
        add_twice[2, 64](target, address(ones), 0, 100)
    add_twice[2, 64](address(a) + 400, address(ones[50:]), -10, 10)  # backwards from the end
    add_twice[2, 64](0, 0, 0, 0)
    assert a.copy_to_host().tolist() == [i + 10 + 2 * (i >= 90) for i in range(100)]
    add_twice[2, 64](host := np.zeros(100, np.int32), address(ones), 0, 100)
    assert (host == 2).all()
    assert "add_twice" in add_twice.explain(address(a), address(ones), 0, 100)


def test_pointers_that_overlap_see_each_others_stores():
    a, other = cuda.to_device(np.ones(64, np.int32)), cuda.to_device(np.zeros(64, np.int32))
    for source in (address(other),) * 4 + (address(a), a):
        add_twice[2, 32](address(a), source, 0, 64)
    assert (a.copy_to_host() == 16).all()


def test_carray_and_farray():
    pair = types.UniTuple(types.CPointer(cuda.float32x2), 2)

    @cuda.jit((types.voidptr, pair, types.int64, float32[:, :, :]))
    def kernel(raw, vectors, n, out):
        out[0], out[1] = cuda.carray(raw, (2, n), float32), cuda.farray(raw, (2, n), np.float32)
        vectors[0][1].y = cuda.ldcg(vectors[1], -1).x + cuda.carray(vectors[1], ())[()].y

    host = np.arange(8, dtype=np.float32)
    a, out = cuda.to_device(host), np.zeros((2, 2, 3), np.float32)
    kernel[1, 1](address(a) + 4, (address(a), address(a) + 24), 3, out)
    np.testing.assert_array_equal(out, [host[1:7].reshape(2, 3), host[1:7].reshape(2, 3, order="F")])
    assert a[3] == 4 + 7


def test_pointers_into_a_kernels_own_arrays():
    @cuda.jit("float64(voidptr, int64)", device=True)
    def total(p, n):
        return cuda.carray(p, n, np.float64).sum()

    def function(a):
        own, shared = cuda.local.array(3, np.float64), cuda.shared.array(3, np.float64)
        own[:], shared[:] = 1, 10
        p = own.ctypes if a[0, 1] > 5 else shared[1:].ctypes
        p[1] = 20
        sums = total(own.ctypes.data, 3), total(shared.ctypes, 3), total(a[1], 4)
        return *sums, a[::-1, 1].ctypes[-3], own[2:].ctypes.data - own.ctypes.data

    assert evaluate(function, np.arange(8.0).reshape(2, 4), count=5) == [3, 40, 22, 2, 16]


def test_each_threads_local_array_is_aligned():
    def function(i):
        own = cuda.local.array(3, np.float32, alignment=32)
        own[:] = i
        return own.ctypes.data % 32 + own.ctypes[i % 3]

    assert each(function, range(40)).tolist() == list(range(40))


def test_the_address_in_a_kernel_is_the_hosts():
    a = cuda.device_array((4, 4), np.int16)
    got = evaluate(lambda a: (a.ctypes.data, a[1:, 2].ctypes.data), a, count=2, dtype=np.uint64)
    assert got == [address(a), address(a) + 12]


def test_other_ptx_passes_one_word_for_a_pointer():
    def advance(p, i):
        p[i] += 1
        return cuda.carray(p, 8)[2:].ctypes

    ptx, result = cuda.compile(advance, (types.CPointer(int32), int32))
    assert re.findall(r"\.param [^\n]*?\.[bu](\d+) ", ptx[: ptx.index("{")]) == ["64", "64", "32"]
    assert result == types.CPointer(int32)
    assert len(re.findall(r"\b(?:ld|st)(?:\.global)?\.[bu]32", ptx)) == 2


@pytest.fixture
def cpu():
    with lanewise.device("cpu"):
        yield


def test_the_cpu_keeps_pointers_inside_their_memory(cpu):
    a = cuda.to_device(np.zeros(10, np.int32))
    with pytest.raises(IndexError, match=r"index 8 is out of bounds for the pointer `target`.* -2:8"):
        add_twice[2, 64](address(a[2:]), address(a), 8, 1)
    with pytest.raises(IndexError, match="range 0:0"):
        add_twice[2, 64](0, address(a), 0, 1)
    with pytest.raises(IndexError, match=r"the shape \(4294967296, 4294967296\)"):
        evaluate(lambda a, n: cuda.carray(a.ctypes, (n, n))[1, 1], a, 2**32)

    host, freed = np.zeros(10, np.int32), address(cuda.device_array(10**6))
    for unknown in (host.ctypes.data, freed, 12345, -1):
        with pytest.raises(DeviceError, match="pass the array itself"):
            add_twice[2, 64](unknown, address(a), 0, 1)
    lent = cuda.as_cuda_array(np.frombuffer(bytes(40), np.int32))
    with pytest.raises(TypingError, match="read-only"):
        add_twice[2, 64](address(lent), address(a), 0, 1)


def test_checking_mode_follows_pointers(cpu):
    checked = cuda.jit(add_twice.signatures, check=True)(add_twice.py_func)
    a = cuda.to_device(np.ones(65, np.int32))
    checked[2, 32](address(a), address(a), 0, 64)
    with pytest.raises(RaceError):
        checked[2, 32](address(a), address(a[1:]), 0, 64)

    # An address that only a kernel has taken leaves the record of unwritten bytes in force.
    new = cuda.device_array(65, np.int32)
    with pytest.raises(UninitializedError):
        checked[2, 32](evaluate(lambda a: a.ctypes.data, new, dtype=np.uint64), address(a), 0, 64)


def test_gradients_follow_arrays_and_refuse_addresses():
    @cuda.jit("void(CPointer(float64), float64[::1])")
    def square(p, out):
        out.ctypes[0] = p[0] * cuda.carray(p, 2)[1]

    def function(x, pointer=lambda x: x):
        square[1, 1](pointer(x), out := cuda.device_array(1))
        return out

    x = cuda.to_device(np.array([3.0, 5.0]))
    assert diff.vjp(function, x)[1](np.ones(1))[0].copy_to_host().tolist() == [5, 3]
    with pytest.raises(UnsupportedError, match="pass the array itself"):
        diff.vjp(lambda x, early=address(x): function(x, lambda _: early), x)  # noqa: B008


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda a: cuda.carray(a.ctypes.data + 8, 1, np.float64)[0], "a[i:].ctypes"),
        (lambda a: cuda.carray(a.ctypes, 1, np.int64)[0], "cannot convert `float64*` to `int64*`"),
        (lambda a: cuda.carray(types.voidptr(a), 1)[0], "give a `dtype`"),
        (lambda a: types.voidptr(a)[0], "cannot index a `void*`"),
        (lambda a: cuda.carray(a.ctypes, -1)[0], "cannot have the shape (-1,)"),
    ],
)
def test_refusals_in_kernels(function, words):
    with pytest.raises(TypingError) as caught:
        evaluate(function, np.zeros(4))
    assert words in explanation(caught.value)


def test_refusals_at_a_launch():
    either = cuda.jit(["void(CPointer(int32))", "void(CPointer(float32))"])(lambda p: None)
    for argument, words in (
        (address(a := cuda.device_array(4, np.int32)), "as `int32\\*` or `float32\\*`"),
        (a[::2], "with gaps"),
        (np.zeros(4), "is declared for"),
        (1.5, "is declared for"),
    ):
        with pytest.raises(TypingError, match=words):
            either[1, 1](argument)
