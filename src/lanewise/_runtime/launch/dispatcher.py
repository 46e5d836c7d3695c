"""What `cuda.jit` returns. `ConfiguredKernel` has the steps of a launch."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TextIO
from weakref import WeakSet

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._frontend.function import SourceFunction
from lanewise._options import Options
from lanewise._runtime.devices.protocol import Device, Dim3, Launch
from lanewise._runtime.devices.selection import chosen, current_device, default_device, require_same
from lanewise._runtime.devices.streams import StreamLike, device_of, handle_of
from lanewise._runtime.launch.arguments import Bound, bind, owners_of
from lanewise._runtime.launch.configuration import (
    FORALL_THREADS,
    USAGE,
    checked_launch,
    covering,
    most_threads,
)
from lanewise._runtime.launch.extensions import prepared
from lanewise._runtime.launch.kernel import Kernel
from lanewise._runtime.launch.overloads import Overload, overload_of
from lanewise._runtime.launch.staging import stage
from lanewise._runtime.launch.variants import TypedKernel, Variant
from lanewise._runtime.memory.allocation import as_cuda_array
from lanewise._runtime.memory.recorders import ACTIVE, recorders
from lanewise._runtime.memory.transfers import refuse_capture
from lanewise._types.base import Signature
from lanewise._types.compounds import none
from lanewise._types.ranking import Types
from lanewise._types.signatures import read_signature
from lanewise.errors import TypingError, UnsupportedError

_MOST_CONFIGURATIONS = 2048  # that each kernel remembers
_INTEGERS = (int, np.integer)


class Dispatcher(SourceFunction):
    """A kernel or a device function. A kernel is launched as `kernel[blocks, threads](*arguments)`."""

    __name__: str
    __qualname__: str

    def __init__(
        self,
        py_func: Callable[..., Any],
        options: Options,
        signatures: Sequence[Signature] = (),
        is_device: bool = False,
    ) -> None:
        super().__init__(py_func, options, signatures, is_device)
        functools.update_wrapper(self, py_func, updated=())
        self._kernel = Kernel(self)
        self._forall_threads = min(most_threads(options), FORALL_THREADS)
        self._configurations: dict[tuple[Any, ...], ConfiguredKernel] = {}
        self._with_shortcuts = WeakSet[ConfiguredKernel]()
        self.specializations: dict[Types, Dispatcher] = {}

    def __repr__(self) -> str:
        return f"<{'device function' if self._is_device else 'kernel'} {self.__qualname__}>"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Run a device function as plain Python. A kernel needs a launch configuration."""
        if self._is_device and self._declared_signatures:
            with IMPORTING:
                from lanewise._runtime.launch.host_calls import call_on_host  # loads all the builtins

            return call_on_host(self, arguments, keywords)
        if self._is_device:
            return self.py_func(*arguments, **keywords)
        raise ValueError(f"kernel `{self.__name__}` was called without a launch configuration; write {USAGE}")

    def __getitem__(self, configuration: Any) -> ConfiguredKernel:
        try:
            configured = self._configurations[configuration]
        except (KeyError, TypeError):
            return self._configure(configuration)
        grid, block = configuration[0], configuration[1]
        if type(grid) is int and type(block) is int:
            return configured
        # `2.0` finds the entry for `2`, and must still be refused. With any float, the total is a float.
        total = (sum(grid) if type(grid) is tuple else grid) + (sum(block) if type(block) is tuple else block)
        if type(total) is int or hasattr(total, "__index__"):
            return configured
        return self._configure(configuration)

    def _device_view(self, array: object) -> Any:
        return as_cuda_array(array)

    def configure(self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0) -> ConfiguredKernel:
        """Return `self[griddim, blockdim, stream, sharedmem]`."""
        return self[griddim, blockdim, stream, sharedmem]

    def forall(
        self,
        ntasks: int | Sequence[int],
        tpb: int | Sequence[int] = 0,
        stream: StreamLike = 0,
        sharedmem: int = 0,
    ) -> Callable[..., None]:
        """Configure a launch of at least `ntasks` threads, in blocks of `tpb` if that is given.

        With a count for each of up to three axes, `cuda.grid` gives the indices in the same order.
        """
        grid, block = covering(ntasks, tpb or self._forall_threads)
        return self[grid, block, stream, sharedmem] if all(grid) else lambda *arguments, **keywords: None

    @property
    def overloads(self) -> dict[Types, Overload]:
        return {types: overload_of(typed) for types, typed in self._kernel.translations.copy().items()}

    @property
    def signatures(self) -> list[Types]:
        """The argument types for which the kernel has been translated."""
        return list(self._kernel.translations)

    @property
    def extensions(self) -> list[Any]:
        """The objects whose `prepare_args(type, value, stream=, retr=)` may replace a launch's arguments."""
        return self._kernel.extensions

    @property
    def specialized(self) -> bool:
        """Whether the kernel has just one signature, in which case the `get_*` methods need none."""
        return len(self._declared_signatures) == 1

    def compile(self, sig: object) -> Overload:
        """Check the kernel's types for a signature. Machine code is made at the first launch."""
        signature = read_signature(sig)
        if signature.return_type not in (None, none):
            raise TypingError(
                f"a kernel's result type must be `void`, not `{signature.return_type}`",
                hint="write results to an array, or declare a device function with `device=True`",
            )
        return overload_of(self._kernel.typed(signature.args))

    def specialize(self, *arguments: Any) -> Dispatcher:
        """Return a kernel that takes only the types of these arguments."""
        types = self._kernel.types_of(bind(prepared(arguments, self.extensions, 0, []), self.py_func))
        typed, specialised = self._kernel.typed(types), self.specializations.get(types)
        if specialised is None or specialised._kernel.translations.get(types) is not typed:
            specialised = Dispatcher(self.py_func, self._options, [Signature(none, types)])
            specialised._kernel.translations[types] = typed
            # Keep no more than the kernel does, which forgets the types that name old objects.
            kept = self.specializations.copy().items()
            self.specializations = {key: each for key, each in kept if key in self._kernel.translations}
            self.specializations[types] = specialised
        specialised.extensions[:] = self.extensions
        return specialised

    def recompile(self) -> None:
        """Translate the kernel again for all its signatures, with the present values of its globals."""
        self._kernel.translate_again()
        for configured in list(self._with_shortcuts):
            configured.__call__ = configured._call

    def explain(self, *arguments: Any, **keywords: Any) -> str:
        """Return the source with what makes it slow on the CPU for these arguments, without running it.

        This takes a typical launch shape; `kernel[blocks, threads].explain(...)` takes yours.
        """
        return _explained(self._kernel, arguments, keywords, None)

    def inspect_asm(self, signature: object = None, *, cc: tuple[int, int] | None = None) -> Any:
        """Return the PTX for a signature, or a dict of it for all. This needs no GPU.

        `cc` is a compute capability such as `(9, 0)`: by default the current GPU's, or 7.5.
        """
        if not self._is_device:
            return self._each(signature, lambda overload: overload.inspect_asm(cc))
        if signature is None:
            return {each.args: self.inspect_asm(each, cc=cc) for each in self._declared_signatures}
        with IMPORTING:
            from lanewise._runtime.launch.ptx import compile_ptx  # loads the CUDA back end

        asked = read_signature(signature)
        declared = next((each for each in self._declared_signatures if each.args == asked.args), asked)
        return compile_ptx(self, declared, device=True, cc=cc)[0]

    inspect_lto_ptx = inspect_asm  # the PTX holds every callee, so nothing is left to link

    def inspect_cpu_asm(self, signature: object = None) -> Any:
        """Return the CPU's assembly for a signature, or a dict of it for all."""
        return self._each(signature, Overload.inspect_cpu_asm)

    def inspect_llvm(self, signature: object = None) -> Any:
        """Return the optimised LLVM IR for a signature, or a dict of it for all."""
        return self._each(signature, Overload.inspect_llvm)

    def get_regs_per_thread(self, signature: object = None) -> Any:
        return self._resource(signature, operator.attrgetter("regs_per_thread"))

    def get_shared_mem_per_block(self, signature: object = None) -> Any:
        return self._resource(signature, operator.attrgetter("shared_mem_per_block"))

    def get_local_mem_per_thread(self, signature: object = None) -> Any:
        return self._resource(signature, operator.attrgetter("local_mem_per_thread"))

    def get_const_mem_size(self, signature: object = None) -> Any:
        return self._resource(signature, operator.attrgetter("const_mem_size"))

    def get_max_threads_per_block(self, signature: object = None) -> Any:
        return self._resource(signature, lambda overload: most_threads(self._options))

    def inspect_types(self, file: TextIO | None = None) -> None:
        """Print the parameters' types for each signature."""
        names = self.py_func.__code__.co_varnames[: self._kernel.arity]
        for types in self.signatures:
            typed = itertools.zip_longest(names, types, fillvalue="_")
            print(f"{self.__name__}({', '.join(f'{name}: {type}' for name, type in typed)})", file=file)

    def inspect_sass(self, signature: object = None) -> NoReturn:
        raise UnsupportedError("lanewise makes PTX, not SASS; give `inspect_asm()` to ptxas and nvdisasm")

    def _resource(self, signature: object, read: Callable[[Overload], int]) -> Any:
        return self._each(signature or (self._declared_signatures[0] if self.specialized else None), read)

    def _each(self, signature: object, read: Callable[[Overload], Any]) -> Any:
        if signature is not None:
            return read(self.compile(signature))
        return {types: read(overload) for types, overload in self.overloads.items()}

    def _configure(self, configuration: Any) -> ConfiguredKernel:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise ValueError(f"{configuration!r} is no launch configuration; write {USAGE}")
        configured = ConfiguredKernel(self, self._kernel, *configuration)
        if len(self._configurations) >= _MOST_CONFIGURATIONS:
            self._configurations.clear()
            self._kernel.shortcut_count = 0
        if _is_constant(configuration[:2] + configuration[3:]):
            with suppress(TypeError):  # another library's stream may not be hashable
                self._configurations[configuration] = configured
        return configured


