"""Checking mode: a pass that makes a kernel look for its own races, unwritten reads and missing threads.

The added code is ordinary IR, so it runs on SIMD lanes like the rest. It keeps its notes in *shadow* memory,
which the launcher passes as further parameters, and it relies on one core running the whole launch.
"""
