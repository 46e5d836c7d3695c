"""`vjp`, `jvp`, `checkpoint` and `stop`, on Python functions that launch kernels."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np

from lanewise._runtime.devices.selection import using
from lanewise._runtime.gradients import trees
from lanewise._runtime.gradients.memories import Place
from lanewise._runtime.gradients.recording import NESTED, Recording
from lanewise._runtime.gradients.shadows import Shadows, float_parts, has_floats
from lanewise._runtime.gradients.slopes import SlopeRecording
from lanewise._runtime.gradients.tape import Tape
from lanewise._runtime.memory.allocation import device_array
from lanewise._runtime.memory.arrays import DeviceNDArray, array_over, fetched, find_array, to_device, view_of
from lanewise._runtime.memory.recorders import recorders, unseen
from lanewise._runtime.memory.views import DeviceView
from lanewise._values.elements import as_elements
from lanewise.errors import UnsupportedError

_F = TypeVar("_F", bound=Callable[..., Any])
_current: ContextVar[Recording | None] = ContextVar("lanewise_recording", default=None)


def vjp(function: Callable[..., Any], /, *arguments: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """Run a function that launches kernels. Return its output, and the *pullback* that gives its gradients.

    The function gets copies of the arrays on the device, and returns a device array or a tuple of them.
    `pullback(seed)` returns the gradient of `(output * seed).sum()` for each argument, or None for one that
    has no array of floats. The seed has the output's form. The pullback can be called any number of times.
    """
    flat = trees.all_leaves(arguments)
    output, by_leaves = differentiated_by(taking_leaves(function, arguments), flat, range(len(flat)))
    forms = [trees.emptied(each) for each in arguments]

    def pullback(seed: Any) -> tuple[Any, ...]:
        """Return the gradient of `(output * seed).sum()` for each argument."""
        gradients = iter(by_leaves(seed))
        return tuple(form(gradients) for form in forms)

    return output, pullback


def taking_leaves(function: Callable[..., Any], arguments: Sequence[Any]) -> Callable[..., Any]:
    """Return a function that takes the `leaves` of these arguments one by one."""

    def flat(*leaves: Any) -> Any:
        rest = iter(leaves)
        return function(*(trees.rebuilt(each, rest) for each in arguments))

    return flat


def differentiated_by(
    function: Callable[..., Any], arguments: Iterable[Any], wanted: Container[int]
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """As `vjp`, with no containers, and with the arguments that are not `wanted` as constants."""
    tape = Tape()
    copies, sources = _copied(tape, arguments, wanted)
    output = _run(tape, function, copies)
    del copies  # so that `finish` sees which of them the user holds
    with unseen():
        tape.finish()
    outputs = [(tape.place(view), bool(tape.state_of(view).scalars)) for view in _outputs(output)]
    is_single = isinstance(output, DeviceNDArray)

    def pullback(seed: Any) -> tuple[Any, ...]:
        shadows, seeds = Shadows(widens=True), [seed] if is_single else seed
        if not isinstance(seeds, tuple | list) or len(seeds) != len(outputs):
            raise TypeError(
                f"the function returned {len(outputs)} arrays, so the seed must be a tuple of as many"
            )
        for (place, is_varied), each in zip(outputs, seeds, strict=True):
            if each is not None and has_floats(place.layout.dtype):
                view = _like(place, each, "seed")
                with unseen():
                    if is_varied:
                        shadows.add(place, float_parts(view))
        with unseen():
            tape.run_backward(shadows)
            return tuple(place and array_over(shadows.gathered(place), cls) for place, cls in sources)

    return output, pullback


def jvp(function: Callable[..., Any], arguments: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Run a function that launches kernels. Return its output, and how fast that changes along `tangents`.

    There is a tangent for each argument. It has that argument's shape, or is None for a fixed one.
    """
    if not (
        isinstance(arguments, tuple | list)
        and isinstance(tangents, tuple | list)
        and len(arguments) == len(tangents)
    ):
        raise TypeError("`diff.jvp` takes a tuple of arguments, and a tuple with a tangent or None for each")
    function, recording = taking_leaves(function, arguments), SlopeRecording()
    numbers = trees.positions(arguments)
    tangents = [leaf for pair in zip(arguments, tangents, strict=True) for leaf in trees.matching(*pair)]
    arguments = trees.all_leaves(arguments)
    copies, sources = _copied(
        recording, arguments, [n for n, each in enumerate(tangents) if each is not None]
    )
    for number, (place, _), tangent in zip(numbers, sources, tangents, strict=True):
        if place:
            view = _like(place, tangent, "tangent")
            with unseen():
                recording.shadows.add(place, float_parts(view))
        elif tangent is not None and np.any(tangent):
            raise TypeError(
                f"argument {number} is no array of floats, so it has no gradient and takes no tangent"
            )
    output = _run(recording, function, copies)
    with unseen():
        slopes = [
            array_over(recording.shadows.plane(recording.place(view)), type(array)).copy()
            if has_floats(array.dtype)
            else None
            for array, view in zip(_arrays(output), _outputs(output), strict=True)
        ]
    return output, slopes[0] if isinstance(output, DeviceNDArray) else tuple(slopes)


