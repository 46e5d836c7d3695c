"""All that the comparison needs of lanewise's private names. Only the planted faults use further ones."""

import contextlib
import dataclasses
from unittest import mock

from lanewise._backends.cpu import settings
from lanewise._backends.cpu.target import target_named
from lanewise._backends.llvm import toolchain
from lanewise._ir import nodes, walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.interpreter.scheduler import interpret
from lanewise._limits import LIMITS
from lanewise._passes import pipeline
from lanewise._passes.dead_code import remove_dead_code
from lanewise._runtime.devices import interpreter
from lanewise._runtime.devices.cpu.device import CpuDevice
from lanewise._runtime.devices.interpreter import InterpreterDevice
from lanewise._runtime.memory import traits

INTERPRETER = "_interpreter"
LIMIT_NAMES = [field.name for field in dataclasses.fields(LIMITS)]
# Each forces a path that otherwise only a huge kernel, or one that has had many launches, takes.
FORCED_PATHS = [
    {"walked_row": 1},
    {"scalar_cost_percent": 1},
    {"scalar_cost_percent": 30},
    {"function_statements": 60},
    {"excess_edge_threads": 0},
    {"specialised_variants": 0, "block_shapes": 0},
]


def host_has(feature):
    return feature in target_named(None).enabled


def fuses(cpu):
    """Say whether a processor fuses a multiply with an add, as the interpreter does. None is the host."""
    return target_named(cpu).has_fma


@contextlib.contextmanager
def compiler(cpu, lanes, verify, limits, quick):
    """Set up the compiler for the launches inside.

    If `quick`, LLVM optimises nothing and makes code for the host, so the plan for any `cpu` can run.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(settings.overridden(cpu, lanes, verify))
        for name, value in limits.items():
            stack.enter_context(mock.patch.object(LIMITS, name, value))
        if limits:  # the descriptions of arrays depend on a limit, and are kept
            traits.describe.cache_clear()
            stack.callback(traits.describe.cache_clear)
        if quick:
            host = target_named(None)
            # LLVM's unoptimised code generator aborts on AVX-512's mask registers. Users never run it.
            features = host.features + ",-avx512f" * ("avx512f" in host.enabled)
            machine = toolchain.target_machine(host.triple, host.cpu, features, 0, *host.code_model)
            stack.enter_context(mock.patch.object(toolchain, "target_machine", lambda *_, **__: machine))
            stack.enter_context(mock.patch.object(toolchain, "tidy", lambda *_, **__: None))
        yield


def widen(configured):
    """Make a launch take the variant for huge grids and arrays."""
    configured._launch = configured._launch._replace(is_narrow=False)


@contextlib.contextmanager
def recorded_passes():
    """Give a list that receives the name of each stage of the compiler, and the kernel's IR after it."""
    stages, inspect = [], pipeline._inspect

    def recording(function, stage, *rest):
        stages.append((stage, function))
        inspect(function, stage, *rest)

    with mock.patch.object(pipeline, "_inspect", recording):
        yield stages


def can_interpret(function, original):
    """A back end's own passes may add parameters, or statements that only it knows."""
    statements = list(walk.statements(function.body))
    asks = {each.quantity for each in statements if isinstance(each, nodes.Query)}
    is_own = (
        function.regions
        or asks & {"rank", "gang_lane"}
        or any(isinstance(each, nodes.Suspend) for each in statements)
    )
    return function.parameters == original.parameters and not is_own


def ordered_by(seed, observer=None):
    """Make the interpreter run threads in another random order. An observer sees no read that goes unused."""

    def run(function, *launch):
        function = remove_dead_code(function, Assumptions()) if observer else function
        interpret(function, *launch, seed=seed, observer=observer)

    return mock.patch.object(interpreter, "interpret", run)


def described(access):
    """Return the kind of an access, its size in bytes, and its line and column."""
    size = sum(each.type.itemsize for each in walk.moved(access))
    return type(access).__name__, size, (access.span.line, access.span.column)


def interpreting(function):
    """Make the interpreter run this IR, in place of the kernel that is launched."""
    compile_for = InterpreterDevice.compile
    return mock.patch.object(
        InterpreterDevice, "compile", lambda self, _, *rest: compile_for(self, function, *rest)
    )


@contextlib.contextmanager
def checking_backward_kernels():
    """Make the interpreter's device run backward kernels as machine code, in checking mode."""
    interpreted = InterpreterDevice.compile

    def compile_for(self, function, assumptions, options):
        if not function.name.endswith("_backward"):
            return interpreted(self, function, assumptions, options)
        return CpuDevice.compile(self, function, assumptions, dataclasses.replace(options, check=True))

    with mock.patch.object(InterpreterDevice, "compile", compile_for):
        yield
