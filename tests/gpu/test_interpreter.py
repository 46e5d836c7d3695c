"""The interpreter gives C's answers on PTX from NVIDIA's compiler, so it cannot share our misreadings."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from gpu import toolkit
from gpu.ptx.machine import Module
from gpu.ptx.memory import BrokenRule, Fault, GlobalMemory
from gpu.ptx.parser import UnknownPtx

toolkit.require()

PRELUDE = """
typedef long long i64; typedef unsigned long long u64; typedef unsigned u32;
#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)
"""


def run_ptx(ptx, arrays, grid=(1, 1, 1), block=(1, 1, 1), shared=0):
    memory = GlobalMemory()
    regions = [memory.allocate(array.nbytes) for array in arrays]
    for region, array in zip(regions, arrays, strict=True):
        region.data[:] = array.reshape(-1).view(np.uint8)
    Module(ptx, memory).launch("k", grid, block, shared, [r.start.to_bytes(8, "little") for r in regions])
    for region, array in zip(regions, arrays, strict=True):
        array.reshape(-1).view(np.uint8)[:] = region.data


def run(parameters, body, *arrays, blocks=1, threads=1, shared=0, before="", architecture=75):
    source = f'{PRELUDE}{before}\nextern "C" __global__ void k({parameters}) {{ {body} }}'
    grid, block = ((n, 1, 1) if isinstance(n, int) else n for n in (blocks, threads))
    run_ptx(toolkit.compile_cuda_c(source, architecture, "--device-int128"), arrays, grid, block, shared)


def table(c_type, result_type, dtype, expressions, a, b, c=None, **options):
    """Return a row for each C expression in `a`, `b` and `c`."""
    out = np.zeros((len(expressions), len(a)), dtype)
    rows = "".join(f"out[{row * len(a)} + T] = {text};" for row, text in enumerate(expressions))
    parameters = f"{c_type} *x, {c_type} *y, {c_type} *z, {result_type} *out"
    body = f"{c_type} a = x[T], b = y[T], c = z[T]; {rows}"
    run(parameters, body, a, b, a.copy() if c is None else c, out, threads=len(a), **options)
    return dict(zip(expressions, out, strict=True))


def quotient(a, b):
    return int(Fraction(a, b))


@pytest.mark.parametrize(
    ("c_type", "dtype"), [("int", np.int32), ("u32", np.uint32), ("i64", np.int64), ("u64", np.uint64)]
)
def test_integers(c_type, dtype):
    limits = np.iinfo(dtype)
    bits, wide = limits.bits, "ll" if limits.bits == 64 else ""
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 256), dtype)
    b[:128] >>= bits - 9
    a[:3], b[b == 0] = (0, limits.min, limits.max), 1
    high = f"__{'u' * (limits.min == 0)}mul{'64' * (bits == 64)}hi(a, b)"
    cases = {
        "a * b + a - 7": lambda a, b: a * b + a - 7,
        "a / b": quotient,
        "a % b": lambda a, b: a - quotient(a, b) * b,
        "a / 7 + a % 10": lambda a, b: quotient(a, 7) + a - quotient(a, 10) * 10,
        high: lambda a, b: a * b >> bits,
        "min(a, b) ^ ~max(a, b)": lambda a, b: min(a, b) ^ ~max(a, b),
        "a >> (b & 31)": lambda a, b: a >> (b & 31),
        "a << (b & 31)": lambda a, b: a << (b & 31),
        "a < b ? (signed char)a : (unsigned short)b": lambda a, b: (
            (a + 128) % 256 - 128 if a < b else b % 65536
        ),
        "(a >> 5) & 0x3ff": lambda a, b: a >> 5 & 0x3FF,
        f"__popc{wide}(a)": lambda a, b: (a % 2**bits).bit_count(),
        f"__clz{wide}(b)": lambda a, b: bits - (b % 2**bits).bit_length(),
        f"__ffs{wide}(a)": lambda a, b: (a & -a).bit_length(),
        f"__brev{wide}(a)": lambda a, b: int(f"{a % 2**bits:0{bits}b}"[::-1], 2),
        "__byte_perm(a, b, 0x7610)": lambda a, b: a & 0xFFFF | b & 0xFFFF0000,
        "__funnelshift_l(a, b, 9)": lambda a, b: (b << 9 | a % 2**32 >> 23) % 2**32,
        "(u64)((unsigned __int128)(u64)a * (u64)b + (u64)a >> 60)": (
            lambda a, b: (a % 2**64) * (b % 2**64 + 1) >> 60
        ),
    }
    found = table(c_type, c_type, dtype, cases, a, b)
    for text, model in cases.items():
        expected = [model(x, y) % 2**bits for x, y in zip(a.tolist(), b.tolist(), strict=True)]
        assert [value % 2**bits for value in found[text].tolist()] == expected, text


def rounded(exact, dtype, mode):
    """Round a fraction by choosing among the neighbours of a close float."""
    near = dtype(float(exact))
    around = [np.nextafter(near, dtype(-np.inf)), near, np.nextafter(near, dtype(np.inf))]
    below = max(x for x in around if Fraction(float(x)) <= exact)
    above = min(x for x in around if Fraction(float(x)) >= exact)
    if mode == "rn":
        return min((below, above), key=lambda x: (abs(Fraction(float(x)) - exact), x.tobytes()[0] & 1))
    return below if mode == "rd" or (mode == "rz" and exact > 0) else above


@pytest.mark.parametrize(("c_type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_rounding_in_every_mode(c_type, dtype):
    rng = np.random.default_rng(1)
    a, b, c = (rng.normal(size=(3, 96)) * 2.0 ** rng.integers(-30, 30, (3, 96))).astype(dtype)
    c[:32] = -a[:32] * b[:32]  # leaves only the product's rounding error
    a[32:40], c[32:40] = np.finfo(dtype).tiny, np.finfo(dtype).smallest_subnormal
    letter, fma = c_type[0], "__fmaf" if dtype is np.float32 else "__fma"
    cases = {}
    for mode in ("rn", "rz", "rd", "ru"):
        cases[f"__{letter}add_{mode}(a, b)"] = mode, lambda a, b, c: a + b
        cases[f"__{letter}mul_{mode}(a, b)"] = mode, lambda a, b, c: a * b
        cases[f"{fma}_{mode}(a, b, c)"] = mode, lambda a, b, c: a * b + c
        cases[f"__ll2{c_type}_{mode}((i64)b * 1000000007 + 1)"] = (
            mode,
            lambda a, b, c: int(b) * 1000000007 + 1,
        )
    cases["a / b"] = "rn", lambda a, b, c: a / b
    found = table(c_type, c_type, dtype, cases, a, b, c)
    exact = [[Fraction(float(value)) for value in row] for row in zip(a, b, c, strict=True)]
    for text, (mode, model) in cases.items():
        assert found[text].tolist() == [rounded(model(*row), dtype, mode) for row in exact], text


@pytest.mark.parametrize(("c_type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_the_math_library(c_type, dtype):
    """NVIDIA's routines lean on exact bit tricks, directed rounding, calls and local memory."""
    a, b = np.random.default_rng(2).uniform(0.01, 9, (2, 128)).astype(dtype)
    cases = {
        **{
            f"{name}(a)": getattr(math, name) for name in ("exp", "log", "tan", "atan", "erf", "cbrt", "sinh")
        },
        "sin(a * 1099511627776)": lambda a: math.sin(a * 2**40),
        "tgamma(a)": math.gamma,
        "rsqrt(a)": lambda a: a**-0.5,
        "floor(-a) + rint(a) + copysign(ceil(a), -a)": lambda a: math.floor(-a) + round(a) - math.ceil(a),
    }
    pairs = {f"{name}(a, b)": getattr(math, name) for name in ("pow", "atan2", "hypot", "fmod", "remainder")}
    found = table(c_type, c_type, dtype, [*cases, *pairs], a, b)
    for text, model in (cases | pairs).items():
        expected = list(map(model, a.tolist(), *[b.tolist()] * (text in pairs)))
        np.testing.assert_allclose(found[text], expected, rtol=10 * np.finfo(dtype).eps, err_msg=text)


