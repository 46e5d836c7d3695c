"""Threads that wait for flags, counters and locks, in ways that end under any fair order."""

from fuzz.tree import fixed, node
from fuzz.warps import Warps
from fuzz.world import WHOLE_WARP

_LOOKS = ["cuda.atomic.add({0}, {1}, 0)"] * 3 + [
    "cuda.atomic.or_({0}, {1}, 0)",
    "cuda.atomic.cas({0}, {1}, -1, -1)",
]
_LOOKS += ["cuda.ldcv({0}, {1})", "cuda.ldcg({0}, {1})", "{0}[{1}]", "{0}[{1}]"]
_RAISES = [
    "cuda.atomic.exch({0}, {1}, 1)",
    "cuda.atomic.exch({0}, {1}, 1)",
    "cuda.atomic.add({0}, {1}, 1)",
    "{0}[{1}] = 1",
]
# Each goes on once `look` has reached `goal`.
_WAITS = [
    *["while {look} < {goal}:\n    {rest}"] * 3,
    "while True:\n    if {look} >= {goal}:\n        break\n    {rest}",
    "for _ in range(2**62):\n    {rest}\n    if {look} >= {goal}:\n        break",
    "{s}_old = {s}_new = 0\nwhile {s}_old < {goal}:\n    {s}_old, {s}_new = {s}_new, {look}\n    {rest}",
    "{s}_nap = 8\nwhile {look} < {goal}:\n    cuda.nanosleep({s}_nap)\n    {s}_nap = min(2 * {s}_nap, 256)",
    "{s}_tries = 0\nwhile {look} < {goal} and {s}_tries < 2**62:\n    {s}_tries += 1\n    {rest}",
    "{s}_hits = 0\nwhile {s}_hits < 2:\n    if {look} >= {goal}:\n        {s}_hits += 1\n    {rest}",
    "{s}_on = True\nwhile {s}_on:\n"
    "    for _ in range(g % 3 + 1):\n        {s}_on = {look} < {goal}\n    {rest}",
    "{s}_box = cuda.local.array(2, int32)\n{s}_box[:] = 0\n"
    "while {s}_box[g % 2] < {goal}:\n    {s}_box[0] = {s}_box[1] = {look}\n    {rest}",
    "{box}[g] = 0\nwhile {box}[g] < {goal}:\n    {box}[g] = {look}\n    {rest}\n{box}[g] = 0",
]
# The same for a whole block, whose threads look at one flag and leave together.
_JOINT_WAITS = [
    "while cuda.syncthreads_or({look} < {goal}):\n    {rest}",
    f"while cuda.any_sync({WHOLE_WARP}, {{look}} < {{goal}}):\n    {{rest}}",
    "{s}_seen = int32(0)\nwhile {s}_seen < {goal}:\n"
    "    if lane == 0:\n        {s}_seen = int32({look})\n    {rest}\n"
    f"    {{s}}_seen = cuda.shfl_sync({WHOLE_WARP}, {{s}}_seen, 0)\ncuda.threadfence()\ncuda.syncwarp()",
    "{s}_box = cuda.shared.array(1, int32)\nwhile True:\n    if t == 0:\n        {s}_box[0] = {look}\n"
    "        cuda.threadfence()\n    cuda.syncthreads()\n    {s}_seen = {s}_box[0]\n    cuda.syncthreads()\n"
    "    if {s}_seen >= {goal}:\n        break",
]
# The one that each waits for, by number. Some number outside the range ends every chain.
_AWAITED = [
    "{i} - 1",
    "{i} + 1",
    "{i} + 1",
    "({i} + 1) // 2 - 1",
    "2 * {i} + 1",
    "{last} if {i} < {last} else -1",
]
# How a lock is taken and given back. It has two words, of which only the last kind needs both.
_LOCKS = [
    ("while cuda.atomic.cas({0}, {1}, 0, 1) != 0:\n    pass", "cuda.atomic.exch({0}, {1}, 0)"),
    ("while cuda.atomic.exch({0}, {1}, 1):\n    cuda.nanosleep(8)", "cuda.atomic.exch({0}, {1}, 0)"),
    (
        "while cuda.ldcv({0}, {1}) or cuda.atomic.cas({0}, {1}, 0, 1):\n    pass",
        "cuda.atomic.sub({0}, {1}, 1)",
    ),
    (
        "ticket = cuda.atomic.add({0}, {1}, 1)\nwhile cuda.atomic.add({0}, {1} + 1, 0) != ticket:\n    pass",
        "cuda.atomic.add({0}, {1} + 1, 1)",
    ),
]
_TRY_AGAIN = """\
{s}_done = False
while not {s}_done:
    if cuda.atomic.cas({locks}, {s}_at, 0, 1) == 0:
        {{}}
        cuda.atomic.exch({locks}, {s}_at, 0)
        {s}_done = True"""
