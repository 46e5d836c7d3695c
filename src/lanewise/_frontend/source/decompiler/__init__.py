"""Rebuilds the syntax tree of a function that has no source from its bytecode.

`instructions.py` and `steps.py` read the bytecode as a graph that is alike in each version of Python.
`patterns.py` turns each `match` into plain tests, and `tails.py` merges the code that Python's compiler has
duplicated. `stack.py` and `graph.py` turn the steps into statements and tests, `conditions.py` joins tests
into `and` and `or`, and `structure.py` nests the whole into `if`s and loops, or `comprehensions.py` into
clauses.

The tree is not trusted: `equivalence.py` must find that it compiles back to the same steps.
"""
