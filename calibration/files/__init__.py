"""Measurements as labs save them."""
