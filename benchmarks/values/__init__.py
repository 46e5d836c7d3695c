"""Structs, quaternions and linear algebra, beside scalars and beside Warp and Taichi."""
