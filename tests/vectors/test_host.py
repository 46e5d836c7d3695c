"""Vector and matrix values in plain Python, and beside NumPy's arrays."""

import copy
import inspect
import pickle
import runpy

import numpy as np
import pytest
from vectors.running import compile_only
from vectors.three_ways import BASES, dtype_of, edge_values

from lanewise import cuda, vec
from lanewise.cuda import float32x2x2, float32x3, int32x3
from lanewise.errors import TypingError

V = float32x3(0, -1, 1)


def test_a_value_is_an_immutable_hashable_tuple():
    assert isinstance(V, float32x3)
    assert not isinstance(V, int32x3)
    assert tuple(V) == (0, -1, 1)
    assert {V: "found"}[int32x3(0, -1, 1)] == "found"
    assert copy.deepcopy(V) == V
    assert V not in (None, "text")
    with pytest.raises(AttributeError, match=r"v\.replace\(y="):
        V.y = 0
    with pytest.raises(TypeError, match="replace"):
        V[0] = 0
    alias = V
    alias += 1
    assert (alias, V) == ((1, 0, 2), (0, -1, 1))


def test_a_component_is_a_numpy_scalar():
    assert {type(V.x), type(V[1]), type(V.sum()), *map(type, V)} == {np.float32}


def test_python_protocols_get_the_errors_that_they_expect():
    assert hasattr(V, "zyx")
    assert not any(hasattr(V, name) for name in ("w", "length", "base", "dtype"))
    assert {"xy", "bgr", "argmax", "replace"} <= set(dir(V))
    assert all(hasattr(V, name) for name in dir(V))
    with pytest.raises(IndexError):
        V[3]
    with pytest.raises(TypeError, match="unsupported operand"):
        V + "text"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (V, "float32x3(0.0, -1.0, 1.0)"),
        (V / 10, "float32x3(0.0, -0.1, 0.1)"),
        (V > 0, "boolx3(False, False, True)"),
        (cuda.uchar1(-1), "uint8x1(255)"),
        (cuda.bfloat162(0.1, 3), "bfloat16x2(0.1, 3.0)"),
        (float32x2x2(1, 2, 3, 4), "float32x2x2((1.0, 2.0), (3.0, 4.0))"),
    ],
)
def test_repr_reads_back(value, text):
    assert repr(value) == f"{value}" == text
    assert eval(f"cuda.{text}") == value


def test_a_format_applies_to_each_component():
    assert f"{V / 3:.2f}" == "(0.00, -0.33, 0.33)"


@pytest.mark.parametrize("base", BASES)
def test_arrays_and_pickles_keep_every_bit(base):
    components = np.resize(edge_values(base), 16)
    value = cuda.vector_type(base, 16)(components)
    array = np.zeros(2, type(value).dtype)
    array[1] = value
    for kept in (value, pickle.loads(pickle.dumps(value)), type(value)(array[1])):
        assert type(kept) is type(value)
        assert np.asarray(kept).dtype == dtype_of(base)
        assert np.asarray(kept).tobytes() == components.tobytes()


def test_numpy_stores_a_vector_as_one_element():
    a = np.zeros(3, float32x3.dtype)
    a[:] = V
    a[1] = int32x3(4, 5, 6)
    a[2] += V
    assert a.tolist() == [(0, -1, 1), (4, 5, 6), (0, -2, 2)]
    assert a["y"].tolist() == [-1, 5, -2]
    assert np.array([V, V * 2], float32x3.dtype).tolist() == [(0, -1, 1), (0, -2, 2)]
    assert np.full(2, V, float32x3.dtype).tolist() == [(0, -1, 1)] * 2
    assert np.append(a[:0], V).tolist() == np.insert(a[:0], 0, V).tolist() == [(0, -1, 1)]
    with pytest.raises((TypingError, ValueError)):
        a[0] = V.xy


def test_numpy_stores_a_matrix_as_one_element():
    a, m = np.zeros(2, float32x2x2.dtype), float32x2x2(1, 2, 3, 4)
    a[1] = m
    assert cuda.as_scalars(a).tolist() == [[[0, 0], [0, 0]], [[1, 2], [3, 4]]]
    assert float32x2x2(a[1]) == m == pickle.loads(pickle.dumps(m))


def test_beside_a_larger_array_a_value_broadcasts():
    points = np.ones((3, 3))
    for result in (points + V, V + points, np.add(V, points), np.stack([V, V, V]) + 1):
        assert type(result) is np.ndarray
        assert result.tolist() == [[1, 0, 2]] * 3
    assert (np.ones((50, 2)) @ float32x2x2(1, 2, 3, 4)).tolist() == [[4, 6]] * 50
    assert (np.ones((50, 2)) @ float32x2x2(1, 2, 3, 4).T).shape == (50, 2)
    assert np.allclose(np.linalg.inv(float32x2x2(2, 0, 0, 4)), [[0.5, 0], [0, 0.25]])
    assert np.sum(V, dtype=int) == np.mean(V) == np.add.reduce(V) == 0


def test_a_numpy_scalar_on_the_left_gives_a_vector():
    assert repr(np.float64(2) * V) == "float32x3(0.0, -2.0, 2.0)"
    assert repr(np.int64(300) + cuda.uint8x2(0, 1)) == "uint8x2(44, 45)"


def test_vec_functions_take_the_same_keywords_in_kernels(tmp_path):
    special = {"m": "M", "mask": "V > 0", "to_type": "int32x3", "eta": "0.5"}
    lines = [
        "def calls():",
        "    vec.slerp(a=cuda.float32quat(0, 0, 0, 1), b=cuda.float32quat(1, 0, 0, 0), t=0.5)",
    ]
    for name in set(vec.__all__) - {"slerp"}:
        keywords = inspect.signature(getattr(vec, name)).parameters
        lines.append(f"    vec.{name}({', '.join(f'{key}={special.get(key, V)}' for key in keywords)})")
    (tmp_path / "calls.py").write_text("\n".join(lines))
    calls = runpy.run_path(str(tmp_path / "calls.py"), {**globals(), "M": float32x2x2(1, 2, 3, 4)})["calls"]
    calls()
    compile_only(calls)
    assert all(getattr(vec, name).__doc__ for name in vec.__all__)
