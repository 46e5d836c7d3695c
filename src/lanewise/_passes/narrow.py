"""Compute in 32 bits the 64-bit integers that provably fit, or of which only the low half is used.

The kernel language widens every integer result to 64 bits, which would halve the lanes in a register.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from dataclasses import replace

from lanewise._analysis.intervals import Interval
from lanewise._analysis.low_halves import find_full_uses
from lanewise._analysis.ranges import Ranges
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value, Values
from lanewise._ir.primitives import PRIMITIVES
from lanewise._limits import LIMITS
from lanewise._passes.algebra import Algebra
from lanewise._types.scalars import ScalarType, boolean, int32, uint32, uint64

# The low bits of these depend on the operands' low bits alone.
_MODULAR = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor", "not", "select", "shl"})
_EXACT = frozenset({"min", "max", "abs", "floordiv", "mod", "shr", "eq", "ne", "lt", "le"})
_INDEXING = frozenset({"wrap_index", "in_range"})


def narrow_integers(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    return narrowed(function, Ranges(function, assumptions), (), shuffles_meet=True)


def narrowed(
    function: ir.Function, ranges: Ranges, spared: Container[Value], shuffles_meet: bool
) -> ir.Function:
    """Narrow all but the `spared` values, which a target holds as cheaply in 64 bits."""
    return _Narrower(function, ranges, spared, shuffles_meet).run()


def _is_wide(value: Value) -> bool:
    return value.type.is_integer and value.type.bitwidth == 64


def _holding(*intervals: Interval) -> ScalarType | None:
    return next((type for type in (int32, uint32) if all(each.fits(type) for each in intervals)), None)


class _Narrower(Algebra):
    def __init__(
        self, function: ir.Function, ranges: Ranges, spared: Container[Value], shuffles_meet: bool
    ) -> None:
        super().__init__(function)
        self.ranges, self.spared = ranges, spared
        self.old_operations = {
            each.result: each for each in walk.statements(function.body) if isinstance(each, ir.Operation)
        }
        self.uses = Counter(
            value
            for block in walk.all_blocks(function.body)
            for node in (*block.statements, block.end)
            for value in walk.operands(node)
        )
        self.full = find_full_uses(
            function,
            lambda each: (
                _is_wide(each.result)
                and (self._is_modular(each) or (each.name == "cast" and _is_wide(each.operands[0])))
            ),
            shuffles_meet,
        )
        self.offsets = self._offset_arithmetic()
        self.narrowed: set[Value] = set()  # old values that are now a cast of 32 bits
        self.receivers: list[Values] = [()]  # of what each enclosing block yields
        self.targets: dict[ir.Label, Values] = {}

    def _offset_arithmetic(self) -> set[Value]:
        """Return the sums and products that serve only as byte offsets, which end up in 64 bits anyway."""
        found, serving = set[Value](), Counter[Value]()
        for statement in reversed(list(walk.statements(self.function.body))):
            if isinstance(statement, ir.Load | ir.Store | ir.Atomic):
                serving[statement.address.offset] += 1
            elif (
                isinstance(statement, ir.Operation)
                and statement.name in ("add", "mul")
                and serving[statement.result] == self.uses[statement.result]
            ):
                found.add(statement.result)
                serving.update(statement.operands)
        return found

    def operation(self, old: ir.Operation) -> Value:
        seen, result = self.ranges.seen.get(old), old.result
        if seen is None or not _is_wide(old.operands[-1]) or result in self.offsets or result in self.spared:
            return super().operation(old)
        if old.name == "cast":
            if result.type.is_integer and not _is_wide(result):
                return self.cast(self._low(old.operands[0], int32), result.type)
            type = _holding(*seen) or (int32 if _is_wide(result) and result not in self.full else None)
            if type is None:
                return super().operation(old)
            return self.cast(self._low(old.operands[0], type), result.type)
        interval = self.ranges.of(result)
        if self._is_modular(old):
            type = self._holding(result)
        elif old.name == "shr" and not seen[1].fits(int32):
            return self._far_shift(old, _holding(seen[0]))
        elif old.name == "abs" and not seen[0].fits(int32) and (distance := self._distance(old.operands[0])):
            self.narrowed.add(result)
            return self.cast(distance, result.type)
        elif old.name in _EXACT | _INDEXING:
            type = _holding(interval, *seen)
            if old.name in ("floordiv", "mod") and all(each.fits(uint32) for each in seen):
                type = uint32  # which needs no correction of the sign
        else:
            type = None
        if type is None or (old.name in _INDEXING and type is not int32):
            return super().operation(old)
        self.narrowed.add(result)
        return self.cast(self._in_32_bits(old, type, 0), result.type)

    def _holding(self, value: Value) -> ScalarType | None:
        return _holding(self.ranges.of(value)) or (None if value in self.full else int32)

    def _distance(self, difference: Value) -> Value | None:
        """Return `abs(a - b)` of 32-bit numbers. It fits a uint32, though the difference has 33 bits."""
        made = self.old_operations.get(difference)
        type = _holding(*self.ranges.seen[made]) if made and made.name == "sub" else None
        if not (made and type and difference.type.signed):
            return None
        ends = [self.cast(self.value(each), type) for each in made.operands]
        return self.cast(self.op("sub", self.op("max", *ends), self.op("min", *ends)), uint32)

    def _far_shift(self, old: ir.Operation, type: ScalarType | None) -> Value:
        """Every count from 32 up, and every negative one, shifts all of 32 bits away."""
        if type is None:
            return super().operation(old)
        count = self.op("min", self.cast(self.value(old.operands[1]), uint64), 32)
        self.narrowed.add(old.result)
        return self.cast(
            self.op("shr", self._low(old.operands[0], type), self.cast(count, type)), old.result.type
        )

    def _is_modular(self, old: ir.Operation) -> bool:
        if old.name == "shl":
            low, high = self.ranges.seen[old][1]
            return low >= 0 and high < 32
        return old.name in _MODULAR

    def _in_32_bits(self, old: ir.Operation, type: ScalarType, depth: int) -> Value:
        operands = tuple(
            self._low(each, type, depth) if _is_wide(each) else self.value(each) for each in old.operands
        )
        return self.apply(old.name, operands, boolean if PRIMITIVES[old.name].result == "bool" else type)

    def _low(self, old: Value, type: ScalarType, depth: int = 0) -> Value:
        """Return the low half of an old value; if nothing else needs the value, never compute the rest."""
        definition = None if old in self.spared else self.old_operations.get(old)
        if definition and self.uses[old] == 1 and depth < LIMITS.narrowing_depth and old not in self.narrowed:
            if definition.name == "cast" and _is_wide(definition.operands[0]):
                return self._low(definition.operands[0], type, depth + 1)
            if self._is_modular(definition):
                return self._in_32_bits(definition, type, depth + 1)
        return self.cast(self.value(old), type)

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        """Give the results and carried values of control flow their narrow types."""
        if isinstance(old, ir.Subroutine):
            self.receivers.append(walk.operands(old.body.end))
            super().statement(old)
            self.receivers.pop()
            return None
        if (
            isinstance(old, ir.Warp)
            and old.name.startswith("shuffle")
            and _is_wide(old.results[0])
            and old.results[0] not in self.full
        ):
            mask, value, source = self.mapped(old.operands)
            self.emit(
                replace(
                    old, operands=(mask, self.cast(value, uint32), source), results=(low := Value(uint32),)
                )
            )
            self._widen(old.results, (low,))
            return None
        if not isinstance(old, ir.If | ir.Loop | ir.Scope):
            return super().statement(old)
        results = self._narrow_values(old.results)
        if not isinstance(old, ir.If):
            self.targets[old.label] = results
        if isinstance(old, ir.Loop):
            end = self._narrow_loop(old, results)
        else:
            self.receivers.append(results)
            end = super().statement(replace(old, results=results))
        self.receivers.pop()
        if end is None:
            self._widen(old.results, self.mapped(results))
        return end

    def _narrow_loop(self, old: ir.Loop, results: Values) -> ir.Terminator | None:
        carried = self._narrow_values(old.carried)
        self.receivers.append(carried)
        label, initial = self.relabelled(old.label), self._converted(old.initial, carried)
        with self.known.scope(), self.into(ir.Block()) as body:
            self._widen(old.carried, carried)
            body.end = self.inline(old.body)
        self.emit(ir.Loop(label, initial, carried, body, self.renewed(results), old.span))
        return None if self.breaks[label] else ir.Exit()

    def terminator(self, old: ir.Terminator) -> ir.Terminator:
        if isinstance(old, ir.Yield):
            return ir.Yield(self._converted(old.values, self.receivers[-1]))
        if isinstance(old, ir.Break):
            old = ir.Break(old.label, self._converted(old.values, self.targets[old.label]))
        return super().terminator(old)

    def _narrow_values(self, values: Values) -> Values:
        narrow = (
            self._holding(value) if _is_wide(value) and value not in self.spared else None for value in values
        )
        return tuple(Value(type or value.type) for type, value in zip(narrow, values, strict=True))

    def _converted(self, values: Values, receivers: Values) -> Values:
        return tuple(self.cast(self.value(old), to.type) for old, to in zip(values, receivers, strict=True))

    def _widen(self, old: Values, new: Values) -> None:
        self.bind(old, [self.cast(value, wide.type) for wide, value in zip(old, new, strict=True)])
