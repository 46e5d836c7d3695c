"""A function's syntax tree, and what can be told from it without knowing any types."""
