"""The rules: what each operator, function and intrinsic does in a kernel. `catalogue.py` lists them."""
