"""How a kernel tells the host what it prints and which check it failed. All fields are 64-bit words.

A module has a variable `LINK`, which the host fills in: the address of a mailbox in mapped memory, the
module's signature, and a flag that its first failing thread sets. The mailbox holds two logs. A log is the
count of words that threads have claimed, then records. A record is the signature plus the statement's
index; for a check, the block and the thread; and then the bits of each value in the statement's text.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from lanewise._ir import nodes as ir

LINK = "lanewise_link"
MAILBOX, SIGNATURE, FAILED = range(3)  # the words of the link
SENDER_STEP = 2**32
PLACE_WORDS = 6


class Log(NamedTuple):
    start: int
    capacity: int


FAILURES = Log(0, 2**12)
PRINTS = Log(FAILURES.capacity + 1, 2**20)
WORDS = PRINTS.start + PRINTS.capacity + 1


def link(mailbox: int, sender: int) -> bytes:
    return struct.pack("<3Q", mailbox, sender * SENDER_STEP, 0)


def length(statement: ir.Check | ir.Print) -> int:
    if isinstance(statement, ir.Print):
        return 1 + len(statement.text.values)
    return 1 + PLACE_WORDS + len(statement.message.values)
