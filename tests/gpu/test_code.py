"""What the PTX looks like. Each test asserts the one fact that matters, since the rest shifts with LLVM."""

import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from gpu import toolkit
from gpu.ptx.machine import Module
from gpu.ptx.memory import Fault, GlobalMemory

from lanewise import cuda, float32, float64, int32, types
from lanewise.cuda import float32x3, float32x4
from lanewise.errors import TypingError, UnsupportedError

toolkit.require()
pytestmark = pytest.mark.filterwarnings("error")


def ptx_of(kernel, *argument_types, cc=(7, 5), **options):
    ptx, _ = cuda.compile_ptx(kernel, argument_types, cc=cc, **options)
    toolkit.assemble(ptx, 10 * cc[0] + cc[1])
    return ptx


def accesses(ptx):
    """Return the width in bits of each access to global memory."""
    found = re.findall(r"\b(?:ld|st)\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", ptx)
    return [int(count or 1) * int(bits) for count, bits in found]


def latest_ptx(kernel):
    (ptx,) = kernel.inspect_asm().values()
    return ptx


def scale_and_add(a, b):
    i = cuda.grid(1)
    a[i] += b[i] * b[i] + b[i]


@pytest.mark.parametrize(
    ("element", "widths"),
    [(float32x4, [128] * 3), (cuda.float16x8, [128] * 3), (cuda.uint8x4, [32] * 3), (float32x3, [32] * 9)],
)
def test_a_signature_alone_promises_the_alignment_of_cuda_c(element, widths):
    vectors = types.Array(element, 1, "C")
    assert accesses(ptx_of(scale_and_add, vectors, vectors)) == widths
    assert accesses(cuda.jit(scale_and_add).inspect_asm((vectors, vectors), cc=(9, 0))) == widths


@pytest.mark.parametrize(("start", "widths"), [(0, [128] * 3), (1, [32] * 12), (2, [64] * 6)])
def test_the_columns_of_an_unchanged_kernel_merge_when_aligned(gpu, start, widths):
    @cuda.jit
    def advance(p, v):
        i = cuda.grid(1)
        p[i, 0] += v[i, 0]
        p[i, 1] += v[i, 1]
        p[i, 2] += v[i, 2]
        p[i, 3] += v[i, 3]

    data = np.arange(44, dtype=np.float32)
    p, v = (cuda.to_device(data)[start : start + 40].reshape(10, 4) for _ in range(2))
    advance[1, 10](p, v)
    assert accesses(latest_ptx(advance)) == widths
    np.testing.assert_array_equal(p.copy_to_host().ravel(), 2 * data[start : start + 40])


@pytest.mark.parametrize(
    ("element", "cc", "suffix"),
    [(cuda.float16x2, (7, 5), "f16"), (cuda.float16x8, (12, 0), "f16"), (cuda.bfloat16x2, (9, 0), "bf16")],
)
def test_halves_use_the_packed_instructions(element, cc, suffix):
    def accumulate(a, b, n):
        total = a[0]
        for i in range(n):
            total = total * b[i] - b[i + 1]
        a[1] = total

    vectors = types.Array(element, 1, "C")
    for ptx in (
        ptx_of(scale_and_add, vectors, vectors, cc=cc),
        ptx_of(accumulate, vectors, vectors, int32, cc=cc),
    ):
        assert set(re.findall(r"\b(?:add|sub|mul|fma)[\w.]*\.(b?f\d+(?:x2)?)\s", ptx)) == {f"{suffix}x2"}


def test_vectors_and_small_local_arrays_stay_in_registers():
    def kernel(a, k):
        window = cuda.local.array(8, float32x4)
        for i in range(8):
            window[i] = a[i] * a[i].wzyx
        for i in range(7):
            window[i + 1] += window[i]
        a[0].x = window[7][k]

    assert ".local" not in ptx_of(kernel, types.Array(float32x4, 1, "C"), int32)


