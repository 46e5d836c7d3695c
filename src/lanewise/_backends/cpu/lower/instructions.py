"""The instructions of a lowered kernel, besides the IR's own operations, control flow and calls.

A lowered kernel is the program of one core, so its branches are all uniform. `Exit` ends the core's part in
the launch. Values get from one block to another through *variables*. A *mask* is a bool in each lane. In the
table, names in angle brackets are an instruction's details. `memory` says which accesses may overlap: two
that name different memories never do, and None stands for any.
"""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise.errors import InternalError

# Each name, with how many operands it takes, or None for any number.
INSTRUCTIONS: dict[str, int | None] = {
    "get": 0,  # <variable> -> its value
    "set": 1,  # <variable> value
    "job": 1,  # <word> job -> a word of the job that never changes
    "stack": 0,  # <bytes, purpose> -> a pointer to that much of the function's stack
    "advance": 2,  # pointer, bytes -> pointer. From the null pointer, the bytes are a whole address
    "splat": 1,  # scalar -> vector
    "pack": None,  # a scalar for each lane -> vector
    "extract": 2,  # vector, lane -> scalar
    "shuffle": None,  # <picks> vectors -> the picked lanes of the vectors, laid end to end
    "hide": 1,  # vector of floats -> the same, but LLVM does not know that
    "bits": 1,  # mask -> uint32
    "mask": 1,  # uint32 -> mask
    "any": 1,  # mask -> bool
    "all": 1,  # mask -> bool
    "load": 1,  # <memory, is volatile> pointer -> a scalar, or a vector of adjacent ones
    "store": 2,  # <memory> pointer, value
    "stream": 2,  # <array> pointer to a cache line, vector. Only a fence orders it with other stores
    "masked_load": 2,  # pointer, mask -> vector, with zeros in the lanes that are off
    "masked_store": 3,  # pointer, vector, mask
    "gather": 3,  # <scale> pointer, indices, mask -> vector
    "look_up": 2,  # <scale, type of index, memory> pointer, pointer to indices -> vector; an unrolled gather
    "scatter": 4,  # <scale> pointer, indices, vector, mask
    "prefetch": 1,  # <level of cache> pointer
    "atomic": 2,  # <atomic> pointer, integer -> the old one
    "swap": 3,  # pointer, expected integer, new one -> the old one
    "fence": 0,  # <whether other cores must see the order>
    "acquire": 0,  # no later access may come before the loads so far
    "call_pointer": None,  # function, pointers -> an int64, or nothing
    "allocate": 1,  # bytes -> a pointer to that much new memory, or null
    "free": 1,  # pointer
    "permute": None,  # up to `Target.permutes` registers, a register of indices -> the lanes that those pick
    "remark": 0,  # <what is slow here, the number of a tally whose copy avoids that or None>
}


def verify_lowered(function: ir.Function) -> None:
    """Raise `InternalError` if anything is left that only a thread can do, or an instruction is malformed."""
    for each in walk.statements(function.body):
        if isinstance(each, ir.Instruction):
            is_valid = each.name in INSTRUCTIONS and INSTRUCTIONS[each.name] in (None, len(each.operands))
        else:
            is_valid = isinstance(each, ir.Operation | ir.If | ir.Loop | ir.Scope | ir.Subroutine | ir.Call)
        if not is_valid:
            raise InternalError(f"invalid IR: a lowered kernel holds {each}")
