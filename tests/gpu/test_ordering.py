"""Launches and frees make few driver calls and no waits, and still keep their order."""

import gc
import sys
import threading
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from gpu import toolkit
from gpu.test_device import Foreign, add, zeros

import lanewise
from lanewise import cuda
from lanewise.errors import CudaAPIError, DeviceError

toolkit.require()

WAITS = {"cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize", "cuMemFree", "cuMemFreeHost"}


@cuda.jit
def fill(a, value):
    a[cuda.grid(1)] = value


@cuda.jit
def copy(target, source):
    target[cuda.grid(1)] = source[cuda.grid(1)]


@contextmanager
def calls_of(driver):
    driver.log.clear()
    yield (calls := [])
    calls += driver.log


@contextmanager
def capture(driver, stream):
    """Capture as another library would. The list then holds the graph."""
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    driver.cuStreamBeginCapture(stream, 0)
    try:
        yield (graphs := [])
    finally:
        status, graph = driver.cuStreamEndCapture(stream)
    assert not status, status
    graphs.append(graph)


@pytest.mark.parametrize(
    "where", ["default", "own", "own array on default", "default array on own", "mapped"]
)
def test_a_usual_launch_is_one_driver_call(driver, where):
    own = cuda.stream()
    a = zeros(stream=own if where.startswith("own") else 0)
    if where == "mapped":
        (a := cuda.mapped_array(8, np.int32))[:] = 0
    stream = 0 if where.endswith("default") else own
    add[1, 8, stream](a, 1)
    with calls_of(driver) as calls:
        for amount in range(2, 7):
            add[1, 8, stream](a, amount)
    assert calls == ["cuLaunchKernel"] * 5
    assert a.copy_to_host().tolist() == [21] * 8


def test_a_repeated_launch_takes_each_kind_of_number(gpu):
    @cuda.jit
    def store(out, values):
        for at, value in enumerate(values):
            out[at] = value

    out = cuda.device_array(8)
    kinds = np.int8, np.uint16, np.int32, int, np.float16, np.float32, float, bool
    for number in (0, 1, 2, 3, 100, 0):
        store[1, 1](out, tuple(kind(number) for kind in kinds))
        assert out.copy_to_host().tolist() == [number] * 7 + [bool(number)]


def test_a_repeated_launch_tells_an_array_of_another_stream_from_its_own(driver):
    first, second = cuda.stream(), cuda.stream()
    for _ in range(4):
        fill[1, 8, first](cuda.device_array(8, np.int32, stream=first), 1)
    a = cuda.device_array(8, np.int32, stream=second)
    fill[1, 8, first](a, 7)
    first.synchronize()
    assert a.copy_to_host().tolist() == [7] * 8


def test_an_array_outlasts_its_use_on_another_stream(driver):
    home, other, out = cuda.stream(), cuda.stream(), zeros()
    source = cuda.to_device(np.arange(8, dtype=np.int32), stream=home)
    home.synchronize()
    copy[1, 8, other](out, source)
    del source
    home.synchronize()
    assert out.copy_to_host().tolist() == list(range(8))


@pytest.mark.parametrize("make", [cuda.device_array, cuda.managed_array, cuda.mapped_array])
def test_freeing_waits_for_nothing(driver, make):
    stream = cuda.stream()
    fill[1, 8, stream](a := make(8, np.int32, stream=stream), 1)
    with calls_of(driver) as calls:
        del a
    assert not WAITS & set(calls)
    cuda.synchronize()
    assert driver.allocated("device", "managed", "pinned") == 0


def test_what_waits_to_be_freed_is_bounded(driver):
    for _ in range(600):
        cuda.pinned_array(16, np.uint8)
    assert driver.allocated("pinned") <= 16 * 300


def test_deferred_cleanup_frees_at_its_end(driver):
    with cuda.defer_cleanup():
        cuda.device_array(100)
        cuda.managed_array(100)
        cuda.synchronize()
        assert driver.allocated("device", "managed") == 1600
    cuda.synchronize()
    assert driver.allocated("device", "managed") == 0


def test_a_gpu_without_pools(install):
    driver = install()
    driver.attributes["MEMORY_POOLS_SUPPORTED"] = 0
    with lanewise.device("cuda"):
        copy[1, 8](out := zeros(), cuda.to_device(np.arange(8, dtype=np.int32)))
        assert out.copy_to_host().tolist() == list(range(8))


def test_an_exported_array_outlasts_a_stream_that_we_know_nothing_of(driver):
    theirs, ours = Foreign(driver, np.zeros(8, np.int32)), cuda.to_device(np.arange(8, dtype=np.int32))
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    driver.cuMemcpyDtoDAsync(theirs.address, ours.__cuda_array_interface__["data"][0], 32, theirs.stream)
    del ours
    cuda.default_stream().synchronize()
    assert theirs.read(theirs.address, theirs.stream) == list(range(8))


def test_a_foreign_array_is_ordered_with_no_wait_on_the_host(driver):
    add[1, 8](zeros(), 1)
    theirs = Foreign(driver, np.arange(8, dtype=np.int32))
    with calls_of(driver) as calls:
        for stream in (0, cuda.external_stream(theirs.stream), cuda.stream()):
            add[1, 8, stream](theirs, 10)
    assert not WAITS & set(calls)
    assert theirs.read(theirs.address, theirs.stream) == list(range(30, 38))


