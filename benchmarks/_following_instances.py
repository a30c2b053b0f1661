"""Planners for the default mock's layouts, which know each client's true smooth curve."""

from typing import Any

import numpy as np

from pinchlab.calibration.channel.model import Channel, Typed
from pinchlab.calibration.link.fit import LatencyFit
from pinchlab.calibration.link.model import Link
from pinchlab.calibration.room import Room
from pinchlab.controller.optimizer.planner import ArrivalPlanner, Knowledge, Planner, RoundPlanner
from pinchlab.controller.settings.experiment import OptimizerSettings
from pinchlab.drivers.carriage.settings import Motion
from pinchlab.fl_runtime.settings import StrategySettings
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings

CNN_BITS = 38_400_000


def mock_planner(
    seed: int,
    speed_m_per_s: float,
    *,
    bits: int = CNN_BITS,
    shared: bool = True,
    clients: int = 12,
    allowed: Any = ((0.0, 10.0),),
    **strategy: Any,
) -> Planner:
    """A sixth of the clients, picked at random, hold the two rare labels of ten."""
    world, rng = World(MockSettings(seed=seed, clients=clients)), np.random.default_rng(seed)
    places = zip(world.u_m, world.r_m, world.snr_at_1m_db, strict=True)
    typed = [Typed(*place, world.loss_db_per_m) for place in places]
    channel = Channel(world.bandwidth_hz, dict(zip(world.names, typed, strict=True)))
    counts = np.tile([50] * 8 + [0] * 2, (clients, 1))
    counts[rng.permutation(clients)[: max(clients // 6, 1)]] = [0] * 8 + [200] * 2
    knowledge = Knowledge(
        label_counts=dict(zip(world.names, counts.tolist(), strict=True)),
        compute_s=dict(zip(world.names, rng.uniform(0.05, 0.15, clients), strict=True)),
        link=LatencyFit(efficiency=world.efficiency, overhead_s=world.overhead_s),
    )
    room = Room(world.length_m, allowed, channel, Link(world.bandwidth_hz, shared=shared))
    settings, motion = StrategySettings(**strategy), Motion(speed_m_per_s=speed_m_per_s)
    given = room, bits, knowledge, settings, OptimizerSettings(), "optimal", seed
    if settings.synchronous:
        return RoundPlanner(*given, sampling="uniform", follower=motion)
    return ArrivalPlanner(*given, irregular=True, follower=motion)
