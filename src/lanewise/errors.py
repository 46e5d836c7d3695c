"""The exceptions and warnings that lanewise raises."""

from __future__ import annotations

from lanewise._span import Span as _Span

__all__ = [
    "BarrierError",
    "CudaAPIError",
    "CudaSupportError",
    "DeviceError",
    "InternalError",
    "LanewiseError",
    "LanewiseWarning",
    "NumbaDeprecationWarning",
    "NumbaError",
    "NumbaNotImplementedError",
    "NumbaPendingDeprecationWarning",
    "NumbaPerformanceWarning",
    "NumbaTypeError",
    "NumbaValueError",
    "NumbaWarning",
    "RaceError",
    "RequireLiteralValue",
    "TypingError",
    "UninitializedError",
    "UnsupportedError",
]


class LanewiseError(Exception):
    """The base of lanewise's own exceptions."""


class TypingError(LanewiseError, TypeError):
    """A kernel has a type error, or uses something that kernels do not support."""

    def __init__(self, message: str, *, span: _Span | None = None, label: str = "", hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.span = span  # when left out, the front end fills in the expression that it was reading
        self.label = label
        self.hint = hint

    def __str__(self) -> str:
        if self.span is not None:
            lines = [self.message, self.span.render(self.label)]
        else:
            lines = [f"{self.message} ({self.label})" if self.label else self.message]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


class BarrierError(LanewiseError, RuntimeError):
    """Only some of the threads that a barrier or a warp operation needs reach it."""


class RaceError(LanewiseError, RuntimeError):
    """Two threads use the same memory, one of them writes, and nothing orders them."""


class UninitializedError(LanewiseError, RuntimeError):
    """A kernel reads memory that nothing has written."""


class InternalError(LanewiseError, RuntimeError):
    """A bug in lanewise itself."""


class LanewiseWarning(UserWarning):
    """A kernel compiles, but probably does not do what was meant."""


class DeviceError(LanewiseError, RuntimeError):
    """A device cannot do what was asked, or things of two devices were mixed."""


class CudaSupportError(DeviceError):
    """A GPU was asked for, and none is usable."""


class CudaAPIError(DeviceError):
    """A call to NVIDIA's driver failed."""

    def __init__(self, code: int, msg: str) -> None:
        super().__init__(code, msg)
        self.code = code
        self.msg = msg

    def __str__(self) -> str:
        return self.msg


class UnsupportedError(LanewiseError, NotImplementedError):
    """A part of Numba that lanewise leaves out."""


class NumbaPerformanceWarning(LanewiseWarning):
    """Never issued. Programs written for Numba import it in order to silence it."""


class NumbaDeprecationWarning(LanewiseWarning):
    """Never issued either."""


NumbaPendingDeprecationWarning = NumbaDeprecationWarning
NumbaWarning = LanewiseWarning
NumbaError = LanewiseError
NumbaTypeError = NumbaValueError = RequireLiteralValue = TypingError
NumbaNotImplementedError = UnsupportedError
