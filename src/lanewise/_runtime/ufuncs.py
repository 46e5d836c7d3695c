"""Functions of elements or of subarrays, applied over broadcast arrays by a kernel."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from lanewise._frontend.function import declaration_of
from lanewise._lazy import cached_property
from lanewise._runtime.addresses import HostArray, address_of, host_array
from lanewise._runtime.devices.selection import CPU, using
from lanewise._runtime.devices.streams import StreamLike
from lanewise._runtime.host_memory import MappedNDArray
from lanewise._runtime.launch.dispatcher import Dispatcher
from lanewise._runtime.launch.jit import is_function, jit
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.allocation import device_array
from lanewise._runtime.memory.arrays import DeviceNDArray, array_over, as_array, fetched, find_array, view_of
from lanewise._runtime.memory.views import new_view
from lanewise._runtime.reduction import TreeReduction
from lanewise._runtime.ufunc_choice import PYTHON_NUMBERS, as_in_numpy, narrowing, overriders, without_scalars
from lanewise._runtime.ufunc_kernels import fold_kernel, loop_kernel, result_type, written_inputs
from lanewise._runtime.ufunc_shapes import CoreLayout, Shape
from lanewise._types.base import ArrayType, ElementType, Signature, Type, declared_type
from lanewise._types.compounds import none
from lanewise._types.dtypes import from_dtype
from lanewise._types.signatures import read_signatures
from lanewise._values.elements import dtype_name
from lanewise.errors import TypingError

Array: TypeAlias = HostArray | DeviceNDArray
Types: TypeAlias = tuple[Type, ...]


class UniversalFunction:
    """What `vectorize` and `guvectorize` return. Its results are device arrays if any operand is one."""

    def __init__(
        self,
        core: Dispatcher,
        signatures: Sequence[Signature],
        layout: str | None,
        target: str,
        identity: Any = None,
        writable_args: Sequence[int | str] = (),
    ) -> None:
        self.__name__, self.__doc__ = core.__name__, core.__doc__
        self._definition = core, tuple(signatures), layout, target, identity, tuple(writable_args)
        self._core = core
        self._on_cpu = target != "cuda"
        self.identity = None if isinstance(identity, str) else identity  # Numba's "reorderable" is no value
        self._is_elementwise = layout is None
        arity = len(signatures[0].args) if signatures else core.py_func.__code__.co_argcount
        self._layout = CoreLayout(((),) * arity, ((),)) if layout is None else CoreLayout.read(layout)
        self.nin, self.nout = map(len, self._layout)
        self.nargs, self.signature = self.nin + self.nout, layout and "".join(layout.split())
        self._loops = [self._operand_types(signature) for signature in signatures]
        self._inputs = [tuple(from_dtype(_dtype(type)) for type in loop[: self.nin]) for loop in self._loops]
        # The inputs that the function changes for its caller. A function with no outputs changes them all.
        self._in_place = _positions(core, writable_args) if self.nout else range(self.nin)
        self._result_type = cache(partial(result_type, core))
        self._written_inputs = cache(partial(written_inputs, core, inputs=self.nin))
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
        inputs = operands[: self.nin]
        if (answer := self._deferred("__call__", inputs, outputs, stream)) is not NotImplemented:
            return answer
        with using(CPU) if self._on_cpu else nullcontext():
            results = self._apply(inputs, outputs or (None,) * self.nout, stream)
        return results[0] if self.nout == 1 else tuple(results) or None

    def reduce(self, arg: Any, stream: StreamLike = 0) -> Any:
        """Reduce a 1-D array with this function of two.

        For the targets "cpu" and "parallel" it goes from left to right, as in NumPy. For "cuda" it combines
        the elements in a tree, so the function must be associative and commutative.
        """
        if (answer := self._deferred("reduce", (arg,), (), stream)) is not NotImplemented:
            return answer
        values = as_array(arg)
        start = self.identity if self._on_cpu else None
        if not self._is_elementwise or self.nin != 2:
            raise TypeError("only a function of two elements can reduce")
        if values.ndim != 1 or (not values.size and start is None):
            raise TypeError(f"`reduce` takes an array with one axis that is not empty, not {values.shape}")
        *taken, dtype = map(_dtype, self._chosen([values, values], [values, values]))
        if not all(np.can_cast(each, dtype) for each in taken):
            raise TypingError(
                f"`{self.__name__}` cannot reduce, because its result `{dtype}` cannot hold its arguments",
                hint="add a signature whose arguments and result have one type",
            )
        if not self._on_cpu:
            return fetched(self._tree.reduced(_cast(values, dtype, stream), stream), stream)[0]
        with using(CPU):
            total = np.array(values[:1] if start is None else _as_operand(start)[None], dtype)
            self._fold[1, 1, stream](total, _cast(values[1:] if start is None else values, taken[1], stream))
        return total[0]

    def _deferred(
        self, method: str, inputs: Sequence[Any], outputs: Sequence[Any], stream: StreamLike
    ) -> Any:
        """Return the answer of an operand's `__array_ufunc__`, or `NotImplemented` if none gives one."""
        others = overriders((*inputs, *outputs))
        if not self._is_elementwise:  # pandas would apply the function down the columns of a table
            others = [each for each in others if isinstance(each, np.ndarray) or find_array(each) is None]
        keywords = {name: value for name, value in (("out", outputs), ("stream", stream)) if value}
        for other in others:
            if override := type(other).__array_ufunc__:
                with suppress(NotImplementedError):  # xarray's way to decline
                    answer = override(other, self._for_overrides, method, *inputs, **keywords)
                    if answer is not NotImplemented:
                        return answer
        for other in others:
            if find_array(other) is None:
                raise TypeError(
                    f"a `{type(other).__name__}` is no array, and its `__array_ufunc__` declines "
                    f"`{self.__name__}`"
                )
        return NotImplemented

    @cached_property
    def _for_overrides(self) -> UniversalFunction:
        """pandas goes by a ufunc's name, and would compute `a ** b` for any that is called `power`."""
        name = self.__name__
        if not (isinstance(vars(np).get(name), np.ufunc) or hasattr(operator, name) or name == "div"):
            return self
        renamed = copy.copy(self)
        renamed.__name__ = f"{name} of lanewise"
        return renamed

    @cached_property
    def _in_kernels(self) -> Dispatcher:
        """The device function that a kernel gets when it calls this."""
        if not self._is_elementwise:
            raise TypingError(f"kernels cannot call the generalised ufunc `{self.__name__}`")
        return Dispatcher(
            self._core.py_func, declaration_of(self._core).options, self._definition[1], is_device=True
        )

    @cached_property
    def _tree(self) -> TreeReduction:
        return TreeReduction(self._core)

    @cached_property
    def _fold(self) -> Dispatcher:
        return fold_kernel(self._core)

    def _operand_types(self, signature: Signature) -> Types:
        """Return the types of the inputs and then the outputs, checked against the layout.

        A result that the signature omits is left out, to be inferred at the first call.
        """
        types, result = signature.args, signature.return_type
        cores = self._layout.inputs + self._layout.outputs
        if self._is_elementwise and result is None:
            cores = self._layout.inputs
        elif self._is_elementwise:
            if not isinstance(result, ElementType):
                raise TypingError(
                    f"the signature `{signature}` needs a result type, as in `float32(float32)`"
                )
            types += (result,)
        elif result not in (None, none):
            raise TypingError(f"a generalised ufunc fills its outputs, so `{signature}` must return `void`")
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
        """Return the types of the inputs and the outputs for a call."""
        elements = tuple(from_dtype(array.dtype) for array in arrays)
        if not self._loops:
            return *elements, self._result_type(elements)
        place = without_scalars(given, elements, self._inputs) if self._is_elementwise else None
        if place is None or self._on_cpu:
            place = as_in_numpy(given, elements, self._inputs)
        if place is None and not (self._on_cpu or self._is_elementwise):
            on_host = [not _is_on_device(*pair) for pair in zip(given, arrays, strict=True)]
            place = narrowing(on_host, elements, self._inputs)
        if place is not None:
            loop = self._loops[place]
            return loop if len(loop) == self.nargs else (*loop, self._result_type(loop))
        offered = " or ".join(f"({', '.join(map(str, loop[: self.nin]))})" for loop in self._loops)
        raise TypingError(
            f"`{self.__name__}` takes {offered}, and was given ({', '.join(map(str, elements))})",
            hint="convert the arguments with `astype`, or add a signature",
        )

    def _apply(self, given: Sequence[Any], outputs: Sequence[Any], stream: StreamLike) -> list[Any]:
        inputs = [_as_operand(value) for value in given]
        targets = [None if output is None else _as_output(output) for output in outputs]
        types = self._chosen(given, inputs)
        loop, cores = self._layout.shapes([None if a is None else a.shape for a in (*inputs, *targets)])
        on_device = any(isinstance(array, DeviceNDArray) for array in (*inputs, *targets))

        results: list[Array] = []
        for target, declared, core in zip(targets, types[self.nin :], cores[self.nin :], strict=True):
            # As in Numba, an output may lack axes of length one that an input brings.
            if target is not None and target.size != math.prod(loop + core):
                raise ValueError(f"the output has the shape {target.shape}, where {loop + core} is needed")
            if target is not None and not np.can_cast(_dtype(declared), target.dtype, "same_kind"):
                made, held = dtype_name(_dtype(declared)), dtype_name(target.dtype)
                raise TypingError(f"cannot store `{made}` results in an array of `{held}`")
            if target is None:
                results.append(self._new_output(loop + core, _dtype(declared), on_device, stream))
            else:
                results.append(_cast(target, _dtype(declared), stream))
        written = self._written_inputs(types[: self.nin] if self._is_elementwise else types)
        destinations = [(to, result) for to, result in zip(targets, results, strict=True) if to is not None]
        operands, changed = [], []
        for number, (value, array) in enumerate(zip(given, inputs, strict=True)):
            operand = _cast(value if type(value) in PYTHON_NUMBERS else array, _dtype(types[number]), stream)
            shape = loop + cores[number]
            if any(self._clobbers(result, operand) for _, result in destinations):
                operand = _copied(operand, operand.shape, stream)
            if number in written and number in self._in_place:
                self._require_changeable(number, value, shape)
                changed.append((array, operand))
            elif number in written and _is_on_device(value, array) and _can_change(array, shape):
                changed.append((array, operand))
            elif number in written:
                operand = _copied(operand, shape, stream)  # each thread changes a copy of its own
            operands.append(operand)
        self._launch([*operands, *results], types, loop, cores, stream)

        for destination, result in (*changed, *destinations):
            if destination is not result:
                destination[...] = result
        return [
            (result if on_device else result[()]) if output is None else _returned(output, target)
            for output, target, result in zip(outputs, targets, results, strict=True)
        ]

    def _new_output(self, shape: Shape, dtype: np.dtype[Any], on_device: bool, stream: StreamLike) -> Array:
        """A generalised ufunc's output starts as zeros, since its function may skip a part or add to it."""
        if on_device:
            return array_over(
                new_view(ArrayLayout.dense(shape, dtype), stream, overwritten=self._is_elementwise)
            )
        return np.empty(shape, dtype) if self._is_elementwise else np.zeros(shape, dtype)

    def _require_changeable(self, number: int, value: Any, shape: Shape) -> None:
        array = find_array(value)
        if array is None or not _can_change(array, shape):
            raise TypingError(
                f"`{self.__name__}` changes operand {number + 1}, which is read-only, broadcast or no array",
                hint=f"pass a writable array of the shape {shape}",
            )

    def _clobbers(self, result: Array, operand: Array) -> bool:
        """Whether one thread's result may overwrite what another has yet to read."""
        (start, layout), (other_start, other) = _placement(result), _placement(operand)
        if self._is_elementwise and (start, layout) == (other_start, other):
            return False
        (low, high), (other_low, other_high) = layout.bounds, other.bounds
        return start + low < other_start + other_high and other_start + other_low < start + high

    def _launch(
        self, arrays: list[Array], types: Types, loop: Shape, cores: list[Shape], stream: StreamLike
    ) -> None:
        count = math.prod(loop)
        spread, flat = [], []
        for array, declared, core in zip(arrays, types, cores, strict=True):
            layout = ArrayLayout.of(array).broadcast(loop + core)
            if isinstance(declared, ArrayType) and not core:  # a scalar passed as an array of one element
                layout, core = layout.indexed((..., None))[1], (1,)
            spread.append(layout)
            flat.append(layout.reshaped((count, *core), "C"))
        is_flat = None not in flat
        views = map(_viewed, arrays, filter(None, flat if is_flat else spread))
        self._kernel(1 if is_flat else len(loop)).forall(count, stream=stream)(count, *views)


