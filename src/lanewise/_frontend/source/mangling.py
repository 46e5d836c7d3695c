"""Private names: within `class Shape`, Python reads `__side` as `_Shape__side`."""

from __future__ import annotations

import ast

# The keywords of a call are missing, since Python leaves them as they are written.
_NAME_FIELDS: dict[type[ast.AST], str] = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.FunctionDef: "name",
}


def has_private_names(tree: ast.AST) -> bool:
    return any(_is_private(getattr(node, _NAME_FIELDS.get(type(node), ""), "")) for node in ast.walk(tree))


def mangle(module: ast.Module) -> None:
    """Give each private name in a tree the spelling that it has in the compiled code."""
    pending: list[tuple[ast.AST, str]] = [(module, "")]
    while pending:
        node, owner = pending.pop()
        if field := _NAME_FIELDS.get(type(node)):
            setattr(node, field, _mangled(getattr(node, field), owner))
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [_mangled(name, owner) for name in node.names]
        for child in ast.iter_child_nodes(node):
            if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt):
                pending.append((child, node.name.lstrip("_")))
            else:
                pending.append((child, owner))


def _is_private(name: str) -> bool:
    return name.startswith("__") and not name.endswith("__")


def _mangled(name: str, owner: str) -> str:
    return f"_{owner}{name}" if owner and _is_private(name) else name
