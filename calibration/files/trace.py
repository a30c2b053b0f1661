"""One receiver's signal against frequency, and the one level that stands for it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab.calibration.files.keys import MAX_LEVEL_DB
from pinchlab.calibration.files.remedies import ReadError, Remedy
from pinchlab.calibration.sweep import LevelKind

MAX_FREQUENCY_HZ = 1e13
# Files round their frequencies, to as few as seven digits.
SAME_FREQUENCY = 1e-6
# Analysers write zero, or -200 dB, for a parameter that they did not measure.
UNMEASURED = 1.0001e-10


@dataclass(frozen=True, eq=False)
class Trace:
    """`client` is what the file itself says of the receiver, and `x_m` of the position."""

    source: str
    frequency_hz: Floats
    values: NDArray[np.complex128]
    has_phase: bool
    kind: LevelKind
    client: str = ""
    x_m: float | None = None
    from_vna: bool = True
    """Whether the file shows that this is a transmission, and so not a spectrum."""

    def __post_init__(self) -> None:
        hertz = self.frequency_hz
        faults = {
            "is not from 0 to 10 THz; check its unit": ~(
                (hertz >= 0) & (hertz <= MAX_FREQUENCY_HZ)
            ),
            "has no usable value": ~(np.abs(self.values) < 10 ** (MAX_LEVEL_DB / 20)),
        }
        for cause, wrong in faults.items():
            if wrong.any():
                frequency = hertz_text(hertz[wrong.argmax()])
                raise InputError(f"{self.source}: the frequency {frequency} {cause}")
        if np.any(falls := np.diff(hertz, prepend=0) < 0):
            frequency = hertz_text(hertz[falls.argmax()])
            message = f"{self.source}: the frequency {frequency} comes after a higher one"
            raise ReadError(message, Remedy.SAVE_ONE_SWEEP.advice())

    @property
    def band(self) -> str:
        return " to ".join(dict.fromkeys(map(hertz_text, self.frequency_hz[[0, -1]])))

    def nearest(self, frequency_hz: float) -> int:
        """The index of the nearest point. The phase turns too far between points to interpolate."""
        low, high = self.frequency_hz[[0, -1]]
        if not low * (1 - SAME_FREQUENCY) <= frequency_hz <= high * (1 + SAME_FREQUENCY):
            raise InputError(
                f"{self.source}: --frequency-hz is {hertz_text(frequency_hz)}, "
                f"outside the file's band, {self.band}"
            )
        return int(np.abs(self.frequency_hz - frequency_hz).argmin())

    def level_db(self, frequency_hz: float | None) -> float:
        """The power at a frequency, or else its mean over the band."""
        hertz = self.frequency_hz
        weights = np.ones(len(hertz))
        if frequency_hz is not None:
            weights = np.where(hertz == hertz[self.nearest(frequency_hz)], 1.0, 0.0)
        elif hertz[-1] > hertz[0]:
            weights = np.gradient(hertz)  # so that a finely swept segment counts no more
        power = np.average(np.abs(self.values) ** 2, weights=weights)
        if power <= UNMEASURED**2:
            raise InputError(f"{self.source}: the trace is zero, so nothing was measured")
        return float(10 * np.log10(power))


def hertz_text(frequency_hz: float) -> str:
    for unit, size in (("GHz", 1e9), ("MHz", 1e6), ("kHz", 1e3)):
        if frequency_hz >= size:
            return f"{frequency_hz / size:.9g} {unit}"
    return f"{frequency_hz:.9g} Hz"
