"""Any SoapySDR receiver: USRP, Pluto, HackRF, RTL-SDR."""

from collections.abc import Generator
from typing import Any

import numpy as np

from pinchlab._errors import HardwareError
from pinchlab.drivers.radio.protocol import Samples
from pinchlab.drivers.radio.settings import RadioSettings, soapy_arguments

_TIMEOUT, _CORRUPTION, _OVERFLOW = -1, -3, -4
_READ_TIMEOUT_US = 100_000
_READ_SAMPLES = 16_384
_RATE_TOLERANCE = 1e-4
_GAIN_TOLERANCE_DB = 3.0  # Gains come in steps: 2 dB on a HackRF, up to 4 dB on an RTL-SDR.


class SoapySource:
    def __init__(self, settings: RadioSettings) -> None:
        try:
            import SoapySDR
        except ImportError as error:
            raise HardwareError(
                "SoapySDR's Python binding is not on this Python's path; pip cannot install it. "
                "Install python3-soapysdr and follow docs/radios.md"
            ) from error
        self._soapy = SoapySDR
        self._channel = SoapySDR.SOAPY_SDR_RX, settings.channel or 0
        arguments = soapy_arguments(settings.source)
        try:
            self._device = SoapySDR.Device(arguments)
        except RuntimeError as error:
            raise HardwareError(
                f"cannot open the device ({error}); is it plugged in, free, and its SoapySDR "
                "module installed?"
            ) from error
        try:
            self._actual = self._configure(settings)
            self._stream = self._device.setupStream(
                self._channel[0], SoapySDR.SOAPY_SDR_CF32, [self._channel[1]]
            )
        except BaseException:
            self._device.close()
            raise

    def stream(self) -> Generator[Samples | None, None, None]:
        buffer = np.empty(_READ_SAMPLES, np.complex64)  # The binding does not check the type.
        # Activating clears the driver's queue, which can hold a second of old samples.
        self._check(self._device.activateStream(self._stream))
        try:
            while True:
                count = self._device.readStream(
                    self._stream, [buffer], len(buffer), timeoutUs=_READ_TIMEOUT_US
                ).ret
                if count in (_CORRUPTION, _OVERFLOW):
                    yield None
                else:
                    yield buffer[: 0 if count == _TIMEOUT else self._check(count)]
        finally:
            self._device.deactivateStream(self._stream)

    def describe(self) -> dict[str, Any]:
        return self._actual

    def close(self) -> None:
        try:
            self._device.closeStream(self._stream)
        finally:
            self._device.close()

    def _check(self, code: int) -> int:
        if code < 0:
            raise HardwareError(f"the stream failed: {self._soapy.errToStr(code)}")
        return code

    def _configure(self, settings: RadioSettings) -> dict[str, Any]:
        """A setter can do nothing without complaint, so each value is read back."""
        device, channel = self._device, self._channel
        rate, carrier, gain = settings.sample_rate_hz, settings.carrier_hz, settings.gain_db
        assert rate and carrier and gain is not None
        if channel[1] >= (channels := device.getNumChannels(channel[0])):
            raise HardwareError(f"there is no channel {channel[1]}: the device has {channels}")
        if settings.antenna:
            if settings.antenna not in (antennas := device.listAntennas(*channel)):
                raise HardwareError(f"the antenna must be one of: {', '.join(antennas)}")
            device.setAntenna(*channel, settings.antenna)
        if device.hasGainMode(*channel):
            device.setGainMode(*channel, False)
            if device.getGainMode(*channel):
                raise HardwareError("automatic gain control will not turn off")
        device.setSampleRate(*channel, rate)
        device.setFrequency(*channel, carrier)
        device.setGain(*channel, gain)

        actual = {"hardware": device.getHardwareKey(), "antenna": device.getAntenna(*channel)}
        for key, wanted, got, tolerance in (
            ("sample_rate_hz", rate, device.getSampleRate(*channel), _RATE_TOLERANCE * rate),
            ("carrier_hz", carrier, device.getFrequency(*channel), 10 * _RATE_TOLERANCE * rate),
            ("gain_db", gain, device.getGain(*channel), _GAIN_TOLERANCE_DB),
        ):
            if not abs(got - wanted) <= tolerance:
                raise HardwareError(f"{key} was set to {wanted:g}, but the device reports {got:g}")
            actual[key] = got
        return actual
