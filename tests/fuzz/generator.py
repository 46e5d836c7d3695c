"""Random kernels whose results do not depend on the order in which threads run.

A thread writes only its own elements of the outputs. Shared memory is written and read in phases that
barriers keep apart. All atomics on one array commute, and what they return is at most added up.
"""

import itertools
import random
from dataclasses import replace
from functools import partial

from fuzz.expressions import Expressions
from fuzz.tree import node
from fuzz.world import FLOATS, INTEGERS, Array, Bounded, Scope, World

_wrapper = partial(node, is_wrapper=True)
_DEEPEST = 3
_RETRY = """\
seen, amount = int64(-1), int64({})
while (found := cuda.atomic.cas(tickets, 2, seen, seen + amount)) != seen:
    seen = found"""
_LOCK = """\
if g % 5 == 0:
    amount = int64({})
    while cuda.atomic.cas(tickets, 3, 0, 1) != 0:
        pass
    cuda.threadfence()
    tickets[4] += amount
    cuda.threadfence()
    cuda.atomic.exch(tickets, 3, 0)"""
_SHUFFLE = """\
present, amount = cuda.ballot_sync(0xFFFFFFFF, True), int64({{}})
got = cuda.{}(0xFFFFFFFF, {{}}, amount)
if not 0 <= (lane := {}) < 32 or present >> lane & 1:
    {{}}"""
_SOURCES = {
    "shfl_sync": "amount",
    "shfl_up_sync": "cuda.laneid - amount",
    "shfl_down_sync": "cuda.laneid + amount",
    "shfl_xor_sync": "cuda.laneid ^ amount",
}


def generate(seed):
    """Return the tree of a module that defines `LAUNCH`, which `harness.outcome` takes."""
    return _Generator(World(random.Random(seed))).module()


