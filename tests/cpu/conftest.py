"""These tests are about the CPU device, whatever else the machine has."""

import pytest

import lanewise
from lanewise._backends.cpu import settings
from lanewise._backends.cpu.target import target_named

NEEDS = {"x86-64": "sse2", "haswell": "avx2", "skylake-avx512": "avx512vl"}


@pytest.fixture(autouse=True)
def on_the_cpu():
    with lanewise.device("cpu"), settings.overridden():
        yield


@pytest.fixture(params=[None, "haswell", "x86-64"], ids=["host", "avx2", "sse2"])
def instruction_set(request):
    """Kernels that are first launched in the test are built for this processor."""
    if request.param and NEEDS[request.param] not in target_named(None).enabled:
        pytest.skip(f"this processor cannot run code for {request.param}")
    with settings.overridden(cpu=request.param):
        yield request.param
