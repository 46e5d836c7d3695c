"""The CUDA device keeps the driver's rules, which the stand-in enforces."""

import gc
import os
import queue
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu import toolkit

import lanewise
from lanewise import cuda
from lanewise._backends.cuda import libdevice
from lanewise._runtime.devices import selection
from lanewise._runtime.devices.cuda.driver import ProcessLock
from lanewise.errors import CudaAPIError, CudaSupportError, DeviceError, LanewiseWarning

toolkit.require()

from gpu.stand_in.launches import Loaded  # noqa: E402
from gpu.stand_in.schedule import Stream  # noqa: E402


@cuda.jit
def add(a, amount):
    a[cuda.grid(1)] += amount


def zeros(**options):
    return cuda.to_device(np.zeros(8, np.int32), **options)


class Foreign:
    """An array of another library, which works on a stream that does not wait for the default one."""

    def __init__(self, driver, values):
        self.driver = driver
        driver.cuCtxPushCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
        self.address, self.stream = int(driver.cuMemAlloc(values.nbytes)[1]), int(driver.cuStreamCreate(1)[1])
        driver.cuMemcpyHtoDAsync(self.address, values, values.nbytes, self.stream)
        driver.cuCtxPopCurrent()
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": values.shape,
            "typestr": values.dtype.str,
            "data": (self.address, False),
            "stream": self.stream,
        }

    def read(self, address, stream):
        """Copy eight numbers to the host, in the order of a stream."""
        found = np.zeros(8, np.int32)
        self.driver.cuCtxPushCurrent(self.driver.cuDevicePrimaryCtxRetain(0)[1])
        self.driver.cuMemcpyDtoHAsync(found.ctypes.data, address, found.nbytes, stream)
        self.driver.cuStreamSynchronize(stream)
        self.driver.cuCtxPopCurrent()
        return found.tolist()


def test_foreign_arrays_pass_in_and_ours_pass_out(driver):
    theirs = Foreign(driver, np.arange(8, dtype=np.int32))
    view = cuda.as_cuda_array(theirs)
    assert view.__cuda_array_interface__["data"][0] == theirs.address
    add[1, 8](theirs, 10)
    assert cuda.as_cuda_array(theirs).copy_to_host().tolist() == list(range(10, 18))
    for stream in (0, cuda.stream()):
        ours = zeros(stream=stream)
        add[1, 8, stream](ours, 3)
        interface = ours.__cuda_array_interface__
        assert theirs.read(interface["data"][0], interface["stream"]) == [3] * 8


def test_the_owner_of_a_foreign_array_sees_what_a_launch_wrote(driver):
    theirs = Foreign(driver, np.arange(8, dtype=np.int32))
    add[1, 8](theirs, 10)
    assert theirs.read(theirs.address, theirs.stream) == list(range(10, 18))


def test_a_host_address_is_no_gpu_array(driver):
    theirs, host = Foreign(driver, np.zeros(8, np.int32)), np.zeros(8, np.int32)
    theirs.__cuda_array_interface__["data"] = host.ctypes.data, False
    with pytest.raises(DeviceError, match="in no GPU's memory"):
        add[1, 8](theirs, 1)


def test_streams_are_ordered_by_events(gpu):
    first, second = cuda.stream(), cuda.stream()
    start, done = cuda.event(), cuda.event()
    a = zeros()
    start.record(first)
    add[1, 8, first](a, 1)
    done.record(first)
    done.wait(second)
    result = a.copy_to_host(cuda.pinned_array(8, np.int32), stream=second)
    second.synchronize()
    assert result.tolist() == [1] * 8
    assert done.query()
    assert start.elapsed_time(done) >= 0


def test_pinned_mapped_and_managed_memory(gpu):
    for array in (cuda.mapped_array(8, np.int32), cuda.managed_array(8, np.int32)):
        array[:] = 5
        add[1, 8](array, 2)
        cuda.synchronize()
        assert array.tolist() == [7] * 8
    host = np.ones(8, np.int32)
    for _ in range(2):  # the second time only works if the first has let go
        with cuda.mapped(host) as mapped:
            add[1, 8](mapped, 1)
    assert host.tolist() == [3] * 8


def test_pinning_ends_with_its_block_however_that_ends(gpu):
    host = np.arange(8, dtype=np.int32)
    with pytest.raises(KeyError), cuda.mapped(host[:4], host[:0]) as views:
        raise KeyError
    # The driver refuses a copy from memory of which only a part is pinned.
    assert cuda.to_device(host).copy_to_host().tolist() == list(range(8))
    assert [len(view) for view in views] == [4, 0]


