"""What compiled kernels, the worker pool and Python agree on, and how machine code gets into the process.

Launching a kernel from the disk cache needs this package, but none of the compiler's stages.
"""
