"""Lets threadpoolctl, where it is installed, see and limit the threads of CPU launches."""

from __future__ import annotations

from lanewise._runtime.devices.cpu.threads import set_thread_limit, thread_limit
from lanewise._version import __version__

try:
    import threadpoolctl
except ImportError:
    threadpoolctl = None


def register() -> None:
    if not hasattr(threadpoolctl, "register"):  # absent, or from before 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "lanewise"
        # A controller must stand for a loaded library. Our pool has no file, and LLVM's is loaded only at
        # the first launch, which may be inside the limit already. NumPy's is always there.
        filename_prefixes = ("_multiarray_umath",)

        def get_num_threads(self) -> int:
            return thread_limit()

        def set_num_threads(self, num_threads: int) -> None:
            set_thread_limit(num_threads)

        def get_version(self) -> str:
            return __version__

    threadpoolctl.register(Controller)
