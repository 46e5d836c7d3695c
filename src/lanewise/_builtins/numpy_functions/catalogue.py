"""Importing this declares the rules of this package. They are tried after those of the main catalogue."""

# ruff: noqa: F401

import lanewise._builtins.numpy_functions.elements
import lanewise._builtins.numpy_functions.searching
import lanewise._builtins.numpy_functions.shapes
import lanewise._builtins.numpy_functions.statistics
