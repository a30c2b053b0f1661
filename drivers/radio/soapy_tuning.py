"""Tunes a SoapySDR device, and reads back the values that its hardware really took."""

import math
from typing import Any, Protocol

from pinchlab._errors import HardwareError

Channel = tuple[int, int]
"""SoapySDR's direction and channel number."""

_RATE_TOLERANCE = 1e-4
_GAIN_TOLERANCE_DB = 3.0  # Gains come in steps: 2 dB on a HackRF, up to 4 dB on an RTL-SDR.
_NARROWEST_FILTER = 0.75  # Of the bandwidth wanted.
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


def tune(device: Any, channel: Channel, driver: str, settings: TuningSettings) -> dict[str, Any]:
    """Set the antenna, rate, frequency, filter and gain, and return the values in force.

    A setter can fail silently, so each value is read back.
    """
    rate, carrier, gain = settings.sample_rate_hz, settings.carrier_hz, settings.gain_db
    assert rate and carrier and gain is not None
    _select_input(device, channel, settings.antenna)
    device.setSampleRate(*channel, rate)
    device.setFrequency(*channel, carrier)
    return {
        "hardware": device.getHardwareKey(),
        "antenna": device.getAntenna(*channel),
        "sample_rate_hz": _require_close(
            "sample_rate_hz", rate, device.getSampleRate(*channel), _RATE_TOLERANCE * rate
        ),
        "carrier_hz": _require_close(
            "carrier_hz", carrier, device.getFrequency(*channel), 10 * _RATE_TOLERANCE * rate
        ),
        "filter_hz": _set_filter(device, channel, settings.filter_hz or rate),
        "gain_db": _set_gain(device, channel, driver, gain),
    }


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


def _set_gain(device: Any, channel: Channel, driver: str, wanted_db: float) -> float | None:
    """Turn automatic gain off, set the gain, and return the gain in force if it is known.

    The HackRF and the RTL-SDR report whatever was asked, so they are asked only for real steps.
    """
    if device.hasGainMode(*channel):
        device.setGainMode(*channel, False)
        if device.getGainMode(*channel):
            raise HardwareError("automatic gain control will not turn off")
    if driver == "hackrf":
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
    amplifier = 14 if gain_db > 51 else 0
    rest = max(gain_db - amplifier, 0)
    lna = min(8 * (rest * 2 / 3 // 8), 40)
    return {"AMP": amplifier, "LNA": lna, "VGA": min(2 * round((rest - lna) / 2), 62)}
