"""A place in the user's code where methods are called."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property  # noqa: TID251 (the user's classes have it)
from types import DynamicClassAttribute, MethodDescriptorType, WrapperDescriptorType

from lanewise._frontend.source.syntax import Located
from lanewise._frontend.translate.flow import attempt, errors_put_off, fork
from lanewise._frontend.translate.frame import Frame, TooLarge
from lanewise._frontend.translate.rules import try_rule
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value
from lanewise._language.builder import KernelBuilder, reading
from lanewise._language.bundles import Changed, EnumMember
from lanewise._language.constants import item_of
from lanewise._language.items import Item, Scalar, Static
from lanewise._language.objects import class_of, python_value
from lanewise._language.registry import Method
from lanewise._types.classes import MISSING, defines, find
from lanewise.errors import LanewiseError, TypingError

# These ask an object something and are not expected to change it, so Python may run them while compiling.
_QUERIES = {
    f"__{name}__"
    for name in "eq ne lt le gt ge bool len contains getitem index int float complex str repr format".split()  # noqa: SIM905
}


def is_property(member: object) -> bool:
    return isinstance(member, property | DynamicClassAttribute | cached_property)


def overrides(item: Item, *names: str) -> bool:
    """Return whether the user defined any of these names for the class of an item."""
    cls = class_of(item)
    return cls is not None and defines(cls, *names)


def first_method(item: Item, *names: str) -> str | None:
    """Return the first of these methods that an item has, if that is the user's."""
    cls = class_of(item)
    for name in names:
        member, is_users = find(cls or object, name)
        if member is not MISSING:
            return name if is_users else None
    return None


def is_not_implemented(item: Item) -> bool:
    return isinstance(item, Static) and item.value is NotImplemented


@dataclass(eq=False, repr=False)
class CallSite:
    """An expression of the user's, with all that is needed to call methods and rules on its behalf."""

    frame: Frame
    node: Located
    assigns_result: bool = False  # to the first operand, as `+=` does, so a method may change that too

    @property
    def build(self) -> KernelBuilder:
        return self.frame.at(self.node)

    def error(self, message: str, hint: str = "") -> TypingError:
        return self.frame.error(self.node, message, hint=hint)

    def call(self, callee: Item, /, *arguments: Item, **keywords: Item) -> Item:
        result = self.frame.translation.call(self.frame, self.node, callee, arguments, keywords)
        if not isinstance(result, Changed):
            return result
        if not self.assigns_result:
            raise self.error(
                f"this calls a method that changes its `{result.parts[1].type}`, which only a call such as "
                "`p.move()` may do",
                hint="let the method return a changed copy, made with `self.replace(...)`",
            )
        return result.parts[0]

    def apply(self, function: Hashable, *operands: Item) -> Item:
        """Call an operator or a builtin as the user's code does."""
        return self.call(Static(function), *operands)

    def rule(self, key: Hashable, /, *operands: Item, **keywords: Item) -> Item | None:
        """Apply the rule for built-in values, whatever the operands' classes define."""
        return try_rule(self.build, key, *operands, **keywords)

    def truth(self, item: Item) -> Value:
        if isinstance(item, Scalar) and item.type.kind == "bool":
            return item.value
        return self.apply(operator.truth, item).leaves()[0]

    def branch(self, condition: Value, if_true: Callable[[], Item], if_false: Callable[[], Item]) -> Item:
        if isinstance(condition, Constant):
            return if_true() if condition.value else if_false()
        self.frame.at(self.node)
        return fork(self.frame, condition, if_true, if_false)

    def invoke(self, owner: Item, name: str, /, *arguments: Item, **keywords: Item) -> Item:
        """Call a special method, which Python looks up in the class and never in the instance."""
        cls = class_of(owner)
        assert cls is not None
        member = reading(self.build, lambda _: find(cls, name)[0], python_value(owner))
        if member is None:
            raise self.error(f"`{cls.__name__}` sets `{name}` to None")

        def inline() -> Item:
            return self.call(self.bound(member, owner, name), *arguments, **keywords)

        if name not in _QUERIES and not (issubclass(cls, str) and name in ("__add__", "__radd__")):
            return inline()
        return self.ask(inline, lambda one, *rest: getattr(cls, name)(one, *rest), name, owner, *arguments)

    def bound(self, member: object, owner: Item, name: str) -> Item:
        """Return what a member of a class is when it is read through an instance."""
        build, cls = self.build, Static(class_of(owner))
        if isinstance(member, staticmethod):
            return item_of(build, member.__func__, name)
        if isinstance(member, classmethod):
            return Method(member.__func__, cls)
        if isinstance(member, property | DynamicClassAttribute):
            return self.call(Static(member.fget), owner)
        if isinstance(member, cached_property):
            return self.call(Static(member.func), owner)
        if not hasattr(type(member), "__get__"):
            return item_of(build, member, name)
        if hasattr(member, "__code__") or isinstance(member, WrapperDescriptorType | MethodDescriptorType):
            return Method(member, owner)
        if defines(type(member), "__get__"):
            return self.invoke(Static(member), "__get__", owner, cls)
        raise self.error(
            f"kernels cannot read `{name}` of `{owner.type}`, which is a `{type(member).__name__}`"
        )

    def ask(
        self, inline: Callable[[], Item], function: Callable[..., object], name: str, *items: Item
    ) -> Item:
        """Call a method that only asks an object something.

        For objects that are known while compiling, Python calls `function` now, so the method may do anything
        that Python can. It is inlined if it needs a launch, as it does to read device memory.
        """
        values = list(map(python_value, items))
        if not isinstance(items[0], Static | EnumMember) or any(value is MISSING for value in values):
            return inline()
        compiles, needs_launch = self._trial(inline)
        if compiles and needs_launch:
            return inline()
        try:
            answer = reading(self.build, function, *values)
        except Exception as error:  # the user's code may raise anything
            if compiles:
                return inline()  # it raises in the threads that get here
            raise self.error(str(error) or f"`{name}` raised {type(error).__name__}") from None
        return item_of(self.build, answer, name)

    def _trial(self, inline: Callable[[], Item]) -> tuple[bool, bool]:
        """Return whether some code compiles, and whether it needs a launch, such as for device memory."""
        build, variables = self.build, self.frame.variables
        try:
            with build.trial() as block, errors_put_off(self.frame.translation) as errors:
                attempt(self.frame, block, inline)
                constants = {one.pointer for one in build.allocations if one.space == "constant"}
        except (LanewiseError, TooLarge):
            return False, False
        finally:
            self.frame.variables = variables
        return not errors, any(_needs_launch(statement, constants) for statement in walk.statements(block))


def _needs_launch(statement: ir.Statement, constants: set[Value]) -> bool:
    if isinstance(statement, ir.Load):
        return statement.address.base not in constants
    return not isinstance(statement, ir.Operation | ir.Check | ir.Instruction | ir.If | ir.Loop | ir.Scope)
