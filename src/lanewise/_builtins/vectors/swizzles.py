"""Components by name: fields, swizzles and `.replace`."""

from __future__ import annotations

from lanewise._builtins.vectors import quaternions
from lanewise._builtins.vectors.operands import SHAPED, Shaped
from lanewise._builtins.vectors.reductions import REDUCTIONS
from lanewise._ir.builder import Builder
from lanewise._language.constants import integer
from lanewise._language.items import Item, Quaternion, Scalar, Static, Tuple, Vector
from lanewise._language.registry import DECLINED, Method, convert, rule
from lanewise._language.weak_typing import COUNT
from lanewise._types.compounds import QuaternionType, VectorType
from lanewise.errors import TypingError

ALPHABETS = ("xyzw", "rgba")

_HINTS = {
    **dict.fromkeys(("norm", "magnitude"), "write `vec.length(v)`"),
    **dict.fromkeys(("normalize", "normalized"), "write `vec.normalize(v)`"),
    "length_squared": "write `vec.length_squared(v)`",
    **{name: f"write `vec.{name}(v, w)`" for name in ("dot", "cross", "distance")},
    "size": "`len(v)` is the number of components",
    "length": "`vec.length(v)` is its magnitude, and `len(v)` the number of components",
    "astype": "call the type that you want, as in `int32x3(v)`",
    "copy": "a vector is a value, so `w = v` already copies it",
    "mean": "write `v.sum() / len(v)`",
}


def positions(type: VectorType, name: str) -> list[int]:
    """Return the components that the field or swizzle `name` picks."""
    if type.length > 4:
        if name in type.fields:
            return [type.fields.index(name)]
    else:
        for alphabet in ALPHABETS:
            if 1 <= len(name) <= 4 and set(name) <= set(alphabet[: type.length]):
                return [alphabet.index(letter) for letter in name]
    raise _no_attribute(type, name)


def with_components(build: Builder, vector: Vector, places: list[int], value: Item) -> Vector:
    """Return `vector` with `value` in these places. A scalar fills them all."""
    if len(places) == 1 and len(value.leaves()) > 1:
        raise TypingError(f"one component of a `{vector.type}` takes a real scalar, not `{value.type}`")
    new = convert(build, value, VectorType(vector.type.base, len(places))).leaves()
    changes = dict(zip(places, new, strict=True))
    return vector.rebuilt(changes.get(place, old) for place, old in enumerate(vector.components))


def replace(build: Builder, vector: Vector, /, **changes: Item) -> Item:
    _distinct(vector.type, *changes)
    for name, value in changes.items():
        vector = with_components(build, vector, positions(vector.type, name), value)
    return vector


METHODS = {**REDUCTIONS, "replace": rule(replace, Vector)(replace)}


@rule(getattr, SHAPED, Static, weak=COUNT)
def _shape(build: Builder, value: Shaped, name: Static) -> Item:
    return Tuple(tuple(map(integer, value.type.shape))) if name.value == "shape" else DECLINED


@rule(getattr, Vector, Static)
def _read(build: Builder, vector: Vector, name: Static) -> Item:
    if isinstance(vector, Quaternion) and name.value in quaternions.METHODS:
        return Method(quaternions.METHODS[str(name.value)], vector)
    if name.value in METHODS:
        return Method(METHODS[str(name.value)], vector)
    picked = tuple(vector.components[place] for place in positions(vector.type, str(name.value)))
    return Vector(picked) if len(picked) > 1 else Scalar(picked[0])


@rule(setattr, Vector, Static)
def _write(build: Builder, vector: Vector, name: Static, value: Item) -> Item:
    return replace(build, vector, **{str(name.value): value})


def _distinct(type: VectorType, *names: str) -> None:
    places = [place for name in names for place in positions(type, name)]
    for place in places:
        if places.count(place) > 1:
            raise TypingError(
                f"cannot assign to {' and '.join(f'`.{name}`' for name in names)} of a `{type}`",
                label=f"`{type.fields[place]}` is repeated, so it would get two values",
                hint="name each component once; only a swizzle that is read may repeat a letter",
            )


def _no_attribute(type: VectorType, name: str) -> TypingError:
    letters = set(name) <= set("".join(ALPHABETS))
    alphabet = next((alphabet for alphabet in ALPHABETS if set(name) <= set(alphabet)), None)
    if isinstance(type, QuaternionType) and not letters:
        hint = (
            "it has `.conjugate()`, `.to_matrix()` and `.to_rotvec()`; see also `vec.inverse` and `vec.slerp`"
        )
        return TypingError(f"`{type}` has no attribute `{name}`", hint=hint)
    if name in _HINTS:
        return TypingError(f"`{type}` has no attribute `{name}`", hint=_HINTS[name])
    if type.length > 4:
        hint = f"index it, from `v[0]` to `v[{type.length - 1}]`, or take a part, as in `v[:4]`"
    elif letters and alphabet is None:
        mended = name.translate(str.maketrans("rgba", "xyzw"))
        hint = f"take the letters from `xyzw` or from `rgba`, not from both: `.{mended}`"
    elif letters and len(name) > 4:
        hint = f"a swizzle has at most 4 letters; join shorter ones, as in `{type.base}x8(v.xxxx, v.xxxx)`"
    else:
        hint = f"its fields are {', '.join(f'`{letter}`' for letter in (alphabet or 'xyzw')[: type.length])}"
        if alphabet and type.length < 4:
            hint += f"; to add one, write `{VectorType(type.base, type.length + 1)}(v, 0)`"
    return TypingError(f"`{type}` has no {'field' if letters else 'attribute'} `{name}`", hint=hint)
