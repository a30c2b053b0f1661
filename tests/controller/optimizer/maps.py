"""Rooms with echoes, as a sum of rays that shares nothing with the mock, and problems in them."""

from functools import cache

import numpy as np

from pinchlab.calibration.channel.level_map import LevelMap
from pinchlab.calibration.channel.model import Channel
from pinchlab.calibration.link.model import Link
from pinchlab.calibration.result import Calibration, ClientFit
from pinchlab.calibration.room import Room
from pinchlab.controller.optimizer.problem import Problem

WAVELENGTH_M = 0.0107
BANDWIDTH_HZ = 2e6
BITS = 2e6


@cache
def mapped(seed=0, clients=6, length_m=2.0, echo=0.4, sd_db=0.05):
    """A calibration whose smooth model is the direct ray, and whose maps add three echoes."""
    rng = np.random.default_rng(seed)
    x_m, fits = np.arange(0, length_m + 1e-9, 0.001), {}
    for index in range(clients):
        u_m, r_m, gain_db = rng.uniform(0, length_m), rng.uniform(1, 2.5), rng.uniform(12, 20)
        images = [(u_m, r_m, 1), (u_m, r_m + 1.5, -echo), (-2 - u_m, r_m, -echo)]
        field = 0j
        for along_m, across_m, strength in [*images, (2 * length_m + 1 - u_m, r_m, -echo)]:
            path_m = np.hypot(x_m - along_m, across_m)
            field += strength * np.exp(2j * np.pi * path_m / WAVELENGTH_M) / path_m
        level_map = LevelMap.of(0.0, 0.001, gain_db + 20 * np.log10(abs(field)), sd_db)
        fits[f"c{index}"] = ClientFit(u_m=u_m, r_m=r_m, snr_at_1m_db=gain_db, map=level_map)
    return Calibration(model="friis", clients=fits, swept_m=(0.0, length_m))


def room_on(calibration, *, shared=False, allowed=None, repeatability_m=0.0001, hz=BANDWIDTH_HZ):
    length_m = calibration.swept_m[1]
    channel = Channel(hz, dict.fromkeys(calibration.clients), calibration)
    link = Link(hz, shared=shared)
    return Room(length_m, allowed or ((0.0, length_m),), channel, link, repeatability_m)


def problem_in(room, *, bits=BITS, **terms):
    count = len(room.channel.names)
    rng = np.random.default_rng(count)
    p = rng.dirichlet(np.full(count, 5.0))
    c = (p * rng.uniform(0.5, 2, count)) ** 2
    usual = {"sample_size": 4, "omega": 1.0, "nu": np.sqrt(c).sum() ** 2, "coverage": 0.0}
    return Problem.of(room, bits, rng.uniform(0.05, 0.15, count), c=c, p=p, **usual | terms)
