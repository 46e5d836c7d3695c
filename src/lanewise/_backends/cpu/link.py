"""A kernel's dealings with the launch around it: reading the job, polling, printing and reporting failure."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.cpu.gang import I64, Gang
from lanewise._backends.cpu.job import Context, Job, Report, State
from lanewise._ir import nodes as ir
from lanewise._types.scalars import ScalarType, boolean


class Link:
    def __init__(self, gang: Gang, inputs: int, most_values: int) -> None:
        self.gang, self.writer = gang, gang.writer
        self.sites: dict[ir.Check | ir.Print, int] = {}
        self.report_start = Job.PARAMETERS + inputs
        self.report_words = Report.VALUES + max(most_values, 2)
        self.draft = self.writer.at_entry(f"alloca [{self.report_words} x i64]")
        self.fuel = self.writer.variable(
            I64, self.writer.value(f"load i64, ptr {self.word('%context', Context.FUEL)}")
        )
        self.leave, self._failed = self.writer.label(), self.writer.label()
        self._state = self.writer.variable(I64)

    def word(self, base: str, index: int) -> str:
        return self.writer.value(f"getelementptr i64, ptr {base}, i64 {index:d}")

    def read(self, index: int, form: object = I64) -> str:
        """Return a word of the job that stays the same during the launch."""
        pointer = self.writer.at_entry(f"getelementptr i64, ptr %job, i64 {index:d}")
        return self.writer.at_entry(f"load {form}, ptr {pointer}, !invariant.load !{{}}")

    def spend(self, work: int | str) -> None:
        """Count work done, and poll when the fuel is gone."""
        writer = self.writer
        left = writer.value(f"sub nsw i64 {self.fuel.get()}, {work}")
        self.fuel.set(left)
        with writer.only_if(writer.value(f"icmp slt i64 {left}, 0"), odds=-10000):
            poll = writer.value(f"load ptr, ptr {self.word('%context', Context.POLL)}")
            self.fuel.set(refill := writer.value(f"call i64 {poll}(ptr %context) cold nounwind"))
            writer.go_on_if(writer.value(f"icmp ne i64 {refill}, 0"), self.leave)

    def note(self, index: int, word: object) -> None:
        """Volatile, since as registers these words would meet from every check, which is slow to compile."""
        self.writer.do(f"store volatile i64 {word}, ptr {self.word(self.draft, index)}")

    def note_site(
        self, site: ir.Check | ir.Print, types: Sequence[ScalarType], scalars: Sequence[str]
    ) -> None:
        self.note(Report.SITE, self.sites.setdefault(site, len(self.sites)))
        for index, (type, scalar) in enumerate(zip(types, scalars, strict=True)):
            bits = "i1" if type is boolean else f"i{type.bitwidth}"
            word = self.writer.value(f"bitcast {self.writer.form(type)} {scalar} to {bits}")
            self.note(
                Report.VALUES + index,
                word if bits == "i64" else self.writer.value(f"zext {bits} {word} to i64"),
            )

    def print(self) -> None:
        """Hand the site and values that were just noted to Python."""
        self.writer.do(f"call void {self.read(Job.PRINT, 'ptr')}(ptr %job, ptr {self.draft})")

    def fail(self, state: State) -> None:
        """End the launch with what has been noted, unless another thread was first."""
        self._state.set(str(state.value))
        self.writer.jump(self._failed)

    def close(self) -> None:
        writer = self.writer
        writer.jump(self.leave)
        writer.start(self._failed)
        state = self.word("%job", Job.STATE)
        outcome = writer.value(f"cmpxchg ptr {state}, i64 0, i64 {self._state.get()} seq_cst seq_cst")
        writer.go_on_if(writer.value(f"extractvalue {{i64, i1}} {outcome}, 1"), self.leave)
        whole = f"[{self.report_words} x i64]"
        report = writer.value(f"load {whole}, ptr {self.draft}")
        writer.do(f"store {whole} {report}, ptr {self.word('%job', self.report_start)}")
        writer.jump(self.leave)
        writer.start(self.leave)
        writer.do(f"store i64 {self.fuel.get()}, ptr {self.word('%context', Context.FUEL)}")
        writer.do("ret void")
