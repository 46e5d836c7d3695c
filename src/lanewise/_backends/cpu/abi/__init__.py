"""What compiled kernels, the worker pool and Python agree on, and how code gets into the process."""
