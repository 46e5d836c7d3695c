"""Functions of elements or of subarrays, applied over broadcast arrays by a kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from lanewise._runtime.addresses import HostArray, address_of, host_array
from lanewise._runtime.allocation import device_array
from lanewise._runtime.arrays import DeviceNDArray
from lanewise._runtime.dispatcher import Dispatcher
from lanewise._runtime.foreign import as_array, find_array
from lanewise._runtime.geometry import Geometry
from lanewise._runtime.jit import is_function, jit
from lanewise._runtime.reduction import Reduce
from lanewise._runtime.selection import CPU, using
from lanewise._runtime.streams import StreamLike
from lanewise._runtime.ufunc_kernels import loop_kernel, result_type
from lanewise._runtime.ufunc_shapes import CoreLayout, Shape
from lanewise._types.base import ArrayType, ElementType, Signature, Type, declared_type
from lanewise._types.compounds import WeakType, none
from lanewise._types.dtypes import from_dtype
from lanewise._types.ranking import ufunc_loop
from lanewise._types.signatures import read_signatures
from lanewise.errors import TypingError

Array: TypeAlias = HostArray | DeviceNDArray
Types: TypeAlias = tuple[Type, ...]

_PYTHON_NUMBERS = (bool, int, float, complex)


class UniversalFunction:
    """What `vectorize` and `guvectorize` return. Its results are device arrays if any operand is one."""

    def __init__(
        self, core: Dispatcher, signatures: Sequence[Signature], layout: str | None, target: str
    ) -> None:
        self.__name__, self.__doc__ = core.__name__, core.__doc__
        self._definition = core, tuple(signatures), layout, target
        self._core = core
        self._on_cpu = target != "cuda"
        self._is_elementwise = layout is None
        arity = len(signatures[0].args) if signatures else core.py_func.__code__.co_argcount
        self._layout = CoreLayout(((),) * arity, ((),)) if layout is None else CoreLayout.read(layout)
        self.nin, self.nout = map(len, self._layout)
        self._loops = [self._operand_types(signature) for signature in signatures]
        self._result_type = cache(partial(result_type, core))
        self._kernel = cache(partial(loop_kernel, core, self.nin + self.nout, stores_result=layout is None))

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return UniversalFunction, self._definition  # stored pickles name this class and these arguments

    def __call__(self, *operands: Any, out: Any = None, stream: StreamLike = 0) -> Any:
        if len(operands) not in (self.nin, self.nin + self.nout):
            raise TypeError(
                f"`{self.__name__}` takes {self.nin} positional arguments, or {self.nin + self.nout} with "
                f"its outputs, and was given {len(operands)}"
            )
        outputs = operands[self.nin :]
        if out is not None:
            if outputs:
                raise ValueError("the outputs were given both by position and as `out`")
            outputs = tuple(out) if isinstance(out, tuple | list) else (out,)
            if len(outputs) != self.nout:
                raise ValueError(f"`{self.__name__}` has {self.nout} outputs, and `out` gives {len(outputs)}")
        with using(CPU) if self._on_cpu else nullcontext():
            results = self._apply(operands[: self.nin], outputs or (None,) * self.nout, stream)
        return results[0] if self.nout == 1 else tuple(results) or None

    def reduce(self, arg: Any, stream: StreamLike = 0) -> Any:
        """Reduce a 1-D array with this function of two, which must be associative and commutative."""
        values = as_array(arg)
        if not self._is_elementwise or self.nin != 2:
            raise TypeError("only a function of two elements can reduce")
        if values.ndim != 1 or not values.size:
            raise TypeError(f"`reduce` takes an array with one axis that is not empty, not {values.shape}")
        dtype = _dtype(self._chosen([arg, arg], [values, values])[-1])
        with using(CPU) if self._on_cpu else nullcontext():
            return self._reducer._folded(_cast(values, dtype, stream), stream)._fetched(stream)[0]

    @cached_property
    def _in_kernels(self) -> Dispatcher:
        """The device function that a kernel gets when it calls this."""
        if not self._is_elementwise:
            raise TypingError(f"kernels cannot call the generalised ufunc `{self.__name__}`")
        return Dispatcher(self._core.py_func, self._core._options, self._definition[1], is_device=True)

    @cached_property
    def _reducer(self) -> Reduce:
        return Reduce(self._core)

    def _operand_types(self, signature: Signature) -> Types:
        """Return the types of the inputs and then the outputs, checked against the layout."""
        types, result = signature.args, signature.return_type
        if self._is_elementwise:
            if not isinstance(result, ElementType):
                raise TypingError(
                    f"the signature `{signature}` needs a result type, as in `float32(float32)`"
                )
            types += (result,)
        elif result not in (None, none):
            raise TypingError(f"a generalised ufunc fills its outputs, so `{signature}` must return `void`")
        cores = self._layout.inputs + self._layout.outputs
        if len(types) != len(cores):
            raise TypingError(
                f"the signature `{signature}` has {len(types)} operands where {len(cores)} are needed"
            )
        for number, (type, axes) in enumerate(zip(types, cores, strict=True)):
            if isinstance(type, ArrayType):
                fits = not self._is_elementwise and type.ndim == max(len(axes), 1)
            else:
                fits = (
                    isinstance(type, ElementType) and not axes and (self._is_elementwise or number < self.nin)
                )
            if not fits:
                raise TypingError(
                    f"`{type}` in the signature `{signature}` does not fit the axes ({','.join(axes)})",
                    hint="a generalised ufunc's scalar output is an array of one element, as in `float32[:]`",
                )
        return types

    def _chosen(self, given: Sequence[Any], arrays: Sequence[Array]) -> Types:
        """Return the first loop that matches exactly, or else one that needs only safe casts."""
        elements = tuple(from_dtype(array.dtype) for array in arrays)
        if not self._loops:
            return *elements, self._result_type(elements)
        types = tuple(
            WeakType(element) if type(value) in _PYTHON_NUMBERS else element
            for value, element in zip(given, elements, strict=True)
        )
        inputs = [tuple(from_dtype(_dtype(type)) for type in loop[: self.nin]) for loop in self._loops]
        if (place := ufunc_loop(types, inputs)) is not None:
            return self._loops[place]
        offered = " or ".join(f"({', '.join(map(str, loop[: self.nin]))})" for loop in self._loops)
        raise TypingError(
            f"`{self.__name__}` takes {offered}, and was given ({', '.join(str(a.dtype) for a in arrays)})",
            hint="convert the arguments with `astype`, or add a signature",
        )

    def _apply(self, given: Sequence[Any], outputs: Sequence[Any], stream: StreamLike) -> list[Any]:
        inputs = [_as_operand(value) for value in given]
        targets = [None if output is None else _as_output(output) for output in outputs]
        types = self._chosen(given, inputs)
        loop, cores = self._layout.shapes([None if a is None else a.shape for a in (*inputs, *targets)])
        on_device = any(isinstance(array, DeviceNDArray) for array in (*inputs, *targets))
        allocate: Callable[..., Array] = partial(device_array, stream=stream) if on_device else np.empty

        results: list[Array] = []
        for target, declared, core in zip(targets, types[self.nin :], cores[self.nin :], strict=True):
            if target is not None and target.shape != loop + core:
                raise ValueError(f"the output has the shape {target.shape}, where {loop + core} is needed")
            if target is not None and not np.can_cast(_dtype(declared), target.dtype, "same_kind"):
                raise TypingError(
                    f"cannot store `{_dtype(declared)}` results in an array of `{target.dtype}`"
                )
            dtype = _dtype(declared)
            results.append(allocate(loop + core, dtype) if target is None else _cast(target, dtype, stream))
        operands = []
        for value, array, declared in zip(given, inputs, types, strict=False):
            array = _cast(value if type(value) in _PYTHON_NUMBERS else array, _dtype(declared), stream)
            is_clobbered = any(self._clobbers(result, array) for result in results)
            operands.append(array.copy() if is_clobbered else array)
        self._launch([*operands, *results], types, loop, cores, stream)

        for target, result in zip(targets, results, strict=True):
            if target is not None and target is not result:
                target[...] = result
        return [
            output if output is not None else result if on_device else result[()]
            for output, result in zip(outputs, results, strict=True)
        ]

    def _clobbers(self, result: Array, operand: Array) -> bool:
        """Whether one thread's result may overwrite what another has yet to read."""
        (start, geometry), (other_start, other) = _placement(result), _placement(operand)
        if self._is_elementwise and (start, geometry) == (other_start, other):
            return False
        (low, high), (other_low, other_high) = geometry.bounds, other.bounds
        return start + low < other_start + other_high and other_start + other_low < start + high

    def _launch(
        self, arrays: list[Array], types: Types, loop: Shape, cores: list[Shape], stream: StreamLike
    ) -> None:
        count = math.prod(loop)
        spread, flat = [], []
        for array, declared, core in zip(arrays, types, cores, strict=True):
            geometry = Geometry.of(array).broadcast(loop + core)
            if isinstance(declared, ArrayType) and not core:  # a scalar passed as an array of one element
                geometry, core = geometry.indexed((..., None))[1], (1,)
            spread.append(geometry)
            flat.append(geometry.reshaped((count, *core), "C"))
        is_flat = None not in flat
        views = map(_viewed, arrays, filter(None, flat if is_flat else spread))
        self._kernel(1 if is_flat else len(loop)).forall(count, stream=stream)(count, *views)


