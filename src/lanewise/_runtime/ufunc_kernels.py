"""The kernel that applies a function at each index of a ufunc's loop."""

from __future__ import annotations

import linecache
from typing import Any

from lanewise._builtins.threads import grid
from lanewise._runtime.dispatcher import Dispatcher


def loop_kernel(core: Dispatcher, operands: int, axes: int, stores_result: bool) -> Dispatcher:
    """Return a kernel of a count and `operands` arrays, which share their first `axes` extents."""
    names = [f"operand{number}" for number in range(1, operands + 1)]
    lines = [
        f"def loop(count, {', '.join(names)}):",
        "    index0 = grid(1)",
        "    if index0 >= count:",
        "        return",
    ]
    for axis in range(axes - 1, 0, -1):
        lines.append(f"    index{axis} = index0 % operand1.shape[{axis}]")
        lines.append(f"    index0 //= operand1.shape[{axis}]")
    index = ", ".join(f"index{axis}" for axis in range(axes))
    elements = [f"{name}[{index}]" for name in names]
    target = f"{elements.pop()} = " if stores_result else ""
    lines.append(f"    {target}core({', '.join(elements)})")

    file = f"<ufunc loop {operands}, {axes}, {stores_result}>"  # one text for each name
    text = [f"{line}\n" for line in lines]
    linecache.cache[file] = (0, None, text, file)
    namespace: dict[str, Any] = {"core": core, "grid": grid}
    exec(compile("".join(text), file, "exec", dont_inherit=True), namespace)
    return Dispatcher(namespace["loop"], core.options)
