"""Differentiates the code of one call of a function on values, inside a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._passes.gradients.activity import Activity, Refusal
from lanewise._passes.gradients.forward import ForwardMode, Slopes
from lanewise._passes.gradients.marks import Eraser
from lanewise._passes.gradients.twins import follow_twins
from lanewise._passes.pointer_tags import tag_pointers
from lanewise._types.scalars import pointer
from lanewise.errors import TypingError


def emit_slopes(
    build: Builder,
    body: ir.Block,
    sources: Mapping[Value, Value],
    own: Sequence[ir.Allocation],
    allocate_like: Callable[[ir.Allocation], Value],
) -> list[Values]:
    """Emit a block, and return the slopes of each value that it yields, by each of the `sources`.

    Those are values that the block uses, with what they stand for. `own` are the local arrays that it makes.
    """
    if call := next((each for each in walk.statements(body) if isinstance(each, ir.Call)), None):
        message = "`diff.grad` and `diff.jacobian` cannot take a function that calls itself"
        raise TypingError(message, span=call.span, hint="write the recursion as a loop, or use `diff.vjp`")
    arrays = {each.pointer for each in own}
    outer = tuple(each for each in walk.free_values(body) if each.type is pointer and each not in arrays)
    body = follow_twins(tag_pointers(ir.Function("", outer, (), tuple(own), body, None), Assumptions()).body)
    results = walk.operands(body.end)
    activity = Activity(body, sources, results, [outer] * bool(outer))
    refusals = activity.refusals(_refused_stores(body, outer, activity))
    if refusal := next((refusals[each] for each in results if each.type.is_float and each in refusals), None):
        raise refusal.error()

    count = len(sources)
    slopes: dict[Value, Slopes] = {
        each: [constant(each.type, 1) if each is other else None for other in sources] for each in sources
    }
    for each in own:
        if each.pointer in activity.active:
            slopes[each.pointer] = [allocate_like(each) for _ in range(count)]
    mode = ForwardMode(activity.active, slopes, count)
    mode.fuse = build.fuse
    body = mode.differentiated(body, results)
    copier = (Rewriter if build.differentiates else Eraser)(ir.Function("", (), (), (), body, None))
    copier.values.update(sources)
    for statement in copier.nested(body).statements:
        build.emit(statement)
    return [copier.mapped(mode.dense(each)) for each in results]


def _refused_stores(body: ir.Block, outer: Values, activity: Activity) -> Iterator[tuple[Value, Refusal]]:
    message = "the gradient cannot pass through an array that was made outside the function"
    hint = "make a `cuda.local.array` inside the function, or use `diff.vjp` on the launch"
    for each in walk.statements(body):
        is_outer = isinstance(each, ir.Store | ir.Atomic) and each.address.base in outer
        if is_outer and not activity.varied.isdisjoint(walk.operands(each)[2:]):
            yield outer[0], Refusal(message, each.span, hint)