class _Generator(Expressions):
    def __init__(self, world):
        super().__init__(world)
        self.numbers = itertools.count()
        self.budget = 0  # statements still to write
        self.arrays = [*world.inputs, *world.outputs, Array("results", "float64", (world.threads, 8))]
        self.arrays += [
            Array("wholes", "int64", (8, world.threads)),
            world.totals,
            Array("tickets", "int64", (5,)),
        ]
        self.parameters = ", ".join([*(array.name for array in self.arrays), "n"])

    def module(self):
        world, rng = self.world, self.rng
        helpers, definitions = (), []
        for number in range(rng.choice([0, 0, 0, 0, 1, 1, 2])):
            definitions.append(self.helper(f"helper{number}", helpers))
            helpers += (f"helper{number}",)
        lines = ["def make_arguments():", "    arrays = dict("]
        for seed, array in enumerate(self.arrays, rng.randrange(1000)):
            details = (
                f"{array.type}, {array.shape}, {seed}, {array.layout!r}{', True' * (array.name == 'tickets')}"
            )
            if array.name != "twin":
                lines.append(f"        {array.name}=array({details}),")
        given = [
            f"{'cuda.as_vectors' * array.as_vectors}(arrays[{array.name.replace('twin', 'out0')!r}])"
            for array in self.arrays
        ]
        lines += ["    )", f"    return arrays, [{', '.join(given)}, {world.count}]", "", ""]
        lines.append(f"LAUNCH = kernel, {world.grid}, {world.block}, make_arguments\n")
        return node("{}\n{}\n\n\n" + "\n".join(lines), tuple(definitions), self.kernel(helpers))

    def helper(self, name, helpers):
        self.budget = self.rng.randint(2, 6)
        scope = Scope(
            variables=(("p", "int64"), ("q", "float32")),
            helpers=helpers,
            depth=1,
            result=self.rng.choice(self.world.types),
        )
        lines = [
            f"@cuda.jit(device=True)\ndef {name}({self.parameters}, p, q):",
            *self.world.prologue,
            "{}",
            "return {}\n\n",
        ]
        return node("\n    ".join(lines), self.block(scope, 4), self.typed(scope, scope.result, 2))

    def kernel(self, helpers):
        world, rng = self.world, self.rng
        self.budget = rng.choice([2, 3, 3, 4, 4, 6, 6, 10, 16])
        lines = [f"def kernel({self.parameters}):", *world.prologue]
        scope = Scope(helpers=helpers, may_synchronise=world.has_barriers)
        if world.has_barriers:
            lines.append(f"tile = cuda.shared.array({world.block_threads}, {world.tile.type})")
            lines += [
                f"bins = cuda.shared.array({world.block_threads}, int32)",
                "tile[t] = bins[t] = t",
                "cuda.syncthreads()",
            ]
        if rng.random() < 0.3:
            scope = replace(
                scope, local=Array("own", rng.choice(world.types), rng.choice([(3,), (4,), (2, 3), (17,)]))
            )
            lines += [
                f"own = cuda.local.array({scope.local.shape}, {scope.local.type})",
                "for k in range(own.size):",
            ]
            lines.append(f"    own[{'k' if len(scope.local.shape) == 1 else 'k // 3, k % 3'}] = g + k")
        declarations, records = [], []
        for number, type in enumerate([*rng.sample(world.types, rng.randint(1, 3)), "int64"]):
            declarations.append(node(f"v{number} = {{}}", self.typed(scope, type, rng.randint(0, 1))))
            records.append(
                node(
                    f"results[g, {number}] = v{number}"
                    if type in FLOATS
                    else f"wholes[{number}, g] = v{number}"
                )
            )
            scope = replace(scope, variables=(*scope.variables, (f"v{number}", type)))
        for number in range(2 * world.has_vectors):
            length = rng.choice([array.width for array in world.outputs if array.width > 1] or [2, 3, 4])
            base = rng.choice([type for type in world.types if type != "boolean"])
            declarations.append(node(f"w{number} = {{}}", self.vector(scope, base, length, 1)))
            records.append(node(f"results[g, {4 + number}] = w{number}.sum()"))
            scope = replace(scope, vectors=(*scope.vectors, (f"w{number}", base, length)))
        # Threads that miss a barrier in the last statement reach no other, so it may diverge.
        last = self.pick(
            (3, lambda: node("{}", self.block(scope, 20))),
            (
                1,
                lambda: _wrapper(
                    "if {}:\n    {}",
                    self.rng.choice([node("g < n"), self.threshold(scope)]),
                    self.block(scope, 20),
                ),
            ),
            (
                0.5 * world.has_barriers,
                lambda: _wrapper(
                    "for _ in range({} % 3 + 1):\n    {}", self.integer(scope, 1), self.block(scope, 20)
                ),
            ),
        )
        if world.has_meetings:
            declarations.append(self.meeting(scope))
        if world.has_meetings and not world.has_barriers:  # others may wait at one in the last statement
            records.insert(0, self.meeting(scope))
        return node("\n    ".join([*lines, "{}", "{}"]), tuple(declarations), (last, *records))

    def meeting(self, scope):
        """Return a warp operation for a place that every thread reaches, unless it has ended."""
        rng = self.rng
        value = self.typed(scope, rng.choice(["int32", "uint32", "int64", "uint64", *FLOATS[2:]]), 1)
        name, source = rng.choice(list(_SOURCES.items()))
        shuffled = self.assign(scope, "got")
        vote = f"cuda.{rng.choice(['ballot', 'any', 'all', 'eq'])}_sync(0xFFFFFFFF, {{}})"
        return self.pick(
            (
                3,
                lambda: node(
                    _SHUFFLE.format(name, source), self.index(scope, 32, 1, False), value, (shuffled,)
                ),
            ),
            (2, lambda: self.assign(scope, vote, self.condition(scope, 1))),
            (
                1,
                lambda: self.assign(
                    scope, "cuda.match_any_sync(0xFFFFFFFF, {})", self.typed(scope, "int64", 1)
                ),
            ),
        )

    def block(self, scope, most=None):
        statements = [self.statement(scope)]
        while self.budget > 0 and len(statements) < (most or self.rng.randint(1, 3)):
            statements.append(self.statement(scope))
        return tuple(statements)

    def nested(self, scope, **changes):
        return self.block(replace(scope, depth=scope.depth + 1, **changes))

    def statement(self, scope):
        self.budget -= 1
        world = self.world
        may_nest = self.budget > 0 and scope.depth < _DEEPEST
        return self.pick(
            (5, lambda: self.assignment(scope)),
            (4, lambda: self.store(scope)),
            (1.5, lambda: self.adjacent(scope)),
            (1, lambda: self.guarded_load(scope)),
            (5 * bool(scope.vectors), lambda: self.vector_statement(scope)),
            (1 + 3 * scope.may_break + 2 * bool(scope.result), lambda: self.departure(scope)),
            (2 * bool(scope.helpers), lambda: self.call(scope)),
            (3 * world.has_atomics, lambda: self.atomic(scope)),
            (12 * (scope.shared == "write"), lambda: self.shared_write(scope)),
            (5 * may_nest, lambda: self.branch(scope)),
            (4 * may_nest * (len(scope.counters) < 2), lambda: self.loop(scope)),
            (6 * scope.may_synchronise, lambda: self.synchronisation(scope)),
            (
                0.3 * world.has_warps,
                lambda: node(f"cuda.syncwarp({'' if scope.may_synchronise else 'cuda.activemask()'})"),
            ),
        )

    def assign(self, scope, template, *parts):
        name, type = self.rng.choice(scope.variables)
        return node(f"{name} = {type}({template})", *parts)

    def assignment(self, scope):
        name, type = self.rng.choice(scope.variables)
        value = self.typed(scope, type, self.rng.randint(1, 3))
        if type != "boolean" and self.rng.random() < 0.5:
            step = value if self.rng.random() < 0.7 else node(self.literal())
            return node(f"{name} = {type}({name} {self.rng.choice('++-*')} {{}})", step)
        return node(f"{name} = {{}}", value)

    def store(self, scope):
        array = self.rng.choice([*self.world.outputs, *[scope.local] * 2 * bool(scope.local)])
        operator = self.rng.choice(["=", "=", "+="]) if array.type != "boolean" else "="
        return node(f"{{}} {operator} {{}}", self.element(scope, array, 1), self.typed(scope, array.type, 2))

    def adjacent(self, scope):
        """Move neighbouring elements in any order, as back ends like to merge such accesses."""
        rng = self.rng
        target, source = rng.choice(self.world.outputs), rng.choice(self.world.inputs)
        count, length = rng.randint(min(2, target.width), min(target.width, 4)), source.shape[-1]
        row = ", ".join(str(self.index(scope, extent, -1)) for extent in source.shape[:-1])
        start = self.index(scope, max(length - count + 1, 1), -1, may_be_negative=False)
        if length >= count * self.world.threads:
            start = rng.choice([start, f"{count} * g"])
        moves = []
        for place in rng.choice([range(count), rng.sample(range(count), count)]):
            column = f"{start} + {min(place, length - 1)}"
            subscript = f"{row}][{column}" if source.as_vectors else f"{row}, {column}" if row else column
            value = f"{source.name}[{subscript}]"
            if self.world.suits_numba:  # only its explicit casts are made to saturate
                value = f"{target.type}({value})"
            moves.append(node(f"{target.name}[{target.own.format(place)}] = {value}"))
        return _wrapper("{}", tuple(moves))

    def guarded_load(self, scope):
        array, index = self.rng.choice(self.world.inputs), self.bounded(scope).text
        if self.rng.random() < 0.3:
            index = f"{self.rng.choice(INTEGERS)}({index} + {self.literal()})"
        rest = "[0]" * (len(array.shape) - 1)
        least = self.rng.choice(["0", "0", f"-len({array.name})"])
        return node(
            f"if {least} <= {index} < len({array.name}):\n    {{}}",
            (self.assign(scope, f"{array.name}[{index}]{rest}"),),
        )

    def vector_statement(self, scope):
        name, base, length = self.rng.choice(scope.vectors)
        rows = [
            array
            for array in self.world.outputs
            if array.shape[1:] == (length,) and array.own.endswith("{}") and array.type != "boolean"
        ]
        value = partial(self.vector, scope, base, length, 2)

        def store(array):
            row = array.own.removesuffix("{}").rstrip("][, ")
            return node(f"{array.name}[{row}] = {{}}", self.vector(scope, array.type, length, 2))

        return self.pick(
            (3, lambda: node(f"{name} {self.rng.choice(['=', '+='])} {{}}", value())),
            (
                1,
                lambda: node(
                    f"{name}[{{}}] = {{}}", self.index(scope, length, 1, False), self.typed(scope, base, 1)
                ),
            ),
            (
                1,
                lambda: self.assign(
                    scope,
                    self.rng.choice(["{}.sum()", "{}.argmax()", f"{name} @ {{}}", f"{name} == {{}}"]),
                    value(),
                ),
            ),
            (4 * bool(rows), lambda: store(self.rng.choice(rows))),
        )

    def departure(self, scope):
        leave = node("return {}", self.typed(scope, scope.result, 1)) if scope.result else node("return")
        ways = [leave, *[node("break"), node("break"), node("continue")] * 2 * scope.may_break]
        ways += [node("raise IndexError('planted')")] * self.world.has_faults
        way = self.rng.choice(ways)
        is_uniform = scope.may_synchronise and way.template in ("break", "continue")
        condition = self.threshold(scope, uniform=True) if is_uniform else self.condition(scope, 1)
        before = [self.store(scope)] if self.rng.random() < 0.4 else []
        return node("if {}:\n    {}", condition, (*before, way))

    def call(self, scope):
        template = f"{self.rng.choice(scope.helpers)}({self.parameters}, {{}}, {{}})"
        return self.assign(scope, template, self.typed(scope, "int64", 1), self.typed(scope, "float32", 1))

    def atomic(self, scope):
        totals = self.world.totals
        # Which threads are active together after waiting is left open.
        if not (self.world.has_warps or self.world.has_meetings) and self.rng.random() < 0.2:
            return node(self.rng.choice([_RETRY, _LOCK]), self.integer(scope, 1))
        if self.rng.random() < 0.2:  # each ticket is drawn once, whoever draws it
            return node("cuda.atomic.add(tickets, 1, cuda.atomic.add(tickets, 0, 3) ** 2)")
        index, value = (
            self.index(scope, totals.shape[0], 1),
            self.typed(scope, totals.type, self.rng.randint(0, 2)),
        )
        return node(f"cuda.atomic.{self.world.operation}(totals, {{}}, {{}})", index, value)

    def shared_write(self, scope):
        if self.rng.random() < 0.3:
            index = self.index(scope, self.world.block_threads, 1)
            return node("cuda.atomic.add(bins, {}, {})", index, self.typed(scope, "int32", 1))
        return node("tile[t] = {}", self.typed(scope, self.world.tile.type, 2))

    def synchronisation(self, scope):
        if scope.depth == 0 and self.rng.random() < 0.08:
            return node("cuda.cg.this_grid().sync()")
        if self.rng.random() < 0.25:
            name = self.rng.choice(["count", "and", "or"])
            return self.assign(scope, f"cuda.syncthreads_{name}({{}})", self.condition(scope, 1))
        inside = partial(self.nested, scope, may_synchronise=False, may_break=False)
        threads = self.world.block_threads
        reads = (
            self.assign(scope, f"{name}[{{}}]", self.index(scope, threads, 1)) for name in ("tile", "bins")
        )
        return node(
            "{}\ncuda.syncthreads()\n{}\ncuda.syncthreads()",
            inside(shared="write"),
            (*reads, *inside(shared="read")),
        )

    def branch(self, scope):
        is_uniform = self.rng.random() < (0.5 if scope.may_synchronise else 0.15)
        condition = self.threshold(scope, uniform=True) if is_uniform else self.condition(scope, 2)
        # In a loop with barriers, only the whole block may break.
        changes = (
            {"may_synchronise": False, "may_break": False} if scope.may_synchronise and not is_uniform else {}
        )
        arms = [self.nested(scope, **changes) for _ in range(self.rng.randint(1, 2))]
        return _wrapper("if {}:\n    {}" + "\nelse:\n    {}" * (len(arms) - 1), condition, *arms)

    def loop(self, scope):
        rng, name = self.rng, f"i{next(self.numbers)}"
        is_uniform = rng.random() < (0.7 if scope.may_synchronise else 0.4)
        most = rng.randint(2, 5)
        if is_uniform:
            trips = node(rng.choice([str(most), f"{self.bounded(scope, uniform=True).text} % {most + 1}"]))
        else:
            trips = node(f"int64({{}}) % {most + 1}", self.integer(scope, 1))
        threads = self.world.threads
        forms = [
            (f"for {name} in range({{}}):", 0, most - 1),
            (f"for {name} in range(int32({{}})):", 0, most - 1),
            (f"for {name} in range({{}}, -2, -2):", -1, most),
            (f"{name} = 0\nwhile {name} < {{}}:\n    {name} += 1", 1, most),
            (
                f"{name} = -1\nwhile True:\n    {name} += 1\n    if {name} >= {{}}:\n        break",
                0,
                most - 1,
            ),
        ]
        if not is_uniform:
            forms.append(
                (
                    f"for {name} in range(g, n + {{}} * {threads // 2}, {threads}):",
                    0,
                    threads + most * (threads // 2),
                )
            )
            forms.append((f"for {name} in range(g - 1, g + {{}}):", -1, threads + most - 2))
        heading, low, high = rng.choice(forms)
        counters = (*scope.counters, Bounded(name, low, high, is_uniform))
        body = self.nested(
            scope, counters=counters, may_break=True, may_synchronise=scope.may_synchronise and is_uniform
        )
        return _wrapper(heading + "\n    {}", trips, body)
