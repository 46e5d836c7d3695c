"""The types themselves: names, attributes and layout."""

import numpy as np
import pytest
from vectors.three_ways import BASES, LENGTHS, dtype_of, edge_values

import lanewise
from lanewise import cuda
from lanewise.cuda import float32x3
from lanewise.errors import TypingError


@pytest.mark.parametrize("base", BASES)
def test_each_type_describes_itself(base):
    for length in LENGTHS:
        kind = getattr(cuda, f"{base}x{length}")
        assert kind is cuda.vector_type(base, length) is cuda.vector_type(dtype_of(base), length)
        assert kind is cuda.vector_type(kind.base, kind.length)
        assert (str(kind.base), kind.length) == (base, length)
        assert np.dtype(kind) == kind.dtype
        assert kind.dtype.itemsize == length * dtype_of(base).itemsize
        assert kind.dtype.names == (
            tuple("xyzw"[:length]) if length <= 4 else tuple(f"s{k}" for k in range(length))
        )
        assert all(getattr(cuda, alias) is kind for alias in kind.aliases)


def test_c_names():
    long = f"int{8 * np.dtype(np.int_).itemsize}"
    bases = {"char": "int8", "short": "int16", "int": "int32", "long": long, "longlong": "int64"}
    bases |= {f"u{name}": f"u{base}" for name, base in bases.items()} | {
        "float": "float32",
        "double": "float64",
    }
    for name, base in bases.items():
        for length in (1, 2, 3, 4):
            assert getattr(cuda, f"{name}{length}") is getattr(cuda, f"{base}x{length}")
            assert f"{name}{length}" in getattr(cuda, f"{base}x{length}").aliases
    assert cuda.int64x2.aliases == ["long2", "longlong2"][long != "int64" :]
    assert (cuda.half2, cuda.bfloat162) == (cuda.float16x2, cuda.bfloat16x2)
    assert cuda.boolx3.aliases == []


@pytest.mark.parametrize(("base", "length"), [("float32", 17), ("complex64", 2), (float32x3, 2), ("text", 2)])
def test_there_are_no_other_vector_types(base, length):
    with pytest.raises(TypingError):
        cuda.vector_type(base, length)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("make_float3", r"cuda\.float3\(.*cuda\.float32x3\("),
        ("make_int8x2", r"cuda\.int8x2\("),
        ("ivec2", "int32x2"),
        ("mat2x3", "float32x3x2"),
        ("half4", "float16x4"),
        ("float4x4", "float32x4x4"),
        ("float32x17", "1 to 16"),
        ("int32x9x3", "2 to 8"),
        ("quat", "float32quat"),
    ],
)
def test_a_name_from_elsewhere_gets_advice(name, words):
    with pytest.raises(AttributeError, match=words):
        getattr(cuda, name)


@pytest.mark.parametrize("base", BASES)
def test_every_length_passes_through_arguments_and_memory(base):
    @cuda.jit
    def kernel(given, stored):
        for k in range(len(given[5])):
            stored[5][0][k] = given[5][k]
        stored[0][0], stored[1][0], stored[2][0], stored[3][0], stored[4][0] = given[:5]
        stored[2][1] = stored[2][0].zyx
        stored[4][1] = stored[5][0][8:]

    values = np.resize(edge_values(base)[::-1], 16)
    given = tuple(cuda.vector_type(base, length)(values[:length]) for length in LENGTHS)
    stored = tuple(np.zeros(2, type(vector).dtype) for vector in given)
    kernel[1, 1](given, stored)
    for length, array in zip(LENGTHS, stored, strict=True):
        assert cuda.as_scalars(array)[0].tobytes() == values[:length].tobytes()
    assert cuda.as_scalars(stored[2])[1].tobytes() == values[2::-1].tobytes()
    assert cuda.as_scalars(stored[4])[1].tobytes() == values[8:].tobytes()


def test_types_can_be_inspected_and_looked_up_in_kernels():
    @cuda.jit
    def kernel(scalars, vectors):
        pair = cuda.vector_type(scalars.dtype, 2)
        scalars[:2] = pair(300, float32x3.length)
        vectors[0] = vectors.dtype.splat(float32x3.base(0.5)) + vectors.dtype(1, 2, 3)

    scalars, vectors = np.zeros(2, np.uint8), np.zeros(1, float32x3.dtype)
    kernel[1, 1](scalars, vectors)
    assert (scalars.tolist(), vectors.tolist()) == ([44, 3], [(1.5, 2.5, 3.5)])


def test_types_spell_signatures():
    @cuda.jit(float32x3(float32x3, lanewise.float32), device=True)
    def scaled(v, factor):
        return v * factor

    @cuda.jit(lanewise.void(float32x3[:]))
    def typed(a):
        a[0] = scaled(cuda.int32x3(1, 2, 3), 0.5)

    @cuda.jit("void(float32x3[::1], float32x3)")
    def spelled(a, v):
        a[0] += v

    a = np.zeros(1, float32x3.dtype)
    typed[1, 1](a)
    spelled[1, 1](a, float32x3.splat(1))
    assert a.tolist() == [(1.5, 2, 2.5)]
