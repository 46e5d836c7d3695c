"""What a launch promises about its arguments, so that one variant of a kernel can be made faster."""

from __future__ import annotations

from dataclasses import dataclass

NARROW_COUNT = 2**29  # leaves room for `2 * i + 1` in 32 bits
NARROW_BYTES = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Assumptions:
    """Facts about parameters, which are named by position. The default assumes nothing.

    A variant gives the same answers as the generic kernel on every launch for which the facts hold.
    """

    # (parameter, value): the strides and small extents that are known.
    constants: tuple[tuple[int, int], ...] = ()
    # (parameter, power of two): pointers and strides that are multiples of it.
    multiples: tuple[tuple[int, int], ...] = ()
    # No array that the kernel writes overlaps another array argument.
    disjoint: bool = False
    # Every array spans at most NARROW_BYTES. Its extents, and the threads along each axis of the whole grid,
    # number at most NARROW_COUNT.
    narrow: bool = False
    # The integer parameters that lie between 0 and NARROW_COUNT, as sizes and indices usually do.
    counts: tuple[int, ...] = ()
    # The shape of a block. A device may add this, having seen the launch.
    block: tuple[int, int, int] | None = None
    # The pointers of arrays that nothing but this launch uses while it runs.
    exclusive: tuple[int, ...] = ()
    # Those of them in which no two blocks use the same element.
    block_private: tuple[int, ...] = ()
