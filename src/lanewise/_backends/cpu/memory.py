"""Loads and stores for a gang: scalar if the address is shared, wide if lanes are near, else lane by lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from lanewise._backends.cpu.arena import PADDING
from lanewise._backends.cpu.arithmetic import building
from lanewise._backends.cpu.gang import ALL_ON, Gang, Wide
from lanewise._backends.llvm.writer import Form
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS
from lanewise._types.scalars import ScalarType, int64


@dataclass(frozen=True, slots=True)
class Root:
    """The memory behind a parameter or an allocation."""

    pointer: str
    narrow: bool  # offsets into it fit 32 bits
    private: bool = False  # no other core touches it
    padded: bool = False
    interleaved: bool = False


@dataclass(frozen=True, slots=True)
class Place:
    root: Root
    offset: Wide
    displacement: int


class Memory:
    def __init__(self, gang: Gang, roots: dict[Value, Root]) -> None:
        self.gang, self.writer, self.roots = gang, gang.writer, roots

    def place(self, address: ir.Address, size: int) -> Place:
        gang, root = self.gang, self.roots.get(address.base)
        if root is not None and not root.interleaved:
            return Place(root, gang[address.offset], address.displacement)
        start = Value(int64)
        gang.values[start] = Wide(int64, "0", size) if root else replace(gang[address.base], type=int64)
        with building(gang) as build:
            offset = build.op("mul", address.offset, gang.lanes) if root else address.offset
            offset = build.op("add", offset, start)
        if root is None:
            return Place(Root("", narrow=False), gang[offset], address.displacement)
        return Place(root, gang[offset], address.displacement * gang.lanes)

    def pointer(self, place: Place, offset: str, extra: int = 0) -> str:
        """Return the address for one scalar offset."""
        if place.root.pointer:
            pointer = self.writer.value(f"getelementptr i8, ptr {place.root.pointer}, i64 {offset}")
        else:
            pointer = self.writer.value(f"inttoptr i64 {offset} to ptr")
        extra += place.displacement
        return self.writer.value(f"getelementptr i8, ptr {pointer}, i64 {extra}") if extra else pointer

    def _parts(self, address: ir.Address, size: int, count: int) -> list[ir.Address] | None:
        """Return an address for each scalar of a wide access, if they are better taken one by one."""
        root, stride = self.roots.get(address.base), self.gang[address.offset].stride
        if count > 1 and (root is None or root.interleaved or 0 < abs(stride) < size * count):
            return [replace(address, displacement=address.displacement + size * k) for k in range(count)]
        return None

    def _spacing(self, place: Place, size: int, count: int) -> int | None:
        """Return the elements from one lane to the next, if a wide access is worth it."""
        spacing, misfit = divmod(place.offset.stride, size)
        return (
            None
            if place.offset.first is None or misfit or abs(spacing) > LIMITS.sparseness * count
            else spacing
        )

    def load(self, address: ir.Address, type: ScalarType, count: int) -> list[Wide]:
        gang, size = self.gang, type.itemsize
        if parts := self._parts(address, size, count):
            return [self.load(part, type, 1)[0] for part in parts]
        place = self.place(address, size)
        if place.offset.is_uniform:
            return [
                Wide(type, gang.from_memory(type, each)) for each in self._load_scalars(place, type, count)
            ]
        spacing = self._spacing(place, size, count)
        if spacing is None:
            gang.remark("gather")
            vectors = self._gather(place, type, count, hot=True)
        else:
            unmasked = not spacing or self._is_padded(place) or (place.root.interleaved and spacing == 1)
            masked = not unmasked and spacing == 1 and gang.target.masks_accesses(size)
            vectors = self._either(
                gang.all_of(place.offset.guess, None if unmasked or masked else gang.all_on()),
                lambda: self._load_wide(place, type, count, spacing, gang.mask if masked else ALL_ON),
                lambda: self._gather(place, type, count, hot=False),
                gang.stored_form(type, gang.lanes),
            )
        return [Wide(type, vector=gang.from_memory(type, vector, gang.lanes)) for vector in vectors]

    def store(self, address: ir.Address, values: Sequence[Wide]) -> None:
        gang, type, count = self.gang, values[0].type, len(values)
        if parts := self._parts(address, type.itemsize, count):
            for part, value in zip(parts, values, strict=True):
                self.store(part, [value])
            return
        place = self.place(address, type.itemsize)
        if place.offset.is_uniform:  # one of the lanes wins, as on a GPU
            lane = "" if all(value.is_uniform for value in values) else gang.lowest_lane(gang.bits(gang.mask))
            self._store_scalars(place, place.offset.scalar, type, [gang.in_lane(v, lane) for v in values])
            return
        spacing = self._spacing(place, type.itemsize, count)
        if not spacing:
            gang.remark("scatter")
            self._scatter(place, values)
            return
        owned = spacing == 1 and (self._is_padded(place) or place.root.interleaved)
        masked = owned or (spacing == 1 and gang.target.masks_accesses(type.itemsize))
        self._either(
            gang.all_of(place.offset.guess, None if masked else gang.all_on()),
            lambda: self._store_wide(place, values, spacing, gang.mask if masked else ALL_ON, owned),
            lambda: self._scatter(place, values),
            gang.mask_form,
        )

    def _is_padded(self, place: Place) -> bool:
        return place.root.padded and abs(place.offset.stride) * self.gang.lanes <= PADDING

    def _either(
        self, condition: str | None, fast: Callable[[], list[str]], slow: Callable[[], list[str]], form: Form
    ) -> list[str]:
        """Run `fast` if the condition holds or is None, else `slow`. Both give vectors of type `form`."""
        if condition is None:
            return fast()
        writer = self.writer
        labels, join, edges = (writer.label(), writer.label()), writer.label(), []
        writer.branch(condition, *labels, odds=50)
        for label, path in zip(labels, (fast, slow), strict=True):
            writer.start(label)
            with self.gang.scope():
                vectors = path()
            edges.append([f"[{vector}, %{writer.current}]" for vector in vectors])
            writer.jump(join)
        writer.start(join)
        return [writer.value(f"phi {form} {', '.join(pair)}") for pair in zip(*edges, strict=True)]

    def _load_scalars(
        self, place: Place, type: ScalarType, count: int, offset: str | None = None
    ) -> list[str]:
        form, offset = self.gang.stored_form(type), offset or place.offset.scalar
        pointers = [self.pointer(place, offset, k * type.itemsize) for k in range(count)]
        return [self.writer.value(f"load {form}, ptr {pointer}, align 1") for pointer in pointers]

    def _store_scalars(self, place: Place, offset: str, type: ScalarType, scalars: Sequence[str]) -> None:
        for k, scalar in enumerate(scalars):
            stored, pointer = (
                self.gang.to_memory(type, scalar),
                self.pointer(place, offset, k * type.itemsize),
            )
            self.writer.do(f"store {self.gang.stored_form(type)} {stored}, ptr {pointer}, align 1")

    def _window(self, place: Place, type: ScalarType, spacing: int) -> tuple[str, Form, list[int]]:
        """Return where a wide access starts, its type, and the position of each lane's first element."""
        lanes = self.gang.lanes
        lowest = min(spacing * (lanes - 1), 0)
        pointer = self.pointer(place, place.offset.scalar, lowest * type.itemsize)
        return (
            pointer,
            self.gang.stored_form(type, abs(spacing) * lanes),
            [spacing * k - lowest for k in range(lanes)],
        )

    def _load_wide(self, place: Place, type: ScalarType, count: int, spacing: int, mask: str) -> list[str]:
        gang, writer = self.gang, self.writer
        if not spacing:
            form = gang.stored_form(type, gang.lanes)
            return [writer.splat(form, scalar) for scalar in self._load_scalars(place, type, count)]
        pointer, form, starts = self._window(place, type, spacing)
        needed = max(starts) + count  # the gap after the last lane may lie outside the array
        if needed < form.lanes and gang.target.masks_accesses(type.itemsize):
            mask = form.of("i1").each([int(k < needed) for k in range(form.lanes)])
        elif needed < form.lanes:
            form = Form(form.element, needed)
        if mask == ALL_ON:
            whole = writer.value(f"load {form}, ptr {pointer}, align 1")
        else:
            arguments = ("ptr", pointer), ("i32", 1), (form.of("i1"), mask), (form, "zeroinitializer")
            whole = writer.call(form, f"llvm.masked.load.{form.mangled}.p0", *arguments)
        if spacing == 1:
            return [whole]
        return [writer.shuffle(form, whole, "poison", [start + k for start in starts]) for k in range(count)]

    def _store_wide(
        self, place: Place, values: Sequence[Wide], spacing: int, mask: str, owned: bool
    ) -> list[str]:
        """`owned` says that the lanes which are off may write back what is there."""
        gang, writer, type = self.gang, self.writer, values[0].type
        pointer, form, starts = self._window(place, type, spacing)
        vectors = [gang.to_memory(type, gang.vector(value), gang.lanes) for value in values]
        whole = vectors[0]
        if spacing != 1:
            picks = {
                start + k: k * gang.lanes + lane
                for lane, start in enumerate(starts)
                for k in range(len(values))
            }
            whole = self._rearranged(
                Form(form.element, gang.lanes), vectors, [picks.get(k, 0) for k in range(form.lanes)]
            )
            if len(picks) < form.lanes:  # the gaps may be another thread's
                mask = form.of("i1").each([int(k in picks) for k in range(form.lanes)])
        if mask != ALL_ON and owned and (place.root.interleaved or not gang.target.has_mask_registers):
            before = writer.value(f"freeze {form} {writer.value(f'load {form}, ptr {pointer}, align 1')}")
            whole, mask = writer.select(form, mask, whole, before), ALL_ON
        if mask == ALL_ON:
            writer.do(f"store {form} {whole}, ptr {pointer}, align 1")
        else:
            arguments = (form, whole), ("ptr", pointer), ("i32", 1), (form.of("i1"), mask)
            writer.call("void", f"llvm.masked.store.{form.mangled}.p0", *arguments)
        return []

    def _rearranged(self, form: Form, vectors: list[str], picks: list[int]) -> str:
        """Pick elements from vectors that are laid end to end."""
        while len(vectors) > 2:
            pairs = zip(vectors[::2], [*vectors[1::2], "poison"], strict=False)
            vectors = [self.writer.shuffle(form, *pair, range(2 * form.lanes)) for pair in pairs]
            form = Form(form.element, 2 * form.lanes)
        return self.writer.shuffle(form, vectors[0], vectors[1] if vectors[1:] else "poison", picks)

    def _pointers(self, place: Place, offsets: str, size: int, count: int) -> list[str]:
        writer, form = self.writer, self.gang.form(int64)
        if place.root.narrow:
            offsets, form = writer.value(f"trunc {form} {offsets} to {form.of('i32')}"), form.of("i32")
        if place.displacement:
            offsets = writer.value(f"add {form} {offsets}, {form.all(place.displacement)}")
        if not place.root.pointer:
            start = writer.value(f"inttoptr {form} {offsets} to {form.of('ptr')}")
            return [
                writer.value(f"getelementptr i8, {form.of('ptr')} {start}, i64 {k * size}")
                for k in range(count)
            ]
        starts = [
            writer.value(f"getelementptr i8, ptr {place.root.pointer}, i64 {k * size}") for k in range(count)
        ]
        return [writer.value(f"getelementptr i8, ptr {start}, {form} {offsets}") for start in starts]

    def _gather(self, place: Place, type: ScalarType, count: int, hot: bool) -> list[str]:
        gang, writer = self.gang, self.writer
        form, native = (
            gang.stored_form(type, gang.lanes),
            gang.target.has_mask_registers and type.itemsize >= 4,
        )
        if not native and not hot:  # a loop is slower, but far less code
            results = [gang.collector(type, 1 + k) for k in range(count)]
            with gang.each_lane(place.offset) as (lane, (offset,)):
                for result, scalar in zip(
                    results, self._load_scalars(place, type, count, offset), strict=True
                ):
                    result.put(lane, scalar)
            return [result.vector() for result in results]
        offsets, mask = gang.vector(place.offset), gang.mask
        if (
            not native and mask != ALL_ON
        ):  # lanes that are off copy one that is on, which saves a jump for each
            safe = gang.in_lane(place.offset, gang.lowest_lane(gang.bits(mask)))
            offsets = writer.select(gang.form(int64), mask, offsets, writer.splat(gang.form(int64), safe))
            mask = ALL_ON
        name = f"llvm.masked.gather.{form.mangled}.{form.of('ptr').mangled}"
        return [
            writer.call(
                form,
                name,
                (form.of("ptr"), each),
                ("i32", 1),
                (gang.mask_form, mask),
                (form, "zeroinitializer"),
            )
            for each in self._pointers(place, offsets, type.itemsize, count)
        ]

    def _scatter(self, place: Place, values: Sequence[Wide]) -> list[str]:
        gang, type = self.gang, values[0].type
        if not gang.target.has_mask_registers or type.itemsize < 4:
            with gang.each_lane(place.offset, *values) as (_, (offset, *scalars)):
                self._store_scalars(place, offset, type, scalars)
            return []
        form = gang.form(type)
        pointers = self._pointers(place, gang.vector(place.offset), type.itemsize, len(values))
        for value, each in zip(values, pointers, strict=True):
            arguments = (
                (form, gang.vector(value)),
                (form.of("ptr"), each),
                ("i32", 1),
                (gang.mask_form, gang.mask),
            )
            self.writer.call(
                "void", f"llvm.masked.scatter.{form.mangled}.{form.of('ptr').mangled}", *arguments
            )
        return []
