"""The rules for a value that may be `None`, and for an instance of a subclass of a built-in class."""

from __future__ import annotations

import operator

from lanewise._ir.builder import FALSE, Builder
from lanewise._language.bundles import EnumMember, Instance, Optional
from lanewise._language.items import NONE, Item, Scalar, Static
from lanewise._language.optionals import plain, underlying, without_subclasses
from lanewise._language.registry import DECLINED, call, convert, rule
from lanewise._types.base import Type


@rule(convert, (Optional, EnumMember, Instance), Static)
def _convert(build: Builder, item: Item, target: Static) -> Item:
    settled = plain(build, item)
    return (
        DECLINED
        if settled is item or not isinstance(target.value, Type)
        else convert(build, settled, target.value)
    )


@rule(operator.truth, Optional)
def _truth(build: Builder, item: Optional) -> Item:
    flag, held = item.parts
    return Scalar(
        *build.branch(flag.leaves()[0], lambda: call(build, operator.truth, held).leaves(), lambda: [FALSE])
    )


@rule(operator.truth, Instance)
def _truth_of_instance(build: Builder, item: Instance) -> Item:
    return call(build, operator.truth, underlying(item))


@rule(operator.eq, Optional, Item)
def _equal(build: Builder, item: Optional, other: Item) -> Item:
    """Compare an optional item of a tuple. Any other operand of `==` is first checked to be no `None`."""
    flag, held = item.parts
    if_held, if_none = (
        call(build, operator.eq, without_subclasses(case), other).leaves()[0] for case in (held, NONE)
    )
    return Scalar(build.op("select", flag.leaves()[0], if_held, if_none))


rule(operator.eq, Item, Optional)(lambda build, other, item: _equal(build, item, other))
