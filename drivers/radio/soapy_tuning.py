"""Tunes a SoapySDR device, and reads back the values that its hardware really took."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Protocol

from pinchlab._errors import HardwareError, InputError
from pinchlab.drivers.radio.converter import Converter, tuned_hz
from pinchlab.drivers.radio.devices import (
    LEAST_OFFSET_FACTOR,
    OFFSET,
    RATE_TOLERANCE,
    DeviceKind,
    factors_to_try,
)

Channel = tuple[int, int]
"""SoapySDR's direction and channel number."""

_GAIN_TOLERANCE_DB = 3.0  # Gains come in steps: 2 dB on a HackRF, up to 4 dB on an RTL-SDR.
_NARROWEST_FILTER = 0.75  # Of the bandwidth wanted.
_WIDEST_FILTER = 4  # In link sample rates. It leaves a shifted band on the filter's flat part.
_GAIN_EXCESS_DB = 0.5
_HACKRF_AMPLIFIER_FROM_DB = 52
# The steps of an R820T or R828D tuner that a request in whole decibels can reach.
_R82XX_GAINS_DB = (
    0.0, 1.4, 2.7, 3.7, 7.7, 8.7, 12.5, 14.4, 15.7, 16.6, 19.7, 20.7, 22.9, 25.4,
    28.0, 29.7, 32.8, 33.8, 36.4, 37.2, 38.6, 40.2, 42.1, 43.4, 44.5, 48.0, 49.6,
)  # fmt: skip


class TuningSettings(Protocol):
    """The settings that a receiver and a transmitter have in common."""

    @property
    def sample_rate_hz(self) -> float | None: ...

    @property
    def carrier_hz(self) -> float | None: ...

    @property
    def gain_db(self) -> float | None: ...

    @property
    def filter_hz(self) -> float | None: ...

    @property
    def antenna(self) -> str | None: ...

    @property
    def channel(self) -> int | None: ...

    @property
    def device_rate_hz(self) -> float | None: ...

    @property
    def converter(self) -> Converter | None: ...


@dataclass(frozen=True)
class Tuning:
    """The values in force on a device."""

    hardware: str
    antenna: str
    sample_rate_hz: float
    """The link's rate."""
    device_rate_hz: float
    carrier_hz: float
    """The centre of the link's band in the air."""
    tuned_hz: float
    """The frequency of the device's own oscillator."""
    offset_hz: float
    """How far the centre of the link's band is above that, at the device's connector."""
    filter_hz: float | None
    gain_db: float | None
    highest_gain_db: float

    @property
    def factor(self) -> int:
        """The device's samples for each of the link's."""
        return round(self.device_rate_hz / self.sample_rate_hz)

    @property
    def host_offset(self) -> float:
        """The shift that is left to this host, in link sample rates."""
        return OFFSET if self.factor >= LEAST_OFFSET_FACTOR else 0.0

    def describe(self) -> dict[str, Any]:
        return asdict(self)


def tune(
    device: Any,
    channel: Channel,
    transmits: bool,
    driver: str,
    kind: DeviceKind,
    settings: TuningSettings,
) -> Tuning:
    """Set the antenna, rate, frequency, filter and gain, and return the values in force.

    A setter can fail silently, so each value is read back.
    """
    link_hz, carrier_hz, gain_db = settings.sample_rate_hz, settings.carrier_hz, settings.gain_db
    assert link_hz and carrier_hz and gain_db is not None
    _select_input(device, channel, settings.antenna)
    factor = _set_rate(device, channel, kind, link_hz, settings.device_rate_hz)
    host_shifts = factor >= LEAST_OFFSET_FACTOR
    device_shifts = not host_shifts and OFFSET * link_hz <= kind.mixer_reach_hz
    offset_hz = OFFSET * link_hz if host_shifts or device_shifts else 0.0

    centre_hz = tuned_hz(settings.converter, carrier_hz)
    asked_hz = centre_hz - offset_hz if host_shifts else centre_hz
    _require_in_range(device, channel, asked_hz)
    device.setFrequency(*channel, asked_hz, {"OFFSET": f"{-offset_hz:f}"} if device_shifts else {})
    tolerance_hz = 10 * RATE_TOLERANCE * link_hz
    _require_close("the frequency", asked_hz, device.getFrequency(*channel), tolerance_hz)

    if settings.filter_hz:
        filter_hz = settings.filter_hz + 2 * offset_hz
    else:
        filter_hz = link_hz * (_WIDEST_FILTER if device_shifts else min(factor, _WIDEST_FILTER))
    device_rate_hz = device.getSampleRate(*channel)
    return Tuning(
        hardware=device.getHardwareKey(),
        antenna=device.getAntenna(*channel),
        sample_rate_hz=device_rate_hz / factor,
        device_rate_hz=device_rate_hz,
        carrier_hz=carrier_hz,
        tuned_hz=centre_hz - offset_hz,
        offset_hz=offset_hz,
        filter_hz=_set_filter(device, channel, filter_hz),
        gain_db=(
            _set_transmit_gain(device, channel, gain_db)
            if transmits
            else _set_receive_gain(device, channel, driver, gain_db)
        ),
        highest_gain_db=device.getGainRange(*channel).maximum(),
    )


