"""Checking mode: a pass that makes a kernel look for its own races, unwritten reads and missing threads.

The added code is ordinary IR, and relies on one core running the whole launch. The usual cases run on SIMD
lanes like the rest of the kernel. Everything else is left to *serial* subroutines, which take one thread at a
time. `instrument.py` is the pass, and `interface.py` says what it needs from the launcher.
"""
