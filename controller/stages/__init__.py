"""The steps of the loop. Each takes values and returns values."""
