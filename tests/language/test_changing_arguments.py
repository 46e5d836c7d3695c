"""A callable that is passed to a kernel acts as it does at that launch."""

import dataclasses
import functools

import numpy as np
import pytest

from lanewise import cuda


@pytest.fixture
def launch():
    @cuda.jit
    def kernel(f, out):
        out[0] = f(1)

    def run(f):
        kernel[1, 1](f, out := np.zeros(1))
        return out[0]

    run.kernel = kernel
    return run


@dataclasses.dataclass
class Scale:
    factor: object = 2
    launches: int = 0

    def apply(self, x):
        return self.factor * x

    def __call__(self, x):
        return self.doubled * x

    @property
    def doubled(self):
        return 2 * self.factor


def test_a_bound_method_sees_its_object(launch):
    scale = Scale()
    for scale.factor in (2, 5, 5.5, np.float32(0.1), 2):
        assert (launch(scale.apply), launch(scale)) == (scale.apply(1), scale(1))
    assert launch(Scale(7)) == 14


def test_only_a_change_that_the_kernel_reads_compiles_it_again(launch):
    scale = Scale()
    launch(scale.apply)
    before = list(launch.kernel.overloads.values())
    scale.launches += 1
    assert launch(scale.apply) == 2
    assert list(launch.kernel.overloads.values()) == before


def test_objects_and_arrays_that_an_argument_holds(launch):
    class Layer:
        bias = 0

        def __init__(self):
            self.inner, self.weights = (Scale(),), np.ones(2)

        def apply(self, x):
            return self.inner[0].apply(x) * self.weights[1] + self.bias

    layer = Layer()
    assert launch(layer.apply) == 2
    layer.inner[0].factor = 3
    assert launch(layer.apply) == 3
    layer.weights[1] = 2
    assert launch(layer.apply) == 6
    Layer.bias = 10
    assert launch(layer.apply) == 16
    for weight in (4.0, 5.0):
        layer.weights = cuda.to_device(np.full(2, weight))
        assert launch(layer.apply) == 3 * weight + 10


def test_closures_defaults_and_partials(launch):
    def function(x, step=1, *, shift=0):
        return x * factor + step + shift

    factor, preset = 2, functools.partial(function, step=10)
    assert (launch(function), launch(preset)) == (3, 12)
    factor = 3
    assert (launch(function), launch(preset)) == (4, 13)
    function.__defaults__, preset.keywords["step"] = (5,), 20
    assert (launch(function), launch(preset)) == (8, 23)
    function.__kwdefaults__["shift"] = 100
    assert (launch(function), launch(preset)) == (108, 123)


def test_a_class_as_an_argument():
    class Settings:
        size = 1

    kernel, out = cuda.jit(lambda settings, out: out.fill(settings.size)), np.zeros(1)
    for Settings.size in (1, 2):
        kernel[1, 1](Settings, out)
        assert out[0] == Settings.size


def test_a_dtype_as_an_argument_is_compiled_once():
    kernel, out = cuda.jit(lambda dtype, out: out.fill(np.iinfo(dtype).max)), np.zeros(1)
    overloads = []
    for _ in range(2):
        kernel[1, 1](np.dtype(np.int8), out)
        overloads += kernel.overloads.values()
    assert out[0] == 127
    assert overloads[0] is overloads[1]


def test_equal_objects_need_not_act_alike(launch):
    class Loose(Scale):
        def __eq__(self, other):
            return True

        def __hash__(self):
            return 0

    assert [launch(Loose(factor)) for factor in (1, 2)] == [2, 4]


def test_a_device_function_keeps_the_closure_that_it_was_compiled_with(launch):
    factor = 2
    function = cuda.jit(lambda x: x * factor, device=True)
    assert launch(function) == 2
    factor = 3
    assert launch(function) == 2


def test_a_wrapper_of_a_device_function_is_not_skipped(launch):
    inner = cuda.jit(lambda x: x + 1, device=True)

    @functools.wraps(inner)
    def wrapper(x):
        return 10 * inner(x)

    assert launch(cuda.jit(wrapper, device=True)) == 20
