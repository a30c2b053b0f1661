"""The SNRs of clients whose places are typed, with the pinch's pattern and their shadows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.channel import equation

Pattern = tuple[tuple[float, float], ...]
"""Rising angles from the guide's axis in degrees, each with its gain in dB."""
Shadow = tuple[float, float, float]
"""The two ends of a stretch, and the loss in dB while the antenna is in it."""

_EDGE_M = 1e-4
"""A shadow fades out over this length beyond each end, since a search cannot bound a jump."""
_SHARP_DB = 0.05


class GeometricSource(NamedTuple):
    """A client whose SNR comes from its typed place. With no loss, this is the paper's model."""

    u_m: float
    r_m: float
    snr_at_1m_db: float
    loss_db_per_m: float = 0.0
    pattern: Pattern = ()
    shadows: tuple[Shadow, ...] = ()


class TypedCurves:
    """Takes positions (X,) to the SNRs (X, N) of several typed clients."""

    def __init__(self, clients: Sequence[GeometricSource]) -> None:
        self._u_m, self._r_m, gain_db, loss = np.array([c[:4] for c in clients], float).T
        self._own = np.array([gain_db, self._u_m, np.log(self._r_m)])
        self._shared = (loss, *equation.FRIIS[1:])
        columns: dict[Pattern, list[int]] = defaultdict(list)
        for column, client in enumerate(clients):
            columns[client.pattern].append(column)
        self._patterns = [(at, np.array(pattern).T) for pattern, at in columns.items() if pattern]
        self._shadows = [
            (column, np.array([low_m - _EDGE_M, low_m, high_m, high_m + _EDGE_M]), loss_db)
            for column, client in enumerate(clients)
            for low_m, high_m, loss_db in client.shadows
        ]

    def __call__(self, x_m: Floats) -> Floats:
        snr_db = equation.level_db(x_m[:, None], self._own, self._shared)
        for columns, pattern in self._patterns:
            snr_db[:, columns] += self._gain_db(x_m[:, None], columns, pattern)
        for column, corners_m, loss_db in self._shadows:
            snr_db[:, column] -= np.interp(x_m, corners_m, (0, loss_db, loss_db, 0))
        return snr_db

    def corners_m(self, step_m: float) -> Floats:
        """The shadows' edges, and the peaks of the lobes that steps of this size could miss."""
        found = [np.empty(0), *(corners_m for _, corners_m, _ in self._shadows)]
        for columns, pattern in self._patterns:
            angle_deg, gain_db = pattern
            rise_db = np.diff(gain_db, prepend=gain_db[0], append=gain_db[-1])
            peaks = (rise_db[:-1] >= 0) & (rise_db[1:] <= 0) & (angle_deg > 0) & (angle_deg < 180)
            ahead = 1 / np.tan(np.radians(angle_deg[peaks, None]))
            x_m = self._u_m[columns] - self._r_m[columns] * ahead
            beside_db = [self._gain_db(x_m + by_m, columns, pattern) for by_m in (-step_m, step_m)]
            found.append(x_m[gain_db[peaks, None] - np.mean(beside_db, axis=0) > _SHARP_DB])
        return np.unique(np.concatenate(found))

    def _gain_db(self, x_m: Floats, columns: list[int], pattern: Floats) -> Floats:
        angle_deg = np.degrees(np.arctan2(self._r_m[columns], self._u_m[columns] - x_m))
        return np.asarray(np.interp(angle_deg, pattern[0], pattern[1]))
