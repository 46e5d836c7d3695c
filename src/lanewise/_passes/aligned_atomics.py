"""Makes an atomic raise an error if its element is misaligned, as one of `a[3:].view(int32)` may be.

No processor can be relied on to update such an element. The launch checks the arrays themselves, so most
kernels need nothing here.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._analysis.alignment import WIDEST, Alignments
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.terms import Term
from lanewise._types.scalars import int64


def require_aligned_atomics(function: ir.Function, multiples: Sequence[int]) -> ir.Function:
    """`multiples` says what divides the address and strides of each array, in the parameters' order."""
    atomics = [each for each in walk.statements(function.body) if isinstance(each, ir.Atomic)]
    if not atomics:
        return function
    given = {each.pointer: WIDEST for each in function.allocations}
    for array, multiple in zip(
        sorted(function.arrays, key=lambda each: each.pointer), multiples, strict=True
    ):
        given |= {function.parameters[position]: multiple for position in (array.pointer, *array.strides)}
    alignments = Alignments(function, given)
    doubtful = {each for each in atomics if alignments.at(each.address) < each.result.type.itemsize}
    return _Guard(function, alignments, doubtful).run() if doubtful else function


class _Guard(Rewriter):
    def __init__(self, function: ir.Function, alignments: Alignments, doubtful: set[ir.Atomic]) -> None:
        super().__init__(function)
        self.alignments, self.doubtful = alignments, doubtful

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Atomic) and old in self.doubtful:
            self.span, address, type = old.span, self.address(old.address), old.result.type
            place = Term(self, address.offset) + address.displacement
            if self.alignments.of(old.address.base) < type.itemsize:
                place += Term(self, self.apply("address", (address.base,), int64))
            excess = place & type.itemsize - 1
            problem = f"this `{type}` is misaligned for an atomic: its address is "
            self.check(
                excess.equals(0).value,
                ValueError,
                problem,
                excess.value,
                f" past a multiple of {type.itemsize}",
            )
        return super().statement(old)
