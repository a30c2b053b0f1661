"""What differs between SoapySDR devices, and the rates at which each may carry a link's band.

README.md here lists each module's flaws, and where the facts come from.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pinchlab._errors import InputError

Span = tuple[float, float]

OFFSET = 0.625
"""How far below the carrier a device is tuned, as a share of the link's sample rate.

Its DC spike, LO leakage and IQ image then all fall outside the link's band.
"""
LEAST_OFFSET_FACTOR = 3
"""From this multiple of the link's rate, the shifted band is in a device's flat passband."""
RATE_TOLERANCE = 1e-4
_MAX_FACTOR = 1000
_MOST_TRIES = 8


@dataclass(frozen=True)
class DeviceKind:
    """The ways of one SoapySDR driver. The defaults serve a driver that is not in `DEVICES`."""

    rates_hz: tuple[Span, ...] = ()
    """The sample rates in its specification. Without them, its module's own list is used."""
    advised_hz: Span | None = None
    """The rates at which it works well. Without them, it runs at the link's rate if it can."""
    mixer_reach_hz: float = 0.0
    """How far it can shift a band by itself, given SoapySDR's `OFFSET`."""
    keeps_stream: bool = False
    """Whether its stream is set up only once, because doing so is slow or wears out."""
    receive_options: Mapping[str, str] = field(default_factory=dict)
    unreported_after: int | None = None
    """The buffers that its receiver holds, if it reports no overflow beyond them."""
    queued_buffers: int | None = None
    """The most buffers that its transmitter accepts ahead of time."""
    buffers_in_flight: int = 1
    """The buffers by which its transmitter lags, however short that queue is."""
    lead_in_buffers: int = 0
    """The buffers of silence that fill a short queue, so that a burst's start has time to spare."""
    logs_silence: bool = False
    """Whether its module prints a U, as for an underrun, after each pause between bursts."""
    one_per_process: bool = False
    """Whether its module gives every caller in a process the first device that it opened."""


DEVICES: Mapping[str, DeviceKind] = {
    "hackrf": DeviceKind(
        rates_hz=((2e6, 20e6),),
        advised_hz=(8e6, 20e6),
        receive_options={"buffers": "60"},
        queued_buffers=15,
        buffers_in_flight=4,
        logs_silence=True,
    ),
    "rtlsdr": DeviceKind(
        rates_hz=((225_001, 300e3), (900_001, 3.2e6)),
        advised_hz=(900_001, 2.4e6),
        receive_options={"bufflen": "65536", "buffers": "60"},
    ),
    "plutosdr": DeviceKind(
        rates_hz=((65_105, 61.44e6),),
        advised_hz=(521e3, 4e6),
        unreported_after=4,
        queued_buffers=4,
        lead_in_buffers=3,
        one_per_process=True,
    ),
    "uhd": DeviceKind(mixer_reach_hz=5e6, keeps_stream=True),
    "lime": DeviceKind(keeps_stream=True),
}


def factors_to_try(
    kind: DeviceKind, link_hz: float, stated_hz: float | None, listed_hz: Sequence[Span]
) -> list[int]:
    """Return the multiples of the link's rate at which a device may run, the best first.

    `stated_hz` is the user's own choice of rate, and `listed_hz` the rates that the module lists.
    """
    # A module's list is a hint: a USRP takes other rates by changing its clock.
    allowed = [n for n in range(1, _MAX_FACTOR + 1) if _within(n * link_hz, kind.rates_hz)]
    specified = " or ".join(f"{low:,.0f} to {high:,.0f}" for low, high in kind.rates_hz)
    if stated_hz:
        factor = round(stated_hz / link_hz)
        if factor > _MAX_FACTOR or not math.isclose(factor * link_hz, stated_hz):
            raise InputError(f"device_rate_hz must be 1 to {_MAX_FACTOR:,} times sample_rate_hz")
        if factor not in allowed:
            raise InputError(f"device_rate_hz must be {specified}, as this device is specified")
        return [factor]
    if not allowed:
        raise InputError(
            f"this device is specified for {specified} samples a second, and none of those is "
            f"1 to {_MAX_FACTOR:,} times sample_rate_hz, which is {link_hz:,.0f}"
        )
    if kind.advised_hz is None:
        listed = [n for n in allowed if _within(n * link_hz, listed_hz)]
        tried_first = [1] if kind.mixer_reach_hz else []
        if not (factors := list(dict.fromkeys(tried_first + listed))):
            raise InputError(
                f"this device lists no rate that is a multiple of {link_hz:,.0f}; change "
                "sample_rate_hz, or give a device_rate_hz that you know it to support"
            )
        return factors[:_MOST_TRIES]
    advised = [n for n in allowed if _within(n * link_hz, [kind.advised_hz])]
    shifting = [n for n in advised if n >= LEAST_OFFSET_FACTOR]
    return (shifting or advised[::-1] or allowed)[:_MOST_TRIES]


def _within(rate_hz: float, spans: Sequence[Span]) -> bool:
    """Return whether a rate is in one of the spans. With no spans, every rate is."""
    return not spans or any(low - 0.5 <= rate_hz <= high + 0.5 for low, high in spans)
