"""A repeated launch with NumPy's or another library's arrays follows every change in them."""

import gc
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from gpu import toolkit
from gpu.test_device import Foreign, add, zeros
from gpu.test_ordering import WAITS, calls_of, capture, copy

import lanewise
from lanewise import cuda
from lanewise.errors import DeviceError, TypingError, UnsupportedError

toolkit.require()


def repeat(launch, *arguments):
    """Launch often enough that the next launch takes a shortcut."""
    for _ in range(3):
        launch(*arguments)


def counting(driver):
    return Foreign(driver, np.arange(8, dtype=np.int32))


def test_an_interface_is_read_at_every_launch(driver):
    @cuda.jit
    def describe(out, a):
        out[0], out[1], out[2] = len(a), a[0], a[len(a) - 1]

    theirs, out = counting(driver), zeros()
    interface = theirs.__cuda_array_interface__
    for change, expected in [
        ({}, [8, 0, 7]),
        ({"shape": (3,)}, [3, 0, 2]),
        ({"data": (theirs.address + 16, False)}, [3, 4, 6]),
        ({"strides": (-8,)}, [3, 4, 0]),
        ({"strides": None, "typestr": "<i2"}, [3, 4, 5]),
    ]:
        interface.update(change)
        describe[1, 1](out, theirs)
        assert out.copy_to_host().tolist()[:3] == expected
        repeat(describe[1, 1], out, theirs)


def test_a_repeat_refuses_what_a_first_launch_does(driver):
    theirs, host = counting(driver), np.zeros(8, np.int32)
    interface = theirs.__cuda_array_interface__
    driver.cuCtxPushCurrent(driver.cuDevicePrimaryCtxRetain(1)[1])
    elsewhere = int(driver.cuMemAlloc(32)[1])
    driver.cuCtxPopCurrent()
    repeat(add[1, 8], theirs, 0)
    for change, error, message in [
        ({"data": (theirs.address, True)}, TypingError, "read-only"),
        ({"data": (elsewhere, False)}, DeviceError, "cuda:1"),
        ({"data": (host.ctypes.data, False)}, DeviceError, "in no GPU's memory"),
        ({"mask": theirs}, UnsupportedError, "masked"),
    ]:
        theirs.__cuda_array_interface__ = interface | change
        with pytest.raises(error, match=message):
            add[1, 8](theirs, 1)
    theirs.__cuda_array_interface__, theirs.requires_grad = interface, True
    with pytest.raises(TypingError, match=r"argument `a`.*requires gradients"):
        add[1, 8](theirs, 1)
    repeat(add[1, 8], host, 0)
    for array, message in [
        (host.astype(object), "argument `a`"),
        (np.frombuffer(bytes(32), np.int32), "read-only"),
    ]:
        with pytest.raises(TypingError, match=message):
            add[1, 8](array, 1)


@pytest.mark.parametrize("has_other_context", [False, True])
def test_a_repeat_is_ordered_on_the_stream_that_is_named_now(driver, has_other_context):
    repeat(add[1, 8], counting(driver), 0)
    theirs = counting(driver)  # its numbers are still on their way, on a new stream
    driver.cuCtxPushCurrent(driver.cuDevicePrimaryCtxRetain(int(has_other_context))[1])
    with calls_of(driver) as calls:
        add[1, 8](theirs, 10)
    assert int(driver.cuCtxPopCurrent()[1]) == int(driver.cuDevicePrimaryCtxRetain(int(has_other_context))[1])
    assert not WAITS & set(calls)
    assert theirs.read(theirs.address, theirs.stream) == list(range(10, 18))


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_repeat_with_pytorch_or_cupy_is_one_call_until_their_stream_changes(driver, monkeypatch, library):
    current = SimpleNamespace(cuda_stream=0, ptr=0)
    streams = SimpleNamespace(current_stream=lambda gpu: current, get_current_stream=lambda gpu: current)
    monkeypatch.setitem(sys.modules, library, SimpleNamespace(Tensor=Foreign, ndarray=Foreign, cuda=streams))
    monkeypatch.setattr(Foreign, "__dlpack_device__", lambda self: (2, 0), raising=False)
    first = counting(driver)
    repeat(add[1, 8], first, 0)
    with calls_of(driver) as calls:
        add[1, 8](first, 0)
    assert calls == ["cuLaunchKernel"]
    theirs = counting(driver)
    current.cuda_stream = current.ptr = theirs.__cuda_array_interface__.pop("stream")
    add[1, 8](theirs, 10)
    assert theirs.read(theirs.address, theirs.stream) == list(range(10, 18))


def test_with_one_gpu_a_repeat_does_not_ask_where_an_array_is(install):
    driver = install(gpus=1)
    with lanewise.device("cuda"):
        theirs = counting(driver)
        theirs.read(theirs.address, theirs.__cuda_array_interface__.pop("stream"))
        repeat(add[1, 8], theirs, 1)
        with calls_of(driver) as calls:
            add[1, 8](theirs, 1)
        assert calls == ["cuLaunchKernel", "cuEventRecord"]
        assert theirs.read(theirs.address, 0) == list(range(4, 12))
        theirs.__cuda_array_interface__["data"] = 0, False
        with pytest.raises(DeviceError, match="in no GPU's memory"):
            add[1, 8](theirs, 1)


