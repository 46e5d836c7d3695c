"""The rules for vectors and matrices. Each serves every base and length, in kernels and on the host."""