def vectorize(signatures: Any = None, target: str = "cuda", **options: Any) -> Any:
    """Make a function of scalars or vectors apply to arrays: for the given signatures, or else for any types.

    With the target "cuda" it runs on the current device; with "cpu" or "parallel", on the CPU.
    """
    options.pop("identity", None)  # only NumPy's own reductions use it
    if is_function(signatures):
        return _decorator(None, None, target, options)(signatures)
    return _decorator(signatures, None, target, options)


def guvectorize(
    signatures: Any, layout: str, target: str = "cuda", **options: Any
) -> Callable[[Any], UniversalFunction]:
    """Make a function that fills subarrays apply to stacks of them. A layout reads like "(m,n),(n)->(m)"."""
    options.pop("writable_args", None)  # every argument is
    return _decorator(signatures, layout, target, options)


def _decorator(
    signatures: Any, layout: str | None, target: str, options: dict[str, Any]
) -> Callable[[Any], UniversalFunction]:
    if layout is not None and not signatures:
        raise TypeError(
            'a generalised ufunc needs its signatures, such as `["void(float32[:], float32[:])"]`'
        )
    if target not in ("cuda", "cpu", "parallel"):
        raise ValueError(f"a ufunc's target is 'cuda', 'cpu' or 'parallel', not {target!r}")
    declared, make_core = read_signatures(signatures or []), jit(device=True, **options)
    return lambda function: UniversalFunction(make_core(function), declared, layout, target)


def _dtype(declared: Type) -> np.dtype[Any]:
    element = declared.dtype if isinstance(declared, ArrayType) else declared
    assert isinstance(element, ElementType)
    return element.dtype


def _as_operand(value: Any) -> Array:
    element = declared_type(type(value))  # a vector is one element, not a row of them
    return np.asarray(value, _dtype(element)) if element else as_array(value)


def _as_output(value: object) -> Array:
    array = find_array(value)
    if array is None:
        raise TypeError(f"an output must be an array, not a `{type(value).__name__}`")
    return array


def _cast(array: Any, dtype: np.dtype[Any], stream: StreamLike) -> Array:
    if not isinstance(array, DeviceNDArray):
        return np.asarray(array, dtype)
    if array.dtype == dtype:
        return array
    converted = device_array(array.shape, dtype, stream=stream)
    converted[...] = array
    return converted


def _placement(array: Array) -> tuple[int, Geometry]:
    return array._region.address if isinstance(array, DeviceNDArray) else address_of(array), Geometry.of(
        array
    )


def _viewed(array: Array, geometry: Geometry) -> Array:
    if isinstance(array, DeviceNDArray):
        return array._viewed(geometry)
    return host_array(address_of(array), geometry, array, not array.flags.writeable)
