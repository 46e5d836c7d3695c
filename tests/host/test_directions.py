"""`cuda.In`, `cuda.Out`, `cuda.InOut` and argument extensions."""

import pickle
from collections import namedtuple

import numpy as np
import pytest

from lanewise import cuda, float32
from lanewise.errors import TypingError, UninitializedError

Pair = namedtuple("Pair", "source target")


def reverse_and_clear(source, target):
    i = cuda.grid(1)
    target[i] = source[-1 - i]
    source[-1 - i] = 0


kernel = cuda.jit(reverse_and_clear)


@pytest.mark.parametrize("wrap", [cuda.In, cuda.InOut])
def test_only_in_keeps_an_array_whole(either_memory, wrap):
    for _ in range(4):  # later launches may take a shortcut
        source, target = np.arange(1, 5), np.zeros(4, int)
        kernel[1, 4](wrap(source), target=cuda.Out(target))
        assert target.tolist() == [4, 3, 2, 1]
        assert source.tolist() == ([1, 2, 3, 4] if wrap is cuda.In else [0] * 4)


@pytest.mark.parametrize("separates", [False, True])
def test_one_array_goes_in_and_comes_out(either_memory, separates):
    @cuda.jit(separate_host_arrays=separates)
    def from_pair(target, pair, record):
        reverse_and_clear(pair.source, target)
        record.count = 7

    a, records = np.arange(100), np.zeros(1, [("count", np.int32)])
    from_pair[1, 100](cuda.Out(a), Pair(cuda.In(a), None), cuda.In(records[0]))
    assert a.tolist() == list(range(99, -1, -1)) and records["count"] == 0


def test_the_wrappers_save_copies(separate):
    kernel[1, 4](cuda.In(np.arange(4, dtype=np.int16)), cuda.Out(np.zeros(4, np.int64)))
    assert (separate.uploads, separate.downloads) == ([8], [32])


def test_a_device_array_is_used_in_place_and_a_list_is_refused():
    source, target = cuda.to_device(np.arange(1, 5)), cuda.device_array(4, int)
    kernel[1, 4](cuda.In(source), cuda.Out(target))
    assert (source.copy_to_host().tolist(), target.copy_to_host().tolist()) == ([0] * 4, [4, 3, 2, 1])
    with pytest.raises(TypingError, match=r"argument `source`.*`list`"):
        kernel[1, 4](cuda.In([1, 2, 3, 4]), target)


def test_checking_mode_knows_that_out_starts_unwritten(cpu):
    @cuda.jit(check=True)
    def add_to(a, clears):
        i = cuda.grid(1)
        if clears:
            a[i] = 0
        a[i] += i

    a = np.ones(6)
    add_to[1, 3](cuda.Out(a[::2]), True)
    assert a.tolist() == [0, 1, 1, 1, 2, 1]
    with pytest.raises(UninitializedError):
        add_to[1, 3](cuda.Out(a[::2]), False)


class Lists:
    """Passes a list as an array, and a float as a float32."""

    def prepare_args(self, type, value, stream, retr):
        if isinstance(value, list):
            array = np.array(value)
            retr.append(lambda: value.__setitem__(slice(None), array.tolist()))
            return type, array
        return (float32 if isinstance(value, float) else type), value


def test_an_extension_replaces_arguments():
    @cuda.jit(extensions=[Lists()])
    def store(pair):
        pair.target[0] = pair.source

    for each in (store, store.specialize(Pair(0.0, [0.0]))):
        each[1, 1](Pair(0.1, numbers := [0.0]))
        assert numbers == [float(np.float32(0.1))]
    assert b"Lists" in pickle.dumps(store)


def test_an_extension_that_is_added_late_is_used():
    class InputsByDefault:
        def prepare_args(self, type, value, **_):
            return type, cuda.args.wrap_arg(value, cuda.In)

    launch, a = cuda.jit(reverse_and_clear)[1, 4], np.ones(4)
    for _ in range(4):
        launch(np.ones(4), a)
    launch.dispatcher.extensions.append(InputsByDefault())
    launch(np.zeros(4), a)
    assert a.tolist() == [1] * 4
