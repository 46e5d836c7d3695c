"""Runs one random kernel in one configuration."""

import contextlib
import io
import math
import os
import tempfile
import warnings
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import numpy as np
from fuzz import internals
from fuzz.world import TYPES

import lanewise
from lanewise import cuda, types, vec
from lanewise.errors import BarrierError

MARGIN = 8  # elements on each side of an array, which catch stray writes
DELAY = 10_000  # trips of an idle loop, in a kernel that has one


class Launch(NamedTuple):
    kernel: Callable
    grid: tuple
    block: tuple
    shared_bytes: int
    fma: bool
    make_arguments: Callable
    deadlocks: bool = False  # whether it is made so that some lanes can never meet


def number(x):
    return x if x == x else type(x)(0)


# What the kernels' source may name.
NAMES = {name: getattr(types, name) for name in TYPES}
NAMES |= {"cuda": cuda, "math": math, "np": np, "vec": vec, "Launch": Launch, "number": number}


def _numbers(dtype, shape, rng, contents):
    """Numbers are small if "tame", with extreme ones among them if "wild", and add up exactly if "whole"."""
    numbers = rng.integers(-9, 10, shape) * (contents != "zero")
    if dtype.kind in "biu":
        extremes = [-(2**63), 2**63 - 1, 2**31, 2**31 - 1, 2**32, 2**15, 128, 127, 0x123456789ABCDEF]
    elif contents == "whole":
        extremes = [math.inf, math.nan, -0.0, -0.0, -0.0]
    else:
        extremes = [math.inf, -math.inf, math.nan, -0.0, 1e-40, 6e-8, 65520.0, 3e9, -1e19, 1e300]
        numbers = numbers * rng.choice([1, 0.5, 0.1, 37.3], shape)
    if contents in ("wild", "whole"):
        numbers = np.where(rng.random(shape) < 0.1, rng.choice(extremes, shape), numbers)
    with np.errstate(all="ignore"):
        return (numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)


def _fields(name, buffer):
    """Return an array of records as its fields, since a copy need not keep the bytes between them."""
    if not buffer.dtype.names:
        return {name: buffer}
    parts = (_fields(f"{name}.{field}", buffer[field]) for field in buffer.dtype.names)
    return {key: values for part in parts for key, values in part.items()}


def arguments_of(launch, delay=0):
    """Return a kernel's arguments, and the buffers that its arrays are views of."""
    buffers = {}

    def array(name, type, shape, seed, layout, contents):
        dtype, rng = np.dtype(type), np.random.default_rng(seed)
        step = {"spaced": 2, "reversed": -1}.get(layout, 1)
        count, start = math.prod(shape) * abs(step) + 2 * MARGIN, int(layout == "misaligned")
        buffer = np.zeros(start + count * dtype.itemsize, np.uint8)[start:].view(dtype)
        for key, values in _fields(name, buffer).items():
            values[...], buffers[key] = _numbers(values.dtype, values.shape, rng, contents), values
        return buffer[MARGIN:-MARGIN][::step].reshape(shape, order="F" if layout == "F" else "C")

    return launch.make_arguments(array, delay), buffers


def outcome(
    launch,
    device,
    cpu=None,
    lanes=None,
    narrow=True,
    verify=True,
    limits=(),
    quick=False,
    in_step=False,
    **options,
):
    """Return the buffers and the printed lines after a launch, or the class of an expected error.

    With `in_step`, a kernel leaves out each `syncwarp` that a warp in step does not need.
    """
    arguments, buffers = arguments_of(launch, DELAY if device == "cpu" and "check" not in options else 0)
    with (
        tempfile.TemporaryDirectory() as cache,  # so that no other launch meets this one's code
        mock.patch.dict(os.environ, LANEWISE_CACHE_DIR=cache),
        mock.patch.dict(launch.kernel.__globals__, IN_STEP=in_step),
        lanewise.device(device),
        internals.compiler(cpu, lanes, verify, dict(limits), quick),
        warnings.catch_warnings(action="ignore", category=lanewise.errors.LanewiseWarning),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        configured = cuda.jit(launch.kernel, fma=launch.fma and internals.fuses(None), **options)[
            launch.grid, launch.block, 0, launch.shared_bytes
        ]
        if not narrow:
            internals.widen(configured)
        try:
            configured(*arguments)
            cuda.synchronize()
        except IndexError as error:
            if "in block (" not in str(error):  # the compiler's own, not the kernel's
                raise
            return IndexError
        except BarrierError:
            if not launch.deadlocks:
                raise
            return BarrierError
    assert not launch.deadlocks, "its lanes can never meet, but it raised nothing"
    return buffers, sorted(printed.getvalue().splitlines())


def difference(expected, actual):
    """Describe the first difference between two outcomes, if there is one. All NaNs are alike."""
    if expected is actual:
        return None
    if expected is IndexError or actual is IndexError:
        return f"mismatch: IndexError is {'missed' if expected is IndexError else 'false'}"
    for name, wanted in expected[0].items():
        wanted, got, bits = wanted.flatten(), actual[0][name].flatten(), f"u{wanted.itemsize}"
        with np.errstate(all="ignore"):
            wrong = np.flatnonzero(
                (wanted.view(bits) != got.view(bits)) & ((wanted == wanted) | (got == got))
            )
        if len(wrong):
            places = wrong[:6]
            got, wanted = got[places].tolist(), wanted[places].tolist()
            return f"mismatch: {name} at {(places - MARGIN).tolist()} is {got}, not {wanted}"
    return (
        None if expected[1] == actual[1] else f"mismatch: it printed {actual[1][:8]}, not {expected[1][:8]}"
    )
