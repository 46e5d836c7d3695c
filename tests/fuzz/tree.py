"""Random kernels as trees of source templates, and the ways to make one smaller.

An idiom that avoids a race is one template, so whatever is cut from a tree, the kernel stays free of races.
"""

import re
import textwrap
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Node:
    """Source with a `{}` for each part. A part is a node, or a tuple of statements on a line of its own."""

    template: str
    parts: tuple = ()
    simplest: str | None = None  # an expression that can always stand in; equal for those of one kind
    is_wrapper: bool = False  # whether one of its blocks can stand in for the statement

    def __str__(self):
        parts = iter(self.parts)

        def fill(hole):
            part = next(parts)
            text = str(part) if isinstance(part, Node) else "\n".join(map(str, part)) or "pass"
            return textwrap.indent(text, hole[1])

        return re.sub(r"( *)\{\}", fill, self.template)


def node(template, *parts, **details):
    return Node(template, parts, **details)


def wrapper(template, *parts):
    return Node(template, parts, is_wrapper=True)


def fixed(*statements):
    """Return statements of which none may be cut without the others."""
    return Node("\n".join(["{}"] * len(statements)), statements)


def smaller(tree):
    """Yield the trees that are one cut smaller, the larger cuts first."""
    yield from _cuts(tree, _fewer_statements)
    yield from _cuts(tree, _simpler_expressions)


def _cuts(tree, cut):
    yield from cut(tree)
    parts = tree.parts if isinstance(tree, Node) else tree
    for place, part in enumerate(parts):
        for changed in _cuts(part, cut):
            whole = (*parts[:place], changed, *parts[place + 1 :])
            yield replace(tree, parts=whole) if isinstance(tree, Node) else whole


def _fewer_statements(block):
    if isinstance(block, Node):
        return
    length = len(block) // 2
    while length > 1:
        yield from ((*block[:start], *block[start + length :]) for start in range(0, len(block), length))
        length //= 2
    for place, statement in enumerate(block):
        inner = [part for part in statement.parts if statement.is_wrapper and isinstance(part, tuple)]
        for instead in ((), *inner):
            yield (*block[:place], *instead, *block[place + 1 :])


def _simpler_expressions(tree):
    if isinstance(tree, Node) and tree.simplest and tree.parts:
        yield node(tree.simplest, simplest=tree.simplest)
        yield from (part for part in tree.parts if part.simplest == tree.simplest)


def shrink(tree, still_fails):
    """Return a tree that still fails and from which no single cut does, unless `still_fails` gives up."""
    skipped, has_shrunk = 0, False
    while True:
        # Going on from the last cut that worked saves trying the ones before it again and again.
        for place, candidate in enumerate(smaller(tree)):
            if place >= skipped and still_fails(candidate):
                tree, skipped, has_shrunk = candidate, place, True
                break
        else:
            if not has_shrunk:
                return tree
            skipped, has_shrunk = 0, False
