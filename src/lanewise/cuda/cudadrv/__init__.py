"""The names that programs import from the modules of `numba.cuda.cudadrv`."""

from lanewise.cuda.cudadrv import devicearray, devices, driver, error, runtime

__all__ = ["devicearray", "devices", "driver", "error", "runtime"]
