"""The types of the kernel language, under Numba's names. Vector types are in `lanewise.cuda`."""

from lanewise._types.names import *  # noqa: F403
from lanewise._types.names import __all__ as __all__