def test_special_floats():
    values = np.float32([np.nan, np.inf, -np.inf, -0.0, 2.5, -3.5, 3e9, -3e9])
    a, b = np.repeat(values, 8), np.tile(values, 8)
    cases = {
        "a < b": a < b,
        "!(a >= b)": ~(a >= b),
        "a != b": a != b,
        "isnan(a) + 2 * isinf(b)": np.isnan(a) + 2 * np.isinf(b),
        "fminf(a, b)": np.fmin(a, b),
        "fmaxf(a, b)": np.fmax(a, b),
        "__saturatef(a)": np.clip(np.nan_to_num(a), 0, 1),
        "__float2int_rz(a)": np.repeat([0, 2**31 - 1, -(2**31), 0, 2, -3, 2**31 - 1, -(2**31)], 8),
        "__float2uint_rn(a)": np.repeat([0, 2**32 - 1, 0, 0, 2, 0, 3e9, 0], 8),
    }
    for text, found in table("float", "double", np.float64, cases, a, b).items():
        np.testing.assert_array_equal(found, cases[text], text)


@pytest.mark.parametrize(
    ("header", "c_type", "dtype"),
    [("fp16", "__half2", np.float16), ("bf16", "__nv_bfloat162", ml_dtypes.bfloat16)],
)
def test_packed_halves(header, c_type, dtype):
    a, b = np.random.default_rng(3).normal(size=(2, 64, 2)).astype(dtype)
    x, y = a.astype(np.float64), b.astype(np.float64)
    pack = f"__floats2{c_type.removeprefix('__').removeprefix('nv_')}_rn"
    cases = {
        "__hadd2(a, b)": x + y,
        "__hmul2(a, __hneg2(b))": x * -y,
        "__hfma2(a, b, a)": x * y + x,
        "__hmax2(__habs2(a), b)": np.maximum(abs(x), y),
        f"{pack}(__high2float(a) * 3, __low2float(b))": np.stack([x[:, 1] * 3, y[:, 0]], axis=1),
    }
    before = f"#include <cuda_{header}.h>"
    for text, found in table(c_type, c_type, np.uint32, cases, a, b, before=before, architecture=90).items():
        np.testing.assert_array_equal(found.view(dtype).reshape(-1, 2), cases[text].astype(dtype), text)


