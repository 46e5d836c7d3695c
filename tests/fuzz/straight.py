"""Long runs of loads and stores with no branch between them, in which passes reorder and merge the most."""

import itertools

from fuzz.memory import own_row, owned
from fuzz.statements import Statements
from fuzz.tree import node, wrapper
from fuzz.world import FLOATS, Cells


class StraightRuns(Statements):
    def straight_run(self, scope, accesses):
        """Return a run of about so many accesses. Each has its own mix, as an even one reaches no extreme."""
        world, rng = self.world, self.rng
        types = [rng.choice(["int32", "int64", "float32", *world.numeric]) for _ in range(2)]
        sums = {kind: world.name("sum") for kind in ("int64", "float64")}
        steps, targets = [], self.wide_output(rng.choice(types))
        if world.has_views and rng.random() < 0.6:
            targets = rng.sample(scope.own, min(len(scope.own), 4))
        elif accesses > 30:
            targets += self.wide_output(rng.choice(types)) if rng.random() < 0.3 else []
            for _ in range(rng.choice([0, 0, 0, 0, 1, 2, accesses // 5])):
                targets.append(self.local_array(steps, rng.choice(types), 2 if len(targets) > 3 else 12))
        reach = rng.choice([2, 3, 3, 4, 4, 64])  # the cells of each target that single steps use
        longest, sources = (
            min(rng.choice([4, 20, 55, 55, 70, 100]), accesses // (1 if accesses > 30 else 4)),
            [],
        )
        while not sources or sum(each.width for each in sources) < longest:
            sources.append(self.wide_input(rng.choice(types)))
        unread = itertools.cycle([(each, place) for each in sources for place in range(each.width)])

        def cell():
            cells = rng.choice(targets)
            return cells, rng.randrange(min(cells.width, reach))

        def load(cells, place):
            total, value = sums["float64" if cells.type in FLOATS else "int64"], cells.at(place)
            value = f"int64({value})" if cells.type in ("uint64", "boolean") else value
            return node(rng.choice([f"{total} += {value}", f"{total} = {value} - {total}"]))

        def store(cells, place):
            return self.copy(cells, place, rng.choice([f"g + {len(steps)}", str(len(steps)), sums["int64"]]))

        def update(cells, place):
            return self.copy(cells, place, f"{cells.at(place)} + {rng.randint(1, 3)}")

        def sweep(step):
            cells = rng.choice(targets)
            return [step(cells, place) for place in range(cells.width)[:longest][:: rng.choice([1, 1, -1])]]

        def revisit():
            """Work on a few cells, then on many others, and then on the first ones again."""
            cells = rng.choice(targets)

            def burst():
                steps = rng.choices([load, store, update], k=rng.randint(3, 6))
                return [step(cells, rng.randrange(min(cells.width, 3))) for step in steps]

            return [*burst(), *(load(*next(unread)) for _ in range(longest)), *burst()]

        kinds = [
            (1.5, revisit),
            (4, lambda: [load(*cell())]),
            (4, lambda: [store(*cell())]),
            (3, lambda: [update(*cell())]),
            (2, lambda: [self.copy(*cell(), Cells.at(*rng.choice([cell, unread.__next__])()))]),
            (1.5, lambda: [load(*next(unread)) for _ in range(rng.randint(longest * 2 // 3, longest))]),
            (0.5, lambda: sweep(rng.choice([load, store, update]))),
            (0.3, lambda: sweep(lambda cells, place: self.copy(cells, place, Cells.at(*next(unread))))),
            (0.1 * (accesses > 30), lambda: [self.statement(scope)]),
        ]
        kinds = [(weight * rng.choice([0.3, 1, 1, 2]), make) for weight, make in kinds]
        if rng.random() < 0.6:  # so that their bounds checks come first
            steps += [
                store(cells, place) for cells in targets[:4] for place in range(min(cells.width, reach, 4))
            ]
        while len(steps) < accesses:
            steps += self.pick(*kinds)
        steps += [load(*cell()) for _ in range(3)]
        start = "\n".join(f"{name} = {type}(g)" for type, name in sums.items())
        end = "\n".join(
            f"{world.array('out', type, (world.threads,), 'C')}[g] = {n}" for type, n in sums.items()
        )
        return node(f"{start}\n{{}}\n{end}", tuple(steps))

    def wide_output(self, type):
        """Return a new output's cells, and sometimes the same ones through a second argument."""
        world, width = self.world, self.rng.choice([2, 3, 4, 8, 16, 24])
        if self.rng.random() < 0.25:
            name = world.array("out", type, (world.threads * width,), contents="tame")
            return [Cells(f"{name}[{width} * g + {{}}]", type, (width,))]
        name = world.array("out", type, (world.threads, width), contents="tame")
        found = [own_row(name, type, width, "g")]
        if self.rng.random() < 0.2:
            shift = self.rng.randint(0, 1)
            twin = world.define(world.arguments, "view", f"{name}[:, {shift}:]")
            found.append(own_row(twin, type, width - shift, "g"))
        return found

    def wide_input(self, type):
        """Return cells at fixed distances: the thread's row, a stencil, or coefficients that all share."""
        threads, width = self.world.threads, self.rng.choice([8, 16, 48, 64, 100])
        shape, subscript, extents = self.rng.choice(
            [
                ((threads, width), "g, {}", (width,)),
                ((threads + width,), "g + {}", (width,)),
                ((width,), "{}", (width,)),
                ((width, threads), "{}, g", (width,)),
                ((threads, width // 4, 4), "g, {}, {}", (width // 4, 4)),
            ]
        )
        return Cells(f"{self.world.array('a', type, shape, contents='tame')}[{subscript}]", type, extents)

    def local_array(self, steps, type, most):
        cells = owned(self.world.name("own"), type, (self.rng.randint(2, most),))
        filling = "".join(f"\n{cells.at(place)} = g + {len(steps) + place}" for place in range(cells.width))
        steps.append(node(f"{cells.row} = cuda.local.array({cells.width}, {type}){filling}"))
        return cells

    def long_statement(self, scope, accesses):
        """Return a run on its own, under a guard, or as the body of a loop."""
        run = (self.straight_run(scope, accesses),)
        return self.pick(
            (4, lambda: run[0]),
            (2, lambda: wrapper("if g < n:\n    {}", run)),
            (1, lambda: wrapper("if {}:\n    {}", self.condition(scope, 0), run)),
            (
                accesses < 150,
                lambda: wrapper(f"for _ in range({self.rng.choice(['2', 'g % 3'])}):\n    {{}}", run),
            ),
        )
