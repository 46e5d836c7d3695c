"""Random formulas of a thread's position give NumPy's numbers, both as values and as indices."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lanewise import cuda

NUMBERS = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 96, 128, 2**31, 2**32]
POSITIONS = ["t", "i", "i", "(i * 2)", "(t * 4)", "(63 - t)", "(-i)", "(i - 64)", "(t + b * 64)"]
FORMS = [f"({{a}} {sign} {{c}})" for sign in ["//", "%", "//", "%", "&", "|", "^", "+", "-", "*"]]
FORMS += [f"({{c}} {sign} {{a}})" for sign in ["-", "//", "%"]]
FORMS += [f"int64({{{x}}} {sign} {{{y}}})" for sign in ["<", "<=", "=="] for x, y in ["ac", "ca"]][::2]
FORMS += ["min({a}, {c})", "max({a}, {c})", "({a} >> {shift})", "({a} << {shift})", "int64({type}({a}))"]
TYPES = {name: getattr(np, name) for name in ["int8", "uint8", "int16", "int32", "uint32", "int64"]}
TABLE = np.arange(300) * 7


def formula(rng, depth):
    if not depth:
        return rng.choice(POSITIONS)
    number = rng.choice(NUMBERS)
    return rng.choice(FORMS).format(
        a=formula(rng, depth - 1),
        c=rng.choice([number, number, -number, ~number, "p", "q"]),
        shift=rng.choice([1, 3, 4, 5, 6, 31]),
        type=rng.choice([*TYPES]),
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sampled(3)
def test_formulas_of_positions(seed, tmp_path):
    rng = random.Random(seed)
    formulas, sees_blocks = [formula(rng, rng.randint(1, 3)) for _ in range(12)], rng.random() < 0.6
    lines = ["t, b = cuda.threadIdx.x, cuda.blockIdx.x" if sees_blocks else "t, b = i, 0"]
    lines += ["cuda.syncthreads()"] * (rng.random() < 0.3)
    for row, each in enumerate(formulas):
        lines.append(f"values[{row}, i] = k = {each}")
        lines.append(f"found[{row}, i] = table[k] if -300 <= k < 300 else -1")
    source = "\n    ".join(["def kernel(table, p, q, values, found):", "i = cuda.grid(1)", *lines])
    (path := tmp_path / "formulas.py").write_text(source)
    exec(compile(source, str(path), "exec"), names := {"cuda": cuda, **TYPES})

    p, q, i = rng.choice([32, 64, 5, 1]), rng.choice([-32, -64, -1, 128]), np.arange(192)
    values, found = np.zeros((2, len(formulas), 192), np.int64)
    cuda.jit(names["kernel"])[3, 64](TABLE, p, q, values, found)

    b, t = divmod(i, 64) if sees_blocks else (0, i)
    names |= {"i": i, "t": t, "b": b, "p": p, "q": q, "min": np.minimum, "max": np.maximum}
    for row, each in enumerate(formulas):
        with np.errstate(all="ignore"):
            k = eval(each, names)
        assert_array_equal(values[row], k, each)
        assert_array_equal(found[row], np.where((k >= -300) & (k < 300), TABLE[k % 300], -1), each)
