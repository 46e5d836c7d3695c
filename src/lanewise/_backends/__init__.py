"""Code generators. Only they import llvmlite."""