def test_options_reach_the_ptx():
    def kernel(a):
        a[0] = a[1] * a[2] + math.sqrt(a[3]) / math.exp(a[4]) + math.tanh(a[5]) * a[6]

    def plain(a):
        a[0] = a[1] * a[2] + a[3]

    assert "fma.rn.f32" in ptx_of(plain, float32[::1])
    unfused = ptx_of(cuda.jit(fma=False, max_registers=32)(plain), float32[::1])
    # Only the instructions that name their rounding are safe from fusion in ptxas.
    assert re.findall(r"\b(?:add|mul|fma)[\w.]*\.f32", unfused) == ["mul.rn.f32", "add.rn.f32"]
    assert ".maxnreg 32" in unfused
    assert "div.rn.f32" in ptx_of(kernel, float32[::1])
    fast = ptx_of(kernel, float32[::1], fastmath=True)
    assert all(f"{name}.approx" in fast for name in ("div", "sqrt", "ex2", "tanh"))
    assert "tanh.approx" not in cuda.compile_ptx(kernel, (float32[::1],), fastmath=True, cc=(7, 0))[0]


def test_lineinfo_names_the_python_lines():
    def helper(x):
        return math.sin(x) * x

    def kernel(a):
        a[0] = helper(a[1])

    ptx = ptx_of(kernel, float64[::1], lineinfo=True)
    lines = {int(line) for line in re.findall(r"\.loc\s+\d+ (\d+)", ptx)}
    assert {helper.__code__.co_firstlineno + 1, kernel.__code__.co_firstlineno + 1} <= lines
    assert "test_code.py" in ptx
    assert ".loc" not in ptx_of(kernel, float64[::1]).replace(".local", "")


@pytest.mark.parametrize("name", ["WARP_SZ", "_", "größe", "__nv_sinf", "lanewise_link"])
def test_any_name_and_path_make_valid_ptx(tmp_path, name):
    path = tmp_path / "it's {ü} 100%; $0.py"
    path.write_text(f"import math\ndef {name}(a):\n    a[0] = math.sin(a[1])\n", encoding="utf-8")
    namespace = {}
    exec(compile(path.read_text(encoding="utf-8"), str(path), "exec"), namespace)
    assert ".entry" in ptx_of(namespace[name], float32[::1], debug=True)


def test_cuda_c_can_call_a_compiled_function():
    def blend(x, n):
        return x * float32(n) + math.floor(x)

    ptx, result = cuda.compile(blend, (float32, int32), cc=(7, 5), abi_info={"abi_name": "mix"})
    caller = toolkit.compile_cuda_c(
        'extern "C" __device__ float mix(float, int);'
        'extern "C" __global__ void k(float *a) { a[threadIdx.x] = mix(threadIdx.x + 0.5f, 3); }',
        75,
        "-rdc=true",
    )
    memory = GlobalMemory()
    out = memory.allocate(12)
    Module(ptx + caller, memory).launch("k", (1, 1, 1), (3, 1, 1), 0, [out.start.to_bytes(8, "little")])
    assert (result, out.data.view(np.float32).tolist()) == (float32, [1.5, 5.5, 9.5])


@pytest.mark.parametrize("abi", ["c", "numba"])
@pytest.mark.parametrize(
    ("function", "signature", "result"),
    [
        (lambda a, b: a < b, (int32, int32), "bool"),
        (lambda a: a[0] + 1, "float32(int8[:])", "float32"),
        (lambda v: (v.zyx, 1), (float32x3,), "tuple(float32x3, int64)"),
        (lambda a: cuda.atomic.add(a, 0, 1), "void(int32[:])", "none"),
    ],
)
def test_device_functions_compile(function, signature, result, abi):
    ptx, found = cuda.compile_ptx(function, signature, device=True, abi=abi, cc=(7, 5))
    toolkit.assemble(ptx, 75)
    assert ".visible .func" in ptx
    assert str(found) == result


def test_a_check_traps_when_another_library_launches_the_ptx():
    def kernel():
        raise ValueError("no")

    with pytest.raises(Fault, match="trap"):
        Module(ptx_of(kernel), GlobalMemory()).launch("kernel_kernel", (1, 1, 1), (1, 1, 1), 0, [])


