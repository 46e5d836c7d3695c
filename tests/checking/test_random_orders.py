"""Random scripts of accesses, barriers, fences, flags and `syncwarp`, judged by a plain model."""

import random

import numpy as np
import pytest

from lanewise import cuda, int32
from lanewise.errors import RaceError

IDLE, READ, WRITE, ATOMIC, FENCE, BLOCK_FENCE, RAISE, AWAIT, SYNCWARP, BARRIER, GRID_BARRIER = range(11)


def player(has_events, in_shared):
    @cuda.jit(opt=False)
    def kernel(steps, operands, in_global, flags, out):
        i, tile = cuda.grid(1), cuda.shared.array(2, int32)
        data = tile if in_shared else in_global
        tile[:] = 0
        cuda.syncthreads()
        for n in range(len(steps)):
            step, operand = steps[n, i], operands[n, i]
            if step == READ:
                out[i] += data[operand]
            elif step == WRITE:
                data[operand] = 1000 * n + i + 1
            elif step == ATOMIC:
                cuda.atomic.add(data, operand, 1 << 20)
            elif step == BARRIER:
                cuda.syncthreads()
            elif step == GRID_BARRIER:
                cuda.cg.this_grid().sync()
            elif step == RAISE:
                cuda.atomic.exch(flags, operand, 1)
            elif step == AWAIT:
                while cuda.atomic.add(flags, operand, 0) == 0:
                    pass
            elif has_events and step == FENCE:
                cuda.threadfence()
            elif has_events and step == BLOCK_FENCE:
                cuda.threadfence_block()
            elif has_events and step == SYNCWARP:
                cuda.syncwarp(operand)

    return kernel


class Script:
    """It has at most one race. Each thread knows three sets of accesses, by their numbers."""

    def __init__(self, rng, has_events, in_shared):
        self.rng, self.in_shared = rng, in_shared
        self.blocks, self.size = rng.randint(1, 3), 35
        self.everyone = range(self.blocks * self.size)
        places = [t for t in self.everyone if t % self.size % 32 < 3]
        self.actors = rng.sample(places, rng.randint(2, 6))
        self.before, self.block_fenced, self.fenced = ([set() for _ in self.everyone] for _ in range(3))
        self.rows, self.accesses, self.flags, self.races = [], [], [], False
        self.may_race_from = rng.randrange(10, 80)
        moves = {
            self.access: 12,
            self.barrier: 2,
            self.grid_barrier: 0.5,
            self.raise_flag: 4,
            self.await_flag: 6,
        }
        moves |= {self.fence: 5, self.syncwarp: 5} if has_events else {}
        self.add([], IDLE)
        for move in rng.choices(list(moves), moves.values(), k=60):
            move(rng.choice(self.actors))

    def add(self, threads, step, operand=0):
        self.rows.append(np.zeros((2, len(self.everyone)), np.int64))
        self.rows[-1][:, threads] = [[step], [operand]]

    def together(self, t, u):
        return t // self.size == u // self.size

    def with_others(self, t):
        return [u for u in self.actors if u == t or self.rng.random() < 0.4]

    def meet(self, threads, step, operand=0):
        self.add(threads, step, operand)
        for sets in (self.before, self.block_fenced, self.fenced):
            union = set().union(*(sets[t] for t in threads))
            for t in threads:
                sets[t] = set(union)

    def access(self, t):
        step, element = self.rng.choice([READ, READ, WRITE, ATOMIC]), self.rng.randrange(2)
        threads = [t] if step == WRITE else self.with_others(t)
        races = sum(
            number not in self.before[u] and (self.together(u, other) or not self.in_shared)
            for number, (other, kind, place) in enumerate(self.accesses)
            for u in threads
            if place == element and (kind != step or step == WRITE)
        )
        if races + self.races <= (len(self.rows) >= self.may_race_from) or not races:
            self.races |= bool(races)
            self.add(threads, step, element)
            for u in threads:
                self.before[u].add(len(self.accesses))
                self.accesses.append((u, step, element))

    def barrier(self, t):
        self.meet([u for u in self.everyone if self.together(t, u)], BARRIER)

    def grid_barrier(self, t):
        self.meet(list(self.everyone), GRID_BARRIER)

    def syncwarp(self, t):
        first = t - t % self.size % 32
        warp = [u for u in range(first, first + 32) if self.together(t, u)]
        lanes = warp if self.rng.random() < 0.2 else [u for u in self.with_others(t) if u in warp]
        self.meet(lanes, SYNCWARP, sum(1 << u - first for u in lanes))

    def fence(self, t):
        self.add(threads := self.with_others(t), step := self.rng.choice([FENCE, FENCE, BLOCK_FENCE]))
        for u in threads:
            self.block_fenced[u] |= self.before[u]
            self.fenced[u] |= self.before[u] if step == FENCE else set()

    def raise_flag(self, t):
        self.add([t], RAISE, len(self.flags))
        self.flags.append((t, set(self.block_fenced[t]), set(self.fenced[t])))

    def await_flag(self, t):
        if self.flags:
            self.add([t], AWAIT, number := self.rng.choice(range(len(self.flags))[-3:]))
            sender, near, far = self.flags[number]
            news = far | near if self.together(t, sender) else far
            self.before[t] |= news
            self.block_fenced[t] |= news
            self.fenced[t] |= far


@pytest.mark.parametrize(("has_events", "in_shared"), [(False, False), (True, False), (True, True)])
@pytest.mark.sampled(2)
def test_a_race_is_reported_just_if_the_model_has_one(has_events, in_shared):
    kernel, expected, reported = player(has_events, in_shared), [], []
    for seed in range(150):
        script = Script(random.Random(seed), has_events, in_shared)
        steps, operands = np.stack(script.rows, axis=1)
        expected += [seed] * script.races
        try:
            arrays = np.zeros(2, np.int32), np.zeros(60, np.int32), np.zeros(len(script.everyone))
            kernel[script.blocks, script.size](steps, operands, *arrays)
        except RaceError:
            reported.append(seed)
    assert reported == expected
    assert 20 < len(expected) < 130
