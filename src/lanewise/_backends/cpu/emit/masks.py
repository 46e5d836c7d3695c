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

    def _packed(self, mask: str, lanes: int) -> str:
        return self.writer.value(f"bitcast <{lanes} x i1> {self.to_bools(mask, lanes)} to i{lanes}")

    def bits(self, mask: str, lanes: int) -> str:
        """Return an `i32` with a bit for each lane."""
        packed = self._packed(mask, lanes)
        return packed if lanes == 32 else self.writer.value(f"zext i{lanes} {packed} to i32")

    def from_bits(self, bits: str, lanes: int) -> str:
        low = bits if lanes == 32 else self.writer.value(f"trunc i32 {bits} to i{lanes}")
        return self.from_bools(self.writer.value(f"bitcast i{lanes} {low} to <{lanes} x i1>"), lanes)

    def select(self, mask: str, form: Form, if_on: str, if_off: str) -> str:
        return self.writer.select(form, self.to_bools(mask, form.lanes), if_on, if_off)

    def test(self, name: str, mask: str, lanes: int) -> str:
        """Return whether "any" lane is on, or "all" are."""
        return self.test_register(name, mask, lanes)

    def test_register(self, name: str, mask: str, lanes: int) -> str:
        return self.compare_bits(name, f"i{lanes}", self._packed(mask, lanes))

    def compare_bits(self, name: str, form: str, bits: str) -> str:
        return self.writer.value(
            f"icmp ne {form} {bits}, 0" if name == "any" else f"icmp eq {form} {bits}, -1"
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
        return self.test_register(name, mask, lanes)
