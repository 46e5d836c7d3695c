"""The CPU back end, which runs a kernel's threads as the lanes of SIMD registers.

`compiler.py` takes a kernel through four stages, each in a package of its own:

    prepare/  reshapes the program of one thread, and cuts it into regions
    plan/     analyses the result, and decides how to hold each value and make each access
    lower/    writes the program of one core, with vectors, masks and loops over the threads
    emit/     spells that program as LLVM IR

`abi/` has what the compiled code and the runtime agree on, and `mathlib/` the formulas for `exp`, `sin` and
the like. All of them use these words:

    gang       the threads that run together, one in each lane
    mask       a bool for each lane, which says whether the lane is *on* or *off*
    lane axis  the axis of the launch along which a gang's threads lie
    position   a thread's index in its block, or in the grid if gangs may span blocks
    row        threads whose positions differ only along the lane axis
    team       the threads that one core runs as a unit: a block, or a stretch of a row of the grid
    region     the code from one place where a thread is suspended, such as a barrier, to the next
    interior   a faster copy of a region, for the gangs in which no bounds check or `if i < n` can fail
    edge       the gangs outside the interior, which run the region as it was written
    shape      how a value differs from lane to lane: uniform, affine or varying
    guess      a shape that holds in most gangs, and that is tested at run time
    arena      a core's working memory, with a *frame* in it for each gang
    tally      an array that the kernel only updates atomically, of which each core keeps its own copy
"""
