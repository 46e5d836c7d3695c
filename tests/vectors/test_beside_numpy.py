"""Host values as indices and as arguments of NumPy's functions, and arrays of vectors filled from numbers."""

import functools
import operator

import numpy as np
import pytest
from vectors.three_ways import BASES, dtype_of

from lanewise import cuda, vectorize
from lanewise.cuda import boolx3, float32x2x2, float32x3, float32x3x3, int32x2
from lanewise.errors import TypingError

V, W, PLACE = float32x3(1, 2, 3), float32x3(4, 5, 6), int32x2(1, 2)
MASK = float32x3(1, -1, 1) > 0
GRID = np.arange(9.0).reshape(3, 3)


def components(array):
    return cuda.as_scalars(np.asarray(array)).tolist()


@pytest.mark.parametrize("kind", [np.ndarray, np.memmap, np.ma.MaskedArray])
@pytest.mark.parametrize("shape", [(3,), (3, 2), (3, 3, 3)])
def test_a_mask_indexes_as_a_boolean_array(shape, kind):
    a = np.arange(np.prod(shape)).reshape(shape).view(kind)
    first, second, third = np.array(a)
    for picked in (a[MASK], a[MASK, ...], operator.getitem(a, MASK), a.__getitem__(MASK)):
        np.testing.assert_array_equal(picked, [first, third], strict=True)
    a[MASK] += 100
    operator.setitem(a, ~MASK, -second)
    np.testing.assert_array_equal(a, [first + 100, -second, third + 100])
    with pytest.raises(IndexError):
        a[MASK.xy]


def test_a_mask_indexes_through_a_function_with_any_name():
    a = np.arange(3)
    pick, store, picker = a.__getitem__, functools.partial(operator.setitem, a), operator.itemgetter(MASK)

    def apply(function, *arguments):
        return function(*arguments)

    store(MASK, 7)
    assert a.tolist() == [7, 1, 7]
    for picked in (pick(MASK), picker(a), operator.itemgetter(MASK)(a), apply(operator.getitem, a, MASK)):
        assert picked.tolist() == [7, 7]
    assert apply(tuple, MASK) == (True, False, True)


@pytest.mark.parametrize("kind", [float32x3, boolx3, float32x2x2])
def test_a_subclass_whose_methods_would_be_lost_is_refused(kind):
    with pytest.raises(TypeError, match=r"cuda\.struct"):
        type(kind)("Own", (kind,), {"__add__": lambda self, other: 0})


def test_a_mask_is_a_tuple_everywhere_else():
    items, masks, numbers = [0, 0], np.zeros(2, boolx3.dtype), np.zeros(3)
    items[:1] = masks[0] = numbers[:] = MASK
    assert items == [True, False, True, 0]
    assert masks.tolist()[0] == tuple(MASK) == (*numbers,) == (True, False, True)
    assert {MASK: "found"}[MASK] == "found"
    assert operator.getitem([*MASK], sum(MASK)) is np.True_
    assert components(np.full(3, MASK, float32x3.dtype)) == [[1, 0, 1]] * 3


def test_a_device_array_refuses_a_mask():
    with pytest.raises(IndexError, match="copy_to_host"):
        cuda.to_device(np.zeros((3, 3, 3)))[MASK] = 1


def test_an_integer_vector_names_one_place():
    a = GRID.copy()
    np.add.at(a, PLACE, 100)
    assert a[PLACE] == a[None][0, *PLACE] == cuda.to_device(a)[PLACE] == a.sum() - GRID.sum() + 5 == 105
    with pytest.raises(IndexError, match=r"a\[\*v, k\]"):
        np.zeros((3, 3, 3))[PLACE, 0]
    a[0, :2] = a[[1, 2], [0, 0]] = PLACE
    assert a[:, :2].tolist() == [[1, 2], [1, 4], [2, 7]]


@pytest.mark.parametrize(
    "write",
    [
        lambda: np.copyto(V, W),
        lambda: np.add.at(V, 0, 1),
        lambda: np.add(V, W, out=V),
        lambda: np.cumsum(W, out=V),
        lambda: np.put(V, 0, 9),
        lambda: np.fill_diagonal(float32x2x2.identity(), 7),
    ],
)
def test_numpy_cannot_write_to_a_value(write):
    with pytest.raises(TypeError, match="cannot be changed"):
        write()


def test_numpys_functions_see_one_element_beside_an_array_of_vectors():
    a = np.zeros(3, float32x3.dtype)
    np.copyto(dst=a, src=V)
    assert components(a) == [[1, 2, 3]] * 3
    assert np.array_equal(a[0], V)
    assert components(np.where(np.array([True, False, True]), a, W)) == [[1, 2, 3], [4, 5, 6], [1, 2, 3]]
    np.copyto(a, W, where=MASK)
    assert components(a) == [[4, 5, 6], [1, 2, 3], [4, 5, 6]]


