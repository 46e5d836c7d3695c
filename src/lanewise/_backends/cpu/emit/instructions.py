"""Each instruction of `lower/instructions.py` as LLVM IR."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise._backends.cpu.emit import neon
from lanewise._backends.cpu.emit.operands import ValueNames
from lanewise._backends.llvm.operations import emit_cast
from lanewise._backends.llvm.writer import Form
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Value
from lanewise._types.scalars import ScalarType, int64

_EMITTERS: dict[str, Callable[..., str | None]] = {}


def emit_instruction(names: ValueNames, instruction: ir.Instruction) -> str:
    """Return the result's name, if there is one."""
    result = instruction.results[0] if instruction.results else None
    return _EMITTERS[instruction.name](names, result, instruction.details, *instruction.operands) or ""


def _emits(function: Callable[..., str | None]) -> None:
    """Register the emitter of the instruction that has this function's name.

    It takes the `ValueNames`, the result or None, the instruction's details, and then its operands.
    """
    _EMITTERS[function.__name__.removeprefix("_")] = function


@_emits
def _get(names: ValueNames, result: Value, details: tuple[Value]) -> str:
    return names.variable(details[0]).get()


@_emits
def _set(names: ValueNames, result: None, details: tuple[Value], value: Value) -> None:
    (name,) = details
    names.variable(name).set(names.spread(value, name.lanes))


@_emits
def _job(names: ValueNames, result: Value, details: tuple[int], job: Value) -> str:
    place = names.writer.value(f"getelementptr i64, {names.typed(job)}, i64 {details[0]}")
    return names.writer.value(f"load {names.form(result)}, ptr {place}, !invariant.load !{{}}")


@_emits
def _stack(names: ValueNames, result: Value, details: tuple[int, object]) -> str:
    return names.writer.at_entry(f"alloca [{details[0]} x i8], align 64")


@_emits
def _advance(names: ValueNames, result: Value, details: tuple[()], start: Value, distance: Value) -> str:
    if isinstance(start, Constant):
        return names.writer.value(f"inttoptr {names.typed(distance)} to ptr")
    return names.writer.value(f"getelementptr i8, {names.typed(start)}, {names.typed(distance)}")


@_emits
def _splat(names: ValueNames, result: Value, details: tuple[()], scalar: Value) -> str:
    return names.spread(scalar, result.lanes)


@_emits
def _pack(names: ValueNames, result: Value, details: tuple[()], *scalars: Value) -> str:
    form, vector = names.form(result), "poison"
    for lane, scalar in enumerate(scalars):
        vector = names.writer.value(f"insertelement {form} {vector}, {names.typed(scalar)}, i32 {lane}")
    return vector


@_emits
def _extract(names: ValueNames, result: Value, details: tuple[()], vector: Value, lane: Value) -> str:
    form = names.writer.form(vector.type, vector.lanes)
    return names.writer.value(
        f"extractelement {form} {names.plain(vector, vector.lanes)}, {names.typed(lane)}"
    )


@_emits
def _shuffle(names: ValueNames, result: Value, details: tuple[int, ...], *vectors: Value) -> str:
    form, parts = names.form(vectors[0]), list(map(names.name, vectors))
    while len(parts) > 2:
        pairs = zip(parts[::2], [*parts[1::2], "poison"], strict=False)
        parts = [names.writer.shuffle(form, *pair, range(2 * form.lanes)) for pair in pairs]
        form = Form(form.element, 2 * form.lanes)
    return names.writer.shuffle(form, parts[0], parts[1] if parts[1:] else "poison", details)


@_emits
def _permute(names: ValueNames, result: Value, details: tuple[()], *operands: Value) -> str:
    """For x86, write this lane by lane, which LLVM recognises and turns into one instruction."""
    if names.target.is_arm:
        return neon.permute(names.writer, *map(names.name, operands))
    vector, picks = operands
    writer, form, whole = names.writer, names.form(vector), "poison"
    for lane in range(vector.lanes):
        pick = writer.value(f"extractelement {names.typed(picks)}, i32 {lane}")
        scalar = writer.value(f"extractelement {names.typed(vector)}, i32 {pick}")
        whole = writer.value(f"insertelement {form} {whole}, {form.element} {scalar}, i32 {lane}")
    return whole