def test_a_repeat_keeps_an_array_only_until_its_kernel_ends(driver):
    def wrapped(array):
        class Wrapper:
            __cuda_array_interface__ = property(lambda self: array.__cuda_array_interface__)

        return Wrapper()

    theirs, host = counting(driver), np.zeros(8, np.int32)
    wrapper, references = wrapped(theirs), [weakref.ref(theirs), weakref.ref(host)]
    repeat(copy[1, 8], host, wrapper)
    copy[1, 8](host, wrapper)
    repeat(add[1, 8], wrapper, 1)
    add[1, 8](wrapper, 1)
    del theirs, host, wrapper
    gc.collect()
    assert [each() is None for each in references] == [False, True]
    cuda.synchronize()
    gc.collect()
    assert references[0]() is None


@pytest.mark.parametrize("names_the_stream", [False, True])
def test_a_repeat_goes_into_a_graph_unless_it_has_a_numpy_array(driver, names_the_stream):
    @cuda.jit("void(int32[::1], int32[::1], int32)")
    def gather(target, source, factor):
        target[cuda.grid(1)] += factor * source[cuda.grid(1)]

    theirs, host = Foreign(driver, np.zeros(8, np.int32)), np.arange(8, dtype=np.int32)
    launch = gather[1, 8, cuda.external_stream(theirs.stream) if names_the_stream else 0]
    repeat(launch, theirs, cuda.to_device(host), 0)
    repeat(launch, theirs, host, 0)
    ours = cuda.to_device(host)
    with capture(driver, theirs.stream) as graphs:
        launch(theirs, ours, 3)
        with pytest.raises(DeviceError, match="CUDA graph"):
            launch(theirs, host, 1)
    del ours
    cuda.synchronize()
    assert theirs.read(theirs.address, theirs.stream) == [0] * 8
    assert len(driver.objects[int(graphs[0])].actions) == 1
    driver.cuGraphLaunch(graphs[0], theirs.stream)
    assert theirs.read(theirs.address, theirs.stream) == list(range(0, 24, 3))


def test_a_refused_launch_leaves_no_copy_in_a_graph(driver):
    theirs = counting(driver)
    with capture(driver, theirs.stream) as graphs, pytest.raises(DeviceError, match="CUDA graph"):
        add[1, 8, cuda.external_stream(theirs.stream)](np.zeros(16, np.int32)[::2], 1)
    assert not driver.objects[int(graphs[0])].actions


@pytest.mark.parametrize("stream", ["default", "own", "foreign"])
def test_numpy_arguments_take_one_allocation_and_one_wait(driver, stream):
    stream = {"default": 0, "own": cuda.stream(), "foreign": cuda.external_stream(counting(driver).stream)}[
        stream
    ]
    with calls_of(driver) as calls:
        repeat(copy[1, 8, stream], np.zeros(8, np.int32), np.ones(8, np.int32))
    assert calls.count("cuStreamSynchronize") == 3
    target, source = np.zeros(9, np.int32), np.arange(100, dtype=np.int32)
    with calls_of(driver) as calls, cuda.pinned(source):
        copy[1, 8, stream](target, source)
        source[:] = -1
        assert target.tolist() == [*range(8), 0]
    names = "cuMemAllocFromPoolAsync", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuStreamSynchronize"
    assert [calls.count(name) for name in names] == [1, 2, 1, 1]
    cuda.synchronize()
    assert driver.allocated("device") == 32


def test_a_repeat_takes_numpy_arrays_that_lie_in_any_way(driver):
    @cuda.jit
    def step(others, a, b):
        for i, j in np.ndindex(a.shape):
            a[i, j] += b[i, j] + others[1][0]

    others = zeros(), cuda.to_device(np.ones(1))
    for _ in range(2):
        for views in [
            lambda x, y: (x, y),
            lambda x, y: (x[1:], y[:-1]),
            lambda x, y: (x.T, y.T),
            lambda x, y: (x[:, ::2], y[::-1, 1:]),
            lambda x, y: (x[1:], x[:-1]),
            lambda x, y: (x, x),
            lambda x, y: (x[:0], y[:0]),
            lambda x, y: (x[0][:, None], y[0][:, None]),
        ] * 2:
            found, expected = np.arange(48.0).reshape(2, 2, 4, 3)[[0, 0]]
            step[1, 1](others, *views(*found))
            step.py_func((None, [1]), *views(*expected))
            np.testing.assert_array_equal(found, expected)


def test_the_copy_of_a_strided_array_does_not_choose_the_type_for_a_dense_one(driver):
    kernel, a = cuda.jit(add.py_func), np.zeros(16, np.int32)
    repeat(kernel[1, 8], a[::2], 1)
    kernel[1, 8](a, 1)
    assert [types[0].layout for types in kernel.signatures] == ["A", "C"]


def test_a_repeat_tells_apart_the_ways_to_group_arrays_in_tuples(driver):
    @cuda.jit
    def store(first, second):
        second[0][0] = first[0][1] + 10 * len(first)

    theirs = counting(driver)
    for turn in range(8):
        b, c = np.zeros((2, 8), np.int32)
        store[1, 1](*(((theirs, b), (c,)) if turn % 2 else ((theirs,), (b, c))))
        assert [b[0], c[0]] == ([0, 21] if turn % 2 else [11, 0])


def test_a_context_that_is_current_is_not_pushed(driver):
    add[1, 8](zeros(), 1)
    with calls_of(driver) as calls:
        cuda.device_array(8)
    assert "cuMemFreeAsync" in calls
    assert "cuCtxPushCurrent" not in calls