def test_divergence_in_three_dimensions():
    out = np.zeros(2 * 3 * 5 * 3 * 2, np.int32)
    body = """
        int block = blockIdx.z * gridDim.x + blockIdx.x;
        int i = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + T;
        if (i % 7 == 0) return;
        int steps = 0;
        for (int n = i; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) if (++steps == 40) break;
        out[i] = steps;"""
    run("int *out", body, out, blocks=(2, 1, 3), threads=(5, 3, 2))

    def steps(n, taken=0):
        return taken if n == 1 or taken == 40 else steps(3 * n + 1 if n % 2 else n // 2, taken + 1)

    assert out.tolist() == [steps(i) if i % 7 else 0 for i in range(len(out))]


def test_a_jump_table():
    out = np.zeros(16, np.int32)
    arms = "".join(
        f"case {k}: atomic{('Add', 'Xor', 'Max')[k % 3]}(out + {k}, {k * k}); break;" for k in range(16)
    )
    source = f'extern "C" __global__ void k(int *out) {{ switch (threadIdx.x) {{ {arms} }} }}'
    ptx = toolkit.compile_cuda_c(source, 90, "--jump-table-density=0")
    run_ptx(ptx, [out], block=(20, 1, 1))
    assert "brx.idx" in ptx
    assert out.tolist() == [k * k for k in range(16)]


def test_address_spaces_and_barriers():
    data, counts = np.arange(3 * 64 * 4, dtype=np.float32).reshape(3, 64, 4), np.zeros((3, 64), np.int32)
    expected = data[:, ::-1].copy()
    expected[..., 0] += np.array([1, 10, 100])[np.arange(64) % 3]
    before = """__constant__ int scale[3] = {1, 10, 100};
        __device__ __noinline__ int fetch(const int *from, int i) { return from[i]; }"""
    body = """
        __shared__ float4 tile[64]; extern __shared__ int extra[]; int mine[8];
        for (int j = 0; j < 8; j++) mine[j] = j * T;
        tile[T] = data[I]; extra[T] = T + blockIdx.x;
        int odd = __syncthreads_count(T & 1);
        float4 v = tile[63 - T]; v.x += scale[T % 3]; data[I] = v;
        counts[I] = odd + fetch(T & 1 ? mine : extra, T % 8);"""
    run("float4 *data, int *counts", body, data, counts, blocks=3, threads=64, shared=256, before=before)
    block, t = np.indices(counts.shape)
    np.testing.assert_array_equal(data, expected)
    np.testing.assert_array_equal(counts, 32 + np.where(t & 1, t % 8 * t, t % 8 + block))


def test_warps():
    t = np.arange(64, dtype=np.uint32)
    lane = t % 32
    cases = {
        "__shfl_sync(~0, a, 35)": t - lane + 3,
        "__shfl_up_sync(~0, a, 2)": np.where(lane < 2, t, t - 2),
        "__shfl_down_sync(~0, a, 5)": np.where(lane > 26, t, t + 5),
        "__shfl_down_sync(~0, a, 1, 8)": np.where(lane % 8 == 7, t, t + 1),
        "__shfl_xor_sync(~0, a, 9)": t ^ 9,
        "__ballot_sync(~0, a % 4 == 1)": 0x22222222,
        "__all_sync(~0, a < 40) + 2 * __any_sync(~0, a == 40)": np.where(t < 32, 1, 2),
        "__match_any_sync(~0, a / 4)": 15 << lane // 4 * 4,
        "a & 1 ? __ballot_sync(0xaaaaaaaa, a % 32 < 8) : 0": t % 2 * 0xAA,
        "__activemask()": 2**32 - 1,
    }
    for text, found in table("u32", "u32", np.uint32, cases, t, t.copy()).items():
        np.testing.assert_array_equal(found, cases[text], text)


def test_lanes_meet_at_different_instructions_and_on_different_trips():
    out, t = np.zeros((3, 32), np.int32), np.arange(32)
    body = """
        if (T & 1) { out[T] = __shfl_xor_sync(~0, T, 1); out[32 + T] = __ballot_sync(~0, T < 8); }
        else {
            out[T] = 2 * __shfl_xor_sync(~0, -T, 1); __threadfence(); out[32 + T] = __ballot_sync(~0, T > 3);
        }
        for (int trip = 0; trip < 2; trip++)
            out[64 + T] += __popc(__ballot_sync(trip == T / 16 ? ~0 : 0xffff << (T & 16), 1));"""
    run("int *out", body, out, threads=32)
    assert out[0].tolist() == np.where(t & 1, 1 - t, 2 * t + 2).tolist()
    assert out[1].tolist() == [0x555555FA] * 32
    assert out[2].tolist() == [32 + 16] * 32


def test_atomics_and_a_spin_lock():
    cells, tickets, total = np.zeros(7, np.int32), np.zeros(150, np.int32), np.zeros(1)
    body = """
        tickets[I] = atomicAdd(cells, 1); atomicMin(cells + 1, 5 - (int)I); atomicXor(cells + 2, I);
        atomicInc((u32 *)cells + 3, 6); atomicDec((u32 *)cells + 4, 6); atomicAdd(total, 0.5 * I);
        while (atomicCAS(cells + 5, 0, 1)) {}
        __threadfence(); ((volatile int *)cells)[6] += 2; __threadfence();
        atomicExch(cells + 5, 0);"""
    run("int *cells, int *tickets, double *total", body, cells, tickets, total, blocks=3, threads=50)
    assert sorted(tickets) == list(range(150))
    assert cells.tolist() == [150, -144, np.bitwise_xor.reduce(range(150)), 150 % 7, -150 % 7, 0, 300]
    assert total[0] == sum(range(150)) / 2


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("a[T + 7] = 1;", Fault, "ILLEGAL_ADDRESS"),
        ("*(int2 *)(a + 1) = make_int2(T, 2);", Fault, "MISALIGNED_ADDRESS"),
        ("__shared__ int s[4]; s[T] = T; __syncthreads(); a[T] = s[a[0] + 4];", Fault, "outside shared"),
        ("__trap();", Fault, "LAUNCH_FAILED"),
        ("a[T] = __ldg(a + 1) + 1;", BrokenRule, "ld.global.nc"),
        ("a[T] = __ballot_sync(1, T);", BrokenRule, "own mask"),
        ("if (T) __syncwarp(3); else __syncthreads();", BrokenRule, "deadlock"),
        ("__syncwarp(T ? 3 : 7);", BrokenRule, "deadlock"),
        ("a[T] = T ? __shfl_sync(3, T, 0) : __shfl_up_sync(3, T, 1);", BrokenRule, "deadlock"),
        ("if (a[0]) a[T] = clock();", UnknownPtx, "clock"),
        ("a[T] = __sad(a[0], a[1], 2);", UnknownPtx, "sad"),
        ("a[T] = clock();", UnknownPtx, r"clock"),
    ],
)
def test_what_is_wrong_or_unknown_fails(body, error, message):
    with pytest.raises(error, match=message):
        run("int *a", body, np.zeros(8, np.int32), threads=2)
