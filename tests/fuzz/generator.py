"""Random kernels and their device functions, with results that do not depend on the order of threads."""

import random
import re
from dataclasses import dataclass, replace

from fuzz.memory import owned
from fuzz.straight import StraightRuns
from fuzz.structs import Structs
from fuzz.teamwork import Teamwork
from fuzz.tree import node, wrapper
from fuzz.world import WHOLE_WARP, Bounded, Cells, Scope, World, assignments, needed, size_of

# Compiled code is given a `delay`, so that even a small launch lasts until the other cores join in.
_DAWDLING = """\
idle = g
for _ in range(delay):
    idle = (idle ^ 5) * 3
if idle == 0x123456789ABC:
    tickets[5] = 7"""


@dataclass(frozen=True)
class Function:
    """A device function. After the kernel's arguments that it uses come `row, source, k, p, q`."""

    name: str
    results: tuple  # types
    row: Cells  # what it may do with a view that the thread owns
    synchronises: bool
    warp_use: str  # "team" or "rounds" if it has warp operations, and then takes a `team` last
    recurses: bool
    passed: tuple = ()


def generate(seed, style=None):
    """Return the tree of a module that defines `LAUNCH`, which `harness.outcome` takes."""
    return _Generator(World(random.Random(seed), style)).module()


