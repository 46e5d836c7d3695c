"""Each instruction of `lower/instructions.py` as LLVM IR."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise._backends.cpu.emit.operands import Operands
from lanewise._backends.llvm.operations import emit_cast
from lanewise._backends.llvm.writer import Form
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Value
from lanewise._types.scalars import ScalarType, int64

_EMITTERS: dict[str, Callable[..., str | None]] = {}


def emit_instruction(held: Operands, instruction: ir.Instruction) -> str:
    """Return the result's name, if there is one."""
    result = instruction.results[0] if instruction.results else None
    return _EMITTERS[instruction.name](held, result, instruction.details, *instruction.operands) or ""


def _emits(function: Callable[..., str | None]) -> None:
    """Each takes the operands' names, the result or None, the details, and then the operands."""
    _EMITTERS[function.__name__.removeprefix("_")] = function


@_emits
def _get(held: Operands, result: Value, details: tuple[Value]) -> str:
    return held.variable(details[0]).get()


@_emits
def _set(held: Operands, result: None, details: tuple[Value], value: Value) -> None:
    (name,) = details
    held.variable(name).set(held.spread(value, name.lanes))


@_emits
def _job(held: Operands, result: Value, details: tuple[int], job: Value) -> str:
    place = held.writer.value(f"getelementptr i64, {held.typed(job)}, i64 {details[0]}")
    return held.writer.value(f"load {held.form(result)}, ptr {place}, !invariant.load !{{}}")


@_emits
def _stack(held: Operands, result: Value, details: tuple[int, object]) -> str:
    return held.writer.at_entry(f"alloca [{details[0]} x i8], align 32")


@_emits
def _advance(held: Operands, result: Value, details: tuple[()], start: Value, distance: Value) -> str:
    if isinstance(start, Constant):
        return held.writer.value(f"inttoptr {held.typed(distance)} to ptr")
    return held.writer.value(f"getelementptr i8, {held.typed(start)}, {held.typed(distance)}")


@_emits
def _splat(held: Operands, result: Value, details: tuple[()], scalar: Value) -> str:
    return held.spread(scalar, result.lanes)


@_emits
def _pack(held: Operands, result: Value, details: tuple[()], *scalars: Value) -> str:
    form, vector = held.form(result), "poison"
    for lane, scalar in enumerate(scalars):
        vector = held.writer.value(f"insertelement {form} {vector}, {held.typed(scalar)}, i32 {lane}")
    return vector


@_emits
def _extract(held: Operands, result: Value, details: tuple[()], vector: Value, lane: Value) -> str:
    form = held.writer.form(vector.type, vector.lanes)
    return held.writer.value(f"extractelement {form} {held.plain(vector, vector.lanes)}, {held.typed(lane)}")


@_emits
def _shuffle(held: Operands, result: Value, details: tuple[int, ...], *vectors: Value) -> str:
    form, names = held.form(vectors[0]), list(map(held.name, vectors))
    while len(names) > 2:
        pairs = zip(names[::2], [*names[1::2], "poison"], strict=False)
        names = [held.writer.shuffle(form, *pair, range(2 * form.lanes)) for pair in pairs]
        form = Form(form.element, 2 * form.lanes)
    return held.writer.shuffle(form, names[0], names[1] if names[1:] else "poison", details)


@_emits
def _permute(held: Operands, result: Value, details: tuple[()], vector: Value, picks: Value) -> str:
    """LLVM makes one instruction of this."""
    writer, form, whole = held.writer, held.form(vector), "poison"
    for lane in range(vector.lanes):
        pick = writer.value(f"extractelement {held.typed(picks)}, i32 {lane}")
        scalar = writer.value(f"extractelement {held.typed(vector)}, i32 {pick}")
        whole = writer.value(f"insertelement {form} {whole}, {form.element} {scalar}, i32 {lane}")
    return whole


@_emits
def _bits(held: Operands, result: Value, details: tuple[()], mask: Value) -> str:
    bits = held.masks.bits(held.name(mask), mask.lanes)
    return bits if mask.lanes == 32 else held.writer.value(f"zext i{mask.lanes} {bits} to i32")


@_emits
def _mask(held: Operands, result: Value, details: tuple[()], bits: Value) -> str:
    writer, lanes = held.writer, result.lanes
    low = held.name(bits) if lanes == 32 else writer.value(f"trunc {held.typed(bits)} to i{lanes}")
    return held.masks.from_bools(writer.value(f"bitcast i{lanes} {low} to <{lanes} x i1>"), lanes)


@_emits
def _any(held: Operands, result: Value, details: tuple[()], mask: Value) -> str:
    return held.masks.test("any", held.name(mask), mask.lanes)


@_emits
def _all(held: Operands, result: Value, details: tuple[()], mask: Value) -> str:
    return held.masks.test("all", held.name(mask), mask.lanes)


@_emits
def _load(held: Operands, result: Value, details: tuple[str | None, bool], place: Value) -> str:
    memory, volatile = details
    return held.writer.value(
        f"load {'volatile ' * volatile}{held.form(result)}, {held.typed(place)}, align 1{held.tag(memory)}"
    )


@_emits
def _store(held: Operands, result: None, details: tuple[str | None], place: Value, value: Value) -> None:
    held.writer.do(f"store {held.typed(value)}, {held.typed(place)}, align 1{held.tag(details[0])}")


