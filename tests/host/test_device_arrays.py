import gc
import os
import pickle
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import lanewise
from lanewise import cuda

CUBE = np.arange(120, dtype=np.int32).reshape(4, 5, 6)


@cuda.jit
def double(a):
    a[cuda.grid(1)] *= 2


@settings(max_examples=150)
@given(st.data(), st.sampled_from("CF"), st.sampled_from("CF"))
def test_views_match_numpy(data, memory_order, order):
    host = np.array(CUBE, order=memory_order)
    key = data.draw(arrays.basic_indices(host.shape, min_dims=1, allow_newaxis=True))
    with lanewise.device("cpu"):
        expected, view = host[key], cuda.to_device(host)[key]
    assert_array_equal(view.copy_to_host(), expected, strict=True)
    assert view.is_c_contiguous() == expected.flags.c_contiguous
    assert view.is_f_contiguous() == expected.flags.f_contiguous
    if expected.size:
        divisor = data.draw(st.sampled_from([n for n in range(1, 121) if expected.size % n == 0]))
        shape = data.draw(st.permutations([divisor, 1, -1]))
        reshaped = expected.reshape(shape, order=order)
        if np.shares_memory(reshaped, host):
            assert_array_equal(view.reshape(shape, order=order).copy_to_host(), reshaped)
        else:
            with pytest.raises(NotImplementedError, match="copy"):
                view.reshape(shape, order=order)


def test_copies_and_assignments_match_numpy(either_memory):
    host, device = CUBE.copy(), cuda.to_device(CUBE)
    for array in (host, device):
        array[1, 2, 3] = -1
        array[::2, 1:, ::-3] = 7.9
        array[3] = [1, 2, 3, 4, 5, 6]
        array[:, 1:] = array[:, :-1]
        array[0, :4, :5] = array[:, :, 2]
    assert_array_equal(device, host)
    assert device[-1, 2, 3] == host[-1, 2, 3]
    assert_array_equal(device.transpose((1, 2, 0)), host.transpose(1, 2, 0))
    assert_array_equal(device[:1, :, 2:3].squeeze(), host[0, :, 2])
    assert_array_equal(device.ravel().view(np.uint8), host.ravel().view(np.uint8))
    assert [len(part) for part in device.split(3)] == [3, 1]

    landing = np.zeros((5, 12), np.int32)
    device[2].copy_to_host(landing[:, ::2])
    assert_array_equal(landing[:, ::2], host[2])
    assert not landing[:, 1::2].any()
    device[2].copy_to_device(np.asfortranarray(CUBE[0]))
    assert_array_equal(device[2], CUBE[0])


@pytest.mark.parametrize("host", [CUBE.T, CUBE.transpose(1, 0, 2), CUBE[:, ::-2], CUBE[:0], np.array(3.0)])
def test_a_round_trip_keeps_values_and_axis_order(either_memory, host):
    device = cuda.to_device(host)
    assert_array_equal(device.copy_to_host(), host, strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(device)).copy_to_host(), host, strict=True)
    assert device.__cuda_array_interface__["data"][0] % 128 == 0
    if host.size:
        assert device.strides == np.empty_like(host).strides == cuda.device_array_like(host).strides


def test_records_and_vectors(either_memory):
    host = np.zeros(3, np.dtype([("id", "i2"), ("at", "f4", 2)], align=True))
    device = cuda.to_device(host)
    device[1]["id"], device["at"] = 5, [1, 2]
    assert (device[1]["id"], device[2]["at"][1], device[1].copy_to_host()["id"]) == (5, 2, 5)

    vectors = cuda.device_array(3, cuda.float32x4)
    vectors[:] = cuda.float32x4(1, 2, 3, 4)
    cuda.as_scalars(vectors)[1, 2] = 9
    assert cuda.float32x4(vectors[1]) == cuda.float32x4(1, 2, 9, 4)
    assert cuda.as_vectors(cuda.as_scalars(vectors)[:, :2]).dtype == cuda.float32x2.dtype
    assert vectors.view(lanewise.float32).shape == (12,)


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda a: a[4], IndexError, "index 4 is out of bounds for axis 0"),
        (lambda a: a[0, 0, 0, 0], IndexError, "too many"),
        (lambda a: a[[0, 1]], IndexError, "copy_to_host"),
        (lambda a: a[np.array([0, 1])], IndexError, "copy_to_host"),
        (lambda a: a.setitem(0, [1, 2]), ValueError, "broadcast"),
        (lambda a: a.reshape(7, -1), ValueError, "size 120"),
        (lambda a: a[::2].ravel(), NotImplementedError, "copy"),
        (lambda a: a.squeeze(0), ValueError, "length is not 1"),
        (lambda a: a.transpose((0, 0, 1)), ValueError, "repeated"),
        (lambda a: a.copy_to_device(CUBE.astype("f4")), TypeError, "dtype"),
        (lambda a: a.copy_to_host(CUBE[1:].copy()), ValueError, "shape"),
        (lambda a: cuda.device_array(-1), ValueError, "shape"),
        (lambda a: cuda.device_array(2.0), TypeError, "integers"),
        (lambda a: cuda.device_array(2**70), MemoryError, "larger"),
        (lambda a: cuda.device_array(2, object), TypeError, "objects"),
        (lambda a: cuda.to_device(np.ma.zeros(2)), TypeError, "mask"),
    ],
)
def test_mistakes_are_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake(cuda.to_device(CUBE))


def test_the_constructor_reinterprets_memory_within_its_bounds():
    class Special(cuda.devicearray.DeviceNDArray):
        pass

    whole = cuda.to_device(np.ones(6))
    double[1, 3](Special(3, 16, np.float64, gpu_data=whole.gpu_data))
    assert whole.copy_to_host().tolist() == [2, 1] * 3
    with pytest.raises(ValueError, match="outside"):
        Special(4, 16, np.float64, gpu_data=whole.gpu_data)
    with pytest.raises(AttributeError):
        whole.shape = 2, 3


