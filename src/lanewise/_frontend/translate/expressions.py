"""From expressions to items."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from lanewise._builtins.printing import specified
from lanewise._forks import IMPORTING
from lanewise._frontend.source.literals import Literal, folded
from lanewise._frontend.source.operators import OPERATORS
from lanewise._frontend.source.rewriting import as_written
from lanewise._frontend.source.syntax import Located, Source
from lanewise._frontend.translate.flow import fork
from lanewise._frontend.translate.frame import Frame
from lanewise._frontend.translate.iterators import is_iterator
from lanewise._frontend.translate.names import look_up, target_name
from lanewise._frontend.translate.objects import attributes
from lanewise._frontend.translate.objects.conversions import shown
from lanewise._frontend.translate.objects.site import CallSite, overrides
from lanewise._frontend.translate.operators import apply, container_hint, try_apply
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.nodes import Constant, Value
from lanewise._language.builder import reading
from lanewise._language.bundles import EnumMember, Formatted, Invocable
from lanewise._language.constants import item_of
from lanewise._language.items import NONE, Array, Item, Record, Scalar, Static, Tuple
from lanewise._language.objects import classes_in, python_value
from lanewise._language.optionals import present
from lanewise._types.classes import MISSING, defines


class InnerFunction(NamedTuple):
    """A function that is defined inside another, and the call of that other one whose variables it reads."""

    source: Source
    frame: Frame


class Closure(Invocable):
    """A function defined in a kernel. The tag is an `InnerFunction`, and the parts are its defaults."""

    @property
    def function(self) -> InnerFunction:
        assert isinstance(self.tag, InnerFunction)
        return self.tag


def evaluate(frame: Frame, node: ast.expr) -> Item:
    reader = READERS.get(type(node))
    if reader is None:
        raise frame.unsupported(node)
    return reader(frame, node)


def evaluate_collection(frame: Frame, node: ast.expr) -> Item:
    """Evaluate what is used up at once, so that a generator can be taken for a list."""
    return READERS[ast.ListComp](frame, node) if isinstance(node, ast.GeneratorExp) else evaluate(frame, node)


def condition(frame: Frame, node: ast.expr) -> Value:
    """Return the truth of an expression, whose own value is not needed."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        operand = condition(frame, node.operand)
        return frame.at(node).op("not", operand)
    if not isinstance(node, ast.BoolOp):
        return _truth(frame, node, evaluate(frame, node))
    settles = TRUE if isinstance(node.op, ast.Or) else FALSE
    result = condition(frame, node.values[0])
    for part in node.values[1:]:
        if result == settles:
            break
        if isinstance(result, Constant):
            result = condition(frame, part)
            continue
        arms = partial(Scalar, settles), partial(_tested, frame, part)
        frame.at(node)
        (result,) = fork(frame, result, *(arms if settles is TRUE else arms[::-1])).leaves()
    return result


def is_decided(frame: Frame, test: ast.expr, truth: Value) -> bool:
    """Return whether a test is known while compiling, so that only the arm that it takes is translated."""
    if not isinstance(truth, Constant):
        return False
    if frame.literals and not frame.translation.prunes_arguments and _reads_literal(frame, test):
        frame.translation.typed_dead_code = True
        return False
    return True


def attribute(frame: Frame, node: ast.Attribute, owner: Item) -> Item:
    return _named(frame, node, named_attribute(frame, node, owner, node.attr), owner)


def named_attribute(frame: Frame, node: Located, owner: Item, name: str) -> Item:
    site, held, table = CallSite(frame, node), present(frame.at(node), owner), frame.translation.overloads
    if table and not frame.is_builtin and (("attribute", name) in table or ("method", name) in table):
        with IMPORTING:
            from lanewise._frontend.translate import overloads

        result = overloads.attribute(site, held, name)
    else:
        result = attributes.read(site, held, name)
    if result is None:
        raise frame.error(node, f"`{owner.type}` has no attribute `{name}`", hint=container_hint(owner))
    return result


def subscript(frame: Frame, node: ast.Subscript, owner: Item, index: Item) -> Item:
    return _named(frame, node, apply(frame, node, operator.getitem, owner, index), owner)


