import collections
import enum
import io
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise
from lanewise import cuda, float32, int32, void
from lanewise._frontend.kernel import translate
from lanewise._ir import walk
from lanewise._options import Options
from lanewise.errors import DeviceError, TypingError, UnsupportedError


@cuda.jit
def add(a, amount):
    i = cuda.grid(1)
    if i < len(a):
        a[i] += amount


@cuda.jit
def copy(target, source):
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = source[i, j]


@pytest.mark.parametrize(
    ("configuration", "error", "words"),
    [
        (1, ValueError, "blocks, threads"),
        ((1, 1, 0, 0, 0), ValueError, "blocks, threads"),
        ((0, 1), ValueError, "skip the launch"),
        ((1, -1), ValueError, "1 or more threads"),
        ((1.0, 4), TypeError, "round up"),
        (((1.0, 1), (4, 1)), TypeError, "integer"),
        (((1, 1, 1, 1), 1), ValueError, "1, 2 or 3 dimensions"),
        ((1, 1025), ValueError, "1024"),
        ((1, (32, 33)), ValueError, "1056"),
        ((1, (1, 1, 65)), ValueError, "64 threads along z"),
        (((1, 65536), 1), ValueError, "65535 blocks along y"),
        ((2**31, 1), ValueError, "2147483647"),
        ((1, 1, 64), TypeError, "stream"),
        ((1, 1, 0, -1), ValueError, "negative"),
        ((1, 1, 0, 0.5), TypeError, "integer"),
        ((1, 1, 0, 2**20), ValueError, "dynamic shared memory"),
    ],
)
def test_a_bad_configuration_is_refused(configuration, error, words):
    a = np.zeros(4)
    add[1, 4], add[(1, 1), (4, 1)]  # equal to the ones with floats, as keys of a cache
    with pytest.raises(error, match=words):
        add[configuration](a, 1)
    assert not a.any()


def test_the_ways_to_configure_and_to_pass_arguments():
    a = np.zeros(6)
    add[np.int32(2), [3]](a, 1)
    add[np.array([3]), (2, 1, 1), None](a, amount=1)
    add[1, 6, cuda.stream(), 16](amount=1, a=a)
    add.forall(6)(a, 1)
    add.forall(6, 4)(a, 1)
    add.forall(0)(a, 1)
    assert_array_equal(a, 5)
    with pytest.raises(ValueError, match="launch configuration"):
        add(a, 1)
    for arguments in ((a,), (a, 1, 2)):
        with pytest.raises(TypeError, match=r"add\(a, amount\)"):
            add[1, 1](*arguments)


def test_a_configuration_that_can_change_is_read_at_each_launch():
    class Count:
        """Like a tensor with no axes, this is hashed by its identity."""

        value = 1

        def __index__(self):
            return self.value

        def __add__(self, other):
            return self.value + other

    a, blocks = np.zeros(2), Count()
    add[blocks, 1](a, 1)
    blocks.value = 2
    add[blocks, 1](a, 1)
    assert a.tolist() == [2, 1]


def test_pythons_complex_and_numpys_are_told_apart():
    @cuda.jit(weak_literals=True)
    def scale(out, x, factor):
        out[0] = x * factor

    for factor in (0.1j, np.complex128(0.1j)):
        scale[1, 1](out := np.zeros(1, complex), np.float32(1), factor)
        assert out[0] == complex(np.float32(1) * factor)


