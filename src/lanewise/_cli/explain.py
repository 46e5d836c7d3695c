"""Run a program, then show what makes each of its kernels slow on the CPU."""

from __future__ import annotations

import argparse
from typing import Any

from lanewise._cli.run import add_program, run_program

add_arguments = add_program


def main(options: argparse.Namespace) -> int:
    from lanewise._runtime.launch import dispatcher

    texts: dict[str, None] = {}

    def explain(kernel: dispatcher.ConfiguredKernel, arguments: tuple[Any, ...]) -> None:
        if not str(kernel.dispatcher.py_func.__module__).startswith("lanewise."):
            texts[kernel.dispatcher._explained(arguments, kernel._launch)] = None

    dispatcher.watchers.append(explain)
    try:
        run_program(options)
    finally:
        dispatcher.watchers.remove(explain)
        for text in texts:
            print(f"\n{text}")
    if not texts:
        print("The program launched no kernel.")
    return 0
