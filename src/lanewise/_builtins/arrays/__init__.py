"""The rules for arrays and records: indexing, views, assignment to slices, and reductions."""
