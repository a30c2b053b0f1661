"""What a rig file and a problem file both describe."""

from dataclasses import dataclass

from pinchlab._arrays import Intervals
from pinchlab.calibration.channel.model import Channel
from pinchlab.calibration.link.model import Link

REPEATABILITY_M = 0.0001


@dataclass(frozen=True)
class Room:
    """A guide, the clients' SNRs along it, and their link."""

    length_m: float
    allowed: Intervals
    """Where the antenna may park."""
    channel: Channel
    link: Link
    repeatability_m: float = REPEATABILITY_M
    """How far from its target the antenna may come to rest. Only a map is fine enough to care."""