def checkpoint(function: _F) -> _F:
    """Return a function that does the same. Under `vjp`, its launches are run again and not stored."""

    @functools.wraps(function)
    def checkpointed(*arguments: Any, **keywords: Any) -> Any:
        tape = _current.get()
        with tape.checkpointed() if isinstance(tape, Tape) else nullcontext():
            return function(*arguments, **keywords)

    return cast(_F, checkpointed)


def stop(x: Any) -> Any:
    """Return the same value as a constant, through which no gradient passes. It is a deep copy."""
    with unseen():
        return copy.deepcopy(x)


def _copied(
    recording: Recording, arguments: Iterable[Any], wanted: Container[int]
) -> tuple[list[Any], list[tuple[Place | None, Any]]]:
    """Return the arguments for the function, and the place and class of each that has a derivative."""
    copies, sources = [], list[tuple[Place | None, Any]]()
    for number, argument in enumerate(arguments):
        place = None
        if (array := find_array(argument)) is not None:
            _require_constant(array)
            with unseen():
                moved = to_device(array)
                argument = moved.copy("A") if moved is array else moved
            if number in wanted and has_floats(argument.dtype):
                place = recording.place(view_of(argument))
                place.memory.state = place.varied
        copies.append(argument)
        sources.append((place, type(argument)))
    return copies, sources


def _require_constant(array: object) -> None:
    """Refuse an array that an outer `vjp` or `jvp` is differentiating."""
    for each in recorders():
        if (
            isinstance(array, DeviceNDArray)
            and isinstance(each, Recording)
            and each.state_of(view_of(array)).depends
        ):
            raise UnsupportedError(NESTED)


def _run(recording: Recording, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    token = _current.set(recording)
    try:
        with recording.watching():
            output = function(*arguments)
    finally:
        _current.reset(token)
    for view in _outputs(output):
        if refusal := recording.state_of(view).refusal:
            raise refusal.error()
    return output


def _arrays(output: Any) -> Sequence[DeviceNDArray]:
    arrays = output if isinstance(output, tuple | list) else [output]
    for each in arrays:
        if not isinstance(each, DeviceNDArray):
            raise TypeError(
                f"to have a gradient, the function must return a device array or a tuple of them, and not a "
                f"`{type(each).__name__}`. For a function of numbers and vectors, use `diff.grad`"
            )
    return arrays


def _outputs(output: Any) -> list[DeviceView]:
    return list(map(view_of, _arrays(output)))


def _like(place: Place, given: Any, what: str) -> DeviceView:
    """Return a seed or a tangent on the device, with the shape and dtype of its array."""
    (shape, _, dtype), device = place.layout, place.memory.device
    found = find_array(given)
    _require_constant(found)
    with unseen(), using(device):
        if isinstance(found, DeviceNDArray) and (found.shape, found.dtype, view_of(found).device) == (
            shape,
            dtype,
            device,
        ):
            return view_of(found)
        numbers = fetched(found) if isinstance(found, DeviceNDArray) else given if found is None else found
        elements = as_elements(numbers, dtype)
        if elements.shape not in (shape, ()):
            raise ValueError(f"the {what} has the shape {elements.shape}, and its array has {shape}")
        array = device_array(shape, dtype)
        array[...] = elements
        return view_of(array)
