"""How a kernel uses its arrays and its integers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lanewise._analysis.pointers import roots, written_parameters
from lanewise._analysis.uniformity import Dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk

_COMPARISONS = frozenset({"in_range", "lt", "le", "eq", "ne"})
_INDICES: tuple[ir.Quantity, ...] = ("thread", "block", "global", "lane")


class ArrayUsage(NamedTuple):
    array: ir.ArrayParameter
    is_written: bool
    atomic_sizes: frozenset[int]  # in bytes
    # Whether the last extent bounds something that all threads agree on, as it does in `a[i, 0]` and in
    # `for k in range(a.shape[1])`. Only then does knowing it simplify the code.
    gains_from_last_extent: bool


def array_usage(function: ir.Function) -> list[ArrayUsage]:
    """Return the usage of each array, in the order of the parameters."""
    written = written_parameters(function)
    atomic_sizes = _atomic_sizes(function)
    bounds = _uniform_bounds(function) if any(len(array.shape) > 1 for array in function.arrays) else set()
    return [
        ArrayUsage(
            array,
            array.pointer in written,
            frozenset(atomic_sizes[function.parameters[array.pointer]]),
            len(array.shape) > 1 and function.parameters[array.shape[-1]] in bounds,
        )
        for array in sorted(function.arrays, key=lambda array: array.pointer)
    ]


def steering_parameters(function: ir.Function) -> tuple[int, ...]:
    """Return the positions of the integer arguments from which an index or a condition is computed."""
    of_arrays = {position for each in function.arrays for position in (*each.shape, *each.strides)}
    integers = {
        value: position
        for position, value in enumerate(function.parameters)
        if value.type.is_integer and value.type.bitwidth >= 32 and position not in of_arrays
    }
    if not integers:
        return ()
    ends = [
        each.condition if isinstance(each, ir.If | ir.Check) else each.address.offset
        for each in walk.statements(function.body)
        if isinstance(each, ir.If | ir.Check | ir.Load | ir.Store | ir.Atomic)
    ]
    inputs = {value: among for value, among in walk.inputs(function.body).items() if not value.type.is_float}
    return tuple(sorted(integers[each] for each in walk.closure(ends, inputs) & integers.keys()))


def _atomic_sizes(function: ir.Function) -> defaultdict[ir.Value, set[int]]:
    sizes = defaultdict[ir.Value, set[int]](set)
    atomics = [statement for statement in walk.statements(function.body) if isinstance(statement, ir.Atomic)]
    origins = roots(function) if atomics else {}
    for atomic in atomics:
        for root in origins.get(atomic.address.base, ()):
            sizes[root].add(atomic.result.type.itemsize)
    return sizes


def _uniform_bounds(function: ir.Function) -> set[ir.Value]:
    """Return the values that decide a comparison on which all threads agree."""
    inputs = walk.sources(function.body)
    for statement in walk.statements(function.body):
        if not walk.blocks(statement) and not isinstance(statement, ir.Call):
            inputs.update((result, list(walk.operands(statement))) for result in walk.results(statement))
    return walk.closure(_uniform_comparisons(function), inputs)


def _uniform_comparisons(function: ir.Function) -> Iterator[ir.Value]:
    """A subroutine is analysed once for each set of its parameters that a call makes depend on the thread."""
    callees = walk.subroutines(function.body)
    own: list[ir.Statement] = [
        each for each in function.body.statements if not isinstance(each, ir.Subroutine)
    ]
    pending = [(replace(function, body=ir.Block(own, function.body.end)), frozenset[ir.Value]())]
    seen = set[tuple[ir.Label, frozenset[ir.Value]]]()
    while pending:
        part, dependent = pending.pop()
        depends = Dependence(part, _INDICES, memory_is_steady=True, dependent=dependent)
        for statement in walk.statements(part.body):
            if isinstance(statement, ir.Operation) and statement.name in _COMPARISONS:
                if not depends[statement.result]:
                    yield statement.result
            elif isinstance(statement, ir.Call):
                callee = callees[statement.callee]
                pairs = zip(callee.parameters, statement.arguments, strict=True)
                dependent = frozenset(parameter for parameter, argument in pairs if depends[argument])
                if (callee.label, dependent) not in seen:
                    seen.add((callee.label, dependent))
                    parameters = (*function.parameters, *callee.parameters)
                    pending.append((replace(function, parameters=parameters, body=callee.body), dependent))
