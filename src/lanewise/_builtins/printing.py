"""`print`, and the messages of exceptions."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._builtins.arrays.memory import read, row
from lanewise._builtins.arrays.pointers import address_in
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder, Shown, text
from lanewise._ir.failures import CHARACTER
from lanewise._language.builder import reading
from lanewise._language.bundles import EnumMember, Formatted, Instance, Pointer, Specified, Struct
from lanewise._language.constants import integer
from lanewise._language.intrinsic import Axes
from lanewise._language.items import (
    NONE,
    Array,
    Characters,
    Complex,
    Item,
    Matrix,
    Record,
    Scalar,
    Static,
    Time,
    Tuple,
    Vector,
)
from lanewise._language.objects import known_member
from lanewise._language.optionals import plain, present, with_axes_read
from lanewise._language.registry import DECLINED, call, rule
from lanewise.errors import TypingError

_SPACE, _NEWLINE = Static(" "), Static("\n")
_LONGEST_ARRAY = 64  # along an axis whose length is known while compiling


def words(build: Builder, items: Sequence[Item], separator: str) -> list[str | ir.Value | Shown]:
    """Return the strings and scalars that show these items."""
    return [part for item in items for part in (separator, *_shown(build, present(build, item)))][1:]


def _shown(build: Builder, item: Item) -> list[str | ir.Value | Shown]:
    match item:
        case Scalar():
            return [item.value]
        case Static(Axes()):
            return _shown(build, with_axes_read(build, item))
        case Static():
            return [reading(build, str, item.value)]
        case Formatted():
            return words(build, item.parts, "")
        case Specified(parts=(part,)):
            return [
                Shown(each, str(item.tag)) if isinstance(each, ir.Value) else each
                for each in _shown(build, part)
            ]
        case Characters():
            return [Shown(code, CHARACTER) for code in item.components]
        case Time():
            return [Shown(item.components[0], item.type.name)]
        case Pointer():
            return [Shown(address_in(build, item).value, "#x")]
        case Record():
            fields = (call(build, getattr, item, Static(name)) for name in item.type.dtype.names or ())
            return _shown(build, Tuple(tuple(fields)))
        case Array(shape=(ir.Constant(value=length), *_)) if length <= _LONGEST_ARRAY:
            rows = (read(build, row(build, item, integer(place).value)) for place in range(int(length)))
            return _shown(build, Tuple(tuple(rows), list))
        case EnumMember():
            known = known_member(item)
            return [f"{item.type}(", *words(build, item.parts, ""), ")"] if known is None else [str(known)]
        case Instance():
            return _shown(build, item.parts[0])
        case Complex():
            return ["complex(", item.components[0], ", ", item.components[1], ")"]
        case Vector() | Matrix():
            parts = call(build, tuple, item)
            assert isinstance(parts, Tuple)
            return [f"{item.type}(", *words(build, parts.items, ", "), ")"]
        case Struct():
            named = zip(item.struct_type.names, item.parts, strict=True)
            pairs = [Formatted((Static(f"{name}="), part)) for name, part in named]
            return [f"{item.type}(", *words(build, pairs, ", "), ")"]
        case Tuple() if item.named is list:
            return ["[", *words(build, item.items, ", "), "]"]
        case Tuple():
            opening = f"{item.named.__name__}(" if item.named and hasattr(item.named, "_fields") else "("
            return [opening, *words(build, item.items, ", "), ",)" if len(item.items) == 1 else ")"]
    raise TypingError(f"kernels cannot show a `{item.type}`", hint="show its elements or its fields")


def specified(build: Builder, item: Item, spec: str) -> Item:
    """Return what shows an item by a format specification. That of a vector applies to each component."""
    item = plain(build, item)
    if not (isinstance(item, Static | Scalar | Complex | Vector | Matrix)):
        raise TypingError(
            f"a `{item.type}` takes no format specification", hint="format its numbers one by one"
        )
    example = item.value if isinstance(item, Static) else 0.0 if item.leaves()[0].type.is_float else 0
    try:
        written = format(example, spec)
    except (TypeError, ValueError) as error:
        raise TypingError(f"cannot show a `{item.type}` with the format {spec!r}: {error}") from None
    return Static(written) if isinstance(item, Static) else Specified((item,), spec)


@rule(print)
def _print(
    build: Builder, *items: Item, sep: Item = _SPACE, end: Item = _NEWLINE, flush: Item = NONE
) -> Item:
    if not (isinstance(sep, Static) and isinstance(end, Static)):
        return DECLINED
    separator, ending = (
        usual if one.value is None else str(one.value) for one, usual in ((sep, " "), (end, "\n"))
    )
    build.emit(ir.Print(text(*words(build, items, separator), ending), build.span))
    return NONE
