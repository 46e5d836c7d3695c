"""Code loads wherever memory is free."""

import subprocess
import sys

import pytest

PROGRAM = """
import mmap
import numpy as np
from lanewise import cuda

def launched(k):
    @cuda.jit
    def kernel(a):
        i = cuda.grid(1)
        if i < len(a):
            a[i] = a[i] * np.float32(k + 0.5) + np.float32(3.25)

    a = np.ones(100, np.float32)
    kernel[1, 128](a)
    assert (a == k + 3.75).all()
    return kernel

kept = [launched(0)]
large = np.frombuffer(mmap.mmap(-1, 5 << 30, prot=mmap.PROT_READ), np.uint8)
pages = [mmap.mmap(-1, 4096)]
while np.frombuffer(pages[-1], np.uint8).ctypes.data > large.ctypes.data and len(pages) < 30_000:
    pages.append(mmap.mmap(-1, 4096))
pages[0].close()
kept += [launched(k) for k in range(1, 4)]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts on the order in which Linux hands out addresses")
def test_code_loads_on_both_sides_of_a_large_array(tmp_path):
    """One page is left free above 5 GiB, so sections that are mapped one by one would land far apart."""
    (tmp_path / "program.py").write_text(PROGRAM)
    assert subprocess.run([sys.executable, tmp_path / "program.py"], timeout=120).returncode == 0