_PADDING = "at = at" + " + 1 - 1" * 40


class Waits(Warps):
    def wait_kinds(self, scope):
        """Return a weight and a maker for each kind of statement that does not need every thread."""
        may_wait = self.world.has_waits and self.exchanges_left > 0
        has_team = may_wait and bool(scope.team)
        return [
            (1.5 * may_wait, lambda: self.lock(scope)),
            (has_team, lambda: self.team_lock(scope)),
            (2.5 * has_team, lambda: self.team_relay(scope)),
        ]

    def wait(self, flags, at, goal="1", is_joint=False):
        """Return a loop that waits for `flags[at]` to reach a goal. It may look, or wait, in a call."""
        world, rng = self.world, self.rng
        self.exchanges_left -= 1
        look, is_called = rng.choice(_LOOKS), rng.random() < 0.2
        if peeks := rng.random() < 0.25:
            lines = [*[_PADDING] * rng.randint(0, 1), f"return {look.format('flags', 'at')}"]
            look = world.helper(["flags", "at"], lines).format("{0}, {1}")
        look = look.format(*("flags", "at") if is_called else (flags, at))
        text = rng.choice(_JOINT_WAITS if is_joint else _WAITS).format(
            s=world.name("s"),
            look=look,
            goal="goal" if is_called else goal,
            rest=rng.choice(["pass", "pass", "cuda.nanosleep(20)", "cuda.threadfence()"]),
            box=world.array("box", "int32", (world.threads,), "C", "zero"),
        )
        if peeks and rng.random() < 0.4:  # a second call, so that a large function is not inlined
            text += f"\n{text}"
        if is_called:
            text = world.helper(["flags", "at", "goal"], text.splitlines()).format(f"{flags}, {at}, {goal}")
        return node(text)

    def fence(self, is_for_block):
        return f"cuda.threadfence{'_block' * (is_for_block and self.rng.random() < 0.5)}()"

    def flags(self, count, is_shared=False):
        """Return the lines that make some flags and an array for what they announce, and both names."""
        world = self.world
        if not is_shared:
            return [], *(
                world.array(*each, (count,), "C", "zero") for each in [("flags", "int32"), ("sent", "int64")]
            )
        flags, sent = world.name("flags"), world.name("sent")
        lines = [f"{flags}, {sent} = cuda.shared.array({count}, int32), cuda.shared.array({count}, int64)"]
        return lines, flags, sent

    def relay(self, scope):
        """Pass values among blocks, warps or threads, to earlier and later ones. All threads must be here."""
        world, rng, s, threads = self.world, self.rng, self.world.name("s"), self.world.block_threads
        # The number of each party, how many there are, who speaks for it, and whether all are in one block.
        number, count, speaks, is_local = self.pick(
            (5, lambda: ("b", world.blocks, f"t == {rng.randrange(threads)}", False)),
            (
                2 * (threads > 32),
                lambda: ("t // 32", -(-threads // 32), f"lane == {(threads - 1) % 32}", True),
            ),
            (2 * (threads <= 70), lambda: ("t", threads, "True", True)),
            (world.threads <= 70, lambda: ("g", world.threads, "True", False)),
        )
        is_shared, all_listen = is_local and rng.random() < 0.5, rng.random() < 0.5
        lines, flags, sent = self.flags(
            count * (world.blocks if is_local and not is_shared else 1), is_shared
        )
        lines += [f"if t < {count}:\n    {flags}[t] = 0\ncuda.syncthreads()"] * is_shared
        base = f"b * {count} + " * (is_local and not is_shared)
        start = node(
            "\n".join([*lines, f"{s}, {s}_i = int64({{}}), int64({number})"]), self.integer(scope, 1)
        )
        mine, fence = f"{base}{s}_i", self.fence(is_local)
        send = node(
            f"if {speaks}:\n    {sent}[{mine}] = {s}\n    {fence}\n    {{}}",
            node(rng.choice(_RAISES).format(flags, mine)),
        )
        is_ring = rng.random() < 0.4
        awaited = rng.choice(_AWAITED).format(i=f"{s}_i", last=count - 1)
        receive = node(
            f"{s}_from = {f'({s}_i + {rng.choice([1, -1, 3])}) % {count}' if is_ring else awaited}\n"
            f"if 0 <= {s}_from < {count}{f' and {speaks}' * (not all_listen)}:\n    {{}}\n    {fence}\n"
            f"    {s} = {s} * 3 + {sent}[{base}{s}_from]",
            self.wait(flags, f"{base}{s}_from", is_joint=all_listen and number == "b" and rng.random() < 0.6),
        )
        meanwhile = node("{}", self.nested(scope) if is_ring and rng.random() < 0.4 else ())
        return fixed(start, *(send, meanwhile, receive) if is_ring else (receive, send), self.noted(scope, s))

    def counted_barrier(self, scope):
        """Make a barrier for the whole grid from a counter. All threads must be here."""
        world, rng, phase = self.world, self.rng, self.world.name("phase")
        (_, counter, _), sent = self.flags(1), world.array("sent", "int64", (2, world.threads), "C")
        by_block = world.threads > 70 or rng.random() < 0.7
        goal = f"({phase} + 1) * {world.blocks if by_block else world.threads}"
        meet = node(
            f"cuda.threadfence()\ncuda.atomic.add({counter}, 0, 1)\n{{}}\ncuda.threadfence()",
            self.wait(counter, "0", goal),
        )
        if by_block:
            meet = node("cuda.syncthreads()\nif t == 0:\n    {}\ncuda.syncthreads()", meet)
        return node(
            f"for {phase} in range({self.size(rng.randint(1, 2))}):\n"
            f"    {sent}[{phase}, g] = {{}}\n    {{}}\n    {{}}",
            self.typed(scope, "int64", 1),
            meet,
            self.noted(scope, f"{sent}[{phase}, (g + {rng.randrange(world.threads)}) % {world.threads}]"),
        )

    def team_relay(self, scope):
        """Pass a value from each lane of a team to the next, upwards or downwards."""
        world, rng, s, team = self.world, self.rng, self.world.name("s"), scope.team
        is_shared = rng.random() < 0.5
        lines, flags, sent = self.flags(world.block_threads if is_shared else world.threads, is_shared)
        mine, fence = "t" if is_shared else f"b * {world.block_threads} + t", self.fence(True)
        others, nearest = rng.choice(
            [
                ("cuda.lanemask_lt()", f"31 - cuda.clz({s}_others)"),
                ("-2 << lane", f"cuda.ffs({s}_others) - 1"),
            ]
        )
        lines += [f"{s}, {flags}[{mine}] = int64({{}}), 0"]
        lines += [f"{s}_others = uint32({self.present(team, False)} & {others})", f"cuda.syncwarp({team})"]
        lines += [f"if {s}_others:", f"    {s}_from = {mine} - lane + {nearest}", "    {}", f"    {fence}"]
        lines += [f"    {s} = {s} * 3 + {sent}[{s}_from]", f"{sent}[{mine}] = {s}", fence]
        lines += [rng.choice(_RAISES).format(flags, mine), f"cuda.syncwarp({team})", "{}"]
        return node(
            "\n".join(lines), self.integer(scope, 1), self.wait(flags, f"{s}_from"), self.noted(scope, s)
        )

    def lock_steps(self, locks, at):
        """Return the statements that take and give back one kind of lock, in place or in calls."""
        self.exchanges_left -= 1
        steps = self.rng.choice(_LOCKS)
        if self.rng.random() < 0.3:
            calls = (
                self.world.helper(["locks", "at"], each.format("locks", "at").splitlines()) for each in steps
            )
            steps = [call.format("{0}, {1}") for call in calls]
        return [node(each.format(locks, at)) for each in steps]

    def lock(self, scope):
        world, rng, s = self.world, self.rng, self.world.name("s")
        is_for_block = rng.random() < 0.25
        count = world.blocks if is_for_block else rng.choice([1, 1, 3])
        (_, locks, totals), fence = self.flags(2 * count), self.fence(is_for_block)
        (take, give), work = (
            self.lock_steps(locks, f"{s}_at"),
            node(f"{fence}\n{totals}[{s}_at] += {s}\n{fence}"),
        )
        whole = (
            node(_TRY_AGAIN.format(s=s, locks=locks), work) if rng.random() < 0.2 else fixed(take, work, give)
        )
        choice = f"{s}, {s}_at = int64({{}}), 2 * {'b' if is_for_block else f'(g % {count})'}"
        return node(
            f"{choice}\nif g % {world.threads // 40 + 1} == 0:\n    {{}}", self.integer(scope, 1), whole
        )

    def team_lock(self, scope):
        """One lane takes the lock for its team, which works under it together."""
        s, team, (_, locks, _) = self.world.name("s"), scope.team, self.flags(2)
        totals, leads = self.world.array("totals", "int64", (32,), "C"), f"if {s}_leads:\n    {{}}"
        take, give = self.lock_steps(locks, "0")
        fence, opening = (
            node("cuda.threadfence()"),
            f"{s}_leads = lane == cuda.ffs(uint32({self.present(team, False)})) - 1",
        )
        return fixed(
            node(f"{s} = int64({{}})\n{opening}", self.integer(scope, 1)),
            node(f"cuda.syncwarp({team})"),  # or a lane that is late might need the lock to get here
            node(leads, fixed(take, fence)),
            node(f"cuda.syncwarp({team})\n{totals}[lane] += {s}\ncuda.syncwarp({team})"),
            node(leads, fixed(fence, give)),
        )
