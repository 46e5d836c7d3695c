"""How a kernel uses each of its arrays."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from lanewise._analysis.pointers import roots, written_parameters
from lanewise._ir import nodes as ir
from lanewise._ir import walk

_COMPARISONS = frozenset({"in_range", "lt", "le", "eq", "ne"})


@dataclass(frozen=True, slots=True)
class ArrayUsage:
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


def _atomic_sizes(function: ir.Function) -> defaultdict[ir.Value, set[int]]:
    sizes = defaultdict[ir.Value, set[int]](set)
    atomics = [statement for statement in walk.statements(function.body) if isinstance(statement, ir.Atomic)]
    origins = roots(function) if atomics else {}
    for atomic in atomics:
        for root in origins.get(atomic.address.base, ()):
            sizes[root].add(atomic.result.type.itemsize)
    return sizes


def _uniform_bounds(function: ir.Function) -> set[ir.Value]:
    """Return the values that decide a comparison in which no thread or block index has a part."""
    inputs = walk.sources(function.body)
    indices, comparisons = set(), []
    for statement in walk.statements(function.body):
        if isinstance(statement, ir.Query) and statement.quantity in ("thread", "block", "global", "lane"):
            indices.add(statement.result)
        elif not walk.blocks(statement) and not isinstance(statement, ir.Call):
            inputs.update((result, list(walk.operands(statement))) for result in walk.results(statement))
            if isinstance(statement, ir.Operation) and statement.name in _COMPARISONS:
                comparisons.append(statement)
    users = defaultdict[ir.Value, list[ir.Value]](list)
    for value, operands in inputs.items():
        for operand in operands:
            users[operand].append(value)
    varying = walk.closure(indices, users)
    deciding = {comparison.result for comparison in comparisons} - varying
    return walk.closure(deciding, inputs)
