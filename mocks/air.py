"""What the air and two oscillators do to transmitted samples. Nothing here knows a modem."""

import numpy as np
from numpy.typing import NDArray

from pinchlab.mocks.presets import SAMPLE_RATE_HZ
from pinchlab.mocks.settings import AirSettings

Samples = NDArray[np.complex64]

BLOCK = 4096
_GUARD = 256
_CYCLES = np.fft.fftfreq(BLOCK + 2 * _GUARD).astype(np.float32)
_STEPS = np.arange(BLOCK, dtype=np.float32)


def _turned(radians: NDArray[np.floating]) -> Samples:
    angle = radians.astype(np.float32)
    return np.asarray(np.cos(angle) + 1j * np.sin(angle))


class Path:
    """One client's way to the feed, at unit gain. Its offsets and echo are drawn once."""

    def __init__(self, air: AirSettings, rng: np.random.Generator) -> None:
        self.rng = rng
        self.turn = 2 * np.pi * air.offset_hz * rng.uniform(-1, 1) / SAMPLE_RATE_HZ
        self.stretch = 1e-6 * air.clock_ppm * rng.uniform(-1, 1)
        self.wander = np.sqrt(2 * np.pi * air.linewidth_hz / SAMPLE_RATE_HZ)
        echo = 0.0 if air.echo_db is None else 10 ** (-air.echo_db / 20)
        delay = air.echo_samples * _CYCLES + rng.random()
        self.response = (1 + echo * _turned(-2 * np.pi * delay)) / np.float32(np.hypot(1, echo))


class Flight:
    """One transmission, a block at a time on the receiver's clock."""

    def __init__(self, path: Path, samples: Samples) -> None:
        self._path, self._samples = path, samples
        self._at = -_GUARD * path.rng.random()
        self._phase = 2 * np.pi * path.rng.random()

    @property
    def is_over(self) -> bool:
        return self._at > len(self._samples) + _GUARD

    def block(self) -> Samples:
        path, first = self._path, int(np.floor(self._at)) - _GUARD
        window = np.zeros(len(_CYCLES), np.complex64)
        part = self._samples[max(first, 0) : max(first + len(window), 0)]
        window[max(-first, 0) :][: len(part)] = part
        # The delay of the block's middle is exact, and its drift within the block is first-order.
        advance = self._at % 1 + path.stretch * BLOCK / 2
        spectrum = np.fft.fft(window) * path.response * _turned(2 * np.pi * _CYCLES * advance)
        value, slope = np.fft.ifft([spectrum, 2j * np.pi * _CYCLES * spectrum])[:, _GUARD:-_GUARD]
        heard = value + slope * (path.stretch * (_STEPS - BLOCK / 2))
        phase = self._phase + np.cumsum(path.rng.normal(path.turn, path.wander, BLOCK))
        self._at, self._phase = self._at + BLOCK * (1 + path.stretch), phase[-1] % (2 * np.pi)
        return np.asarray(heard * _turned(phase), np.complex64)