def vectorize(signatures: Any = None, target: str = "cuda", **options: Any) -> Any:
    """Make a function of scalars or vectors apply to arrays: for the given signatures, or else for any types.

    With the target "cuda" it runs on the current device. With "cpu" or "parallel" it runs on the CPU, and
    its `reduce` starts from the option `identity` if that is given.
    """
    if is_function(signatures):
        return _decorator(None, None, target, options)(signatures)
    return _decorator(signatures, None, target, options)


def guvectorize(
    signatures: Any, layout: str, target: str = "cuda", **options: Any
) -> Callable[[Any], UniversalFunction]:
    """Make a function that fills subarrays apply to stacks of them. A layout reads like "(m,n),(n)->(m)".

    A function that writes to a host input gets a copy, unless the option `writable_args` names that input.
    """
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
    own = options.pop("identity", None), options.pop("writable_args", ())
    if isinstance(signatures, tuple) and any(map(_is_signature, signatures)):
        signatures = list(signatures)
    declared, make_core = read_signatures(signatures or []), jit(device=True, **options)
    return lambda function: UniversalFunction(make_core(function), declared, layout, target, *own)


def _is_signature(item: object) -> bool:
    """Tell an item of a tuple of signatures from one of a tuple of types."""
    return isinstance(item, tuple) or hasattr(item, "return_type") or (isinstance(item, str) and "(" in item)


