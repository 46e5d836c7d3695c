"""Random statements, with results that do not depend on the order in which threads run.

A thread writes only its own cells. Shared memory is written and read in phases that barriers keep apart. All
atomics on one array commute, and what they return is at most added up.
"""

from dataclasses import replace
from functools import partial

from fuzz.expressions import Expressions
from fuzz.memory import Memory, owned
from fuzz.tree import node, wrapper
from fuzz.world import INTEGERS, Bounded, size_of

_DEEPEST = 3
_ALGEBRA = ["vec.inverse({})", "vec.polar({})[0]", "np.linalg.qr({}).R", "np.linalg.eigh({}).eigenvectors"]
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


class Statements(Expressions):
    def __init__(self, world):
        super().__init__(world)
        rng = self.rng
        self.memory = Memory(world)
        self.budget = 0  # statements still to write
        type, length = rng.choice(["int32", "uint32", "int64", "uint64"]), rng.choice([1, 5, 40])
        self.totals = world.array("totals", type, (length,), "C"), type, length
        self.operation = rng.choice(["add", "add", "sub", "min", "max", "and_", "or_", "xor"])
        world.arguments["tickets"] = "array('tickets', int64, (6,), 0, 'C', 'zero')"

    def block(self, scope, most=None):
        statements = [self.statement(scope)]
        while self.budget > 0 and len(statements) < (most or self.rng.randint(1, 3)):
            statements.append(self.statement(scope))
        return tuple(statements)

    def nested(self, scope, **changes):
        return self.block(replace(scope, depth=scope.depth + 1, **changes))

    def statement(self, scope):
        self.budget -= 1
        return self.pick(*self.kinds(scope))

    def kinds(self, scope):
        """Return a weight and a maker for each kind of statement."""
        world, is_rich = self.world, not self.world.suits_numba
        may_nest = self.budget > 0 and scope.depth < _DEEPEST
        rows = [cells for cells in scope.own if cells.row and cells.type != "boolean"]
        may_choose = bool(rows) and may_nest and not (scope.function and scope.function.recurses)
        return [
            (5, lambda: self.assignment(scope)),
            (4 + 3 * world.has_views, lambda: self.store(scope)),
            (1.5, lambda: self.adjacent(scope)),
            (3 * world.has_views, lambda: self.shuffled_cells(scope)),
            (1, lambda: self.guarded_load(scope)),
            (1.5 * bool(rows) * is_rich, lambda: self.row_statement(scope, self.rng.choice(rows))),
            (2 * may_choose * is_rich, lambda: self.chosen_row(scope, rows)),
            (5 * bool(scope.vectors), lambda: self.vector_statement(scope)),
            (10 * bool(scope.matrices), lambda: self.matrix_statement(scope)),
            (2 * world.has_records, lambda: self.record_statement(scope)),
            (1 + 3 * scope.may_break + 2 * bool(scope.function), lambda: self.departure(scope)),
            (3 * world.has_atomics, lambda: self.atomic(scope)),
            (0.2, lambda: node("if {}:\n    tickets[5] = 7", self.condition(scope, 1))),  # one same value
            (0.15 * is_rich, lambda: node("if g % 16 == 3:\n    print(g, {})", self.integer(scope, 1))),
            (12 * (scope.shared == "write"), lambda: self.shared_write(scope)),
            (5 * may_nest, lambda: self.branch(scope)),
            (0.8 * may_nest * (scope.depth < 2), lambda: self.chain(scope)),
            (4 * may_nest * (len(scope.counters) < 2), lambda: self.loop(scope)),
            (0.5 * is_rich, lambda: self.cached_access(scope)),
            (6 * scope.may_synchronise, lambda: self.synchronisation(scope)),
        ]

    def assign(self, scope, template, *parts):
        name, type = self.rng.choice(scope.variables)
        return node(f"{name} = {type}({template})", *parts)

    def assignment(self, scope, depth=None):
        name, type = self.rng.choice(scope.variables)
        value = self.typed(scope, type, self.rng.randint(1, 3) if depth is None else depth)
        if type != "boolean" and self.rng.random() < 0.5:
            step = value if self.rng.random() < 0.7 else node(self.literal())
            return node(f"{name} = {type}({name} {self.rng.choice('++-*')} {{}})", step)
        return node(f"{name} = {{}}", value)

    def store(self, scope, depth=2):
        cells = self.rng.choice(scope.own)
        place, value = self.element(scope, cells, min(depth, 1)), cells.storable("{}")
        operator = self.rng.choice(["=", "=", "+="]) if cells.type != "boolean" and value == "{}" else "="
        return node(f"{{}} {operator} {value}", place, self.typed(scope, cells.type, depth))

    def copy(self, target, place, value):
        if self.world.suits_numba:  # only its explicit casts are made to saturate
            value = f"{target.type}({value})"
        return node(f"{target.at(place)} = {target.storable(value)}")

    def adjacent(self, scope):
        """Move neighbouring elements in any order, as back ends like to merge such accesses."""
        rng = self.rng
        target, source = rng.choice(scope.own), rng.choice([each for each in scope.inputs if each.shape])
        count, length = rng.randint(min(2, target.width), min(target.width, 4)), source.shape[-1]
        row = [self.index(scope, n, -1, axis < source.axes) for axis, n in enumerate(source.shape[:-1])]
        start = self.index(scope, max(length - count + 1, 1), -1, may_be_negative=False)
        if length >= count * self.world.threads:
            start = rng.choice([start, f"{count} * g"])
        moves = (
            self.copy(target, place, source.text.format(*row, f"{start} + {min(place, length - 1)}"))
            for place in rng.choice([range(count), rng.sample(range(count), count)])
        )
        return wrapper("{}", tuple(moves))

    def shuffled_cells(self, scope):
        """Store and load through several views, with nothing in between."""
        rng, steps = self.rng, []
        for _ in range(rng.randint(2, 4)):
            target, source = rng.choice(scope.own), rng.choice(scope.own)
            value = f"{source.at(rng.randrange(source.width))} + {rng.choice(['1', 'g'])}"
            steps.append(self.copy(target, rng.randrange(target.width), value))
        return wrapper("{}", tuple(steps))

    def guarded_load(self, scope):
        cells, index = (
            self.rng.choice([each for each in scope.inputs if each.array]),
            self.bounded(scope).text,
        )
        if self.rng.random() < 0.3:
            index = f"{self.rng.choice(INTEGERS)}({index} + {self.literal()})"
        least = self.rng.choice(["0", "0", f"-len({cells.array})"])
        return node(
            f"if {least} <= {index} < len({cells.array}):\n    {{}}",
            (self.assign(scope, cells.text.format(index, 0, 0)),),
        )

    def cached_access(self, scope):
        """Load or store with a cache operator, between plain accesses to the same cell."""
        name = self.world.array("out", "int32", (self.world.threads,), "C")
        hinted = self.pick(
            (1, lambda: self.assign(scope, f"cuda.{self.rng.choice(['ldcg', 'ldcv', 'ldca'])}({name}, g)")),
            (1, lambda: node(f"cuda.stcg({name}, g, {{}})", self.typed(scope, "int32", 1))),
        )
        return wrapper("{}", (node(f"{name}[g] += 1"), hinted, node(f"{name}[g] *= 3")))

    def row_statement(self, scope, cells):
        rng, row, value = self.rng, cells.row, partial(self.typed, scope, cells.type, 1)
        name, type = rng.choice(scope.variables)
        shift = rng.choice([f"{row}[1:] = {row}[:-1]", f"{row}[:-1] = {row}[1:]"])
        may_copy = cells.storable("") == ""
        return self.pick(
            (1, lambda: node(f"{row}[{rng.choice([':', '1:', '::2'])}] = {cells.storable('{}')}", value())),
            (may_copy, lambda: node(f"{row}[:] += {{}}", value())),
            (may_copy, lambda: node(shift)),
            (1, lambda: self.assign(scope, f"{row}[{{}}:].sum()", self.index(scope, cells.width, 1))),
            (1, lambda: node(f"for item in {row}:\n    {name} = {type}(item - int8({name}))")),
        )

    def chosen_row(self, scope, rows):
        """Work on one of two rows, so that threads differ in the memory behind a name."""
        first, name = self.rng.choice(rows), self.world.name("chosen")
        second = self.rng.choice([cells for cells in rows if cells.type == first.type])
        other = second.row + "[::-1]" * (first is second)
        cells = owned(name, first.type, (min(first.width, second.width),))
        cells = replace(cells, whole="", is_punned=first.is_punned or second.is_punned)
        inner = replace(scope, own=(*scope.own, *[cells] * 4))
        return node(
            f"{name} = {first.row} if {{}} else {other}\n{{}}",
            self.condition(scope, 1),
            (self.shuffled_cells(inner), *self.nested(inner)),
        )

    def vector_statement(self, scope):
        rng = self.rng
        name, base, length = rng.choice(scope.vectors)
        rows = [
            cells
            for cells in scope.own
            if cells.whole and cells.width == length and cells.type != "boolean" and cells.storable("") == ""
        ]
        value = partial(self.vector, scope, base, length, 2)
        component = partial(self.index, scope, length, 1, False)
        scalars = ["{}.sum()", "{}.argmax()", f"{name} @ {{}}", f"{name} == {{}}"]

        def store(cells):
            place = cells.whole + "[:]" * cells.whole.isidentifier()
            return node(f"{place} = {{}}", self.vector(scope, cells.type, length, 2))

        return self.pick(
            (3, lambda: node(f"{name} {rng.choice(['=', '+='])} {{}}", value())),
            (1, lambda: node(f"{name}[{{}}] = {{}}", component(), self.typed(scope, base, 1))),
            (1, lambda: self.assign(scope, rng.choice(scalars), value())),
            (4 * bool(rows), lambda: store(rng.choice(rows))),
        )

    def matrix_statement(self, scope):
        rng, (type, base, (rows, columns), source, target) = self.rng, self.memory.matrices
        m, scalar = rng.choice(scope.matrices), partial(self.typed, scope, base, 1)
        row, column = (partial(self.index, scope, side, 1, False) for side in (rows, columns))

        def other():
            loaded = node(f"{type}({source}[{{}}])", self.index(scope, self.world.threads, 0))
            return rng.choice([loaded, loaded, node(f"{type}({target})")])

        return self.pick(
            (2, lambda: node(f"{m} = {m} {rng.choice('+-*')} {{}}", rng.choice([other, scalar])())),
            (1, lambda: node(f"{m} = {m} @ {{}}.T @ {{}}", other(), other())),
            (1, lambda: node(f"{m}[{{}}, {{}}] = {{}}", row(), column(), scalar())),
            (1, lambda: node(f"{m}[{{}}] = {{}}[:, 0] @ {m}", row(), other())),
            (1, lambda: node(f"{m} = {m} + np.outer({m} @ {{}}[0], {m}[{{}}])", other(), row())),
            (1, lambda: self.assign(scope, f"{m}[{{}}, {{}}]", row(), column())),
            (3, lambda: node(f"{target} = {m} - {{}}", rng.choice([other, scalar])())),
            (1, lambda: node(f"{m}[:2, -2:] = {{}}[-2:, :2].T", other())),
            (2 * (rows == columns), lambda: node(f"{m} = {{}} @ {m}", other())),
            (rows == columns, lambda: self.assign(scope, f"vec.det({m})")),
            (2 * (rows == columns < 4), lambda: node(f"{m} = {type}({rng.choice(_ALGEBRA)})", other())),
        )

    def record_statement(self, scope):
        (source, target, dtype), spare = self.memory.records, self.world.name("spare")
        index = self.index(scope, self.world.threads, 1)
        if self.rng.random() < 0.6:
            return node(f"{target} = {source}[{{}}]", index)
        lines = [f"{spare} = cuda.local.array(2, {dtype})", f"{spare}[0] = {target}"]
        lines += [f"{spare}[1] = {source}[{{}}]", "{}", f"{target} = {spare}[{{}}]"]
        return node("\n".join(lines), index, (self.store(scope),), self.index(scope, 2, 1))

    def departure(self, scope):
        ways = [*[node("break"), node("break"), node("continue")] * 2 * scope.may_break]
        ways += [node("raise IndexError('planted')")] * self.world.has_faults
        # A function with barriers is left by the whole block or not at all, as its caller may have more.
        if scope.may_return or (scope.function and scope.may_synchronise):
            ways.append(self.leave(scope))
        if not ways:
            return self.store(scope)
        way = self.rng.choice(ways)
        is_uniform = scope.is_together and (not scope.may_return or way.template in ("break", "continue"))
        condition = self.threshold(scope, uniform=True) if is_uniform else self.condition(scope, 1)
        before = [self.store(scope)] if self.rng.random() < 0.4 else []
        return node("if {}:\n    {}", condition, (*before, way))

    def leave(self, scope):
        results = [self.typed(scope, type, 1) for type in (scope.function.results if scope.function else ())]
        return node(f"return {', '.join(['{}'] * len(results))}".strip(), *results)

    def atomic(self, scope):
        world, rng, (totals, type, length) = self.world, self.rng, self.totals
        own = [cells for cells in scope.own if cells.is_aligned and size_of(cells.type) >= 4]
        own = [cells for cells in own if cells.storable("") == ""]
        if rng.random() < 0.2:
            return node(rng.choice([_RETRY, _LOCK]), self.integer(scope, 1))
        if rng.random() < 0.2:  # each ticket is drawn once, whoever draws it
            return node("cuda.atomic.add(tickets, 1, cuda.atomic.add(tickets, 0, 3) ** 2)")
        if own and not world.suits_numba and rng.random() < 0.4:
            return self.own_atomic(scope, rng.choice(own))
        index, value = self.index(scope, length, 1), self.typed(scope, type, rng.randint(0, 2))
        return node(f"cuda.atomic.{self.operation}({totals}, {{}}, {{}})", index, value)

    def own_atomic(self, scope, cells):
        """On a cell of its own, a thread may mix any atomics with plain loads and stores."""
        rng, (array, _, subscript) = self.rng, cells.text[:-1].partition("[")
        names = ["exch", "min", "max"]  # on a GPU, an atomic float32 sum flushes tiny numbers to zero
        names += ["add", "add", "sub"] * (cells.type != "float32") + ["xor", "cas"] * (cells.type in INTEGERS)
        name = rng.choice(names + ["inc", "dec"] * cells.type.startswith("uint"))
        values = [self.typed(scope, cells.type, 1) for _ in range(1 + (name == "cas"))]
        parts = *(self.index(scope, n, 1, False) for n in cells.shape), *values
        call = f"cuda.atomic.{name}({array}, ({subscript}), {', '.join(['{}'] * len(values))})"
        return node(call, *parts) if rng.random() < 0.6 else self.assign(scope, call, *parts)

    def shared_write(self, scope):
        if self.rng.random() < 0.3:
            index = self.index(scope, self.world.block_threads, 1)
            return node("cuda.atomic.add(bins, {}, {})", index, self.typed(scope, "int32", 1))
        return node("tile[t] = {}", self.typed(scope, self.tile.type, 2))

    def synchronisation(self, scope):
        if scope.depth == 0 and self.world.blocks <= 40 and self.rng.random() < 0.08:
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

    def diverged(self, scope):
        """Return the scope inside a branch that only some threads take."""
        # In a loop with barriers or warp operations, only the whole block may break.
        may_break = scope.may_break and not scope.is_together
        return replace(scope, may_synchronise=False, team="", may_break=may_break)

    def branch(self, scope):
        is_uniform = self.rng.random() < (0.5 if scope.is_together else 0.15)
        condition = self.threshold(scope, uniform=True) if is_uniform else self.condition(scope, 2)
        inner = scope if is_uniform else self.diverged(scope)
        arms = [self.nested(inner) for _ in range(self.rng.randint(1, 2))]
        if scope.function and scope.may_return and self.rng.random() < 0.2:
            arms = [(*arm, self.leave(scope)) for arm in arms]
        return wrapper("if {}:\n    {}" + "\nelse:\n    {}" * (len(arms) - 1), condition, *arms)

    def chain(self, scope):
        """Return an `if` with many `elif`s, most of whose arms are small."""
        rng, key, inner = self.rng, self.world.name("key"), self.diverged(scope)
        count, test = rng.choice([3, 4, 6, 9, 10, 12, 20]), rng.choice(["==", "==", "<="])
        source = (
            node(self.bounded(scope, uniform=True).text) if rng.random() < 0.25 else self.integer(scope, 1)
        )
        lines, parts, self.budget = [f"{key} = int64({{}}) % {count + 1}"], [source], self.budget - count // 4
        for number in range(count):
            lines.append(f"{'el' * bool(number)}if {{}}:\n    {{}}")
            parts.append(self.threshold(scope) if rng.random() < 0.1 else node(f"{key} {test} {number}"))
            parts.append(
                self.pick(
                    (8, lambda: (self.assignment(inner, -1),)),
                    (1, lambda: (self.store(inner, 0),)),
                    (0.5, lambda: (self.departure(inner),)),
                    (self.budget > 0, lambda: self.nested(inner)),
                )
            )
        if rng.random() < 0.6:
            lines.append("else:\n    {}")
            parts.append((self.assignment(inner, 0),))
        return wrapper("\n".join(lines), *parts)

    def loop(self, scope):
        rng, name, threads = self.rng, self.world.name("i"), self.world.threads
        is_uniform = rng.random() < (0.7 if scope.is_together else 0.4)
        most = rng.randint(2, 5)
        if is_uniform:
            trips = node(rng.choice([str(most), f"{self.bounded(scope, uniform=True).text} % {most + 1}"]))
        else:
            trips = node(f"int64({{}}) % {most + 1}", self.integer(scope, 1))
        endless = f"{name} = -1\nwhile True:\n    {name} += 1\n    if {name} >= {{}}:\n        break"
        forms = [
            (f"for {name} in range({{}}):", 0, most - 1),
            (f"for {name} in range(int32({{}})):", 0, most - 1),
            (f"for {name} in range({{}}, -2, -2):", -1, most),
            (f"{name} = 0\nwhile {name} < {{}}:\n    {name} += 1", 1, most),
            (endless, 0, most - 1),
        ]
        if not is_uniform:
            half = threads // 2
            forms.append((f"for {name} in range(g, n + {{}} * {half}, {threads}):", 0, threads + most * half))
            forms.append((f"for {name} in range(g - 1, g + {{}}):", -1, threads + most - 2))
        heading, low, high = rng.choice(forms)
        counters = (*scope.counters, Bounded(name, low, high, is_uniform))
        body = self.nested(scope if is_uniform else self.diverged(scope), counters=counters, may_break=True)
        if rng.random() < 0.06:  # a loop that never goes round
            body += (node("break"),)
        if rng.random() < 0.1:
            return wrapper(heading + "\n    {}\nelse:\n    {}", trips, body, (self.assignment(scope, 0),))
        return wrapper(heading + "\n    {}", trips, body)
