"""Run a Numba CUDA program unchanged, with `numba.cuda` resolving to lanewise."""

from __future__ import annotations

import argparse
import importlib.util
import os
import runpy
import sys

import lanewise
from lanewise._numba.switches import HELP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="look for races and reads of unwritten memory")
    parser.add_argument("--pdb", action="store_true", help="open the debugger in a thread that fails")
    add_program(parser)


def add_program(parser: argparse.ArgumentParser) -> None:
    for switch, effect in HELP.items():
        parser.add_argument(switch, action="store_true", help=effect)
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("program", help="a script or, with -m, a module")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the program").required = False


def main(options: argparse.Namespace) -> int:
    if options.check:
        os.environ["LANEWISE_CHECK"] = "1"  # which child processes inherit
    if options.pdb:
        os.environ["LANEWISE_PDB"] = "1"
    run_program(options)
    return 0


def run_program(options: argparse.Namespace) -> None:
    program: str = options.program
    sys.argv = [program, *options.arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if options.is_module else os.path.dirname(os.path.realpath(program))
    lanewise.install(options.cupy, options.torch, not options.no_boundscheck)
    if options.is_module:
        if not importlib.util.find_spec(program.partition(".")[0] or program.strip(".")):
            options.parser.error(f"there is no module called {program!r}")
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not os.path.exists(program):
            options.parser.error(f"there is no file called {program!r}")
        runpy.run_path(os.path.abspath(program), run_name="__main__")
