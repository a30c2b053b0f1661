"""Moved."""

from benchmarks._light_task import LightTask

__all__ = ["LightTask"]