def _positions(core: Dispatcher, parameters: Sequence[int | str]) -> Sequence[int]:
    """Return the positions of parameters that are given by name or by position."""
    code = core.py_func.__code__
    names = code.co_varnames[: code.co_argcount]
    if unknown := [each for each in parameters if each not in (*names, *range(len(names)))]:
        raise ValueError(f"`writable_args` has {unknown[0]!r}, which is no parameter of `{core.__name__}`")
    return [names.index(each) if isinstance(each, str) else each for each in parameters]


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
    if not array.flags["WRITEABLE"]:
        raise TypingError("the output is read-only", hint="pass a writable array, or leave the output out")
    return array


def _returned(output: object, target: Array | None) -> object:
    """As in Numba, another library's array on a GPU comes back as a device array."""
    return target if isinstance(target, DeviceNDArray) and not isinstance(output, np.ndarray) else output


def _can_change(array: Array, shape: Shape) -> bool:
    """Say whether each thread has a part of its own in an array that is broadcast to a shape."""
    return array.flags["WRITEABLE"] and array.size == math.prod(shape)


def _is_on_device(value: object, array: Array) -> bool:
    return isinstance(array, DeviceNDArray) or isinstance(value, MappedNDArray)


def _cast(array: Any, dtype: np.dtype[Any], stream: StreamLike) -> Array:
    if not isinstance(array, DeviceNDArray):
        return np.asarray(array, dtype)
    if array.dtype == dtype:
        return array
    converted = device_array(array.shape, dtype, stream=stream)
    converted[...] = array
    return converted


def _copied(array: Array, shape: Shape, stream: StreamLike) -> Array:
    """Return a copy of an array, broadcast to a shape."""
    spread = _viewed(array, ArrayLayout.of(array).broadcast(shape))
    return spread.copy(stream=stream) if isinstance(spread, DeviceNDArray) else spread.copy()


def _placement(array: Array) -> tuple[int, ArrayLayout]:
    address = view_of(array).address if isinstance(array, DeviceNDArray) else address_of(array)
    return address, ArrayLayout.of(array)


def _viewed(array: Array, layout: ArrayLayout) -> Array:
    if isinstance(array, DeviceNDArray):
        return array_over(view_of(array)._replace(layout=layout))
    return host_array(address_of(array), layout, array, not array.flags.writeable)
