"""Rebuilds the syntax tree of a function that has no source from its bytecode.

`steps` reads the bytecode of any Python as one graph, and `tails` undoes the compiler's copying. `stack` and
`graph` turn steps into statements and tests, `conditions` joins the tests, and `structure` nests the whole.
Nothing there is trusted: `equivalence` must find that the result compiles back to the same steps.
"""