def closure(frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Closure:
    defaults = [evaluate(frame, part) for part in (*node.args.defaults, *node.args.kw_defaults) if part]
    return Closure(tuple(defaults), InnerFunction(frame.source.inner(node), frame))


def bind(frame: Frame, node: Located, name: str, item: Item) -> None:
    """Assign to a variable. A view takes the variable's name in messages."""
    name = target_name(frame, node, name)
    if name == frame.source.receiver:
        raise frame.error(node, f"a method cannot assign to `{name}` as a whole", hint="assign to its fields")
    if isinstance(item, Array | Record) and not item.name.isidentifier() and not is_iterator(frame, item):
        frame.build.rename(item.base, item.name, as_written(name))
        item = replace(item, name=as_written(name))
    frame.assign(name, item)


def spread(frame: Frame, nodes: Iterable[ast.expr]) -> list[Item]:
    """Evaluate arguments or the items of a tuple, some of which may be starred."""
    items: list[Item] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            items.append(evaluate(frame, node))
            continue
        whole = evaluate_collection(frame, node.value)
        parts = try_apply(frame, node, tuple, whole)
        if not isinstance(parts, Tuple):
            raise frame.error(node, f"`*` needs a tuple or a vector, not `{whole.type}`")
        items += parts.items
    return items


def _named(frame: Frame, node: ast.expr, item: Item, owner: Item) -> Item:
    """Let a view be called by the text of its expression in messages."""
    if isinstance(item, Array | Record) and isinstance(owner, Array | Record) and not frame.is_builtin:
        return replace(item, name=frame.source.quote(node))
    return item


def _truth(frame: Frame, node: ast.expr, item: Item) -> Value:
    if isinstance(item, Scalar) and item.type.kind == "bool":
        return item.value
    return apply(frame, node, operator.truth, item).leaves()[0]


def _tested(frame: Frame, node: ast.expr) -> Item:
    return Scalar(condition(frame, node))


def _reads_literal(frame: Frame, node: ast.AST) -> bool:
    """Return whether a test depends on the value of a parameter that was given a constant."""
    match node:
        case ast.Name(name):
            return name in frame.literals
        case ast.Call(ast.Name("isinstance")) | ast.Compare(ops=[ast.Is() | ast.IsNot()]):
            return False
    return any(_reads_literal(frame, part) for part in ast.iter_child_nodes(node))


def _item(frame: Frame, node: ast.expr, operand: Item | Literal) -> Item:
    return operand if isinstance(operand, Item) else item_of(frame.at(node), operand)


def _arithmetic(frame: Frame, node: ast.BinOp | ast.UnaryOp | ast.Constant) -> Item:
    return _item(frame, node, _operand(frame, node))


def _operand(frame: Frame, node: ast.expr) -> Item | Literal:
    """Evaluate operators, keeping literals as Python numbers. A long sum does not recurse."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, int | float | complex) else Static(node.value)
    if isinstance(node, ast.UnaryOp):
        if isinstance(node.op, ast.Not):
            return _tested(frame, node)
        return _operate(frame, node, _operand(frame, node.operand))
    if not isinstance(node, ast.BinOp):
        return evaluate(frame, node)
    spine = [node]
    while isinstance(spine[-1].left, ast.BinOp):
        spine.append(spine[-1].left)
    result = _operand(frame, spine[-1].left)
    for step in reversed(spine):
        result = _operate(frame, step, result, _operand(frame, step.right))
    return result


def _operate(frame: Frame, node: ast.BinOp | ast.UnaryOp, *operands: Item | Literal) -> Item | Literal:
    if not any(isinstance(operand, Item) for operand in operands):
        result = folded(node.op, *operands)
        if result is not None:
            return result
    items = [_item(frame, node, operand) for operand in operands]
    return apply(frame, node, OPERATORS[type(node.op)], *items)


def _boolean(frame: Frame, node: ast.BoolOp) -> Item:
    result, is_or = evaluate(frame, node.values[0]), isinstance(node.op, ast.Or)
    for previous, part in zip(node.values, node.values[1:], strict=False):
        truth = _truth(frame, previous, result)
        if is_decided(frame, previous, truth):
            if (truth == TRUE) == is_or:
                break
            result = evaluate(frame, part)
            continue
        kept = (
            Scalar(TRUE if is_or else FALSE)
            if isinstance(result, Scalar) and result.value is truth
            else result
        )
        arms = partial(_same, kept), partial(evaluate, frame, part)
        frame.at(node)
        result = fork(frame, truth, *(arms if is_or else arms[::-1]))
    return result


def _same(item: Item) -> Item:
    return item


def _conditional(frame: Frame, node: ast.IfExp) -> Item:
    truth = condition(frame, node.test)
    if is_decided(frame, node.test, truth):
        return evaluate(frame, node.body if truth == TRUE else node.orelse)
    frame.at(node)
    return fork(frame, truth, partial(evaluate, frame, node.body), partial(evaluate, frame, node.orelse))


def _compare(frame: Frame, node: ast.Compare) -> Item:
    return _chain(frame, node, evaluate(frame, node.left), list(zip(node.ops, node.comparators, strict=True)))


def _chain(frame: Frame, node: ast.Compare, left: Item, links: Sequence[tuple[ast.cmpop, ast.expr]]) -> Item:
    """Translate `left < b < c`, which evaluates each operand once and stops at the first false link."""
    (relation, operand), *rest = links
    if isinstance(relation, ast.In | ast.NotIn):
        right = _tuple(frame, operand) if isinstance(operand, ast.Set) else evaluate(frame, operand)
        if isinstance(operand, ast.Set) and any(
            defines(cls, "__eq__") for cls in (*classes_in(left), *classes_in(right))
        ):
            raise frame.unsupported(operand)  # which items it compares would depend on their hashes
        result = apply(frame, node, operator.contains, right, left)
        if isinstance(relation, ast.NotIn):
            result = apply(frame, node, operator.not_, result)
    else:
        right = evaluate(frame, operand)
        result = apply(frame, node, OPERATORS[type(relation)], left, right)
    if not rest:
        return result
    truth, further = _truth(frame, node, result), partial(_chain, frame, node, right, rest)
    if isinstance(truth, Constant):
        return further() if truth.value else result
    return fork(frame, truth, further, partial(Scalar, FALSE))


def _tuple(frame: Frame, node: ast.Tuple | ast.Set) -> Item:
    return Tuple(tuple(spread(frame, node.elts)))


def _slice(frame: Frame, node: ast.Slice) -> Item:
    bounds = [evaluate(frame, part) if part else NONE for part in (node.lower, node.upper, node.step)]
    return apply(frame, node, slice, *bounds)


def _formatted(frame: Frame, node: ast.JoinedStr) -> Item:
    parts = (
        _field(frame, part) if isinstance(part, ast.FormattedValue) else evaluate(frame, part)
        for part in node.values
    )
    return Formatted(tuple(parts))


def _specification(frame: Frame, node: ast.expr) -> str:
    parts = [python_value(each) for each in evaluate(frame, node).children()]
    if any(each is MISSING for each in parts):
        raise frame.error(node, "a format specification must be known while compiling")
    return "".join(map(str, parts))


def _field(frame: Frame, node: ast.FormattedValue) -> Item:
    """Return what one pair of braces in an f-string shows."""
    item, site = evaluate(frame, node.value), CallSite(frame, node.value)
    if node.format_spec and (spec := _specification(frame, node.format_spec)):
        if node.conversion >= 0 or overrides(item, "__format__"):
            raise frame.error(
                node.value, "a format specification cannot follow a conversion, or go to `__format__`"
            )
        return specified(frame.at(node.value), item, spec)
    if node.conversion not in (ord("r"), ord("a")):
        return shown(site, item, *["__format__"] * (node.conversion < 0), "__str__", "__repr__")
    if isinstance(item, Static | EnumMember) and (value := python_value(item)) is not MISSING:
        return Static(reading(frame.build, repr if node.conversion == ord("r") else ascii, value))
    return shown(site, item, "__repr__")


def _assignment(frame: Frame, node: ast.NamedExpr) -> Item:
    item = evaluate(frame, node.value)
    bind(frame, node, node.target.id, item)
    return item


# Calls and comprehensions assign to variables, so the modules that read them add themselves.
READERS: dict[type[ast.AST], Callable[[Frame, Any], Item]] = {
    ast.Name: look_up,
    ast.Constant: _arithmetic,
    ast.BinOp: _arithmetic,
    ast.UnaryOp: _arithmetic,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Compare: _compare,
    ast.Attribute: lambda frame, node: attribute(frame, node, evaluate(frame, node.value)),
    ast.Subscript: lambda frame, node: subscript(
        frame, node, evaluate(frame, node.value), evaluate(frame, node.slice)
    ),
    ast.Tuple: _tuple,
    ast.List: lambda frame, node: Tuple(tuple(spread(frame, node.elts)), list),
    ast.Slice: _slice,
    ast.JoinedStr: _formatted,
    ast.NamedExpr: _assignment,
    ast.Lambda: closure,
}
