"""Importing this declares the rules for NumPy's functions. They are tried after the main catalogue's."""

# ruff: noqa: F401

import lanewise._builtins.linear_algebra.functions
import lanewise._builtins.numpy_functions.elements
import lanewise._builtins.numpy_functions.searching
import lanewise._builtins.numpy_functions.shapes
import lanewise._builtins.numpy_functions.statistics
