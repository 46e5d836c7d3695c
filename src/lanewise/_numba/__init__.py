"""Making `numba.cuda` resolve to `lanewise.cuda`, so that programs run with no edit."""