def test_every_kind_of_argument_arrives(either_memory):
    Pair = collections.namedtuple("Pair", "array number")
    Colour = enum.Enum("Colour", "RED GREEN")

    @cuda.jit
    def kernel(out, flag, huge, half, brain, z, pair, record, vector, stored, nothing, word, colour, last=12):
        out[0], out[1], out[2], out[3] = flag, huge >> 60, half, brain
        out[4], out[5], out[6], out[7] = z.imag, pair.array[1], pair.number[0], record.b
        out[8], out[9], out[10] = vector.z, stored.y, nothing is None and word == "on"
        out[11], out[12] = colour == Colour.GREEN, last
        record.a = 7
        pair.array[0] = 8

    out, inner = np.zeros(13), np.array([0, 5])
    records = np.array([(0, 0), (0, 7)], np.dtype([("a", "i2"), ("b", "f8")], align=True))
    stored = cuda.as_vectors(np.array([[0, 9]], np.int16))[0]
    numbers = True, 2**63, np.float16(2), ml_dtypes.bfloat16(3), np.complex64(4j)
    others = records[1], cuda.float32x3(0, 0, 8), stored, None, "on", Colour.GREEN
    kernel[1, 1](out, *numbers, Pair(inner, (np.int8(6),)), *others)
    assert out.tolist() == [1, 8, 2, 3, 4, 5, 6, 7, 8, 9, 1, 1, 12]
    assert records["a"].tolist() == [0, 7]
    assert inner.tolist() == [8, 5]


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ([1.0], "np.array"),
        (np.ma.zeros(1), "filled"),
        (np.zeros(1, object), "astype"),
        (np.zeros(1, np.dtype("f4").newbyteorder()), "byte-swapped"),
        (np.zeros(1, "V3"), "dtype"),
        (np.broadcast_to(0.0, 1), "read-only"),
        (2**64, "65 bits"),
        ((1, {}), "dict"),
        (object(), "argument `a`"),
    ],
)
def test_an_unusable_argument_is_explained(argument, words):
    with pytest.raises(TypingError, match=words):
        add[1, 1](argument, 1)


def test_any_strides_give_the_same_answer(either_memory):
    base = np.arange(96.0).reshape(8, 12)
    sources = [base[:4, :3], base[::-2, ::4], base.T[:4, :3], np.broadcast_to(base[0, :3], (4, 3))]
    for source in (*sources, np.asfortranarray(base[:4, :3]), base[:4, :3].view(np.recarray)):
        memory = np.full((8, 6), -1.0)
        copy[1, 1](memory[::2, ::-2], source)
        assert_array_equal(memory[::2, ::-2], source)
        assert (memory == -1).sum() == 36
    copy[1, 1](np.zeros((0, 3)), np.zeros((0, 3)))


def test_arguments_that_overlap_are_one_memory(either_memory):
    @cuda.jit
    def kernel(target, source):
        for i in range(len(target)):
            target[i] = source[i] + 1

    for start, expected in ((4, [0, 0, 0, 0, 1, 1, 1, 1]), (1, [0, 1, 2, 3, 4, 0, 0, 0])) * 2:
        a = np.zeros(8, np.int32)
        kernel[1, 1](a[start : start + 4], a[:4])
        assert a.tolist() == expected


def test_only_written_host_arrays_are_copied_back(separate):
    target, source = np.zeros((2, 3), np.float32), np.ones((2000, 3))[::1000]
    copy[1, 1](target, source)
    assert_array_equal(target, 1)
    assert (sorted(separate.uploads), separate.downloads) == ([24, 48], [24])


def test_variants_are_few_and_only_made_for_a_gain(separate):
    @cuda.jit
    def by_thread(a):
        i, j = cuda.grid(2)
        if j < a.shape[1]:
            a[i, j] = j

    for columns in (4, 8, 12, 16):
        by_thread[1, (2, 16)](a := np.zeros((2, columns), np.float32))
        assert_array_equal(a, [range(columns)] * 2)
    assert len(separate.variants) == 1

    by_row = cuda.jit(copy.py_func)
    for columns in range(1, 13):
        by_row[1, 1](a := np.zeros((2, columns)), np.ones((2, columns)))
        assert_array_equal(a, 1)
    assert (2, 3) in separate.variants[3].constants  # the target's last extent
    assert len(separate.variants) == 1 + 6 + 1


@pytest.mark.parametrize(("column", "variants"), [(lambda: 1, 2), (lambda: cuda.grid(1), 1)])
def test_a_last_extent_counts_inside_a_large_function(separate, column, variants):
    @cuda.jit(device=True)
    def large(a, i, j):
        for k in (1, 2, 3, 4, 5, 6, 7, 8):
            a[i, j] = (a[i, j] * 0 + k) // 3 + k % 2

    @cuda.jit
    def kernel(a):
        large(a, 0, column())
        large(a, 1, column())

    for columns in (4, 8):
        kernel[1, 1](a := np.zeros((2, columns), np.float32))
        assert a.sum() == 4
    assert len(separate.variants) == variants
    assert walk.subroutines(translate(kernel, kernel.signatures[0], Options()).body)


