"""What lies between two radios. It shares no code with the modem, and the benchmarks use it too."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from numpy.typing import NDArray

Samples = NDArray[np.complex64]

_HALF_TAPS = 16
_PHASES = 4096


@dataclass(frozen=True)
class Channel:
    snr_db: float = np.inf
    """The received burst's mean power over the noise in the whole band."""
    delay: float = 0.0
    offset: float = 0.0
    """Cycles a sample."""
    ppm: float = 0.0
    echo: complex = 0.0
    echo_delay: float = 1.5
    phase_step: float = 0.0
    """The standard deviation of the phase's random walk, in radians a sample."""

    @classmethod
    def drawn(cls, snr_db: float, rng: Generator) -> Self:
        """An unknown delay, a carrier offset of up to 2%, and a clock 20 ppm fast or slow."""
        return cls(snr_db, rng.uniform(0, 2000), rng.uniform(-0.02, 0.02), rng.choice([-20, 20]))

    def carry(self, burst: Samples, rng: Generator, after: int = 200) -> Samples:
        stretch = 1 + self.ppm * 1e-6
        count = int(self.delay + len(burst) * stretch) + after
        times = (np.arange(count) - self.delay) / stretch
        heard = _at(burst, times) if self.ppm or self.delay % 1 else _padded(burst, times)
        if self.echo:
            heard = heard + self.echo * _at(burst, times - self.echo_delay)
        phase = 2 * np.pi * (self.offset * np.arange(count) + rng.random())
        if self.phase_step:
            phase += np.cumsum(rng.normal(0, self.phase_step, count))
        noise_power = np.sum(np.abs(heard) ** 2) / len(burst) / 10 ** (self.snr_db / 10)
        return np.asarray(heard * np.exp(1j * phase) + noise(rng, count, noise_power), np.complex64)


def noise(rng: Generator, count: int, power: float = 1.0) -> Samples:
    unit = rng.standard_normal(2 * count, np.float32).view(np.complex64)
    return np.asarray(unit * float(power / 2) ** 0.5)


def tone(count: int, frequency: float, power: float) -> Samples:
    return np.asarray(power**0.5 * np.exp(2j * np.pi * frequency * np.arange(count)), np.complex64)


def _padded(samples: Samples, times: NDArray[np.floating]) -> Samples:
    before = -int(times[0])
    return np.pad(samples, (before, len(times) - before - len(samples)))


def _at(samples: Samples, times: NDArray[np.floating]) -> Samples:
    """The signal between its samples, through a windowed sinc."""
    whole, phase = np.divmod(np.rint(times * _PHASES).astype(int), _PHASES)
    windows = sliding_window_view(np.pad(samples, 2 * _HALF_TAPS), 2 * _HALF_TAPS)
    firsts = np.clip(whole + _HALF_TAPS + 1, 0, len(windows) - 1)
    parts = (slice(start, start + 2048) for start in range(0, len(times), 2048))
    return np.concatenate([np.vecdot(_taps()[phase[at]], windows[firsts[at]]) for at in parts])


@cache
def _taps() -> Samples:
    lags = np.arange(1 - _HALF_TAPS, _HALF_TAPS + 1) - np.arange(_PHASES)[:, None] / _PHASES
    window = np.i0(6 * np.sqrt(1 - (lags / _HALF_TAPS) ** 2)) / np.i0(6)
    return np.asarray(np.sinc(lags) * window, np.complex64)
