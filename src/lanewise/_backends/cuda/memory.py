"""Allocations, loads, stores and atomics. Pointers are generic here, and LLVM infers their spaces."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from lanewise._analysis import pointers
from lanewise._analysis.alignment import WIDEST, Alignments
from lanewise._backends.llvm.operations import emit_cast
from lanewise._backends.llvm.writer import Form, Writer
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._types.scalars import ScalarType, boolean, integer_type, uint8, uint32

RELAXED = 'syncscope("device") monotonic'

_GLOBAL, _SHARED, _CONSTANT = 1, 3, 4
_CONSTANT_BYTES = 2**16  # constants that do not fit go into global memory


def padded_size(allocation: ir.Allocation) -> int:
    """An atomic on one or two bytes works on the whole word that holds them."""
    size = allocation.size or 0
    return size + -size % 4 if allocation.space == "shared" else size


def _alignment(allocation: ir.Allocation) -> int:
    """Return the greatest alignment that costs no padding, when allocations lie in order of alignment."""
    size = padded_size(allocation)
    return max(allocation.alignment, min(size & -size or WIDEST, WIDEST))


def to_bits(writer: Writer, value: str, type: ScalarType) -> str:
    """Return a scalar as the integer that it is in memory."""
    if type is boolean:
        return emit_cast(writer, value, boolean, uint8)
    return (
        writer.value(f"bitcast {writer.form(type)} {value} to i{type.bitwidth}") if type.is_float else value
    )


def from_bits(writer: Writer, bits: str, type: ScalarType) -> str:
    if type is boolean:
        return emit_cast(writer, bits, uint8, boolean)
    return writer.value(f"bitcast i{type.bitwidth} {bits} to {writer.form(type)}") if type.is_float else bits


class Memory:
    """`name` gives the LLVM operand for an IR value."""

    def __init__(
        self,
        writer: Writer,
        function: ir.Function,
        assumptions: Assumptions,
        name: Callable[[ir.Value], str],
        is_kernel: bool,
    ) -> None:
        self._writer, self._name = writer, name
        self._allocations = sorted(function.allocations, key=_alignment, reverse=True)
        given = {function.parameters[position]: multiple for position, multiple in assumptions.multiples}
        given |= {
            function.parameters[position]: math.gcd(value, WIDEST)
            for position, value in assumptions.constants
        }
        given |= {allocation.pointer: _alignment(allocation) for allocation in self._allocations}
        self._alignments = Alignments(function, given)
        self._roots = pointers.roots(function)
        self._locals = {allocation.pointer for allocation in self._allocations if allocation.space == "local"}
        self._parameters = set(function.parameters)
        self._argument_space = ".global" if is_kernel else ""  # a caller may pass any memory

    def allocate(self) -> Mapping[ir.Value, str]:
        """Declare the kernel's own memory, and return the pointer to each allocation."""
        writer, found, constant_room = self._writer, {}, _CONSTANT_BYTES
        for number, allocation in enumerate(self._allocations):
            size, name = padded_size(allocation), f"{allocation.space}_{number}"
            shape, alignment = f"[{max(size, 1)} x i8]", _alignment(allocation)
            if allocation.space == "local":
                found[allocation.pointer] = writer.at_entry(f"alloca {shape}, align {alignment}")
                continue
            if allocation.size is None:
                name, space = "shared_dynamic", _SHARED
                text = f"external addrspace({space}) global [0 x i8]"
            elif allocation.space == "shared":
                space, text = _SHARED, f"internal addrspace({_SHARED}) global {shape} undef"
            else:
                constant_room -= size + alignment
                space = _CONSTANT if constant_room >= 0 else _GLOBAL
                data = allocation.data.ljust(max(size, 1), b"\0").hex("\\")
                text = f'internal addrspace({space}) constant {shape} c"\\{data}"'
            writer.declarations[name] = f"@{name} = {text}, align {alignment}"
            found[allocation.pointer] = f"addrspacecast (ptr addrspace({space}) @{name} to ptr)"
        return found

    def load(self, load: ir.Load) -> list[str]:
        writer, type, values = self._writer, load.results[0].type, []
        if self._takes_cache_operator(load, type):
            return [self._cached_load(load, type, k) for k in range(len(load.results))]
        volatile = "volatile " * bool(load.caching)  # or LLVM could take it out of a wait
        for form, place in self._pieces(load.address, type, len(load.results)):
            whole = writer.value(f"load {volatile}{form}, {place}")
            parts = [writer.value(f"extractelement {form} {whole}, i32 {k}") for k in range(form.lanes)]
            values += parts or [whole]
        return [from_bits(writer, value, type) for value in values] if type is boolean else values

    def store(self, store: ir.Store) -> None:
        writer, type = self._writer, store.values[0].type
        names = [self._name(value) for value in store.values]
        if self._takes_cache_operator(store, type):
            for k, name in enumerate(names):
                self._cached_store(store, type, k, name)
            return
        values = iter([to_bits(writer, name, type) for name in names] if type is boolean else names)
        for form, place in self._pieces(store.address, type, len(names)):
            whole = "poison" if form.lanes else next(values)
            for k in range(form.lanes):
                whole = writer.value(f"insertelement {form} {whole}, {form.element} {next(values)}, i32 {k}")
            writer.do(f"store {'volatile ' * bool(store.caching)}{form} {whole}, {place}")

    def _takes_cache_operator(self, access: ir.Load | ir.Store, type: ScalarType) -> bool:
        """Only global memory has caches to choose from, and a misaligned scalar is no single access."""
        roots = self._roots.get(access.address.base, frozenset())
        is_aligned = self._alignments.at(access.address) >= type.itemsize
        return (
            access.caching not in (None, "volatile") and is_aligned and not roots.isdisjoint(self._parameters)
        )

    def _cached(self, access: ir.Load | ir.Store, type: ScalarType, index: int) -> tuple[str, str]:
        """Return the suffixes of the instruction, and the address operand, for one scalar of an access."""
        pointer = self._pointer(access.address, index * type.itemsize)
        suffixes = f".{access.caching}.b{8 * type.itemsize}"
        if not (self._argument_space and self._roots[access.address.base] <= self._parameters):
            return suffixes, f"ptr {pointer}"
        pointer = self._writer.value(f"addrspacecast ptr {pointer} to ptr addrspace({_GLOBAL})")
        return self._argument_space + suffixes, f"ptr addrspace({_GLOBAL}) {pointer}"

    def _cached_load(self, load: ir.Load, type: ScalarType, index: int) -> str:
        writer, (suffixes, address) = self._writer, self._cached(load, type, index)
        held, register = _register(type)
        code = f'asm sideeffect "ld{suffixes} $0, [$1];", "={register},l,~{{memory}}"'
        bits = emit_cast(
            writer, writer.value(f"call {writer.form(held)} {code}({address})"), held, _bits(type)
        )
        return from_bits(writer, bits, type)

    def _cached_store(self, store: ir.Store, type: ScalarType, index: int, value: str) -> None:
        writer, (suffixes, address) = self._writer, self._cached(store, type, index)
        held, register = _register(type)
        bits = emit_cast(writer, to_bits(writer, value, type), _bits(type), held)
        code = f'asm sideeffect "st{suffixes} [$0], $1;", "l,{register},~{{memory}}"'
        writer.do(f"call void {code}({address}, {writer.form(held)} {bits})")

    def _pieces(self, address: ir.Address, type: ScalarType, count: int) -> list[tuple[Form, str]]:
        """Cut adjacent scalars into the widest accesses that are provably aligned."""
        element = "i8" if type is boolean else self._writer.form(type).element
        pieces, done = [], 0
        while done < count:
            alignment = self._alignments.at(address, done * type.itemsize)
            lanes = min(max(alignment // type.itemsize, 1), 1 << (count - done).bit_length() - 1)
            pointer = self._pointer(address, done * type.itemsize)
            pieces.append((Form(element, lanes if lanes > 1 else 0), f"ptr {pointer}, align {alignment}"))
            done += lanes
        return pieces

    def _pointer(self, address: ir.Address, step: int = 0) -> str:
        pointer = self._name(address.base)
        for distance in (self._name(address.offset), str(address.displacement + step)):
            if distance != "0":
                pointer = self._writer.value(f"getelementptr i8, ptr {pointer}, i64 {distance}")
        return pointer

    def atomic(self, atomic: ir.Atomic, update: Callable[[str], str]) -> str:
        """Return the old value. `update` emits the code that makes the new value from it."""
        writer, type = self._writer, atomic.result.type
        pointer, bits = self._pointer(atomic.address), writer.form(integer_type(type.bitwidth, False))

        def updated(old: str) -> str:
            return to_bits(writer, update(from_bits(writer, old, type)), type)

        def private() -> str:  # no other thread sees local memory, and the hardware has no atomics for it
            old = writer.value(f"load {bits}, ptr {pointer}")
            writer.do(f"store {bits} {updated(old)}, ptr {pointer}")
            return old

        def public() -> str:
            operands = [to_bits(writer, self._name(operand), type) for operand in atomic.operands]
            return _native(writer, atomic, pointer, operands) or _retried(writer, bits, pointer, updated)

        roots = self._roots.get(atomic.address.base, frozenset())
        if not roots & self._locals:
            return from_bits(writer, public(), type)
        if roots <= self._locals:
            return from_bits(writer, private(), type)
        result = writer.variable(bits)
        is_local = writer.call("i1", "llvm.nvvm.isspacep.local", ("ptr", pointer))
        for condition, emit in ((is_local, private), (writer.value(f"xor i1 {is_local}, true"), public)):
            with writer.only_if(condition):
                result.set(emit())
        return from_bits(writer, result.get(), type)


def _bits(type: ScalarType) -> ScalarType:
    return integer_type(8 * type.itemsize, signed=False)


def _register(type: ScalarType) -> tuple[ScalarType, str]:
    """Return the integer in which inline PTX holds a scalar, and its constraint. No register has 8 bits."""
    width = max(8 * type.itemsize, 16)
    return integer_type(width, signed=False), {16: "h", 32: "r", 64: "l"}[width]


def _swap(writer: Writer, bits: Form, pointer: str, expected: str, new: str) -> str:
    outcome = writer.value(f"cmpxchg ptr {pointer}, {bits} {expected}, {bits} {new} {RELAXED} monotonic")
    return writer.value(f"extractvalue {{{bits}, i1}} {outcome}, 0")


def _native(writer: Writer, atomic: ir.Atomic, pointer: str, operands: Sequence[str]) -> str | None:
    """Emit the atomic as one instruction, if there is one with its meaning. Values come and go as bits."""
    type, bits = atomic.result.type, Form(f"i{atomic.result.type.bitwidth}")
    match atomic.name:
        case "cas":
            return _swap(writer, bits, pointer, *operands)
        case "add" if type.is_float:
            addend = f"{writer.form(type)} {from_bits(writer, operands[0], type)}"
            return to_bits(writer, writer.value(f"atomicrmw fadd ptr {pointer}, {addend} {RELAXED}"), type)
        case "exch":
            name = "xchg"
        case "inc" | "dec" if type is uint32:
            name = f"u{atomic.name}_wrap"
        case "add" | "and" | "or" | "xor" if type.is_integer:
            name = atomic.name
        case "min" | "max" | "nanmin" | "nanmax" if type.is_integer:
            name = ("" if type.signed else "u") + atomic.name[-3:]
        case _:
            return None
    return writer.value(f"atomicrmw {name} ptr {pointer}, {bits} {operands[0]} {RELAXED}")


def _retried(writer: Writer, bits: Form, pointer: str, updated: Callable[[str], str]) -> str:
    """Swap the new value in until no other thread has come between. One that changes nothing only reads."""
    seen = writer.variable(bits, writer.value(f"load volatile {bits}, ptr {pointer}"))
    head, done = writer.label(), writer.label()
    writer.jump(head)
    writer.start(head)
    old = seen.get()
    new = updated(old)
    writer.go_on_if(writer.value(f"icmp ne {bits} {new}, {old}"), done)
    seen.set(found := _swap(writer, bits, pointer, old, new))
    writer.branch(writer.value(f"icmp eq {bits} {found}, {old}"), done, head)
    writer.start(done)
    return old
