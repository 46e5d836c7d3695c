"""The list of devices, and their contexts."""

from lanewise._runtime.contexts import close as reset
from lanewise._runtime.contexts import current_context as get_context
from lanewise._runtime.contexts import gpus, require_context

__all__ = ["get_context", "gpus", "require_context", "reset"]
