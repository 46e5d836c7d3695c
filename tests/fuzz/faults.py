"""Faults to plant in the compiler, which random kernels must expose. Each is a context manager.

They name their places in strings, so that one whose place has moved stops nothing but itself.
"""

import contextlib
import functools
import pkgutil
from unittest import mock

from lanewise._ir import nodes as ir
from lanewise._types.scalars import int32


def _wrapped(place, wrapper):
    """Replace a function by `wrapper`, which is given the original first."""
    original = pkgutil.resolve_name(f"lanewise.{place}")
    return mock.patch(f"lanewise.{place}", lambda *arguments, **named: wrapper(original, *arguments, **named))


def forget_masks():
    """Lanes that reach the end of a branch or loop overwrite the values of those that came earlier."""
    return _wrapped(
        "_backends.cpu.lower.control.Control._arrive",
        lambda arrive, self, junction, values, keeps_others=True: arrive(self, junction, values, False),
    )


def skip_barriers():
    """Threads run on past the barriers on odd lines."""

    def skipping(statement, self, old):
        return None if isinstance(old, ir.Barrier) and old.span.line % 2 else statement(self, old)

    return _wrapped("_backends.cpu.prepare.suspensions._Suspender.statement", skipping)


def narrow_too_much():
    """Integers of up to 33 bits are computed in 32."""
    return mock.patch(
        "lanewise._passes.narrow._holding",
        lambda *intervals: int32 if all(max(-low, high) <= 2**32 for low, high in intervals) else None,
    )


def ignore_overlap():
    """Every launch takes the variant for arguments that do not overlap."""
    return mock.patch("lanewise._runtime.launch.variants.are_disjoint", lambda *_: True)


@contextlib.contextmanager
def let_loads_pass_stores():
    """Once the compiler has forgotten a store, `merge_accesses` may move a load of that element above it."""
    from fuzz.careless_merging import reordered

    passes = pkgutil.resolve_name("lanewise._passes.pipeline.COMMON")
    (step,) = (each for each in passes if each.run.__name__ == "merge_accesses")

    @functools.wraps(step.run)
    def careless(function, assumptions):
        return step.run(reordered(function, assumptions), assumptions)

    faulty = tuple(each._replace(run=careless) if each is step else each for each in passes)
    with mock.patch("lanewise._backends.cpu.compiler.COMMON", faulty):
        yield


FAULTS = {
    "mask": forget_masks,
    "barrier": skip_barriers,
    "narrowing": narrow_too_much,
    "overlap": ignore_overlap,
    "merging": let_loads_pass_stores,
}
