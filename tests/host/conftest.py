import os
import subprocess
import sys
import textwrap

import pytest

from lanewise._runtime.devices import selection
from lanewise._runtime.devices.cpu.device import CpuDevice


class SeparateMemory(CpuDevice):
    """Runs kernels on the CPU, but makes the runtime treat its memory as a GPU's."""

    is_host = False

    def __init__(self):
        super().__init__()
        self.uploads, self.downloads, self.variants = [], [], []

    def __str__(self):
        return "separate"

    def upload(self, target, source, size, stream):
        self.uploads.append(size)
        self.device_holding(target), self.device_holding(target + size - 1)
        self.copy(target, source, size, stream)

    def download(self, target, source, size, stream):
        self.downloads.append(size)
        self.device_holding(source), self.device_holding(source + size - 1)
        self.copy(target, source, size, stream)

    def compile(self, function, assumptions, options):
        self.variants.append(assumptions)
        return super().compile(function, assumptions, options)


_SEPARATE = SeparateMemory()  # one for all the tests, so that its copy kernels compile once


@pytest.fixture
def separate():
    """Make a device with memory of its own the current one."""
    _SEPARATE.uploads.clear(), _SEPARATE.downloads.clear(), _SEPARATE.variants.clear()
    with selection.using(_SEPARATE):
        yield _SEPARATE


@pytest.fixture(params=["default device", "separate memory"])
def either_memory(request):
    if request.param == "separate memory":
        request.getfixturevalue("separate")


@pytest.fixture
def cpu():
    with selection.using(selection.CPU):
        yield


@pytest.fixture
def python(tmp_path):
    """Return a function that writes files into an empty folder and runs Python there."""

    def run(*arguments, files=None, status=0, **environment):
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(textwrap.dedent(text))
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
