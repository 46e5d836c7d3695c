"""`zip`, `enumerate`, `reversed`, `iter` and their kin give iterators, which Python runs through only once.

A kernel's iterators have no state, so a second use would start again. It is refused instead.
"""

from __future__ import annotations

import itertools

import numpy as np

from lanewise._frontend.source.syntax import Located
from lanewise._frontend.translate.frame import Frame
from lanewise._language.items import Item
from lanewise.errors import TypingError

MAKERS = {zip, enumerate, reversed, iter, itertools.product, np.ndindex, np.ndenumerate, np.nditer}


def is_iterator(frame: Frame, item: Item) -> bool:
    return id(item) in frame.translation.iterators


def use_up(frame: Frame, node: Located, item: Item) -> None:
    """Note that something runs through an item, and refuse an iterator that has already been used."""
    if id(item) in frame.translation.used_iterators:
        raise used_twice(frame, node)
    if is_iterator(frame, item):
        frame.translation.used_iterators |= {id(item)}


def used_twice(frame: Frame, node: Located) -> TypingError:
    return frame.error(
        node,
        "kernels can use the result of `zip`, `enumerate`, `reversed`, `iter` and their kin only once",
        hint="call the function again for each loop",
    )
