"""The two ways to hold a mask. Which is used depends on whether the processor has mask registers."""

from __future__ import annotations

from lanewise._backends.llvm.writer import Form, Writer


class BoolMasks:
    """With mask registers, a mask is LLVM's vector of bools."""

    element = "i1"

    def __init__(self, writer: Writer) -> None:
        self.writer = writer

    def from_bools(self, bools: str, lanes: int) -> str:
        return bools

    def to_bools(self, mask: str, lanes: int) -> str:
        return mask

    def from_bool(self, scalar: str) -> str:
        """Return the element for one lane."""
        return scalar

    def bits(self, mask: str, lanes: int) -> str:
        """Return an integer of `lanes` bits."""
        return self.writer.value(f"bitcast <{lanes} x i1> {self.to_bools(mask, lanes)} to i{lanes}")

    def test(self, name: str, mask: str, lanes: int) -> str:
        """Return whether "any" lane is on, or "all" are."""
        comparison = "ne" if name == "any" else "eq"
        return self.writer.value(
            f"icmp {comparison} i{lanes} {self.bits(mask, lanes)}, {0 if name == 'any' else -1}"
        )


class IntegerMasks(BoolMasks):
    """Without mask registers, a mask is an int32 of all ones or all zeros for each lane.

    Comparisons give that form and blends take it. Left to itself, LLVM would pack it into bytes in between.
    """

    element = "i32"

    def __init__(self, writer: Writer, register_lanes: int) -> None:
        super().__init__(writer)
        self.register_lanes = register_lanes

    def from_bools(self, bools: str, lanes: int) -> str:
        return self.writer.value(f"sext <{lanes} x i1> {bools} to <{lanes} x i32>")

    def from_bool(self, scalar: str) -> str:
        return self.writer.value(f"sext i1 {scalar} to i32")

    def to_bools(self, mask: str, lanes: int) -> str:
        return self.writer.value(f"icmp slt <{lanes} x i32> {mask}, zeroinitializer")

    def test(self, name: str, mask: str, lanes: int) -> str:
        writer = self.writer
        while lanes > self.register_lanes:
            form, lanes = Form("i32", lanes), lanes // 2
            low, high = (
                writer.shuffle(form, mask, "poison", range(start, start + lanes)) for start in (0, lanes)
            )
            mask = writer.value(f"{'or' if name == 'any' else 'and'} <{lanes} x i32> {low}, {high}")
        return super().test(name, mask, lanes)
