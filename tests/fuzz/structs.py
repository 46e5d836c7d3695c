"""Structs in random kernels: in variables and in memory, with methods that change them."""

from dataclasses import replace

from fuzz.statements import Statements
from fuzz.tree import node
from fuzz.world import Cells

_CLASSES = """\
@cuda.struct
class Inner:
    count: {0}
    row: cuda.vector_type({1}, {length})

    def step(self, by):
        self.count += by
        self.row[by % {length}] = self.count
        return self.count


@cuda.struct
class Outer:
    first: {2}
    inner: Inner
    last: {3}

    def stir(self, trips, amount):
        for trip in range(trips % 4):
            if self.inner.step(trip) > amount:
                return self.first
            self.last = self.first
        self.first = amount
        return self.first

    def __add__(self, other):
        return Outer(other.first, Inner(self.inner.count, self.inner.row + other.inner.row), self.last)


"""


class Structs(Statements):
    def add_structs(self):
        """Define the classes, and add an input and an output that hold them."""
        world, rng, threads = self.world, self.rng, self.world.threads
        types, length = [*rng.choices(world.numeric, k=2), *rng.choices(world.types, k=2)], rng.randint(1, 7)
        world.classes.append(_CLASSES.format(*types, length=length))
        paths = [(".inner.count", ()), (".inner.row[{}]", (length,)), (".first", ()), (".last", ())]
        self.struct_fields = [(path, type, shape) for (path, shape), type in zip(paths, types, strict=True)]
        self.structs, kept = (world.array(stem, "Outer", (threads,)) for stem in ("structs", "kept"))
        self.own_struct = f"{kept}[{self.memory.slot()}]"
        for path, type, shape in self.struct_fields:
            self.memory.inputs.append(Cells(f"{self.structs}[{{}}]{path}", type, (threads, *shape), 1))
            self.memory.own.append(Cells(self.own_struct + path, type, shape))

    def with_fields(self, scope, name):
        """Return a scope with a variable that holds a struct, whose fields are then used as memory is."""
        own = (Cells(name + path, type, shape) for path, type, shape in self.struct_fields)
        return replace(scope, structs=(name,), own=(*scope.own, *own))

    def struct_statement(self, scope):
        world, rng, (name,) = self.world, self.rng, scope.structs
        place, spare = rng.choice([name, self.own_struct]), world.name("spare")

        def other():
            loaded = node(f"{self.structs}[{{}}]", self.index(scope, world.threads, 1))
            return rng.choice([loaded, loaded, node(name), node(self.own_struct)])

        def whole():
            return self.typed(scope, "int64", 1)

        through_local = f"{spare} = cuda.local.array(2, Outer)\n{spare}[:] = {{}}\n{spare}[{{}}].stir(g, 2)\n"
        drawing = f"{spare} = cuda.random.Generator({{}}, g)\n{place}.first = {spare}.{{}}"
        draws = [node(each) for each in ("normal()", "uniform(float64)", "integers(-5, n)")]
        return self.pick(
            (2, lambda: node(f"{place} {rng.choice(['=', '+='])} {{}}", other())),
            (1, lambda: node(f"{name}, {self.own_struct} = {self.own_struct}, {name}")),
            (
                1,
                lambda: node(f"{place} = {{}} if {{}} else {{}}", other(), self.condition(scope, 1), other()),
            ),
            (1, lambda: node(f"{place}.inner = {{}}.inner.replace(count={{}})", other(), whole())),
            (3, lambda: self.assign(scope, f"{place}.stir({{}}, {{}})", whole(), whole())),
            (1, lambda: self.assign(scope, f"{{}} and {place}.inner.step(3) > 0", self.condition(scope, 1))),
            (1, lambda: node(f"{through_local}{place} = {spare}[1]", other(), self.index(scope, 2, 1))),
            (0.5, lambda: node(drawing, whole(), rng.choice(draws))),
        )
