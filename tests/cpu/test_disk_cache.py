"""The cache saves compilations, and can never change an answer."""

import os
import subprocess
import sys

import numpy as np
import pytest

from lanewise import cuda
from lanewise._backends.cpu import settings
from lanewise._backends.llvm import toolchain
from lanewise._runtime import disk_cache
from lanewise._runtime.devices.cpu import builds, machine_code


def scaled(factor):
    def times(x):
        return x * factor

    @cuda.jit
    def kernel(a):
        a[cuda.grid(1)] = times(cuda.grid(1))

    a = np.zeros(4, np.int64)
    kernel[1, 4](a)
    return a.tolist()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    scaled(1)  # starts the workers, whose code is cached too
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "cache"))
    with settings.overridden(verify=False):
        yield tmp_path / "cache"


def test_a_kernel_is_compiled_once_for_each_captured_value(folder, monkeypatch):
    assert (scaled(2), scaled(3)) == ([0, 2, 4, 6], [0, 3, 6, 9])
    monkeypatch.delattr(machine_code, "optimised")
    assert (scaled(2), scaled(3)) == ([0, 2, 4, 6], [0, 3, 6, 9])


def test_damaged_and_swapped_entries_are_compiled_again(folder):
    scaled(3)
    others = set(folder.iterdir())
    scaled(2)
    entries = {each: each.read_bytes() for each in set(folder.iterdir()) - others}
    swaps = [lambda good, other=other: other.read_bytes() for other in others]
    for damage in (lambda good: b"", lambda good: good[:50], lambda good: good[:-1] + b"?", *swaps):
        for entry, good in entries.items():
            entry.write_bytes(damage(good))
        assert scaled(2) == [0, 2, 4, 6]
        assert {each: each.read_bytes() for each in entries} == entries


def test_kernels_that_print_alike_share_no_entry(folder):
    def bits(number, table):
        @cuda.jit
        def kernel(out):
            out[0], out[1] = number, cuda.const.array_like(table)[out.size - 1]

        out = np.zeros(2, np.float64)
        kernel[1, 1](out)
        return out.view(np.uint64).tolist()

    for pattern in ([0x7FF8 << 48, 1], [0xFFF8 << 48, 1], [0xFFF8 << 48, 2]):
        floats = np.array(pattern, np.uint64).view(np.float64)
        assert bits(floats[0], floats) == pattern


PROGRAM = """
import sys
import numpy as np
from lanewise import cuda

@cuda.jit
def put(a, i, where):
    a[where] = i

@cuda.jit
def fill(a, where):
    put(a, a[cuda.grid(1)] + 1, where)

@cuda.jit
def show(a):
    print("last", a[3], a.size)

a = np.zeros(4, np.int64)
fill[1, 1](a, 3)
print("lanewise._backends.cpu.compiler" in sys.modules)
show[1, 1](a)
try:
    fill[1, 1](a, 7)
except IndexError as error:
    print(error)
"""


def test_a_later_process_needs_the_compiler_only_for_messages(folder, tmp_path):
    for moved, compiles in ((0, True), (5, False)):
        (tmp_path / "program.py").write_text("\n" * moved + PROGRAM)
        environment = os.environ | {"PYTHONHASHSEED": str(moved)}
        output = subprocess.check_output(
            [sys.executable, tmp_path / "program.py"], env=environment, text=True
        )
        assert output.splitlines()[:2] == [str(compiles), "last 1 4"]
        assert "index 7 " in output
        assert f"program.py:{8 + moved}:5" in output


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("in the way")
    assert scaled(2) == [0, 2, 4, 6]


def test_the_cap_spares_other_files(folder, monkeypatch):
    folder.mkdir()
    (folder / "notes.txt").write_bytes(bytes(10_000))
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 6000)
    for factor in range(2, 8):
        scaled(factor)
    assert 0 < sum(entry.stat().st_size for entry in disk_cache.entries()) <= 6000
    assert (folder / "notes.txt").exists()


@pytest.mark.parametrize(
    ("module", "name", "other"),
    [
        (machine_code, "LEVEL", 1),
        (toolchain, "fingerprint", lambda: "other settings"),
        (builds, "installation", lambda: "another checkout"),
    ],
)
def test_other_compilers_share_no_entry(folder, monkeypatch, module, name, other):
    scaled(2)
    before = len(list(folder.iterdir()))
    monkeypatch.setattr(module, name, other)
    scaled(2)
    assert len(list(folder.iterdir())) >= before + 2
