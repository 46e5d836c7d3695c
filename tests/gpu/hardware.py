"""The plug-in of `make test-gpu`, which keeps a run on a real GPU going, and ends it on time."""

import os
import time

import pytest

SECONDS = 390  # after which no test starts. With one that hangs, the run still ends within eight minutes.
STARTED = time.monotonic()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """End a worker whose context a kernel has ruined. pytest-xdist blames that test, and starts another."""
    from lanewise import cuda
    from lanewise.errors import CudaAPIError

    result = yield
    try:
        cuda.synchronize()
    except CudaAPIError:
        os._exit(1)
    except Exception:  # a failed check that the test did not wait for
        pass
    return result


def pytest_sessionstart(session):
    class Clock:
        def pytest_runtest_logfinish(self):
            if (scheduler := session.config.pluginmanager.get_plugin("dsession")) and (
                time.monotonic() - STARTED > SECONDS
            ):
                scheduler.shouldstop = f"the run has taken {SECONDS} seconds"

    session.config.pluginmanager.register(Clock())