def test_a_loop_over_foreign_arrays_keeps_them_with_one_event(driver):
    first, second = (Foreign(driver, np.zeros(8, np.int32)) for _ in range(2))
    for each in (first, second):
        each.read(each.address, each.__cuda_array_interface__.pop("stream"))
    add[1, 8](first, 1)
    with calls_of(driver) as calls:
        for _ in range(5):
            add[1, 8](first, 1)
    assert calls == ["cuPointerGetAttribute", "cuLaunchKernel", "cuEventRecord"] * 5
    add[1, 8](second, 1)
    kept = [weakref.ref(first), weakref.ref(second)]
    del first, second, each
    assert all(each() for each in kept)
    cuda.synchronize()
    assert not any(each() for each in kept)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_launch_takes_its_place_in_the_current_stream_of_pytorch_or_cupy(driver, monkeypatch, library):
    """Their arrays' interface does not name that stream, or names the one that was current earlier."""
    theirs = Foreign(driver, np.arange(8, dtype=np.int32))
    stream = SimpleNamespace(cuda_stream=theirs.stream, ptr=theirs.__cuda_array_interface__.pop("stream"))
    streams = SimpleNamespace(current_stream=lambda number: stream, get_current_stream=lambda number: stream)
    monkeypatch.setitem(sys.modules, library, SimpleNamespace(Tensor=Foreign, ndarray=Foreign, cuda=streams))
    for ours in (0, cuda.stream()):
        add[1, 8, ours](theirs, 10)
    assert theirs.read(theirs.address, theirs.stream) == list(range(20, 28))


def test_numbas_switch_leaves_foreign_streams_alone(driver, monkeypatch):
    monkeypatch.setenv("NUMBA_CUDA_ARRAY_INTERFACE_SYNC", "0")
    theirs = Foreign(driver, np.arange(8, dtype=np.int32))
    with calls_of(driver) as calls:
        add[1, 8](cuda.as_cuda_array(theirs), 1)
    assert not {"cuStreamWaitEvent", *WAITS} & set(calls)


@pytest.mark.parametrize("names_the_stream", [False, True])
def test_launches_go_into_a_graph_which_keeps_our_arrays(driver, names_the_stream):
    @cuda.jit(boundscheck=True)
    def gather(target, source):
        target[cuda.grid(1)] += source[cuda.grid(1)]

    theirs, ours = Foreign(driver, np.zeros(8, np.int32)), cuda.to_device(np.arange(8, dtype=np.int32))
    stream = cuda.external_stream(theirs.stream) if names_the_stream else 0
    with capture(driver, theirs.stream) as graphs:
        for _ in range(4):
            gather[1, 8, stream](theirs, ours)
            cuda.device_array(100)
    del gather, ours
    gc.collect()
    cuda.synchronize()
    assert theirs.read(theirs.address, theirs.stream) == [0] * 8
    for _ in range(2):
        driver.cuGraphLaunch(graphs[0], theirs.stream)
    assert theirs.read(theirs.address, theirs.stream) == list(range(0, 64, 8))
    driver.cuGraphDestroy(graphs[0])
    cuda.synchronize()
    cuda.synchronize()
    assert driver.allocated("device") < 100


def test_a_host_array_cannot_go_into_a_graph(driver):
    theirs = Foreign(driver, np.zeros(8, np.int32))
    with capture(driver, theirs.stream):
        with pytest.raises(DeviceError, match="CUDA graph"):
            copy[1, 8](np.zeros(8, np.int32), theirs)
        with pytest.raises(DeviceError, match="CUDA graph"):
            cuda.as_cuda_array(theirs).copy_to_host(stream=cuda.default_stream())


def test_a_launch_from_a_new_thread_finds_its_context(gpu):
    a = zeros()

    def work(device):
        with device:
            for _ in range(5):
                add[1, 8](a, 1)

    thread = threading.Thread(target=work, args=[cuda.get_current_device()])
    thread.start()
    thread.join()
    assert a[0] == 5


def test_a_limit_on_registers_does_not_stop_a_large_block(install):
    driver, a = install(registers=200), np.zeros(1024, np.int32)
    with lanewise.device("cuda"):
        cuda.jit(max_registers=128)(add.py_func)[1, 1024](a, 1)
    assert a.all()
    assert driver.objects[int(driver.calls["cuLaunchKernel"][0])].loaded.registers == 64


@pytest.mark.parametrize("gpu", [90], indirect=True)
def test_launch_bounds_reach_the_driver(gpu):
    kernel, a = cuda.jit(launch_bounds=(96, 2))(add.py_func), np.zeros(96, np.int32)
    kernel[1, 96](a, 1)
    assert a.all()


@cuda.jit(device=True)
def depth(n):
    return 0 if n == 0 else depth(n - 1) + 1


def descend(out, n):
    out[0] = depth(n)


def test_a_recursive_kernel_has_a_small_stack_unless_it_asks(gpu):
    out = np.zeros(1, np.int64)
    cuda.jit(descend)[1, 1](out, 50)
    assert out[0] == 50
    with pytest.raises(RecursionError, match=r"stack of 4096 bytes.*stack_bytes"):
        cuda.jit(descend)[1, 1](out, 200)
    cuda.jit(stack_bytes=16384)(descend)[1, 1](out, 200)
    assert out[0] == 200


def test_a_stack_that_the_gpu_has_no_room_for_is_named(install):
    install(memory=2**26)
    with lanewise.device("cuda"):
        cuda.jit(descend)[1, 1](out := np.zeros(1, np.int64), 3)
        with pytest.raises(CudaAPIError, match=r"(?s)OUT_OF_MEMORY.*local memory.*stack_bytes"):
            cuda.jit(stack_bytes=2**16)(descend)[1, 1](out, 3)


def test_dlpack_copies_to_the_host(gpu):
    a = cuda.to_device(np.arange(6.0))[::2]
    assert np.from_dlpack(a, device="cpu").tolist() == [0, 2, 4]
    with pytest.raises(BufferError, match="as a copy"):
        np.from_dlpack(a, device="cpu", copy=False)
