"""Warp operations that are valid by the PTX manual, however the lanes have parted.

A *team* is a mask whose lanes all make the same operations with it in the same order, unless they end. They
may do so in different arms, trips and calls. No result rests on a lane that is outside the team or has ended.
"""

from dataclasses import dataclass, replace

from fuzz.lookups import Lookups
from fuzz.tree import fixed, node
from fuzz.world import WHOLE_WARP, Bounded, Rounds

_SOURCES = {
    "shfl_sync": "{0}",
    "shfl_up_sync": "lane - {0}",
    "shfl_down_sync": "lane + {0}",
    "shfl_xor_sync": "lane ^ {0}",
}
_VOTES = ["ballot_sync", "ballot_sync", "any_sync", "all_sync", "eq_sync"]
_KINDS = [*_SOURCES, *_SOURCES, *_VOTES, "match_any_sync", "match_all_sync", "syncwarp", *["board"] * 4]
# How a value is wrapped for a shuffle, and unwrapped afterwards.
_PARCELS = [("{value}", "{0}")] * 6 + [
    ("({value}, int16(g))", "{0}[0] + {0}[1]"),
    ("cuda.vector_type(float32, 2)(float32({value}), float32(g))", "{0}.sum()"),
]
# Each gives the lanes of a part of the warp, and a number that is the same within that part.
_PARTS = [
    ("0xFFFF << (lane & 16)", "lane // 16"),
    ("0xF << (lane & 28)", "lane // 4"),
    ("0x55555555 << (lane & 1)", "lane % 2"),
    ("(7 if lane < 3 else 0xFFFFFFF8)", "int64(lane < 3)"),
]
_ONE_FOR_ALL = """\
{s} = {peers}
{s}_leader, {s}_first = cuda.ffs({s}) - 1, int64(0)
if lane == {s}_leader:
    {s}_first = cuda.atomic.add({counts}, {s}_key, cuda.popc(uint32({s})))
{s}_ticket = cuda.shfl_sync({s}, {s}_first, {s}_leader) + cuda.popc(uint32({s} & cuda.lanemask_lt()))
cuda.atomic.add({counts}, 3, {s}_ticket**2)"""
# Lanes that wait at two of these can never meet.
_STRANGERS = [
    f"cuda.syncwarp({WHOLE_WARP})",
    "cuda.syncthreads()",
    f"cuda.ballot_sync({WHOLE_WARP}, g > 2)",
    f"cuda.match_any_sync({WHOLE_WARP}, g)",
    *(f"cuda.{name}({WHOLE_WARP}, g, 0)" for name in _SOURCES),
]


@dataclass(frozen=True)
class _Exchange:
    """Operations that lanes pair up, wherever each is. On a "board" they pass values through memory."""

    kind: str
    type: str
    parcel: tuple
    asks_who: bool  # whether it starts with a vote, to learn which lanes have not ended
    board: str
    is_shared: bool


