"""The kernels that a ufunc makes of its function."""

from __future__ import annotations

import linecache
from typing import Any

from lanewise._builtins.cuda.threads import grid
from lanewise._ir.builder import Builder
from lanewise._language.items import NONE, Item, Static
from lanewise._language.optionals import plain
from lanewise._language.registry import rule
from lanewise._runtime.dispatcher import Dispatcher
from lanewise._types.base import ArrayType, ElementType, Type
from lanewise._types.compounds import RecordType
from lanewise.errors import TypingError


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
    return Dispatcher(namespace["loop"], core._options)


def fold_kernel(core: Dispatcher) -> Dispatcher:
    """Return a kernel for one thread, which combines `total[0]` with each of the values in turn."""

    def fold(total: Any, values: Any) -> None:
        for index in range(len(values)):
            total[0] = core(total[0], values[index])

    return Dispatcher(fold, core._options)


def written_inputs(core: Dispatcher, types: tuple[Type, ...], inputs: int) -> set[int]:
    """Return the positions of those among the first `inputs` arguments that a function may write to."""
    by_reference = [number for number, type in enumerate(types) if isinstance(type, ArrayType | RecordType)]
    if not by_reference or by_reference[0] >= inputs:
        return set()

    def probe(*operands: Any) -> None:
        core(*operands)

    # A contiguous array allows all that any other does.
    lenient = [ArrayType(t.dtype, t.ndim, "C") if isinstance(t, ArrayType) else t for t in types]
    written = Dispatcher(probe, core._options).compile(tuple(lenient))._written
    return {number for index, number in enumerate(by_reference) if index in written and number < inputs}


def result_type(core: Dispatcher, types: tuple[Type, ...]) -> ElementType:
    """Return the type that a function of elements gives for arguments of these types."""
    found: list[Type] = []

    def probe(*elements: Any) -> None:
        _note_type(found, core(*elements))

    Dispatcher(probe, core._options).compile(types)
    if not found or not isinstance(found[-1], ElementType):
        gives = f"`{found[-1]}`" if found else "nothing"
        raise TypingError(f"`{core.__name__}` must return a number or a vector, and it returns {gives}")
    return found[-1]


def _note_type(found: list[Type], value: object) -> None:
    """Stands for the rule below."""


@rule(_note_type, Static)
def _note(build: Builder, found: Static, value: Item) -> Item:
    assert isinstance(found.value, list)
    found.value.append(plain(build, value).type)
    return NONE
