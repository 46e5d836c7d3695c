"""Transformations of the IR, one to a file. `pipeline.py` has the table of those that every target runs."""
