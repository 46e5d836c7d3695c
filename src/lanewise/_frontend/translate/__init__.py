"""Walks a syntax tree with an item for each variable, and emits the IR."""
