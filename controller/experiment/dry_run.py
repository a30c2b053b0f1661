"""The moves that a run would make and the time that it would take, with no device opened."""

from dataclasses import dataclass

import numpy as np

from pinchlab.calibration.latency import LatencyFit
from pinchlab.controller.experiment.calibrating import load_saved
from pinchlab.controller.experiment.checks import checked_task
from pinchlab.controller.rig.links import stated_curves
from pinchlab.controller.settings.experiment import ExperimentSettings, parking
from pinchlab.controller.stages.planner import Knowledge, Planner, step_s
from pinchlab.controller.stages.spot_check import spot_stops
from pinchlab.controller.stages.stops import even_stops, tour_time_s
from pinchlab.fl_runtime.sampling import mean_compute_s

ASSUMED_SNR_DB = 5.0
ASSUMED_EFFICIENCY = 0.7


@dataclass(frozen=True)
class Forecast:
    moves_m: list[float]
    """After homing. A sweep may add stops, and x* is a guess until it is measured."""
    rig_s: float
    train_s: float
    duration_s: float
    """Real time: virtual training and a simulated rig count for nothing."""
    assumptions: list[str]


def forecast(settings: ExperimentSettings) -> Forecast:
    rig, task, saved = settings.rig, checked_task(settings), load_saved(settings)
    allowed, period_m = parking(rig), rig.waveguide.ripple_period_m
    curves, moves, assumptions = stated_curves(rig), [], []
    link = saved.latency if saved else None
    if link is None:
        native = settings.uplink_in_use == "native"
        efficiency = settings.calibration.efficiency or (ASSUMED_EFFICIENCY if native else 1.0)
        link = LatencyFit(efficiency=efficiency)
        assumptions.append(f"The link runs at {efficiency:g} of Shannon's rate.")
    if saved:
        moves = spot_stops(allowed, settings.seed, period_m).tolist()
    elif rig.tones:
        moves = even_stops(allowed, settings.sweep.min_stops, settings.seed, period_m).tolist()
        curves |= dict.fromkeys(rig.tones, lambda x_m: np.full(len(x_m), ASSUMED_SNR_DB))
        assumptions.append(
            f"Radio clients are at {ASSUMED_SNR_DB:g} dB, and the sweep needs no more than "
            f"{settings.sweep.min_stops} stops; give calibration.file for a closer forecast."
        )
    if settings.local.compute_s is None:
        assumptions.append("Local training takes no time.")
    knowledge = Knowledge(
        label_counts={name: task.label_counts(name) for name in rig.names},
        compute_s=mean_compute_s(settings.local, rig.names, task.rare_clients, settings.seed),
        link=link,
    )
    planner = Planner(settings, allowed, task.layout.bits, curves, knowledge, saved)
    plan, free = planner.plan(baselines=False), settings.placement == "optimal"
    unknown = free and rig.tones and not saved
    moves.append(
        planner.problem.nearest_allowed(rig.waveguide.length_m / 2) if unknown else plan.x_m
    )
    scan = moves[-1:] * (settings.sweep.ripple_stops + 1 if free and period_m else 0)
    # Homing may have the whole guide to cross.
    rig_s = tour_time_s(rig, [allowed[-1][1], allowed[0][0], *moves, *scan])
    train_s = min(step_s(plan) * settings.steps, settings.time_limit_s or np.inf)
    if settings.offline:
        moves, rig_s = [], 0.0
    real_s = rig_s * (not settings.simulated) + train_s * (settings.uplink_in_use != "virtual")
    return Forecast(moves, rig_s, train_s, real_s, assumptions)
