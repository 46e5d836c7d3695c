"""Transformations of the IR, one to a file, and the analyses that they rest on."""
