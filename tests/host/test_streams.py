"""On the CPU, a kernel that may wait for the host runs in the background, and later work keeps its order."""

import asyncio
import faulthandler
import gc
import sys
import threading
import weakref

import numpy as np
import pytest

from lanewise import cuda
from lanewise._runtime.devices.cpu import queues
from lanewise.errors import RaceError


@cuda.jit(device=True)
def wait_for(flag, value=1):
    while cuda.atomic.add(flag, 0, 0) < value:
        pass


@cuda.jit
def store_when_told(flag, a, index, value):
    wait_for(flag)
    a[index] = value


@cuda.jit
def double(a):
    a[cuda.grid(1)] *= 2


@pytest.fixture
def flag(cpu):
    """A mapped word for kernels to wait on. A hang ends the run, and a failed test leaves nothing waiting."""
    faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
    yield (flag := cuda.mapped_array(1, np.int32))
    flag[0] = 1000
    cuda.synchronize()
    faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize("make", [cuda.stream, cuda.default_stream, cuda.per_thread_default_stream, int])
def test_a_kernel_waits_for_the_host(flag, make):
    stream, a = make(), cuda.to_device(np.zeros(1))
    for value in range(4):
        flag[0] = 0
        store_when_told[1, 1, stream](flag, a, 0, value)
        flag[0] = 1
        assert a[0] == value


def test_two_streams_wait_for_each_other(flag):
    @cuda.jit
    def rally(ball, first):
        for turn in range(first, 6, 2):
            wait_for(ball, turn)
            cuda.atomic.add(ball, 0, 1)

    ball = cuda.to_device(np.zeros(1, np.int32))
    for first in (1, 0):
        rally[1, 1, cuda.stream()](ball, first)
    assert ball[0] == 6


def test_a_copy_on_another_stream_releases_a_kernel(flag):
    told, a = cuda.to_device(np.zeros(1, np.int32)), cuda.to_device(np.zeros(1))
    store_when_told[1, 1, cuda.stream()](told, a, 0, 5)
    told.copy_to_device(np.ones(1, np.int32), cuda.stream())
    assert np.asarray(a, copy=False)[0] == 5


@pytest.mark.parametrize("make", [np.zeros, cuda.pinned_array])
def test_later_work_keeps_the_streams_order(flag, make):
    stream, start, end, seen = cuda.stream(), cuda.event(), cuda.event(), []
    a, b, host, source = cuda.to_device(np.zeros(2)), cuda.to_device(np.ones(2)), make(2), np.full(1, 7.0)
    for _ in range(4):
        double[1, 2, stream](b)  # so that the next has a shortcut, which it must not take
    start.record(stream)
    store_when_told[1, 1, stream](flag, a, 0, 3)
    a[1:].copy_to_device(source, stream)
    source[0] = -1  # ordinary memory has been read by now
    a.copy_to_host(host, stream)
    stream.add_callback(lambda *_: seen.extend([host.tolist(), a.copy_to_host().tolist()]))
    b.copy_to_device(host, stream)
    double[1, 2, stream](b)
    a.copy_to_device(b, stream)
    end.record(stream)
    assert start.query() and not end.query() and not seen
    flag[0] = 1
    end.synchronize()
    assert end.query() and start.elapsed_time(end) > 0
    assert seen == [[3, 7]] * 2
    assert a.copy_to_host().tolist() == [6, 14]


def test_streams_are_ordered_by_events_and_by_the_default_stream(flag):
    first, second, third, event = cuda.stream(), cuda.stream(), cuda.stream(), cuda.event()
    a, free = cuda.to_device(np.zeros(1)), cuda.to_device(np.ones(1))
    store_when_told[1, 1, first](flag, a, 0, 1)
    event.record(first)
    event.wait(second)
    double[1, 1, second](a)
    double[1, 1, third](free)
    assert free.getitem(0, third) == 2
    double[1, 1](a)
    double[1, 1, third](a)
    flag[0] = 1
    third.synchronize()
    assert a.getitem(0, third) == 8


