"""Runs one random kernel. This file is also the start of every script that reproduces a finding."""

import math
import warnings
from unittest import mock

import numpy as np

import lanewise
from lanewise import cuda, types, vec
from lanewise._limits import LIMITS
from lanewise._runtime.cpu import settings

MARGIN = 3  # elements on each side of an array, which catch stray writes
SCALARS = ["boolean", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
SCALARS += ["float16", "bfloat16", "float32", "float64"]

# What the kernels' source may name.
globals().update({name: getattr(types, name) for name in SCALARS}, math=math, vec=vec)


def array(type, shape, seed, layout="C", zeroed=False):
    """Return a view, with the given layout, of a larger buffer of small and extreme numbers."""
    rng = np.random.default_rng(seed)
    step = {"spaced": 2, "reversed": -1}.get(layout, 1)
    count = math.prod(shape) * abs(step)
    numbers = rng.integers(-9, 10, count + 2 * MARGIN)
    if type.is_float:
        extremes = [math.inf, -math.inf, math.nan, -0.0, 1e-40, 6e-8, 65520.0, 3e9, -1e19, 1e300]
        numbers = numbers * rng.choice([1, 0.5, 0.1, 37.3], len(numbers))
    else:
        extremes = [-(2**63), 2**63 - 1, 2**31, 2**31 - 1, 2**32, 2**15, 128, 127, 0x123456789ABCDEF]
    numbers = np.where(rng.random(len(numbers)) < 0.1, rng.choice(extremes, len(numbers)), numbers)
    with np.errstate(all="ignore"):
        buffer = (numbers > 0 if type is types.boolean else numbers).astype(type.dtype)
    if layout == "misaligned":
        buffer = np.ndarray(buffer.shape, buffer.dtype, bytearray(b"\0" + buffer.tobytes()), offset=1)
    if zeroed:
        buffer[:] = 0
    return buffer[MARGIN:-MARGIN][::step].reshape(shape, order="F" if layout == "F" else "C")


def outcome(
    launch,
    device,
    opt=True,
    cpu=None,
    lanes=None,
    narrow=True,
    verify=True,
    jit=cuda.jit,
    huge=False,
    **options,
):
    """Return the buffers behind the kernel's arrays after a launch, or the class of its `IndexError`."""
    kernel, grid, block, make_arguments = launch
    arrays, arguments = make_arguments()
    with lanewise.device(device), settings.overridden(cpu, lanes, verify), warnings.catch_warnings():
        warnings.simplefilter("ignore", lanewise.errors.LanewiseWarning)
        configured = jit(kernel, fma=False, opt=opt, **options)[grid, block]
        configured._narrow = narrow  # false gives the variant for huge grids and arrays
        try:
            with mock.patch.object(
                LIMITS, "fully_optimised_lines", 0 if huge else LIMITS.fully_optimised_lines
            ):
                configured(*arguments)
        except IndexError as error:
            if "in block (" not in str(error):  # the compiler's own, not the kernel's
                raise
            return IndexError
    return {name: view.base for name, view in arrays.items()}


def difference(expected, actual):
    """Describe the first difference between two outcomes, if there is one. All NaNs are alike."""
    if expected is IndexError or actual is IndexError:
        return (
            None
            if expected is actual
            else f"mismatch: IndexError is {'missed' if expected is IndexError else 'false'}"
        )
    for name, wanted in expected.items():
        got, bits = actual[name], f"u{wanted.itemsize}"
        with np.errstate(all="ignore"):
            wrong = np.flatnonzero(
                (wanted.view(bits) != got.view(bits)) & ((wanted == wanted) | (got == got))
            )
        if len(wrong):
            places = wrong[:8]
            return f"mismatch: {name} at {places - MARGIN} is {got[places]}, not {wanted[places]}"
    return None
