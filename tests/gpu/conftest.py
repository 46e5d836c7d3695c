import pytest
from gpu import plugin, toolkit

import lanewise


@pytest.fixture
def install(monkeypatch):
    """Return a function that puts a stand-in in the driver's place."""
    drivers = []

    def install(architectures=(), **settings):
        drivers.append(plugin.install(monkeypatch, architectures, **settings))
        return drivers[-1]

    yield install
    for driver in drivers:
        assert driver.stack() in ([], driver.gpus[:1]), "a context other than the usual one was left current"
        driver.failing.clear()
        for gpu in driver.gpus:
            gpu.error = None


@pytest.fixture
def driver(install):
    """A stand-in driver, whose first GPU is the current device."""
    driver = install()
    with lanewise.device("cuda"):
        yield driver


@pytest.fixture
def gpu(install, request):
    """Run on the real GPU under `make test-gpu`, and else on the stand-in, with ptxas looking on."""
    if not toolkit.is_on_hardware():
        install(toolkit.ARCHITECTURES, capability=divmod(getattr(request, "param", 75), 10))
    with lanewise.device("cuda"):
        yield
