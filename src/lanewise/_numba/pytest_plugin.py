"""`pytest --lanewise`, which runs a project's Numba CUDA tests on lanewise."""

from __future__ import annotations

import pytest

from lanewise._forks import IMPORTING


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--lanewise", action="store_true", help="make `numba.cuda` resolve to lanewise")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.lanewise:  # this early, since a conftest may import Numba
        with IMPORTING:
            from lanewise._numba.redirect import install  # loads the runtime

        install()
