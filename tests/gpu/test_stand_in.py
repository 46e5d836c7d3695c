"""The stand-in matches the real `cuda.bindings.driver`, and catches callers that break the rules."""

import ctypes
import gc
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from gpu import toolkit
from gpu.ptx.memory import BrokenRule

import lanewise
from lanewise import cuda
from lanewise._runtime.devices import selection
from lanewise.errors import CudaAPIError

toolkit.require()

from cuda.bindings import driver as real  # noqa: E402
from gpu.stand_in import StandIn  # noqa: E402

FUNCTIONS = sorted(name for name in dir(StandIn) if name.startswith("cu"))
FOR_OTHER_LIBRARIES = {"cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphLaunch", "cuGraphDestroy"}


def test_signatures_match_the_real_package():
    for name in FUNCTIONS:
        ours, theirs = getattr(StandIn, name), getattr(real, name)
        assert list(inspect.signature(ours).parameters)[1:] == list(inspect.signature(theirs).parameters), (
            name
        )
        returns = theirs.__doc__.partition("Returns\n-------\n")[2].partition("\n\n")[0]
        assert ours.results == len(re.findall(r"^\w+ : ", returns, re.M)), name


def test_it_has_exactly_the_functions_that_lanewise_calls():
    sources = Path(lanewise.__file__).with_name("_runtime").glob("devices/cuda/*.py")
    assert (
        sorted(
            {name for path in sources for name in re.findall(r"\bcu[A-Z]\w+", path.read_text())}
            | FOR_OTHER_LIBRARIES
        )
        == FUNCTIONS
    )


def use_every_function():
    @cuda.jit(lineinfo=True)
    def kernel(a, *scalars):
        assert a[0] >= 0
        cuda.cg.this_grid().sync()

    stream, events = cuda.stream(), (cuda.event(), cuda.event())
    a, b = cuda.to_device(np.ones(4)), cuda.managed_array(4)
    scalars = (
        True,
        np.int8(-1),
        np.uint16(9),
        np.uint32(2**31),
        np.uint64(2**63),
        np.float16(1),
        np.float32(1),
        1.0,
    )
    events[0].record(stream)
    kernel[1, 1, stream, 50000](a, *scalars)
    cuda.jit(lambda a: None)[1, 1](a)
    events[1].record(stream)
    events[0].elapsed_time(events[1])
    cuda.device_array_like(a).copy_to_device(a)
    with cuda.pinned(host := np.zeros(4)):
        cuda.from_cuda_array_interface(a.__cuda_array_interface__).copy_to_host(host)
    cuda.pinned_array(len(b))
    (overload,) = kernel.overloads.values()
    device = cuda.get_current_device()
    return (
        overload.regs_per_thread,
        overload.max_cooperative_grid_blocks(32),
        device.name,
        device.uuid,
        cuda.current_context().get_memory_info(),
    )


@pytest.mark.skipif(selection._has_driver(), reason="with a driver, the stand-in's handles must not reach it")
def test_the_real_package_takes_the_arguments_of_every_call(driver):
    """It converts all arguments before it looks for the driver, so only a wrong one fails in another way."""
    use_every_function()
    driver.cuStreamBeginCapture(stream := int(driver.cuStreamCreate(1)[1]), real.CUstreamCaptureMode(0))
    cuda.jit(lambda: None)[1, 1, cuda.external_stream(stream)]()
    driver.cuGraphLaunch(int(graph := driver.cuStreamEndCapture(stream)[1]), stream)
    driver.cuGraphDestroy(graph)
    with pytest.raises(CudaAPIError, match="OUT_OF_MEMORY"):
        cuda.device_array(2**40)
    cuda.device_array(1)
    driver.attributes["MEMORY_POOLS_SUPPORTED"] = 0
    with lanewise.device("cuda:1"):
        cuda.device_array(1)
    cuda.synchronize()
    gc.collect()
    driver.cuGetErrorString(real.CUresult.CUDA_ERROR_NOT_READY)
    assert sorted(driver.calls) == FUNCTIONS
    for name, arguments in driver.calls.items():
        with pytest.raises(RuntimeError, match=r"(?i)driver library|libcuda|nvcuda"):
            getattr(real, name)(*arguments)
    with pytest.raises(TypeError):
        real.cuLaunchKernel(1, 1, 1, 1, 1, 1, 1, 0, 0, [[1], [ctypes.c_int]], 0)


class Client:
    """Drives the stand-in by hand, with a kernel from NVRTC."""

    def __init__(self):
        self.driver = StandIn()
        self.call("cuInit", 0)
        self.call("cuCtxPushCurrent", self.call("cuDevicePrimaryCtxRetain", 0))
        ptx = toolkit.compile_cuda_c('extern "C" __global__ void k(int *a, int v) { *a = v; }')
        self.module = self.call("cuModuleLoadDataEx", ptx.encode() + b"\0", 0, [], [])
        self.function = self.call("cuModuleGetFunction", self.module, b"k")
        self.address = int(self.call("cuMemAlloc", 4))

    def call(self, name, *arguments):
        status, *results = getattr(self.driver, name)(*arguments)
        return status.name if status else next(iter(results), None)

    def store(self, value, stream=0, shared=0):
        values = ctypes.c_void_p(self.address), ctypes.c_int(value)
        addresses = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
        parameters = ctypes.addressof(addresses)
        return self.call("cuLaunchKernel", self.function, *[1] * 6, shared, stream, parameters, 0)

    def load(self, stream=0):
        found = np.zeros(1, np.int32)
        self.call("cuMemcpyDtoHAsync", found.ctypes.data, self.address, 4, stream)
        return self.call("cuStreamSynchronize", stream) or found[0]


def test_work_is_ordered_only_as_the_rules_promise():
    client = Client()
    first, second, apart = (client.call("cuStreamCreate", flags) for flags in (0, 0, 1))
    client.store(1, first)
    assert client.load(second) != 1
    assert client.load(0) == 1
    client.store(2, apart)
    assert client.load(0) == 1
    client.call("cuEventRecord", event := client.call("cuEventCreate", 0), apart)
    assert client.call("cuEventQuery", event) == "CUDA_ERROR_NOT_READY"
    client.call("cuStreamWaitEvent", first, event, 0)
    assert client.load(first) == 2


def test_use_after_free_is_caught():
    client = Client()
    client.store(1)
    client.call("cuMemFree", client.address)
    assert client.call("cuCtxSynchronize") == client.call("cuMemAlloc", 4) == "CUDA_ERROR_ILLEGAL_ADDRESS"
    client = Client()
    client.store(1)
    client.call("cuModuleUnload", client.module)
    with pytest.raises(BrokenRule, match="unloaded"):
        client.load()


def test_launches_are_checked():
    client = Client()
    assert client.store(1, shared=48 * 1024 + 1) == "CUDA_ERROR_INVALID_VALUE"
    client.call("cuCtxPopCurrent")
    assert client.store(1) == "CUDA_ERROR_INVALID_CONTEXT"
    client.call("cuCtxPushCurrent", client.call("cuDevicePrimaryCtxRetain", 1))
    assert client.store(1) == "CUDA_ERROR_INVALID_HANDLE"
