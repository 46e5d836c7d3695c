"""Gets IR for a pass to work on, and runs passes over it with the verifier on."""

import numpy as np

from lanewise import cuda
from lanewise._frontend.kernel import translate
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.interpreter.scheduler import interpret
from lanewise._options import Options
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.pipeline import Pass, run_passes
from lanewise._passes.specialise import specialise


def translated(function, *types):
    return translate(cuda.jit(function), types, Options())


def after(function, *passes, boundscheck=True, **facts):
    steps = [each if isinstance(each, Pass) else Pass(each) for each in passes]
    return run_passes(function, steps, Assumptions(**facts), boundscheck=boundscheck, verify=True)


def tidied(function, *types, boundscheck=True):
    """Return a kernel's IR as later passes find it, for arrays whose last axis has no gaps."""
    function = translated(function, *types)
    constants = tuple((array.strides[-1], array.itemsize) for array in function.arrays)
    return after(function, specialise, remove_dead_code, boundscheck=boundscheck, constants=constants)


def slots_after(function, *slots):
    """Interpret one thread of a handwritten kernel, and return what is then in its memory."""
    memory = np.array(slots, np.int64)
    interpret(function, [memory.ctypes.data], (1, 1, 1), (1, 1, 1), 0, seed=0)
    return memory.tolist()
