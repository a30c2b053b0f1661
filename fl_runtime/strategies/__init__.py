"""Aggregation rules in NumPy, free of I/O."""
