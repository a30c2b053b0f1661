"""Radios whose SNR is estimated on this host, from a live source or from a recording."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

from pinchlab._errors import HardwareError, InputError
from pinchlab._files import plain
from pinchlab._plugins import load_object
from pinchlab._warnings.readings import ReadingWarning, RecordingHasGaps
from pinchlab.drivers.radio.capture import capture
from pinchlab.drivers.radio.converter import MirroredSource, is_inverted
from pinchlab.drivers.radio.estimator import estimate_snr
from pinchlab.drivers.radio.gnuradio import GnuRadioSource
from pinchlab.drivers.radio.protocol import IqSource, Pieces
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.drivers.radio.recording import open_raw
from pinchlab.drivers.radio.settings import RadioSettings
from pinchlab.drivers.radio.sigmf import open_sigmf
from pinchlab.drivers.radio.soapy import SoapySource
from pinchlab.drivers.radio.spectrum import BadSamples, SampleStore
from pinchlab.drivers.radio.tracking import StreamReader, Tracked, track_stream, with_warnings


class LiveRadio:
    """Captures fresh samples from a live source for each reading.

    `hint` is the advice given if no samples come.
    """

    def __init__(self, settings: RadioSettings, source: IqSource, hint: str) -> None:
        assert settings.sample_rate_hz
        self.sample_rate_hz = settings.sample_rate_hz
        inverted = is_inverted(settings.converter, settings.carrier_hz)
        # A SoapySDR source has already allowed for its converter.
        mirror = inverted and not isinstance(source, SoapySource)
        self.source, self.hint = MirroredSource(source) if mirror else source, hint

    def read(
        self, settings: RadioSettings, tones_hz: Sequence[float], cancel: Event | None
    ) -> list[SnrReading]:
        discard, count = settings.capture_size(self.sample_rate_hz)
        within_s = settings.longest_capture_s(self.sample_rate_hz)
        samples = capture(lambda: self._stream(count), discard, count, within_s, self.hint, cancel)
        try:
            return _estimate(samples, self.sample_rate_hz, settings.full_scale, settings, tones_hz)
        except BadSamples as error:
            raise HardwareError(f"{error}; does the source send complex64?") from error

    def track(
        self, settings: RadioSettings, tones_hz: Sequence[float], reading_s: float, stop: Event
    ) -> Tracked:
        """Yield a reading of the tones every `reading_s`, or as they allow, until `stop` is set."""
        reader = StreamReader(settings, self.sample_rate_hz, tones_hz, reading_s)
        try:
            yield from track_stream(self.source.stream, reader, settings, self.hint, stop)
        except BadSamples as error:
            raise HardwareError(f"{error}; does the source send complex64?") from error

    def samples(self, settings: RadioSettings) -> int:
        """Return the number of samples in one reading."""
        return settings.capture_size(self.sample_rate_hz)[1]

    def describe(self) -> dict[str, Any]:
        return dict(plain(self.source.describe()))

    def close(self) -> None:
        self.source.close()

    def _stream(self, count: int) -> Pieces:
        return self.source.stream()


class SoapyRadio(LiveRadio):
    """A SoapySDR device, whose source is told each reading's length and may add warnings."""

    source: SoapySource

    def __init__(self, settings: RadioSettings) -> None:
        super().__init__(settings, SoapySource(settings), "check the device's cable and power")

    def read(
        self, settings: RadioSettings, tones_hz: Sequence[float], cancel: Event | None
    ) -> list[SnrReading]:
        readings = super().read(settings, tones_hz, cancel)
        return [
            _with_warnings(reading, *self.source.warnings_for(self.samples(settings), tone_hz))
            for reading, tone_hz in zip(readings, tones_hz, strict=True)
        ]

    def track(
        self, settings: RadioSettings, tones_hz: Sequence[float], reading_s: float, stop: Event
    ) -> Tracked:
        doubts = [(hz, each) for hz in tones_hz for each in self.source.warnings_for(0, hz)]
        return with_warnings(super().track(settings, tones_hz, reading_s, stop), doubts)

    def _stream(self, count: int) -> Pieces:
        return self.source.stream(count)


