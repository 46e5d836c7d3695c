"""The cache saves compilations, and can never change an answer."""

import numpy as np
import pytest

from lanewise import cuda
from lanewise._backends.llvm import toolchain
from lanewise._runtime import disk_cache
from lanewise._runtime.devices.cpu import machine_code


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
    return tmp_path / "cache"


def test_a_kernel_is_compiled_once_for_each_captured_value(folder, monkeypatch):
    assert (scaled(2), scaled(3)) == ([0, 2, 4, 6], [0, 3, 6, 9])
    monkeypatch.delattr(machine_code, "optimised")
    assert (scaled(2), scaled(3)) == ([0, 2, 4, 6], [0, 3, 6, 9])


def test_damaged_and_swapped_entries_are_compiled_again(folder):
    scaled(3)
    (other,) = folder.iterdir()
    scaled(2)
    (entry,) = set(folder.iterdir()) - {other}
    good = entry.read_bytes()
    for damaged in (b"", good[:100], good[:200] + bytes([good[200] ^ 1]) + good[201:], other.read_bytes()):
        entry.write_bytes(damaged)
        assert scaled(2) == [0, 2, 4, 6]
        assert entry.read_bytes() == good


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


def test_other_settings_of_the_optimiser_share_no_entry(folder, monkeypatch):
    scaled(2)
    monkeypatch.setattr(machine_code, "LEVEL", 1)
    scaled(2)
    monkeypatch.setattr(toolchain, "fingerprint", lambda: "another checkout")
    scaled(2)
    assert len(list(folder.iterdir())) == 3
