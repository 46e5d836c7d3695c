"""Runs steps on a stack of expressions. What is wrong here is caught when the result is compiled back."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, TypeAlias

from lanewise._frontend.source.decompiler.constants import as_expression
from lanewise._frontend.source.decompiler.instructions import Body, Unreadable
from lanewise._frontend.source.decompiler.steps import Step
from lanewise._frontend.source.operators import SYNTAX

Stack: TypeAlias = list[Any]  # expressions, and the parts of a statement that is not yet whole

COMPARISONS = ("COMPARE_OP", "IS_OP", "CONTAINS_OP")
_UNARY = {"NEGATIVE": ast.USub, "POSITIVE": ast.UAdd, "INVERT": ast.Invert, "NOT": ast.Not}
_CONVERSIONS = (-1, *b"sra")


@dataclass(eq=False)
class _Unpacking:
    """An assignment to several targets, not all of which have been seen yet."""

    value: Any
    count: int
    star: int | None = None
    targets: dict[int, ast.expr] = field(default_factory=dict)


@dataclass(eq=False)
class _UnpackedItem:
    """An unpacked item that awaits its target."""

    whole: _Unpacking
    index: int


@dataclass(eq=False)
class _Chain:
    """A chained comparison that awaits its next operand."""

    start: ast.Compare


@dataclass(eq=False)
class _FirstIterable:
    """What a comprehension runs over, which the code around it evaluates."""

    value: ast.expr

    def given_to(self, comprehension: Any) -> Any:
        comprehension.generators[0].iter = self.value
        return comprehension


class StackEvaluator:
    """Acts as Python's interpreter does, but with syntax trees on its stack in place of values."""

    def __init__(self, define: Callable[[Body], ast.FunctionDef | ast.expr]) -> None:
        self._define = define
        self._clock = itertools.count()
        self._ages: dict[object, int] = {}  # the order of evaluation, which swaps hide
        self._written_out: set[ast.expr] = set()  # tuples that were built item by item

    def push(self, stack: Stack, step: Step, value: Any) -> None:
        self._ages[value] = next(self._clock)
        if step.position.lineno and not hasattr(value, "lineno"):
            value.lineno = step.position.lineno
        stack.append(value)

    def run(self, stack: Stack, step: Step) -> ast.stmt | None:
        """Apply a step that does not branch, and return the statement that it completes, if any."""
        name, argument = step.name, step.argument
        match name.split("_"):
            case ["COPY"]:
                stack.append(stack[-argument])
            case ["SWAP"]:
                stack[-1], stack[-argument] = stack[-argument], stack[-1]
            case ["PASS"]:
                return ast.Pass()
            case ["STORE", *_]:
                target = _target(stack, step)
                return self._store(stack, target, stack.pop())
            case ["DELETE", *_]:
                return ast.Delete([_target(stack, step)])
            case ["POP", "TOP"]:
                return self._discard(stack, step)
            case ["UNPACK", kind]:
                star = argument & 255 if kind == "EX" else None
                count = argument if star is None else star + 1 + (argument >> 8)
                whole = _Unpacking(stack.pop(), count, star)
                stack += (_UnpackedItem(whole, index) for index in reversed(range(count)))
            case ["RETURN", "VALUE"]:
                return ast.Return(stack.pop())
            case ["RAISE", "VARARGS"]:
                return _raise(_take(stack, argument))
            case _:
                self.push(stack, step, self._value(stack, step))
        return None

    def _discard(self, stack: Stack, step: Step) -> ast.stmt | None:
        if len(stack) == 1:
            return ast.Expr(stack.pop())
        while step.name == "POP_TOP" and step.next:  # of two stores to one variable, Python drops the first
            step = step.next
        if step.name != "STORE":
            raise Unreadable(step.position.lineno)
        return self._store(stack, _target(stack, step), stack.pop())

    def _store(self, stack: Stack, target: Any, value: Any) -> ast.stmt | None:
        """Assign a value to a target, and return the statement if that completes it."""
        if stack and stack[-1] is value:  # `x = y = value` or `(x := value)`
            stack[-1] = ast.NamedExpr(target, value)
            self._ages[stack[-1]] = self._ages.get(value, 0)
            return None
        if stack and not isinstance(value, _UnpackedItem):  # `x, y = first, second` makes no tuple
            values = sorted([*stack, value], key=self._ages.__getitem__)
            whole = _Unpacking(ast.Tuple(values), len(values))
            *stack[:], value = (_UnpackedItem(whole, values.index(part)) for part in (*stack, value))
        if isinstance(value, _UnpackedItem):
            whole = value.whole
            whole.targets[value.index] = ast.Starred(target) if value.index == whole.star else target
            if len(whole.targets) < whole.count:
                return None
            targets = [whole.targets[index] for index in range(whole.count)]
            return self._store(stack, ast.Tuple(targets), whole.value)
        if isinstance(value, ast.AugAssign):
            return value
        if isinstance(value, ast.FunctionDef):
            value.name = target.id
            return value
        targets = [target]
        while isinstance(value, ast.NamedExpr):
            targets.insert(0, value.target)
            value = value.value
        return ast.Assign(targets, value, lineno=getattr(target, "lineno", 0))

    def _value(self, stack: Stack, step: Step) -> Any:
        argument = step.argument
        match step.name.split("_"):
            case ["LOAD"] | ["LOAD", "ATTR"] | ["BINARY", "SUBSCR"]:
                return _target(stack, step)
            case ["LOAD", "CONST"]:
                return self._define(argument) if isinstance(argument, CodeType) else as_expression(argument)
            case ["LOAD", "ASSERTION", "ERROR"]:
                return ast.Assert(ast.Constant(False))
            case ["FIRST", "ITERABLE"]:
                return _FirstIterable(stack.pop())
            case ["INLINED"]:
                return stack.pop().given_to(self._define(argument))
            case ["SUPER"]:  # the argument says whether the class and the object were written out
                callee, *given = _take(stack, 3)
                return ast.Call(callee, given if argument else [], [])
            case ["ELEMENT"]:
                return ast.Yield(stack.pop())
            case ["UNARY", kind]:
                return ast.UnaryOp(_UNARY[kind](), stack.pop())
            case ["BINARY", "OP"]:
                left, right = _take(stack, 2)
                sign = SYNTAX[argument.removesuffix("=")]()
                return (ast.AugAssign if argument.endswith("=") else ast.BinOp)(left, sign, right)
            case [*_, "OP"] if step.name in COMPARISONS:
                return _compared(stack, step)
            case ["CHAIN"]:
                return _Chain(_compared(stack, argument))
            case ["CALL", *_]:
                return self._call(stack, step)
            case ["MAKE", "FUNCTION"]:
                return stack.pop()
            case ["SET", "FUNCTION", "ATTRIBUTE"]:
                return _with_attribute(argument, *_take(stack, 2))
            case ["LIST", "TO", "TUPLE"]:
                self._written_out.add(made := ast.Tuple(stack.pop().elts))
                return made
            case ["CONVERT", "VALUE"]:
                return ast.FormattedValue(stack.pop(), _CONVERSIONS[argument])
            case ["FORMAT"]:
                return _formatted(stack, *argument)
            case ["BUILD", *_]:
                return _built(stack, step)
        return _extended(stack, step)

    def _call(self, stack: Stack, step: Step) -> Any:
        if step.name == "CALL_FUNCTION_EX":
            named: Any = stack.pop() if step.argument & 1 else ast.Dict([], [])
            keywords = [
                ast.keyword(key and key.value, value)
                for key, value in zip(named.keys, named.values, strict=True)
            ]
            callee, given = _take(stack, 2)
            is_spread = given in self._written_out or (isinstance(given, ast.Tuple) and None in named.keys)
            return ast.Call(callee, given.elts if is_spread else [ast.Starred(given)], keywords)
        if step.name == "CALL_KW":
            count, names = step.argument, [name.value for name in stack.pop().elts]
        elif step.name == "CALL":
            count, names = step.argument
        else:
            raise Unreadable(step.position.lineno)
        arguments, callee = _take(stack, count), stack.pop()
        if isinstance(callee, _FirstIterable):
            return callee.given_to(stack.pop())
        if isinstance(callee, ast.FunctionDef):
            callee.decorator_list.insert(0, stack.pop())
            return callee
        if (
            len(stack) == 1
            and isinstance(stack[0], ast.Assert)
            and step.successors[0].name == "RAISE_VARARGS"
        ):
            stack[0].msg = callee
            return stack.pop()
        split = count - len(names)
        return ast.Call(callee, arguments[:split], list(map(ast.keyword, names, arguments[split:])))


