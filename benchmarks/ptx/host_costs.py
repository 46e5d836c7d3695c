"""Times what the host spends on a launch or an allocation, with lanewise and with numba-cuda."""

import importlib
import sys
import time
from functools import cache, partial
from types import SimpleNamespace

import lanewise.cuda
import numpy as np
import rows

CALLS, ROUNDS = (2, 1) if "--tiny" in sys.argv else (100, 20)  # so few calls never fill the driver's queue
IS_IDLE = "--idle-driver" in sys.argv
CLOCK = time.thread_time if IS_IDLE else time.perf_counter
HOST = np.zeros(32, np.float32)


@cache
def kernel_for(cuda):
    @cuda.jit
    def add(out, a, b, extra):
        out[0] = a[0] + b[0]

    return add


def launch(cuda, make, extra=2.0, stream=0):
    add, out, a, b = kernel_for(cuda), make(HOST.copy()), make(HOST.copy()), make(HOST.copy())
    if stream:
        return lambda: add[1, 32, stream](out, a, b, extra)
    return lambda: add[1, 32](out, a, b, extra)


def foreign(cuda, stream):
    """Return a function that makes an array of an unknown library, which names this stream in its interface."""

    def make(host):
        array = cuda.to_device(host)
        interface = array.__cuda_array_interface__ | {"stream": stream and int(stream)}
        return SimpleNamespace(__cuda_array_interface__=interface, kept=(array, stream))

    return make


def unordered_stream():
    """Return the handle of a stream that does not wait for the default one, as PyTorch's do not."""
    driver = importlib.import_module("cuda.bindings.driver")
    lanewise.cuda.synchronize()
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(driver.cuDeviceGet(0)[1])[1])
    return int(driver.cuStreamCreate(int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))[1])


def tensor(host):
    return importlib.import_module("torch").as_tensor(host, device="cuda")


# Each returns the action to time. A launch takes three arrays and one more argument.
ACTIONS = {
    "device arrays and a number": lambda cuda: launch(cuda, cuda.to_device),
    "device arrays and a vector": lambda cuda: launch(
        cuda, cuda.to_device, cuda.float32x4(1, 2, 3, 4) if cuda is lanewise.cuda else tuple(np.float32([1, 2, 3, 4]))
    ),
    "device arrays, on a stream": lambda cuda: launch(cuda, cuda.to_device, stream=cuda.stream()),
    "foreign arrays": lambda cuda: launch(cuda, foreign(cuda, None)),
    "foreign arrays that name a stream": lambda cuda: launch(cuda, foreign(cuda, cuda.stream())),
    "foreign arrays on a stream of their own": lambda cuda: launch(cuda, foreign(cuda, unordered_stream())),
    "NumPy arrays": lambda cuda: launch(cuda, np.asarray),
    "making and dropping an array of 4 MiB": lambda cuda: lambda: cuda.device_array(2**20, np.float32),
}
if not IS_IDLE:  # these libraries need a real driver
    ACTIONS["PyTorch tensors"] = lambda cuda: launch(cuda, tensor)
    ACTIONS["CuPy arrays"] = lambda cuda: launch(cuda, importlib.import_module("cupy").asarray)


def microseconds(cuda, action):
    cuda.synchronize()
    start = CLOCK()
    for _ in range(CALLS):
        action()
    return (CLOCK() - start) / CALLS * 1e6


def timer(name, cuda):
    """Return a function that times one round, and has done so once."""
    (one_round := partial(microseconds, cuda, ACTIONS[name](cuda)))()
    return one_round


def measure(name):
    timers = timer(name, lanewise.cuda), rows.unless_it_fails(lambda: timer(name, rows.numba_cuda())) or (lambda: 0)
    ours, theirs = np.min([[each() for each in timers] for _ in range(ROUNDS)], axis=0)  # they take turns
    return {"lanewise": ours, "numba-cuda": theirs, "speed": theirs / ours}


if __name__ == "__main__":
    rows.serve(ACTIONS, measure)
