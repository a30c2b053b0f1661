"""Measures the guide itself: its loss, and the standing wave from its far end's reflection."""
