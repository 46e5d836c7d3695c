"""The patterns of ordinary GPU code, for which a back end has its fastest and boldest paths.

Each makes arrays of its own that are no larger than it needs, and writes every element from one thread.
"""

import math
from dataclasses import dataclass, replace

from fuzz.statements import Statements
from fuzz.tree import node, wrapper
from fuzz.world import FLOATS, Bounded

_USUAL_TYPES = ["float32", "float32", "float32", "int32", "int32", "float64", "int64", "uint8"]


@dataclass(frozen=True)
class Image:
    """Arrays of one size, with a thread for each element. A line is an image with one row."""

    opening: str  # the statement that gives the thread's `place`
    place: tuple  # names, the column's first
    sizes: tuple
    bounds: tuple  # the sizes as the kernel writes them
    form: str  # "rows", "columns" or "flat"

    def shape(self, form=None):
        return {"rows": self.sizes[::-1], "columns": self.sizes, "flat": (math.prod(self.sizes),)}[
            form or self.form
        ]

    def subscript(self, place=None, form=None):
        place, form = place or self.place, form or self.form
        if form == "flat" and len(place) == 2:
            return f"({place[1]}) * {self.bounds[0]} + {place[0]}"
        return ", ".join(place[::-1] if form == "rows" else place)


class Idioms(Statements):
    def idiom(self, scope):
        """Return one that needs no other thread, and so may stand anywhere."""
        scope = replace(self.diverged(scope), depth=scope.depth + 1)
        return self.pick(
            (3, lambda: self.elementwise(scope)),
            (5, lambda: self.stencil(scope)),
            (3, lambda: self.strided_loop(scope)),
            (1.5, lambda: self.strided_plane(scope)),
            (2, lambda: self.own_row(scope)),
            (1.5, lambda: self.cheapest(scope)),
            (1.5, lambda: self.transpose(scope)),
            (1.5, lambda: self.permutation(scope)),
            (4, lambda: self.tally(scope)),
            (0.7, lambda: self.statistics(scope)),
            (1.2, lambda: self.adjacent_numbers(scope)),
            (2, lambda: self.inner_loop(scope)),
        )

    def usual_type(self):
        return self.rng.choice([*_USUAL_TYPES, *self.world.numeric])

    def size(self, value):
        """Return a number as a constant, or as an argument of 64 or 32 bits."""
        argument = self.rng.choice([None, value, value, f"int32({value})"])
        return (
            str(value) if argument is None else self.world.define(self.world.arguments, "size", str(argument))
        )

    def source(self, type, shape):
        """Add an input. In a kernel that may fail, its end is sometimes missing, and that must be noticed."""
        if self.world.has_faults and min(shape) > 1 and self.rng.random() < 0.4:
            short = self.rng.randrange(len(shape))
            shape = [extent - (axis == short) for axis, extent in enumerate(shape)]
        return self.world.array("a", type, shape)

    def perhaps_in_place(self, type, shape):
        """Add an input and an output, which are sometimes one array passed twice."""
        target = self.world.array("out", type, shape)
        if self.rng.random() < 0.25:
            return self.world.define(self.world.arguments, "view", target), target
        return self.source(type, shape), target

    def image(self, axes=None):
        world, rng = self.world, self.rng
        place = world.name("i"), world.name("j")
        form = rng.choice(["rows", "rows", "columns", "flat"])
        if (axes or rng.choice([1, 2, 2] if len(world.block) > 1 else [1, 1, 2])) == 1:
            size = max(world.threads - rng.choice([0, 1, 3, world.threads // 5]), 1)
            return Image(f"{place[0]} = g", place[:1], (size,), (self.size(size),), form)
        if len(world.block) == 2 and rng.random() < 0.85:
            sizes = tuple(max(extent - rng.choice([0, 0, 1, 3]), 1) for extent in world.extents)
            return Image(f"{', '.join(place)} = x, y", place, sizes, tuple(map(self.size, sizes)), form)
        width = min(rng.choice([3, 8, 16, 21, 32, 40, 64, 70]), world.threads)
        sizes = width, world.threads // width
        bounds = tuple(map(self.size, sizes))
        w, (i, j) = bounds[0], place
        ways = [
            f"{i}, {j} = g % {w}, g // {w}",
            f"{j}, {i} = divmod(g, {w})",
            f"{j} = g // {w}\n{i} = g - {j} * {w}",
        ]
        return Image(rng.choice(ways), place, sizes, bounds, form)

    def guarded(self, scope, image, target, body, margin=0):
        """Run statements in the threads that lie inside an image, by so much."""
        rng, tests, bounds = self.rng, [], image.bounds
        if image.form != "flat" and rng.random() < 0.4:
            bounds = [f"{target}.shape[{axis}]" for axis in range(len(bounds))]
            bounds = bounds[:: -1 if image.form == "rows" else 1]
        for i, n in zip(image.place, bounds, strict=True):
            forms = [f"{i} < {n}", f"{i} < {n}", f"{n} > {i}", f"0 <= {i} <= {n} - 1"]
            if margin:
                forms = [f"{margin - 1} < {i} < {n} - {margin}", f"{i} >= {margin} and {i} + {margin} < {n}"]
            tests.append(rng.choice(forms))
        inside = " and ".join(tests)
        forms = [f"if {inside}:\n    {{}}"] * 2
        forms.append("".join(f"if {test}:\n{'    ' * depth}" for depth, test in enumerate(tests, 1)) + "{}")
        if scope.depth == 1 and scope.may_return and not (scope.function or self.world.has_barriers):
            forms += [f"if not ({inside}):\n    return\n{{}}"] * 2
        return node(f"{image.opening}\n{rng.choice(forms)}", body)

    def inside(self, scope, image):
        counters = (Bounded(i, 0, size - 1) for i, size in zip(image.place, image.sizes, strict=True))
        return replace(scope, counters=(*scope.counters, *counters))

    def elementwise(self, scope):
        rng, image, type = self.rng, self.image(), self.usual_type()
        source, target = self.perhaps_in_place(type, image.shape())
        at, inner = image.subscript(), self.inside(scope, image)
        factor = self.library_call(inner, 1) if rng.random() < 0.6 else self.typed(inner, type, 1)
        store = node(f"{target}[{at}] {rng.choice(['=', '+='])} {source}[{at}] * {{}}", factor)
        again = [node(f"{target}[{at}] -= {source}[{at}] * 3")] * rng.randint(0, 1)
        rest = self.nested(inner) if self.budget > 0 else ()
        return self.guarded(scope, image, target, (store, *again, *rest))

    def neighbour(self, edge, i, step, n, size):
        """Return the index `i + step`, brought back into `range(n)` in one of the usual ways."""
        j = f"({i} + {step})"
        if step == 0 or edge in ("inside", "zero"):
            return i if step == 0 else j
        is_up = step == 1 or (isinstance(step, int) and step > 0)
        is_down = isinstance(step, int) and step < 0
        one_sided = {
            "limit": (f"min({j}, {n} - 1)", f"max({j}, 0)"),
            "stay": (f"({j} if {j} < {n} else {i})", f"({j} if {j} >= 0 else {i})"),
            "turn": (f"({j} - {n} if {j} >= {n} else {j})", f"({j} + {n} if {j} < 0 else {j})"),
            "negative": (f"({j} - {n})", j),
            "mirror": (f"min({j}, 2 * {n} - 2 - {j})", f"abs({j})"),
        }
        if edge in one_sided and (is_up or is_down) and abs(step) < size:
            return one_sided[edge][is_down]
        if edge == "mask" and size & (size - 1) == 0:
            return f"({j} & ({n} - 1))"
        return {"wrap": f"{j} % {n}", "lifted": f"({j} + {n}) % {n}"}.get(edge, f"min(max({j}, 0), {n} - 1)")

    def stencil(self, scope):
        world, rng, image, type = self.world, self.rng, self.image(), self.usual_type()
        source, target = self.source(type, image.shape()), world.array("out", type, image.shape())
        edges = ["clamp", "limit", "stay", "turn", "negative", "mirror", "mask", "wrap", "lifted", "zero"]
        edge, radius = rng.choice([*edges, *["inside"] * 6]), rng.choice([1, 1, 2])
        total, axes = world.name("total"), len(image.place)

        def term(steps):
            sides = list(zip(image.place, steps, image.bounds, image.sizes, strict=True))
            value = f"{source}[{image.subscript([self.neighbour(edge, *side) for side in sides])}]"
            tests = " and ".join(f"0 <= {i} + {step} < {n}" for i, step, n, _ in sides if step)
            return f"({value} if {tests} else {type}(0))" if edge == "zero" and tests else value

        if rng.random() < 0.35:
            radius, steps = 1 if axes == 2 else radius, [world.name("d") for _ in image.place]
            reach = self.size(radius)
            loops = "".join(
                f"for {d} in range(-{reach}, {reach} + 1):\n{'    ' * k}" for k, d in enumerate(steps, 1)
            )
            sums = [f"{loops}{total} = {type}({term(steps)} - {total})"]
        else:
            points = [[rng.randint(-radius, radius) for _ in range(axes)] for _ in range(rng.randint(2, 5))]
            sums = [f"{total} = {type}({total} + {term(p)} * {type}({k}))" for k, p in enumerate(points, 1)]
        body = node(
            f"{total} = {type}(1)\n{{}}\n{target}[{image.subscript()}] = {total}", tuple(map(node, sums))
        )
        return self.guarded(scope, image, target, (body,), radius * (edge == "inside"))

    def strided_loop(self, scope):
        """Spread more elements than there are threads over the grid, over each block, or in chunks."""
        world, rng, type, i = self.world, self.rng, self.usual_type(), self.world.name("i")
        size = rng.randint(max(world.threads // 2, 1), world.threads * 3)
        n, chunk = self.size(size), -(-size // world.threads)
        products = world.grid_stride()
        stride = rng.choice([products, "cuda.gridsize(1)"]) if len(world.axes) == 1 else products
        share, threads = -(-size // world.blocks), " * ".join(f"cuda.blockDim.{axis}" for axis in world.axes)
        heading = rng.choice(
            [
                *[f"for {i} in range(g, {n}, {stride}):"] * 4,
                f"for {i} in range({self.size(size // 3)} + g, {n}, {stride}):",
                f"{i} = g - {stride}\nwhile ({i} := {i} + {stride}) < {n}:",
                f"for {i} in range(b * {share} + t, min((b + 1) * {share}, {n}), {threads}):",
                f"for {i} in range(g * {chunk}, min(g * {chunk} + {chunk}, {n})):",
                f"for {i} in range({n} - 1 - g, -1, -({stride})):",
            ]
        )
        source, target = self.perhaps_in_place(type, (size,))
        inner = replace(scope, counters=(*scope.counters, Bounded(i, 0, size - 1)), may_break=True)
        name, kind = rng.choice(scope.variables)
        steps = [
            node(f"{target}[{i}] {rng.choice(['=', '+='])} {source}[{i}] + {{}}", self.typed(inner, type, 0)),
            node(f"{name} = {kind}({source}[{i}] - int16({name}))"),
        ]
        body = *rng.sample(steps, rng.randint(1, 2)), *(self.nested(inner) if self.budget > 0 else ())
        return node(f"{heading}\n    {{}}", body)

    def strided_plane(self, scope):
        """Go over an image that is larger than the grid, with a loop for each axis."""
        world, rng, type = self.world, self.rng, self.usual_type()
        if len(world.block) != 2:
            return self.strided_loop(scope)
        sizes = [rng.randint(max(extent // 2, 1), extent * 2 + 1) for extent in world.extents]
        place, form = (world.name("i"), world.name("j")), rng.choice(["rows", "columns", "flat"])
        image = Image("", place, tuple(sizes), tuple(map(self.size, sizes)), form)
        source, target = self.perhaps_in_place(type, image.shape())
        loops = [
            f"for {i} in range({start} + {rng.randint(0, 1)}, {n}, cuda.gridsize(2)[{axis}]):"
            for axis, (i, start, n) in enumerate(zip(place, "xy", image.bounds, strict=True))
        ]
        (outer, inner), at, (name, kind) = (
            rng.sample(loops, 2),
            image.subscript(),
            rng.choice(scope.variables),
        )
        steps = [f"{target}[{at}] += {source}[{at}]", f"{name} = {kind}({source}[{at}] - int16({name}))"]
        return node(f"{outer}\n    {inner}\n        {{}}", tuple(map(node, steps[: rng.randint(1, 2)])))

    def own_row(self, scope):
        """Let a few threads each go along a row. Sometimes a trip reads what the last one wrote."""
        world, rng, type, k = self.world, self.rng, self.usual_type(), self.world.name("k")
        rows, length = min(world.threads, rng.choice([3, 20, 40])), rng.choice([5, 16, 37, 70])
        n, is_flat = self.size(length), rng.random() < 0.4
        source, target = self.perhaps_in_place(type, (rows * length,) if is_flat else (rows, length))

        def at(index):
            return f"g * {n} + {index}" if is_flat else f"g, {index}"

        reads = [f"{source}[{at(k)}]"] * 3 + [
            f"{source}[{at(f'{n} - 1 - {k}')}]",
            f"{source}[{at(1)}]",
            k,
            "g",
        ]
        reads += [f"{source}[{at(f'max({k} - 2, 0)')}]", f"{source}[{at(f'({k} + g) % {n}')}]"]
        reads += [f"{target}[{at(k)}]", f"{target}[{at(f'max({k} - 1, 0)')}]", f"{k} // {self.size(3)}"]
        store = (
            f"{target}[{at(k)}] {rng.choice(['=', '+='])} {type}({rng.choice(reads)} - {rng.choice(reads)})"
        )
        if rng.random() < 0.25:  # several trips then store to one element
            shift, again = world.name("k"), self.size(rng.randint(1, 3))
            place = rng.choice(
                [f"({k} + {shift}) % {n}", f"{k} % {self.size(5)}", f"min({k} + {shift}, {n} - 1)", k]
            )
            store = f"for {shift} in range({again}): "
            store += f"{target}[{at(place)}] = {type}({rng.choice(reads)} + {shift})"
        test = rng.choice(["True", "True", f"{source}[{at(k)}] > 0", f"{k} != g"])
        limits = rng.choice([n, f"g % 5, {n}", f"{n} - g % 3"])
        loop = f"for {k} in range({limits}):\n        if {test}:\n            {store}"
        return node(f"if g < {self.size(rows)}:\n    {loop}")

    def cheapest(self, scope):
        """Compare sums of 32-bit integers, as dynamic programming does. Some of them overflow."""
        world, rng, image = self.world, self.rng, self.image()
        at, target = (
            image.subscript(),
            world.array("out", rng.choice(["int32", "int16", "float32"]), image.shape()),
        )
        terms = [f"{self.source('int32', image.shape())}[{at}]" for _ in range(2)]
        terms += [
            f"int32({terms[0]} << 29)",
            f"int32({terms[1]} * 715827883)",
            self.size(rng.choice([3, -9])),
        ]
        forms = ["{} + {}", "{} - {}", "min({}, {})", "max({}, {})", "abs({} - {})", "-({} + {}) // 3"]
        forms += ["({} + {}) >> 1", "{} * 5 + {} % 7", "{0} if {0} < {1} else {1} + 1"]

        def formula(depth):
            return (
                f"({rng.choice(forms).format(formula(depth - 1), formula(depth - 1))})"
                if depth
                else rng.choice(terms)
            )

        body = node(f"{target}[{at}] = 1\n{target}[{at}] = {formula(rng.randint(1, 3))}")
        return self.guarded(scope, image, target, (body,))

    def transpose(self, scope):
        image, type = self.image(2), self.usual_type()
        other = "columns" if image.form != "columns" else "rows"
        source, target = self.source(type, image.shape(other)), self.world.array("out", type, image.shape())
        move = node(f"{target}[{image.subscript()}] = {source}[{image.subscript(form=other)}]")
        return self.guarded(scope, image, target, (move,))

    def permutation(self, scope):
        """Read or write through the index arithmetic of sorting networks, transforms and interleaved data."""
        world, rng, type = self.world, self.rng, self.usual_type()
        step = rng.choice([1, 2, 4, 8, 16, 32, 64])
        j, c = self.size(step), rng.choice([2, 3, 4, 8, 32])
        k, rows = self.size(c), -(-world.threads // c)
        size, index = rng.choice(
            [
                (world.threads + step, f"g ^ {j}"),
                (world.threads + step, f"g ^ {j}"),
                (2 * world.threads + step, f"2 * {j} * (g // {j}) + g % {j} + {j}"),
                (2 * world.threads, f"((g & -{j}) << 1) | (g & ({j} - 1))"),
                (rows * c, f"g % {k} * {rows} + g // {k}"),
                (rows * c, f"g // {k} * {k} + (g + 1) % {k}"),
                (world.threads * c, f"g * {k} + {c - 1}"),
            ]
        )
        source, target = self.source(type, (size,)), world.array("out", type, (size,))
        read, written = rng.choice([(index, "g"), ("g", index), (index, index), (f"g // {k}", "g")])
        return wrapper(
            rng.choice(["{}", "if g < n:\n    {}"]), (node(f"{target}[{written}] = {source}[{read}]"),)
        )

    def tally(self, scope):
        """Update a few cells from many threads, and leave the results unused."""
        world, rng = self.world, self.rng
        type = rng.choice(["int32", "int32", "int64", "uint32", "uint64", "float32", "float32", "float64"])
        shape = rng.choice([(1,), (2,), (7,), (16,), (256,), (3000,), (4, 5), (9, 2)])
        targets = [world.array("tally", type, shape, rng.choice(["C", "C", "C", "spaced", "F"]), "whole")]
        if rng.random() < 0.2:
            targets.append(
                world.define(rng.choice([world.arguments, world.locals]), "view", f"{targets[0]}[::-1]")
            )
        families = [["add"], ["add"], ["add"], ["add", "sub"], ["min"], ["max"]]
        families += [["nanmin"], ["nanmax"]] if type in FLOATS else [["xor"], ["or_"], ["and_"]]
        names, keys = rng.choice(families), self.world.array("a", "int32", (world.threads,))

        def index(extent):
            usual = [f"{keys}[g] % {extent}", f"g // {self.size(rng.choice([4, 20, 64]))} % {extent}"]
            return node(rng.choice(usual)) if rng.random() < 0.6 else self.index(scope, extent, 1)

        def update():
            value = rng.choice(["1", "{}", "{}"])
            if type in FLOATS:  # exact sums, whatever the order, and no zero whose sign could win
                value = f"int64({value}) % 16 - 7.5"
            call = (
                f"cuda.atomic.{rng.choice(names)}({rng.choice(targets)}, ({', '.join(['{}'] * len(shape))})"
            )
            parts = [*map(index, shape), *(self.integer(scope, 1) for _ in range(value.count("{}")))]
            return node(f"{call}, {type}({value}))", *parts)

        if (
            names == ["max"] and len(shape) == 1 and rng.random() < 0.6
        ):  # a plain read may spare the atomic, whoever wins the race
            key, top = f"{type}({keys}[g] | 1)", targets[0]
            return node(f"if {key} > {top}[0]:\n    cuda.atomic.max({top}, 0, {key})")
        updates = tuple(update() for _ in range(rng.choice([1, 1, 2, 3])))
        self.has_tallies = True
        return self.pick(
            (2, lambda: wrapper(rng.choice(["{}", "if g < n:\n    {}"]), updates)),
            (1, lambda: wrapper("if {}:\n    {}", self.condition(scope, 1), updates)),
            (1, lambda: wrapper(f"for _ in range(g, n * 2, {world.threads}):\n    {{}}", updates)),
        )

    def statistics(self, scope):
        """Update each column of a table with an atomic of its own kind."""
        world, rng = self.world, self.rng
        type, rows = rng.choice(["int32", "int64", "uint32"]), rng.choice([(), (1,), (5,)])
        names = rng.choices(["add", "min", "max", "xor"], k=rng.randint(2, 4))
        table, keys = (
            world.array("tally", type, (*rows, len(names)), "C"),
            self.source("int32", (world.threads,)),
        )
        row = "".join(f"{keys}[g] % {each}, " for each in rows)
        self.has_tallies = True
        updates = (
            node(f"cuda.atomic.{name}({table}, ({row}{column}), {type}({{}}))", self.integer(scope, 1))
            for column, name in enumerate(names)
        )
        return wrapper(rng.choice(["{}", "if g < n:\n    {}"]), tuple(updates))

    def adjacent_numbers(self, scope):
        """Read some adjacent numbers of a row, as of a point or a small matrix, and write a row."""
        world, rng, type = self.world, self.rng, self.rng.choice(["float32", "float32", "int32", "float64"])
        wide, written, s = rng.choice([2, 3, 3, 4, 4, 6, 9, 12]), rng.randint(2, 4), world.name("s")
        source, target = (
            world.array(stem, type, (world.threads, n)) for stem, n in (("a", wide), ("out", written))
        )
        rows = ["g", "g", f"{self.source('int32', (world.threads,))}[g] % {world.threads}"]
        read = range(first := rng.choice([0, 0, 1]), max(wide - rng.choice([0, 0, 1]), first + 1))
        row, place = rng.choice(rows), rng.choice(["g", "g", f"{world.threads - 1} - g"])
        lines = [f"{s} = {''.join(f'{source}[{row}, {k}], ' for k in read)}"]
        terms = (" - ".join(f"{s}[{k % len(read)}]" for k in range(at, 12, written)) for at in range(written))
        lines.append(f"{', '.join(f'{target}[{place}, {k}]' for k in range(written))} = {', '.join(terms)}")
        return wrapper(
            rng.choice(["{}", "if g < n:\n    {}", "if g % 7:\n    {}"]), (node("\n".join(lines)),)
        )

    def inner_loop(self, scope):
        """Give each thread a loop of its own: a product, a sparse row, a search or an iteration."""
        world, rng, type = self.world, self.rng, self.usual_type()
        kind, length = rng.choice(["product", "product", "sparse", "search", "iteration"]), rng.randint(2, 7)
        image, k, total = self.image(2 if kind == "product" else 1), world.name("k"), world.name("total")
        i, target = image.place[0], world.array("out", type, image.shape())
        if kind == "product":
            left, right = (
                self.source(type, (image.sizes[1], length)),
                self.source(type, (length, image.sizes[0])),
            )
            trips = rng.choice([self.size(length), f"{left}.shape[1]"])
            product = f"{left}[{image.place[1]}, {k}] * {right}[{k}, {i}]"
            loop = f"for {k} in range({trips}):\n    {total} = {type}({total} + {product})"
        elif kind == "sparse":
            starts = f"np.cumsum(np.arange({world.threads + 1}) ** 3 % {length}, dtype=np.int32)"
            starts = world.define(world.arguments, "starts", starts)
            columns = world.array("a", "int32", (world.threads * length,))
            value = f"{self.source(type, (40,))}[{columns}[{k}] % 40]"
            loop = f"for {k} in range({starts}[{i}], {starts}[{i} + 1]):"
            loop += f"\n    {total} = {type}({value} - {total})"
        elif kind == "search":
            keys, wanted = self.source(type, (8 * length,)), self.source(type, image.sizes)
            loop = (
                f"low, high = 0, len({keys})\nwhile low < high:\n    {k} = (low + high) // 2\n"
                f"    if {keys}[{k}] < {wanted}[{i}]:\n        low = {k} + 1\n    else:\n        high = {k}\n"
                f"{total} = {type}(low)"
            )
        else:
            loop = (
                f"z{k}, {k} = float32({i} % 13) / float32(9), 0\n"
                f"while {k} < {self.size(length)} and z{k} < 4:\n"
                f"    z{k}, {k} = z{k} * z{k} + float32(0.3), {k} + 1\n{total} = {type}({k} + z{k})"
            )
        body = node(f"{total} = {type}(0)\n{loop}\n{target}[{image.subscript()}] = {total}")
        return self.guarded(scope, image, target, (body,))
