"""The builder with which the checks are written: their memory, loops, subroutines and reports."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir.builder import FALSE, Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Operand, Term
from lanewise._passes.checking.interface import RANK_BITS, Finding, Input, State, Stop
from lanewise._types.scalars import ScalarType, int32, int64, pointer, uint32

Integer: TypeAlias = Term | int
WARP = 32
RARELY = -1000  # odds for a branch
_NULL = Constant(pointer, 0)


@dataclass(frozen=True)
class Word:
    """A scalar in the checker's memory. Other lanes may change it, so no pass may reuse a load of it."""

    build: Builder
    address: ir.Address
    type: ScalarType = int64

    def get(self) -> Term:
        self.build.emit(ir.Load(self.address, (result := Value(self.type),), None, "volatile"))
        return Term(self.build, result)

    def set(self, value: Operand) -> None:
        """If several lanes set one word at once, one of them wins."""
        held = value.value if isinstance(value, Term) else constant(self.type, value)
        self.build.emit(ir.Store(self.address, (held,), None, "volatile"))

    @property
    def location(self) -> Term:
        """Its address, as an integer."""
        start = Term(self.build, self.address.offset) + self.address.displacement
        if self.address.base is _NULL:
            return start
        return start + Term(self.build, self.build.apply("address", (self.address.base,), int64))


