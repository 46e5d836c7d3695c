"""Rebuilds the syntax tree of a function that has no source from its bytecode.

`steps.py` reads the bytecode as a graph that is alike in each version of Python, and `tails.py` merges the
code that Python's compiler has duplicated. `stack.py` and `graph.py` turn the steps into statements and
tests, `conditions.py` joins tests into `and` and `or`, and `structure.py` nests the whole into `if`s and
loops.

None of that is trusted: `equivalence.py` must find that the result compiles back to the same steps.
"""
