"""CUDA kernels in Python with first-class vector types, at native speed on any CPU and on NVIDIA GPUs."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from lanewise import _forks, errors, types  # noqa: F401 (`_forks` guards the imports that follow)
from lanewise._lazy import lazy_names as _lazy_names
from lanewise._types.constructors import as_dtype, from_dtype
from lanewise._types.names import *  # noqa: F403
from lanewise._types.typeof import typeof
from lanewise._version import __version__

if _TYPE_CHECKING:
    from lanewise import cuda, diff, extending, vec
    from lanewise._numba.redirect import install
    from lanewise._runtime.devices.selection import device
    from lanewise._runtime.launch.jit import configure
    from lanewise._runtime.ufuncs import guvectorize, vectorize

_LAZY = {
    "cuda": "lanewise.cuda",
    "diff": "lanewise.diff",
    "extending": "lanewise.extending",
    "vec": "lanewise.vec",
    "device": "lanewise._runtime.devices.selection:device",
    "configure": "lanewise._runtime.launch.jit:configure",
    "install": "lanewise._numba.redirect:install",
    "vectorize": "lanewise._runtime.ufuncs:vectorize",
    "guvectorize": "lanewise._runtime.ufuncs:guvectorize",
}
if not _TYPE_CHECKING:
    __getattr__, __dir__ = _lazy_names(globals(), _LAZY)

__all__ = [
    "__version__",
    "as_dtype",
    "configure",
    "cuda",
    "device",
    "diff",
    "errors",
    "extending",
    "from_dtype",
    "guvectorize",
    "install",
    "typeof",
    "types",
    "vec",
    "vectorize",
]
__all__ += types.__all__
