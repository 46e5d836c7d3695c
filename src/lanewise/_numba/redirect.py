"""The import hook. It takes over `numba.cuda` and leaves the rest of Numba alone."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lanewise._forks import IMPORTING, own_packages
from lanewise._numba import served_cuda as cuda
from lanewise._numba.stand_ins import exists, module_for, stand_ins
from lanewise._numba.switches import advise_at_exit
from lanewise._runtime.devices.selection import default_device
from lanewise._runtime.ufuncs import guvectorize, vectorize
from lanewise.errors import LanewiseWarning

_switches = {"cupy": False, "torch": False}
_INSTEAD = {
    "cgutils cudadecl cudaimpl cudamath imputils lowering nvvm nvvmutils target typing": (
        "lanewise takes no LLVM IR, so write the function in Python, or choose one with `extending.overload`"
    ),
    "datamodel models": "in place of a new type, use a `cuda.struct`, a named tuple or a record",
    "codegen linkable_code nvjitlink nvrtc": "lanewise links no CUDA C or PTX, so write it in Python",
    "memory_management": "allocate on the host, or with `cuda.local.array` and `cuda.shared.array`",
}
_TOO_LATE = "`numba.cuda` was imported before `lanewise.install()`; modules that hold it keep Numba's"


def install(cupy: bool = False, torch: bool = False, boundscheck: bool = True) -> None:
    """Make `numba.cuda`, and Numba's ufuncs with `target="cuda"`, resolve to lanewise's in this process.

    Call it before the program's imports. It works with or without Numba installed, and may be repeated.
    With `cupy` or `torch`, that library's GPU arrays live on the CPU. With `boundscheck=False`, a kernel that
    goes past an array reads zeros and writes nothing.
    """
    with IMPORTING:
        _redirect_numba()
        if cupy and not _switches["cupy"]:
            from lanewise._numba.cupy_modules import modules

            sys.modules.update(modules())
        if torch and not _switches["torch"]:
            for name in ("_python_dispatch", "_device"):
                importlib.import_module(f"torch.utils.{name}")
            from lanewise._numba.torch_device import serve

            serve()
        if cupy or torch:
            os.environ["LANEWISE_DEVICE"] = "cpu"  # where their arrays are, even if there is a GPU
            default_device.cache_clear()
        if not boundscheck:
            os.environ["LANEWISE_BOUNDSCHECK"] = "0"
        _switches["cupy"] |= cupy
        _switches["torch"] |= torch


def _redirect_numba() -> None:
    with IMPORTING:
        if any(isinstance(finder, _Finder) for finder in sys.meta_path):
            return
        advise_at_exit()
        stand_ins()  # made here, since a finder holds Python's global import lock and must import nothing
        own_packages.add("numba")  # our stand-in loads under this name, unless the real one is found
        sys.meta_path.insert(0, _Finder())
        if stale := [name for name in tuple(sys.modules) if _is_within(name, "numba.cuda")]:
            warnings.warn(_TOO_LATE, LanewiseWarning, stacklevel=2)
            for name in stale:
                del sys.modules[name]
        if (numba := sys.modules.get("numba")) is not None:
            _adapt(numba)
        _install_in_spawned_processes()


class _Finder(MetaPathFinder):
    def __init__(self) -> None:
        self._stands_in = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "numba":
            others = (
                finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")
            )
            real = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
            # An empty folder named `numba` does not count.
            self._stands_in = real is None or real.origin is None
            if real is not None and real.loader is not None and not self._stands_in:
                own_packages.discard("numba")
                real.loader = _AdaptingLoader(real.loader)
                return real
        if not _is_within(name, "numba" if self._stands_in else "numba.cuda"):
            return None
        if not exists(name):
            advice = _instead_of(name)
            raise ModuleNotFoundError(
                f"`{name}` is a part of Numba that lanewise leaves out; {advice}", name=name
            )
        return ModuleSpec(name, _AliasLoader())


class _AliasLoader(Loader):
    """Puts an existing module under a second name, and leaves its own name and spec as they are."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """Return a placeholder, which must work as the module does, since another thread may be given it."""
        placeholder = ModuleType(spec.name)
        vars(placeholder)["__getattr__"] = functools.partial(getattr, module_for(spec.name))
        return placeholder

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = module_for(module.__name__)


class _AdaptingLoader(Loader):
    """Loads the real Numba, and then adapts it."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _adapt(module)


def _adapt(numba: Any) -> None:
    own_packages.discard("numba")
    own_packages.add("numba.cuda")
    numba.cuda = sys.modules["numba.cuda"] = cuda
    numba.vectorize = _by_target(numba.vectorize, vectorize)
    numba.guvectorize = _by_target(numba.guvectorize, guvectorize)


def _by_target(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(theirs)
    def choose(*arguments: Any, **keywords: Any) -> Any:
        return (ours if keywords.get("target") == "cuda" else theirs)(*arguments, **keywords)

    return choose


class _Installer:
    """Installs the hook in whichever process unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return install, (_switches["cupy"], _switches["torch"])


def _install_in_spawned_processes() -> None:
    """A spawned process unpickles its preparation data just before it imports the main module again."""
    spawn: Any = importlib.import_module("multiprocessing.spawn")
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), "lanewise": _Installer()}


def _instead_of(module: str) -> str:
    if not _is_within(module, "numba.cuda"):
        return "install Numba to use it beside lanewise"
    found = (advice for names, advice in _INSTEAD.items() if module.rpartition(".")[2] in names.split())
    return next(found, "use the names in `numba.cuda` itself, or test for `ImportError`")


def _is_within(name: str, package: str) -> bool:
    return name == package or name.startswith(f"{package}.")
