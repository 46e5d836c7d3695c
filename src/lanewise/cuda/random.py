"""Random numbers for kernels: `Generator`, and xoroshiro128+ streams that are Numba's bit for bit."""

import math as _math
import operator as _operator
from typing import Any as _Any

import numpy as _np

from lanewise._runtime.devices.streams import StreamLike as _StreamLike
from lanewise._runtime.launch.jit import jit as _jit
from lanewise._runtime.memory.allocation import device_array as _device_array
from lanewise._runtime.memory.arrays import DeviceNDArray as _DeviceNDArray
from lanewise._types.dtypes import from_dtype as _from_dtype
from lanewise.cuda import _xoroshiro
from lanewise.cuda._generator import Generator

__all__ = [
    "Generator",
    "create_xoroshiro128p_states",
    "init_xoroshiro128p_state",
    "init_xoroshiro128p_states",
    "xoroshiro128p_dtype",
    "xoroshiro128p_jump",
    "xoroshiro128p_next",
    "xoroshiro128p_normal_float32",
    "xoroshiro128p_normal_float64",
    "xoroshiro128p_type",
    "xoroshiro128p_uniform_float32",
    "xoroshiro128p_uniform_float64",
]

xoroshiro128p_dtype = _np.dtype([("s0", _np.uint64), ("s1", _np.uint64)], align=True)
xoroshiro128p_type = _from_dtype(xoroshiro128p_dtype)

_SPACING = 2.0**-53  # between uniform float64 numbers
_BELOW_ONE = _np.float32(1 - 2.0**-24)  # the greatest such float32


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: _StreamLike = 0
) -> _DeviceNDArray:
    """Return a device array of `n` generators, whose streams are 2**64 steps apart."""
    states = _device_array(n, xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states


def init_xoroshiro128p_states(
    states: _DeviceNDArray, seed: int, subsequence_start: int = 0, stream: _StreamLike = 0
) -> None:
    """Seed a device array of generators. The first takes the stream numbered `subsequence_start`."""
    if subsequence_start < 0:
        raise ValueError(f"`subsequence_start` cannot be negative, and is {subsequence_start}")
    words = _xoroshiro.spaced_states(states.size, int(seed), _operator.index(subsequence_start))
    states.copy_to_device(words.view(xoroshiro128p_dtype).reshape(states.shape), stream)


@_jit(device=True)
def init_xoroshiro128p_state(states: _Any, index: _Any, seed: _Any) -> None:
    """Seed one generator."""
    state = states[_np.int64(index)]
    state["s0"] = state["s1"] = _xoroshiro.scrambled(_np.uint64(seed))


@_jit(device=True)
def xoroshiro128p_next(states: _Any, index: _Any) -> _Any:
    """Return a generator's next uint64."""
    state = states[_np.int64(index)]
    first, second = state["s0"], state["s1"]
    state["s0"], state["s1"] = _xoroshiro.step(first, second)
    return first + second


@_jit(device=True)
def xoroshiro128p_jump(states: _Any, index: _Any) -> None:
    """Move a generator 2**64 steps on."""
    state = states[_np.int64(index)]
    state["s0"], state["s1"] = _xoroshiro.jumped(state["s0"], state["s1"])


@_jit(device=True)
def xoroshiro128p_uniform_float64(states: _Any, index: _Any) -> _Any:
    """Return a float64 in [0, 1)."""
    return _np.float64(xoroshiro128p_next(states, index) >> 11) * _SPACING


@_jit(device=True)
def xoroshiro128p_uniform_float32(states: _Any, index: _Any) -> _Any:
    """Return a float32 in [0, 1): the uniform float64 rounded to nearest, but never up to 1."""
    return min(_np.float32(xoroshiro128p_uniform_float64(states, index)), _BELOW_ONE)


@_jit(device=True)
def xoroshiro128p_normal_float64(states: _Any, index: _Any) -> _Any:
    """Return a float64 from the standard normal distribution. It takes two steps."""
    radial = xoroshiro128p_uniform_float64(states, index)
    return _box_muller(radial, xoroshiro128p_uniform_float64(states, index), _np.float64)


@_jit(device=True)
def xoroshiro128p_normal_float32(states: _Any, index: _Any) -> _Any:
    """Return a float32 from the standard normal distribution. It takes two steps."""
    radial = xoroshiro128p_uniform_float64(states, index)
    return _box_muller(radial, xoroshiro128p_uniform_float64(states, index), _np.float32)


def _box_muller(radial: _Any, angular: _Any, real: _Any) -> _Any:
    positive = real(max(radial, _SPACING))  # the logarithm of 0 is infinite
    return _math.sqrt(real(-2) * _math.log(positive)) * _math.cos(real(_math.tau) * real(angular))
