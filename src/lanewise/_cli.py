"""The `lanewise` command."""

from __future__ import annotations

import argparse
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence

import lanewise


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="lanewise", description=lanewise.__doc__)
    parser.add_argument("--version", action="version", version=f"lanewise {lanewise.__version__}")
    commands = parser.add_subparsers(metavar="command", required=True)

    summary = "run a Numba CUDA program unchanged, with `numba.cuda` resolving to lanewise"
    run = commands.add_parser("run", help=summary, description=summary)
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    run.add_argument("program", help="a script or, with -m, a module")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the program").required = False
    run.set_defaults(handler=_run, parser=run)

    options = parser.parse_args(arguments)
    status: int = options.handler(options)
    return status


def _run(options: argparse.Namespace) -> int:
    program: str = options.program
    sys.argv = [program, *options.arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if options.is_module else os.path.dirname(os.path.realpath(program))
    lanewise.install()
    if options.is_module:
        if not importlib.util.find_spec(program.partition(".")[0] or program.strip(".")):
            options.parser.error(f"there is no module called {program!r}")
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not os.path.exists(program):
            options.parser.error(f"there is no file called {program!r}")
        runpy.run_path(os.path.abspath(program), run_name="__main__")
    return 0
