"""Lets PyTorch's `"cuda"` tensors live on the CPU, and say that they are on a GPU.

A tensor is on the GPU if its storage has a mark. One of PyTorch's modes answers questions about devices.
Another passes the mark from each operator's inputs to its outputs, in the backward pass too.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

from lanewise._numba import cupy_modules
from lanewise._runtime.devices.selection import CPU, using
from lanewise._runtime.devices.streams import synchronize
from lanewise._runtime.memory.allocation import as_cuda_array, is_cuda_array
from lanewise.errors import DeviceError

torch: Any = sys.modules["torch"]  # which `install` has imported
_GPU, _HOST = torch.device("cuda", 0), torch.device("cpu")
_device_constructors = torch.utils._device._device_constructors
_MARK = "_lanewise_on_gpu"


def _tensors(*values: Any) -> Iterator[Any]:
    for each in values:
        if isinstance(each, torch.Tensor) and each.layout is torch.strided:
            yield each
        elif isinstance(each, tuple | list):
            yield from _tensors(*each)


def _is_marked(tensor: Any) -> bool:
    return any(getattr(each.untyped_storage(), _MARK, False) for each in _tensors(tensor))


def _marked(result: Any, is_on_gpu: bool = True) -> Any:
    for each in _tensors(result):
        setattr(each.untyped_storage(), _MARK, is_on_gpu)
    return result


def _names_gpu(place: Any) -> bool:
    if not isinstance(place, str | int | torch.device) or isinstance(place, bool):
        return False
    place = torch.device("cuda", place) if isinstance(place, int) else torch.device(place)
    if place.type == "cuda" and place.index:
        raise DeviceError(f"there is no device {place}; under `--torch` there is only cuda:0")
    return bool(place.type == "cuda")


def _moved(tensor: Any, is_on_gpu: bool) -> Any:
    return tensor if _is_marked(tensor) == is_on_gpu else _marked(tensor.clone(), is_on_gpu)


def _to(tensor: Any, *arguments: Any, copy: bool = False, **keywords: Any) -> Any:
    place, dtype, _, layout = torch._C._nn._parse_to(*arguments, **keywords)
    if place is not None and place.type not in ("cpu", "cuda"):
        return tensor.to(*arguments, **keywords)
    like = next(_tensors(arguments, list(keywords.values())), None)
    is_on_gpu = (
        _is_marked(like) if like is not None else _is_marked(tensor) if place is None else _names_gpu(place)
    )
    converted = tensor.to(
        dtype=dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format
    )
    return _moved(converted, is_on_gpu)


def _address(tensor: Any) -> Any:
    """Let the CPU device know the memory of an address that the program takes to be on a GPU."""
    if _is_marked(tensor):
        storage = tensor.untyped_storage()
        storage._lanewise_buffer = CPU.register(storage.data_ptr(), storage.nbytes())
    return tensor.data_ptr()


class _LegacyType(type):
    """The type of `torch.cuda.FloatTensor` and its kin."""

    on_host: Any

    def __call__(cls, *arguments: Any, device: Any = None) -> Any:
        return _moved(cls.on_host(*arguments), True)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.on_host) and _is_marked(value)


def _type(tensor: Any, dtype: Any = None, *_: Any, **__: Any) -> Any:
    if dtype is None:
        return tensor.type().replace("torch.", "torch.cuda." if _is_marked(tensor) else "torch.")
    if isinstance(dtype, torch.dtype):
        return tensor.type(dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return _moved(tensor.type(name.replace(".cuda", "")), ".cuda" in name)


def _interface(tensor: Any) -> dict[str, Any]:
    if not _is_marked(tensor):
        raise AttributeError("a tensor on the CPU has no `__cuda_array_interface__`")
    if tensor.requires_grad:
        raise RuntimeError("a tensor that requires gradients has no `__cuda_array_interface__`; detach it")
    _address(tensor)
    with using(CPU):
        return as_cuda_array(tensor).__cuda_array_interface__


def _beside(method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a method whose new tensor is on the device of the old one, unless it is given another."""

    def call(tensor: Any, *arguments: Any, device: Any = None, **keywords: Any) -> Any:
        is_on_gpu = _is_marked(tensor) if device is None else _names_gpu(device)
        return _marked(method(tensor, *arguments, **keywords), is_on_gpu)

    return call


def _gradient(tensor: Any) -> Any:
    return _marked(tensor.grad, _is_marked(tensor))


_Tensor = torch.Tensor
_ANSWERS: dict[Any, Callable[..., Any]] = {
    _Tensor.is_cuda.__get__: _is_marked,
    _Tensor.is_cpu.__get__: lambda tensor: tensor.is_cpu and not _is_marked(tensor),
    _Tensor.device.__get__: lambda tensor: _GPU if _is_marked(tensor) else tensor.device,
    _Tensor.grad.__get__: _gradient,
    _Tensor.__cuda_array_interface__.__get__: _interface,
    _Tensor.data_ptr: _address,
    _Tensor.get_device: lambda tensor: 0 if _is_marked(tensor) else -1,
    _Tensor.cuda: lambda tensor, *_, **__: _moved(tensor, True),
    _Tensor.cpu: lambda tensor, *_, **__: _moved(tensor, False),
    **{each: _beside(each) for each in (_Tensor.new, _Tensor.new_tensor, _Tensor.__deepcopy__)},
    _Tensor.to: _to,
    _Tensor.type: _type,
    _Tensor.type_as: _to,
    _Tensor.pin_memory: lambda tensor, *_: tensor,
    _Tensor.record_stream: lambda tensor, stream: None,
}


