"""Where shared arrays, local arrays and slots lie in the memory that a core works in.

    header | padding | shared arrays | dynamic shared memory | padding | a frame for each gang

The padding lets a gang touch shared memory without a mask, so long as one of its lanes is in range.
"""

from __future__ import annotations

from collections import defaultdict

from lanewise._backends.cpu.regions import Regions
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS

PADDING = 1024
ALIGNMENT = 64


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


class Locals:
    """A local array is interleaved if it can be: lane `l` of the byte at `o` is at `o * lanes + l * size`.

    An index that the gang shares is then one vector access. That takes elements of one `size`, and a pointer
    that is never chosen at run time. Other arrays lie lane after lane.
    """

    def __init__(self, function: ir.Function) -> None:
        sizes: dict[Value, set[int]] = defaultdict(set)
        for block in walk.all_blocks(function.body):
            for node in (*block.statements, block.end):
                if isinstance(node, ir.Load | ir.Store | ir.Atomic):
                    scalars = node.values if isinstance(node, ir.Store) else walk.results(node)
                    sizes[node.address.base].add(scalars[0].type.itemsize)
                else:
                    for value in walk.operands(node):
                        if value.type.kind == "pointer":
                            sizes[value] |= {0, 1}
        self.bytes = {
            each.pointer: aligned(each.size or 1, 16)
            for each in function.allocations
            if each.space == "local"
        }
        self.interleaved = {pointer for pointer in self.bytes if len(sizes[pointer]) == 1}


class Arena:
    def __init__(self, function: ir.Function, locals_: Locals, regions: Regions, lanes: int) -> None:
        self.locals = locals_
        self.shared: dict[Value, int] = {}  # offsets in the arena
        self.frame: dict[Value, int] = {}  # offsets in a gang's frame
        self.stack: dict[Value, int] = {}  # sizes of the local arrays that LLVM may turn into registers
        self.shared_end = ALIGNMENT + PADDING
        shared = [each for each in function.allocations if each.space == "shared"]
        for allocation in sorted(shared, key=lambda each: each.size is None):
            self.shared[allocation.pointer] = self.shared_end
            self.shared_end += aligned(allocation.size or 0)
        self.frame_bytes = 4 * (len(regions.cuts) + 1) if regions.cuts else 0  # who waits at each cut
        for slot, value in regions.slots.items():
            self._place(slot, value.type.itemsize * (lanes if regions.strides[value] is None else 1))
        for pointer, size in sorted(locals_.bytes.items(), key=lambda item: item[1]):
            if not regions.cuts and sum(self.stack.values()) + size * lanes <= LIMITS.stack_bytes:
                self.stack[pointer] = size * lanes
            else:
                self._place(pointer, size * lanes)
        self.frame_bytes = aligned(self.frame_bytes)
        self.frame_per_gang = bool(regions.cuts)  # otherwise gangs take turns in one

    def _place(self, pointer: Value, size: int) -> None:
        self.frame[pointer] = aligned(self.frame_bytes, min(size & -size, ALIGNMENT))
        self.frame_bytes = self.frame[pointer] + size
