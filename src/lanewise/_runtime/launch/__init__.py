"""From `kernel[grid, block](...)` to a program that runs. `dispatcher.py` is the place to start."""
