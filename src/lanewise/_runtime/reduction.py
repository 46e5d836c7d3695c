"""Reducing an array to one value with a user's function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise._builtins.cuda.threads import grid
from lanewise._frontend.function import declaration_of
from lanewise._runtime import pickling  # noqa: F401 (lets the function's kernel be pickled)
from lanewise._runtime.addresses import HostArray
from lanewise._runtime.devices.streams import StreamLike
from lanewise._runtime.launch.dispatcher import Dispatcher
from lanewise._runtime.launch.jit import jit
from lanewise._runtime.memory.allocation import device_array
from lanewise._runtime.memory.arrays import DeviceNDArray, as_array, fetched
from lanewise._values.elements import as_elements

_FAN_IN = 16  # the elements that a thread combines in one round


class TreeReduction:
    """Combines elements in rounds, each of which leaves a sixteenth as many."""

    def __init__(self, combine: Callable[[Any, Any], Any]) -> None:
        @jit
        def fold(values: Any, partials: Any) -> None:
            thread = grid(1)
            if thread < len(partials):
                partials[thread] = values[thread]
                for index in range(thread + len(partials), len(values), len(partials)):
                    partials[thread] = combine(partials[thread], values[index])

        self._fold = fold

    def reduced(self, values: HostArray | DeviceNDArray, stream: StreamLike) -> DeviceNDArray:
        """Return a device array whose one element is the reduction of an array that is not empty."""
        while True:
            partials = device_array(-(-len(values) // _FAN_IN), values.dtype, stream=stream)
            self._fold.forall(len(partials), stream=stream)(values, partials)
            if len(partials) == 1:
                return partials
            values = partials


class Reduce:
    """Reduce 1-D arrays with a function of two values, which must be associative and commutative.

    The order of the operations depends only on the array's length, so it is the same on every device.
    """

    def __init__(self, functor: Callable[[Any, Any], Any]) -> None:
        is_ready = isinstance(functor, Dispatcher) and declaration_of(functor).is_device
        self._combine = combine = functor if is_ready else jit(functor, device=True)
        self._tree = TreeReduction(combine)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reduce, (self._combine,)  # stored pickles name this class

    def __call__(
        self,
        arr: Any,
        size: int | None = None,
        res: DeviceNDArray | None = None,
        init: Any = 0,
        stream: StreamLike = 0,
    ) -> Any:
        """Return the reduction of `arr[:size]` and `init`, or store it in the device array `res`."""
        values = as_array(arr)
        if values.ndim != 1:
            raise TypeError(
                f"a reduction takes an array with one axis, not {values.ndim}; call `.ravel()` first"
            )
        values = values[:size]
        last = device_array(2 if len(values) else 1, values.dtype, stream=stream)
        last[-1] = as_elements(init, values.dtype)
        if len(values):
            last[:1] = self._tree.reduced(values, stream)
        result = self._tree.reduced(last, stream)
        if res is None:
            return fetched(result, stream)[0]
        res[:1].copy_to_device(result, stream)
        return None
