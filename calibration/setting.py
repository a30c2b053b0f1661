"""The antenna's setting: what plans choose, and what every SNR depends on."""

from typing import TypeAlias

Setting: TypeAlias = float
"""How the antenna stands. For a pinch that slides, that is its position from the feed, in metres.

Code that takes a `Setting` only stores it, compares it for equality, or hands it to an antenna or
a channel. Code that does arithmetic along the guide takes a float called `x_m`.
"""
