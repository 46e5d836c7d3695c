"""Faults to plant in the compiler, which random kernels must expose. Each spoils its process for good."""

from lanewise._backends.cpu import control, regions
from lanewise._passes import narrow
from lanewise._types.scalars import int32


def forget_masks():
    """Lanes that reach the end of a branch or loop overwrite the values of those that came earlier."""
    arrive = control.Control._arrive
    control.Control._arrive = lambda self, junction, values, masked=True: arrive(
        self, junction, values, False
    )


def forget_a_value():
    """The newest value that lives across each barrier is not saved."""
    survey = regions._Survey.__init__

    def forgetful(self, *arguments):
        survey(self, *arguments)
        self.kept = {
            cut: values[:-1] if place else values for place, (cut, values) in enumerate(self.kept.items())
        }

    regions._Survey.__init__ = forgetful


def narrow_too_much():
    """Integers of up to 33 bits are computed in 32."""
    narrow._holding = lambda *intervals: (
        int32 if all(max(-low, high) <= 2**32 for low, high in intervals) else None
    )


FAULTS = {"mask": forget_masks, "barrier": forget_a_value, "narrowing": narrow_too_much}
