"""The kernels that a ufunc makes of its function."""

from __future__ import annotations

import linecache
from typing import Any

from lanewise._analysis.pointers import written_parameters
from lanewise._builtins.cuda.threads import grid
from lanewise._forks import IMPORTING
from lanewise._frontend.function import declaration_of
from lanewise._ir.builder import Builder
from lanewise._language.optionals import plain
from lanewise._runtime.launch.dispatcher import Dispatcher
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

    file = f"<ufunc loop {operands}, {axes}, {stores_result}>"  # the name determines the text
    text = [f"{line}\n" for line in lines]
    linecache.cache[file] = (0, None, text, file)
    namespace: dict[str, Any] = {"core": core, "grid": grid}
    exec(compile("".join(text), file, "exec", dont_inherit=True), namespace)
    return Dispatcher(namespace["loop"], declaration_of(core).options)


def fold_kernel(core: Dispatcher) -> Dispatcher:
    """Return a kernel for one thread, which combines `total[0]` with each of the values in turn."""

    def fold(total: Any, values: Any) -> None:
        for index in range(len(values)):
            total[0] = core(total[0], values[index])

    return Dispatcher(fold, declaration_of(core).options)


def written_inputs(core: Dispatcher, types: tuple[Type, ...], inputs: int) -> set[int]:
    """Return the positions of those among the first `inputs` arguments that a function may write to."""
    by_reference = [number for number, type in enumerate(types) if isinstance(type, ArrayType | RecordType)]
    if not by_reference or by_reference[0] >= inputs:
        return set()

    with IMPORTING:
        from lanewise._frontend.kernel import translate_function  # loads all the builtins

    # A contiguous array allows all that any other does.
    lenient = [ArrayType(t.dtype, t.ndim, "C") if isinstance(t, ArrayType) else t for t in types]
    function = translate_function(core, lenient, declaration_of(core).options).function
    pointers = written_parameters(function)
    written = [array.pointer in pointers for array in function.arrays[1:]]  # the first takes the result
    return {
        number
        for number, is_written in zip(by_reference, written, strict=False)
        if is_written and number < inputs
    }


def result_type(core: Dispatcher, types: tuple[Type, ...]) -> ElementType:
    """Return the type that a function of elements gives for arguments of these types."""
    with IMPORTING:
        from lanewise._frontend.kernel import translate_function  # loads all the builtins

    result = translate_function(core, types, declaration_of(core).options).result
    type = result and plain(Builder(), result).type
    if not isinstance(type, ElementType):
        gives = f"`{type}`" if type else "nothing"
        raise TypingError(f"`{core.__name__}` must return a number or a vector, and it returns {gives}")
    return type
