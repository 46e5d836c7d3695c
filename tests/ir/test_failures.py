"""The messages that kernels print and raise."""

import traceback

import pytest

from lanewise._ir import nodes as ir
from lanewise._ir.builder import FALSE, text
from lanewise._ir.failures import failure, formatted
from lanewise._span import Span
from lanewise._types.scalars import boolean, float32, int64


class TakesNothing(OSError):
    def __init__(self):
        super().__init__("fixed")


class TakesTwo(Exception):
    def __init__(self, code, detail):
        self.code = code


class MakesOthers(Exception):
    def __new__(cls, *arguments):
        return 3


class CannotBeShown(Exception):
    def __str__(self):
        raise RuntimeError


def raised(error_class):
    span = Span("demo.py", 3, 4, 9, "    raise Oops", "kernel `demo`")
    return failure(
        ir.Check(FALSE, error_class, text("bad ", ir.Value(int64)), span), [7], (1, 0, 0), (2, 3, 0)
    )


def test_scalars_print_as_in_cuda():
    line = text("100% {}", ir.Value(float32), " ", ir.Value(boolean), " ", ir.Value(int64))

    assert formatted(line, [0.5, 1, -3]) == "100% {}0.500000 True -3"


def test_a_failure_says_what_where_and_in_which_thread():
    assert str(raised(ValueError)).splitlines() == [
        "bad 7",
        "  demo.py:3:5, in kernel `demo`",
        "    3 | raise Oops",
        "      | ^^^^^",
        "  in block (1, 0, 0), thread (2, 3, 0)",
    ]


@pytest.mark.parametrize(
    "error_class", [KeyError, UnicodeDecodeError, TakesNothing, TakesTwo, MakesOthers, CannotBeShown]
)
def test_any_exception_class_can_be_raised(error_class):
    error = raised(error_class)

    assert type(error) is error_class
    assert error.args[0].startswith("bad 7")
    assert "thread (2, 3, 0)" in "".join(traceback.format_exception(error))
