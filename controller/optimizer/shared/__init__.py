"""The search for clients that take turns on one band."""
