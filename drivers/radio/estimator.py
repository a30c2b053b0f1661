"""Estimates the SNR of pilot tones in one capture. README.md in this folder gives the method."""

import math
from collections.abc import Sequence
from dataclasses import replace
from threading import Event

import numpy as np

from pinchlab._warnings.readings import (
    LevelUnsteady,
    LineTakenForDc,
    LineTakenForImage,
    NoiseFloorHidden,
    ReadingWarning,
    RivalTone,
    SamplesAllZero,
    SamplesRepeat,
    ToneNearDc,
    ToneUnclaimed,
)
from pinchlab.drivers.radio.lines import (
    CELLS,
    IMAGE_RATIO,
    Lines,
    Mask,
    find_lines,
    rough_floor,
    signed,
    threshold,
)
from pinchlab.drivers.radio.noise import HARMLESS_LEAKAGE, NoiseFloor
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.drivers.radio.settings import MIN_SAMPLES
from pinchlab.drivers.radio.spectrum import (
    LOBE_BINS,
    FftWindow,
    SampleStore,
    Spectrum,
    average_spectra,
    repeat_period,
)
from pinchlab.drivers.radio.tones import DC_BINS, TonePlan

_DB = 10 / math.log(10)
_MIN_DEGREES_OF_FREEDOM = 5.0
_SPILL_MARGIN = 3.0
_WORTH_A_WARNING = 4.0
"""How many times the detection threshold a stray line must be, to be warned about."""
_LEVEL_STEP_DB = 0.5


def estimate_snr(
    samples: SampleStore,
    sample_rate_hz: float,
    tones_hz: Sequence[float],
    *,
    stretches: Sequence[range] | None = None,
    max_offset_hz: float | None = None,
    noise_bandwidth_hz: float | None = None,
    full_scale: float | None = None,
    false_alarm: float = 1e-5,
    cancel: Event | None = None,
) -> list[SnrReading]:
    """Return one reading for each tone. Raise BadSamples if a sample is NaN or absurd.

    If the samples have gaps, `stretches` lists the unbroken runs between them.
    """
    warnings: tuple[ReadingWarning, ...] = ()
    period = repeat_period(samples)
    if period >= MIN_SAMPLES:
        # Repeated noise is a comb of lines with no floor between them.
        samples, stretches = samples[:period], None
        warnings += (SamplesRepeat(period),)
    stretches = stretches or [range(len(samples))]
    plan = TonePlan(tones_hz, sample_rate_hz, min(map(len, stretches)), max_offset_hz)
    spectra = average_spectra(
        samples, stretches, full_scale or 1.0, remove_dc=not plan.on_dc.any(), cancel=cancel
    )
    spectrum = spectra.selective
    floor = rough_floor(spectrum)
    lines = find_lines(spectrum, floor, plan.searches, plan.borders)
    if _lines_stay_apart(lines, spectra.efficient.window):
        spectrum = spectra.efficient
        lines = find_lines(spectrum, floor, plan.searches, plan.borders)

    measured = _Measurement(spectrum, lines, plan, false_alarm)
    warnings += _level_warnings(*spectra.halves, len(samples))
    readings = {}
    for index, tone_hz in enumerate(plan.tones_hz):
        reading = measured.reading(index, noise_bandwidth_hz or sample_rate_hz)
        status = "clipped" if spectra.clipped else reading.status
        readings[tone_hz] = replace(reading, status=status, warnings=reading.warnings + warnings)
    return [readings[tone_hz] for tone_hz in tones_hz]


