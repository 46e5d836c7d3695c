"""The command's output can be captured as text."""

import contextlib
import io

from lanewise._cli.output import show


def test_a_stream_with_no_encoding_takes_any_letter():
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        show("größe")
    assert printed.getvalue() == "größe\n"