def _masked(
    held: Operands, name: str, form: Form, place: tuple[Form, str], mask: Value, stored: Value | None
) -> str:
    """Call one of LLVM's masked accesses. A load gives zero in the lanes that are off."""
    symbol = f"llvm.masked.{name}.{form.mangled}.{place[0].mangled}"
    common = place, ("i32", 1), (form.of("i1"), held.plain(mask, form.lanes))
    if stored is None:
        return held.writer.call(form, symbol, *common, (form, "zeroinitializer"))
    return held.writer.call("void", symbol, (form, held.name(stored)), *common)


@_emits
def _masked_load(held: Operands, result: Value, details: Any, place: Value, mask: Value) -> str:
    return _masked(held, "load", held.form(result), (Form("ptr"), held.name(place)), mask, None)


@_emits
def _masked_store(
    held: Operands, result: None, details: Any, place: Value, vector: Value, mask: Value
) -> None:
    _masked(held, "store", held.form(vector), (Form("ptr"), held.name(place)), mask, vector)


def _pointers(held: Operands, start: Value, indices: Value, scale: int) -> tuple[Form, str]:
    writer, form, name = held.writer, held.form(indices), held.name(indices)
    if isinstance(start, Constant):
        return form.of("ptr"), writer.value(f"inttoptr {form} {name} to {form.of('ptr')}")
    if not indices.type.signed:
        form, name = form.of("i64"), emit_cast(writer, name, indices.type, int64, form.lanes)
    return form.of("ptr"), writer.value(f"getelementptr [{scale} x i8], {held.typed(start)}, {form} {name}")


@_emits
def _gather(
    held: Operands, result: Value, details: tuple[int], start: Value, indices: Value, mask: Value
) -> str:
    return _masked(held, "gather", held.form(result), _pointers(held, start, indices, details[0]), mask, None)


@_emits
def _look_up(
    held: Operands, result: Value, details: tuple[int, ScalarType, str], start: Value, table: Value
) -> str:
    """The indices are read a word at a time.

    Unless the loads are volatile, LLVM takes the vector of indices apart, or reads them all first and spills.
    """
    writer, form, vector, (scale, type, memory) = held.writer, held.form(result), "poison", details
    count = min(8 // type.itemsize, result.lanes)
    word_form, index_form = f"i{count * type.bitwidth}", writer.form(type)
    for lane in range(result.lanes):
        if lane % count == 0:
            place = writer.value(f"getelementptr {index_form}, {held.typed(table)}, i64 {lane}")
            index = word = writer.value(f"load volatile {word_form}, ptr {place}, align 1")
        if count > 1:
            shifted = writer.value(f"lshr {word_form} {word}, {lane % count * type.bitwidth}")
            index = writer.value(f"trunc {word_form} {shifted} to {index_form}")
        index = emit_cast(writer, index, type, int64, 0) if type.itemsize < 8 else index
        place = writer.value(f"getelementptr [{scale} x i8], {held.typed(start)}, i64 {index}")
        scalar = writer.value(f"load volatile {form.element}, ptr {place}, align 1{held.tag(memory)}")
        vector = writer.value(f"insertelement {form} {vector}, {form.element} {scalar}, i32 {lane}")
    return vector


@_emits
def _scatter(
    held: Operands,
    result: None,
    details: tuple[int],
    start: Value,
    indices: Value,
    vector: Value,
    mask: Value,
) -> None:
    _masked(held, "scatter", held.form(vector), _pointers(held, start, indices, details[0]), mask, vector)


@_emits
def _prefetch(held: Operands, result: None, details: tuple[int], place: Value) -> None:
    held.writer.call(
        "void", "llvm.prefetch.p0", ("ptr", held.name(place)), ("i32", 0), ("i32", 4 - details[0]), ("i32", 1)
    )


@_emits
def _atomic(held: Operands, result: Value, details: tuple[str], place: Value, value: Value) -> str:
    (name,) = details
    name = (
        "xchg" if name == "exch" else f"u{name}" if name in ("min", "max") and not value.type.signed else name
    )
    return held.writer.value(f"atomicrmw {name} {held.typed(place)}, {held.typed(value)} seq_cst")


@_emits
def _swap(
    held: Operands, result: Value, details: tuple[()], place: Value, expected: Value, new: Value
) -> str:
    outcome = held.writer.value(
        f"cmpxchg {held.typed(place)}, {held.typed(expected)}, {held.typed(new)} seq_cst seq_cst"
    )
    return held.writer.value(f"extractvalue {{{held.form(result)}, i1}} {outcome}, 0")


@_emits
def _fence(held: Operands, result: None, details: tuple[bool]) -> None:
    held.writer.do("fence seq_cst" if details[0] else 'fence syncscope("singlethread") seq_cst')


@_emits
def _call_pointer(
    held: Operands, result: Value | None, details: tuple[()], function: Value, *pointers: Value
) -> str | None:
    call = f"{held.name(function)}({', '.join(map(held.typed, pointers))}) cold nounwind"
    if result:
        return held.writer.value(f"call i64 {call}")
    held.writer.do(f"call void {call}")
    return None


@_emits
def _allocate(held: Operands, result: Value, details: tuple[()], size: Value) -> str:
    return held.writer.call("ptr", "malloc", ("i64", held.name(size)), marks="nobuiltin nounwind")


@_emits
def _free(held: Operands, result: None, details: tuple[()], place: Value) -> None:
    held.writer.call("void", "free", ("ptr", held.name(place)), marks="nobuiltin nounwind")


@_emits
def _remark(held: Operands, result: None, details: tuple[str]) -> None:
    """It is only for `explain`."""