def _lines_stay_apart(lines: Lines, window: FftWindow) -> bool:
    """Return whether this window's leakage stays clear of other lines and most of the band."""
    size = len(window.leakage)
    harmless = HARMLESS_LEAKAGE * lines.rough_floor[lines.peak]
    allowed = harmless / np.maximum(lines.power, harmless / size)
    order = np.argsort(lines.peak)
    reach = np.searchsorted(-window.leakage[: size // 2], -allowed[order]).clip(min=LOBE_BINS)
    gaps = np.diff(lines.peak[order], append=lines.peak.min() + size)
    return bool(2 * reach.sum() <= size / 4 and np.all(gaps > reach + np.roll(reach, -1)))


def _level_warnings(first: float, second: float, count: int) -> tuple[ReadingWarning, ...]:
    """Warn if the mean power differs between the capture's first and second halves."""
    if first == second == 0:
        return (SamplesAllZero(),)
    step_db = _DB * math.log(max(second, first * 1e-12) / max(first, second * 1e-12))
    if abs(step_db) < max(_LEVEL_STEP_DB, 5 * _DB * math.sqrt(4 / count)):
        return ()
    return (LevelUnsteady(step_db),)


class _Measurement:
    """Works out each spectral line's power and noise floor, and which tone it belongs to."""

    def __init__(self, spectrum: Spectrum, lines: Lines, plan: TonePlan, false_alarm: float):
        self._plan, self._spectrum, self._lines = plan, spectrum, lines
        size, count = plan.size, len(lines.peak)
        noise = NoiseFloor(spectrum, lines)
        nominal = plan.nominal.round().astype(np.intp) % size
        # Entries past the lines' are for the tones' own places, where a silent tone is reported.
        places = np.concatenate([lines.peak, nominal])
        self._floor, self._floor_sd = noise.floor_at(places)

        skirts = lines.from_others(noise.skirt.shape)
        inside = (lines.total - lines.width * (self._floor[:count] + skirts)) / size
        self._signal = inside * (1 + noise.skirt.share_beyond(lines.width))

        # An uncertain floor raises the threshold, and so does a higher floor close by.
        known = threshold(spectrum.averages, false_alarm / max(map(len, plan.searches)))
        freedom = ((self._floor / self._floor_sd) ** 2 / spectrum.averages).clip(
            min=_MIN_DEGREES_OF_FREEDOM
        )
        multiple = freedom * np.expm1(known / freedom)
        beside = [noise.floor_at(places + shift)[0] for shift in (-size // CELLS, size // CELLS)]
        spill = np.append(skirts + lines.from_others(spectrum.window.leakage), noise.spill[nominal])
        self._threshold = multiple * (
            np.max([self._floor, *beside], axis=0) + _SPILL_MARGIN * spill
        )
        self._height = spectrum.power[lines.peak] / self._threshold[:count]

        self._centre = signed(lines.centre, size)
        self._spike = (np.abs(self._centre) < DC_BINS / 2) & ~plan.on_dc.any()
        self._genuine = (self._height > 1) & (self._signal > 0) & ~self._spike & ~lines.image
        self._owner = plan.owners(lines.peak)

    def reading(self, tone: int, bandwidth_hz: float) -> SnrReading:
        """Return the reading of the plan's tone with this index."""
        plan, spectrum = self._plan, self._spectrum
        found = self._strongest_first(self._genuine & (self._owner == tone))
        place = found[0] if found else len(self._signal) + tone
        floor = float(self._floor[place])
        noise_dbfs = _DB * math.log(floor * bandwidth_hz / (plan.bin_hz * plan.size))
        warnings = self._warnings(tone, found)
        if not found:
            least_db = _DB * math.log(self._threshold[place] / spectrum.window.least_peak)
            return SnrReading(
                least_db - noise_dbfs,
                bandwidth_hz,
                "no_signal",
                noise_dbfs=noise_dbfs,
                warnings=warnings,
            )
        signal = float(self._signal[place])
        bin_snr = signal * plan.size / floor
        variance = (2 / bin_snr + self._lines.width[place] / bin_snr**2) / spectrum.averages
        sd = math.sqrt(
            variance * spectrum.window.variance_factor + (self._floor_sd[place] / floor) ** 2
        )
        signal_dbfs = _DB * math.log(signal)
        return SnrReading(
            signal_dbfs - noise_dbfs,
            bandwidth_hz,
            sd_db=_DB * sd,
            signal_dbfs=signal_dbfs,
            noise_dbfs=noise_dbfs,
            tone_hz=self._hz(place),
            warnings=warnings,
        )

    def _warnings(self, tone: int, found: list[int]) -> tuple[ReadingWarning, ...]:
        """Explain what is odd about a tone, given the lines that were `found` for it."""
        plan, clear = self._plan, self._height > _WORTH_A_WARNING
        warnings: list[ReadingWarning] = []
        if plan.on_dc[tone]:
            warnings.append(ToneNearDc())
        distance = np.abs(signed(self._centre - plan.nominal[tone], plan.size))
        strays = self._strongest_first(self._genuine & clear & (self._owner < 0))
        images = self._strongest_first(self._lines.image & clear & (self._owner == tone))
        if found:
            if self._floor_sd[found[0]] > self._floor[found[0]] / 2:
                warnings.append(NoiseFloorHidden())
            rivals = found[1:] + [line for line in strays if distance[line] < plan.max_offset]
            if rivals and self._signal[rivals[0]] > self._signal[found[0]] / IMAGE_RATIO:
                warnings.append(RivalTone(self._hz(found[0]), self._hz(rivals[0])))
        elif np.any(self._spike & clear & (self._owner == tone)):
            warnings.append(LineTakenForDc())
        elif images:
            warnings.append(LineTakenForImage(self._hz(images[0])))
        elif strays:
            nearest = min(strays, key=lambda line: distance[line])
            warnings.append(ToneUnclaimed(self._hz(nearest)))
        return tuple(warnings)

    def _strongest_first(self, chosen: Mask) -> list[int]:
        return sorted(np.flatnonzero(chosen).tolist(), key=lambda line: -self._signal[line])

    def _hz(self, line: int) -> float:
        return float(self._centre[line] * self._plan.bin_hz)
