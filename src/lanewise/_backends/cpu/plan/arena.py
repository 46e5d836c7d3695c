"""Where shared arrays, local arrays and spill slots lie in the *arena*, the memory that a core works in.

    header | team slots | padding | shared arrays | dynamic shared memory | padding | a frame for each gang

The padding lets a gang touch shared memory without a mask, so long as one of its lanes is in range.
"""

from __future__ import annotations

from collections import defaultdict

from lanewise._backends.cpu.abi.job import ALIGNMENT, PADDING, Header, aligned
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS


def local_bytes(allocation: ir.Allocation) -> int:
    """Return the room that one thread's copy of a local array takes."""
    return aligned(allocation.size or 1, min(max(allocation.alignment, 16), ALIGNMENT))


def interleaved_locals(function: ir.Function) -> set[Value]:
    """Return the local arrays whose copies are interleaved, with the lanes' copies of each element adjacent.

    Lane `l` then finds the scalar at offset `o` at `o * lanes + l * size`, so an index that the gang shares
    is one vector access. That needs scalars of one `size`, and a pointer that is never chosen at run time.
    The copies of other local arrays lie one after another.
    """
    sizes, escaping = defaultdict[Value, set[int]](set), set[Value]()
    for block in walk.all_blocks(function.body):
        for node in (*block.statements, block.end):
            if isinstance(node, ir.Load | ir.Store | ir.Atomic):
                sizes[node.address.base].add(walk.moved(node)[0].type.itemsize)
            else:
                escaping.update(walk.operands(node))
    own = {each.pointer for each in function.allocations if each.space == "local"}
    return {pointer for pointer in own - escaping if len(sizes[pointer]) == 1}


class Arena:
    """The offset of everything in a core's arena.

    `states` is the slot that says where each thread is suspended, or None if the threads are in lockstep.
    """

    def __init__(self, function: ir.Function, lanes: int, states: ir.Slot | None, tallies: int) -> None:
        self.offsets: dict[Value | ir.Slot, int] = {}  # of the shared arrays and the team's slots
        self.frame: dict[Value | ir.Slot, int] = {}  # offsets in a gang's frame
        self.stack: dict[Value, int] = {}  # bytes for each lane, of local arrays that may become registers
        self.frame_bytes = 0
        self.frame_per_gang = len(function.regions) > 1  # otherwise the gangs take turns in one
        # After the header's fixed words come a word for each subroutine, and a pointer to each tally's copy.
        self.copies = Header.CALLERS + len(user_subroutines(function))
        self.shared_end = 8 * (self.copies + tallies)
        moves = (each for each in walk.statements(function.body) if isinstance(each, ir.Spill | ir.Reload))
        for slot in dict.fromkeys([*filter(None, [states]), *(each.slot for each in moves)]):
            if slot.owner == "team":
                self.offsets[slot], self.shared_end = self.shared_end, self.shared_end + 8
            else:
                self._place(slot, slot.type.itemsize * (lanes if slot.owner == "thread" else 1))
        self.shared_end = aligned(self.shared_end) + PADDING
        shared = [each for each in function.allocations if each.space == "shared"]
        for allocation in sorted(shared, key=lambda each: each.size is None):
            self.offsets[allocation.pointer] = self.shared_end
            self.shared_end += aligned(allocation.size or 0)
        self._place_locals(function, lanes)
        self.frame_bytes = aligned(self.frame_bytes)

    def _place_locals(self, function: ir.Function, lanes: int) -> None:
        """A local array can be on the stack if only one function uses it, and no thread is ever suspended."""
        shared_with_callees = {
            value for each in user_subroutines(function) for value in walk.used_values(each.body)
        }
        room = 0 if self.frame_per_gang else LIMITS.stack_bytes
        for allocation in sorted(function.allocations, key=local_bytes):
            if allocation.space != "local":
                continue
            size = local_bytes(allocation)
            if size * lanes <= room and allocation.pointer not in shared_with_callees:
                self.stack[allocation.pointer], room = size, room - size * lanes
            else:
                self._place(allocation.pointer, size * lanes)

    def _place(self, key: Value | ir.Slot, size: int) -> None:
        self.frame[key] = aligned(self.frame_bytes, min(size & -size, ALIGNMENT))
        self.frame_bytes = self.frame[key] + size


def user_subroutines(function: ir.Function) -> list[ir.Subroutine]:
    """Return the subroutines that are the user's functions, and not regions."""
    regions = {label for each in function.regions for label in each.parts.values()}
    return [each for label, each in walk.subroutines(function.body).items() if label not in regions]
