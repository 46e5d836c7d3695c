"""Finds the accesses to shared memory that every block makes just as the first one does.

Neither their places nor the paths to them depend on the block or on any data. If the first block shows that
barriers order them, that holds in all the others, which then need not look.
"""

from __future__ import annotations

from collections import defaultdict

from lanewise._analysis.uniformity import Dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._passes.checking.roles import Access, is_barrier
from lanewise._passes.checking.survey import Survey, WatchedMemory


class Repeats:
    def __init__(self, survey: Survey) -> None:
        self.survey, self._repeated = survey, _repeated(survey)
        self._phases_that_differ = defaultdict[WatchedMemory, set[ir.Statement | None]](set)
        for access in survey.roles.of.keys() - self._repeated:
            for memory in survey.memories_of(access):
                self._phases_that_differ[memory] |= survey.phases_of(access, memory)

    def has_same_rivals(self, access: Access, memory: WatchedMemory) -> bool:
        """Say whether an access is repeated, and so is each that it might race with."""
        phases = self.survey.phases_of(access, memory)
        return access in self._repeated and phases.isdisjoint(self._phases_that_differ[memory])

    def covers(self, memory: WatchedMemory) -> bool:
        """Say whether every access to a memory is repeated."""
        return bool(self._repeated) and memory.space == "shared" and not self._phases_that_differ[memory]


def _repeated(survey: Survey) -> set[Access]:
    shared = [
        access
        for access in survey.roles.of
        if all(memory.space == "shared" for memory in survey.memories_of(access))
    ]
    # The first block must end before the next starts, and nothing but its own barriers may order it.
    waits = survey.has_grid_barriers or any(isinstance(each, ir.Sleep) for each in survey.statements)
    if not shared or waits or survey.has_signals:
        return set()
    dependence, outermost = Dependence(survey.function, ("block", "global")), survey.function.body.statements
    first_exit = next((at for at, each in enumerate(outermost) if each in dependence.leaky), len(outermost))
    uncertain = set(walk.statements(ir.Block([*dependence.divergent, *outermost[first_exit:]])))
    for each in survey.statements:
        is_syncwarp = isinstance(each, ir.Warp) and each.name == "sync"
        if is_syncwarp and dependence[walk.operands(each)[0]]:
            return set()
        if (is_syncwarp or is_barrier(each)) and each in uncertain:
            return set()
    return {
        each
        for each in shared
        if each not in uncertain and not (dependence[each.address.base] or dependence[each.address.offset])
    }
