"""Decisions about a kernel, as plain data: how threads lie on lanes, and how each value is held."""
