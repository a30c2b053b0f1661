"""Rooms and scans made from formulas, with nothing taken from the mock."""

import numpy as np

from pinchlab.controller.measuring.mapping.matching import MapLevels
from pinchlab.controller.measuring.mapping.stretch import ScannedStretch
from pinchlab.controller.rig.scan import RadioScan, Scan

STEP_M = 0.001
LENGTH_M = 4.0
FLOOR_DB = -30.0


def names(clients):
    return tuple(f"c{i}" for i in range(clients))


def room(seed, clients=4, echo=0.4, ripple=0.05):
    """Levels by position: Friis, a ripple that all share, and three chirped echoes each."""
    rng = np.random.default_rng(seed)
    u_m, r_m = rng.uniform(0, LENGTH_M, clients), rng.uniform(1, 2, clients)
    periods_m = np.array([0.0055, 0.02, 0.07])[:, None] * rng.uniform(1, 1.5, (3, clients))
    phases = rng.uniform(0, 2 * np.pi, (3, clients))

    moved_phases = phases + rng.uniform(1.5, 4.8, phases.shape)

    def level_db(x_m, moved=False):
        x = np.asarray(x_m)[:, None]
        turns = (x - 0.04 * x**2)[:, None] / periods_m
        field = 1 + echo * np.exp(
            1j * (2 * np.pi * turns + (moved_phases if moved else phases))
        ).sum(axis=1)
        field = field * (1 + ripple * np.exp(2j * np.pi * x / 0.0045))
        return 15 + 10 * np.log10(abs(field) ** 2 / ((x - u_m) ** 2 + r_m**2))

    return level_db


def scan(level_db, from_m, to_m, lag_s=0.0, seed=0, scatter_db=0.3, speed=0.1):
    """One move with ramps of 0.2 s, read at every millimetre by a radio that lags."""
    moving_s = abs(to_m - from_m) / speed + 0.2
    path_s = np.arange(0, moving_s + 0.5, STEP_M / speed / 2)
    covered = np.cumsum(np.minimum(path_s, moving_s - path_s).clip(0, 0.2))
    path_m = from_m + (to_m - from_m) * covered / covered[-1]
    t_s = path_s[1::2]
    snr_db = level_db(np.interp(t_s - lag_s, path_s, path_m))
    snr_db = snr_db + np.random.default_rng(seed).normal(0, scatter_db, snr_db.shape)
    clients = snr_db.shape[1]
    radio = RadioScan(names(clients), t_s, snr_db.clip(min=FLOOR_DB), np.full(clients, FLOOR_DB))
    return Scan(path_s, path_m, {"feed": radio})


def stretch(level_db, from_m, to_m, lag_s=0.0, **keys):
    made = scan(level_db, from_m, to_m, lag_s, **keys)
    return ScannedStretch(made, {"feed": lag_s}, made.radios["feed"].clients, STEP_M)


def map_of(level_db):
    true_db = level_db(np.arange(0, LENGTH_M, STEP_M))
    return MapLevels(0.0, STEP_M, true_db + np.random.default_rng(99).normal(0, 0.2, true_db.shape))