def test_atomics_on_a_misaligned_array_are_refused(cpu):
    @cuda.jit
    def count(a):
        cuda.atomic.add(a, 0, 1)

    misaligned = np.zeros(17, np.uint8)[1:].view(np.int32)
    with pytest.raises(ValueError, match="misaligned"):
        count[1, 8](misaligned)
    add[1, 4](misaligned, 3)
    assert_array_equal(misaligned, 3)


def bump(cells):
    cuda.atomic.add(cells, 0, 1)


@pytest.mark.parametrize(("narrow", "wide"), [(np.uint8, np.int32), (np.int32, np.int64)])
@pytest.mark.parametrize("skipped", [0, 1])
def test_atomics_on_a_view_that_the_kernel_makes_must_be_aligned(cpu, narrow, wide, skipped):
    @cuda.jit
    def count(a, start):
        bump(a[start : start + 4].view(wide))

    memory, step = np.zeros(8, wide), wide().itemsize // narrow().itemsize
    memory[1] = before = np.iinfo(narrow).max - 9
    a = memory.view(narrow)[skipped:]
    count[1, 100](a, step - skipped)
    assert_array_equal(memory, [0, before + 100, 0, 0, 0, 0, 0, 0])
    with pytest.raises(
        ValueError, match=f"misaligned for an atomic: its address is {a.itemsize} past"
    ) as raised:
        count[1, 100](a, step - skipped + 1)
    assert "cuda.atomic.add(cells, 0, 1)" in str(raised.value)
    assert memory.sum() == before + 100


def test_atomics_on_a_misaligned_view_of_shared_memory_are_refused(cpu):
    @cuda.jit
    def count(out, start):
        cells = cuda.shared.array(14, np.uint8)[start : start + 4].view(np.int32)
        cells[0] = 200
        cuda.syncthreads()
        bump(cells)
        cuda.syncthreads()
        out[0] = cells[0]

    count[1, 100](out := np.zeros(1), 4)
    assert out[0] == 300
    with pytest.raises(ValueError, match="misaligned"):
        count[1, 100](out, 3)


@pytest.mark.parametrize(
    "signature",
    ["void(f4[:], int32)", "(float32[::1], types.intc)", (float32[:], int32), void(float32[::1], int32)],
)
def test_a_signature_converts_scalars_and_refuses_other_arrays(signature):
    kernel = cuda.jit(signature)(add.py_func)
    assert len(kernel.signatures) == 1
    for wrong in ((np.zeros(2), 1), (np.zeros((1, 1), np.float32), 1), (np.zeros(2, np.float32), 1.5)):
        with pytest.raises(TypingError, match="declared for"):
            kernel[1, 2](*wrong)
    kernel[1, 2](a := np.zeros(2, np.float32), 2**32 + 5)
    assert_array_equal(a, 5)


def test_the_nearest_of_several_signatures_is_chosen(either_memory):
    @cuda.jit(["(c16[:], c8, i8)", "(c16[:], f4, i8)", "(c16[::1], f8, i8)"])
    def kernel(out, x, i):
        out[i] = x

    out = np.zeros(6, complex)
    kernel[1, 1](out, 0.1, 1)
    kernel[1, 1](out[::2], 0.1, 1)
    kernel[1, 1](out, 0.1j, np.int8(3))
    assert out.tolist() == [0, 0.1, float(np.float32(0.1)), complex(np.complex64(0.1j)), 0, 0]


def test_mistakes_in_a_declaration_show_at_once():
    def body(a):
        a[0, 0] = 1

    for signature, words in {
        "void(float32[:])": r"(?s)too many indices.*a\[0, 0\]",
        "int32(float32[:, :])": "void",
        "void(flaot32[:])": "flaot32",
        "void(__import__('os'))": "cannot read",
        float32[:]: "not a signature",
    }.items():
        with pytest.raises(TypingError, match=words):
            cuda.jit(signature)(body)
    with pytest.raises(TypeError, match="did you mean `fastmath`"):
        cuda.jit(fast_math=True)
    with pytest.raises(UnsupportedError, match="link"):
        cuda.jit(link=["a.cu"])


