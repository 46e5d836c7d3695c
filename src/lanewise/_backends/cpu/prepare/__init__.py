"""Passes that reshape the program of one thread for the CPU. Each takes IR and returns IR.

`compiler.py` has their order. Some replace what a CPU lacks (`block_counts`, `threads`, `addresses`), two cut
the kernel into regions (`suspensions`, `regions`), and the rest only make it faster. `linear`, `bounds` and
`speculation` are parts of `interior`.
"""
