"""Debug locations, which become the `.loc` directives that profilers read."""

from __future__ import annotations

import re

from lanewise._span import Span


class LineTable:
    def __init__(self, name: str, span: Span | None) -> None:
        self._nodes: dict[str, str] = {}
        self._fallback = span or Span("unknown", 1, 0, 0, "", "")
        file = self._file(self._fallback)
        self._unit = self._node(
            f"distinct !DICompileUnit(language: DW_LANG_Python, file: {file}, "
            "emissionKind: DebugDirectivesOnly)"
        )
        self.function = self._node(
            f'distinct !DISubprogram(name: "{name}", file: {file}, line: {self._fallback.line}, '
            f"type: !DISubroutineType(types: !{{}}), spFlags: DISPFlagDefinition, unit: {self._unit})"
        )

    def suffix(self, span: Span | None) -> str:
        """Return what ends an instruction that belongs to `span`."""
        span = span or self._fallback
        scope = self._node(
            f"!DILexicalBlockFile(scope: {self.function}, file: {self._file(span)}, discriminator: 0)"
        )
        column = min(span.column + 1, 2**16 - 1)
        return f", !dbg {self._node(f'!DILocation(line: {span.line}, column: {column}, scope: {scope})')}"

    def text(self) -> str:
        version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
        nodes = [f"{number} = {node}" for node, number in self._nodes.items()]
        return "\n".join(
            (f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{version}}}", *nodes)
        )

    def _file(self, span: Span) -> str:
        # A PTX string is plain ASCII, with no way to escape a quote.
        path = re.sub(r"[^ !#-~]", "?", span.file.replace("\\", "/"))
        return self._node(f'!DIFile(filename: "{path}", directory: "")')

    def _node(self, node: str) -> str:
        return self._nodes.setdefault(node, f"!{len(self._nodes)}")
