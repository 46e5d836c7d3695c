"""`launch_bounds` reaches the PTX, and limits the block on every device."""

import numpy as np
import pytest

from lanewise import cuda


def count(a):
    cuda.atomic.add(a, 0, 1)


@pytest.mark.parametrize("bounds", [96, (96,), (96, 2)])
def test_a_larger_block_is_refused(bounds):
    kernel, a = cuda.jit(launch_bounds=bounds)(count), np.zeros(1, np.int32)
    kernel[1, (32, 3)](a)
    kernel.forall(192)(a)
    assert a[0] == 96 + 192
    assert list(kernel.get_max_threads_per_block().values()) == [96]
    with pytest.raises(ValueError, match=r"`launch_bounds` of 96 threads.*has 128"):
        kernel[1, (32, 4)](a)


def test_the_ptx_has_the_bounds_that_its_architecture_knows():
    old, new = (
        cuda.compile_ptx(count, "void(int32[::1])", cc=cc, launch_bounds=(128, 2, 4))[0]
        for cc in [(7, 5), (9, 0)]
    )
    for ptx in (old, new):
        assert ".maxntid 128" in ptx
        assert ".minnctapersm 2" in ptx
    assert ".maxclusterrank 4" in new
    assert ".maxclusterrank" not in old


@pytest.mark.parametrize("bounds", [0, 2048, (32, 0), (1, 2, 3, 4), 1.5])
def test_bounds_that_make_no_sense(bounds):
    with pytest.raises((TypeError, ValueError), match="launch_bounds"):
        cuda.jit(launch_bounds=bounds)
