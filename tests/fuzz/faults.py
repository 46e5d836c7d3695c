"""Faults to plant in the compiler, which random kernels must expose. Each spoils its process for good."""

from lanewise._backends.cpu import control, expand
from lanewise._ir.nodes import Barrier
from lanewise._passes import narrow
from lanewise._types.scalars import int32


def forget_masks():
    """Lanes that reach the end of a branch or loop overwrite the values of those that came earlier."""
    arrive = control.Control._arrive
    control.Control._arrive = lambda self, junction, values, masked=True: arrive(
        self, junction, values, False
    )


def skip_barriers():
    """Threads run on past the barriers on odd lines."""
    statement = expand._Expander.statement

    def skipping(self, old):
        return None if isinstance(old, Barrier) and old.span.line % 2 else statement(self, old)

    expand._Expander.statement = skipping


def narrow_too_much():
    """Integers of up to 33 bits are computed in 32."""
    narrow._holding = lambda *intervals: (
        int32 if all(max(-low, high) <= 2**32 for low, high in intervals) else None
    )


FAULTS = {"mask": forget_masks, "barrier": skip_barriers, "narrowing": narrow_too_much}