def _take(stack: Stack, count: int) -> Stack:
    return [stack.pop() for _ in range(count)][::-1]


def _target(stack: Stack, step: Step) -> ast.expr:
    target: ast.expr
    if step.name.endswith("_ATTR"):
        target = ast.Attribute(stack.pop(), step.argument)
    elif step.name.endswith("_SUBSCR"):
        target = ast.Subscript(*_take(stack, 2))
    else:
        target = ast.Name(step.argument[0])
    if step.position.lineno:
        target.lineno = step.position.lineno
    return target


def _raise(operands: Stack) -> ast.stmt:
    if operands and isinstance(operands[0], ast.Assert):
        return operands[0]
    return ast.Raise(*operands)


def _compared(stack: Stack, step: Step) -> ast.Compare:
    left, right = _take(stack, 2)
    relations = {"IS_OP": (ast.Is, ast.IsNot), "CONTAINS_OP": (ast.In, ast.NotIn)}.get(step.name)
    relation = (relations[step.argument] if relations else SYNTAX[step.argument])()
    start = left.start if isinstance(left, _Chain) else ast.Compare(left, [], [])
    return ast.Compare(start.left, [*start.ops, relation], [*start.comparators, right])


def _with_attribute(kind: int, value: Any, function: ast.FunctionDef | ast.Lambda) -> ast.AST:
    """Give a function its defaults or its annotations. `kind` is the flag of `SET_FUNCTION_ATTRIBUTE`."""
    if kind == 8:  # the closure, which follows from the names that it uses
        return function
    spec = function.args
    if kind == 1:
        spec.defaults = value.elts
    elif kind == 2:
        defaults = {key.value: default for key, default in zip(value.keys, value.values, strict=True)}
        spec.kw_defaults = [defaults.get(parameter.arg) for parameter in spec.kwonlyargs]
    elif isinstance(function, ast.FunctionDef):
        if kind == 16:  # from Python 3.14 on, a function that returns them
            table: Any = next(part.value for part in ast.walk(value) if isinstance(part, ast.Return))
            pairs = zip(table.keys, table.values, strict=True)
        else:
            pairs = zip(value.elts[::2], value.elts[1::2], strict=True)
        notes = {key.value: note for key, note in pairs}
        for parameter in filter(
            None, (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg)
        ):
            parameter.annotation = notes.get(parameter.arg)
        function.returns = notes.get("return")
    return function