class _Generator(StraightRuns, Teamwork, Structs):
    def __init__(self, world):
        super().__init__(world)
        self.has_tallies = False
        if world.has_structs:
            self.add_structs()
        self.outermost = Scope(inputs=tuple(self.memory.inputs), own=tuple(self.memory.own))

    def kinds(self, scope):
        world, is_rich = self.world, not self.world.suits_numba
        functions = self.callable_in(scope)
        return [
            *super().kinds(scope),
            *((2 * weight, make) for weight, make in (*self.warp_kinds(scope), *self.wait_kinds(scope))),
            (
                2 * bool(functions),
                lambda: self.call(scope, self.rng.choice(functions)),
            ),
            (10 * bool(scope.structs), lambda: self.struct_statement(scope)),
            (0.8 * is_rich * (scope.depth < 2), lambda: self.idiom(scope)),
            (scope.may_synchronise * (self.tile.type != "boolean"), lambda: self.on_a_tile(scope)),
            (1.2 * is_rich * (scope.depth < 2) * (not world.is_large), lambda: self.short_run(scope)),
        ]

    def short_run(self, scope):
        return self.straight_run(scope, self.rng.randint(8, 18))

    def module(self):
        world, rng = self.world, self.rng
        counts = {"calls": [1, 1, 2], "mixed": [0, 0, 0, 0, 0, 1], "cooperation": [0, 0, 0, 1]}
        functions = ()
        for _ in range(rng.choice(counts.get(world.style, [0]))):
            functions += (self.function(functions),)
        kernel, parameters = world.definition("kernel", (), self.kernel(functions))
        definitions, arguments = world.functions, assignments(needed(world.arguments, " ".join(parameters)))
        constants = needed(world.constants, " ".join(map(str, (*definitions, kernel, *arguments))))
        making = "".join(f"    {each}\n" for each in arguments if str(each) != "delay = delay")
        launch = f"kernel, {world.grid}, {world.block}, {world.shared_bytes}, {world.fma}, make_arguments"
        launch += ", deadlocks=True" * world.deadlocks
        return node(
            f"{''.join(world.classes)}{{}}\n{{}}\n{{}}\ndef make_arguments(array, delay):\n{making}"
            f"    return [{', '.join(parameters)}]\n\n\nLAUNCH = Launch({launch})\n",
            assignments(constants),
            tuple(definitions),
            kernel,
        )

    def function(self, earlier):
        world, rng = self.world, self.rng
        is_large, is_rich = world.style == "calls", not world.suits_numba
        self.budget = rng.choice([3, 5, 5, 8]) if is_large and not earlier else rng.randint(1, 3)
        rows = [cells for cells in self.memory.own if cells.row]
        type, width = (
            (model.type, model.width) if rows and (model := rng.choice(rows)) else (world.types[0], 3)
        )
        is_punned = any(cells.is_punned for cells in rows)
        synchronises = world.has_barriers and rng.random() < 0.5
        uses = ["", "team", "team", *["rounds"] * 2 * (not is_large)]
        warp_use = rng.choice(uses) if world.has_warps else ""
        synchronises &= warp_use != "rounds"
        function = Function(
            world.name("helper"),
            tuple(rng.choices(world.types, k=rng.choice([0, 1, 1, 1, 2]))),
            replace(owned("row", type, (width,)), whole="", is_punned=is_punned),
            synchronises,
            warp_use,
            recurses=is_rich and not (synchronises or earlier) and rng.random() < (0.4 if warp_use else 0.12),
        )
        read = rng.choice(world.types)
        scope = replace(
            self.outermost,
            variables=(("p", "int64"), ("q", "float32")),
            counters=(Bounded("k", 0, world.threads - 1),),
            functions=earlier,
            inputs=(
                *self.outermost.inputs,
                *[Cells(f"{read}(source[({{}}) % len(source)])", read, (40,))] * 3,
            ),
            own=(*self.outermost.own, *[function.row] * 2),
            depth=1,
            function=function,
            may_synchronise=synchronises,
            team="team" * (warp_use == "team"),
            rounds=self.rounds_of("team") if warp_use == "rounds" else None,
            may_return=not synchronises and warp_use != "team",
        )
        scope, lines = self.with_own_arrays(scope, 0.35, 0.25 * is_rich)
        first = [self.pick(*self.warp_kinds(scope))] if warp_use and self.exchanges_left > 0 else []
        statements = (*first, *self.block(scope, 12))
        body = node("\n".join([*lines, "{}", "{}"]), statements, self.leave(scope))
        parameters = [
            "row",
            "source",
            "k",
            "p",
            "q",
            *["level"] * function.recurses,
            *["team"] * bool(warp_use),
        ]
        definition, passed = world.definition(function.name, parameters, body, ("tile", "bins"))
        if function.recurses:
            arguments = [*passed, "row[::-1], source, k // 2, p + 1, q, level - 1"]
            heading = rng.choice(["if level > 0 and p % 3:", "for _ in range(min(level, p % 3)):"])
            if warp_use == "team":
                heading = "deeper = cuda.ballot_sync(team, level > 0 and p % 3 > 0)\nif level > 0 and p % 3:"
            arguments += ["deeper" if warp_use == "team" else "team"] * bool(warp_use)
            call = self.receive(scope, function, f"{function.name}({', '.join(arguments)})")
            again = node(heading + "\n    {}", (call,))
            body = replace(body, parts=((again, *body.parts[0]), body.parts[1]))
            definition, _ = world.definition(function.name, parameters, body)
        world.functions.append(node("@cuda.jit(device=True)\n{}", definition))
        return replace(function, passed=passed)

    def with_own_arrays(self, scope, local_share, shared_share):
        """Return a scope with a local array and with the thread's part of a shared one, and their lines."""
        world, rng, lines, own = self.world, self.rng, [], scope.own
        if rng.random() < local_share:
            name, type = world.name("own"), rng.choice(world.types)
            shape = rng.choice([(3,), (4,), (2, 3), (17,)])
            lines += [f"{name} = cuda.local.array({shape}, {type})", f"for at in range({name}.size):"]
            lines.append(f"    {name}[{'at' if len(shape) == 1 else 'at // 3, at % 3'}] = g + at")
            own += (owned(name, type, shape),) * 2
        if rng.random() < shared_share:
            name, type, width = world.name("mine"), rng.choice(world.types), rng.randint(1, 3)
            shape, part = rng.choice(
                [((world.block_threads, width), "t"), ((width, world.block_threads), ":, t")]
            )
            lines += [f"{name} = cuda.shared.array({shape}, {type})[{part}]", f"{name}[:] = g"]
            own += (owned(name, type, (width,)),) * 2
        return replace(scope, own=own), lines

    def callable_in(self, scope):
        allows = {"": True, "team": scope.team, "rounds": scope.rounds}
        return [
            each
            for each in scope.functions
            if allows[each.warp_use] and (scope.may_synchronise or not each.synchronises)
        ]

    def call(self, scope, function):
        """Each argument is the same in all threads at some calls, and varies at others."""
        world, rng, wanted, opening = self.world, self.rng, function.row, ""
        rows = [
            each.row
            for each in scope.own
            if each.row and each.type == wanted.type and each.width >= wanted.width
        ]
        if not rows or rng.random() < 0.15:
            rows = [spare := world.name("spare")]
            opening = f"{spare} = cuda.local.array({(wanted.width,)}, {wanted.type})\n"
            opening += f"{spare}[:] = {wanted.type}(g)\n"
        if not (
            lines := [cells for cells in scope.inputs if cells.array and cells.axes == len(cells.shape) < 3]
        ):
            lines = [self.memory.line()]
        cells = rng.choice(lines)
        source = cells.array + f"[{self.index(scope, cells.shape[0], -1)}]" * (len(cells.shape) == 2)
        source += rng.choice(["", "", "[::-1]", f"[g % {cells.shape[-1]}:]"])
        arguments = [
            *function.passed,
            rng.choice(rows) + rng.choice(["", "", "[::-1]"]),
            source,
            rng.choice(
                ["0", "n - 1", "int64(b)", "g", "g", f"int64({self.index(scope, world.threads, 0, False)})"]
            ),
            *["{}"] * 2,
            *["2"] * function.recurses,
            *[f"int64({scope.rounds.team if scope.rounds else scope.team})"] * bool(function.warp_use),
        ]
        uniform = ["3", "n", self.bounded(scope, uniform=True).text]
        p, q = (
            node(f"{type}({rng.choice(uniform)})") if rng.random() < 0.4 else self.typed(scope, type, 1)
            for type in ("int64", "float32")
        )
        return node(
            f"{opening}{{}}", self.receive(scope, function, f"{function.name}({', '.join(arguments)})", p, q)
        )

    def receive(self, scope, function, call, *parts):
        if len(function.results) < 2:
            return self.assign(scope, call, *parts) if function.results else node(call, *parts)
        pair = self.world.name("pair")
        return node(
            f"{pair} = {call}\n{{}}", *parts, tuple(self.assign(scope, f"{pair}[{k}]") for k in (0, 1))
        )

    def calls(self, scope):
        """Call one function several times: by all threads, by some, and in a loop."""
        rng, function, statements = self.rng, scope.functions[-1], []
        inner = replace(scope, depth=1)
        for _ in range(rng.choice([2, 2, 3])):
            call = (self.call(inner, function),)
            is_uniform = function.synchronises or function.warp_use or rng.random() < 0.2
            condition = self.threshold(scope, uniform=True) if is_uniform else self.condition(scope, 1)
            trips = rng.choice(["2", "n % 3", "b % 3", "n % 2 + 1" if is_uniform else "g % 3"])
            ways = [
                call[0],
                wrapper("if {}:\n    {}", condition, call),
                wrapper(f"for _ in range({trips}):\n    {{}}", call),
            ]
            statements.append(rng.choices(ways, [2, 2, 1])[0])
        return statements

    def shared_arrays(self):
        world, type, threads = self.world, self.tile.type, self.world.block_threads
        lines = [
            f"tile = cuda.shared.array({threads}, {type})",
            f"bins = cuda.shared.array({threads}, int32)",
        ]
        if self.rng.random() < 0.2:  # two parts of the memory that the launch gives
            start = 2 * -(-threads * size_of(type) // 8)
            world.shared_bytes = 4 * (start + threads) + -threads % 2 * 4
            lines = [
                f"tile = cuda.shared.array(0, {type})[:{threads}]",
                f"bins = cuda.shared.array(0, int32)[{start}:{start + threads}]",
            ]
        return [*lines, "tile[t] = bins[t] = t", "cuda.syncthreads()"]

    def with_variables(self, scope):
        """Return a scope with variables, the statements that declare them, and those that record them."""
        world, rng, declarations, records = self.world, self.rng, [], []

        def declare(stem, value, type, *shape):
            declarations.append(node(f"{(name := world.name(stem))} = {{}}", value))
            records.append(node(f"{world.array('last', type, (world.threads, *shape), 'C')}[g] = {name}"))
            return name

        is_plain = world.style != "mixed"
        for type in [*rng.sample(world.types, rng.randint(0, 1) if is_plain else rng.randint(1, 3)), "int64"]:
            name = declare("v", self.typed(scope, type, rng.randint(0, 1) - is_plain), type)
            scope = replace(scope, variables=(*scope.variables, (name, type)))
        for _ in range(rng.randint(1, 2) * world.has_vectors):
            widths = [cells.width for cells in scope.own if cells.whole and cells.width in range(2, 12)]
            base, length = rng.choice(world.numeric), rng.choice(widths or [2, 3, 4, 7])
            name = declare("w", self.vector(scope, base, length, 1), base, length)
            scope = replace(scope, vectors=(*scope.vectors, (name, base, length)))
        if world.has_matrices:
            type, base, sides, source, _ = self.memory.matrices
            scope = replace(scope, matrices=(declare("m", node(f"{type}({source}[g])"), base, *sides),))
        if world.has_structs:
            scope = self.with_fields(scope, declare("s", node(f"Outer({self.structs}[g])"), "Outer"))
        return scope, declarations, records

    def main_part(self, scope):
        world, rng = self.world, self.rng
        self.budget = rng.choice([0, 0, 1, 2])
        match world.style:
            case "straight":
                return (
                    self.long_statement(replace(scope, team=""), rng.choice([40, 80, 80, 120, 160, 300])),
                )
            case "cooperation":
                self.exchanges_left = max(self.exchanges_left, 1)
                kinds = [*self.warp_kinds(scope), *self.wait_kinds(scope)]
                if not scope.functions:
                    return self.pick(*kinds), *self.block(scope, 3)
                if (function := scope.functions[-1]).warp_use == "rounds":
                    return (self.rounds(scope, lambda inner: self.call(inner, function)),)
                return (self.call(scope, function), *self.block(scope, 1))[:: rng.choice([1, -1])]
            case "calls":
                return tuple(self.calls(scope))
            case "idioms":
                has_tile = world.has_barriers and self.tile.type != "boolean"
                if rng.random() < 0.3:
                    return (self.lookup(),)
                first = self.on_a_tile if has_tile and rng.random() < 0.6 else self.idiom
                return (first(scope), *(self.idiom(scope) for _ in range(rng.choice([0, 0, 1]))))
        self.budget = rng.choice([2, 3] if world.is_large else [2, 2, 3, 3, 4, 4, 6, 8, 12])
        return self.block(scope, 20)

    def with_all_threads(self, scope):
        """Return statements for the start of a kernel, where no thread has ended."""
        world, rng, scope = self.world, self.rng, replace(scope, may_return=False)
        self.budget = 1
        shares = [
            (0.6 * world.has_waits, self.relay),
            (0.2 * world.has_waits, self.counted_barrier),
            (0.3 * (world.has_warps and world.style != "cooperation"), self.pairing),
            ({"cooperation": 0.12, "idioms": 0.04}.get(world.style, 0), self.in_step),
            (world.deadlocks, lambda _: self.deadlock()),
        ]
        return [make(scope) for share, make in rng.sample(shares, len(shares)) if rng.random() < share]

    def kernel(self, functions):
        world, rng = self.world, self.rng
        scope = replace(self.outermost, functions=functions, may_synchronise=world.has_barriers)
        scope = replace(scope, team=WHOLE_WARP * world.has_warps, may_return=world.has_exits)
        scope, lines = self.with_own_arrays(scope, 0.3 if world.style in ("mixed", "calls") else 0.05, 0)
        scope, first, records = self.with_variables(scope)
        if not world.suits_numba and rng.random() < {"idioms": 0.3, "mixed": 0.03}.get(world.style, 0):
            first.append(self.opening())
        first += self.with_all_threads(scope)
        # Threads that miss a barrier or a warp operation in the main part reach no other, so it may diverge.
        may_diverge = world.may_bypass or not scope.is_together
        guard = rng.choice([node("g < n"), self.threshold(scope)])
        loop, trips = "for _ in range({} % 3 + 1):\n    {}", self.integer(scope, 1)
        main = self.pick(
            (1 if world.may_bypass else 8, lambda: node("{}", self.main_part(scope))),
            (2 * may_diverge, lambda: wrapper("if {}:\n    {}", guard, self.main_part(scope))),
            (
                world.may_bypass * (world.style in ("mixed", "cooperation")),
                lambda: wrapper(loop, trips, self.main_part(scope)),
            ),
            (world.may_bypass * world.has_warps, lambda: node("{}", self.last_rounds(scope))),
        )
        if (self.has_tallies or world.has_atomics) and rng.random() < 0.3:
            first.append(node(_DAWDLING))
        if re.search(r"\b(tile|bins)\b", " ".join(map(str, (*first, main)))):
            lines = [*self.shared_arrays(), *lines]
        return node("\n".join([*lines, "{}", "{}"]), tuple(first), (main, *records))
