"""The state of emitting one region for one gang: its values, and the mask of the lanes that are on."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, TypeAlias

from lanewise._backends.cpu.target import Target
from lanewise._backends.llvm.operations import emit_cast
from lanewise._backends.llvm.writer import Form, Writer
from lanewise._ir.evaluate import convert
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.scoped import Scoped
from lanewise._span import Span
from lanewise._types.scalars import ScalarType, boolean, int64, uint8

I1, I32, I64 = Form("i1"), Form("i32"), Form("i64")
ALL_ON = "splat (i1 true)"
NONE_ON = "zeroinitializer"

# The slow things that a kernel's usual path can hold.
Remark: TypeAlias = Literal["gather", "scatter", "divergent loop", "library call", "atomic"]


@dataclass(frozen=True, slots=True, eq=False)
class Wide:
    """A value in every lane.

    If there is a `first`, lane `l` holds `first + l * stride`: always, or if there is a `guess`, when that
    scalar bool is true. Otherwise `vector` holds the lanes, or computes them when they are needed.
    """

    type: ScalarType
    first: str | None = None
    stride: int = 0
    guess: str | None = None
    vector: str | Callable[[], str] | None = None
    depth: int = 0  # of the calls that `vector` makes, or that `origin` does
    # A narrower value, and how to get from its scalar in any lane to this one's.
    origin: tuple[Wide, Callable[[str], str]] | None = None

    @property
    def is_exact(self) -> bool:
        return self.first is not None and self.guess is None

    @property
    def is_uniform(self) -> bool:
        return self.is_exact and not self.stride

    @property
    def scalar(self) -> str:
        assert self.first is not None
        return self.first


class Gang:
    """Code is only ever reached with at least one lane on."""

    def __init__(self, writer: Writer, target: Target, lanes: int) -> None:
        self.writer, self.target, self.lanes = writer, target, lanes
        self.values: dict[Value, Wide] = {}
        self.mask = ALL_ON
        self.mask_form, self.bits_form = Form("i1", lanes), Form(f"i{lanes}")
        self._emitted: Scoped[Hashable, str] = Scoped()
        self.scope = self._emitted.scope  # must enclose all code that does not run before what follows it
        self._scratch: list[str] = []
        self.span: Span | None = None  # of the statement being emitted
        self.remarks: list[tuple[Remark, Span | None]] = []

    def __getitem__(self, value: Value) -> Wide:
        if isinstance(value, Constant):
            return Wide(value.type, self.writer.constant(value.type, value.value))
        return self.values[value]

    def remark(self, remark: Remark) -> None:
        self.remarks.append((remark, self.span))

    def form(self, type: ScalarType) -> Form:
        return self.writer.form(type, self.lanes)

    def once(self, key: Hashable, emit: Callable[[], str]) -> str:
        result = self._emitted.get(key)
        if result is None:
            result = self._emitted[key] = emit()
        return result

    def vector(self, wide: Wide) -> str:
        if isinstance(wide.vector, str):
            return wide.vector
        return self.once(wide, wide.vector or (lambda: self._spread(wide)))

    def _spread(self, wide: Wide) -> str:
        form = self.form(wide.type)
        same = self.writer.splat(form, wide.scalar)
        if not wide.stride:
            return same
        steps = [self.step(wide.type, lane * wide.stride) for lane in range(self.lanes)]
        return self.writer.value(f"add {form} {same}, {form.each(steps)}")

    def step(self, type: ScalarType, amount: int) -> str:
        return self.writer.constant(type, convert(amount, type))

    def both(self, left: str, right: str) -> str:
        return right if left == ALL_ON else self.writer.value(f"and {self.mask_form} {left}, {right}")

    def negated(self, mask: str) -> str:
        return self.writer.value(f"xor {self.mask_form} {mask}, {ALL_ON}")

    def bits(self, mask: str) -> str:
        """Return a mask as an integer with a bit for each lane."""
        return self.once(
            mask, lambda: self.writer.value(f"bitcast {self.mask_form} {mask} to {self.bits_form}")
        )

    def any(self, mask: str) -> str:
        return self.writer.value(f"icmp ne {self.bits_form} {self.bits(mask)}, 0")

    def all_on(self) -> str | None:
        """Return whether every lane is on, or None if that is certain."""
        if self.mask == ALL_ON:
            return None
        return self.writer.value(f"icmp eq {self.bits_form} {self.bits(self.mask)}, -1")

    def all_of(self, *conditions: str | None) -> str | None:
        """Return the conjunction of scalar bools, where None stands for true."""
        result = None
        for condition in dict.fromkeys(filter(None, conditions)):
            result = self.writer.value(f"and i1 {result}, {condition}") if result else condition
        return result

    def lowest_lane(self, bits: str) -> str:
        """Return, as an i64, the first lane in nonzero `bits`."""
        form = self.bits_form
        lane = self.writer.call(form, f"llvm.cttz.{form}", (form, bits), ("i1", "true"))
        return self.writer.value(f"zext {form} {lane} to i64")

    def in_lane(self, wide: Wide, lane: str) -> str:
        """Return the scalar in one lane."""
        if wide.is_uniform:
            return wide.scalar
        if not wide.is_exact:
            return self.writer.value(f"extractelement {self.form(wide.type)} {self.vector(wide)}, i64 {lane}")
        form = self.writer.form(wide.type)
        distance = emit_cast(
            self.writer, self.writer.value(f"mul i64 {lane}, {wide.stride}"), int64, wide.type
        )
        return self.writer.value(f"add {form} {wide.scalar}, {distance}")

    def stored_form(self, type: ScalarType, lanes: int = 0) -> Form:
        return self.writer.form(uint8 if type is boolean else type, lanes)

    def to_memory(self, type: ScalarType, value: str, lanes: int = 0) -> str:
        return emit_cast(self.writer, value, type, uint8, lanes) if type is boolean else value

    def from_memory(self, type: ScalarType, value: str, lanes: int = 0) -> str:
        return emit_cast(self.writer, value, uint8, type, lanes) if type is boolean else value

    def scratch(self, index: int) -> str:
        """Return stack space for one vector, which any statement may overwrite."""
        while len(self._scratch) <= index:
            self._scratch.append(self.writer.at_entry(f"alloca [{self.lanes} x i64], align 64"))
        return self._scratch[index]

    @contextmanager
    def each_lane(self, *wides: Wide) -> Iterator[tuple[str, list[str]]]:
        """Loop over the lanes that are on, giving the lane and its scalar of each of `wides`.

        It takes a scratch space for each of them, from the first on.
        """
        writer, form = self.writer, self.bits_form
        self._lay_out(wides)
        remaining, head, after = writer.variable(form, self.bits(self.mask)), writer.label(), writer.label()
        writer.jump(head)
        writer.start(head)
        bits = remaining.get()
        lane = self.lowest_lane(bits)
        with self.scope():
            yield lane, [self._picked(wide, index, lane) for index, wide in enumerate(wides)]
        rest = writer.value(f"and {form} {bits}, {writer.value(f'add {form} {bits}, -1')}")
        remaining.set(rest)
        writer.branch(writer.value(f"icmp ne {form} {rest}, 0"), head, after)
        writer.start(after)

    def each_lane_quickly(self, wides: Sequence[Wide], turn: Callable[[str, list[str]], None]) -> None:
        """As `each_lane`, for a `turn` so short that the loop costs as much: a whole gang goes unrolled."""
        writer, some_off, after = self.writer, self.writer.label(), self.writer.label()
        writer.go_on_if(self.all_on() or "true", some_off, odds=4)
        with self.scope():
            self._lay_out(wides)
            for lane in map(str, range(self.lanes)):
                turn(lane, [self._picked(wide, index, lane) for index, wide in enumerate(wides)])
        writer.jump(after)
        writer.start(some_off)
        with self.scope(), self.each_lane(*wides) as (lane, scalars):
            turn(lane, scalars)
        writer.jump(after)
        writer.start(after)

    def _lay_out(self, wides: Sequence[Wide]) -> None:
        for index, wide in enumerate(each.origin[0] if each.origin else each for each in wides):
            if not wide.is_exact:
                stored = self.to_memory(wide.type, self.vector(wide), self.lanes)
                whole = self.stored_form(wide.type, self.lanes)
                self.writer.do(f"store {whole} {stored}, ptr {self.scratch(index)}, align 8")

    def _picked(self, wide: Wide, index: int, lane: str) -> str:
        if wide.is_exact:
            return self.in_lane(wide, lane)
        if wide.origin:
            return wide.origin[1](self._picked(wide.origin[0], index, lane))
        form = self.stored_form(wide.type)
        place = self.writer.value(f"getelementptr {form}, ptr {self.scratch(index)}, i64 {lane}")
        return self.from_memory(wide.type, self.writer.value(f"load {form}, ptr {place}"))

    def collector(self, type: ScalarType, index: int) -> Collector:
        return Collector(self, self.stored_form(type, self.lanes), self.scratch(index))


class Collector:
    """Builds a vector in scratch space, a lane at a time. The other lanes are zero."""

    def __init__(self, gang: Gang, form: Form, space: str) -> None:
        self.writer, self.form, self.space = gang.writer, form, space
        self.writer.do(f"store {form} zeroinitializer, ptr {space}, align 8")

    def put(self, lane: str, scalar: str) -> None:
        place = self.writer.value(f"getelementptr {self.form.element}, ptr {self.space}, i64 {lane}")
        self.writer.do(f"store {self.form.element} {scalar}, ptr {place}")

    def vector(self) -> str:
        return self.writer.value(f"load {self.form}, ptr {self.space}, align 8")
