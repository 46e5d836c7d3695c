"""Importing this declares every rule but those of `numpy_functions/catalogue.py`, which few kernels need."""

# ruff: noqa: F401

# Rules are tried in the order of their declaration. Those for vectors come first, so that a call with a
# scalar and then a vector is theirs.
import lanewise._builtins.vectors.construction
import lanewise._builtins.vectors.indexing
import lanewise._builtins.vectors.operators
import lanewise._builtins.vectors.products
import lanewise._builtins.vectors.swizzles
import lanewise._builtins.vectors.ufuncs
import lanewise._builtins.vectors.views

# isort: split
import lanewise._builtins.arrays.indexing
import lanewise._builtins.arrays.pointers
import lanewise._builtins.arrays.records
import lanewise._builtins.arrays.reductions
import lanewise._builtins.arrays.row_updates
import lanewise._builtins.arrays.slices
import lanewise._builtins.arrays.sweeps
import lanewise._builtins.arrays.texts
import lanewise._builtins.arrays.views
import lanewise._builtins.containers.enums
import lanewise._builtins.containers.folds
import lanewise._builtins.containers.iteration
import lanewise._builtins.containers.optionals
import lanewise._builtins.containers.statics
import lanewise._builtins.containers.structs
import lanewise._builtins.containers.tuples
import lanewise._builtins.cuda.allocation
import lanewise._builtins.cuda.atomics
import lanewise._builtins.cuda.barriers
import lanewise._builtins.cuda.halves
import lanewise._builtins.cuda.instructions
import lanewise._builtins.cuda.threads
import lanewise._builtins.cuda.warps
import lanewise._builtins.numbers.arithmetic
import lanewise._builtins.numbers.comparisons
import lanewise._builtins.numbers.complex_math
import lanewise._builtins.numbers.complexes
import lanewise._builtins.numbers.conversions
import lanewise._builtins.numbers.integer_math
import lanewise._builtins.numbers.powers
import lanewise._builtins.numbers.real_math
import lanewise._builtins.numbers.times
import lanewise._builtins.numbers.ufuncs
import lanewise._builtins.printing