class _Devices(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    is_default = False  # whether new tensors go to the GPU

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = {name: each for name, each in (keywords or {}).items() if name != "pin_memory"}
        if answer := _ANSWERS.get(function):
            return answer(*arguments, **keywords)
        if self.is_default and keywords.get("device") is None and function in _device_constructors():
            keywords["device"] = _GPU
        if (place := keywords.get("device")) is None or function in (torch.device, torch._C._nn._parse_to):
            return function(*arguments, **keywords)
        is_on_gpu = _names_gpu(place)
        result = function(*arguments, **keywords | ({"device": _HOST} if is_on_gpu else {}))
        is_view = function in (torch.as_tensor, torch.asarray) and not is_cuda_array(arguments[0])
        return (
            _moved(result, is_on_gpu)
            if is_view or any(result is each for each in arguments)
            else _marked(result, is_on_gpu)
        )


class _Marks(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result, inputs = operator(*arguments, **keywords or {}), list(_tensors(arguments))
        with torch._C.DisableTorchFunction():
            if any(map(_is_marked, inputs)):
                old = [each.untyped_storage() for each in inputs]
                _marked(
                    [
                        each
                        for each in _tensors(result)
                        if not any(each.untyped_storage() is one for one in old)
                    ]
                )
        return result


class Stream(cupy_modules.Stream):
    cuda_stream, device = 0, _GPU

    def _in_order(self, *arguments: Any) -> bool:
        return True

    wait_stream = query = _in_order

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record()
        return event


class Event(cupy_modules.Event):
    def _in_order(self, *arguments: Any) -> bool:
        return True

    wait = query = _in_order

    def elapsed_time(self, end: Event) -> float:
        return self._event.elapsed_time(end._event)


def _properties(device: Any = None) -> SimpleNamespace:
    return SimpleNamespace(
        name=CPU.name,
        major=CPU.attribute("COMPUTE_CAPABILITY_MAJOR"),
        minor=CPU.attribute("COMPUTE_CAPABILITY_MINOR"),
        total_memory=CPU.memory_info()[1],
        multi_processor_count=CPU.attribute("MULTIPROCESSOR_COUNT"),
        warp_size=32,
    )


def _serve_legacy_types() -> None:
    for kind in ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool"):
        on_host = getattr(torch, name := f"{kind}Tensor")
        members = {"on_host": on_host, "dtype": on_host.dtype, "is_cuda": True, "__module__": "torch.cuda"}
        setattr(torch.cuda, name, _LegacyType(name, (), members))


def _serve_device_arguments(devices: _Devices) -> None:
    """Deal with the functions that take a device, and that no mode sees."""
    set_default, get_default, generator = torch.set_default_device, torch.get_default_device, torch.Generator

    def set_default_device(device: Any) -> None:
        devices.is_default = _names_gpu(device)
        set_default(None if devices.is_default else device)

    class AnyGenerator(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return generator(_HOST if _names_gpu(device) else device)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, generator)

    def restored(storage: Any, location: str) -> Any:
        if not location.startswith("cuda"):
            return None
        setattr(storage, _MARK, True)
        return storage

    torch.set_default_device, torch.Generator = set_default_device, AnyGenerator("Generator", (), {})
    torch.get_default_device = lambda: _GPU if devices.is_default else get_default()
    torch.serialization.register_package(
        0, lambda storage: getattr(storage, _MARK, None) and "cuda:0", restored
    )
    torch._C._scatter = lambda tensor, *_: [_moved(tensor, True)]  # for `DataParallel`


def serve() -> None:
    """Switch the modes on in this thread, and let `torch.cuda` answer as it does for one GPU."""
    stream = Stream()
    constants: dict[str, Any] = {
        "is_available": True,
        "is_initialized": True,
        "is_bf16_supported": True,
        "device_count": 1,
    }
    constants |= {"is_current_stream_capturing": False, "current_device": 0, "current_stream": stream}
    constants |= {"default_stream": stream, "get_device_name": CPU.name, "get_device_capability": (9, 0)}
    constants |= {f"{most}memory_{kind}": 0 for most in ("", "max_") for kind in ("allocated", "reserved")}
    idle = "init set_device empty_cache reset_peak_memory_stats manual_seed manual_seed_all set_rng_state"
    for name, value in (constants | dict.fromkeys(idle.split())).items():
        setattr(torch.cuda, name, lambda *_, value=value, **__: value)
    vars(torch.cuda).update(
        Stream=Stream,
        Event=Event,
        stream=nullcontext,
        device=nullcontext,
        synchronize=lambda device=None: synchronize(),
        mem_get_info=lambda device=None: CPU.memory_info(),
        get_device_properties=_properties,
        get_rng_state=lambda device=None: torch.get_rng_state(),
    )
    devices, backward = _Devices(), torch.autograd.function.BackwardCFunction.apply

    def backward_on_gpu(context: Any, *gradients: Any) -> Any:
        with devices:  # PyTorch has switched it off for the call that led here
            return backward(context, *gradients)

    torch.autograd.function.BackwardCFunction.apply = backward_on_gpu
    _serve_legacy_types()
    _serve_device_arguments(devices)
    devices.__enter__()
    _Marks().__enter__()
