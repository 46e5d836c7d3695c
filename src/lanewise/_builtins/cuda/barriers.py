"""Barriers and fences."""

from __future__ import annotations

from lanewise._builtins.numbers.comparisons import truth
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._language.intrinsic import Namespace, intrinsic
from lanewise._language.items import NONE, Item, Scalar, Static
from lanewise._types.scalars import int32, uint32


def _emit(build: Builder, statement: ir.Statement) -> Item:
    build.emit(statement)
    return NONE


def _count(build: Builder, predicate: ir.Value) -> ir.Value:
    result = ir.Value(int32)
    build.emit(ir.BlockCount(predicate, result, build.span))
    return result


@intrinsic("syncthreads")
def syncthreads(build: Builder) -> Item:
    """Wait for every thread of the block that has not ended."""
    return _emit(build, ir.Barrier("block", build.span))


@intrinsic("syncthreads_count")
def syncthreads_count(build: Builder, predicate: Item) -> Item:
    """Wait for the block, and return how many of its threads gave a true `predicate`."""
    return Scalar(_count(build, truth(build, predicate)))


@intrinsic("syncthreads_and")
def syncthreads_and(build: Builder, predicate: Item) -> Item:
    """Wait for the block, and return 1 if all of its threads gave a true `predicate`, or else 0."""
    against = _count(build, build.op("not", truth(build, predicate)))
    return Scalar(build.cast(build.op("eq", against, 0), int32))


@intrinsic("syncthreads_or")
def syncthreads_or(build: Builder, predicate: Item) -> Item:
    """Wait for the block, and return 1 if any of its threads gave a true `predicate`, or else 0."""
    return Scalar(build.cast(build.op("ne", _count(build, truth(build, predicate)), 0), int32))


@intrinsic("threadfence_block")
def threadfence_block(build: Builder) -> Item:
    """Make the block see this thread's earlier accesses before its later ones."""
    return _emit(build, ir.Fence("block", build.span))


@intrinsic("threadfence")
def threadfence(build: Builder) -> Item:
    """Make the device see this thread's earlier accesses before its later ones."""
    return _emit(build, ir.Fence("device", build.span))


@intrinsic("threadfence_system")
def threadfence_system(build: Builder) -> Item:
    """Make the host and every device see this thread's earlier accesses before its later ones."""
    return _emit(build, ir.Fence("system", build.span))


@intrinsic("nanosleep", Scalar)
def nanosleep(build: Builder, ns: Scalar) -> Item:
    """Rest for between 0 and `2 * ns` nanoseconds. A loop that calls it reads memory again on each trip."""
    return _emit(build, ir.Sleep(build.cast(ns.value, uint32), build.span))


@intrinsic("cg.GridGroup.sync")
def _sync_grid(build: Builder) -> Item:
    """Wait for every thread of the grid that has not ended."""
    return _emit(build, ir.Barrier("grid", build.span))


_GRID = Namespace("cg.GridGroup", "All the threads of a launch.", _sync_grid)


@intrinsic("cg.this_grid")
def _this_grid(build: Builder) -> Item:
    """Return the group of all the threads of this launch, whose `sync()` is a barrier."""
    return Static(_GRID)


cg = Namespace("cg", "Cooperative groups.", _this_grid, _GRID)
