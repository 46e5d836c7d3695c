"""The rules behind the names of `lanewise.cuda` that only kernels can use."""
