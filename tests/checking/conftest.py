"""Checking mode runs on the CPU, whatever else the machine has."""

import os

import pytest

import lanewise
from lanewise._backends.cpu import settings


@pytest.fixture(autouse=True)
def checking(monkeypatch):
    monkeypatch.setenv("LANEWISE_CHECK", "1")
    with lanewise.device("cpu"), settings.overridden(verify="LANEWISE_EVERY_CASE" in os.environ):
        yield
