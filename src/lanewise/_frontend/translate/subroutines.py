"""Translates a large function once for all the calls that are alike.

Calls are alike if their inputs have the same *shape*, and if their constants pass the same guards
(`_language/tracing.py`). The shape is the types, which leaves are one value, and the leaves that are not
passed: the kernel's parameters and allocations, and the constant extents and strides of arrays.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from lanewise._frontend.translate.flow import require_depth
from lanewise._frontend.translate.frame import CALL_WORK, Frame, PathEnds
from lanewise._frontend.translate.inputs import Inputs
from lanewise._frontend.translate.iterators import is_iterator
from lanewise._frontend.translate.outlining import outlined
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.constants import ZERO
from lanewise._language.items import Array, Item, Record, Static, Tuple
from lanewise._language.joins import type_key
from lanewise._language.tracing import Trace, Traced, TraceEntry, fixed, replay
from lanewise._options import Options
from lanewise._types.scalars import pointer

_KEPT_VERSIONS = 32  # for one shape; a call tries the guards of each


@dataclass(eq=False, repr=False)
class _Version:
    """A subroutine, and how to call it."""

    subroutine: ir.Subroutine
    stand_ins: Values  # what the body was given for each argument: its parameter, or a traced constant
    steps: list[TraceEntry]
    result: Item | None  # made of the callee's values; None if it never returns
    yielded: Values  # those of the result's leaves that the caller cannot know by itself
    depth: int  # of the branches, loops and calls inside


class Subroutines:
    """The large functions of one translation."""

    def __init__(self) -> None:
        self._versions: dict[Hashable, deque[_Version]] = defaultdict(lambda: deque(maxlen=_KEPT_VERSIONS))
        self._counts: Counter[Hashable] = Counter()  # of the versions that were kept for each instance
        self._unshared: set[Hashable] = set()  # instances that must be inlined all the same

    def call(self, frame: Frame, options: Options, inline: Callable[[Frame], Item]) -> Item:
        """Translate a call of a large function."""
        # Once a subroutine is kept, its local arrays are its own. If a loop is read again and this call is
        # translated anew, the count gives it another path, and so other arrays.
        count = self._counts[frame.instance]
        with frame.build.within(count) if count else nullcontext():
            result = None if frame.instance in self._unshared else self._shared_call(frame, options, inline)
            return result or inline(frame)

    def _shared_call(self, frame: Frame, options: Options, inline: Callable[[Frame], Item]) -> Item | None:
        inputs = Inputs(frame)
        if _has_iterators(frame, inputs.items):
            return None
        items = Tuple(tuple(map(_named, inputs.items.items, inputs.names)))
        arguments, places = _split(frame.build, items)
        key = (
            frame.instance,
            frame.enclosing,
            options,
            tuple(inputs.captured),
            _shape(frame.build, items, arguments),
            places,
        )
        frame.translation.spend(CALL_WORK)
        for known in reversed(self._versions[key]):
            if result := _call(frame, known, arguments):
                return result
        errors = len(frame.translation.put_off or ())
        with frame.build.uncounted():
            version = _translated(frame, inputs, items, arguments, places, inline)
        if version is None:
            self._unshared.add(frame.instance)
            return None
        if len(frame.translation.put_off or ()) == errors:  # or else each call must report them itself
            self._versions[key].append(version)
            self._counts[frame.instance] += 1
        return _call(frame, version, arguments)


def _has_iterators(frame: Frame, item: Item) -> bool:
    """An iterator is known by the identity of its item, which would be lost across a call."""
    return any(is_iterator(frame, part) for part in item.descendants())


def _is_whole(view: Array | Record) -> bool:
    return not isinstance(view.offset, Traced) and view.offset == ZERO


def _named(item: Item, name: str) -> Item:
    """Let a view take the name of its parameter in messages, so that `f(a[0])` and `f(a[1])` are alike."""
    if isinstance(item, Array | Record):
        return item if _is_whole(item) else replace(item, name=name)
    children = enumerate(item.children())
    is_tuple = isinstance(item, Tuple)
    return item.with_children(
        tuple(_named(part, f"{name}[{at}]" if is_tuple else name) for at, part in children)
    )


def _split(build: KernelBuilder, items: Tuple) -> tuple[Values, tuple[Value | int, ...]]:
    """Return the arguments to pass and, for each leaf, its place among those or else the leaf itself."""
    arguments: list[Value] = []
    places: list[Value | int] = []
    seen: dict[Value, int] = {}
    for part in items.descendants():
        for leaf in () if part.children() else part.leaves():
            if build.is_global(leaf):
                places.append(leaf)
            elif not isinstance(leaf, Constant):
                places.append(seen.setdefault(leaf, len(arguments)))
                arguments += [leaf] * (places[-1] == len(arguments))
            elif isinstance(part, Array | Record) and (leaf is not part.offset or _is_whole(part)):
                places.append(fixed(leaf))
            else:
                places.append(len(arguments))
                arguments.append(leaf)
    return tuple(arguments), tuple(places)


def _shape(build: KernelBuilder, items: Tuple, arguments: Values) -> Hashable:
    """Return what a translation may depend on, besides the leaves that are not passed and the guards."""
    details: list[Hashable] = []
    for part in items.descendants():
        if isinstance(part, Array | Record):
            details += part.name, isinstance(part, Record) and part.readonly
        elif isinstance(part, Static):
            details.append(build.readings.watches(part.value))
    kinds = (
        build.root(value) if value.type is pointer else isinstance(value, Constant) for value in arguments
    )
    return type_key(items), *details, *kinds


def _translated(
    frame: Frame,
    inputs: Inputs,
    items: Tuple,
    arguments: Values,
    places: tuple[Value | int, ...],
    inline: Callable[[Frame], Item],
) -> _Version | None:
    """Make a new subroutine, unless its result refers to something that each call must have to itself."""
    translation, build, trace = frame.translation, frame.build, Trace()
    parameters = tuple(map(build.choice_like, arguments))
    pairs = zip(arguments, parameters, strict=True)
    stand_ins = tuple(trace.argument(given) if isinstance(given, Constant) else own for given, own in pairs)
    items = items.rebuilt(stand_ins[place] if isinstance(place, int) else place for place in places)
    result, arrays, errors = None, len(build.local_arrays), len(translation.put_off or ())
    deepest, translation.deepest = translation.deepest, translation.depth
    hidden, translation.hidden_frames = translation.hidden_frames, len(translation.frames)
    try:
        with inputs.replaced_by(items) as entered, build.into(ir.Block()) as body, suppress(PathEnds):
            result = inline(entered)
    finally:
        depth, translation.deepest = (
            translation.deepest - translation.depth,
            max(deepest, translation.deepest),
        )
        build.span, translation.hidden_frames = frame.caller, hidden
    given = set(map(id, items.leaves()))
    made = [leaf for leaf in (result.leaves() if result else ()) if id(leaf) not in given]
    if result and (_has_iterators(frame, result) or any(leaf.type is pointer for leaf in made)):
        del (translation.put_off or [])[errors:]
        return None
    yielded = tuple(
        dict.fromkeys(leaf for leaf in made if not isinstance(leaf, Constant) and not build.is_global(leaf))
    )
    body.end = ir.Yield(yielded) if result else ir.Exit()
    arithmetic = [step for step in trace.steps if isinstance(step, Traced)]
    body = outlined(body, frame.caller, arithmetic, dict(zip(map(id, stand_ins), parameters, strict=True)))
    span, own_arrays = (
        frame.source.span(frame.source.node, frame.owner, None),
        tuple(dict.fromkeys(build.local_arrays[arrays:])),
    )
    build.subroutines.append(ir.Subroutine(ir.Label(), frame.source.name, parameters, body, span, own_arrays))
    return _Version(build.subroutines[-1], stand_ins, trace.steps_for(made), result, yielded, depth)


def _call(frame: Frame, version: _Version, arguments: Values) -> Item | None:
    """Emit a call and return its result, unless one of the version's guards fails."""
    build = frame.build
    values = dict(zip(map(id, version.stand_ins), arguments, strict=True))
    if not replay(build, version.steps, values):
        return None
    require_depth(frame.translation, version.depth)
    results = tuple(Value(leaf.type) for leaf in version.yielded)
    build.emit(ir.Call(version.subroutine.label, arguments, results, frame.caller))
    build.local_arrays += version.subroutine.local_arrays
    if version.result is None:
        raise PathEnds
    values.update(zip(map(id, version.yielded), results, strict=True))
    return version.result.rebuilt(values.get(id(leaf), leaf) for leaf in version.result.leaves())
