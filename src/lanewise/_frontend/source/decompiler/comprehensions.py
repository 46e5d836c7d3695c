"""From the flow graph of a comprehension to its clauses."""

from __future__ import annotations

import ast

from lanewise._frontend.source.decompiler.conditions import FlowNode, negated
from lanewise._frontend.source.decompiler.instructions import Unreadable


def clauses(node: FlowNode) -> tuple[ast.expr, list[ast.comprehension]]:
    """Return the element and the clauses, by following the one path that leads to the element."""
    found: list[ast.comprehension] = []
    while True:
        match node.kind, node.tree:
            case "iterable", iterable:
                node = node.exits[0].exits[0]
                found.append(ast.comprehension(node.tree.targets[0], iterable, [], 0))
                following = node.exits[0]
            case "test", test:
                following = max(node.exits, key=lambda exit: exit.index)
                found[-1].ifs.append(test if following is node.exits[0] else negated(test))
                if node.exits[0] is node.exits[1]:
                    found[-1].ifs[-1] = ast.BoolOp(ast.Or(), [test, ast.Constant(True)])
            case _, ast.Assign([target], value):  # Python makes no loop of `for target in [value]`
                found.append(ast.comprehension(target, ast.List([value]), [], 0))
                following = node.exits[0]
            case _, ast.Expr(ast.Yield(ast.expr() as element)):
                return element, found
            case _:
                raise Unreadable(node.start.position.lineno)
        if following.index <= node.index:
            raise Unreadable(node.start.position.lineno)
        node = following
