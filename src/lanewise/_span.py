"""Places in the user's source, and how they are shown."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of one source line. Columns count characters from zero."""

    file: str
    line: int
    column: int
    end_column: int
    text: str  # the whole line
    owner: str  # as in "kernel `advance`"
    caller: Span | None = None  # the call that led into `owner`

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}:{self.column + 1}, in {self.owner}"

    def called_from(self, call: Span | None) -> Span:
        """Return this span with `call` at the far end of its chain of callers.

        The chain of a span in a subroutine stops at that subroutine, and each `Call` supplies the rest.
        """
        return self.with_caller(self.caller.called_from(call) if self.caller else call)

    def with_caller(self, caller: Span | None) -> Span:
        return Span(self.file, self.line, self.column, self.end_column, self.text, self.owner, caller)

    def render(self, label: str = "") -> str:
        """Return the place, the line with carets under the stretch, and the calls that led there."""
        text = self.text.strip()
        start = max(self.column - (len(self.text) - len(self.text.lstrip())), 0)
        carets = "^" * max(min(self.end_column - self.column, len(text) - start), 1)
        number = str(self.line)
        lines = [
            f"  {self.place}",
            f"    {number} | {text}",
            f"    {' ' * len(number)} | {' ' * start}{carets} {label}".rstrip(),
        ]
        lines = lines if text else lines[:1]  # a function with no source may have no text to show
        caller = self.caller
        while caller is not None:
            lines.append(f"  called from {caller.place}: {caller.text.strip()}")
            caller = caller.caller
        return "\n".join(lines)
