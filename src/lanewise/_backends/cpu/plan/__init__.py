"""Analyses a prepared kernel, and makes the decisions that lowering follows. Nothing here changes the IR.

`plan.py` collects the decisions about the whole kernel. `shapes.py` is the analysis that most others build
on. `access_patterns.py` and `strategies.py` decide for one body at a time, when it is lowered. Some passes in
`prepare/` use these analyses too.
"""
