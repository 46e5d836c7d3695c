"""The `lanewise` command. Each subcommand is a module: its docstring, `add_arguments` and `main`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import lanewise
from lanewise._cli import cache, demo, explain, info, run

_COMMANDS = {
    "run": run,
    "explain": explain,
    "info": info,
    "cache": cache,
    "demo": demo,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="lanewise", description=lanewise.__doc__)
    parser.add_argument("--version", action="version", version=f"lanewise {lanewise.__version__}")
    commands = parser.add_subparsers(metavar="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(handler=module.main, parser=command)

    options = parser.parse_args(arguments)
    status: int = options.handler(options)
    return status
