"""The rules for tuples, ranges, enums, optional values, and objects that are known while compiling."""
