"""What the redirected tests import in place of numba, and the pytest plugin that logs outcomes."""

import contextlib
import importlib
import json
import os
import sys
import unittest
from types import SimpleNamespace

import numpy as np

ERROR_MODULES = ("numba.core.errors", "numba.cuda.core.errors", "numba.cuda.errors")
TYPE_MODULES = ("numba.core.types", "numba.cuda.types", "numba.types")
BASES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)] + ["float32", "float64"]


class Missing:
    """Stands for a name that lanewise lacks; any use of it fails the test."""

    def __init__(self, path):
        self.__dict__["path"] = path

    def fail(self, *args, **kwargs):
        raise ImportError(f"lanewise has no counterpart of {self.path}")

    def __getattr__(self, name):
        if name.startswith("_") or name == "pytestmark":
            raise AttributeError(name)
        self.fail()

    __call__ = __getitem__ = __iter__ = fail


class Config(SimpleNamespace):
    def __getattr__(self, name):
        return False


class Testing:
    """The helpers of numba.cuda.testing, for a target that has every capability."""

    unittest = unittest
    test_data_dir = None

    class ForeignArray(SimpleNamespace):
        """Offers a device array as another library would."""

        def __init__(self, array):
            super().__init__(_arr=array, __cuda_array_interface__=array.__cuda_array_interface__)

    @property
    def CUDATestCase(self):
        base = find("numba.cuda.tests.support.TestCase")
        return type("CUDATestCase", (base,), {"FLOAT16_RTOL": np.finfo(np.float16).eps})

    @staticmethod
    def cc_X_or_above(major, minor):
        return (major, minor) <= (9, 0)

    def __getattr__(self, name):
        if name.startswith(("skip", "xfail")):
            return lambda subject: (lambda test: test) if isinstance(subject, str) else subject
        raise AttributeError(name)


def vector_table():
    cuda = resolve("lanewise.cuda")
    return {
        f"{base}x{n}": SimpleNamespace(
            name=f"{base}x{n}",
            num_elements=n,
            base_type=resolve(f"lanewise.{base}"),
            user_facing_object=getattr(cuda, f"{base}x{n}"),
        )
        for base in BASES
        for n in range(1, 5)
    }


def resolve(path):
    first, *rest = path.split(".")
    value = importlib.import_module(first)
    for depth, part in enumerate(rest, 2):
        try:
            value = getattr(value, part)
        except AttributeError:
            value = importlib.import_module(".".join(path.split(".")[:depth]))
    return value


def counterpart(path):
    module, _, name = path.rpartition(".")
    if name == "config":
        return Config()
    if name == "HAS_NUMBA":
        return True
    if name == "PYVERSION":
        return sys.version_info[:2]
    if name == "MemoryLeakMixin":  # lanewise's kernels have no heap to watch
        return type(name, (), {})
    if name == "literal_unroll":
        return resolve("lanewise.cuda").literal_unroll
    if name == "override_config":
        return lambda *args: contextlib.nullcontext()
    if path == "numba.cuda.vector_types.vector_types":
        return vector_table()
    if module == "numba.cuda.testing":
        return getattr(Testing(), name)
    if path.startswith("numba.cuda.tests"):
        return resolve(path.replace("numba.cuda.tests", "upstream", 1))
    if name in ("from_dtype", "as_dtype", "typeof"):
        return resolve(f"lanewise.{name}")
    for modules, ours in ((ERROR_MODULES, "lanewise.errors"), (TYPE_MODULES, "lanewise.types")):
        if path in modules or module in modules:
            return resolve(ours if path in modules else f"{ours}.{name}")
    try:
        return resolve(path.replace("numba", "lanewise", 1))
    except (ImportError, AttributeError):
        return resolve(path.replace("numba.cuda", "lanewise", 1))  # numba.cuda re-exports the scalar types


def find(path):
    try:
        return counterpart(path)
    except (ImportError, AttributeError):
        return Missing(path)


def record(test, reason):
    with open(os.environ["CONFORMANCE_LOG"], "a") as log:
        print(json.dumps([test, reason and reason.strip().split("\n")[0][:200]]), file=log)


def lost():
    if not sys._getframe(1).f_globals["__name__"].endswith("support"):
        record("", repr(sys.exc_info()[1]))


def pytest_runtest_logreport(report):
    test = report.nodeid.split("[")[0].rpartition("::")[2]
    if report.passed or hasattr(report, "wasxfail"):
        if report.when == "call" and not hasattr(report, "context"):  # a subtest alone is no pass
            record(test, None)
    else:
        crash = getattr(report.longrepr, "reprcrash", None)
        record(test, (crash and crash.message) or report.outcome)
