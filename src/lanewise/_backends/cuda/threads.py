"""A thread's place in the launch, and its dealings with its warp and its block."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.llvm.writer import Writer
from lanewise._ir import nodes as ir

_REGISTERS = {"thread": "tid", "block": "ctaid", "block_size": "ntid", "grid_size": "nctaid"}
_SCALAR_REGISTERS = {"lane": "laneid", "shared_bytes": "dynamic_smem_size"}
# The mode of each shuffle, and the last lane that it may read.
_SHUFFLES = {
    "shuffle": ("idx", 31),
    "shuffle_up": ("up", 0),
    "shuffle_down": ("down", 31),
    "shuffle_xor": ("bfly", 31),
}
_FENCES = {"block": "cta", "device": "gl", "system": "sys"}


def query(writer: Writer, quantity: ir.Quantity, axis: int = 0, narrow: bool = False) -> str:
    """Return an i64. `narrow` promises that the grid has few enough threads to count in 32 bits."""

    def read(quantity: str) -> str:
        register = _SCALAR_REGISTERS.get(quantity) or f"{_REGISTERS[quantity]}.{'xyz'[axis]}"
        return writer.call("i32", f"llvm.nvvm.read.ptx.sreg.{register}")

    def widen(value: str) -> str:
        return writer.value(f"zext nneg i32 {value} to i64")

    if quantity != "global":
        return widen(read(quantity))
    parts = [read(part) for part in ("block", "block_size", "thread")]
    block, size, thread = parts if narrow else map(widen, parts)
    form = "i32" if narrow else "i64"
    total = writer.value(
        f"add nuw nsw {form} {writer.value(f'mul nuw nsw {form} {block}, {size}')}, {thread}"
    )
    return widen(total) if narrow else total


def fence(writer: Writer, scope: str) -> None:
    writer.call("void", f"llvm.nvvm.membar.{_FENCES[scope]}")


# These barriers are not the "aligned" ones, for which all of a warp must reach the same instruction.
def barrier(writer: Writer) -> None:
    writer.call("void", "llvm.nvvm.barrier.cta.sync.all", ("i32", 0))


def count(writer: Writer, predicate: str) -> str:
    return writer.call("i32", "llvm.nvvm.barrier.cta.red.popc.all", ("i32", 0), ("i1", predicate))


def exchange(writer: Writer, warp: ir.Warp, operands: Sequence[str]) -> list[str]:
    if warp.name == "active":
        return [writer.call("i32", "llvm.nvvm.activemask")]
    mask = ("i32", operands[0])
    if warp.name == "sync":
        writer.call("void", "llvm.nvvm.bar.warp.sync", mask)
        return []
    form = writer.form(warp.operands[1].type)
    if warp.name not in _SHUFFLES:
        name = "vote.ballot.sync" if warp.name == "ballot" else f"match.any.sync.{form}"
        threads = writer.call("i32", f"llvm.nvvm.{name}", mask, (form, operands[1]))
        return [writer.value(f"and i32 {threads}, {operands[0]}")]
    mode, bound = _SHUFFLES[warp.name]

    def shuffle(word: str) -> str:
        words = (("i32", each) for each in (word, operands[2], bound))
        return writer.call("i32", f"llvm.nvvm.shfl.sync.{mode}.i32", mask, *words)

    if form.element == "i32":
        return [shuffle(operands[1])]
    pair = writer.value(f"bitcast i64 {operands[1]} to <2 x i32>")
    for half in range(2):
        word = shuffle(writer.value(f"extractelement <2 x i32> {pair}, i32 {half}"))
        pair = writer.value(f"insertelement <2 x i32> {pair}, i32 {word}, i32 {half}")
    return [writer.value(f"bitcast <2 x i32> {pair} to i64")]
