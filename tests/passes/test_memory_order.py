"""However accesses are merged or reused, a thread sees its own stores in order."""

import numpy as np
import pytest

from lanewise import cuda
from lanewise.cuda import float32x4x4


def test_a_load_sees_its_store_after_many_other_accesses():
    @cuda.jit
    def kernel(a, m, out):
        i = cuda.grid(1)
        if i < len(a) and i < len(m) and i < len(out):
            a[i, 0] = 7
            a[i, 1] += 1
            t = m[i, 0] @ m[i, 1] @ m[i, 2]
            out[i] = a[i, 0] + t[0, 0] + t[1, 1] + t[2, 2] + t[3, 3]

    out = np.zeros(1, np.float32)
    kernel[1, 1](np.zeros((1, 2), np.float32), np.zeros((1, 3), float32x4x4.dtype), out)
    assert out[0] == 7


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.sampled(3)
def test_a_long_run_of_accesses_agrees_with_python(seed, overlapping):
    rng = np.random.default_rng(seed)

    def element():
        return f"{rng.choice(['a', 'b'])}[i, {rng.integers(12)}, {rng.integers(6)}]"

    lines = [f"    {element()} = ({element()} + {element()} + {k}) % 1000\n" for k in range(70)]
    exec("def shuffle(a, b, i):\n" + "".join(lines), names := {})
    shuffle = names["shuffle"]

    @cuda.jit(boundscheck=False)
    def kernel(a, b):
        shuffle(a, b, cuda.grid(1))

    data = rng.integers(0, 1000, (2, 3, 12, 6), np.int32)
    expected = data.copy()
    kernel[1, 3](data[0], data[1 - overlapping])
    for i in range(3):
        shuffle(expected[0], expected[1 - overlapping], i)
    np.testing.assert_array_equal(data, expected)
