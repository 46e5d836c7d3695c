"""Right programs in the styles of real CUDA code, each with races that its first argument can plant.

A program takes `bug`, which is 0 for none, and three int32 arrays of zeros. Its answer is the start of `out`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lanewise import cuda, int32

FULL = 0xFFFFFFFF
PROGRAMS = {}


@dataclass
class Program:
    body: Callable
    blocks: int
    threads: int
    answer: list
    bugs: tuple  # what each of the bugs 1, 2, ... is

    def run(self, kernel, bug):
        state, data, out = np.zeros((3, 512), np.int32)
        kernel[self.blocks, self.threads](bug, state, data, out)
        return out[: len(self.answer)].tolist()


def program(blocks, threads, answer, *bugs):
    def register(body):
        PROGRAMS[body.__name__] = Program(body, blocks, threads, list(answer), bugs)

    return register


def lock(locks, k):
    while cuda.atomic.cas(locks, k, 0, 1) != 0:
        pass


def unlock(locks, k):
    cuda.threadfence()
    cuda.atomic.exch(locks, k, 0)


def await_value(flags, k, least):
    while cuda.atomic.add(flags, k, 0) < least:
        pass


def fence_unless(is_left_out):
    if not is_left_out:
        cuda.threadfence()


def barrier_unless(is_left_out):
    if not is_left_out:
        cuda.syncthreads()


# Locks


@program(3, 40, [120], "the fence follows the release", "one thread takes no lock", "locks 256 bytes apart")
def one_lock(bug, state, data, out):
    k, skips = 64 * cuda.blockIdx.x * (bug == 3), bug == 2 and cuda.grid(1) == 77
    if not skips:
        lock(state, k)
    out[0] += 1
    fence_unless(bug == 1)
    if not skips:
        cuda.atomic.exch(state, k, 0)
    cuda.threadfence()


@program(2, 33, [66], "an update after the release")
def lock_beside_its_data(bug, state, data, out):
    lock(out, 1)
    cuda.threadfence()
    out[0] += 1
    cuda.threadfence()
    out[1] = 0
    if bug:
        out[2] += 1


@program(2, 48, [12] * 8, "the lock of the next bucket")
def lock_for_each_bucket(bug, state, data, out):
    i = cuda.grid(1)
    k = (i + (bug and i == 50)) % 8
    lock(state, k)
    out[i % 8] += 1
    unlock(state, k)


@program(2, 20, [0] * 5, "only one of the two locks")
def transfers_under_two_locks(bug, state, data, out):
    source = cuda.grid(1) % 5
    target = (source + 2) % 5
    lock(state, min(source, target))
    if not bug:
        lock(state, max(source, target))
    out[source] -= 3
    out[target] += 3
    if not bug:
        unlock(state, max(source, target))
    unlock(state, min(source, target))


@program(3, 16, [48], "the fence is only the block's")
def ticket_lock(bug, state, data, out):
    await_value(state, 1, cuda.atomic.add(state, 0, 1))
    out[0] += 1
    cuda.threadfence_block()
    fence_unless(bug)
    cuda.atomic.add(state, 1, 1)


@program(2, 40, [40, 40], "no barrier after the lock is cleared", "it guards what another block uses")
def lock_in_shared_memory(bug, state, data, out):
    mutex = cuda.shared.array(1, int32)
    if cuda.threadIdx.x == 0:
        mutex[0] = 0
    barrier_unless(bug == 1)
    lock(mutex, 0)
    out[cuda.blockIdx.x * (bug != 2)] += 1
    cuda.threadfence_block()
    cuda.atomic.exch(mutex, 0, 0)


@program(2, 34, [68], "no fence")
def test_and_test_and_set(bug, state, data, out):
    while state[0] != 0 or cuda.atomic.exch(state, 0, 1) != 0:
        pass
    out[0] += 1
    fence_unless(bug)
    state[0] = 0


@program(2, 8, range(50), "no fence")
def work_queue_under_a_lock(bug, state, data, out):
    while True:
        lock(state, 0)
        item = data[0]
        data[0] = item + 1
        fence_unless(bug)
        cuda.atomic.exch(state, 0, 0)
        if item >= 50:
            break
        out[item] = item


@program(4, 40, [4] * 40, "no barrier before the release", "no barrier after the acquisition")
def one_thread_locks_for_its_block(bug, state, data, out):
    t = cuda.threadIdx.x
    if t == 0:
        lock(state, 0)
    barrier_unless(bug == 2)
    out[t] += 1
    barrier_unless(bug == 1)
    if t == 0:
        unlock(state, 0)


@program(2, 64, [4] * 32, "half of the warp is left out before the release")
def one_lane_locks_for_its_warp(bug, state, data, out):
    lane = cuda.laneid
    if lane == 0:
        lock(state, 0)
    cuda.syncwarp()
    out[lane] += 1
    cuda.syncwarp(0xFFFF << (lane & 16) if bug else FULL)
    if lane == 0:
        unlock(state, 0)


# The last block finishes the job


@program(40, 8, [780], "one block has no fence", "one block stores after it has counted itself")
def last_block_sums_and_resets(bug, state, data, out):
    is_last, b, t = cuda.shared.array(1, np.bool_), cuda.blockIdx.x, cuda.threadIdx.x
    if t == 0:
        data[b] = b
        fence_unless(bug == 1 and b == 17)
        is_last[0] = cuda.atomic.add(state, 0, 1) == cuda.gridDim.x - 1
        if bug == 2 and b == 17:
            data[b] = -b
            cuda.threadfence()
    cuda.syncthreads()
    if is_last[0]:
        cuda.atomic.add(out, 0, data[t:40:8].sum())
        if t == 0:
            state[0] = 0


@program(3, 40, [3 * t for t in range(40)], "one thread has no fence")
def every_thread_fences_and_one_signals(bug, state, data, out):
    t, ticket = cuda.threadIdx.x, 0
    data[cuda.grid(1)] = t
    fence_unless(bug and cuda.grid(1) == 7)
    cuda.syncthreads()
    if t == 0:
        ticket = cuda.atomic.add(state, 0, 1)
    if cuda.syncthreads_or(ticket == 2):
        out[t] = data[t::40].sum()


@program(6, 4, [1] * 24, "one of the many readers has no fence")
def last_thread_overwrites_what_all_have_read(bug, state, data, out):
    i = cuda.grid(1)
    out[i] = data[0] + 1
    fence_unless(bug and i == 9)
    if cuda.atomic.add(state, 0, 1) == 23:
        data[0] = 5


@program(12, 2, [66], "the last of a group has no second fence")
def two_levels_of_counters(bug, state, data, out):
    b = cuda.blockIdx.x
    group = b // 4
    if cuda.threadIdx.x == 0:
        data[b] = b
        cuda.threadfence()
        if cuda.atomic.add(state, 1 + group, 1) == 3:
            data[100 + group] = data[4 * group : 4 * group + 4].sum()
            fence_unless(bug)
            if cuda.atomic.add(state, 0, 1) == 2:
                out[0] = data[100:103].sum()


@program(3, 20, [0, 60], "the first to come resets it")
def counter_that_resets_itself(bug, state, data, out):
    cuda.atomic.add(out, 1, 1)
    if cuda.atomic.add(out, 0, 1) == (0 if bug else 59):
        out[0] = 0


# Flags


@program(
    9, 32, np.cumsum(range(9)), "no fence before the prefix's flag", "the prefix overwrites the aggregate"
)
def decoupled_look_back(bug, state, data, out):
    b = cuda.blockIdx.x
    if cuda.threadIdx.x == 0:
        data[b] = b
        cuda.threadfence()
        cuda.atomic.exch(state, b, 1)
        total, j = b, b - 1
        while j >= 0:
            status = cuda.atomic.add(state, j, 0)
            if status == 2 and j % 3 == 0:
                total += out[j]
                break
            if status:
                total += data[j]
                j -= 1
        out[b] = total
        fence_unless(bug == 1)
        cuda.atomic.exch(state, b, 2)
        if bug == 2:
            data[b] = total


@program(5, 32, np.cumsum(range(5)), "no `syncwarp` after the waits")
def look_back_by_a_warp(bug, state, data, out):
    b, lane = cuda.blockIdx.x, cuda.laneid
    if lane == 0:
        data[b] = b
        cuda.threadfence()
        cuda.atomic.exch(state, b, 1)
    if lane < b:
        await_value(state, lane, 1)
    if not bug:
        cuda.syncwarp()
    if lane == 0:
        out[b] = data[: b + 1].sum()


@program(2, 1, [k * k for k in range(20)], "the consumer frees the slot too soon", "no fence")
def ring_buffer(bug, state, data, out):
    for k in range(len(out[:20])):
        if cuda.blockIdx.x == 1:
            await_value(state, 1, k - 3)
            data[k % 4] = k * k
            fence_unless(bug == 2)
            cuda.atomic.add(state, 0, 1)
        else:
            await_value(state, 0, k + 1)
            if bug == 1:
                cuda.threadfence()
                cuda.atomic.add(state, 1, 1)
            out[k] = data[k % 4]
            cuda.threadfence()
            if bug != 1:
                cuda.atomic.add(state, 1, 1)


@program(2, 1, [15], "the data is changed after the flag")
def ping_pong_on_one_plain_flag(bug, state, data, out):
    me = cuda.blockIdx.x
    for _ in range(len(out[:5])):
        while state[0] != me:
            pass
        out[0] += me + 1
        cuda.threadfence()
        state[0] = 1 - me
        if bug:
            out[0] += 1


@program(3, 1, [7, 8], "it waits for the wrong flag")
def two_producers(bug, state, data, out):
    b = cuda.blockIdx.x
    if b < 2:
        data[b] = 7 + b
        cuda.threadfence()
        cuda.atomic.exch(state, 64 * b, 1)
    else:
        for k in range(2):
            await_value(state, 0 if bug else 64 * k, 1)
            out[k] = data[k]


@program(
    3, 64, [b + 31 - t for b in range(3) for t in range(32)], "the flag is raised before all have written"
)
def one_warp_produces_for_another(bug, state, data, out):
    tile, ready, t = cuda.shared.array(32, int32), cuda.shared.array(1, int32), cuda.threadIdx.x
    ready[0] = 0
    cuda.syncthreads()
    if t >= 32:
        tile[t - 32] = cuda.blockIdx.x + t - 32
        if not bug:
            cuda.syncwarp()
        if t == 32:
            cuda.threadfence_block()
            cuda.atomic.exch(ready, 0, 1)
    else:
        await_value(ready, 0, 1)
        out[32 * cuda.blockIdx.x + t] = tile[31 - t]


@program(4, 8, [b + 7 - t for b in range(4) for t in range(8)], "no barrier after the wait")
def shared_memory_outlasts_a_wait_for_a_later_block(bug, state, data, out):
    tile, b, t = cuda.shared.array(8, int32), cuda.blockIdx.x, cuda.threadIdx.x
    tile[t] = b + t
    if t == 7:
        cuda.atomic.add(state, 0, 1)
        await_value(state, 0, 4)
    barrier_unless(bug)
    out[cuda.grid(1)] = tile[7 - t]


# Barriers across the grid


@program(4, 8, np.roll(range(32), -27), "no barrier before the arrival", "it waits for too few")
def barrier_from_a_counter(bug, state, data, out):
    i, source, target = cuda.grid(1), data, out
    data[i] = i
    for step in range(1, len(out[:4])):
        barrier_unless(bug == 1)
        if cuda.threadIdx.x == 0:
            cuda.threadfence()
            cuda.atomic.add(state, 0, 1)
            await_value(state, 0, 4 * step - (bug == 2))
        cuda.syncthreads()
        target[i] = source[(i + 9) % 32]
        source, target = target, source


@program(3, 8, np.roll(range(24), -15), "no barrier between the read and the write")
def cooperative_grid(bug, state, data, out):
    i, grid = cuda.grid(1), cuda.cg.this_grid()
    out[i] = i
    for _ in range(3):
        grid.sync()
        taken = out[(i + 5) % 24]
        if not bug:
            grid.sync()
        out[i] = taken


@program(3, 2, [1] * 6, "another block still reads")
def readers_in_blocks_that_take_turns(bug, state, data, out):
    i = cuda.grid(1)
    for turn in range(len(out[:6])):
        if i == (0, 2, 1, 3, 4, 5)[turn]:
            await_value(state, 0, turn)
            out[i] = data[0] + 1 if i < 2 + bug else 1
            cuda.atomic.add(state, 0, 1)
    cuda.syncthreads()
    if i == 0:
        data[0] = 9


# Atomics that settle a guess


@program(2, 40, [3160], "the guess is stored plainly")
def add_by_compare_and_swap(bug, state, data, out):
    old = out[0]
    while True:
        assumed = old
        old = cuda.atomic.cas(out, 0, assumed, assumed + cuda.grid(1))
        if old == assumed:
            break
    if bug and cuda.grid(1) == 50:
        out[0] = old


@program(2, 40, [76, 77, 78, 79], "the guard reads the next element", "a plain store beats every guard")
def guarded_maximum(bug, state, data, out):
    i = cuda.grid(1)
    data[i] = i % 4
    if bug == 2 and i == 0:
        out[3] = 1000
    if i > out[data[i]]:
        cuda.atomic.max(out, data[i], i)
    if bug == 1 and i > out[(i + 1) % 4]:
        cuda.atomic.max(out, 9, i)


@program(2, 30, [6] * 10, "the count is not atomic")
def hash_table(bug, state, data, out):
    key = cuda.grid(1) % 10 + 1
    slot = key * 7 % 4
    held = state[slot]
    while held != key and not (held == 0 and cuda.atomic.cas(state, slot, 0, key) in (0, key)):
        slot += 1
        held = state[slot]
    if bug:
        out[slot] += 1
    else:
        cuda.atomic.add(out, slot, 1)


@program(2, 40, [14, 13], "no barrier before the count is read", "no barrier after it is cleared")
def compaction(bug, state, data, out):
    count, t = cuda.shared.array(1, int32), cuda.threadIdx.x
    if t == 0:
        count[0] = 0
    barrier_unless(bug == 2)
    if cuda.grid(1) % 3 == 0:
        data[40 * cuda.blockIdx.x + cuda.atomic.add(count, 0, 1)] = t
    barrier_unless(bug == 1)
    if t == 39:
        out[cuda.blockIdx.x] = count[0]


# Warps and tiles


@program(2, 32, [120, 376] * 2, "the halves exchange")
def half_warps_reduce(bug, state, data, out):
    tile, t = cuda.shared.array(32, int32), cuda.threadIdx.x
    tile[t], mask, step = t, 0xFFFF << (t & 16), 8
    while step:
        cuda.syncwarp(mask)
        if t % 16 < step:
            tile[t] += tile[(t + step) ^ (16 if bug and step == 1 else 0)]
        step //= 2
    if t % 16 == 0:
        out[cuda.grid(1) // 16] = tile[t]


@program(1, 32, [496], "the mask shrinks a step too soon")
def masks_that_shrink(bug, state, data, out):
    tile, t = cuda.shared.array(32, int32), cuda.threadIdx.x
    tile[t], width = t, 32
    while width > 1 and t < width:
        if t < width >> bug:
            cuda.syncwarp((1 << (width >> bug)) - 1)
        width //= 2
        if t < width:
            tile[t] += tile[t + width]
    if t == 0:
        out[0] = tile[0]


@program(1, 32, [5], "the pairs meet in the wrong order")
def news_passes_from_pair_to_pair(bug, state, data, out):
    t = cuda.threadIdx.x
    if t == 0:
        data[0] = 5
    for step in range(len(out[:3])):
        first = 2 - step if bug else step
        if first <= t <= first + 1:
            cuda.syncwarp(3 << first)
    if t == 3:
        out[0] = data[0]


@program(1, 32, [t ^ 1 for t in range(32)], "one arm stores after its `syncwarp`")
def syncwarp_in_two_arms(bug, state, data, out):
    t = cuda.threadIdx.x
    if t % 2:
        data[t] = t
        cuda.syncwarp()
        if bug:
            data[t] = -t
        out[t] = data[t - 1]
    else:
        data[t] = t
        cuda.syncwarp()
        out[t] = data[t + 1]


@program(1, 64, [*np.cumsum(range(32))] * 2, "no `syncwarp` between the read and the write")
def scan_in_a_warp(bug, state, data, out):
    tile, t, step = cuda.shared.array(64, int32), cuda.threadIdx.x, 1
    tile[t] = t % 32
    while step < 32:
        cuda.syncwarp()
        before = tile[t - step] if t % 32 >= step else 0
        if not bug:
            cuda.syncwarp()
        tile[t] += before
        step *= 2
    out[t] = tile[t]


@program(1, 32, [6] * 32, "one reader of many is left out of the mask")
def broadcast_through_shared_memory(bug, state, data, out):
    cell, t = cuda.shared.array(1, int32), cuda.threadIdx.x
    for k in range(len(out[:4])):
        if t == 0:
            cell[0] = k
        cuda.syncwarp()
        out[t] += cell[0]
        if not (bug and t == 13):
            cuda.syncwarp(FULL - (bug << 13))


@program(1, 64, [2016], "the last warp counts on running in step")
def last_warp_of_a_reduction(bug, state, data, out):
    tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
    tile[t] = t
    cuda.syncthreads()
    if t < 32:
        for step in (32, 16, 8):
            if t < step:
                tile[t] += tile[t + step]
            if not bug:
                cuda.syncwarp()
        if t == 0:
            out[0] = tile[:8].sum()


@program(2, 16, [4 * (15 - t) + 6 for t in range(16)] * 2, "both trips use one buffer")
def double_buffer(bug, state, data, out):
    tiles, t = cuda.shared.array((2, 16), int32), cuda.threadIdx.x
    for k in range(len(out[:4])):
        tiles[k % 2 * (not bug), t] = t + k
        cuda.syncthreads()
        out[cuda.grid(1)] += tiles[k % 2 * (not bug), 15 - t]


@program(1, 40, [1] * 40, "a thread reads what two others stored")
def pairs_store_one_value(bug, state, data, out):
    table, t = cuda.shared.array(20, int32), cuda.threadIdx.x
    table[t // 2] = 1
    out[t] = table[max(t // 2 - bug, 0)]
