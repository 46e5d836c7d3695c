"""The patterns in which data steers a thread: tables of indices, nearest rows, least costs and thresholds.

The back end guesses that such data is small and in order, so here it is sometimes neither.
"""

from textwrap import indent

from fuzz.idioms import Idioms
from fuzz.tree import node


class Lookups(Idioms):
    def lookup(self):
        makers = [self.through_a_table] * 3 + [self.nearest_row, self.least_cost, self.interpolation]
        makers += [self.thresholds, self.short_rows, self.plain_grid_stride, *[self.column_walks] * 2]
        makers += [self.small_table, self.limits, self.few_threads]
        guard = self.rng.choice(["if g < n:", f"if g < {self.size(self.world.threads)}:"])
        maker = self.rng.choice(makers)
        if maker in (self.plain_grid_stride, self.column_walks):
            return node(maker())
        return node(f"{guard}\n    {{}}", (node(maker()),))

    def indices(self, size):
        """Add a table with an index into `size` elements for each thread."""
        world, rng = self.world, self.rng
        count, jump = f"np.arange({world.threads})", rng.randint(1, 40)
        values = rng.choice(
            [
                f"({count} + {jump}) % {size}",
                f"({count} + {count} // {jump} * 5) % {size}",
                f"{count} // {jump} % {size}",
                f"{count} ** 2 % {size}",
                f"np.where({count} % {jump} == 3, -1, {count} % {size})",
                f"{count} * 7 % {2 * size} - {size}",
            ]
        )
        if world.has_faults and rng.random() < 0.4:
            far = rng.choice([size, -size - 1, 2**32 + 1])
            values = f"np.where({count} == {rng.randrange(world.threads)}, {far}, {values})"
        type = rng.choice(["int64", "int64", "int32", "int16"])
        return world.define(world.arguments, "table", f"({values}).astype(np.{type})")

    def through_a_table(self):
        world, rng, type = self.world, self.rng, self.usual_type()
        size = rng.choice([5, 40, world.threads])
        table, target = self.indices(size), world.array("out", type, (world.threads,))
        line, rows = self.source(type, (size,)), self.source(type, (size, 3))
        value = rng.choice(
            [
                f"{line}[{table}[g]]",
                f"{line}[{table}[g]] - {line}[{table}[{world.threads - 1} - g]]",
                f"{rows}[{table}[g], 0] - {rows}[{table}[g], 1] + {rows}[{table}[g], 2]",
                f"{line}[min(max({table}[g] + {self.size(1)}, 0), {size - 1})]",
                f"{line}[{self.indices(size)}[{table}[g] % {world.threads}]]",
            ]
        )
        first = rng.choice(["", "", f"{target}[g] += {type}(1)\n"])  # which must not be done twice
        if rng.random() < 0.4:
            return self.from_the_end(table, line, target, size)
        return f"{first}{target}[g] {rng.choice(['=', '+='])} {value}"

    def from_the_end(self, table, line, target, size):
        """Do something more, which must not be done twice, if an index counts from the end."""
        world, at = self.world, self.world.name("at")
        counts = world.array("tally", "int32", (size,), "C", "whole")
        own = f"{world.array('out', 'int32', (world.threads,))}[g + min({at}, 0) - {at}]"
        effect = self.rng.choice([f"cuda.atomic.add({counts}, {at}, 1)", f"{own} += 1"])
        return f"{at} = {table}[g]\n{target}[g] = {line}[{at}]\nif {at} < 0:\n    {effect}"

    def small_table(self):
        world, rng = self.world, self.rng
        type, size = (
            rng.choice(["float32", "int32", "uint32", "uint8"]),
            rng.choice([1, 5, 8, 9, 16, 31, 33, 64]),
        )
        table = world.define(world.constants, "TABLE", f"(np.arange({size}) * 37 % 101).astype(np.{type})")
        target = world.array("out", type, (world.threads,))
        return f"{target}[g] = cuda.const.array_like({table})[{self.indices(size)}[g]]"

    def limits(self):
        """Compare narrow data, or a position, with an argument that may lie outside their range."""
        world, rng = self.world, self.rng
        type = rng.choice(["float32", "int32", "uint32", "int16", "uint8"])
        numbers = ["0", "1", "-1", "40", "256", "2**31", "-(2**31) - 1", "2**32 - 1", "2**63 - 1", "-(2**63)"]
        if type == "float32":
            numbers = ["0.1", "0.5", "-1.0", "1 + 1e-12", "1e-50", "-0.0", "1e300", "np.nan", "np.inf"]
        limit = world.define(world.arguments, "limit", rng.choice(numbers))
        lanes = rng.choice([*[f"{self.source(type, (world.threads,))}[g]"] * 2, "g * 3 - 50", "77 - g"])
        test = f" {rng.choice(['<', '<=', '>', '>=', '==', '!='])} ".join(rng.sample([lanes, limit], 2))
        return f"{world.array('out', 'int32', (world.threads,))}[g] = 5 if {test} else g"

    def few_threads(self):
        """Only some threads go round a counted loop that gathers."""
        world, rng, type, k = self.world, self.rng, self.usual_type(), self.world.name("k")
        total, last = world.name("total"), world.name("last")
        return (
            f"if {self.indices(40)}[g] < {rng.choice([1, 4, 30])}:\n    {total}, {last} = {type}(0), -1\n"
            f"    for {k} in range({self.size(rng.choice([0, 3, 40]))}):\n"
            f"        {total} = {type}({self.source(type, (50,))}[(g * g + {k}) % 50] - {total})\n"
            f"        {last} = {k}\n"
            f"    {world.array('out', type, (world.threads,))}[g] = {type}({total} + {type}({last}))"
        )

    def nearest_row(self):
        """Each trip reads the thread's own row again, unless the loop has no trips or changes the row."""
        world, rng, type = self.world, self.rng, self.usual_type()
        trips, k, best = rng.randint(0, 4), world.name("k"), world.name("best")
        points, centres = self.source(type, (world.threads, 3)), self.source(type, (4, 2))
        change = ""
        if rng.random() < 0.25:
            points = world.array("out", type, (world.threads, 3))
            change = f"\n    {points}[g, 0] += {type}(1)"
        count = rng.choice([self.size(trips), f"g % {self.size(trips + 1)}"])
        if rng.random() < 0.4:  # the row is read before the loop's test too
            test = f"{k} < ({count}) - int64({points}[g, 1] > 0)"
            step = f"{best} = {type}({points}[g, 2] - {best})"
            heading = f"{best}, {k} = {type}(9), 0\nwhile {test}:"
            target = world.array("out", type, (world.threads,))
            return f"{heading}\n    {step}{change}\n    {k} += 1\n{target}[g] = {best}"
        gap = f"{type}({points}[g, 0] - {centres}[{k}, 0]) + {type}({points}[g, 2] - {centres}[{k}, 1])"
        return (
            f"{best} = {type}(9)\nfor {k} in range({count}):\n    {best} = {type}({gap} - {best}){change}\n"
            f"{world.array('out', type, (world.threads,))}[g] = {best}"
        )

    def least_cost(self):
        """Compare sums of int32 values, which may need a 33rd bit."""
        world, rng = self.world, self.rng
        a, b, c = (f"{self.source('int32', (world.threads + 1,))}[g + {rng.randint(0, 1)}]" for _ in range(3))
        value = rng.choice(
            [
                f"min({a} + {b}, {c} + 1)",
                f"max(0, {a} - {self.size(3)}, {b} + {c})",
                f"{a} + {b} if {a} + {b} < {c} else {c}",
                f"{a} - {b} <= {c} + {a}",
            ]
        )
        target = world.array("out", rng.choice(["int32", "int64"]), (world.threads,))
        return f"{target}[g] {rng.choice(['=', '+='])} {value}"

    def interpolation(self):
        """Index by a float that may be huge, infinite or not a number."""
        world, rng, type, at = self.world, self.rng, self.usual_type(), self.world.name("at")
        place = f"int({self.source(rng.choice(['float32', 'float64']), (world.threads,))}[g])"
        line, target = self.source(type, (21,)), world.array("out", type, (world.threads,))
        store = f"{target}[g] = {line}[{at}] - {line}[{at} + 1]"
        return rng.choice(
            [f"{at} = min(max({place}, 0), 19)\n{store}", f"{at} = {place}\nif -9 <= {at} < 20:\n    {store}"]
        )

    def thresholds(self):
        """Mix float32 values with Python's numbers, only some of which a float32 can hold."""
        world, rng = self.world, self.rng
        x, y = (f"{self.source('float32', (world.threads,))}[g]" for _ in range(2))
        edge = rng.choice(["0.1", "0.5", "-0.3", "37.3", "1e-40", "1e-50", "3e9", "1e300", "-1e300", "0.0"])
        test = f" {rng.choice(['<', '<=', '>', '>=', '==', '!='])} ".join(rng.sample([x, edge], 2))
        value = rng.choice([f"{x} * 2", f"{x} / 3", f"{edge} - {y}", f"float64({x}) * {y}", f"max({x}, 0.5)"])
        return f"{world.array('out', 'float32', (world.threads,))}[g] = {value} if {test} else 0.25"

    def short_rows(self):
        """Read rows that are a little longer than a gang, so that most gangs span two."""
        world, rng, type = self.world, self.rng, self.usual_type()
        width, gap = rng.choice([9, 18, 34, 40, 66]), rng.randint(0, 3)
        source = self.source(type, (world.threads // width + 1, width + gap))
        return (
            f"{world.array('out', type, (world.threads,))}[g] = {source}[g // {width}, g % {width} + {gap}]"
        )

    def plain_grid_stride(self):
        world, rng, type = self.world, self.rng, self.usual_type()
        size, i, total = rng.randint(1, world.threads * 4), world.name("i"), world.name("total")
        stride = world.grid_stride()
        source, target = self.perhaps_in_place(type, (size,))
        stop = rng.choice([*[self.size(size)] * 3, f"min({size}, cuda.blockIdx.x * 50)"])
        return (
            f"{total} = {type}(0)\nfor {i} in range(g, {stop}, {stride}):\n"
            f"    {total} = {type}({source}[{i}] - {total})\n    {target}[{i}] += {total}\n"
            f"{world.array('out', type, (world.threads,))}[g] = {total}"
        )

    def column_walks(self):
        """Each thread goes down or up a column of its own, once or twice."""
        world, rng, type = self.world, self.rng, self.usual_type()
        height, width = rng.randint(1, 45), max(world.threads - rng.choice([0, 1, 9]), 1)
        i, total, is_flat = world.name("i"), world.name("total"), rng.random() < 0.3
        source, target = self.perhaps_in_place(type, (height * width,) if is_flat else (height, width))
        at = f"{i} * {self.size(width)} + g" if is_flat else f"{i}, g"

        def walk():
            rows = rng.choice([*[self.size(height)] * 4, f"min({height}, cuda.blockIdx.x * 9)"])
            trips = rng.choice([rows, f"{rng.randint(1, 5)}, {rows}", f"{rows} - 1, -1, -1"])
            store = rng.choice(
                ["", f"\n    {target}[{at}] = {total}", f"\n    if {total} > 1: {target}[{at}] = 1"]
            )
            return f"for {i} in range({trips}):\n    {total} = {type}({source}[{at}] - {total}){store}"

        body = rng.choice(
            [
                walk(),
                f"{walk()}\n{total} = {type}({total} + {total})\n{walk()}",
                f"if g % {rng.randint(2, 40)}:\n{indent(walk(), '    ')}\nelse:\n{indent(walk(), '    ')}",
            ]
        )
        return (
            f"{total} = {type}(1)\nif g < {self.size(width)}:\n{indent(body, '    ')}\n"
            f"{world.array('out', type, (world.threads,))}[g] = {total}"
        )
