"""Plots of calibrations, plans and runs."""