@_emits
def _bits(names: ValueNames, result: Value, details: tuple[()], mask: Value) -> str:
    return names.masks.bits(names.name(mask), mask.lanes)


@_emits
def _mask(names: ValueNames, result: Value, details: tuple[()], bits: Value) -> str:
    return names.masks.from_bits(names.name(bits), result.lanes)


@_emits
def _any(names: ValueNames, result: Value, details: tuple[()], mask: Value) -> str:
    return names.masks.test("any", names.name(mask), mask.lanes)


@_emits
def _all(names: ValueNames, result: Value, details: tuple[()], mask: Value) -> str:
    return names.masks.test("all", names.name(mask), mask.lanes)


@_emits
def _load(names: ValueNames, result: Value, details: tuple[str | None, bool], place: Value) -> str:
    memory, volatile = details
    return names.writer.value(
        f"load {'volatile ' * volatile}{names.form(result)}, {names.typed(place)}, align 1{names.tag(memory)}"
    )


@_emits
def _store(names: ValueNames, result: None, details: tuple[str | None], place: Value, value: Value) -> None:
    names.writer.do(f"store {names.typed(value)}, {names.typed(place)}, align 1{names.tag(details[0])}")


@_emits
def _stream(names: ValueNames, result: None, details: tuple[object], place: Value, vector: Value) -> None:
    names.writer.do(f"store {names.typed(vector)}, {names.typed(place)}, align 64, !nontemporal !{{i32 1}}")


@_emits
def _hide(names: ValueNames, result: Value, details: tuple[()], vector: Value) -> str:
    form = names.form(vector)
    return names.writer.call(form, f"llvm.arithmetic.fence.{form.mangled}", (form, names.name(vector)))


def _masked(
    names: ValueNames, name: str, form: Form, place: tuple[Form, str], mask: Value, stored: Value | None
) -> str:
    """Call one of LLVM's masked accesses. A load gives zero in the lanes that are off."""
    symbol = f"llvm.masked.{name}.{form.mangled}.{place[0].mangled}"
    common = place, ("i32", 1), (form.of("i1"), names.plain(mask, form.lanes))
    if stored is None:
        return names.writer.call(form, symbol, *common, (form, "zeroinitializer"))
    return names.writer.call("void", symbol, (form, names.name(stored)), *common)


@_emits
def _masked_load(names: ValueNames, result: Value, details: Any, place: Value, mask: Value) -> str:
    return _masked(names, "load", names.form(result), (Form("ptr"), names.name(place)), mask, None)


@_emits
def _masked_store(
    names: ValueNames, result: None, details: Any, place: Value, vector: Value, mask: Value
) -> None:
    _masked(names, "store", names.form(vector), (Form("ptr"), names.name(place)), mask, vector)


def _pointers(names: ValueNames, start: Value, indices: Value, scale: int) -> tuple[Form, str]:
    writer, form, name = names.writer, names.form(indices), names.name(indices)
    if isinstance(start, Constant):
        return form.of("ptr"), writer.value(f"inttoptr {form} {name} to {form.of('ptr')}")
    if not indices.type.signed:
        form, name = form.of("i64"), emit_cast(writer, name, indices.type, int64, form.lanes)
    return form.of("ptr"), writer.value(f"getelementptr [{scale} x i8], {names.typed(start)}, {form} {name}")


@_emits
def _gather(
    names: ValueNames, result: Value, details: tuple[int], start: Value, indices: Value, mask: Value
) -> str:
    return _masked(
        names, "gather", names.form(result), _pointers(names, start, indices, details[0]), mask, None
    )