def test_a_pinned_array_can_be_refilled_once_it_is_copied_without_a_stream(gpu):
    batch = cuda.pinned_array(8, np.int32)
    batch[:] = 1
    first, second = cuda.to_device(batch), cuda.device_array_like(batch)
    batch[:] = 2
    second.copy_to_device(batch)
    batch[:] = 3
    assert (first[0], second[0]) == (1, 2)


def test_a_callback_leaves_a_kernels_error_for_the_next_synchronisation(driver):
    @cuda.jit
    def fail():
        raise KeyError("kept")

    stream, called = cuda.stream(), threading.Event()
    fail[1, 1, stream]()
    stream.add_callback(lambda *_: called.set())
    assert called.wait(5)
    with pytest.raises(KeyError, match="kept"):
        stream.synchronize()


def test_a_callback_runs_before_later_work_on_its_stream(gpu):
    stream, host, seen = cuda.stream(), cuda.pinned_array(1), []
    a = cuda.to_device(np.zeros(1), stream)
    for _ in range(20):
        add[1, 1, stream](a, 1)
        a.copy_to_host(host, stream)
        stream.add_callback(lambda *_: seen.append(host[0]))
    stream.synchronize()
    assert seen == list(range(1, 21))


@pytest.mark.parametrize("later", ["launch", "launch on the default stream", "copy", "event"])
def test_a_callback_holds_up_later_work_but_not_its_caller(gpu, later):
    stream, other, told, seen = cuda.stream(), cuda.stream(), threading.Event(), []
    a, b, event = zeros(stream=stream), zeros(stream=other), cuda.event()
    for on in (0, 0, 0, stream, stream, stream):  # so that there are shortcuts
        add[1, 8, on](a, 1)

    def callback(_, status, array):
        seen.append((told.wait(10), status, int(array[0]), int(a[0])))

    arrays = [cuda.to_device(np.array([amount]), stream) for amount in (8, 7)]
    while arrays:
        stream.add_callback(callback, arrays.pop())
    add[1, 8, other](b, 1)
    other.synchronize()
    assert not seen
    threading.Timer(0.02, told.set).start()
    {
        "launch": lambda: add[1, 8, stream](a, 1),
        "launch on the default stream": lambda: add[1, 8, 0](a, 1),
        "copy": lambda: a.copy_to_device(b, stream),
        "event": lambda: (event.record(stream), event.synchronize()),
    }[later]()
    assert seen == [(True, 0, 7, 6), (True, 0, 8, 6)]


def test_a_callbacks_error_waits_for_a_synchronisation_and_a_fault_is_its_status(driver):
    stream, a, statuses = cuda.stream(), zeros(), queue.Queue()
    stream.add_callback(lambda *_: 1 / 0)
    add[1, 8, stream](a, 1)
    with pytest.raises(ZeroDivisionError):
        stream.synchronize()
    assert a[0] == 1
    add[1, 64, stream](a, 1)
    stream.add_callback(lambda stream, status, _: statuses.put(status))
    assert statuses.get(timeout=10) == 700  # CUDA_ERROR_ILLEGAL_ADDRESS


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_finds_the_locks_of_a_gpu_free():
    lock = ProcessLock()
    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings(action="ignore"):
        pool.submit(lock.__enter__).result()
        if not (child := os.fork()):
            signal.alarm(10)
            with lock:
                os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def test_strided_arrays_copy_both_ways(gpu):
    host = np.arange(24.0).reshape(4, 6)
    a = cuda.to_device(host)
    a[::2, 1::2] = host[::2, 1::2] = -host[:2, :3]
    np.testing.assert_array_equal(a[::-1, 1:].copy_to_host(), host[::-1, 1:])


def test_memory_goes_with_its_array_but_not_before_its_launch(driver):
    @cuda.jit
    def copy(target, source):
        target[cuda.grid(1)] = source[cuda.grid(1)]

    stream, out = cuda.stream(), zeros()
    cuda.synchronize()
    before = driver.allocated("device")
    copy[1, 8, stream](out, cuda.to_device(np.arange(1000, dtype=np.int32)))
    del copy, stream
    gc.collect()
    assert out.copy_to_host().tolist() == list(range(8))
    assert driver.allocated("device") == before
    gc.collect()
    cuda.synchronize()
    assert not [thing for thing in driver.objects.values() if isinstance(thing, Loaded | Stream)]


def test_a_dropped_kernel_still_reports(driver):
    @cuda.jit
    def fail():
        raise KeyError("gone")

    fail[1, 1]()
    del fail
    gc.collect()
    with pytest.raises(KeyError, match="gone"):
        cuda.synchronize()
    assert not [thing for thing in driver.objects.values() if isinstance(thing, Loaded)]


