"""Memory for the stamps of checking mode, which one launch hands on to the next.

Clearing it would take longer than a launch that uses a small part of a large array. Instead, each launch
starts its clocks later than any stamp that is there, so those count as being before all that it does.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from lanewise._runtime.addresses import HostArray

_MOST_WORDS = 2**25  # that are kept between launches
_LATEST_START = 2**56  # which leaves nearly all of the times to the launch


class StampStore(NamedTuple):
    words: HostArray
    end: int  # greater than every word


_SPARE = deque[StampStore](maxlen=1)


def take_store(words: int) -> StampStore:
    """Return a store of at least so many words, which no other launch is using."""
    try:
        spare = _SPARE.pop()
    except IndexError:
        return StampStore(np.zeros(words, np.int64), 0)
    return spare if len(spare.words) >= words else StampStore(np.zeros(words, np.int64), 0)


def hand_on(store: StampStore) -> None:
    if len(store.words) <= _MOST_WORDS and store.end <= _LATEST_START:
        _SPARE.append(store)
