"""Makes a core's own copy of each tally, and merges it into the real array at the end of the launch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise._backends.cpu.abi.job import Core, Header, Job, Outcome
from lanewise._backends.cpu.lower.addressing import Root
from lanewise._backends.cpu.lower.atomics import modify, own_copy, update
from lanewise._backends.cpu.lower.launch import OWN, LaunchView
from lanewise._backends.cpu.plan.tallies import COPY_LANES, Tally, neutral
from lanewise._ir.atomics import updated
from lanewise._ir.builder import FALSE
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import boolean, float64, int64, pointer, uint32, uint64

_STRIPE_BYTES = 2**15


def keep_tallies(launch: LaunchView, first: Value, last: Value) -> None:
    """Write the start of the kernel's function, which makes the copies on a core's first call.

    When the launch is over the pool calls the function once more with no items, and it then merges them.
    """
    code, tallies = launch.code, launch.plan.tallies.values()
    if not tallies:
        return
    has_copies = launch.word(launch.arena, Header.HAS_COPIES)
    with code.when(has_copies.get().equals(0)):
        has_copies.set(1)
        for tally in tallies:
            code.call(code.function("start tally", (), _Copy(launch, tally).make))
    with code.when(code.op("eq", first, last)):
        for tally in tallies:
            code.call(code.function("finish tally", (), _Copy(launch, tally).merge))
        code.stop()


class _Copy:
    def __init__(self, launch: LaunchView, tally: Tally) -> None:
        self.launch, self.code, self.tally = launch, launch.code, tally
        identity = neutral(tally.name, tally.type)
        assert identity
        self.identity, self.step = identity, tally.vector_bytes
        self.is_exclusive = tally.array.pointer in launch.plan.assumptions.exclusive

    def _parameter(self, position: int) -> Term:
        return self.code.term(self.launch.setting(Job.PARAMETERS + position))

    def make(self) -> None:
        """Make the copy if that is worth it. Otherwise atomics are used."""
        code, launch, tally = self.code, self.launch, self.tally
        size = tally.copy_bytes(code, self._parameter)
        place = launch.word(launch.arena, launch.plan.arena.copies + tally.number)
        x, y, z = ((launch.grid_size(axis) * launch.block_size(axis)).cast(float64) for axis in range(3))
        cores = code.term(launch.setting(Job.THREADS)).cast(float64)
        place.set(0)
        with code.when(tally.is_worth_copying(self._parameter, x * y * z, cores)):
            copy = code.value("allocate", pointer, 0, size.value)
            code.write(place.place, copy, OWN)
            exists = code.term(code.apply("address", (copy,), int64)).differs(0)
            with code.when(~exists if self.is_exclusive else FALSE):  # plain merges could undo its atomics
                outcomes = (code.term(each.value).value for each in (Outcome.RUNNING, Outcome.NO_MEMORY))
                code.value("swap", int64, 0, launch.word(launch.job, Job.OUTCOME).place, *outcomes)
            with code.when(exists), code.counting(code.term(0), size, self.step) as at:
                code.write(
                    code.advance(copy, at), code.pure("splat", tally.type, COPY_LANES, self.identity), None
                )

    def merge(self) -> None:
        """Apply each element that has changed to the real array, and free the copy."""
        code, launch, tally = self.code, self.launch, self.tally
        copy, exists = own_copy(launch, tally)
        real = Root(launch.setting(Job.PARAMETERS + tally.array.pointer, pointer), None)
        with code.when(exists):
            size = tally.copy_bytes(code, self._parameter)
            if self.is_exclusive:
                self._merge_in_stripes(copy, real, size)
            else:
                with self._in_turn(size, self.step) as start:
                    self._merge_vector(copy, real, start, FALSE)
            code.do("free", copy.start)

    @contextmanager
    def _in_turn(self, size: Term, step: int) -> Iterator[Term]:
        """Go through a range. Each core starts at a place of its own, so that they seldom meet."""
        code, launch = self.code, self.launch
        rank = launch.word(launch.core_words, Core.RANK).get()
        own = size.apply("floordiv", code.term(launch.setting(Job.THREADS))) * rank & -step
        with code.counting(own, own + size, step) as turn:
            yield (turn < size).choose(turn, turn - size)

    def _merge_in_stripes(self, copy: Root, real: Root, size: Term) -> None:
        """Only other merges can touch the array, so one lock serves for many elements."""
        code, locks = self.code, self.launch.word(self.launch.job, Job.MERGING).place
        with self._in_turn(size + (_STRIPE_BYTES - 1) & -_STRIPE_BYTES, _STRIPE_BYTES) as first:
            bit = code.term(1) << (first.apply("floordiv", _STRIPE_BYTES) & 63)
            with code.forever() as locked:
                held = code.term(code.value("atomic", int64, 0, locks, bit.value, details=("or",)))
                code.leave_if((held & bit).equals(0), locked)
            code.do("fence", details=(True,))
            with code.counting(first, size.apply("min", first + _STRIPE_BYTES), self.step) as start:
                # The last vector may reach past the array.
                self._merge_vector(copy, real, start, (start + self.step < size).value)
            code.do("fence", details=(True,))
            code.value("atomic", int64, 0, locks, (~bit).value, details=("and",))

    def _merge_vector(self, copy: Root, real: Root, start: Term, is_plain: Value) -> None:
        code, tally = self.code, self.tally
        held = code.term(code.read(code.advance(copy.start, start), tally.type, None, COPY_LANES))
        changed = held.bits.differs(code.term(self.identity).bits).value

        def plainly() -> None:
            old = code.read(place := code.advance(real.start, start), tally.type, None, COPY_LANES)
            code.write(
                place, code.op("select", changed, updated(code, tally.name, old, (held.value,)), old), None
            )

        def atomically() -> None:
            with code.counting(start, start + self.step, 2 * tally.type.itemsize) as at:
                self._merge_pair(code.advance(copy.start, at), real, code.advance(real.start, at))

        with code.when(code.pure("any", boolean, 0, changed)):
            code.either(is_plain, plainly, atomically)

    def _merge_pair(self, source: Value, real: Root, target: Value) -> None:
        """Merge two adjacent elements. If both have changed and they fit a word, that takes one lock."""
        code, name, type = self.code, self.tally.name, self.tally.type
        values = [code.read(code.advance(source, at), type, None) for at in (0, type.itemsize)]
        changed = [code.term(each).bits.differs(code.term(self.identity).bits) for each in values]

        def apart() -> None:
            for at, value, is_changed in zip((0, type.itemsize), values, changed, strict=True):
                with code.when(is_changed):
                    update(code, name, real, code.advance(target, at), [value])

        def both(word: Value) -> Value:
            olds = (code.bitcast((code.term(word) >> shift).cast(uint32).value, type) for shift in (0, 32))
            low, high = (
                code.term(code.bitcast(updated(code, name, old, (value,)), uint32)).cast(uint64)
                for old, value in zip(olds, values, strict=True)
            )
            return (low | high << 32).value

        if type.itemsize != 4:
            return apart()
        is_aligned = (code.term(code.apply("address", (target,), int64)) & 7).equals(0)
        code.either(
            changed[0] & changed[1] & is_aligned, lambda: modify(code, real, target, uint64, both), apart
        )
