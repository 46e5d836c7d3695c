"""The rules for real and complex numbers: operators, conversions, `math`, `cmath` and NumPy's ufuncs."""
