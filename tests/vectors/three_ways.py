"""Evaluates an expression of vectors in a kernel, on host values and with NumPy, on the same data."""

import runpy
from dataclasses import dataclass
from functools import reduce

import ml_dtypes
import numpy as np

from lanewise import cuda, vec

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
NUMBERS = [*INTEGERS, *FLOATS]
BASES = ["bool", *NUMBERS]
LENGTHS = [1, 2, 3, 4, 8, 16]

EDGE_COUNT = 12
COMPONENTS = 288  # of each operand: every pair of edge values, and as many random ones


@dataclass(frozen=True)
class Case:
    """An expression of the vectors `a`, `b` and `c` and the scalar `s`, which all have one base.

    `reference` says the same of NumPy arrays with one vector in each row, if `text` does not.
    """

    text: str
    bases: list[str]
    reference: str = ""
    ulps: float = 0
    lengths: tuple[int, ...] = tuple(LENGTHS)
    signed_zeros: bool = True


def dtype_of(base):
    return np.dtype(ml_dtypes.bfloat16 if base == "bfloat16" else base)


def is_float(dtype):
    return dtype.name in FLOATS


def edge_values(base):
    if base == "bool":
        return np.arange(EDGE_COUNT) % 2 == 0
    if base in INTEGERS:
        info = np.iinfo(base)
        edges = [0, 1, 2, 3, -1, -7, info.bits - 1, info.bits, info.min, info.min + 1, info.max - 1, info.max]
        return np.array([edge % 2**64 for edge in edges], np.uint64).astype(base)
    info = ml_dtypes.finfo(dtype_of(base))
    edges = [0.0, -0.0, 1, -1, 0.5, -2.5, 7, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    return np.array([float(edge) for edge in edges]).astype(dtype_of(base))


def operands(base):
    """Return the components of `a`, `b`, `c` and `s`. Runs of edge values and of random ones alternate."""
    rng, edges = np.random.default_rng(BASES.index(base)), edge_values(base)
    pairs = rng.permutation(EDGE_COUNT**2)
    chosen = edges[[pairs // EDGE_COUNT, pairs % EDGE_COUNT, *rng.integers(EDGE_COUNT, size=(2, len(pairs)))]]
    if base in FLOATS:
        random = rng.normal(size=chosen.shape) * 10.0 ** rng.integers(-1, 2, chosen.shape)
    else:
        random = rng.integers(-(2**63), 2**63, chosen.shape) >> rng.integers(64, size=chosen.shape)
    random = random % 2 == 0 if base == "bool" else random.astype(dtype_of(base))
    return np.concatenate([part.reshape(4, -1, 24) for part in (chosen, random)], axis=2).reshape(4, -1)


def arrays(data, length):
    a, b, c, s = data.reshape(4, -1, length)
    return {"a": a, "b": b, "c": c, "s": s[:, :1]}


def norm(rows):
    """Return the length of each row. A power of two keeps its squares in range, and changes no rounding."""
    exponents = np.frexp(abs(rows).max(axis=1))[1]
    scaled = np.ldexp(rows, -exponents[:, None])
    return np.ldexp(np.sqrt(reduce(np.add, (scaled * scaled).T)), exponents)


def by_numpy(case, data, length):
    """Return the expected answers, with a row for each vector or a number for each scalar."""
    base = data.dtype
    real = base if is_float(base) else np.dtype("float64")
    helpers = {
        "np": np,
        "base": base,
        "real": lambda x: np.asarray(x).astype(real),  # the result of a float-only function
        "work": lambda x: x.astype(real if real.itemsize > 2 else "float32"),
        "exact": lambda x: x.astype("float64"),
        "wide": lambda x: x if is_float(base) else x.astype("uint64" if base.kind == "u" else "int64"),
        "fold": lambda ufunc, x: reduce(ufunc, x.T),
        "dot": lambda x, y: reduce(np.add, (x * y).T),
        "norm": norm,
    }
    with np.errstate(all="ignore"):
        return eval(case.reference or case.text, {**helpers, **arrays(data, length)})


def type_of(expected):
    name = expected.dtype.name
    return cuda.vector_type(name, expected.shape[1]) if expected.ndim == 2 else expected.dtype.type


def on_host(case, data, length, rows):
    kind, code = cuda.vector_type(data.dtype, length), compile(case.text, "<case>", "eval")
    a, b, c, s = (part[rows] for part in arrays(data, length).values())
    return [
        eval(code, {"np": np, "vec": vec, "cuda": cuda, "a": kind(x), "b": kind(y), "c": kind(z), "s": w[0]})
        for x, y, z, w in zip(a, b, c, s, strict=True)
    ]


def in_kernel(jobs, data, folder):
    """Evaluate each (case, length, expected answers) in one kernel, which also checks the result's type."""
    lines = ["import numpy as np", "from lanewise import cuda, vec", "@cuda.jit(fma=False)"]
    lines += ["def kernel(typed, whole, real, data):", "    i = cuda.grid(1)"]
    inputs = np.zeros((len(LENGTHS), 4, max(LENGTHS), COMPONENTS), data.dtype)
    for group, length in enumerate(LENGTHS):  # threads read adjacent elements, which compiles fastest
        inputs[group, :, :length, : COMPONENTS // length] = data.reshape(4, -1, length).transpose(0, 2, 1)
    slots, slot = {}, 0
    for group, length in enumerate(LENGTHS):
        for place, name in enumerate("abc"):
            components = ", ".join(f"data[{group}, {place}, {k}, i]" for k in range(length))
            lines.append(f"    {name} = cuda.{data.dtype.name}x{length}({components})")
        lines.append(f"    s = data[{group}, 3, 0, i]")
        for number, (case, wanted, expected) in enumerate(jobs):
            if wanted != length:
                continue
            out, count = "real" if is_float(expected.dtype) else "whole", expected[0].size
            lines += [f"    r = {case.text}", f"    typed[{number}] = isinstance(r, KINDS[{number}])"]
            lines += [f"    {out}[{slot + k}, i] = r{f'[{k}]' * (expected.ndim - 1)}" for k in range(count)]
            slots[number], slot = slice(slot, slot + count), slot + count
    path = folder / "generated.py"
    path.write_text("\n".join(lines))
    kinds = tuple(type_of(expected) for _, _, expected in jobs)
    typed = np.zeros(len(jobs), bool)
    whole, real = np.zeros((slot, COMPONENTS), np.int64), np.zeros((slot, COMPONENTS))
    kernel = runpy.run_path(str(path), {"KINDS": kinds})["kernel"]
    kernel[COMPONENTS // 32, 32](typed, whole, real, inputs)
    assert [case.text for (case, _, _), good in zip(jobs, typed, strict=True) if not good] == []
    return [
        (real if is_float(expected.dtype) else whole)[slots[number], : len(expected)]
        .T.astype(expected.dtype)
        .reshape(expected.shape)
        for number, (_, _, expected) in enumerate(jobs)
    ]


def disagreements(case, got, expected):
    """Return (got, expected) for the first few components that differ by more than the case allows."""
    if not is_float(expected.dtype):
        same = got == expected
    else:
        info = ml_dtypes.finfo(expected.dtype)
        with np.errstate(all="ignore"):
            got, expected = got.astype("float64"), expected.astype("float64")
            same = (got == expected) & ((np.signbit(got) == np.signbit(expected)) | (not case.signed_zeros))
            same |= np.isnan(got) & np.isnan(expected)
            if case.ulps:
                ulp = np.maximum(float(info.eps) * abs(expected), float(info.smallest_subnormal))
                same |= np.isfinite(expected) & (abs(got - expected) <= case.ulps * ulp)
    return list(zip(got[~same].tolist(), expected[~same].tolist(), strict=True))[:3]