def _set_rate(
    device: Any, channel: Channel, kind: DeviceKind, link_hz: float, stated_hz: float | None
) -> int:
    """Set the best multiple of the link's rate that the device takes, and return the multiple."""
    listed = [(span.minimum(), span.maximum()) for span in device.getSampleRateRange(*channel)]
    refusals = []
    for factor in factors_to_try(kind, link_hz, stated_hz, listed):
        rate_hz = factor * link_hz
        device.setSampleRate(*channel, rate_hz)
        got_hz = device.getSampleRate(*channel)
        if abs(got_hz - rate_hz) <= RATE_TOLERANCE * rate_hz:
            return factor
        refusals.append(f"the rate was set to {rate_hz:g}, but the device reports {got_hz:g}")
    raise HardwareError(refusals[0])


def _require_in_range(device: Any, channel: Channel, wanted_hz: float) -> None:
    """Refuse a frequency out of the device's reach, which a HackRF would report as taken."""
    spans = [(span.minimum(), span.maximum()) for span in device.getFrequencyRange(*channel)]
    if spans and not any(low <= wanted_hz <= high for low, high in spans):
        raise InputError(
            f"the device would be tuned to {wanted_hz:,.0f} Hz, but it reaches from "
            f"{spans[0][0]:,.0f} to {spans[-1][1]:,.0f}; check carrier_hz and converter.lo_hz"
        )


def _require_close(key: str, wanted: float, got: float, tolerance: float) -> float:
    if not abs(got - wanted) <= tolerance:
        raise HardwareError(f"{key} was set to {wanted:g}, but the device reports {got:g}")
    return got


def _select_input(device: Any, channel: Channel, antenna: str | None) -> None:
    direction, number = channel
    channels = device.getNumChannels(direction)
    if number >= channels:
        raise HardwareError(f"there is no channel {number}: the device has {channels}")
    if antenna:
        antennas = device.listAntennas(direction, number)
        if antenna not in antennas:
            raise HardwareError(f"the antenna must be one of: {', '.join(antennas)}")
        device.setAntenna(*channel, antenna)


def _set_filter(device: Any, channel: Channel, wanted_hz: float) -> float | None:
    """Set the analogue filter, which is otherwise wide open or as the last program left it."""
    offered = [
        min(max(wanted_hz, span.minimum()), span.maximum())
        for span in device.getBandwidthRange(*channel)
    ]
    if not offered:
        return None
    wide_enough = [hz for hz in offered if hz >= _NARROWEST_FILTER * wanted_hz]
    # A Pluto lists nothing over 10 MHz, yet takes it.
    nearest_hz = min(wide_enough, key=lambda hz: abs(hz - wanted_hz), default=wanted_hz)
    device.setBandwidth(*channel, nearest_hz)
    return device.getBandwidth(*channel) or None


def _set_transmit_gain(device: Any, channel: Channel, wanted_db: float) -> float:
    """Set a transmitter's gain, and return the gain in force, which is never much more."""
    span = device.getGainRange(*channel)
    if not span.minimum() <= wanted_db <= span.maximum():
        raise InputError(
            f"gain_db is {wanted_db:g}, but this transmitter's goes from {span.minimum():g} to "
            f"{span.maximum():g}, which is its full power"
        )
    device.setGain(*channel, wanted_db)
    gain_db = _require_close("gain_db", wanted_db, device.getGain(*channel), _GAIN_TOLERANCE_DB)
    if gain_db > wanted_db + _GAIN_EXCESS_DB:
        raise HardwareError(
            f"gain_db was set to {wanted_db:g}, but the device would send with {gain_db:g}"
        )
    return gain_db


def _set_receive_gain(device: Any, channel: Channel, driver: str, wanted_db: float) -> float | None:
    """Turn automatic gain off, set the gain, and return the gain in force if it is known.

    The HackRF and the RTL-SDR report whatever was asked, so they are asked only for real steps.
    """
    if device.hasGainMode(*channel):
        device.setGainMode(*channel, False)
        if device.getGainMode(*channel):
            raise HardwareError("automatic gain control will not turn off")
    if driver == "hackrf":
        # Before a stream starts, the module's release 0.3.3 switches the amplifier only this way.
        device.setGain(*channel, min(wanted_db, _HACKRF_AMPLIFIER_FROM_DB))
        for stage, stage_db in _hackrf_stages(wanted_db).items():
            device.setGain(*channel, stage, stage_db)
    elif driver == "rtlsdr" and device.getHardwareKey() in ("R820T", "R828D"):
        step_db = min(_R82XX_GAINS_DB, key=lambda db: abs(db - wanted_db))
        # The module drops the fraction, and the tuner goes up to its next step.
        device.setGain(*channel, math.floor(step_db))
        return _require_close("gain_db", wanted_db, step_db, _GAIN_TOLERANCE_DB)
    else:
        device.setGain(*channel, wanted_db)
    reported_db = _require_close("gain_db", wanted_db, device.getGain(*channel), _GAIN_TOLERANCE_DB)
    return None if driver == "rtlsdr" else reported_db  # Other tuners' steps are not known.


def _hackrf_stages(gain_db: float) -> dict[str, float]:
    """Split a gain among a HackRF's stages as its module does, but on their real steps.

    Those are 8 dB for the LNA, and 2 dB for the VGA.
    """
    amplifier = 14 if gain_db >= _HACKRF_AMPLIFIER_FROM_DB else 0
    rest = max(gain_db - amplifier, 0)
    lna = min(8 * (rest * 2 / 3 // 8), 40)
    return {"AMP": amplifier, "LNA": lna, "VGA": min(2 * round((rest - lna) / 2), 62)}
