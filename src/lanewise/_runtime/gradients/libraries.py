"""Operations for PyTorch and JAX, whose backward passes are `vjp`. Both libraries are optional."""

from __future__ import annotations

import functools
import importlib
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._runtime.addresses import HostArray
from lanewise._runtime.devices.selection import current_device, device, using
from lanewise._runtime.gradients import trees
from lanewise._runtime.gradients.shadows import has_floats
from lanewise._runtime.gradients.transforms import differentiated_by, taking_leaves
from lanewise._runtime.memory.arrays import DeviceNDArray, fetched
from lanewise._runtime.memory.vector_views import as_scalars
from lanewise._types.dtypes import scalar_types
from lanewise._values.elements import shaped_element
from lanewise.errors import DeviceError, UnsupportedError

_operation_numbers = itertools.count()


def torch_function(
    function: Callable[..., Any], like: Callable[..., Any] | None = None
) -> Callable[..., Any]:
    """Return an operation on tensors, with gradients, from a function that launches kernels.

    `like` takes the same tensors, and returns some with the shapes and dtypes of the outputs. With it the
    operation works under `torch.compile`. It then takes only tensors, and runs again in the backward pass.
    """
    with IMPORTING:
        torch = importlib.import_module("torch")
    return _eager_operation(torch, function) if like is None else _registered_operation(torch, function, like)


def _device_of(torch: Any, inputs: Iterable[Any]) -> AbstractContextManager[None]:
    places = {str(each.device) for each in inputs if isinstance(each, torch.Tensor)}
    if len(places) > 1:
        raise DeviceError(f"the tensors are on different devices: {' and '.join(sorted(places))}")
    return device(places.pop() if places else "cpu")


def _plain(torch: Any, each: Any) -> Any:
    return each.detach().resolve_conj().resolve_neg() if isinstance(each, torch.Tensor) else each


def _numbers(array: DeviceNDArray) -> Any:
    """Return an array of vectors or matrices as one of numbers, and any other as it is."""
    return as_scalars(array) if shaped_element(array.dtype) else array


def _listed(output: Any) -> list[Any]:
    return list(output) if isinstance(output, tuple | list) else [output]


def _as_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        output = function(*arguments)
        numbers = [_numbers(each) if isinstance(each, DeviceNDArray) else each for each in _listed(output)]
        return tuple(numbers) if isinstance(output, tuple | list) else numbers[0]

    return run


def _forward(function: Callable[..., Any], inputs: Iterable[Any]) -> Any:
    """Run a function on copies, with no gradients."""
    return differentiated_by(_as_numbers(function), inputs, ())[0]


