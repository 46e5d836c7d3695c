"""The code that writes what `reports.py` describes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise._backends.cuda import reports, threads
from lanewise._backends.cuda.memory import RELAXED, to_bits
from lanewise._backends.llvm.operations import emit_cast
from lanewise._backends.llvm.writer import Form, StackVariable, Writer
from lanewise._ir import nodes as ir
from lanewise._types.scalars import integer_type, uint64

_LIKELY = 1000
_PLACES: tuple[ir.Quantity, ...] = ("block", "thread")
_POINTER = "ptr addrspace(1)"


class Reporter:
    """All checks share one stretch of code that reports, so each costs little more than its branch."""

    def __init__(self, writer: Writer, name: Callable[[ir.Value], str]) -> None:
        self._writer, self._name = writer, name
        self.statements: list[ir.Check | ir.Print] = []
        self._failure = writer.label()
        self._slots: list[StackVariable] = []  # the failed check's index, then its values

    def print(self, statement: ir.Print) -> None:
        with self._writer.only_if(self._is_connected()):
            self._append(reports.PRINTS, self._words(statement, statement.text))

    def check(self, check: ir.Check) -> None:
        writer, failed, passed = self._writer, self._writer.label(), self._writer.label()
        writer.branch(self._name(check.condition), passed, failed, _LIKELY)
        writer.start(failed)
        words = self._words(check, check.message)
        self._slots += [writer.variable(Form("i64")) for _ in words[len(self._slots) :]]
        for slot, word in zip(self._slots, words, strict=False):
            slot.set(word)
        writer.jump(self._failure)
        writer.start(passed)

    def give_up_after_failure(self, end: str) -> None:
        """End this thread if another has failed, since that one may hold the lock that this one waits for."""
        failed = self._writer.value(f"load volatile i64, {self._link(reports.FAILED)}")
        self._writer.go_on_if(self._writer.value(f"icmp eq i64 {failed}, 0"), end, _LIKELY)

    def finish(self, end: str) -> None:
        """Emit the code that failed checks lead to."""
        writer = self._writer
        if not self._slots:
            return
        writer.start(self._failure)
        with writer.only_if(writer.value(f"xor i1 {self._is_connected()}, true")):
            writer.call("void", "llvm.trap")  # another library launched this PTX, and reads no mailbox
        earlier = writer.value(f"atomicrmw xchg {self._link(reports.FAILED)}, i64 1 {RELAXED}")
        writer.go_on_if(writer.value(f"icmp eq i64 {earlier}, 0"), end)
        index, *values = (slot.get() for slot in self._slots)
        block, thread = ([threads.query(writer, kind, axis) for axis in range(3)] for kind in _PLACES)
        self._append(reports.FAILURES, [index, *block, *thread, *values])
        writer.jump(end)

    def _words(self, statement: ir.Check | ir.Print, text: ir.Text) -> list[str]:
        words = [str(len(self.statements))]
        self.statements.append(statement)
        for value in text.values:
            bits = to_bits(self._writer, self._name(value), value.type)
            words.append(emit_cast(self._writer, bits, integer_type(value.type.bitwidth, False), uint64))
        return words

    def _link(self, word: int) -> str:
        definition = "weak addrspace(1) externally_initialized global [3 x i64] zeroinitializer, align 8"
        self._writer.declarations[reports.LINK] = f"@{reports.LINK} = {definition}"
        return self._word(f"{_POINTER} @{reports.LINK}", word)

    def _word(self, pointer: str, index: int | str) -> str:
        return f"{_POINTER} {self._writer.value(f'getelementptr i64, {pointer}, i64 {index}')}"

    def _mailbox(self) -> str:
        return f"{_POINTER} {self._writer.value(f'load {_POINTER}, {self._link(reports.MAILBOX)}')}"

    def _is_connected(self) -> str:
        return self._writer.value(f"icmp ne {self._mailbox()}, null")

    def _append(self, log: reports.Log, words: Sequence[str]) -> None:
        writer, count = self._writer, self._word(self._mailbox(), log.start)
        start = writer.value(f"atomicrmw add {count}, i64 {len(words)} {RELAXED}")
        with writer.only_if(writer.value(f"icmp sle i64 {start}, {log.capacity - len(words)}")):
            signature = writer.value(f"load i64, {self._link(reports.SIGNATURE)}")
            record = self._word(count, start)
            for place, word in enumerate((writer.value(f"add i64 {signature}, {words[0]}"), *words[1:]), 1):
                writer.do(f"store i64 {word}, {self._word(record, place)}")
