"""What the code for Arm is made of. No emulator shows its speed, or the order in which cores see memory."""

import re

import numpy as np
import pytest
from compiling import compiled_for

from lanewise import cuda
from lanewise._backends.cpu.target import Target
from lanewise._ir import nodes as ir
from lanewise._limits import LIMITS

APPLE = Target("arm64-apple-darwin23.0.0", "apple-m1")
NEOVERSE = Target("aarch64-unknown-linux-gnu", "neoverse-n1")
SQUARES = np.arange(16, dtype=np.float32) ** 2


def instructions(compiled):
    """Return the name of each instruction, with its operands if it is a barrier."""
    return re.findall(r"^\t(dmb\t\w+|[a-z]\w*)", compiled.assembly, re.MULTILINE)


def flags_and_data():
    return np.zeros(512, np.int16), np.zeros(512, np.float32)  # only a flag is loaded by `ldrh`


@cuda.jit(device=True)
def plainly(flags, k):
    return flags[k]


@cuda.jit(device=True)
def past_the_cache(flags, k):
    return cuda.ldcv(flags, k)


@pytest.mark.parametrize("read", [plainly, past_the_cache])
def test_data_is_read_after_the_flag_that_was_awaited(read):
    def kernel(flags, data):
        while True:
            if read(flags, 0):
                data[1] = data[0]
                break

    code = instructions(compiled_for(NEOVERSE, kernel, *flags_and_data(), block=1))
    following = [code[at + 1 : at + 3] for at, name in enumerate(code) if name in ("ldrh", "ldrsh")]
    assert following and all("dmb\tishld" in each for each in following)


def test_a_flag_may_be_read_by_a_function_that_is_not_inlined(monkeypatch):
    monkeypatch.setattr(LIMITS, "subroutine_statements", 1)
    monkeypatch.setattr(LIMITS, "inlined_statements", 1)

    @cuda.jit(device=True)
    def any_set(a, k):
        return a[k] | a[k + 1] | a[k + 2] | a[k + 3] | a[k + 4] | a[k + 5] | a[k + 6] | a[k + 7] | a[k + 8]

    def kernel(flags, data):
        while not any_set(flags, data.size // 2) and not any_set(flags, flags.size // 4):
            pass
        data[1] = data[0]

    compiled = compiled_for(NEOVERSE, kernel, *flags_and_data(), block=1)
    assert compiled.plan.callees and "dmb\tishld" in instructions(compiled)


def test_a_hint_about_caches_costs_no_barrier():
    def kernel(flags, data):
        data[cuda.grid(1)] = cuda.ldcg(flags, cuda.grid(1))

    assert "dmb" not in compiled_for(APPLE, kernel, *flags_and_data()).assembly


def test_a_lock_orders_what_it_guards():
    def kernel(lock, data):
        while cuda.atomic.cas(lock, 0, 0, 1):
            pass
        data[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    code = instructions(compiled_for(APPLE, kernel, np.zeros(1, np.int32), np.zeros(1), block=1))
    assert {name for name in code if name.startswith(("cas", "swp", "dmb"))} == {"casal", "dmb\tish"}


@pytest.mark.parametrize("cooperates", [False, True])
def test_a_fence_for_the_block_is_a_barrier_if_cores_may_share_a_block(cooperates):
    def kernel(flags, data):
        data[cuda.grid(1)] = 1
        cuda.threadfence_block()
        flags[cuda.grid(1)] = 1
        if cooperates:
            cuda.syncthreads()

    assert ("dmb\tish" in instructions(compiled_for(APPLE, kernel, *flags_and_data()))) != cooperates


@pytest.mark.parametrize("fences", [False, True])
def test_a_store_that_may_free_a_lock_is_made_once(fences):
    """Runs of lanes are stored in pieces that overlap. A second store could free a lock again."""

    def kernel(locks, data):
        if data[cuda.grid(1)] > 0:
            if fences:
                cuda.threadfence()
            locks[cuda.grid(1)] = 0

    routines = compiled_for(NEOVERSE, kernel, *flags_and_data()).lowered(ir.Subroutine)
    assert any(each.name == "store runs" for each in routines) != fences
    locks, data = np.ones(100, np.int8), np.float32(np.arange(100) % 7 < 3)
    cuda.jit(kernel)[1, 100](locks, data)
    assert (locks == 1 - data).all()


@pytest.mark.parametrize(
    ("expression", "shape", "source", "result", "wanted", "unwanted"),
    [
        ("a[i]", (), "float64", "int32", "sqxtn", "fcmgt"),
        ("a[i] * a[i]", (), "float16", "float16", "fcvtl", "fcmgt"),
        ("a[i] if a[i] > 1 else a[i] * a[i]", (), "float32", "float32", "bif bit bsl", "cmlt umaxv"),
        ("cuda.const.array_like(SQUARES)[a[i] & 15]", (), "int32", "float32", "tbl", "bif bit bsl"),
        ("a[i, 1]", (4,), "uint8", "uint8", "ld4", "ld1"),
        ("0.3 * a[i, 0] + 0.6 * a[i, 1] + 0.1 * a[i, 2]", (3,), "uint8", "uint8", "ld3", "ld1"),
        (
            "np.float32(a[i, 0] + a[i, 1]) * np.float32(a[i, 2] + a[i, 3])",
            (4,),
            "uint8",
            "float32",
            "ushr",
            "tbl",
        ),
    ],
)
def test_neon_does_in_one_instruction_what_it_can(expression, shape, source, result, wanted, unwanted):
    names = dict(globals())
    exec(f"def kernel(a, out):\n i = cuda.grid(1)\n if i < len(out): out[i] = {expression}", names)
    compiled = compiled_for(NEOVERSE, names["kernel"], np.zeros((512, *shape), source), np.zeros(512, result))
    interior = compiled.assembly.partition("lanewise_kernel:")[2].split()
    assert set(wanted.split()) & set(interior) and not set(unwanted.split()) & set(interior)
