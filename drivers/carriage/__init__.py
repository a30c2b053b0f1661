"""Carriage drivers, and the rig geometry that keeps their moves safe."""