@_emits
def _look_up(
    names: ValueNames, result: Value, details: tuple[int, ScalarType, str], start: Value, table: Value
) -> str:
    """Gather with a scalar load for each lane. The indices are read from memory, a word at a time.

    Unless the loads are volatile, LLVM takes the vector of indices apart, or reads them all first and spills.
    """
    writer, form, vector, (scale, type, memory) = names.writer, names.form(result), "poison", details
    count = min(8 // type.itemsize, result.lanes)
    word_form, index_form = f"i{count * type.bitwidth}", writer.form(type)
    for lane in range(result.lanes):
        if lane % count == 0:
            place = writer.value(f"getelementptr {index_form}, {names.typed(table)}, i64 {lane}")
            index = word = writer.value(f"load volatile {word_form}, ptr {place}, align 1")
        if count > 1:
            shifted = writer.value(f"lshr {word_form} {word}, {lane % count * type.bitwidth}")
            index = writer.value(f"trunc {word_form} {shifted} to {index_form}")
        index = emit_cast(writer, index, type, int64, 0) if type.itemsize < 8 else index
        place = writer.value(f"getelementptr [{scale} x i8], {names.typed(start)}, i64 {index}")
        scalar = writer.value(f"load volatile {form.element}, ptr {place}, align 1{names.tag(memory)}")
        vector = writer.value(f"insertelement {form} {vector}, {form.element} {scalar}, i32 {lane}")
    return vector


@_emits
def _scatter(
    names: ValueNames,
    result: None,
    details: tuple[int],
    start: Value,
    indices: Value,
    vector: Value,
    mask: Value,
) -> None:
    _masked(names, "scatter", names.form(vector), _pointers(names, start, indices, details[0]), mask, vector)


@_emits
def _prefetch(names: ValueNames, result: None, details: tuple[int], place: Value) -> None:
    names.writer.call(
        "void",
        "llvm.prefetch.p0",
        ("ptr", names.name(place)),
        ("i32", 0),
        ("i32", 4 - details[0]),
        ("i32", 1),
    )


@_emits
def _atomic(names: ValueNames, result: Value, details: tuple[str], place: Value, value: Value) -> str:
    (name,) = details
    name = (
        "xchg" if name == "exch" else f"u{name}" if name in ("min", "max") and not value.type.signed else name
    )
    return names.writer.value(f"atomicrmw {name} {names.typed(place)}, {names.typed(value)} seq_cst")


@_emits
def _swap(
    names: ValueNames, result: Value, details: tuple[()], place: Value, expected: Value, new: Value
) -> str:
    outcome = names.writer.value(
        f"cmpxchg {names.typed(place)}, {names.typed(expected)}, {names.typed(new)} seq_cst seq_cst"
    )
    return names.writer.value(f"extractvalue {{{names.form(result)}, i1}} {outcome}, 0")


@_emits
def _fence(names: ValueNames, result: None, details: tuple[bool]) -> None:
    names.writer.do("fence seq_cst" if details[0] else 'fence syncscope("singlethread") seq_cst')


@_emits
def _acquire(names: ValueNames, result: None, details: tuple[()]) -> None:
    names.writer.do("fence acquire")


@_emits
def _call_pointer(
    names: ValueNames, result: Value | None, details: tuple[()], function: Value, *pointers: Value
) -> str | None:
    call = f"{names.name(function)}({', '.join(map(names.typed, pointers))}) cold nounwind"
    if result:
        return names.writer.value(f"call i64 {call}")
    names.writer.do(f"call void {call}")
    return None


@_emits
def _allocate(names: ValueNames, result: Value, details: tuple[()], size: Value) -> str:
    return names.writer.call("ptr", "malloc", ("i64", names.name(size)), marks="nobuiltin nounwind")


@_emits
def _free(names: ValueNames, result: None, details: tuple[()], place: Value) -> None:
    names.writer.call("void", "free", ("ptr", names.name(place)), marks="nobuiltin nounwind")


@_emits
def _remark(names: ValueNames, result: None, details: tuple[str, int | None]) -> None:
    """A remark is only for `explain`, and makes no code."""
