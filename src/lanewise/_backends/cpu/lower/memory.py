"""Lowers loads and stores. It picks the first way that suits the addresses of the lanes:

    one address        a scalar access
    a lattice          whole registers and shuffles, or a known place for each lane
    a small stride     one wide access to a *window* that covers all the lanes, and shuffles
    runs, a butterfly  a few wide accesses
    a small table      permutations of registers
    anything else      a gather or a scatter

A guess is tested at run time, and falls back to the last way. No way may fault for a lane that is off.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from lanewise._backends.cpu.abi.job import PADDING, Job
from lanewise._backends.cpu.lower.addressing import first_place, is_within_page, root_of, scattered
from lanewise._backends.cpu.lower.code import USUALLY, stored
from lanewise._backends.cpu.lower.gang import Gang, LoadSource
from lanewise._backends.cpu.lower.gathers import gather, load_rows, scatter, store_run, store_runs
from lanewise._backends.cpu.lower.lattices import LatticeAccess
from lanewise._backends.cpu.lower.patterns import Butterfly, TwoRuns
from lanewise._backends.cpu.lower.tables import permuted_table
from lanewise._backends.cpu.lower.transposes import CHUNK, goes_by_chunks, load_columns, to_rows
from lanewise._backends.cpu.plan.access_patterns import AccessPatterns
from lanewise._backends.cpu.plan.prefetches import Prefetch
from lanewise._backends.cpu.plan.streaming import LINE, is_large
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS
from lanewise._types.scalars import ScalarType, boolean, int64


class Access:
    """A load or a store of `count` adjacent scalars in each lane."""

    def __init__(
        self, gang: Gang, address: ir.Address, type: ScalarType, count: int, patterns: AccessPatterns
    ) -> None:
        self.gang, self.code, self.address, self.type, self.count = gang, gang.code, address, type, count
        self.root, self.shape = root_of(gang, address.base), gang.shapes[address.offset]
        self.size, self.patterns = type.itemsize, patterns
        is_plain = self.root.memory is not None and not self.root.interleaved
        split = patterns.row_splits.get(address.offset)
        self.split = split if split and split.stride == self.size and count == 1 and is_plain else None
        self.may_run = patterns.broken_runs.get(address.offset) == self.size and count == 1 and is_plain
        self.spacing = self._spacing()

    def _spacing(self) -> int | None:
        """Return the elements from one lane to the next, if one wide access can serve them all."""
        if self.shape.stride is None:
            return None
        if self.root.interleaved:
            return None if self.shape.stride else 1
        spacing, misfit = divmod(self.shape.stride, self.size)
        return None if misfit or abs(spacing) > LIMITS.sparseness * self.count else spacing

    def _parts(self) -> list[Access] | None:
        """Split the access into one for each scalar, if the lanes' rows overlap or are interleaved."""
        overlaps = self.shape.stride and abs(self.shape.stride) < self.size * self.count
        if self.count == 1 or not (self.root.interleaved or overlaps):
            return None
        places = (self.address.displacement + self.size * k for k in range(self.count))
        return [
            Access(self.gang, replace(self.address, displacement=each), self.type, 1, self.patterns)
            for each in places
        ]

    @property
    def _is_padded(self) -> bool:
        """Whether the lanes that are off point into the core's own memory, and so need no mask."""
        return self.root.interleaved or (
            self.root.padded and abs(self.shape.known_stride) * self.gang.lanes <= PADDING
        )

    @property
    def _has_long_rows(self) -> bool:
        """Whether the lanes' rows are best loaded one by one, in pieces that fill a chunk of a register."""
        piece = CHUNK // self.size
        is_long = self.count >= piece and abs(self.spacing or 0) > piece
        return is_long and goes_by_chunks(self.code, self.type, piece, self.gang.lanes)

    @property
    def _may_miss(self) -> bool:
        """Whether a guess about the offset may fail all through a launch, and not only at its edges."""
        has_missed = self.gang.context.is_usual and not self.gang.launch.plan.geometry.has_interiors
        return has_missed or self.address.offset in self.patterns.weak_guesses

    @property
    def _may_stream(self) -> bool:
        """Whether the gang stores whole cache lines of an output, if it starts at one."""
        gang = self.gang
        is_whole = self.spacing == self.count and gang.width * self.shape.known_stride % LINE == 0
        is_usual = gang.width > 0 and gang.mask == TRUE and gang.context.is_usual
        return is_usual and is_whole and self.address.base in gang.launch.plan.streamed

    @property
    def _output(self) -> ir.ArrayParameter:
        return self.gang.launch.plan.streamed[self.address.base]

    def load(self) -> list[Value]:
        gang, vectors = self.gang, self._load()
        if self.address.base in gang.launch.plan.read_only and self.shape.is_exact and self.shape.stride:
            start = self.code.advance(self.root.start, gang.held(self.address.offset))
            for k, vector in enumerate(vectors):
                at = self.address.displacement + k * self.size
                gang.load_sources[vector] = LoadSource(start, at, self.shape.stride, self.root.memory)
        return vectors

    def _load(self) -> list[Value]:
        gang, code = self.gang, self.code
        if parts := self._parts():
            return [part.load()[0] for part in parts]
        if (self.spacing is None or self.shape.guesses) and (lattice := self._lattice()):
            return lattice.load()
        if self.split:
            runs = TwoRuns.known(gang, self.root, self.address, self.split, self.type)
            if not self.root.private:  # the blocks that come next load the tiles beside this one
                code.do("prefetch", code.advance(runs.starts[1], 4 * LINE), details=(1,))
            return self._either(runs.can_load(), runs.load, partial(self._gather, False), USUALLY)
        if self.spacing is None:
            return self._load_apart()
        if not self.spacing or not gang.width:
            return self._or_gather(TRUE, self._load_scalars)
        start, picks = self._window()
        if gang.mask == TRUE or self._is_padded:
            return self._or_gather(TRUE, partial(self._load_window, start, picks))
        if self.spacing == 1 and code.target.masks_accesses(self.size):
            return self._or_gather(TRUE, partial(self._load_window, start, picks, gang.mask))
        # Lanes that are off may point outside the array. That is harmless in the page of a lane that is on.
        in_page = is_within_page(code, start, (max(picks) + self.count) * self.size)
        is_safe = code.op("or", in_page, gang.all(gang.mask))
        return self._or_gather(is_safe, lambda: self._without_junk(self._load_window(start, picks)))

    def _without_junk(self, vectors: list[Value]) -> list[Value]:
        """Clear the lanes that are off. Junk is often subnormal, and arithmetic on that can be very slow."""
        if not self.type.is_float:
            return vectors
        return [self.code.op("select", self.gang.mask, each, 0) for each in vectors]

    def store(self, values: Sequence[Value]) -> None:
        """Store values of the thread. Where lanes collide one of them wins, as on a GPU."""
        gang, code = self.gang, self.code
        if parts := self._parts():
            for part, value in zip(parts, values, strict=True):
                part.store([value])
        elif not gang.width or (self.spacing == 0 and self.shape.is_exact):
            place, lane = first_place(gang, self.root, self.address, self.size), gang.first_lane()
            for k, value in enumerate(values):
                code.write(code.advance(place, k * self.size), gang.in_lane(value, lane), self.root.memory)
        elif (self.spacing != self.count or self.shape.guesses) and (lattice := self._lattice(storing=True)):
            lattice.store([gang.vector(each) for each in values])
        elif self.split and self.root.padded:
            TwoRuns.known(gang, self.root, self.address, self.split, self.type).store(gang.vector(values[0]))
        elif not self.spacing:
            self._store_apart(values)
        else:
            takes_mask = self.spacing == 1
            wide = partial(self._store_window, values, gang.mask if takes_mask else TRUE)
            fits = gang.both(TRUE if takes_mask else gang.all(gang.mask), gang.holds(self.address.offset))
            code.either(fits, wide, partial(self._scatter, values, self._may_miss), USUALLY)

    def _load_apart(self) -> list[Value]:
        """Load from addresses that no one window covers."""
        gang, is_usual = self.gang, self.gang.context.is_usual
        if self.count == 1 and (butterfly := Butterfly.of(gang, self.root, self.address, self.type)):
            return butterfly.load()
        if self.count == 1 and (entries := permuted_table(gang, self.root, self.address, self.type)):
            return [entries]
        gang.remark("gather")
        if runs := self._runs():

            def broken() -> list[Value]:
                return self._either(runs.can_load(), runs.load, partial(self._gather, is_usual), odds=0)

            def whole() -> list[Value]:
                return [self.code.read(runs.starts[0], self.type, self.root.memory, gang.lanes)]

            return (
                self._either(gang.all(runs.in_first), whole, broken, odds=0)
                if gang.mask == TRUE
                else broken()
            )
        return self._gather(is_usual)

    def _lattice(self, storing: bool = False) -> LatticeAccess | None:
        gang, lattice = self.gang, self.patterns.lattices and self.patterns.lattices.of(self.address.offset)
        if not lattice or self.root.memory is None or self.root.interleaved:
            return None
        access = LatticeAccess(gang, self.root, self.address, lattice, self.type, self.count)
        if not access.is_safe or (storing and not access.can_store()):
            return None
        if not access.is_dense or (storing and not self.root.padded):
            gang.remark("scatter" if storing else "gather")
        return access

    def _store_apart(self, values: Sequence[Value]) -> None:
        gang, one_by_one = self.gang, partial(self._scatter, values, self.gang.context.is_usual)
        if self.count == 1 and (butterfly := Butterfly.of(gang, self.root, self.address, self.type)):
            butterfly.store(gang.vector(values[0]))
            return
        gang.remark("scatter")
        if self.root.padded and (runs := self._runs()):
            self.code.either(runs.holds, partial(runs.store, gang.vector(values[0])), one_by_one)
        else:
            one_by_one()

    def _runs(self) -> TwoRuns | None:
        if not self.may_run:
            return None
        places = scattered(self.gang, self.root, self.address, self.size)
        fits = self.size % places.scale == 0 and (places.indices.type.signed or self.root.narrow)
        return TwoRuns.tested(self.gang, self.root, places, self.type) if fits else None

    def prefetch(self, prefetch: Prefetch) -> None:
        if self.root.private or self.root.memory is None:
            return
        place = first_place(self.gang, self.root, self.address, self.size)
        gang_bytes = self.shape.known_stride * self.gang.lanes

        def fetch() -> None:
            for line in range(0, gang_bytes, LINE):
                target = self.code.advance(place, max(prefetch.ahead, 2 * gang_bytes) + line)
                self.code.do("prefetch", target, details=(prefetch.level,))

        if self._may_stream:
            self.code.either(self._streams(place), lambda: None, fetch)
        else:
            fetch()

    def _or_gather(self, condition: Value, wide: Callable[[], list[Value]]) -> list[Value]:
        """Make the `wide` load if a condition holds, and so does any guess about the offset."""
        condition = self.gang.both(condition, self.gang.holds(self.address.offset))
        return self._either(condition, wide, partial(self._gather, self._may_miss), USUALLY)

    def _either(
        self, condition: Value, wide: Callable[[], list[Value]], slow: Callable[[], list[Value]], odds: int
    ) -> list[Value]:
        gang, code = self.gang, self.code
        if condition == TRUE:
            return wide()
        results = [code.variable(self.type, gang.width) for _ in range(self.count)]

        def keep(load: Callable[[], list[Value]]) -> None:
            for variable, value in zip(results, load(), strict=True):
                variable.set(value)

        code.either(condition, partial(keep, wide), partial(keep, slow), odds)
        return [each.get() for each in results]

    def _gather(self, is_usual: bool) -> list[Value]:
        places = scattered(self.gang, self.root, self.address, self.size)
        return gather(self.gang, places, self.root.memory, self.type, self.count, is_usual)

    def _scatter(self, values: Sequence[Value], is_usual: bool) -> None:
        places = scattered(self.gang, self.root, self.address, self.size)
        scatter(self.gang, places, self.root.memory, [self.gang.vector(each) for each in values], is_usual)

    def _load_scalars(self) -> list[Value]:
        code, place = self.code, first_place(self.gang, self.root, self.address, self.size)
        return [
            code.read(code.advance(place, k * self.size), self.type, self.root.memory)
            for k in range(self.count)
        ]

    def _window(self) -> tuple[Value, list[int]]:
        """Return where a wide access starts, and the position in it of each lane's first element."""
        spacing, lanes = self.spacing or 0, self.gang.lanes
        lowest = min(spacing * (lanes - 1), 0)
        start = self.code.advance(
            first_place(self.gang, self.root, self.address, self.size), lowest * self.size
        )
        return start, [spacing * lane - lowest for lane in range(lanes)]

    def _load_window(self, start: Value, picks: list[int], mask: Value = TRUE) -> list[Value]:
        gang, code, memory, type = self.gang, self.code, self.root.memory, stored(self.type)
        length, needed = abs(self.spacing or 0) * gang.lanes, max(picks) + self.count
        if self._has_long_rows:
            rows = (code.advance(start, pick * self.size) for pick in picks)
            return load_rows(gang, rows, memory, self.type, self.count, volatile=False)
        if self.spacing and self.count > 1 and goes_by_chunks(code, type, self.spacing, gang.lanes):
            vectors = load_columns(code, start, type, memory, self.spacing, needed)
            return [code.cast(each, self.type) for each in vectors[: self.count]]
        if needed < length and not self._is_padded:  # the gap after the last lane may lie outside the array
            if code.target.masks_accesses(self.size):
                mask = gang.numbers(boolean, [k < needed for k in range(length)])
            elif code.target.is_arm and gang.lanes >= 8:
                return self._load_half_windows(start, picks, length // 2)
            else:
                length = needed
        if mask == TRUE:
            whole = code.read(start, type, memory, length)
        else:
            whole = code.value("masked_load", type, length, start, mask)
        if self.spacing == 1:
            return [code.cast(whole, self.type)]
        columns = (tuple(pick + k for pick in picks) for k in range(self.count))
        return [
            code.cast(code.pure("shuffle", type, gang.lanes, whole, details=each), self.type)
            for each in columns
        ]

    def _load_half_windows(self, start: Value, picks: list[int], length: int) -> list[Value]:
        """Arm takes whole rows apart as it loads them. So move the upper window back to end in the array."""
        code, type, half, parts = self.code, stored(self.type), len(picks) // 2, []
        for own in (picks[:half], picks[half:]):
            first = min(*own, max(picks) + self.count - length)
            window = code.read(code.advance(start, first * self.size), type, self.root.memory, length)
            columns = (tuple(pick - first + k for pick in own) for k in range(self.count))
            parts.append([code.pure("shuffle", type, half, window, details=each) for each in columns])
        return [
            code.cast(code.pure("shuffle", type, 2 * half, *pair, details=tuple(range(2 * half))), self.type)
            for pair in zip(*parts, strict=True)
        ]

    def _store_window(self, values: Sequence[Value], mask: Value) -> None:
        gang, code, memory, type = self.gang, self.code, self.root.memory, stored(self.type)
        (start, starts), length = self._window(), abs(self.spacing or 0) * gang.lanes
        whole, *others = (code.cast(gang.vector(each), type) for each in values)
        if self.spacing == self.count > 1:
            whole = to_rows(code, [whole, *others])
        elif self.spacing != 1:
            picks = {
                at + k: k * gang.lanes + lane for lane, at in enumerate(starts) for k in range(self.count)
            }
            whole = code.pure(
                "shuffle", type, length, whole, *others, details=tuple(picks.get(k, 0) for k in range(length))
            )
            if len(picks) < length:  # the gaps may be another thread's
                mask = gang.numbers(boolean, [k in picks for k in range(length)])

        def plainly() -> None:
            code.write(start, whole, memory)

        def streamed() -> None:
            code.do("stream", start, whole, details=(self._output,))

        def masked() -> None:
            code.do("masked_store", start, whole, mask)

        if mask == TRUE and self._may_stream:
            code.either(self._streams(start), streamed, plainly)
        elif mask == TRUE:
            plainly()
        elif self._is_padded and (self.root.interleaved or not code.target.has_mask_registers):
            is_fixed = self.root.interleaved and isinstance(self.address.offset, ir.Constant)
            code.blend(start, whole, mask, memory if self.root.interleaved else None, is_fixed)
        elif code.target.has_mask_registers or self.spacing != 1:
            masked()
        elif gang.launch.plan.signals:  # the next two ways write some lanes twice, which could undo a reply
            code.either(gang.all(mask), plainly, masked)
        elif isinstance(mask, ir.SimdConstant) and (run := _only_run(mask)):
            store_run(gang, start, whole, run, memory)
        elif not code.target.masks_accesses(self.size):
            code.either(gang.all(mask), plainly, partial(store_runs, gang, start, whole, mask))
        else:  # without mask registers, a masked store takes many cycles
            code.either(gang.all(mask), plainly, masked)

    def _streams(self, start: Value) -> Value:
        """Return whether the output is large and `start` begins a cache line, in one test for each gang."""
        code, launch = self.code, self.gang.launch
        large = is_large(self._output, lambda at: code.term(launch.setting(Job.PARAMETERS + at)))
        address = code.term(code.apply("address", (start,), int64))
        return (address & large.choose(address.like(LINE - 1), -1)).equals(0).value


def _only_run(mask: ir.SimdConstant) -> range:
    """Return the lanes that are on if they are adjacent, and otherwise no lanes."""
    lanes = [lane for lane, is_on in enumerate(mask.numbers) if is_on]
    return range(lanes[0], lanes[-1] + 1) if lanes and lanes[-1] - lanes[0] < len(lanes) else range(0)
