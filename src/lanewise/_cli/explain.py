"""Run a program, then show what makes each of its kernels slow on the CPU."""

from __future__ import annotations

import argparse

from lanewise._cli.output import show
from lanewise._cli.run import add_program, run_program

add_arguments = add_program


def main(options: argparse.Namespace) -> int:
    from lanewise._runtime.devices.protocol import Launch
    from lanewise._runtime.launch.arguments import Bound
    from lanewise._runtime.launch.explain import explanation
    from lanewise._runtime.launch.variants import TypedKernel, watchers

    texts: dict[str, None] = {}

    def explain(typed: TypedKernel, bound: Bound, launch: Launch) -> None:
        if not str(typed.declaration.py_func.__module__).startswith("lanewise."):
            texts[explanation(typed, bound, launch)] = None

    watchers.append(explain)
    try:
        run_program(options)
    finally:
        watchers.remove(explain)
        for text in texts:
            show(f"\n{text}")
    if not texts:
        print("The program launched no kernel.")
    return 0