def test_memory_lives_as_long_as_a_view(cpu):
    whole = cuda.to_device(np.arange(8))
    view, memory = whole[4:], weakref.ref(whole._view.owner)
    double[1, 4](view)
    del whole
    gc.collect()
    assert_array_equal(view, [8, 10, 12, 14])
    del view
    assert memory() is None


@pytest.mark.parametrize("make", [cuda.mapped_array, cuda.managed_array])
def test_kernels_use_mapped_memory_in_place(separate, make):
    array = make(6, np.float32)
    array[:] = 1
    double[1, 3](array[::2])
    cuda.synchronize()
    assert array.tolist() == [2, 1] * 3
    assert not separate.uploads
    double[1, 6](result := array + 1)  # of the same class, but in ordinary memory
    assert result.tolist() == [6, 4] * 3


def test_pinned_memory_streams_and_events(either_memory):
    stream, start, end, calls = cuda.stream(), cuda.event(), cuda.event(), []
    host = cuda.pinned_array_like(np.zeros(4))
    host[:] = 3
    with stream.auto_synchronize():
        start.record(stream)
        device = cuda.to_device(host, stream)
        double[1, 4, stream](device)
        device.copy_to_host(host, stream)
        end.record(stream)
    stream.add_callback(lambda *arguments: calls.append(arguments), "done")
    stream.synchronize()
    assert host.tolist() == [6] * 4
    assert end.query() and cuda.event_elapsed_time(start, end) >= 0
    assert calls == [(stream, 0, "done")]
    with pytest.raises(RuntimeError, match="record"):
        start.elapsed_time(cuda.event())

    plain = np.ones(4)
    with cuda.mapped(plain) as view:
        double[1, 4](view)
    assert plain.tolist() == [2] * 4


PADDED = np.dtype([("small", np.uint8), ("large", np.int64)], align=True)
NEW_MEMORY = {
    "device_array": lambda count: cuda.device_array(count, np.int64),
    "device_array_like": lambda count: cuda.device_array_like(np.ones(count)),
    "to_device without a copy": lambda count: cuda.to_device(np.ones(count), copy=False),
    "the padding of records": lambda count: cuda.to_device(np.zeros(count // 2, PADDED)).view(np.uint8),
    "the constructor": lambda count: cuda.devicearray.DeviceNDArray(count, None, np.int64),
    "pinned_array": cuda.pinned_array,
    "mapped_array": cuda.mapped_array,
    "managed_array": cuda.managed_array,
}


@pytest.mark.parametrize("kind", NEW_MEMORY)
def test_new_memory_on_the_cpu_holds_nothing_of_earlier_arrays(cpu, kind):
    for count in (16, 5000) * 10:
        cuda.to_device(np.full(count, -1))
        assert not np.asarray(NEW_MEMORY[kind](count)).any()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_large_new_array_takes_no_memory_until_it_is_used(cpu):
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident_bytes()
    large = cuda.device_array(2**29, np.uint8)
    assert large[2**28] == 0
    assert resident_bytes() - before < 2**26


def test_numpys_methods_give_numpys_answers(either_memory):
    host = (np.arange(24) * (1 - 2j)).astype(np.complex64).reshape(2, 3, 4)[:, ::-1, ::2]
    array = cuda.to_device(np.repeat(host, 2, axis=2))[..., ::2]
    for use in (
        lambda a: a.astype(np.complex128),
        lambda a: a.astype(str),
        lambda a: a.swapaxes(0, -1).flatten(),
        lambda a: np.isreal(a) * a.real,
        lambda a: a.flatten("F"),
        lambda a: a.transpose(1, 2, 0),
        lambda a: a.argmin(axis=1),
        lambda a: np.mean(a, axis=0),
        lambda a: (a.max(), complex(a[1, 1, 1, ...]), a[0, 0].item(1)),
    ):
        np.testing.assert_array_equal(np.asarray(use(array)), use(host), strict=True)
    assert (array.tolist(), array.tobytes()) == (host.tolist(), host.tobytes())
    assert array.astype(array.dtype, copy=False) is array
    with pytest.raises(ValueError, match="read-only"):
        array.imag[0] = 0
    with pytest.raises(TypeError, match="regroup"):
        array.astype(cuda.float32x2)


def test_fill_takes_one_element(either_memory):
    numbers, vectors = cuda.to_device(np.ones(3, np.complex64)), cuda.device_array(2, cuda.int32x2)
    numbers[1:].fill(1 + 2j)
    assert numbers.tolist() == [1, 1 + 2j, 1 + 2j]
    for value, expected in ((3, (3, 3)), (cuda.int32x2(1, 2), (1, 2)), ((4, 5), (4, 5))):
        vectors.fill(value)
        assert vectors.tolist() == [expected] * 2
    for many in ([1, 2, 3], numbers):
        with pytest.raises(ValueError, match="one element"):
            numbers.fill(many)


def test_flags_answer_as_numpys_do():
    host = np.zeros((4, 4), [("byte", np.uint8), ("word", np.int32)])
    array = cuda.to_device(host)
    for view in (lambda a: a, lambda a: a.swapaxes(0, 1), lambda a: a["word"]):
        ours, theirs = view(array).flags, view(host).flags
        for name in ("c_contiguous", "f_contiguous", "writeable", "aligned", "forc", "fnc"):
            assert getattr(ours, name) == ours[name.upper()] == getattr(theirs, name)
        assert (ours["C"], ours["F"]) == (theirs["C"], theirs["F"])
    with pytest.raises(AttributeError):
        array.flags.writeable = False
