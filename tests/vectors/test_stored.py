"""What users save must open in every release. The files in `stored/` are never to be regenerated."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

from lanewise import cuda
from lanewise.cuda import bfloat16x2, float32x2x2, float32x3

STORED = Path(__file__).parent / "stored"
VALUES = [
    float32x3(0.1, -1, 1),
    cuda.uint64x2(2**64 - 1, 0),
    cuda.boolx2(True, False),
    bfloat16x2(1.5, -2),
    cuda.int8x8(*range(8)),
    float32x2x2(1, 2, 3, 4),
]


def test_an_old_pickle_opens():
    values, kind, array = pickle.loads((STORED / "values.pickle").read_bytes())
    assert list(map(repr, values)) == list(map(repr, VALUES))
    assert kind is float32x3
    assert cuda.as_scalars(array).tolist() == [[1, 2, 3]]


def test_pickles_name_only_public_classes():
    names = {text for code, text, _ in pickletools.genops(pickle.dumps(VALUES, 2)) if code.name == "GLOBAL"}
    assert names == {f"lanewise.cuda {type(value).__name__}" for value in VALUES}


def test_an_old_npy_file_opens():
    @cuda.jit
    def kernel(table):
        row = table[0]
        row.f0, row.f1, row.f2, row.f3, row.f4, row.f5 = -row.f0, ~row.f1, ~row.f2, -row.f3, -row.f4, -row.f5

    table = np.load(STORED / "fields.npy")
    assert [type(value)(table[0][place]) for place, value in enumerate(VALUES)] == VALUES
    kernel[1, 1](table)
    assert cuda.as_scalars(table["f3"]).tolist() == [[-1.5, 2]]
    assert cuda.as_scalars(table["f5"]).tolist() == [[[-1, -2], [-3, -4]]]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_an_array_stays_one_of_vectors(value, tmp_path):
    a = np.zeros(4, type(value).dtype)
    a[:] = value
    np.save(tmp_path / "a.npy", a)
    for kept in (np.load(tmp_path / "a.npy"), pickle.loads(pickle.dumps(a)), np.concatenate([a, a])[::2]):
        np.testing.assert_array_equal(cuda.as_scalars(kept), np.stack([value] * 4), strict=True)
