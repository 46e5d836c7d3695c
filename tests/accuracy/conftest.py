"""These tests are about the CPU's own math, with and without the instructions that it can make use of."""

import platform

import pytest

import lanewise
from lanewise._backends.cpu import settings


@pytest.fixture(autouse=True, params=[None, "x86-64"], ids=["host", "sse2"])
def processor(request):
    if request.param and platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip("this processor cannot run x86 code")
    with lanewise.device("cpu"), settings.overridden(cpu=request.param, lanes=4):
        yield
