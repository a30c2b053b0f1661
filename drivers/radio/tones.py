"""Works out where in the spectrum to search for each of one radio's tones."""

import math
from collections.abc import Sequence

import numpy as np

from pinchlab._errors import InputError
from pinchlab.drivers.radio.lines import Bins
from pinchlab.drivers.radio.settings import MAX_TONES, MIN_SAMPLES
from pinchlab.drivers.radio.spectrum import segment_size

MAX_OFFSET_SHARE = 0.02
MIN_SPACING_BINS = 24
DC_BINS = 3


class TonePlan:
    """The FFT bins in which each tone may be found. It refuses tones that cannot be measured.

    `nominal` is each tone's own bin, `reach` how far from it the search goes, and `searches` the
    bins searched. `borders` lie halfway between tones, and `on_dc` marks the tones at about 0 Hz.
    """

    def __init__(
        self,
        tones_hz: Sequence[float],
        sample_rate_hz: float,
        samples: int,
        max_offset_hz: float | None = None,
    ) -> None:
        if samples < MIN_SAMPLES:
            raise InputError(f"there are {samples} samples, and a reading needs {MIN_SAMPLES}")
        self.tones_hz = sorted(set(tones_hz))
        self.size = size = segment_size(samples)
        self.bin_hz = sample_rate_hz / size
        _check_band(self.tones_hz, sample_rate_hz)
        self.nominal = np.array(self.tones_hz) / self.bin_hz
        gaps = np.diff(self.nominal, append=self.nominal[0] + size)
        if gaps.min() < MIN_SPACING_BINS:
            pair = np.take(self.tones_hz, gaps.argmin() + np.arange(2), mode="wrap")
            raise InputError(
                f"the tones at {pair[0]:,.0f} and {pair[1]:,.0f} Hz are too close: with "
                f"{samples:,} samples they must be {MIN_SPACING_BINS * self.bin_hz:,.0f} Hz apart"
            )
        self.max_offset = (max_offset_hz or MAX_OFFSET_SHARE * sample_rate_hz) / self.bin_hz
        # Search a little past the limit, for a wide tone, but never past halfway to a neighbour.
        self.reach = np.minimum(1.1 * self.max_offset + 1, np.minimum(gaps, np.roll(gaps, 1)) / 2)
        self.searches = [
            np.arange(math.ceil(tone - reach), math.ceil(tone + reach)) % size
            for tone, reach in zip(self.nominal, self.reach, strict=True)
        ]
        halfway = np.ceil(self.nominal + gaps / 2).astype(np.intp) % size
        self.borders: Bins = halfway if len(gaps) > 1 else halfway[:0]
        self.on_dc = np.abs(self.nominal) < DC_BINS

    def owners(self, bins: Bins) -> Bins:
        """Return the index of the tone whose search covers each bin, or -1."""
        owner = np.full(self.size, -1, np.intp)
        for index, search in enumerate(self.searches):
            owner[search] = index
        return owner[bins]


def _check_band(tones_hz: Sequence[float], sample_rate_hz: float) -> None:
    if not 1 <= len(tones_hz) <= MAX_TONES:
        raise InputError(f"a radio takes 1 to {MAX_TONES:,} tones, not {len(tones_hz):,}")
    for tone_hz in tones_hz:
        if not abs(tone_hz) < sample_rate_hz / 2:
            raise InputError(
                f"a tone at {tone_hz:,.0f} Hz is outside the band: it is counted from the "
                f"radio's centre frequency, and must be within {sample_rate_hz / 2:,.0f} Hz of it"
            )
