"""Runs any tests on the stand-in GPU: `pytest -p gpu.plugin`, or `make test-ptx` for the whole suite.

Every kernel that they launch is also compiled for each architecture, and ptxas must accept it.
"""

import os
import sys
from pathlib import Path

import pytest
from gpu import toolkit


def pytest_addoption(parser):
    parser.addoption("--sm", type=int, default=75, help="the architecture whose PTX is run")
    parser.addoption("--no-ptxas", action="store_true", help="only run the PTX")


def install(patch, architectures=(), **settings):
    """Put a new stand-in in the driver's place, and return it."""
    # These need the real driver module as they load. PyTorch loads them both.
    from cuda.bindings import nvrtc, runtime  # noqa: F401
    from gpu.stand_in import StandIn

    from lanewise._backends.cuda.compiler import compile_kernel
    from lanewise._backends.cuda.target import GpuTarget
    from lanewise._runtime.devices import selection
    from lanewise._runtime.devices.cuda import device

    def compile_for_all(function, assumptions, options, target):
        compiled = compile_kernel(function, assumptions, options, target)
        for number in architectures:
            other = GpuTarget(divmod(number, 10))
            built = compiled if other == target else compile_kernel(function, assumptions, options, other)
            toolkit.assemble(built.ptx, number)
        return compiled

    driver = StandIn(**settings)
    patch.setitem(sys.modules, "cuda.bindings.driver", driver)
    patch.setattr(
        selection, "_opened", {kind: found for kind, found in selection._opened.items() if kind != "cuda"}
    )
    patch.setattr(device, "compile_kernel", compile_for_all)
    return driver


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    from lanewise._runtime.devices import selection

    architectures = () if config.option.no_ptxas else toolkit.ARCHITECTURES
    install(pytest.MonkeyPatch(), architectures, capability=divmod(config.option.sm, 10))
    # As under `make test-gpu`, child processes use the GPU too.
    paths = [str(Path(__file__).with_name("children")), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ.update(
        LANEWISE_DEVICE="cuda", LANEWISE_STAND_IN=str(config.option.sm), PYTHONPATH=os.pathsep.join(paths)
    )
    selection.default_device()


def pytest_runtest_setup():
    """Forget a kernel's fault, which on a real GPU would fail every later test too."""
    for gpu in sys.modules["cuda.bindings.driver"].gpus:
        gpu.error = None
