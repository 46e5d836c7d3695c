"""Rebuilds functions from their bytecode, and counts those that compile back to the same code.

    python tests/language/round_trip.py [--flat] [--kernels N] [--jumps N] [--patterns N] [PATH ...]

`--flat` gives every node one position, as in a tree that a program made.
"""

import argparse
import ast
import collections
import random
import sys
import warnings
from pathlib import Path
from types import CodeType

from lanewise._frontend.source.decompiler.function import rebuilt
from lanewise._frontend.source.decompiler.instructions import Unreadable


def functions(text, file, flat=False):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(text)
        for node in ast.walk(tree) if flat else ():
            node.lineno, node.end_lineno, node.col_offset, node.end_col_offset = 1, 1, 0, 0
        pending = [compile(tree, file, "exec")]
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        # Leave out modules and classes, and what is rebuilt only as a part of the function around it.
        if code.co_flags & 1 and code.co_name not in ("<listcomp>", "<genexpr>", "__annotate__"):
            yield code


def outcome(code):
    try:
        rebuilt(code, code.co_filename)
    except Unreadable as problem:
        return "not for kernels" if problem.syntax else "failed"
    return "rebuilt"


class Jumps:
    """Random functions that are nearly all control flow. They end, and their result tells the path taken."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def function(self, name="f"):
        lines = ["x, y, fuel = a, b, 0", *self.suite(3, False), self.rng.choice(["return x", "return x - y"])]
        return "\n    ".join([f"def {name}(a, b):", *lines]) + "\n"

    def number(self, depth):
        forms = [
            "{n} + {n}",
            "{n} if {t} else {n}",
            "{n} and {n}",
            "{n} or {n}",
            "{n} or\n{n}",
            "min({n}, {n})",
        ]
        return self.fill(forms, ["x", "y", "a", "b", "y - 2", "x % 3"], depth)

    def test(self, depth):
        forms = [
            "{t} and {t}",
            "{t} or {t}",
            "not {t}",
            "{t} if {t} else {t}",
            "{n} < {n} <= {n}",
            "{n} > {n}",
        ]
        return self.fill(forms, ["x & 1", "y > a", "b", "x not in (1, 2)", "a < x < 9"], depth)

    def fill(self, forms, leaves, depth):
        if depth == 0 or self.rng.random() < 0.4:
            return f"({self.rng.choice(leaves)})"
        first, *rest = self.rng.choice(forms).split("{")
        filled = ((self.number if part[0] == "n" else self.test)(depth - 1) + part[2:] for part in rest)
        return f"({first}{''.join(filled)})"

    def suite(self, depth, in_loop):
        lines = [line for _ in range(self.rng.randint(0, 2)) for line in self.statement(depth, in_loop)]
        endings = [f"return {self.number(2)}", *["break", "continue"] * 2 * in_loop]
        if depth < 3 and self.rng.random() < 0.35:
            lines.append(self.rng.choice(endings))
        return lines or ["pass"]

    def statement(self, depth, in_loop):
        rng = self.rng

        def clause(header, in_loop, *opening):
            return [header, *(f"    {line}" for line in (*opening, *self.suite(depth - 1, in_loop)))]

        kind = rng.choice(["if", "if", "for", "while", "endless", "plain"]) if depth else "plain"
        if kind == "plain":
            forms = ["x = (x * 3 + {}) % 101", "x, y = y, {} % 7", "y += {} % 5", "x = y = {} % 11"]
            return [rng.choice(forms).format(self.number(2))]
        if kind == "if":
            lines = clause(f"if {self.test(2)}:", in_loop)
            lines += clause(f"elif {self.test(1)}:", in_loop) if rng.random() < 0.3 else []
        elif kind == "for":
            lines = clause(f"for y in range({self.number(1)} % 4):", True)
        elif kind == "while":
            lines = clause(f"while (fuel := fuel + 1) < 30 and {self.test(2)}:", True)
        else:
            return clause("while True:", True, "if (fuel := fuel + 1) > 30: break")
        return lines + clause("else:", in_loop) if rng.random() < 0.4 else lines


class Patterns(Jumps):
    """Random functions that also have `match` statements and comprehensions."""

    def number(self, depth):
        forms = [
            "sum([k + {n} for k in (x, y)])",
            "sum(k * j for k in (x, {n}) if {t} for j in (1, k))",
            "[x - k for x, k in ((a, {n}), (b, 2))][1]",
            "max([sum([j + k for j in (k, {n})]) for k in (x, 3)])",
            "tuple(j if {t} else k for k in (a, y) for j in [k + 1])[0]",
            "int(any(k > {n} for k in (x, y)))",
        ]
        return self.fill(forms, ["x"], min(depth, 1)) if self.rng.random() < 0.2 else super().number(depth)

    def pattern(self, shape, name):
        """Return a pattern that binds `name`, if one is given. A shape is a nested tuple of `None`s."""

        def plain():
            if shape is None:
                return f"({self.rng.randint(0, 3)} as {name})" if name else str(self.rng.randint(0, 3))
            bound = self.rng.randrange(len(shape))
            names = [name * (at == bound) for at in range(len(shape))]
            parts = [
                (own or "_") if part is None and self.rng.random() < 0.5 else self.pattern(part, own)
                for part, own in zip(shape, names, strict=True)
            ]
            return f"({', '.join(parts)},)"

        return f"({' | '.join(plain() for _ in range(self.rng.choice([1, 1, 2])))})"

    def statement(self, depth, in_loop):
        rng = self.rng
        if depth == 0 or rng.random() < 0.5:
            return super().statement(depth, in_loop)
        subject, shape = rng.choice(
            [
                (f"{self.number(1)} % 4", None),
                ("x % 3, y % 2", (None, None)),
                ("a % 3, (x % 2, y % 3)", (None, (None, None))),
            ]
        )
        cases = [self.pattern(shape, rng.choice(["", "y"])) for _ in range(rng.randint(1, 3))]
        cases += rng.choice([[], ["_"], ["_" if shape else "y"]])
        lines = [f"match {subject}:"]
        for case in cases:
            lines.append(f"    case {case}{f' if {self.test(1)}' * (rng.random() < 0.3)}:")
            lines += (f"        {line}" for line in self.suite(depth - 1, in_loop))
        return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--kernels", type=int, default=0, help="modules from the kernel fuzzer")
    parser.add_argument("--jumps", type=int, default=0, help="random functions full of jumps")
    parser.add_argument("--patterns", type=int, default=0, help="those with `match` and comprehensions too")
    parser.add_argument("--flat", action="store_true")
    options = parser.parse_args()
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from fuzz.generator import generate

    files = [file for path in options.paths for file in (sorted(path.rglob("*.py")) or [path])]
    groups = {
        "files": ((file.read_bytes(), str(file)) for file in files),
        "kernels": ((str(generate(seed)), f"kernel {seed}") for seed in range(options.kernels)),
        "jumps": ((Jumps(seed).function(), f"jumps {seed}") for seed in range(options.jumps)),
        "patterns": ((Patterns(seed).function(), f"patterns {seed}") for seed in range(options.patterns)),
    }
    for name, modules in groups.items():
        counts = collections.Counter()
        for text, file in modules:
            for code in functions(text, file, options.flat):
                counts[result := outcome(code)] += 1
                if result == "failed":
                    print(f"failed: {file}:{code.co_firstlineno} {code.co_name}")
        if counts:
            print(f"{name}: {dict(counts)}")


if __name__ == "__main__":
    main()