def _eager_operation(torch: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    class Operation(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, flat: Callable[..., Any], has_gradients: bool, *inputs: Any) -> Any:
            wanted = [
                number for number, needs in enumerate(context.needs_input_grad[2:]) if needs and has_gradients
            ]
            with _device_of(torch, inputs):
                given = [_plain(torch, each) for each in inputs]
                output, context.pullback = differentiated_by(_as_numbers(flat), given, wanted)
                tensors = [torch.from_dlpack(each.copy()) for each in _listed(output)]
            context.is_single = isinstance(output, DeviceNDArray)
            context.set_materialize_grads(False)
            return tensors[0] if context.is_single else tuple(tensors)

        @staticmethod
        def backward(context: Any, *seeds: Any) -> Any:
            if torch.is_grad_enabled():
                raise UnsupportedError("an operation from `diff.torch_function` has no second derivative")
            if (pullback := context.pullback) is None:
                raise RuntimeError("a second backward pass needs `retain_graph=True` in the first")
            if not torch._C._autograd._get_current_graph_task_keep_graph():
                context.pullback = None  # a loss that is kept would keep all its tapes
            given = [_plain(torch, each) for each in seeds]
            with _device_of(torch, seeds):
                gradients = pullback(given[0] if context.is_single else given)
                return None, None, *(None if each is None else torch.from_dlpack(each) for each in gradients)

    @functools.wraps(function)
    def operation(*inputs: Any) -> Any:
        return Operation.apply(
            taking_leaves(function, inputs), torch.is_grad_enabled(), *trees.all_leaves(inputs)
        )

    return operation


def _registered_operation(
    torch: Any, function: Callable[..., Any], like: Callable[..., Any]
) -> Callable[..., Any]:
    def forward(inputs: Sequence[Any]) -> list[Any]:
        with _device_of(torch, inputs):
            outputs = _listed(_forward(function, [_plain(torch, each) for each in inputs]))
            _require_like(_described(outputs), _described(like(*inputs)))
            return [torch.from_dlpack(each.copy()) for each in outputs]

    def backward(
        inputs: Sequence[Any], earlier: Sequence[Any], seeds: Sequence[Any], wanted: Sequence[int]
    ) -> list[Any]:
        with _device_of(torch, inputs):
            output, pullback = differentiated_by(
                _as_numbers(function), [_plain(torch, each) for each in inputs], wanted
            )
            for first, second in zip(earlier, _listed(output), strict=True):
                _require_repeated(first, torch.from_dlpack(second.copy()), second.dtype)
            given = [_plain(torch, each) for each in seeds]
            gradients = pullback(given[0] if isinstance(output, DeviceNDArray) else given)
            return [torch.from_dlpack(gradients[number]).contiguous() for number in wanted]

    def empty_like(tensors: Iterable[Any]) -> list[Any]:
        return [each.new_empty(each.shape) for each in tensors]

    def remember(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs[0], *(each.detach().clone() for each in output))
        ctx.wanted = [number for number, each in enumerate(inputs[0]) if each.requires_grad]

    def gradients(context: Any, seeds: Sequence[Any]) -> list[Any]:
        saved = list(context.saved_tensors)
        inputs, earlier = saved[: -len(seeds)], saved[-len(seeds) :]
        found = dict(
            zip(context.wanted, backward_op(inputs, earlier, list(seeds), context.wanted), strict=True)
        )
        return list(map(found.get, range(len(inputs))))

    name, define = (
        f"lanewise::operation_{next(_operation_numbers)}",
        partial(torch.library.custom_op, mutates_args=()),
    )
    forward_op = define(name, forward, schema="(Tensor[] inputs) -> Tensor[]")
    backward_op = define(
        f"{name}_backward",
        backward,
        schema="(Tensor[] inputs, Tensor[] earlier, Tensor[] seeds, int[] wanted) -> Tensor[]",
    )
    forward_op.register_fake(lambda inputs: empty_like(_listed(like(*inputs))))
    backward_op.register_fake(
        lambda inputs, earlier, seeds, wanted: empty_like(inputs[number] for number in wanted)
    )
    forward_op.register_autograd(gradients, setup_context=remember)

    def operation(*inputs: Any) -> Any:
        if not all(isinstance(each, torch.Tensor) for each in inputs):
            raise TypeError(
                "with `like`, the operation takes only tensors; bind the rest with `functools.partial`"
            )
        if any(torch.autograd.forward_ad.unpack_dual(each).tangent is not None for each in inputs):
            raise UnsupportedError(
                "an operation from `diff.torch_function` has no forward mode; use `diff.jvp`"
            )
        outputs = forward_op(list(inputs))
        return tuple(outputs) if isinstance(like(*inputs), tuple | list) else outputs[0]

    return operation


def _described(arrays: Any) -> list[tuple[tuple[int, ...], str]]:
    return [(tuple(each.shape), str(each.dtype).removeprefix("torch.")) for each in _listed(arrays)]


def _require_like(found: object, promised: object) -> None:
    if found != promised:
        raise ValueError(f"`like` gives the shapes and dtypes {promised}, and the function returned {found}")


def _require_repeated(first: Any, second: Any, dtype: np.dtype[Any]) -> None:
    """Compare an output of two runs, as tensors or NumPy arrays. Atomic sums may round differently."""
    precisions = [FLOAT_FORMATS[each][0] for each in scalar_types(dtype) if each.is_float]
    sizes = abs(first)[abs(first) < math.inf]
    if not (precisions and len(sizes)):
        return
    with np.errstate(invalid="ignore"):
        is_other = (abs(first - second) > sizes.max() * 2.0 ** -(precisions[0] // 2)).any()
    if is_other:
        raise RuntimeError(
            "the function gave another output when it ran again for the backward pass, so the gradient would "
            "be wrong. It must depend only on its arguments, and not on the order of the threads"
        )


def jax_function(function: Callable[..., Any], like: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function of JAX's arrays, with gradients, from a function that launches kernels.

    `like` takes the same arrays, and returns some with the shapes and dtypes of the outputs. The data goes
    through the host, and the function runs again in the backward pass.
    """
    with IMPORTING:
        jax = importlib.import_module("jax")

    def on_host(
        work: Callable[..., Sequence[DeviceNDArray]], results: Sequence[Any], *arrays: Any
    ) -> list[Any]:
        """Arrays cross as words of 32 bits, since JAX's own threads may not have 64-bit types switched on."""
        dtypes, chosen = [each.dtype for each in arrays], current_device()

        def callback(*words: Any) -> list[HostArray]:
            with using(chosen):
                outputs = work(*map(_joined, words, dtypes))
                _require_like(_described(outputs), _described(results))
                return [_split(fetched(each)) for each in outputs]

        shapes = [jax.eval_shape(_split_in_jax, each) for each in results]
        found = jax.pure_callback(
            callback, shapes, *(_split_in_jax(each) for each in arrays), vmap_method="sequential"
        )
        return [_joined_in_jax(words, each.dtype) for words, each in zip(found, results, strict=True)]

    @jax.custom_vjp  # type: ignore[untyped-decorator]
    def operation(*inputs: Any) -> Any:
        shapes = jax.eval_shape(like, *inputs)
        outputs = on_host(lambda *arrays: _listed(_forward(function, arrays)), _listed(shapes), *inputs)
        return tuple(outputs) if isinstance(shapes, tuple | list) else outputs[0]

    def forward(*inputs: Any) -> tuple[Any, Any]:
        output = operation(*inputs)
        return output, (inputs, _listed(output))

    def backward(saved: Any, seed: Any) -> tuple[Any, ...]:
        inputs, earlier = saved
        wanted = [number for number, each in enumerate(inputs) if has_floats(each.dtype)]
        seeds = {number: each for number, each in enumerate(_listed(seed)) if each.dtype != jax.dtypes.float0}

        def work(*arrays: HostArray) -> list[DeviceNDArray]:
            output, pullback = differentiated_by(_as_numbers(function), arrays[: len(inputs)], wanted)
            rest = iter(arrays[len(inputs) :])
            for second, first in zip(_listed(output), rest, strict=False):
                _require_repeated(first, fetched(second), second.dtype)
            given = dict(zip(seeds, map(np.conj, rest), strict=True))
            parts = list(map(given.get, range(len(_listed(output)))))
            gradients = pullback(parts[0] if isinstance(output, DeviceNDArray) else parts)
            return [gradients[number] for number in wanted]

        found = on_host(work, [inputs[number] for number in wanted], *inputs, *earlier, *seeds.values())
        # JAX's gradients of complex numbers are the conjugates of ours.
        return tuple(map(dict(zip(wanted, map(jax.numpy.conj, found), strict=True)).get, range(len(inputs))))

    operation.defvjp(forward, backward)
    return functools.wraps(function)(lambda *inputs: operation(*map(jax.numpy.asarray, inputs)))


def _is_wide(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize == (16 if dtype.kind == "c" else 8)


def _split(array: HostArray) -> HostArray:
    return array[..., None].copy().view(np.uint32) if _is_wide(array.dtype) else array


def _joined(words: Any, dtype: np.dtype[Any]) -> HostArray:
    return np.array(words, order="C").view(dtype)[..., 0] if _is_wide(dtype) else np.asarray(words)


def _split_in_jax(array: Any) -> Any:
    return array[..., None].view(np.uint32) if _is_wide(array.dtype) else array


def _joined_in_jax(words: Any, dtype: np.dtype[Any]) -> Any:
    return words.view(dtype)[..., 0] if _is_wide(dtype) else words
