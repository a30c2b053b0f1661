"""Applies an echo and oscillator errors to transmitted samples. It knows nothing of the modem."""

import numpy as np
from numpy.typing import NDArray

from pinchlab.mocks.presets import SAMPLE_RATE_HZ
from pinchlab.mocks.settings import AirSettings

Samples = NDArray[np.complex64]

BLOCK = 4096
_GUARD = 256
"""Extra samples on each side of a block, so that filtering by FFT does not wrap around."""
_CYCLES = np.fft.fftfreq(BLOCK + 2 * _GUARD).astype(np.float32)
_STEPS = np.arange(BLOCK, dtype=np.float32)


def _phasors(radians: NDArray[np.floating]) -> Samples:
    angle = radians.astype(np.float32)
    return np.asarray(np.cos(angle) + 1j * np.sin(angle))


class RadioPath:
    """One client's path to the feed, at unit gain, with offsets and an echo that are drawn once.

    `offset_rad` is the carrier offset and `phase_noise_rad` the phase noise's sd, both for one
    sample. `stretch` is the sample clock's relative error, and `response` the echo's frequency
    response.
    """

    def __init__(self, air: AirSettings, rng: np.random.Generator) -> None:
        self.rng = rng
        self.offset_rad = 2 * np.pi * air.offset_hz * rng.uniform(-1, 1) / SAMPLE_RATE_HZ
        self.stretch = 1e-6 * air.clock_ppm * rng.uniform(-1, 1)
        self.phase_noise_rad = np.sqrt(2 * np.pi * air.linewidth_hz / SAMPLE_RATE_HZ)
        echo = 0.0 if air.echo_db is None else 10 ** (-air.echo_db / 20)
        delay = air.echo_samples * _CYCLES + rng.random()
        self.response = (1 + echo * _phasors(-2 * np.pi * delay)) / np.float32(np.hypot(1, echo))


class Transmission:
    """Samples on their way over a `RadioPath`."""

    def __init__(self, path: RadioPath, samples: Samples) -> None:
        self._path, self._samples = path, samples
        self._position = -_GUARD * path.rng.random()
        self._phase = 2 * np.pi * path.rng.random()

    @property
    def is_over(self) -> bool:
        return self._position > len(self._samples) + _GUARD

    def block(self) -> Samples:
        """Return the next `BLOCK` samples, as the receiver's clock samples them."""
        path, first = self._path, int(np.floor(self._position)) - _GUARD
        window = np.zeros(len(_CYCLES), np.complex64)
        part = self._samples[max(first, 0) : max(first + len(window), 0)]
        silence = max(-first, 0)
        window[silence : silence + len(part)] = part
        # The delay of the block's middle is exact, and its drift within the block is first-order.
        advance = self._position % 1 + path.stretch * BLOCK / 2
        spectrum = np.fft.fft(window) * path.response * _phasors(2 * np.pi * _CYCLES * advance)
        value, slope = np.fft.ifft([spectrum, 2j * np.pi * _CYCLES * spectrum])[:, _GUARD:-_GUARD]
        received = value + slope * (path.stretch * (_STEPS - BLOCK / 2))
        phase = self._phase + np.cumsum(
            path.rng.normal(path.offset_rad, path.phase_noise_rad, BLOCK)
        )
        self._position += BLOCK * (1 + path.stretch)
        self._phase = phase[-1] % (2 * np.pi)
        return np.asarray(received * _phasors(phase), np.complex64)
