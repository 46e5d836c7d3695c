"""Plants races by taking barriers and fences out of right kernels, and sees whether checking mode finds them.

Whether a race results is decided by a full record of the interpreter's accesses, with a vector clock for each
thread. It shares nothing with the checker.
"""

import ctypes
import math
import random
import re
from collections import defaultdict

import numpy as np
from fuzz import harness, internals
from fuzz.comparison import loaded
from fuzz.generator import generate
from fuzz.world import World

from lanewise.errors import BarrierError, RaceError, UninitializedError

ORDERS = (1, 2)  # seeds of the interpreter
CHECKED = {"device": "cpu", "check": True, "quick": True, "verify": False}
_ORDERING = re.compile(
    r"^( *)cuda\.(syncthreads|syncwarp|threadfence\w*|cg\.this_grid\(\)\.sync)\(.*\)$", re.M
)
_CONFLICTS = {"Load": ("Store", "Atomic"), "Store": ("Load", "Store", "Atomic"), "Atomic": ("Load", "Store")}


class Record:
    """Collects the pairs of places whose accesses nothing orders. Stores of one same value are no race."""

    def __init__(self, launch):
        self.block_threads = math.prod(launch.block)
        # Row `a` says up to which of each thread's steps all is ordered before what `a` does next.
        self.clocks = np.identity(self.block_threads * math.prod(launch.grid), np.int32)
        self.accesses = defaultdict(dict)  # by byte and kind; the latest of each thread from each place
        self.fenced = defaultdict(dict)  # a thread's clock at its latest fence, by who may rely on it
        self.sent = defaultdict(dict)  # the same, for the writes to an address
        self.races = set()

    def barrier(self, threads):
        self.clocks[threads] = self.clocks[threads].max(axis=0)
        self.clocks[threads, threads] += 1

    def fence(self, thread, statement):
        audience = thread // self.block_threads if statement.scope == "block" else "all"
        self.fenced[thread][audience] = self.clocks[thread].copy()
        self.clocks[thread, thread] += 1

    def access(self, thread, statement, address):
        (kind, size, place), clock = internals.described(statement), self.clocks[thread]
        for byte, value in enumerate(ctypes.string_at(address, size), address):
            for other_kind in _CONFLICTS[kind]:
                for (other, its_place), (step, its_value) in self.accesses.get(
                    (byte, other_kind), {}
                ).items():
                    if step > clock[other] and not (kind == other_kind and value == its_value):
                        self.races.add((its_place, place))
            self.accesses[byte, kind][thread, place] = clock[thread], value
        sent = self.sent[address]
        if kind != "Store":
            for audience in sent.keys() & {"all", thread // self.block_threads}:
                np.maximum(clock, sent[audience], out=clock)
        if kind == "Store":
            sent.clear()
        if kind != "Load":
            for audience, fenced in self.fenced[thread].items():
                sent[audience] = np.maximum(fenced, sent.get(audience, 0))


def _races(source, order):
    with loaded(source) as launch, internals.ordered_by(order, record := Record(launch)):
        harness.outcome(launch, internals.INTERPRETER)
    return record.races


def planted(seed, style=None):
    """Return a right kernel and the same without a barrier or fence, or None if it does not suit."""
    world, rng = World(random.Random(seed), style), random.Random(f"races {seed}")
    if not world.suits_checking or world.has_faults or world.deadlocks:
        return None
    source = str(generate(seed, style))
    if not (lines := list(_ORDERING.finditer(source))):
        return None
    line = rng.choice(lines)
    if line[2] == "syncwarp" and rng.random() < 0.3:  # one in a single arm would only change what pairs up
        return source, _ORDERING.sub(lambda each: f"{each[1]}pass" if each[2] == line[2] else each[0], source)
    return source, f"{source[: line.start()]}{line[1]}pass{source[line.end() :]}"


def judge(right, changed):
    """Return what the change has done to the kernel and what the checker says, with the details of either."""
    try:
        found = [_races(changed, order) for order in ORDERS]
    except (BarrierError, IndexError) as error:
        return "set aside", str(error)
    # The right kernel races on purpose where it spins on a flag, or reads to spare an atomic.
    meant = {place for order in ORDERS * any(found) for pair in _races(right, order) for place in pair}
    found = [sorted(pair for pair in races if not meant.issuperset(pair)) for races in found]
    if any(found) and not all(found):
        return "set aside", "it races only in some orders"
    try:
        with loaded(changed) as launch:
            harness.outcome(launch, **CHECKED)
    except (RaceError, UninitializedError) as error:
        return "race found" if any(found) else "false alarm", str(error)
    except BarrierError as error:
        return "set aside", str(error)
    return ("race missed", f"at the lines and columns {found[0][:3]}") if any(found) else ("no race", "")
