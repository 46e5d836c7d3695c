"""The driver's errors."""

from lanewise.errors import CudaAPIError, CudaSupportError
from lanewise.errors import DeviceError as CudaDriverError

__all__ = ["CudaAPIError", "CudaDriverError", "CudaRuntimeError", "CudaSupportError"]

CudaRuntimeError = CudaDriverError
