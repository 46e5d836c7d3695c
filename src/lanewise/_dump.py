"""`LANEWISE_DUMP=name` writes the kernel of that name after each stage, as numbered files."""

from __future__ import annotations

import itertools
import os
import re
from pathlib import Path

_NUMBERS = itertools.count()


class Dump:
    def __init__(self, kernel: str) -> None:
        self.folder = Path("lanewise-dump", re.sub(r"\W", "_", kernel))

    def write(self, stage: str, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{next(_NUMBERS):03}-{stage}").write_text(text, encoding="utf-8")


def dump_for(kernel: str) -> Dump | None:
    return Dump(kernel) if os.environ.get("LANEWISE_DUMP") == kernel else None
