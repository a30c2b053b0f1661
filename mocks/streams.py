"""Simulates radios that are read without a pause while the carriage moves."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.mocks import estimator
from pinchlab.mocks.presets import LIGHT_M_PER_S, SAMPLE_RATE_HZ
from pinchlab.mocks.simulation import Simulation

_SHORTEST_READING_S = 1e-3
_PLACES_A_WAVELENGTH = 8
_MOST_PLACES_A_READING = 200


class Streams:
    """The readings of one move, which follow each other every `period_s`.

    Times count from the move's start. A reading is handed over, and dated, its radio's lag late.
    """

    def __init__(
        self,
        simulation: Simulation,
        discards: Mapping[str, int],
        speed_m_per_s: float,
        step_m: float,
    ) -> None:
        """`discards` has the samples that each radio's reader drops at first."""
        self._simulation, self._discards = simulation, discards
        self._world = world = simulation.scene.world
        self.period_s = max(step_m / speed_m_per_s, _SHORTEST_READING_S)
        self.floor_db = estimator.floor_db(self.period_s * SAMPLE_RATE_HZ)
        self.silent_s = dict.fromkeys(discards, 0.0)
        """For how long each radio has sent nothing."""
        self._done = 0
        waves = speed_m_per_s * self.period_s * world.settings.carrier_hz / LIGHT_M_PER_S
        places = min(1 + math.ceil(_PLACES_A_WAVELENGTH * waves), _MOST_PLACES_A_READING)
        # Gauss's rule gives the mean power over a reading from few places.
        nodes, weights = np.polynomial.legendre.leggauss(places)
        self._nodes, self._weights = (nodes + 1) / 2, weights / 2
        tones = world.settings.tones
        self.clients = {
            radio: [name for name in tones if tones[name].radio == radio] for radio in discards
        }
        """The mock's clients on each radio, in the order of its readings' columns."""
        self._waiting = {
            radio: (np.empty(0), np.empty((0, len(names)))) for radio, names in self.clients.items()
        }
        progress = simulation.progress
        self._stale_m = progress.true_m if progress.last_read_m is None else progress.last_read_m
        # What the radios still hold was heard at rest, before the move.
        held = math.ceil(max(world.radio_lags_s.values()) / self.period_s)
        self._hear(np.arange(-held, 0), simulation.tone_powers(np.full(held, progress.true_m)))

    @property
    def now_s(self) -> float:
        return self._done * self.period_s

    def read(
        self, for_s: float, from_home_m: Callable[[Floats], Floats]
    ) -> dict[str, tuple[Floats, Floats]]:
        """Move on, and return each radio's times and SNRs in its own band. Clipping gives NaN.

        It ends with the reading that reaches `for_s`, or sooner if a fault begins or ends.
        `from_home_m` gives the motor's position at any time.
        """
        simulation, scene = self._simulation, self._simulation.scene
        count = max(1, math.ceil(min(for_s, scene.steady_s()) / self.period_s - 1e-6))
        numbers = self._done + np.arange(count)
        at = np.concatenate([[0], (np.arange(count)[:, None] + self._nodes).ravel(), [count]])
        # The faults are taken from the middle of the stretch, which suits a drift.
        simulation.spend(count * self.period_s / 2)
        scene.tick()
        true_m = simulation.continue_along(from_home_m((self._done + at) * self.period_s))
        powers = simulation.tone_powers(true_m[1:-1]).reshape(count, len(self._nodes), -1)
        self._hear(numbers, np.einsum("n,rnc->rc", self._weights, powers))
        for radio in self.silent_s:
            dead = "dead_radio" in scene.radio_faults(radio)
            self.silent_s[radio] = self.silent_s[radio] + count * self.period_s if dead else 0.0
        simulation.spend(count * self.period_s / 2)
        simulation.progress.last_read_m = simulation.progress.true_m
        self._done += count
        return {radio: self._hand_over(radio) for radio in self._waiting}

    def _hear(self, numbers: NDArray[np.int_], powers: Floats) -> None:
        """Turn the tones' mean powers into readings, which wait for their radio's lag."""
        simulation, samples = self._simulation, self.period_s * SAMPLE_RATE_HZ
        rng = simulation.next_reading()
        for radio, names in self.clients.items():
            faults = simulation.scene.radio_faults(radio)
            if "dead_radio" in faults:
                continue
            columns = [self._world.columns[name] for name in names]
            t_s = (numbers + 0.5) * self.period_s + self._world.radio_lags_s[radio]
            first_sample = t_s * SAMPLE_RATE_HZ - samples / 2
            heard = powers[:, columns]
            if stale := faults.get("stale_samples"):
                left = stale.samples - self._discards[radio] - np.maximum(first_sample, 0)
                share = np.clip(left / samples, 0, 1)[:, None]
                heard += share * (simulation.tone_powers(self._stale_m)[columns] - heard)
            heard *= 10 ** (rng.normal(0, self._world.settings.scatter_db, heard.shape) / 10)
            snr_db = estimator.estimate_db(heard, samples, rng.normal(size=(*heard.shape, 3)))
            snr_db = np.fmax(snr_db, self.floor_db)
            if "clipping" in faults:
                snr_db[:] = np.nan
            kept = t_s >= 0
            if dropped := faults.get("dropped_samples"):
                cycle = dropped.every_s * SAMPLE_RATE_HZ
                since_drop = first_sample % cycle
                kept &= (since_drop >= dropped.samples) & (since_drop + samples <= cycle)
            waiting_s, waiting_db = self._waiting[radio]
            self._waiting[radio] = np.r_[waiting_s, t_s[kept]], np.r_[waiting_db, snr_db[kept]]

    def _hand_over(self, radio: str) -> tuple[Floats, Floats]:
        t_s, snr_db = self._waiting[radio]
        due = np.searchsorted(t_s, self.now_s)
        self._waiting[radio] = t_s[due:], snr_db[due:]
        return t_s[:due], snr_db[:due]
