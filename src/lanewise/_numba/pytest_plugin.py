"""`pytest --lanewise`, which runs a project's Numba CUDA tests on lanewise."""

from __future__ import annotations

import pytest

from lanewise._forks import IMPORTING
from lanewise._numba.switches import HELP, advise


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--lanewise", action="store_true", help="make `numba.cuda` resolve to lanewise")
    for switch, effect in HELP.items():
        parser.addoption(
            switch.replace("--", "--lanewise-"), action="store_true", help=f"as --lanewise, and {effect}"
        )


def _switches(options: object) -> list[bool]:
    return [getattr(options, f"lanewise{name}") for name in ("", "_cupy", "_torch", "_no_boundscheck")]


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if any(switches := _switches(early_config.known_args_namespace)):  # a conftest may import Numba
        with IMPORTING:
            from lanewise._numba.redirect import install  # loads the runtime

        install(switches[1], switches[2], not switches[3])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.excinfo and any(_switches(item.config.option)):
        advise(call.excinfo.value)


def pytest_exception_interact(
    node: pytest.Item, call: pytest.CallInfo[None], report: pytest.CollectReport
) -> None:
    """A module that could not be imported has been reported already."""
    if report.when == "collect" and call.excinfo and any(_switches(node.config.option)):
        error = call.excinfo.value.__cause__ or call.excinfo.value
        advise(error)
        report.sections += [("lanewise", note) for note in getattr(error, "__notes__", ())]
