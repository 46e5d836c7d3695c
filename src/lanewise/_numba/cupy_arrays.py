"""CuPy's array, over NumPy's. It is no subclass, since programs choose their CPU code by `np.ndarray`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, ClassVar, NoReturn, Self, cast

import numpy as np

from lanewise._lazy import cached_property
from lanewise._runtime.addresses import HostArray
from lanewise._runtime.contexts import select_device
from lanewise._runtime.devices.selection import CPU, using
from lanewise._runtime.devices.streams import synchronize
from lanewise._runtime.memory.allocation import as_cuda_array
from lanewise._runtime.memory.arrays import DeviceNDArray
from lanewise.errors import UnsupportedError

_BINARY = "add", "sub", "mul", "matmul", "truediv", "pow"
_OTHERS = "neg", "abs", "call", "getitem", "setitem", "repr", "lt", "le", "gt", "ge"


def unwrapped(value: Any) -> Any:
    if isinstance(value, ndarray):
        return value._array
    if isinstance(value, SciPyObject):
        return value._original
    if isinstance(value, FunctionType | MethodType):  # which is called back, and expects these arrays
        return lambda *arguments, **keywords: unwrapped(value(*wrapped(arguments), **keywords))
    if type(value) in (tuple, list):
        return type(value)(map(unwrapped, value))
    return {key: unwrapped(each) for key, each in value.items()} if type(value) is dict else value


def wrapped(value: Any, given: Sequence[Any] = ()) -> Any:
    """As in CuPy, a single number stays on the device, as an array with no axes."""
    if isinstance(value, np.ndarray | np.number | np.bool):
        for each in given:
            if isinstance(each, ndarray) and each._array is value:
                return each
        array = object.__new__(ndarray)
        array._array = np.asarray(value)
        return array
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(wrapped, value))
    if type(value).__module__.startswith("scipy."):
        stand_in = object.__new__(served_class(value.__class__))
        stand_in._original = value
        return stand_in
    return list(map(wrapped, value)) if type(value) is list else value


def served(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that does on these arrays what another does on NumPy's."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        return wrapped(
            function(*unwrapped(arguments), **unwrapped(keywords)), (*arguments, *keywords.values())
        )

    return functools.update_wrapper(call, function, updated=())


class _SciPyClass(type):
    _origin: type

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(type(value), _SciPyClass) and isinstance(value._original, cls._origin)


class SciPyObject(metaclass=_SciPyClass):
    """Stands for a sparse matrix, an interpolator or another object of SciPy's, on these arrays."""

    __array_ufunc__ = None  # so that `array @ matrix` is left to the matrix
    _origin: ClassVar[type] = object

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._original = self._origin(*unwrapped(arguments), **unwrapped(keywords))

    def __init_subclass__(cls) -> None:
        if "_origin" not in vars(cls):
            cls.__init__ = _refuse_subclass  # type: ignore[method-assign]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._original, name)
        return served(found) if isinstance(found, MethodType) else wrapped(found)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_original":
            vars(self)[name] = value
        else:
            setattr(self._original, name, unwrapped(value))

    def __reduce__(self) -> tuple[Any, ...]:
        return wrapped, (self._original,)

    def get(self, stream: Any = None) -> Any:
        return copy.deepcopy(self._original)


def _refuse_subclass(self: object, *arguments: object, **keywords: object) -> NoReturn:
    raise UnsupportedError("under `--cupy`, the classes of `cupyx.scipy` can have no subclasses")


@functools.cache
def served_class(origin: type) -> type[SciPyObject]:
    def special(name: str) -> Callable[..., Any]:
        def method(self: SciPyObject, *arguments: Any, **keywords: Any) -> Any:
            return served(getattr(self._original, name))(*arguments, **keywords)

        return method

    binary = (side + name for side in ("", "r", "i") for name in _BINARY)
    names = (f"__{name}__" for name in (*binary, *_OTHERS))
    members = {name: special(name) for name in names if any(name in vars(each) for each in origin.__mro__)}
    return cast(
        type[SciPyObject], _SciPyClass(origin.__name__, (SciPyObject,), members | {"_origin": origin})
    )


class AlwaysCurrent:
    """A device or a stream. There is only one of each, so choosing it does nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def use(self) -> Self:
        return self

    def synchronize(self) -> None:
        synchronize()


class Device(AlwaysCurrent):
    id, compute_capability = 0, "90"

    def __init__(self, device: int | Device | None = None) -> None:
        select_device(int(device or 0))

    def __int__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "<CUDA Device 0>"

    @property
    def mem_info(self) -> tuple[int, int]:
        return CPU.memory_info()


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that a program takes to be on a GPU."""

    __module__ = "cupy"
    __array_priority__ = 100
    _array: HostArray

    def __init__(
        self, shape: Any, dtype: Any = float, memptr: Any = None, strides: Any = None, order: Any = "C"
    ) -> None:
        if memptr is not None:
            raise UnsupportedError(
                "under `--cupy`, an array cannot be made from a pointer; use `cupy.asarray`"
            )
        self._array = np.zeros(shape, dtype, order)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._array, name)
        return served(found) if callable(found) else found if name in ("shape", "strides") else wrapped(found)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("shape", "real", "imag"):
            vars(self).pop("_lent", None)
            setattr(self._array, name, unwrapped(value))
        else:
            vars(self)[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return wrapped, (self._array,)

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a CuPy array does not become a NumPy array by itself; call `.get()`")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if not isinstance(ufunc, np.ufunc):
            return NotImplemented
        result = served(getattr(ufunc, method))(*inputs, **keywords)
        outputs = keywords.get("out", ())
        return outputs[0] if len(outputs) == 1 else result

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return served(function)(*arguments, **keywords)

    @cached_property
    def _lent(self) -> DeviceNDArray:
        with using(CPU):
            return as_cuda_array(self._array)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._lent.__cuda_array_interface__

    @property
    def device(self) -> Device:
        return Device()

    @property
    def data(self) -> SimpleNamespace:
        return SimpleNamespace(ptr=self._lent.device_ctypes_pointer.value or 0, device=Device(), device_id=0)

    def get(self, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True) -> HostArray:
        synchronize()
        if out is None:
            return self._array.copy(order)
        np.copyto(out, self._array)
        return cast(HostArray, out)

    def set(self, arr: Any, stream: Any = None) -> None:
        self._lent.copy_to_device(arr)

    def __getitem__(self, key: Any) -> Any:
        key = unwrapped(key)
        parts = key if isinstance(key, tuple) else (key,)
        is_element = len(parts) == self._array.ndim and all(
            isinstance(each, int | np.integer) for each in parts
        )
        return wrapped(self._array[(*parts, ...) if is_element else key])  # even one element is a view

    def __setitem__(self, key: Any, value: Any) -> None:
        self._array[unwrapped(key)] = unwrapped(value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self._array)))


def _forwarded(name: str) -> Callable[..., Any]:
    return lambda self, *arguments, **keywords: getattr(self._array, name)(*arguments, **keywords)


for _name in (
    "len",
    "bool",
    "int",
    "float",
    "complex",
    "index",
    "repr",
    "str",
    "format",
    "dlpack",
    "dlpack_device",
):
    setattr(ndarray, f"__{_name}__", _forwarded(f"__{_name}__"))
for _name in ("item", "tolist", "tobytes"):
    setattr(ndarray, _name, _forwarded(_name))