def test_static_shared_memory_has_cudas_limit():
    @cuda.jit
    def kernel():
        cuda.shared.array(12289, float32)[0] = 1

    with pytest.raises(TypingError, match="49156 bytes"):
        kernel[1, 1]()


def test_a_captured_device_array_is_used_in_place_and_may_be_an_argument_too(either_memory):
    table = cuda.to_device(np.zeros(1))

    @cuda.jit
    def kernel(a):
        a[0] = 1
        table[0] = 2
        a[0] += 10

    kernel[1, 1](other := np.zeros(1))
    assert (other[0], table[0]) == (11, 2)
    kernel[1, 1](table)
    assert table[0] == 12


def test_devices_do_not_mix(separate):
    theirs, stream = cuda.to_device(np.ones(2)), cuda.stream()
    with lanewise.device("cpu"):
        ours = cuda.to_device(np.zeros(2))
        for mix in (
            lambda: add[1, 2](theirs, 1),
            lambda: add[1, 2, stream](ours, 1),
            lambda: ours.copy_to_device(theirs),
        ):
            with pytest.raises(DeviceError, match="belongs to the device separate, but is used on cpu"):
                mix()
        assert_array_equal(theirs.copy_to_host(), 1)


def test_inspection(cpu):
    kernel = cuda.jit("void(float32[::1], float32)")(add.py_func)
    (types,) = kernel.signatures
    assert "fadd" in kernel.inspect_llvm(types)
    assert ".entry" in kernel.inspect_asm()[types] and ".entry" in kernel.inspect_lto_ptx(types)
    assert "add" in kernel.inspect_cpu_asm(types) and ".entry" not in kernel.inspect_cpu_asm(types)
    assert kernel.get_shared_mem_per_block() == 0
    kernel.inspect_types(printed := io.StringIO())
    assert printed.getvalue() == "add(a: float32[::1], amount: float32)\n"
    assert kernel.overloads[types].max_cooperative_grid_blocks(128) >= 16


def test_launches_from_many_threads():
    kernel = cuda.jit(add.py_func)

    def work(number):
        a = np.zeros(10 + number, "fd"[number % 2])
        for _ in range(200):
            kernel[number + 1, 10](a, number)
        return set(a)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [{200 * number} for number in range(6)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_compiles_and_launches(cpu):
    add[1, 2](np.zeros(2), 1)
    with warnings.catch_warnings(action="ignore"):  # Python warns of forking beside threads
        child = os.fork()
    if child == 0:
        a = np.zeros(2, np.int16)
        try:
            add[1, 2](a, 3)
        finally:
            os._exit(int(a.sum()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 6


@pytest.mark.parametrize("separate_host_arrays", [False, True])
def test_a_tuple_subclass_keeps_its_methods_when_its_arrays_are_copied(either_memory, separate_host_arrays):
    class Backwards(tuple):
        def __iter__(self):
            return reversed(self[:])

    @cuda.jit(separate_host_arrays=separate_host_arrays)
    def kernel(pair):
        target, source = pair
        target[0] = source[1]

    a = np.arange(3.0)
    kernel[1, 1](Backwards((a[1:], a)))
    assert a.tolist() == [2, 1, 2]


def test_recompiling_reads_the_globals_again():
    step = 1

    @cuda.jit(device=True)
    def stepped(x):
        return x + step

    @cuda.jit
    def advance(a):
        a[0] = stepped(a[0])

    a, launch = cuda.to_device(np.zeros(1)), advance[1, 1]
    specialised = advance.specialize(a)
    for _ in range(4):
        launch(a)
    step = 100
    launch(a)
    assert a[0] == 5 and advance.specialize(a) is specialised
    advance.recompile()
    for _ in range(4):
        launch(a)
    advance.specialize(a)[1, 1](a)
    assert a[0] == 505 and len(advance.specializations) == 1


def test_a_device_function_shows_its_ptx():
    third = cuda.jit("float32(float64)", device=True)(lambda x: x / 3)
    (ptx,) = third.inspect_asm().values()
    assert ".visible .func" in ptx and "div.rn.f64" in ptx and "cvt.rn.f32.f64" in ptx
    assert third.inspect_asm("(float64,)") == ptx
    assert cuda.compile_all(third, "float32(float64)", abi="numba", output="ptx")[0] == [ptx]
