"""Grids of experiments by seeds, with their statistics and figures."""
