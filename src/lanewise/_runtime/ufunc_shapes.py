"""The layout of a generalised ufunc, such as "(m,n),(n)->(m)", and the shapes that follow from it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[str, ...]

_OPERAND = r"\((?:\w+(?:,\w+)*,?)?\)"
_OPERANDS = rf"{_OPERAND}(?:,{_OPERAND})*"


class CoreLayout(NamedTuple):
    """The names of each operand's core axes, which are its last."""

    inputs: tuple[Axes, ...]
    outputs: tuple[Axes, ...]

    @classmethod
    def read(cls, text: str) -> CoreLayout:
        match = re.fullmatch(rf"({_OPERANDS})(?:->({_OPERANDS})?)?", "".join(text.split()))
        if match is None:
            raise ValueError(f"cannot read the layout {text!r}; one reads like '(m,n),(n)->(m)'")
        inputs, outputs = (
            tuple(tuple(re.findall(r"\w+", operand)) for operand in re.findall(_OPERAND, side or ""))
            for side in match.groups()
        )
        return cls(inputs, outputs)

    def shapes(self, given: Sequence[Shape | None]) -> tuple[Shape, list[Shape]]:
        """Return the shape of the loop and each operand's core shape. An output not yet made is None."""
        operands = self.inputs + self.outputs
        extents = {name: int(name) for axes in operands for name in axes if name.isdecimal()}
        loops = []
        for number, (axes, shape) in enumerate(zip(operands, given, strict=True), 1):
            if shape is None:
                continue
            if len(shape) < len(axes):
                raise ValueError(
                    f"operand {number} has the shape {shape}, too few axes for ({','.join(axes)})"
                )
            split = len(shape) - len(axes)
            loops.append(shape[:split])
            for name, extent in zip(axes, shape[split:], strict=True):
                if extents.setdefault(name, extent) != extent:
                    raise ValueError(
                        f"operand {number} has {extent} along `{name}`, where {extents[name]} is needed"
                    )
        if unknown := [name for axes in self.outputs for name in axes if name not in extents]:
            raise ValueError(
                f"no input gives the length of the axis `{unknown[0]}`, so pass the output array"
            )
        return np.broadcast_shapes(*loops), [tuple(extents[name] for name in axes) for axes in operands]