def _formatted(stack: Stack, conversion: int, has_specification: bool) -> ast.JoinedStr:
    specification = _joined([stack.pop()]) if has_specification else None
    value = stack.pop()
    if not isinstance(value, ast.FormattedValue):
        value = ast.FormattedValue(value, _CONVERSIONS[conversion])
    value.format_spec = specification
    return ast.JoinedStr([value])


def _joined(parts: Stack) -> ast.JoinedStr:
    return ast.JoinedStr([piece for part in parts for piece in getattr(part, "values", [part])])


def _built(stack: Stack, step: Step) -> ast.expr:
    kind, count = step.name.removeprefix("BUILD_"), step.argument
    parts = _take(stack, {"MAP": 2 * count, "CONST_KEY_MAP": count + 1}.get(kind, count))
    match kind:
        case "TUPLE":
            return ast.Tuple(parts)
        case "LIST":
            return ast.List(parts)
        case "SET":
            return ast.Set(parts)
        case "STRING":
            return _joined(parts)
        case "SLICE":
            bounds = [None if is_none(part) else part for part in parts[:2]]
            return ast.Slice(*bounds, *parts[2:])
        case "MAP":
            return ast.Dict(parts[::2], parts[1::2])
        case "CONST_KEY_MAP":
            return ast.Dict(parts[-1].elts, parts[:-1])
    raise Unreadable(step.position.lineno)


def _extended(stack: Stack, step: Step) -> Any:
    """Add to the list, set or dict that is being built."""
    if step.name in ("LIST_APPEND", "SET_ADD", "LIST_EXTEND", "SET_UPDATE"):
        whole, part = _take(stack, 2)
        if step.name == "SET_UPDATE" and isinstance(part, ast.Set) and not whole.elts:
            return part
        whole.elts.append(part if step.name in ("LIST_APPEND", "SET_ADD") else ast.Starred(part))
    elif step.name in ("MAP_ADD", "DICT_MERGE", "DICT_UPDATE"):
        value, key, whole = stack.pop(), stack.pop() if step.name == "MAP_ADD" else None, stack.pop()
        is_spread = step.name == "DICT_MERGE" and isinstance(value, ast.Dict)
        whole.keys += value.keys if is_spread else [key]
        whole.values += value.values if is_spread else [value]
    else:
        raise Unreadable(step.position.lineno)
    return whole


def is_none(tree: ast.AST | None) -> bool:
    return isinstance(tree, ast.Constant) and tree.value is None