def _is_constant(sizes: object) -> bool:
    """Return whether a launch's sizes can never change, as a tensor's value could."""
    return all(map(_is_constant, sizes)) if isinstance(sizes, tuple) else isinstance(sizes, _INTEGERS)


class ConfiguredKernel:
    """A kernel with a launch configuration. Calling it launches the kernel."""

    __slots__ = (
        "__call__",
        "__weakref__",
        "_has_run",
        "_kernel",
        "_launch",
        "_stream_device",
        "dispatcher",
        "stream",
    )

    # Each object has its own, so that a launch can go to native code with no Python function in between.
    __call__: Callable[..., None]
    __signature__ = inspect.signature(lambda *arguments, **keywords: None)

    def __init__(
        self, dispatcher: Dispatcher, kernel: Kernel, grid: Any, block: Any, stream: Any = 0, shared: Any = 0
    ) -> None:
        self.dispatcher, self._kernel = dispatcher, kernel
        self.stream, self._stream_device = stream, device_of(stream)
        self._launch = checked_launch(grid, block, shared, handle_of(stream))
        if (threads := math.prod(self._launch.block)) > most_threads(kernel.options):
            raise ValueError(
                f"kernel `{dispatcher.__name__}` has `launch_bounds` of {most_threads(kernel.options)} "
                f"threads in a block, and the block {block} has {threads}"
            )
        self.__call__, self._has_run = self._call, False

    def __reduce__(self) -> tuple[Any, ...]:
        if self.stream:
            raise TypeError("a launch on a stream cannot be pickled; pickle the kernel")
        return operator.getitem, (self.dispatcher, (self.griddim, self.blockdim, 0, self.sharedmem))

    @property
    def griddim(self) -> Dim3:
        return self._launch.grid

    @property
    def blockdim(self) -> Dim3:
        return self._launch.block

    @property
    def sharedmem(self) -> int:
        return self._launch.shared_bytes

    def explain(self, *arguments: Any, **keywords: Any) -> str:
        """As `kernel.explain`, for this launch shape."""
        return _explained(self._kernel, arguments, keywords, self._launch)

    def _call(self, *arguments: Any, **keywords: Any) -> None:
        """Launch. The second time, start to use shortcuts, whose code a single launch should not wait for."""
        outcome = self._run(arguments, keywords)
        if self._has_run and outcome and outcome[0].is_repeatable:
            with IMPORTING:
                from lanewise._runtime.launch.shortcuts import with_shortcuts

            self.__call__ = with_shortcuts(self._kernel, outcome[0], self._launch, self._run)
            self.dispatcher._with_shortcuts.add(self)
        self._has_run = True

    def _run(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any] | None, is_prepared: bool = False
    ) -> tuple[Variant, Bound] | None:
        """Launch. Return the variant and the bound arguments, if the launch can be repeated with them."""
        kernel, device = self._kernel, chosen.get() or default_device()
        if keywords or len(arguments) < kernel.arity:
            arguments = kernel.by_position(arguments, keywords or {})
        if kernel.extensions and not is_prepared:
            afterwards: list[Callable[[], object]] = []
            self._run(prepared(arguments, kernel.extensions, self.stream, afterwards), None, True)
            for step in afterwards:
                step()
            return None
        if self._stream_device:
            require_same(device, self._stream_device, "the stream")
        bound = bind(arguments, kernel.py_func)
        typed = kernel.typed_for(bound)
        if typed.takes_pointers:
            arguments, bound = _with_pointers(typed, arguments, bound, device)
        if not typed.is_watched:
            return self._run_as(typed, arguments, bound, device)
        with IMPORTING:
            from lanewise._runtime.launch.watching.launches import run_watched

        return run_watched(
            typed,
            bound,
            device,
            lambda each: self._run_as(each, arguments, bind(arguments, kernel.py_func), device),
        )

    def _run_as(
        self, typed: TypedKernel, arguments: tuple[Any, ...], bound: Bound, device: Device
    ) -> tuple[Variant, Bound] | None:
        kernel, launch = self._kernel, self._launch
        copies = stage(typed, arguments, bound, device, launch.stream) if bound.has_host_arrays else None
        if copies:
            bound = bind(copies.arguments, kernel.py_func)
        variant = typed.variant(bound, launch, device)
        is_recorded = ACTIVE and any(each.launching(variant, launch, bound) for each in recorders())
        if device.is_host and not is_recorded:
            variant.run(launch, bound)
        elif not is_recorded:
            owners = owners_of((*bound.values, *typed.captured.values))
            with device.using(owners, launch.stream, variant.program) as order:
                if copies:
                    refuse_capture(order, "a launch with arrays in the host's memory")
                variant.run(launch._replace(stream=order.stream) if order.is_captured else launch, bound)
        if copies:
            copies.copy_back()
            bound.has_host_arrays = True  # so a repeat must copy them too
        return None if is_recorded or (copies and device.is_host) else (variant, bound)


def _with_pointers(
    typed: TypedKernel, arguments: tuple[Any, ...], bound: Bound, device: Device
) -> tuple[tuple[Any, ...], Bound]:
    with IMPORTING:
        from lanewise._runtime.launch.pointers import resolved  # which few kernels need

    arguments = tuple(map(functools.partial(resolved, device), typed.types, arguments, bound.values))
    return arguments, bind(arguments, typed.source.py_func)


def _explained(
    kernel: Kernel, arguments: tuple[Any, ...], keywords: dict[str, Any], launch: Launch | None
) -> str:
    with IMPORTING:
        from lanewise._runtime.launch.explain import explanation  # loads the CPU back end

    if kernel.is_device:
        raise TypeError(f"`{kernel.py_func.__name__}` is a device function; explain a kernel that calls it")
    arguments = prepared(kernel.by_position(arguments, keywords), kernel.extensions, 0, [])
    bound = bind(arguments, kernel.py_func)
    if (typed := kernel.typed_for(bound)).takes_pointers:
        _, bound = _with_pointers(typed, arguments, bound, current_device())
    return explanation(typed, bound, launch)
