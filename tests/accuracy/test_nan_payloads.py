"""A NaN stays a NaN when it is converted, whichever bits of its fraction are set."""

import ml_dtypes
import numpy as np

from lanewise import bfloat16, cuda


def test_a_signalling_nan_that_is_narrowed_while_compiling():
    @cuda.jit
    def kernel(out):
        out[0] = bfloat16(np.uint16(0xFC02).view(np.float16))
        out[1] = bfloat16(np.uint32(0x7F800001).view(np.float32))

    out = np.zeros(2, ml_dtypes.bfloat16)
    kernel[1, 1](out)
    assert np.isnan(out.astype(np.float32)).all()