class Warps(Lookups):
    def __init__(self, world):
        super().__init__(world)
        self.round_function = None

    def warp_kinds(self, scope):
        """Return a weight and a maker for each kind of statement."""
        has_room = self.exchanges_left > 0
        has_team = bool(scope.team) and has_room
        may_nest = has_team and scope.depth < 3
        return [
            (3 * has_team, lambda: self.exchange(scope)),
            (5 * has_team, lambda: self.pairing(scope)),
            (0.7 * has_team, lambda: self.crossed_masks(scope)),
            (2 * may_nest, lambda: self.split_team(scope)),
            (1.5 * may_nest, lambda: self.part_of_team(scope)),
            (2 * may_nest, lambda: self.shrinking_team(scope)),
            (2 * may_nest, lambda: self.rounds(scope)),
            (9 * (bool(scope.rounds) and has_room), lambda: self.noted(scope, "{}", self.round(scope, 1))),
            (0.4 * (self.world.has_warps and has_room), lambda: self.whoever_is_active(scope)),
        ]

    def noted(self, scope, template, *parts):
        """Return a statement that lets a result show in the kernel's output."""
        names = [name for name, type in scope.variables if type == "int64"]
        if scope.function or self.rng.random() < 0.7:
            names = [f"{self.world.array('trace', 'int64', (self.world.threads,), 'C', 'zero')}[g]"]
        return node(f"{names[-1]} = {names[-1]} * 31 + int64({template})", *parts)

    def present(self, team, asks_who=True):
        """Return the lanes of a team that have not ended."""
        return f"cuda.ballot_sync({team}, True)" if asks_who or self.world.has_exits else f"{team} & lanes"

    def aside(self, scope):
        """Return a statement or none, for a place where a lane is on its own, and must carry on or end."""
        scope = self.out_of_step(scope, depth=scope.depth + 2)
        makers = [self.assignment, self.store, lambda scope, _: self.statement(scope)]
        return tuple([self.rng.choice(makers)(scope, 0)] if self.rng.random() < 0.35 else [])

    def within(self, scope, team, **changes):
        """Return the scope of a part of the team, which must come back to the rest unless it ends."""
        may_return = scope.may_return and not scope.function
        return replace(
            scope, team=team, may_synchronise=False, may_break=False, may_return=may_return, **changes
        )

    def out_of_step(self, scope, **changes):
        """A lane that ends here may have gone round an operation at which the others still wait."""
        scope = self.within(scope, "", **changes)
        return replace(scope, may_return=scope.may_return and self.world.may_bypass)

    # Exchanges

    def new_exchange(self, may_share=True):
        world, rng = self.world, self.rng
        kind, is_shared, board = rng.choice(_KINDS), may_share and rng.random() < 0.7, ""
        type = rng.choice(["int8", "int32", "int64", "uint64"] if "match" in kind else world.types)
        if kind == "board":
            shape = world.blocks, world.block_threads
            board = world.name("board") if is_shared else world.array("board", type, shape, "C")
        asks_who = rng.random() < 0.2
        return _Exchange(kind, type, rng.choice(_PARCELS), asks_who, board, is_shared and kind == "board")

    def boards(self, exchanges):
        size = self.world.block_threads
        return [
            node(f"{each.board} = cuda.shared.array({size}, {each.type})")
            for each in exchanges
            if each.is_shared
        ]

    def exchange_text(self, exchange, team, value, amount, present=None):
        """Return the lines of an exchange, and an expression for its result. Both operands are names."""
        kind, s = exchange.kind, self.world.name("w")
        if kind == "syncwarp":
            return [f"cuda.syncwarp({team})"], value
        if kind in _VOTES:
            return [f"{s} = cuda.{kind}({team}, {value} > {amount})"], s
        if kind == "match_any_sync":
            return [f"{s} = cuda.{kind}({team}, {value} & {exchange.type}(5))"], s
        if kind == "match_all_sync":
            return [f"{s} = cuda.{kind}({team}, {value} > {amount})"], f"{s}[0] + {s}[1]"
        lines = [f"{s}_here = {present or self.present(team, exchange.asks_who)}"]
        source = _SOURCES.get(kind, "(lane + {0}) % 32").format(amount)
        lines += [
            f"{s}_from = {source}",
            f"{s}_valid = not 0 <= {s}_from < 32 or {s}_here >> {s}_from & 1 == 1",
        ]
        if kind == "board":
            cell = f"{exchange.board}[{'' if exchange.is_shared else 'b, '}{{}}]"
            lines += [f"{cell.format('t')} = {s} = {value}", f"cuda.syncwarp({team})", f"if {s}_valid:"]
            return [*lines, f"    {s} = {cell.format(f't - lane + {s}_from')}", f"cuda.syncwarp({team})"], s
        wrapped, unwrapped = exchange.parcel[0].format(value=value), exchange.parcel[1].format(s)
        if self.rng.random() < 0.5:  # what comes from a missing lane is dropped
            lines.append(f"{s} = cuda.{kind}({team}, {wrapped}, {amount})")
            return lines, f"(int64({unwrapped}) if {s}_valid else -7)"
        itself = "lane" if kind == "shfl_sync" else "0"
        lines.append(f"{s} = cuda.{kind}({team}, {wrapped}, {amount} if {s}_valid else {itself})")
        return lines, unwrapped

    def site(self, scope, exchange, team, is_called=False):
        """Return one place for an exchange: here, in a call, or deep in a recursion."""
        world, rng, s = self.world, self.rng, self.world.name("w")
        self.exchanges_left -= 1
        alone = self.within(scope, "")
        operands = self.typed(alone, exchange.type, 0), self.index(alone, rng.choice([2, 4, 32]), 0, False)
        if is_called:
            lines, result = self.exchange_text(exchange, "team", "value", "amount")
            shared, lines = [exchange.board] * exchange.is_shared, [*lines, f"return int64({result})"]
            if rng.random() < 0.3:
                again = ", ".join(["team, value, amount, depth - 1", *shared])
                lines = ["if depth > 0:", f"    return ITSELF({again}) + 1", *lines]
            call = world.helper(["team", "value", "amount", "depth", *shared], lines)
            lines, result = [], call.format(", ".join([team, s, f"{s}_by", "g % 3", *shared]))
        else:
            lines, result = self.exchange_text(exchange, team, s, f"{s}_by")
        opening = node("\n".join([f"{s}, {s}_by = {{}}, int64({{}})", *lines]), *operands)
        return fixed(opening, self.noted(scope, result))

    def exchange(self, scope):
        exchange = self.new_exchange()
        return fixed(
            *self.boards([exchange]), self.site(scope, exchange, scope.team, self.rng.random() < 0.15)
        )

    def pairing(self, scope):
        """Let the lanes of a team go different ways, on each of which they make the same exchanges."""
        world, rng, team = self.world, self.rng, scope.team
        exchanges = [self.new_exchange() for _ in range(1 + (self.exchanges_left > 3 and rng.random() < 0.5))]
        key, trip, ways = world.name("way"), world.name("trip"), rng.choice([2, 2, 2, 2, 3])

        def arm():
            steps = [self.site(scope, each, team, rng.random() < 0.25) for each in exchanges]
            return node("\n".join(["{}"] * (len(steps) + 2)), self.aside(scope), *steps, self.aside(scope))

        def arms(*headings):
            return node("\n".join(f"{each}:\n    {{}}" for each in headings), *(arm() for _ in headings))

        def on_own_trip():
            ending = rng.choice(["", "", "\n        break", "\n        continue"])
            loop = f"for {trip} in range({self.size(ways)}):\n"
            loop += f"    if {trip} == {key}:\n        {{}}{ending}\n    {{}}"
            return node(loop, arm(), self.aside(scope))

        tests = [f"{key} == {way}" for way in range(ways)]
        layout = self.pick(
            (4, lambda: arms(f"if {tests[0]}", *(f"elif {each}" for each in tests[1:-1]), "else")),
            (2, lambda: arms(*(f"if {each}" for each in tests))),
            (2, on_own_trip),
            (2, lambda: arms(f"for _ in range({key})", f"for _ in range({self.size(ways - 1)} - {key})")),
            (1, lambda: fixed(arms(f"if {tests[0]}"), arm(), arms(f"if not {tests[0]}"))),
            (
                2 * self.within(scope, "").may_return,
                lambda: node(f"if {tests[0]}:\n    {{}}\n    return\n{{}}", arm(), arm()),
            ),
        )
        return fixed(
            *self.boards(exchanges), node(f"{key} = int64({{}}) % {ways}", self.varying(scope)), layout
        )

    def varying(self, scope):
        """Return an integer on which the lanes of a warp are likely to differ."""
        usual = ["lane", "t", "g // 2", "lane // 16", "g // 5", "(lane > 2)", "(g < n)", "(t * t // 3)"]
        return node(self.rng.choice(usual)) if self.rng.random() < 0.7 else self.integer(scope, 1)

    def crossed_masks(self, scope):
        """At one call, some lanes meet their part of the team while the others wait for all of it."""
        (part, number), exchange, s = self.rng.choice(_PARTS), self.new_exchange(), self.world.name("team")
        choice = f"{s} = {scope.team} & ({part}) if {s}_trip == {number} % 2 else {scope.team}"
        loop = f"for {s}_trip in range({self.size(2)}):\n    {choice}\n    {{}}"
        return fixed(*self.boards([exchange]), node(loop, self.site(scope, exchange, s)))

    # Smaller teams

    def team_block(self, scope, team, **changes):
        inner = self.within(scope, team, depth=scope.depth + 1, **changes)
        statements = [self.pick(*self.warp_kinds(inner)) if self.exchanges_left > 0 else self.store(inner)]
        statements += self.block(inner, 2) if self.budget > 0 else ()
        return tuple(self.rng.sample(statements, len(statements)))

    def split_team(self, scope):
        rng, team, s = self.rng, scope.team, self.world.name("team")
        if rng.random() < 0.3:
            edge = rng.choice([1, 4, 16, 16, 31])
            test, inside = node(f"lane < {edge}"), f"{team} & {2**edge - 1}"
        else:
            test, inside = node("{} % 2 == 0", self.varying(scope)), f"cuda.ballot_sync({team}, {s}_in)"
        text, blocks = f"{s}_in = {{}}\n{s} = {inside}\nif {s}_in:\n    {{}}", [self.team_block(scope, s)]
        if rng.random() < 0.5:
            text += f"\nelse:\n    {s}_rest = {team} & ~{s}\n    {{}}"
            blocks.append(self.team_block(scope, f"{s}_rest"))
        return node(text, test, *blocks)

    def part_of_team(self, scope):
        s = self.world.name("team")
        mask = node(f"{scope.team} & ({self.rng.choice(_PARTS)[0]})")
        if self.rng.random() < 0.4:
            mask = node(f"cuda.match_any_sync({scope.team}, int64({{}}) % 3)", self.varying(scope))
        return node(f"{s} = {{}}\n{{}}", mask, self.team_block(scope, s))

    def shrinking_team(self, scope):
        """Return a loop whose lanes take different numbers of trips."""
        team, s, i = scope.team, self.world.name("team"), self.world.name("i")
        start = f"{s}, {s}_trips, {i} = int64({team}), int64({{}}) % 4, -1\n"
        headings = [
            f"{start}while True:\n    {i} += 1\n    {s} = cuda.ballot_sync({s}, {i} < {s}_trips)\n"
            f"    if {i} >= {s}_trips:\n        break",
            f"{start}while {s} := cuda.ballot_sync({team}, ({i} := {i} + 1) < {s}_trips):\n"
            f"    if {i} >= {s}_trips:\n        continue",
            f"for {i} in range(lane % 4):\n    {s} = {team} & 0x11111111 * (0xE << {i} & 0xF)",
        ]
        heading = self.rng.choice(headings)
        body = self.team_block(scope, s, counters=(*scope.counters, Bounded(i, 0, 2)))
        return node(f"{heading}\n    {{}}", *[self.varying(scope)] * heading.count("{}"), body)

    # Rounds: if a team only ever makes one sequence of operations, a lane may make it anywhere

    def rounds_of(self, team):
        """Return the kernel's own sequence. It starts with a vote on who has work left."""
        if not self.round_function:
            lines, results = ["busy = cuda.ballot_sync(team, is_busy)"], ["int64(busy)"]
            if self.rng.random() < 0.85:
                exchange = self.new_exchange(may_share=False)
                more, result = self.exchange_text(exchange, "team", "given", "amount", "busy")
                lines += [f"given = {exchange.type}(value)", *more]
                results.append(f"int64({result})")
            lines.append(f"return {' + '.join(results)}, busy")
            self.round_function = self.world.helper(["team", "value", "amount", "is_busy"], lines)
        return Rounds(team, self.round_function.format(f"{team}, int64({{}}), int64({{}}), True") + "[0]")

    def rounds(self, scope, *makers):
        """Lanes that have finished go on taking part, until all have."""
        block = self.free_block(scope, self.rounds_of(scope.team), *makers)
        return node(
            f"{{}}\nwhile {self.round_function.format(f'{scope.team}, 0, 0, False')}[1]:\n    pass", block
        )

    def last_rounds(self, scope):
        """Lanes that have finished end, so one operation on its own is enough."""
        calls = [f"cuda.{name}({scope.team}, {{}} > {{}})" for name in ("ballot_sync", "all_sync")]
        calls.append(f"cuda.match_any_sync({scope.team}, int64({{}} + {{}}) & 3)")
        scope = replace(scope, functions=[each for each in scope.functions if each.warp_use != "rounds"])
        return self.free_block(scope, Rounds(scope.team, f"int64({self.rng.choice(calls)})"))

    def free_block(self, scope, rounds, *makers):
        self.budget, self.exchanges_left = max(self.budget, 0) + 2, max(self.exchanges_left, 2)
        inner = self.out_of_step(scope, rounds=rounds)
        first = self.pick((1, lambda: self.branch(inner)), (1, lambda: self.loop(inner)))
        return (first, *(make(inner) for make in makers), self.noted(inner, "{}", self.round(inner, 1)))

    # The rest

    def whoever_is_active(self, scope):
        """Draw tickets with one atomic for all the lanes that happen to be together."""
        rng, s = self.rng, self.world.name("w")
        self.exchanges_left -= 1
        if rng.random() < 0.3:
            return node("cuda.syncwarp(cuda.activemask())")
        key, peers = rng.choice(
            [("0", "cuda.activemask()"), ("g % 3", f"cuda.match_any_sync(cuda.activemask(), {s}_key)")]
        )
        counts = self.world.array("tally", "int64", (4,), "C", "zero")
        return node(f"{s}_key = {key}\n" + _ONE_FOR_ALL.format(s=s, peers=peers, counts=counts))

    def deadlock(self):
        """Return code in which lanes can never meet. It needs at least three in a warp."""
        first, second = self.rng.sample(_STRANGERS, 2)
        if WHOLE_WARP in first and self.rng.random() < 0.4:
            second = first.replace(WHOLE_WARP, "0xFFFFFFFE")
            if self.rng.random() < 0.5:
                return node(first.replace(WHOLE_WARP, f"{WHOLE_WARP} if lane < 2 else 0xFFFFFFFE"))
        otherwise = self.rng.choice(["else", "if lane >= 2"])
        return node(f"if lane < 2:\n    {first}\n{otherwise}:\n    {second}")

    def in_step(self, scope):
        """Return textbook code in which a warp works on shared memory. It syncs unless `IN_STEP` is set."""
        world, rng, s, type = self.world, self.rng, self.world.name("s"), self.usual_type()
        warps, reach = -(-world.block_threads // 32), rng.choice([1, 2, 4, 16])
        # Each warp has 32 cells between two margins, which stay as they are.
        lines = [f"{s} = cuda.shared.array({warps} * 96, {type})", f"{s}_at = t // 32 * 96 + 32 + lane"]
        lines += [
            f"for at in range(t, {warps} * 96, {world.block_threads}):",
            f"    {s}[at] = {type}(at % 7)",
        ]
        lines += ["cuda.syncthreads()", f"{s}[{s}_at] = {{}}", "cuda.syncthreads()"]

        def step(distance):
            test = rng.choice(["True", "True", f"lane < {distance}", f"lane >= {distance}", "lane % 3 > 0"])
            other = f"{s}[{s}_at {rng.choice('++-^' if distance == reach else '+-')} {distance}]"
            update = f"{s}[{s}_at] = {type}({rng.choice([f'{s}[{s}_at]', 'lane'])} - {{0}})"
            apart = f"{s}_other = {other}\ncuda.syncwarp()\n"
            apart += f"if {test}:\n    {update.format(f'{s}_other')}\ncuda.syncwarp()"
            together = f"if {test}:\n    {update.format(other)}"
            return node("if IN_STEP:\n    {}\nelse:\n    {}", node(together), node(apart))

        steps = tuple(step(rng.choice([reach, reach, 1, 2, 8])) for _ in range(rng.randint(1, 4)))
        halving = f"{s}_by = {self.size(reach)}\nwhile {s}_by > 0:\n    {{}}\n    {s}_by //= 2"
        body = node(halving, step(f"{s}_by")) if rng.random() < 0.4 else node("{}", steps)
        start = node("\n".join(lines), self.typed(scope, type, 1))
        return fixed(start, body, self.noted(scope, f"{s}[{s}_at + {rng.choice([0, 0, 1, -1])}]"))
