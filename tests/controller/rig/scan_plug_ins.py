"""A stage and a radio as plug-ins, which share a closed-form room and nothing with the drivers."""

import time

import numpy as np

TONES_HZ = {"a": 61e3, "b": -83e3}
RATE_HZ = 250e3
_NOISE = 1e-6


def level_db(client, x_m):
    """The SNR in the sample rate's bandwidth."""
    return 25 + 6 * np.sin(2 * np.pi * np.asarray(x_m) / {"a": 0.017, "b": 0.029}[client])


class Stage:
    """Reaches its speed at once, and cannot be asked while it moves."""

    travel_m, tolerance_m, homed = (0.0, 1.0), 1e-6, True
    times_s, positions_m = [0.0], [0.0]

    def __init__(self, port, pace=1.0):
        self._pace = pace
        Stage.times_s, Stage.positions_m = [0.0], [0.0]

    def home(self, cancel):
        self.move_to(0.0, 1.0, cancel)

    def move_to(self, position_m, speed_m_per_s, cancel):
        now_s, here_m = time.monotonic(), self.position_m()
        takes_s = abs(position_m - here_m) / speed_m_per_s / self._pace
        Stage.positions_m += [here_m, position_m]
        Stage.times_s += [now_s, now_s + takes_s]
        cancel.wait(takes_s)

    def position_m(self):
        return float(where_m(time.monotonic()))

    def stop(self):
        Stage.positions_m[-1], Stage.times_s[-1] = self.position_m(), time.monotonic()

    def describe(self):
        return {}

    def close(self):
        pass


def where_m(t_s):
    known = len(Stage.times_s)
    return np.interp(t_s, Stage.times_s[:known], Stage.positions_m[:known])


class Radio:
    """Hears the stage in blocks of uneven size, each `lag_s` after its samples were taken."""

    streams = 0

    def __init__(self, sample_rate_hz, lag_s=0.0):
        self._lag_s, self._rng = lag_s, np.random.default_rng(1)

    def stream(self):
        began_s, count = time.monotonic(), 0
        Radio.streams += 1
        try:
            while True:
                size = int(self._rng.integers(200, 3000))
                t_s = (count + np.arange(size)) / RATE_HZ
                count += size
                samples = self._rng.normal(scale=np.sqrt(_NOISE / 2), size=(size, 2)) @ [1, 1j]
                waves = {name: np.exp(2j * np.pi * hz * t_s) for name, hz in TONES_HZ.items()}
                time.sleep(max(began_s + count / RATE_HZ - time.monotonic(), 0))
                x_m = where_m(began_s + t_s - self._lag_s)
                for name, wave in waves.items():
                    samples += np.sqrt(_NOISE * 10 ** (level_db(name, x_m) / 10)) * wave
                yield samples
        finally:
            Radio.streams -= 1

    def describe(self):
        return {}

    def close(self):
        pass
