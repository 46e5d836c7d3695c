"""Assigning one value to the elements that an array of indices or of bools picks, as in `a[mask] = 0`."""

from __future__ import annotations

from functools import partial

from lanewise._builtins.arrays import overlap
from lanewise._builtins.arrays.memory import index_parts, locate, read, require_writable, row, shown
from lanewise._builtins.arrays.sweeps import assign, sweep
from lanewise._builtins.numbers.comparisons import all_of
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value, Values
from lanewise._language.bundles import Slice
from lanewise._language.constants import ZERO
from lanewise._language.items import NONE, Array, Item, Record, Scalar, Static, Tuple
from lanewise._types.scalars import ScalarType, boolean
from lanewise.errors import TypingError

_WHOLE = Slice((NONE, NONE, NONE))


def assign_selected(build: Builder, array: Array, index: Item, value: Item) -> None:
    parts = index_parts(index)
    (place, picker), *others = ((at, part) for at, part in enumerate(parts) if isinstance(part, Array))
    element = picker.type.dtype
    if not isinstance(element, ScalarType) or element.is_float:
        raise TypingError(f"an array of indices holds integers or bools, not `{element}`")
    if others or isinstance(value, Array | Tuple | Record) or any(part.type == NONE.type for part in parts):
        raise TypingError(
            "kernels can assign only one value through one array of indices", hint="loop over the indices"
        )
    require_writable(array)

    def view_at(*indices: Item) -> Array:
        return locate(build, array, Tuple((*parts[:place], *indices, *parts[place + 1 :])))

    is_mask = element is boolean
    whole = view_at(*[_WHOLE] * (picker.type.ndim if is_mask else 1))
    if overlap.may_share_memory(build, whole, picker):  # NumPy reads all the indices first
        is_itself = is_mask and whole.type.ndim == picker.type.ndim
        danger = (overlap.endangers if is_itself else overlap.meet)(build, whole, picker)
        overlap.refuse_unless(build, build.op("not", danger), array, picker)

    def store(*indices: Item) -> Values:
        assign(build, view_at(*indices), value)
        return ()

    if not is_mask:
        sweep(build, [picker], (), lambda elements, state: store(read(build, elements[0])))
        return
    first = place
    if any(isinstance(part, Static) for part in parts[:place]):  # `...` stands for the axes that are left
        first = array.type.ndim - picker.type.ndim - len(parts[place + 1 :])
    axes = array.shape[first : first + picker.type.ndim]
    fits = all_of(build, map(partial(build.op, "eq"), axes, picker.shape))
    build.check(fits, IndexError, "a mask of shape ", *shown(picker.shape), " does not fit ", *shown(axes))

    def walk(mask: Array, *indices: Item) -> None:
        if not mask.shape:
            (chosen,) = read(build, mask).leaves()
            build.branch(chosen, partial(store, *indices), tuple)
            return

        def trip(at: Value) -> Values:
            walk(row(build, mask, at), *indices, Scalar(at))
            return (build.op("add", at, 1),)

        build.repeat((ZERO,), lambda at: build.op("lt", at, mask.shape[0]), trip)

    walk(picker)
