"""The arrays of a random kernel: inputs that all threads read, and outputs of which each thread owns a part.

Views may overlap in any way, as long as the same bytes belong to the same thread in all of them.
"""

from dataclasses import dataclass, replace

from fuzz.world import FLOATS, INTEGERS, Cells, size_of

_WIDTHS = [2, 2, 3, 3, 4, 4, 4, 5, 6, 8, 11]
_LENGTHS = range(2, 17)  # of vectors


def table(name, type, shape):
    return Cells(f"{name}[{', '.join(['{}'] * len(shape))}]", type, tuple(shape), len(shape), name)


def own_row(name, type, width, slot, **details):
    row = f"{name}[{slot}]"
    return Cells(f"{name}[{slot}, {{}}]", type, (width,), 1, row=row, whole=row, **details)


def owned(name, type, shape):
    """Return the cells of an array that only one thread sees, such as a local one."""
    cells = table(name, type, shape)
    return replace(cells, array="", row=name, whole=name) if len(shape) == 1 else replace(cells, array="")


@dataclass(frozen=True)
class _View:
    """An array with a row for each thread and one to spare."""

    text: str
    type: str
    width: int
    slot: str
    has_dense_rows: bool
    is_contiguous: bool
    is_aligned: bool


class Memory:
    def __init__(self, world):
        self.world, self.rng = world, world.rng
        self.inputs, self.own = [], []
        rng = self.rng
        for _ in range(rng.randint(2, 4)):
            self.inputs.append(self.input())
        for _ in range(rng.randint(0, 1) if world.has_views else rng.randint(1, 3)):
            self.own.append(self.output())
        if world.has_views:
            self.add_views()
        if world.has_records:
            self.add_records()
        if world.has_matrices:
            self.add_matrices()
        if rng.random() < 0.3:
            type = rng.choice(world.numeric)
            self.inputs.append(Cells(world.define(world.arguments, "scalar", f"{type}(5)"), type))
        if rng.random() < 0.15:
            type, length = rng.choice(world.numeric), rng.choice([3, 8, 40])
            numbers = f"(np.arange({length}) * 7 % 11).astype({type}.dtype)"
            self.inputs.append(table(world.define(world.constants, "TABLE", numbers), type, (length,)))

    def input(self):
        world, rng, threads = self.world, self.rng, self.world.threads
        type, width = rng.choice(world.types), rng.choice(_WIDTHS)
        if world.has_vectors and type != "boolean" and rng.random() < 0.4:
            name = world.array("a", type, (threads + 1, width), "C", wrapped="cuda.as_vectors({})")
            return Cells(f"{name}[{{}}][{{}}]", type, (threads + 1, width), 1, name)
        padded = tuple(extent + rng.randint(0, 2) for extent in world.extents)
        shapes = [(threads,), (threads + 5,), (4 * threads + 3,), (rng.randint(1, 40),), (threads, width)]
        shape = rng.choice([*shapes, (width, threads), padded, padded[::-1]])
        return table(world.array("a", type, shape), type, shape)

    def line(self):
        type = self.rng.choice(self.world.types)
        return table(self.world.array("a", type, (9,)), type, (9,))

    def slot(self):
        """Return a number from 0 to `threads - 1` that is another in each thread."""
        threads = self.world.threads
        stride = self.rng.choice([factor for factor in (3, 5, 7, 11, 13) if threads % factor])
        return self.rng.choice(["g", "g", "g", "g", f"{threads - 1} - g", f"g * {stride} % {threads}"])

    def output(self):
        world, rng, threads = self.world, self.rng, self.world.threads
        type, width, layout = rng.choice(world.types), rng.choice(_WIDTHS), rng.choice(world.layouts)
        slot = self.slot() if rng.random() < 0.85 else f"g - {threads}"
        if world.has_vectors and type != "boolean" and rng.random() < 0.3:
            name = world.array("out", type, (threads, width), "C", wrapped="cuda.as_vectors({})")
            return Cells(f"{name}[{slot}][{{}}]", type, (width,), whole=f"{name}[{slot}]")
        is_aligned = layout != "misaligned"
        if rng.random() < (0.5 if world.has_vectors else 0.25):
            name = world.array("out", type, (threads, width), layout)
            return own_row(name, type, width, slot, is_aligned=is_aligned)
        shape, subscript = rng.choice(
            [
                ((threads,), slot),
                ((width, threads), f"{{}}, {slot}"),
                ((threads * width,), f"{width} * ({slot}) + {{}}"),
                (world.extents, ", ".join(world.axes)),
                (world.extents[::-1], ", ".join(world.axes[::-1])),
            ]
        )
        text = f"{world.array('out', type, shape, layout)}[{subscript}]"
        return Cells(text, type, (width,) * text.count("{}"), is_aligned=is_aligned)

    def add_views(self):
        """Add several ways into one buffer. Some are arguments, and the kernel makes the others."""
        world, rng = self.world, self.rng
        is_punned = not world.suits_numba and rng.random() < 0.5
        type, width = rng.choice(world.numeric), rng.choice([1, 1, 2, 4, 4, 6, 8, 16])
        layout = "C" if is_punned or rng.random() < 0.6 else rng.choice(["F", "spaced", "reversed"])
        spare = rng.random() < 0.2  # a column between the rows that nobody writes
        name = world.array("out", type, (world.threads + 1, width + spare), layout)
        if spare:
            column = world.define(world.arguments, "a", f"{name}[:, -1]")
            self.inputs.append(table(column, type, (world.threads + 1,)))
            name = world.define(world.arguments, "out", f"{name}[:, :-1]")
        first = _View(name, type, width, self.slot(), layout == "C", layout == "C" and not spare, True)
        for number in range(rng.randint(2, 4)):
            view, on_host = first, rng.random() < 0.5
            if number and rng.random() < 0.3:  # the first thread's index wraps round to the spare row
                view = replace(view, text=f"{name}[1:]", slot=f"{view.slot} - 1")
            elif number and rng.random() < 0.25:
                view = replace(view, text=f"{name}[::-1]", slot=f"{world.threads} - ({view.slot})")
                view = replace(view, is_contiguous=False)
            for _ in range(rng.randint(0, 2) if number else 0):
                view = (
                    self.reinterpreted(view, on_host) if is_punned and rng.random() < 0.6 else self.cut(view)
                )
            self.own.append(replace(self.cells_of(view, on_host), is_punned=is_punned))

    def cut(self, view):
        columns = self.rng.choice(["1:", ":-1", "::-1", "::2", "1::2"]) if view.width > 1 else ":"
        kept = range(view.width)[slice(*(int(bound) if bound else None for bound in columns.split(":")))]
        return replace(
            view,
            text=f"{view.text}[:, {columns}]",
            width=len(kept),
            has_dense_rows=view.has_dense_rows and kept.step == 1,
            is_contiguous=False,
        )

    def reinterpreted(self, view, on_host):
        size, text = view.width * size_of(view.type), view.text
        if not view.has_dense_rows:
            return view
        type = self.rng.choice([type for type in INTEGERS + self.world.floats if size % size_of(type) == 0])
        if (
            on_host and size > size_of(type) > 1 and self.rng.random() < 0.2
        ):  # its elements straddle the others
            size -= size_of(type)
            view, text = replace(view, is_contiguous=False), f"{text}.view(uint8)[:, 1:{size + 1}]"
        is_aligned = view.is_aligned and size_of(type) <= size_of(view.type) and text == view.text
        return replace(
            view, text=f"{text}.view({type})", type=type, width=size // size_of(type), is_aligned=is_aligned
        )

    def cells_of(self, view, on_host):
        world, rng, type, width, slot = self.world, self.rng, view.type, view.width, view.slot

        def named(text, in_kernel=not on_host):
            return world.define(world.locals if in_kernel else world.arguments, "view", text)

        forms = ["column"] * (6 if width == 1 else 1) + ["rows", "rows", "turned", "row"]
        forms += ["flat"] * (view.is_contiguous and not (world.suits_numba and not on_host))
        forms += ["vectors"] * 2 * (view.has_dense_rows and width in _LENGTHS and not world.suits_numba)
        match rng.choice(forms):
            case "column":
                name = named(f"{view.text}[:, {rng.randrange(width)}]")
                return Cells(f"{name}[{slot}]", type, is_aligned=view.is_aligned)
            case "rows":
                return own_row(named(view.text), type, width, slot, is_aligned=view.is_aligned)
            case "turned":
                name = named(f"{view.text}.T")
                return Cells(f"{name}[{{}}, {slot}]", type, (width,), 1, row=f"{name}[:, {slot}]")
            case "row":
                row = named(f"{named(view.text)}[{slot}]", in_kernel=True)
                return replace(owned(row, type, (width,)), is_aligned=view.is_aligned)
            case "flat":
                return Cells(
                    f"{named(f'{view.text}.reshape(-1)')}[{width} * ({slot}) + {{}}]", type, (width,)
                )
        name = named(f"{view.text}.view(cuda.vector_type({type}, {width}))[:, 0]")
        return Cells(f"{name}[{slot}][{{}}]", type, (width,), whole=f"{name}[{slot}]")

    def add_records(self):
        """Add an input and an output of one dtype, whose fields are scalars, arrays and a further record."""
        world, rng, threads = self.world, self.rng, self.world.threads
        fields, leaves = [], []
        for number in range(rng.randint(2, 4)):
            type, shape = rng.choice(world.types), rng.choice([(), (), (), (3,), (4,), (2, 2), (19,)])
            dtype, path = f"{type}.dtype, {shape}", [f"f{number}"]
            if rng.random() < 0.2:
                dtype, path = f"[('pad', 'u1'), ('inner', {dtype})]", [*path, "inner"]
            fields.append(f"('f{number}', {dtype})")
            leaves.append((path, type, shape))
        dtype = f"np.dtype([{', '.join(fields)}], align={rng.random() < 0.6})"
        dtype = world.define(world.constants, "RECORD", dtype)
        source, target = (world.array(stem, dtype, (threads,)) for stem in ("records", "kept"))
        slot = self.slot()
        self.records = source, f"{target}[{slot}]", dtype
        reference = world.define(world.locals, "record", f"{target}[{slot}]")
        for path, type, shape in leaves:
            dotted, keyed = "".join(f".{name}" for name in path), "".join(f"[{name!r}]" for name in path)
            holes = f"[{', '.join(['{}'] * len(shape))}]" * bool(shape)
            text = rng.choice([f"{source}[{{}}]{dotted}", f"{source}{keyed}[{{}}]"]) + holes
            self.inputs.append(Cells(text, type, (threads, *shape), 1 + len(shape), ""))
            column = world.define(world.arguments, "view", target + keyed)  # overlaps the records
            places = [f"{target}[{slot}]{dotted}", f"{reference}{keyed}", f"{target}{keyed}[{slot}]"]
            for place in rng.sample([*places, f"{column}[{slot}]"], rng.randint(1, 2)):
                self.own.append(owned(place, type, shape) if shape else Cells(place, type))

    def add_matrices(self):
        """Add an input and an output that hold matrices, as their elements or on their last two axes."""
        world, rng, threads = self.world, self.rng, self.world.threads
        base, rows = rng.choice([*FLOATS[2:] * 3, "int16", "uint32"]), rng.choice([2, 2, 3, 3, 3, 4, 4, 5, 8])
        sides = rows, rng.choice([rows, rows, 2, 3, 4] if rows < 5 else [2, 3])
        name = f"cuda.{base}x{sides[0]}x{sides[1]}"
        as_elements = f"{{}}.reshape({threads}, -1).view({name}.dtype)[:, 0]"
        source, target = (
            world.array(stem, base, (threads, *sides), "C", "tame", rng.choice(["{}", as_elements]))
            for stem in ("a", "out")
        )
        target += f"[{self.slot()}]"
        self.matrices = name, base, sides, source, target
        self.inputs.append(Cells(f"{source}[{{}}][{{}}, {{}}]", base, (threads, *sides), 1))
        self.own.append(Cells(f"{target}[{{}}, {{}}]", base, sides))
