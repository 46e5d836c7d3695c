"""What the generated code is made of, on processors that this machine need not be."""

import math
import re

import numpy as np
import pytest
from compiling import compiled_for

from lanewise import cuda, float32
from lanewise._backends.cpu.abi import loader
from lanewise._backends.cpu.abi.pool import pool_text
from lanewise._backends.cpu.target import Target, target_named
from lanewise._runtime.devices.cpu.machine_code import optimised
from lanewise._runtime.launch import shortcuts

REGISTERS = {"x86-64": "xmm", "haswell": "ymm", "skylake-avx512": "zmm"}


def add(a, b, c):
    i = cuda.grid(1)
    if i < len(a):
        a[i] = b[i] + c[i]


def escape(points, counts):
    i = cuda.grid(1)
    if i < len(points):
        z, count = float32(0), 0
        while count < 1000 and z < float32(4):
            z = z * z + points[i]
            count += 1
        counts[i] = count


def advance(position, velocity):
    i = cuda.grid(1)
    if i < len(position):
        position[i] += velocity[i] * 0.5


def down_the_columns(a, b):
    x, y = cuda.grid(2)
    if x < a.shape[0] and y < a.shape[1]:
        a[x, y] = b[x, y] + b[x, min(y + 1, b.shape[1] - 1)]


def assembly(function, target, *arguments, block=128):
    return compiled_for(target, function, *arguments, block=block).assembly


def floats(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize("cpu", REGISTERS)
def test_an_elementwise_sum_adds_whole_registers(cpu):
    code = assembly(add, target_named(cpu), floats(500), floats(500), floats(500))
    assert re.search(rf"addps\s.*%{REGISTERS[cpu]}", code)
    assert not re.search(r"addss|gather|scatter", code)


@pytest.mark.parametrize("cpu", REGISTERS)
def test_a_divergent_loop_runs_on_whole_registers(cpu):
    code = assembly(escape, target_named(cpu), floats(500), np.zeros(500, np.int32))
    assert re.search(rf"(mul|fmadd\d+)ps\s.*%{REGISTERS[cpu]}", code)
    assert re.search(rf"cmp\w*ps\s.*%{REGISTERS[cpu]}", code)
    assert not re.search(r"(mul|fmadd\d+|comi)ss", code)


@pytest.mark.parametrize("kind", [cuda.float32x2, cuda.float32x3, cuda.float32x4])
def test_arrays_of_vectors_take_wide_accesses(kind):
    arrays = np.zeros(500, kind.dtype), np.zeros(500, kind.dtype)
    code = assembly(advance, target_named("haswell"), *arrays)
    assert re.search(r"vmovups\s+%ymm\d+, -?\d*\(%r(?!sp|bp\))", code)
    assert "gather" not in code


def test_lanes_follow_the_axis_that_is_adjacent_in_memory():
    code = assembly(
        down_the_columns,
        target_named("skylake-avx512"),
        floats(64, 64),
        floats(64, 64),
        block=(16, 16),
    )
    assert "scatter" not in code


def test_arm_code_uses_neon():
    arm = Target("aarch64-unknown-linux-gnu", "generic", "+neon")
    assert re.search(r"fadd\s+v\d+\.4s", assembly(add, arm, floats(9), floats(9), floats(9)))
    assert re.search(r"(fmul|fmla)\s+v\d+\.4s", assembly(escape, arm, floats(9), floats(9)))


def everything(a, halves, counts):
    tile = cuda.shared.array(64, float32)
    own = cuda.local.array(2000, float32)
    t = cuda.threadIdx.x
    own[counts[t]] = tile[t] = math.sin(a[t]) + math.floor(a[t]) % a[0] + math.lgamma(a[t]) + halves[t]
    cuda.syncthreads()
    halves[t] = max(own[t], tile[63 - t]) ** 0.3
    cuda.atomic.add(counts, t // counts[0], cuda.shfl_down_sync(-1, t, 1))


@pytest.mark.parametrize(
    "target",
    [
        Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
        Target("arm64-apple-macosx14.0.0", "apple-m1", "+neon"),
        Target("x86_64-unknown-linux-gnu", "x86-64"),
        Target("x86_64-pc-windows-msvc-elf", "x86-64"),
    ],
    ids=lambda target: target.triple,
)
def test_other_systems_need_only_known_symbols(target):
    code = assembly(everything, target, floats(64), np.zeros(64, np.float16), np.ones(64, np.int32))
    for text, is_hot in ((pool_text(target), False), (shortcuts.native_text(), True)):
        module, machine = optimised(text, target, is_hot=is_hot)
        code += machine.emit_assembly(module)
    called = set(re.findall(r"^\s+(?:callq?\s+\*?|bl\s+|movabsq\s+\$)([A-Za-z_]\w*)", code, re.MULTILINE))
    defined = set(re.findall(r"^(\w+):", code, re.MULTILINE))
    needed = {name.removeprefix("_" * ("apple" in target.triple)) for name in called - defined}
    known = (
        loader.C_SYMBOLS
        | loader.PYTHON_SYMBOLS
        | (loader.WINDOWS_SYMBOLS if "windows" in target.triple else set())
    )
    assert {"lgammaf", "PyErr_CheckSignals"} <= needed <= known