def test_a_value_equals_a_list_of_its_components():
    assert V == [1, 2, 3]
    assert V != [1, 2, 4]


def test_a_format_applies_to_each_entry_of_a_matrix():
    assert f"{float32x2x2(1, 2, 3, 4) / 3:.1f}" == "((0.3, 0.7), (1.0, 1.3))"


def test_a_masked_array_is_no_row():
    with pytest.raises(TypingError, match="masked array"):
        V + np.ma.array([1, 2, 3], mask=[0, 1, 0])


FILLS = [
    *((value, [[1, 2, 3]] * 3) for value in (V, np.asarray(V), [1, 2, 3], (1, 2, 3), range(1, 4), [V])),
    *((value, [[7, 7, 7]] * 3) for value in (7, np.float64(7), np.array(7), [7])),
    *((value, GRID.tolist()) for value in (GRID, np.asfortranarray(GRID), GRID.tolist())),
    *((value, GRID.tolist()) for value in (cuda.as_vectors(GRID), list(cuda.as_vectors(GRID)))),
    ((V, W, V), [[1, 2, 3], [4, 5, 6], [1, 2, 3]]),
]


@pytest.mark.parametrize("allocate", [cuda.device_array, cuda.managed_array])
def test_an_array_of_vectors_is_filled_from_components(allocate):
    on_device = [(cuda.to_device(value), GRID.tolist()) for value in (GRID, cuda.as_vectors(GRID))]
    for value, expected in (*FILLS, *on_device):
        d = allocate((2, 3), float32x3)
        d[...] = -1
        d[1] = value
        assert components(d) == [[[-1] * 3] * 3, expected], value
    d[0, ::2] = d[0, 1] = np.asarray(W)
    assert components(d[0]) == [[4, 5, 6]] * 3


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("length", [1, 2, 16])
def test_every_base_is_filled(base, length):
    d, numbers = cuda.device_array(2, cuda.vector_type(base, length)), np.arange(length) % 3
    d[:] = 1
    d[:0] = []
    d[1:] = numbers
    assert components(d) == np.array([np.ones(length), numbers]).astype(dtype_of(base)).tolist()


def test_matrices_and_fields_are_filled_from_components():
    d = cuda.device_array(3, np.dtype([("turn", float32x3x3.dtype), ("place", float32x3.dtype)]))
    d["turn"], d["place"] = GRID, GRID[1]
    d[1]["turn"] = [V, W, V]
    assert components(d["turn"]) == [GRID.tolist(), [[1, 2, 3], [4, 5, 6], [1, 2, 3]], GRID.tolist()]
    assert components(d["place"]) == [[3, 4, 5]] * 3


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (cuda.float32x2, np.arange(3)),
        (cuda.float32x4, GRID),
        (float32x3x3, (1, 2, 3)),
        (float32x3x3, V),
        (float32x3x3, cuda.as_vectors(GRID)),
        (float32x3, float32x3x3(GRID)),
    ],
)
def test_numbers_of_another_shape_are_refused(kind, value):
    with pytest.raises((TypeError, ValueError, TypingError), match=kind.__name__):
        cuda.device_array(3, kind)[:] = value


def test_errors_name_the_type_of_a_vector():
    def twice(x):
        return x + x

    vectors, numbers = cuda.device_array(3, float32x3), np.ones(3, np.float32)
    with pytest.raises(TypeError, match=r"float32x3 vs\. float32; .*as_scalars"):
        vectors.copy_to_device(numbers)
    with pytest.raises(TypingError, match="`float32x3` results in an array of `float32`"):
        vectorize(twice)(vectors, out=numbers)
    with pytest.raises(TypingError, match=r"was given \(float32x3\)"):
        vectorize(["float32(float32)"])(twice)(vectors)


def test_a_kernel_fills_an_array_of_vectors_from_components():
    @cuda.jit
    def kernel(a, rows):
        a[0] = rows[1]
        a[1, :] = (1, 2, 3)
        a[2].fill(rows[2])

    a = np.zeros((3, 3), float32x3.dtype)
    kernel[1, 1](a, GRID)
    assert components(a) == [[row] * 3 for row in ([3, 4, 5], [1, 2, 3], [6, 7, 8])]
    with pytest.raises(ValueError, match="cannot act as a vector of 3"):
        kernel[1, 1](np.zeros((3, 4), float32x3.dtype), np.zeros((3, 4)))
        cuda.synchronize()
