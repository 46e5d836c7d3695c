"""Runs kernels that are being watched: by the debugger, or by coverage.py. `launches.py` has the way in."""
