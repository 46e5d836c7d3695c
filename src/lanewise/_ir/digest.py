"""A hash of a function that is the same in every process, and changes with anything but its places."""

from __future__ import annotations

import hashlib
import io
import pickle
from typing import Any

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._span import Span


class _Pickler(pickle.Pickler):
    """Pickling reaches every field of every node. Blocks are listed apart, so depth needs no recursion."""

    def reducer_override(self, each: object) -> Any:
        if isinstance(each, Span | ir.Block):
            return tuple, ()
        if isinstance(each, type) and issubclass(each, BaseException):  # it may be local to a function
            return str, (each.__qualname__,)
        return NotImplemented


def digest(function: ir.Function) -> str:
    blocks = [(block.statements, block.end) for block in walk.all_blocks(function.body)]
    _Pickler(file := io.BytesIO()).dump((function.parameters, function.arrays, function.allocations, blocks))
    return hashlib.sha256(file.getvalue()).hexdigest()
