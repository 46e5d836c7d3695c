"""The IR as text."""

from ir.handwritten import Kernel

from lanewise._ir import nodes as ir
from lanewise._ir.printer import show
from lanewise._types.scalars import int64

EXPECTED = """\
kernel example(%0: pointer):
  %1: pointer = shared 'tile', dynamic, aligned 8
  %2: int64 = query thread 0
  %3: int64 = loop @0 (%4: int64) from (%2):
    %5: bool = lt %4, int64(9)
    if %5:
      yield
    else:
      break @0 %4
    %6: int64 = load [%1 + %4 + 8]
    yield %6
  barrier block
  %7: bool = ne %3, int64(0)
  check.bounds %7 else IndexError('index ' %3)
  %8: int64 = atomic.add [%0 + int64(8)], %3
  yield
"""


def test_values_are_numbered_in_print_order():
    k = Kernel()
    tile = k.allocate("shared", None, 8, "tile")
    start = k.query("thread")
    (last,) = k.repeat([start], lambda i: k.op("lt", i, 9), lambda i: [k.load(ir.Address(tile, i, 8), int64)])
    k.emit(ir.Barrier("block", None))
    k.check(k.op("ne", last, 0), IndexError, "index ", last, bounds=True)
    k.atomic("add", k.slot(1), last)

    assert show(k.finish()) == EXPECTED
