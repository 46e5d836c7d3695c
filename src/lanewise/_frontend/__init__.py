"""From a Python function to the IR. `source/` finds its syntax tree, and `translate/` types that tree."""
