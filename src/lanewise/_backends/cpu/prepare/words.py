"""Loads and stores adjacent 8- and 16-bit elements as 32-bit words, such as the four bytes of a pixel.

Taking a word apart with shifts is cheaper than shuffling bytes, and words can be gathered.
"""

from __future__ import annotations

from lanewise._analysis import pointers
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._types.scalars import ScalarType, integer_type, uint32


def pack_words(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    accesses = (each for each in walk.statements(function.body) if isinstance(each, ir.Load | ir.Store))
    return (
        _Packer(function).run()
        if any(walk.moved(each)[0].type.itemsize < 4 for each in accesses)
        else function
    )


class _Packer(Rewriter):
    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.roots = pointers.roots(function)
        self.locals = {each.pointer for each in function.allocations if each.space == "local"}

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Load) and not old.caching and self._fills_words(old.address, old.results):
            self.bind(old.results, self._load_words(old))
        elif isinstance(old, ir.Store) and self._fills_words(old.address, old.values):
            self._store_words(old)
        else:
            return super().statement(old)
        return None

    def _fills_words(self, address: ir.Address, scalars: Values) -> bool:
        size = scalars[0].type.itemsize
        local = not self.locals.isdisjoint(self.roots.get(address.base, ()))
        return size < 4 and size * len(scalars) % 4 == 0 and not local

    def _load_words(self, old: ir.Load) -> list[Value]:
        type = old.results[0].type
        words = tuple(Value(uint32) for _ in range(len(old.results) * type.itemsize // 4))
        self.emit(ir.Load(self.address(old.address), words, old.span))
        shifts = range(0, 32, type.bitwidth)
        parts = [self.cast(self.op("shr", word, shift), _bits(type)) for word in words for shift in shifts]
        return [self.bitcast(part, type) if type.is_float else self.cast(part, type) for part in parts]

    def _store_words(self, old: ir.Store) -> None:
        type, words = old.values[0].type, list[Value]()
        for index, value in enumerate(self.mapped(old.values)):
            part = self.bitcast(value, _bits(type)) if type.is_float else self.cast(value, _bits(type))
            part, shift = self.cast(part, uint32), index * type.bitwidth % 32
            words.append(self.op("or", words.pop(), self.op("shl", part, shift)) if shift else part)
        self.emit(ir.Store(self.address(old.address), tuple(words), old.span))


def _bits(type: ScalarType) -> ScalarType:
    return integer_type(type.bitwidth, signed=False)
