"""Fits the standing wave (the ripple) in levels measured along a guide, and the loss beneath it."""