def test_out_of_memory_leaves_the_process_usable(install):
    install(memory=2**20)
    with lanewise.device("cuda"):
        for size in (2**21, 2**45):
            with pytest.raises(CudaAPIError, match=r"CUDA_ERROR_OUT_OF_MEMORY.*Drop arrays"):
                cuda.device_array(size, np.uint8)
        for _ in range(3):  # each fits only once the one before, which a launch holds, has gone
            add[1, 8](cuda.device_array(3 * 2**16, np.int32), 1)
        assert zeros().copy_to_host().tolist() == [0] * 8


def test_a_bad_access_names_the_drivers_error_and_the_remedy(driver):
    add[1, 64](zeros(), 1)
    with pytest.raises(CudaAPIError, match=r"CUDA_ERROR_ILLEGAL_ADDRESS.*boundscheck=True"):
        cuda.synchronize()


def test_a_cooperative_launch_that_does_not_fit_is_refused(driver):
    @cuda.jit("void()")
    def kernel():
        cuda.cg.this_grid().sync()

    most = kernel.overloads[()].max_cooperative_grid_blocks(1024)
    kernel[most, 1024]()
    cuda.synchronize()
    with pytest.raises(CudaAPIError, match=r"COOPERATIVE_LAUNCH_TOO_LARGE.*max_cooperative_grid_blocks"):
        kernel[most + 1, 1024]()


@pytest.mark.parametrize(("threads", "registers"), [(256, 200), (288, 168), (640, 96), (1024, 64)])
def test_a_large_block_of_a_large_kernel_gets_the_most_registers_that_fit(install, threads, registers):
    driver, a = install(registers=200), np.zeros(threads, np.int32)
    with lanewise.device("cuda"):
        add[1, threads, 0, 50000](a, 1)
    assert a.all()
    assert driver.objects[int(driver.calls["cuLaunchKernel"][0])].loaded.registers == registers


def test_each_gpu_keeps_its_own_arrays(driver):
    first = zeros()
    assert [gpu.retained for gpu in driver.gpus] == [True, False]
    with lanewise.device("cuda:1"):
        second = zeros()
        add[1, 8](second, 2)
        assert cuda.get_current_device().id == 1
        with pytest.raises(DeviceError, match="cuda:0"):
            add[1, 8](first, 1)
    with lanewise.device("cpu"), pytest.raises(DeviceError, match="cuda:1"):
        add[1, 8](second, 1)
    assert second.copy_to_host().tolist() == [2] * 8


def test_another_librarys_context_stays_current(driver):
    driver.cuCtxPushCurrent(driver.cuDevicePrimaryCtxRetain(1)[1])
    a = np.zeros(8, np.int32)
    add[1, 8](a, 1)
    assert (a.tolist(), driver.gpu.number) == ([1] * 8, 1)
    driver.cuCtxPopCurrent()


def test_threads_share_a_gpu(driver):
    together = threading.Barrier(4)

    def work(amount):
        with lanewise.device("cuda"):
            stream = cuda.per_thread_default_stream()
            a = zeros(stream=stream)
            together.wait()
            add[1, 8, stream](a, amount)
            stream.synchronize()
            return a[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gpus": 0}, "CUDA_ERROR_NO_DEVICE.*nvidia-smi"),
        ({"capability": (6, 1)}, "compute capability 6.1"),
        ({"version": 11080}, "driver provides CUDA 11"),
    ],
)
def test_an_unusable_gpu_is_refused_with_the_reason(install, settings, message):
    install(**settings)
    with pytest.raises(CudaSupportError, match=message):
        lanewise.device("cuda")


def test_a_driver_for_cuda_12_is_told_its_extra(install, monkeypatch):
    monkeypatch.setattr(install(version=12080), "CUDA_VERSION", 13000)
    with pytest.raises(CudaSupportError, match="install lanewise with its extra `cuda12`"):
        lanewise.device("cuda")


def test_missing_packages_are_named(install, monkeypatch):
    install()
    monkeypatch.setattr(libdevice, "_FILE", "absent")
    monkeypatch.setattr(libdevice, "locate", libdevice.locate.__wrapped__)
    with pytest.raises(CudaSupportError, match="nvidia-nvvm"):
        lanewise.device("cuda")
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(CudaSupportError, match="`cuda-bindings` is missing"):
        lanewise.device("cuda")


@pytest.mark.parametrize(
    ("gpus", "visible", "expected", "warns"), [(1, "0", "cuda:0", 0), (0, "0", "cpu", 1), (0, "", "cpu", 0)]
)
def test_the_default_device_on_a_machine_with_a_driver(install, monkeypatch, gpus, visible, expected, warns):
    install(gpus=gpus)
    monkeypatch.setattr(selection, "_has_driver", lambda: True)
    monkeypatch.delenv("LANEWISE_DEVICE", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert str(selection.default_device.__wrapped__()) == expected
    assert [warning.category for warning in caught] == [LanewiseWarning] * warns