class RecordedRadio:
    """Reads a file of samples as if it were a radio."""

    def __init__(self, settings: RadioSettings) -> None:
        opener = open_sigmf if settings.kind == "sigmf" else open_raw
        self._recording = opener(Path(settings.source))
        self.sample_rate_hz = agreed_rate(settings.sample_rate_hz, self._recording.sample_rate_hz)

    def read(
        self, settings: RadioSettings, tones_hz: Sequence[float], cancel: Event | None
    ) -> list[SnrReading]:
        full_scale = settings.full_scale or self._recording.full_scale
        samples = self._recording.excerpt(settings.discard or 0, settings.samples)
        stretches = samples.stretches()
        try:
            readings = _estimate(
                samples, self.sample_rate_hz, full_scale, settings, tones_hz, cancel, stretches
            )
        except BadSamples as error:
            raise InputError(f"{error}; the file is damaged, or of another format") from error
        if stretches == [range(len(samples))]:
            return readings
        warning = RecordingHasGaps(sum(map(len, stretches)), len(samples))
        return [_with_warnings(reading, warning) for reading in readings]

    def track(
        self, settings: RadioSettings, tones_hz: Sequence[float], reading_s: float, stop: Event
    ) -> Tracked:
        raise InputError("a recording cannot be read while the carriage moves; sweep by stops")

    def samples(self, settings: RadioSettings) -> int:
        """Return the length of the shortest unbroken run, which limits how close tones may be."""
        samples = self._recording.excerpt(settings.discard or 0, settings.samples)
        return min(map(len, samples.stretches()))

    def describe(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        """Do nothing: the file is open only while a slice of it is read."""


def open_local_radio(settings: RadioSettings) -> LiveRadio | RecordedRadio:
    """Open the flowgraph, SoapySDR device, plug-in or recording that the settings name."""
    if settings.kind == "gnuradio":
        key = f" with the key {settings.key!r}" if settings.key else ""
        hint = (
            f"is a flowgraph running there, with a ZMQ PUB Sink{key}? "
            "(The address of `pinchlab radio serve` starts with radio://)"
        )
        return LiveRadio(settings, GnuRadioSource(settings), hint)
    if settings.kind == "soapy":
        return SoapyRadio(settings)
    if settings.kind == "plugin":
        options = settings.options or {}
        source = load_object(settings.source)(sample_rate_hz=settings.sample_rate_hz, **options)
        if not isinstance(source, IqSource):
            raise InputError("a radio plug-in needs the methods stream, describe and close")
        return LiveRadio(settings, source, "the plug-in's stream() yields none")
    return RecordedRadio(settings)


def agreed_rate(given_hz: float | None, stated_hz: float | None) -> float:
    """Return the sample rate, and raise if the user's differs from the source's own."""
    if given_hz and stated_hz and not math.isclose(given_hz, stated_hz, rel_tol=1e-6):
        raise InputError(f"sample_rate_hz is {given_hz:,.0f}, but the source has {stated_hz:,.0f}")
    rate_hz = stated_hz or given_hz
    if not rate_hz:
        raise InputError("sample_rate_hz is required: this source does not state its own")
    return rate_hz


def _with_warnings(reading: SnrReading, *warnings: ReadingWarning) -> SnrReading:
    return replace(reading, warnings=reading.warnings + warnings)


def _estimate(
    samples: SampleStore,
    sample_rate_hz: float,
    full_scale: float | None,
    settings: RadioSettings,
    tones_hz: Sequence[float],
    cancel: Event | None = None,
    stretches: Sequence[range] | None = None,
) -> list[SnrReading]:
    return estimate_snr(
        samples,
        sample_rate_hz,
        tones_hz,
        stretches=stretches,
        max_offset_hz=settings.max_offset_hz,
        noise_bandwidth_hz=settings.noise_bandwidth_hz,
        full_scale=full_scale,
        cancel=cancel,
    )
