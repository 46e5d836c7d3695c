"""Draw a picture with the example ray tracer, and write raytrace.png in the current folder."""

from __future__ import annotations

import argparse
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

import lanewise
from lanewise._cli.output import show
from lanewise.errors import DeviceError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--width", type=_between(2, 16384), default=960, help="in pixels (default: 960)")
    parser.add_argument("--samples", type=_between(1, 65536), default=128, help="per pixel (default: 128)")


def main(options: argparse.Namespace) -> int:
    source = _source()
    try:
        runpy.run_path(str(source))["main"](options.width, options.samples)
    except (OSError, DeviceError, ValueError) as error:  # the last for a bad LANEWISE_ setting
        print(f"lanewise demo: {error}", file=sys.stderr)
        return 1
    show(f"the kernel is in {source}")
    return 0


def _source() -> Path:
    """A wheel carries the example inside the package; a checkout has it in `examples`."""
    package = Path(lanewise.__file__).parent
    shipped = package / "_examples" / "raytrace.py"
    return shipped if shipped.exists() else package.parents[1] / "examples" / "raytrace.py"


def _between(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} to {most}, not {text!r}")
        return int(text)

    return parse
