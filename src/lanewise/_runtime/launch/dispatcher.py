"""What `cuda.jit` returns, and the path that a launch takes."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TextIO

import numpy as np

from lanewise._forks import COMPILING, IMPORTING
from lanewise._frontend.function import SourceFunction
from lanewise._ir.assumptions import NARROW_COUNT
from lanewise._ir.nodes import Number
from lanewise._options import Options
from lanewise._runtime.arguments import Span, adopted, marshal
from lanewise._runtime.device import Device, Dim3, Launch
from lanewise._runtime.devices.selection import chosen, default_device
from lanewise._runtime.devices.streams import StreamLike, stream_handle
from lanewise._runtime.launch.configuration import MAX_THREADS, USAGE, checked_launch
from lanewise._runtime.launch.matching import Types, best_match
from lanewise._runtime.launch.overloads import Overload
from lanewise._runtime.launch.plans import Plan
from lanewise._runtime.launch.specialisation import assumptions_for
from lanewise._runtime.launch.staging import Separation, Staging
from lanewise._runtime.memory.foreign import as_cuda_array, hold_foreign_streams
from lanewise._runtime.memory.traits import Form
from lanewise._types.base import Signature
from lanewise._types.compounds import none
from lanewise._types.signatures import read_signature
from lanewise._types.typeof import typeof, weak_typeof
from lanewise.errors import TypingError, UnsupportedError

_CACHE_SIZE = 512  # of plans, and of configurations, for each kernel
_FORALL_THREADS = 256

# Each is told of the first launch of a kernel with each kind of arguments.
watchers: list[Callable[[ConfiguredKernel, tuple[Any, ...]], None]] = []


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
        self.overloads: dict[Types, Overload] = {}
        self._arity = self.py_func.__code__.co_argcount
        self._plans: dict[tuple[object, ...], Plan] = {}
        self._configurations: dict[tuple[Any, ...], ConfiguredKernel] = {}

    def __repr__(self) -> str:
        return f"<{'device function' if self._is_device else 'kernel'} {self.__qualname__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        with IMPORTING:
            from lanewise._runtime.pickling import reduced

        return reduced(self)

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
        # A float is equal to an integer as a key, and must still be refused.
        total = (sum(grid) if type(grid) is tuple else grid) + (sum(block) if type(block) is tuple else block)
        return configured if hasattr(total, "__index__") else self._configure(configuration)

    def _device_view(self, array: object) -> Any:
        return as_cuda_array(array)

    def configure(self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0) -> ConfiguredKernel:
        """Return `self[griddim, blockdim, stream, sharedmem]`."""
        return self[griddim, blockdim, stream, sharedmem]

    def forall(
        self, ntasks: int, tpb: int = 0, stream: StreamLike = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        """Configure a launch of at least `ntasks` threads along x, in blocks of `tpb` if that is given."""
        if operator.index(ntasks) < 0:
            raise ValueError(f"`forall` needs a task count of 0 or more, not {ntasks}")
        if ntasks == 0:
            return lambda *arguments, **keywords: None
        threads = tpb or _FORALL_THREADS
        return self[-(-int(ntasks) // threads), threads, stream, sharedmem]

    @property
    def signatures(self) -> list[Types]:
        """The argument types for which the kernel has been translated."""
        return list(self.overloads)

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
        return self._overload(signature.args)

    def specialize(self, *arguments: Any) -> Dispatcher:
        """Return a kernel that takes only the types of these arguments."""
        types = self._types(map(adopted, arguments))
        specialised = Dispatcher(self.py_func, self._options, [Signature(none, types)])
        specialised.overloads[types] = self._overload(types)
        return specialised

    def explain(self, *arguments: Any, **keywords: Any) -> str:
        """Return the source with what makes it slow on the CPU for these arguments, without running it.

        This takes a typical launch shape; `kernel[blocks, threads].explain(...)` takes yours.
        """
        return self._explained(self._bound(arguments, keywords), None)

    def _explained(self, arguments: tuple[Any, ...], launch: Launch | None) -> str:
        with IMPORTING:
            from lanewise._runtime.launch.explain import explanation  # loads the CPU back end

        if self._is_device:
            raise TypeError(f"`{self.__name__}` is a device function; explain a kernel that calls it")
        key: list[object] = []
        spans: list[Span] = []
        marshal(arguments := self._adopted(arguments), key, [], spans)
        forms = [form for form in key if isinstance(form, Form)]
        overload = self._resolved(arguments, forms)
        forms += overload._captured_forms
        disjoint, narrow = overload._is_disjoint(spans), all(form.narrow for form in forms)
        assumptions = assumptions_for(overload._usages, forms, wide=False, disjoint=disjoint, narrow=narrow)
        return explanation(self, overload, assumptions, launch)

    def inspect_asm(self, signature: object = None, *, cc: tuple[int, int] | None = None) -> Any:
        """Return the PTX for a signature, or a dict of it for all. This needs no GPU.

        `cc` is a compute capability such as `(9, 0)`: by default the current GPU's, or 7.5.
        """
        return self._each(signature, lambda overload: overload.inspect_asm(cc))

    inspect_lto_ptx = inspect_asm  # every callee is inlined, so nothing is left to link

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
        return self._resource(signature, lambda overload: MAX_THREADS)

    def inspect_types(self, file: TextIO | None = None) -> None:
        """Print the parameters' types for each signature."""
        names = self.py_func.__code__.co_varnames[: self._arity]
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
        return {types: read(overload) for types, overload in list(self.overloads.items())}

    def _configure(self, configuration: Any) -> ConfiguredKernel:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise ValueError(f"{configuration!r} is no launch configuration; write {USAGE}")
        configured = ConfiguredKernel(self, *configuration)
        if len(self._configurations) >= _CACHE_SIZE:
            self._configurations.clear()
        if _is_constant(configuration[:2] + configuration[3:]):
            with contextlib.suppress(TypeError):  # another library's stream may be no key
                self._configurations[configuration] = configured
        return configured

    def _bound(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Return the arguments by position, with the defaults filled in."""
        signature = inspect.signature(self.py_func, follow_wrapped=False)
        try:
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            if bound.kwargs.keys() & keywords:
                raise TypeError("a keyword-only argument cannot be given in a launch")
        except TypeError as error:
            count = len(arguments) + len(keywords)
            takes = ", ".join(signature.parameters)
            raise TypingError(
                f"kernel `{self.__name__}({takes})` was given {count} arguments: {error}"
            ) from None
        return bound.args

    def _overload(self, types: Types) -> Overload:
        with COMPILING:
            if types not in self.overloads or self.overloads[types]._readings.have_changed():
                self.overloads[types] = Overload(self, types)
            return self.overloads[types]

    def _types(self, arguments: Iterable[Any]) -> Types:
        return tuple(map(weak_typeof if self._options.weak_literals else typeof, arguments))

    def _resolved(self, arguments: tuple[Any, ...], forms: Sequence[Form]) -> Overload:
        self._bound(arguments, {})
        given = self._types(arguments)
        declared = [signature.args for signature in self._declared_signatures]
        return self._overload(best_match(self.__name__, given, forms, declared) if declared else given)

    def _keep(self, key: tuple[object, ...], plan: Plan) -> None:
        if len(self._plans) >= _CACHE_SIZE:
            self._plans.clear()
        self._plans[key] = plan

    def _adopted(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        results = []
        for position, argument in enumerate(arguments):
            try:
                results.append(adopted(argument))
            except TypingError as error:
                names = self.py_func.__code__.co_varnames
                name = f"`{names[position]}`" if position < self._arity else position + 1
                problem = f"argument {name} of kernel `{self.__name__}`: {error.message}"
                raise TypingError(problem, hint=error.hint) from None
        return tuple(results)


def _is_constant(sizes: object) -> bool:
    """Return whether a launch's sizes can be a key. A tensor can be hashed, but its value may change."""
    return all(map(_is_constant, sizes)) if isinstance(sizes, tuple) else isinstance(sizes, int | np.integer)


class ConfiguredKernel:
    """A kernel with a launch configuration. Calling it launches the kernel."""

    __slots__ = ("_launch", "_narrow", "dispatcher", "stream")

    def __init__(
        self, dispatcher: Dispatcher, grid: Any, block: Any, stream: Any = 0, shared: Any = 0
    ) -> None:
        self.dispatcher = dispatcher
        self.stream = stream
        self._launch = launch = checked_launch(grid, block, shared)
        self._narrow = max(map(operator.mul, launch.grid, launch.block)) <= NARROW_COUNT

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
        return self.dispatcher._explained(self.dispatcher._bound(arguments, keywords), self._launch)

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        if keywords or len(arguments) < self.dispatcher._arity:
            arguments = self.dispatcher._bound(arguments, keywords)
        self._run(arguments, chosen.get() or default_device())

    def _run(
        self,
        arguments: tuple[Any, ...],
        device: Device,
        overload: Overload | None = None,
        given: tuple[Any, ...] | None = None,
    ) -> None:
        """Launch. Copies of the arguments come with their `overload`, and adopted ones with those `given`."""
        key: list[object] = [device, self._narrow, overload]
        parameters: list[Number] = []
        spans: list[Span] = []
        try:
            is_plain = marshal(arguments, key, parameters, spans)
        except TypingError:
            self.dispatcher._adopted(arguments)  # raises the same, with the argument's name
            raise
        if not is_plain:
            return self._run(self.dispatcher._adopted(arguments), device, given=arguments)
        launch = self._launch
        if self.stream:
            launch = Launch(
                launch.grid, launch.block, launch.shared_bytes, stream_handle(self.stream, device)
            )

        plan = self.dispatcher._plans.get(tuple(key))
        if plan is None or (plan.readings and plan.readings.have_changed()):
            forms = [form for form in key if isinstance(form, Form)]
            has_host_arrays = any(form.device is None for form in forms)
            separates = has_host_arrays and not overload and self.dispatcher._options.separate_host_arrays
            overload = overload or self.dispatcher._resolved(arguments, forms)
            if has_host_arrays and not device.is_host:
                if separates and not overload._is_disjoint(spans):
                    return self._run_separated(given or arguments, arguments, device, overload)
                # The copies have no gaps, which must not lead to another signature than on the CPU.
                staging = Staging(arguments, device, launch.stream)
                self._run(staging.arguments, device, overload)
                return staging.copy_back(overload._written)
            plan = Plan(overload, tuple(map(typeof, arguments)), forms, device, self._narrow, separates)
            self.dispatcher._keep(tuple(key), plan)
            for watcher in watchers:
                watcher(self, arguments)
        if launch.shared_bytes > plan.shared_room:
            raise ValueError(
                f"the launch asks for {launch.shared_bytes} bytes of dynamic shared memory, and a block of "
                f"this kernel can have at most {plan.shared_room} on {device}"
            )
        for place, convert in plan.conversions:
            parameters[place] = convert(parameters[place])
        parameters += plan.captured_parameters

        recent_spans, program = plan.recent
        if program is None or spans != recent_spans:
            program = plan.program_for(spans)
            if program is None:
                return self._run_separated(given or arguments, arguments, device, plan.overload)
        plan.latest[device] = program
        program.run(launch, parameters)
        if not device.is_host:
            device.retain((arguments, plan), launch.stream)
            hold_foreign_streams(arguments, device, launch.stream)

    def _run_separated(
        self, given: tuple[Any, ...], arguments: tuple[Any, ...], device: Device, overload: Overload
    ) -> None:
        separation = Separation(given, arguments)
        self._run(separation.arguments, device, overload)
        separation.copy_back()
