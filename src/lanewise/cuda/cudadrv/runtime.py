"""The version of CUDA. lanewise uses no runtime library, so this is the driver's."""

from lanewise.cuda.cudadrv.driver import driver as runtime
from lanewise.cuda.cudadrv.driver import get_version

__all__ = ["get_version", "runtime"]
