"""A Dask cluster and an IPython kernel. Each ends with its test module, as an idle cluster still works."""

import os
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest
from wine import IS_WINE

import lanewise

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def on_the_cpu():
    """Memory is shared with host libraries only there."""
    with lanewise.device("cpu"):
        yield


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Return a function that loads an example, which then works in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(EXAMPLES / name))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    if IS_WINE:
        pytest.skip("Wine's clock is finer than Windows's, and Dask waits forever for it to repeat a time")
    # The patch also takes back the thread limits that Dask sets in this process.
    with mock.patch.dict(os.environ, LANEWISE_DEVICE="cpu"):
        os.environ.pop("LANEWISE_NUM_THREADS", None)
        cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


class Notebook:
    def __init__(self, manager, channels):
        self.manager, self.channels = manager, channels

    def run(self, cell, interrupt_at=None):
        """Return what a cell shows: its prints, its value, and the last line of any traceback."""
        shown = []

        def collect(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                shown.append(content["text"])
                if interrupt_at and interrupt_at in content["text"]:
                    self.manager.interrupt_kernel()
            elif kind == "execute_result":
                shown.append(content["data"]["text/plain"])
            elif kind == "error":
                shown.append(f"{content['ename']}: {content['evalue']}")

        self.channels.execute_interactive(cell, output_hook=collect, stop_on_error=False, timeout=120)
        return "".join(shown)


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    pytest.importorskip("ipykernel")
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import KernelManager

    folder = str(tmp_path_factory.mktemp("notebook"))
    # With no folders to search, the kernel is this interpreter's, whatever the user has registered.
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), ip="127.0.0.1")
    manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": folder, "LANEWISE_DEVICE": "cpu"})
    channels = manager.client()
    try:
        channels.start_channels()
        channels.wait_for_ready(timeout=120)
        notebook = Notebook(manager, channels)
        assert notebook.run("import numpy as np\nfrom lanewise import cuda, vec") == ""
        yield notebook
    finally:
        channels.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def python(tmp_path):
    """Return a function that writes `program.py`, runs Python beside it, and returns all that is printed."""

    def run(program, *arguments, typed="", status=0):
        (tmp_path / "program.py").write_text(textwrap.dedent(program).lstrip())
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"LANEWISE_DEVICE": "cpu"},
            input=typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run