def test_a_launch_with_host_arrays_is_done_when_it_returns(flag):
    stream, a, host = cuda.stream(), cuda.to_device(np.zeros(1)), np.zeros(1)
    store_when_told[1, 1, stream](flag, a, 0, 4)
    threading.Timer(0.05, flag.fill, [1]).start()
    cuda.jit(lambda host, a: host.fill(a[0]))[1, 1, stream](host, a)
    assert host[0] == 4
    store_when_told[1, 1, stream](flag, host, 0, 5)
    assert host[0] == 5


def test_memory_is_freed_after_the_work_that_uses_it(flag):
    stream, a = cuda.stream(), cuda.device_array(1)
    store_when_told[1, 1, stream](flag, a, 0, 1)
    memory = weakref.ref(a.gpu_data.owner)
    del a
    gc.collect()
    assert memory() is not None
    flag[0] = 1
    stream.synchronize()
    assert memory() is None


def test_the_first_error_is_raised_once_by_a_wait_for_its_stream(flag):
    stream, other, event, a = cuda.stream(), cuda.stream(), cuda.event(), cuda.to_device(np.zeros(1))
    for index in (5, 6, 0):
        store_when_told[1, 1, stream](flag, a, index, 1)
    event.record(stream)
    flag[0] = 1
    while not event.query():
        pass
    other.synchronize()
    with pytest.raises(IndexError, match="index 5"):
        event.synchronize()
    assert a[0] == 1


def test_an_error_is_raised_though_another_kernel_waits_for_the_one_that_failed(flag, monkeypatch):
    monkeypatch.setattr(queues, "_PATIENCE", 0.01)
    a, told = cuda.to_device(np.zeros(1)), cuda.to_device(np.ones(1, np.int32))
    store_when_told[1, 1, cuda.stream()](flag, a, 0, 1)
    store_when_told[1, 1, cuda.stream()](told, a, 5, 1)
    with pytest.raises(IndexError):
        cuda.synchronize()


def test_checking_mode_and_callbacks_report_at_the_next_wait(flag):
    stream, checked = (
        cuda.stream(),
        cuda.jit(lambda flag, a: (wait_for(flag), a.fill(cuda.grid(1)))[1], check=True),
    )
    checked[2, 1, stream](flag, cuda.device_array(1))
    flag[0] = 1
    with pytest.raises(RaceError):
        stream.synchronize()
    flag[0] = 0
    store_when_told[1, 1, stream](flag, cuda.device_array(1), 0, 1)
    stream.add_callback(lambda *_: 1 / 0)
    flag[0] = 1
    with pytest.raises(ZeroDivisionError):
        stream.synchronize()


def test_a_stream_can_be_awaited(flag):
    async def main():
        store_when_told[1, 1, stream](flag, cuda.device_array(1), 0, 1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(stream.async_done(), 0.01)
        asyncio.get_running_loop().call_soon(flag.fill, 1)
        return await stream.async_done()

    stream = cuda.stream()
    assert asyncio.run(main()) is stream


def test_ctrl_c_a_fork_and_the_exit_leave_no_kernel_waiting(python):
    program = """
        import os, signal, threading, warnings
        import numpy as np
        from lanewise import cuda

        @cuda.jit
        def count_when_told(flag, a):
            while cuda.atomic.add(flag, 0, 0) == 0:
                pass
            cuda.atomic.add(a, 0, 1)

        def count():
            count_when_told[4, 1, stream](cuda.to_device(np.ones(1, np.int32)), a)
            return int(a[0])

        warnings.filterwarnings("ignore", ".*fork")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        never, a, stream = cuda.mapped_array(1, np.int32), cuda.device_array(1), cuda.stream()
        for _ in range(2):
            count_when_told[4, 1, stream](never, a)
        if hasattr(os, "fork"):
            if os.fork() == 0:
                os._exit(count())
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 4
        try:
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            stream.synchronize()
        except KeyboardInterrupt:
            print(count())
        count_when_told[4, 1, stream](never, a)
        """
    output = python("main.py", files={"main.py": program}, LANEWISE_DEVICE="cpu")
    assert output.split()[0] == "4" and "stopped at exit" in output