class Probe:
    def __init__(
        self, build: Builder, site_count: int, block_shape: tuple[int, int, int] | None, has_blocks: bool
    ) -> None:
        self.has_blocks = has_blocks
        self.build, self.rank_shift = build, 1 + site_count.bit_length()
        self.most_threads = block_shape[0] * block_shape[1] * block_shape[2] if block_shape else 1024
        self.inputs: dict[tuple[Hashable, ...], Value] = {}  # by an `Input` and what it is for
        self.state_words = len(State)
        self.subroutines: dict[Hashable, ir.Subroutine] = {}
        self.prologue = ir.Block()  # runs before the kernel's own code
        self._is_serial = False
        self._exit = ir.Label()  # of the subroutine that is being written

    def term(self, value: Value | Integer) -> Term:
        if isinstance(value, Term):
            return value
        return Term(self.build, value if isinstance(value, Value) else Constant(int64, int(value)))

    def input(self, *key: Hashable, type: ScalarType = int64) -> Term:
        return self.term(self.inputs.setdefault(key, Value(type)))

    # The thread that runs the code

    def _query(self, quantity: ir.Quantity, axis: int = 0) -> Term:
        return self.term(self.build.query(quantity, axis))

    @property
    def rank(self) -> Term:
        return self._query("rank")

    @property
    def lane(self) -> Term:
        return self.rank & WARP - 1

    @property
    def block(self) -> Term:
        x, y, z = (self._query("block", axis) for axis in range(3))
        width, height = (self._query("grid_size", axis) for axis in range(2))
        return (z * height + y) * width + x

    @property
    def threads(self) -> Term:
        """How many its block has."""
        x, y, z = (self._query("block_size", axis) for axis in range(3))
        return x * y * z

    def identity(self, rank: Term | None = None) -> Term:
        """Return the bits of a stamp that name this thread, or another of its block."""
        if not self.has_blocks:  # gangs then span blocks, and would have to divide to find theirs
            x, y, z = (self._query("global", axis) for axis in range(3))
            width, height = (
                self._query("grid_size", axis) * self._query("block_size", axis) for axis in range(2)
            )
            return ((z * height + y) * width + x) * (1 << self.rank_shift)
        rank = self.rank if rank is None else rank
        return self.block * (1 << RANK_BITS + self.rank_shift) + rank * (1 << self.rank_shift)

    def bit(self, lane: Term) -> Term:
        return self.term(1) << lane

    def lanes_of_warp(self, first: Term) -> Term:
        """Return the mask of the lanes that exist in the warp that starts at this rank."""
        return self.bit((self.threads - first).apply("min", WARP)) - 1

    @contextmanager
    def once_for_each(self, key: Term) -> Iterator[Term]:
        """Run code once for all the lanes of the warp that are here with one key, and give their mask."""
        if self._is_serial:
            yield self.bit(self.lane)
            return
        self.build.emit(ir.Instruction("peers", (key.value,), (peers := Value(uint32),), None))
        with self.when(self.term(peers).apply("trailing_zeros").equals(self.lane.cast(uint32))):
            yield self.term(peers).cast(int64)

    # Memory

    def at(self, location: Term, field: int = 0, type: ScalarType = int64) -> Word:
        """Return a word of the object at an address."""
        return Word(self.build, ir.Address(_NULL, location.value, 8 * int(field)), type)

    def entry(self, table: Value, offset: Integer, type: ScalarType = int64) -> Word:
        return Word(self.build, ir.Address(table, self.term(offset).value), type)

    def state(self, index: int) -> Word:
        return self.entry(self.input(Input.STATE, type=pointer).value, 8 * index)

    def launch_word(self) -> Word:
        """Return a new word that all threads share, and that starts as zero.

        Serial subroutines also keep their variables in these.
        """
        return self.state(self.new_state_index())

    def new_state_index(self) -> int:
        self.state_words += 1
        return self.state_words - 1

    def block_word(self, type: ScalarType = int64, initial: Integer = 0) -> Word:
        """Return a new word for each block. The first thread to run sets it."""
        word = self.entry(self.build.allocate("shared", 8, 8, "checker"), 0, type)
        with self.build.into(self.prologue), self.when(self.rank.equals(0)):
            word.set(initial)
        return word

    def thread_words(self, sharing: int = 1) -> Callable[[Term], Word]:
        """Return a new table with a word for each thread or each warp, which a block looks up by rank."""
        table = self.build.allocate("shared", 8 * -(-self.most_threads // sharing), 8, "checker")

        def word(rank: Term) -> Word:
            return self.entry(table, (rank >> sharing.bit_length() - 1) * 8)

        with self.build.into(self.prologue):
            word(self.rank).set(0)
        return word

    def variable(self) -> Word:
        """Return a new int32 of the thread's own, for use outside subroutines."""
        word = self.entry(self.build.allocate("local", 4, 4, "checker"), 0, int32)
        with self.build.into(self.prologue):
            word.set(0)
        return word

    # Control flow

    @contextmanager
    def when(self, condition: Term, odds: int = 0) -> Iterator[None]:
        with self.build.into(ir.Block([], ir.Yield())) as taken:
            yield
        if condition.value != FALSE:
            self.build.emit(ir.If(condition.value, taken, ir.Block([], ir.Yield()), (), None, odds))

    @contextmanager
    def loop(
        self, first: Term, goes_on: Callable[[Term], Term], step: Callable[[Term], Term]
    ) -> Iterator[Term]:
        """As C's `for`, but the step comes before the body, which is thus free to destroy its subject."""
        label, current = ir.Label(), Value(first.type)
        with self.build.into(ir.Block()) as body:
            with self.when(~goes_on(self.term(current))):
                self.build.block.end = ir.Break(label)
            body.end = ir.Yield((step(self.term(current)).value,))
            yield self.term(current)
        self.build.emit(ir.Loop(label, (first.value,), (current,), body, (), None))

    @contextmanager
    def while_(self, goes_on: Callable[[], Term]) -> Iterator[None]:
        with self.loop(self.term(0), lambda _: goes_on(), lambda same: same):
            yield

    @contextmanager
    def each_bit(self, mask: Term) -> Iterator[Term]:
        with self.loop(mask, lambda rest: rest.differs(0), lambda rest: rest & (rest - 1)) as rest:
            yield rest.apply("trailing_zeros")

    def each_warp(self) -> AbstractContextManager[Term]:
        """Loop over the warps of the block, giving the rank of each one's lane 0."""
        return self.loop(self.term(0), lambda first: first < self.threads, lambda first: first + WARP)

    @contextmanager
    def each_link(self, first: Term, field: int) -> Iterator[Term]:
        """Loop over a linked list, whose objects point to the next in this field."""
        with self.loop(first, lambda link: link.differs(0), lambda link: self.at(link, field).get()) as link:
            yield link

    # Subroutines

    def call(
        self,
        write: Callable[..., Term | None],
        *arguments: Hashable,
        style: ir.CallStyle = "hot",
    ) -> Term:
        """Call the subroutine whose code `write(*arguments)` writes, and return its result or 0.

        Terms are passed at run time. There is a subroutine for each combination of the other arguments.
        """
        style = "serial" if self._is_serial else style
        key = write, style, *(each.type if isinstance(each, Term) else each for each in arguments)
        if key not in self.subroutines:
            self.subroutines[key] = self._subroutine(write, arguments, style)
        callee = self.subroutines[key]
        assert isinstance(callee.body.end, ir.Yield)
        results = tuple(Value(each.type) for each in callee.body.end.values)
        passed = tuple(each.value for each in arguments if isinstance(each, Term))
        self.build.emit(ir.Call(callee.label, passed, results, self.build.span))
        return self.term(results[0] if results else 0)

    def call_serially(self, write: Callable[..., Term | None], *arguments: Hashable) -> Term:
        """As `call`, for one thread at a time. Only another serial subroutine can have the result."""
        return self.call(write, *arguments, style="serial")

    def _subroutine(
        self, write: Callable[..., Term | None], arguments: tuple[Hashable, ...], style: ir.CallStyle
    ) -> ir.Subroutine:
        build, outer = self.build, (self._is_serial, self._exit, self.build.span)
        self._is_serial, self._exit, build.span = style == "serial", ir.Label(), None
        own = [self.term(Value(each.type)) if isinstance(each, Term) else each for each in arguments]
        with build.into(ir.Block()) as inner:
            result = write(*own)
            inner.end = ir.Yield(() if result is None else (result.value,))
        results = tuple(Value(each.type) for each in inner.end.values)
        body = ir.Block([ir.Scope(self._exit, inner, results, None)], ir.Yield(results))
        self._is_serial, self._exit, build.span = outer
        parameters = tuple(each.value for each in own if isinstance(each, Term))
        return ir.Subroutine(ir.Label(), write.__name__, parameters, body, None, style=style)

    def leave(self, *result: Integer) -> None:
        """End the current block by returning from the subroutine."""
        self.build.block.end = ir.Break(self._exit, tuple(self.term(each).value for each in result))

    def leave_if(self, condition: Term, *result: Integer) -> None:
        with self.when(condition):
            self.leave(*result)

    # Findings

    def note(self, finding: Integer, site: Term, *fields: Term) -> None:
        """Write a finding into the state, with as many of the words after `State.STAMP` as are given."""
        for index, field in enumerate((self.term(finding), self.identity() + site * 2, *fields)):
            self.state(State.FINDING + index).set(field)

    def stop(self) -> None:
        self.build.check(FALSE, Stop)

    def stop_if(self, condition: Term, finding: Finding, site: Integer = 0, *fields: Integer) -> None:
        with self.when(condition, RARELY):
            self.call_serially(self._report, *map(self.term, (finding, site, *fields)))
            self.stop()  # never reached, but the usual path then need not save its registers for the call

    def _report(self, finding: Term, site: Term, *fields: Term) -> None:
        self.note(finding, site, *fields)
        self.stop()
