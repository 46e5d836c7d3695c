"""The limits on the compiler's effort. Each trades the speed of a kernel against the time to compile it.

No answer may depend on one. The fuzzer shows that by setting them all to between 1 and 3, so that small
kernels reach them. Limits that end in an error for the user are not here; each stands beside its error.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(init=False, eq=False)
class Limits:
    """Its `repr` is part of each key of the disk cache."""

    # The front end
    selected_items: int = 16  # of a tuple that is indexed at run time; more constants go into a table

    # Variants
    specialised_variants: int = 6  # for each device; later launches share generic variants
    block_shapes: int = 3  # for which the CPU specialises a kernel whose threads cooperate
    small_extent: int = 16  # of a last axis whose length is built in

    # Simplifying
    speculated_operations: int = 10  # in a branch that becomes selects; about what a mispredicted jump costs
    displacement_words: int = 2**21  # of 8 bytes, that an address holds as a constant
    narrowing_depth: int = 8  # operations to look through for the low half of an integer

    # The analysis of ranges
    range_rounds: int = 8  # times round a nest of loops, after which its carried values may be anything
    symbolic_bounds: int = 6  # facts `a <= b + c` that are kept for one `a`

    # Unrolling, where sizes count the statements afterwards
    unrolled_trips: int = 32
    unrolled_size: int = 300
    unrolled_size_with_local_array: int = 1500  # constant indices let the array live in registers
    unrolled_stages_size: int = 1200  # of a loop with a barrier, whose strides change from trip to trip
    block_stride_trips: int = 4  # of a loop in which the threads of a block share out a tile
    tile_pieces: int = 8  # copies of that loop's body, if the tile is shared out by rows
    unrolled_total: int = 4000

    # Merging accesses
    merged_scalars: int = 16  # in one wide access
    tracked_accesses: int = 48  # that each new access is compared with

    # The CPU back end
    subroutine_statements: int = 150  # below which a subroutine is always inlined
    inlined_statements: int = 1500  # that the further copies of a larger one may add
    linear_depth: int = 24  # operations to look through for how an index follows the thread's position
    active_range_branches: int = 24  # that are followed to find the threads with nothing to do
    excess_edge_threads: int = 2048  # in one launch, after which its shape is compiled with no interiors
    hoisted_operations: int = 64  # out of one loop; each takes a register or a place on the stack
    tally_bytes: int = 16 << 20  # of a core's own copy of an array that the kernel only updates atomically
    copied_statements: int = 300  # in a loop or an arm that is written again, with no mask or as scalar code
    whole_arm_statements: int = 100  # in an arm that is written again for gangs whose lanes all take it
    tried_operations: int = 200  # in a formula that is tried in 32 bits, and written again in 64
    fewest_scalar_lanes: int = 4  # scalar code is written only if it wins with this many lanes on, less one
    scalar_cost_percent: int = 100  # of its estimate; less than that favours scalar code
    guess_depth: int = 16  # of guesses that rest on other guesses
    recomputed_cost: int = 60  # of getting one value back after a barrier, in place of a spill
    sparseness: int = 4  # elements that a wide access passes over, for each one that it needs
    table_registers: int = 4  # that a table may fill, and still be looked up by permuting them
    stack_bytes: int = 16384  # of a gang's local arrays; the rest go into the arena
    unpolled_trips: int = 1024  # of a loop that does not look for Ctrl-C
    unpaused_trips: int = 64  # of a loop that may be a wait, but that may also get somewhere by itself
    unparked_rounds: int = 64  # of a block's waiting threads, before other blocks get the core
    widest_gang_statements: int = 400  # in a kernel with four registers to a value,
    widest_gang_values: int = 8  # unless its threads hold no more than this many values at once
    prefetched_streams: int = 4  # in one array
    streamed_bytes: int = 32 << 20  # of an output, from which on its stores bypass the caches,
    streamed_stores: int = 20  # if the kernel has no more than this many to it
    band_rows: int = 16  # of a transpose that are walked together; a cache line holds 16 float32
    team_gangs: int = 512  # that take each trip of a grid-stride loop together
    round_trips: int = 2  # of a short one, that the gangs of a block take at a time
    walked_row: int = 512  # threads, from which on gangs go down the columns of an array together,
    walked_trips: int = 8  # by this many rows at a time
    team_loop_statements: int = 400  # in such a loop; a longer trip does not wait for memory
    function_statements: int = 1500  # in one function for LLVM, whose time grows faster than the length


LIMITS = Limits()