@pytest.mark.parametrize(("cc", "target"), [((7, 0), 70), ((8, 8), 87), ((11, 0), 100), ((15, 3), 120)])
def test_a_gpu_gets_the_newest_target_that_it_runs(cc, target):
    assert f".target sm_{target}\n" in cuda.compile_ptx(scale_and_add, (float32[:], float32[:]), cc=cc)[0]


def test_the_example_in_the_manual(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "gpu.md").read_text(encoding="utf-8")
    example = re.findall(r"```python\n(.*?)```", manual, re.S)[0]
    (tmp_path / "example.py").write_text(example)
    assert ".target sm_90" in runpy.run_path(str(tmp_path / "example.py"))["ptx"]


def test_what_cannot_be_compiled_is_refused():
    def huge(a):
        scratch = cuda.local.array(2**20, float32)
        a[0] = scratch[int(a[1])]

    signature = float32[:], float32[:]
    with pytest.raises(ValueError, match=r"7\.0 or later, not 6\.1"):
        cuda.compile_ptx(scale_and_add, signature, cc=(6, 1))
    with pytest.raises(UnsupportedError, match="LTO"):
        cuda.compile(scale_and_add, signature, output="ltoir")
    with pytest.raises(ValueError, match="C identifier"):
        cuda.compile(scale_and_add, signature, abi_info={"abi_name": "a b"})
    with pytest.raises(TypingError, match="local arrays take 4194304 bytes"):
        cuda.compile_ptx(huge, signature[:1])


def test_a_sleeping_wait_reads_its_flag_on_every_trip():
    def wait(flag, out):
        while flag[0] == 0:
            cuda.nanosleep(100)
        out[0] = 1

    ptx = ptx_of(wait, int32[::1], int32[::1])
    assert re.search(r"(\$\w+):[^$]*nanosleep[^$]*ld\.volatile\.global[^$]*\1;", ptx)
    assert "ld.global" not in ptx


@pytest.mark.parametrize("load", [cuda.ldca, cuda.ldcg, cuda.ldcs, cuda.ldlu, cuda.ldcv])
def test_a_wait_on_shared_memory_reads_again_whatever_its_cache_operator(load):
    def wait(a):
        flag = cuda.shared.array(1, types.int32)
        if cuda.threadIdx.x == 0:
            flag[0] = 1
        while load(flag, 0) == 0:
            pass
        a[0] = 1

    assert "ld.volatile.shared" in ptx_of(wait, float32[::1])


@pytest.mark.parametrize("load", [cuda.ldca, cuda.ldcs, cuda.ldlu])
def test_a_wait_never_reads_its_flag_from_the_first_cache(load):
    def wait(flag):
        while load(flag, 0) == 0:
            pass

    assert "ld.volatile.global" in ptx_of(wait, types.int32[::1])


@pytest.mark.parametrize("type", [types.boolean, types.int8, types.float16, float32, float64, float32x3])
def test_cache_operators_reach_the_ptx(type):
    def relay(a, b):
        cuda.stcg(b, 0, cuda.ldca(a, 0))
        cuda.stcs(b, 1, cuda.ldcg(a, 0))
        cuda.stwb(b, 2, cuda.ldcs(a, 1))
        cuda.stwt(b, 3, cuda.ldlu(a, 2))
        b[4] = cuda.ldcv(a, 3)

    found = set(re.findall(r"\b(ld|st)\.global\.([clw][a-z])\.", ptx_of(relay, type[::1], type[::1])))
    assert sorted(map("".join, found)) == [
        "ldca",
        "ldcg",
        "ldcs",
        "ldcv",
        "ldlu",
        "stcg",
        "stcs",
        "stwb",
        "stwt",
    ]


@pytest.mark.parametrize("device", [False, True])
def test_ptx_cannot_capture_a_device_array(device):
    table = cuda.to_device(np.zeros(3))

    @cuda.jit
    def fill(i):
        table[i] = 1

    with pytest.raises(NotImplementedError, match="pass the array as an argument"):
        cuda.compile_ptx(fill, "(int64,)", device=device)
