"""What can be known of an experiment with no device opened: its faults, its moves and its time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pinchlab._errors import PinchlabError
from pinchlab._findings import Finding
from pinchlab.calibration.link.fit import LatencyFit
from pinchlab.calibration.result import Calibration, ClientFit, Curve
from pinchlab.controller.experiment.inputs import Inputs
from pinchlab.controller.experiment.needs import Needs
from pinchlab.controller.measuring.spot_check import spot_stops
from pinchlab.controller.measuring.stops import first_stops, proof_time_s, tour_time_s
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.optimizer.reach_notes import late_notes
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.fl_runtime.network.server import Server

ASSUMED_SNR_DB = 5.0
ASSUMED_EFFICIENCY = 0.7


@dataclass(frozen=True)
class Forecast:
    moves_m: list[float]
    """After homing. A sweep may add stops, and x* is a guess until it is measured."""
    rig_s: float
    """All that comes before training."""
    train_s: float
    duration_s: float
    """Real time: virtual training and a simulated rig count for nothing."""
    assumptions: list[str]
    needs: Needs
    warnings: list[str]
    """Keys with no effect, saved links that disagree, and clients that will miss the deadline."""


def forecast(settings: ExperimentSettings, inputs: Inputs | None = None) -> Forecast:
    rig, inputs = settings.rig_to_open, inputs or Inputs.of(settings)
    planner, allowed, period_m = inputs.planner, rig.parking, rig.waveguide.ripple_period_m
    moves, assumptions = [], []
    if not (law := planner.knowledge.link).uploads:
        if settings.probes_link and law == LatencyFit():
            planner = planner.knowing(link=(law := LatencyFit(efficiency=ASSUMED_EFFICIENCY)))
        assumptions.append(f"The link runs at {law.in_words}.")
    assumptions += settings.rig.link_notes
    if inputs.saved:
        planner = planner.calibrated(inputs.saved)
        moves = spot_stops(allowed, settings.seed, period_m).tolist()
    elif rig.measured:
        flat = ClientFit(curve=Curve(x_m=(0,), level_db=(ASSUMED_SNR_DB,), sd_db=(0,)))
        guess = Calibration(model="measured", clients=dict.fromkeys(rig.measured, flat))
        planner = planner.calibrated(guess)
        moves = first_stops(rig, allowed, settings.sweep.min_stops, settings.seed).tolist()
        assumptions.append(
            f"Measured clients are at {ASSUMED_SNR_DB:g} dB, and the sweep needs no more than "
            f"{settings.sweep.min_stops} stops; give calibration.file for a closer forecast."
        )
    if rig.questions:
        assumptions.append("An instrument reads at once; a run takes some hundred readings.")
    if settings.local.compute_s is None:
        assumptions.append("Local training takes no time.")
    if settings.codec.is_own:
        assumptions.append("Every update is as large as one that the codec encoded as a trial.")
    plan, free = planner.plan(baselines=bool(planner.follower)), settings.parking == "optimal"
    unknown = free and rig.measured and not inputs.saved
    moves.append(
        planner.problem.nearest_allowed(rig.waveguide.length_m / 2) if unknown else plan.x_m
    )
    scan = moves[-1:] * (
        settings.sweep.ripple_stops + 1 if free and period_m and rig.sees_ripple else 0
    )
    # Homing may have the whole guide to cross.
    rig_s = tour_time_s(rig, [allowed[-1][1], allowed[0][0], *moves, *scan])
    if rig.measured and settings.sweep.prove_position and not inputs.saved:
        rig_s += proof_time_s(rig, moves[-1])
    train_s = min(plan.step_s * settings.steps, settings.time_limit_s or np.inf)
    real_s = rig_s / (speed_up := settings.rig_speed_up)
    if rig.carriage and speed_up != 1:
        pace = f"runs {speed_up:g} times as fast" if np.isfinite(speed_up) else "takes no time"
        assumptions.append(f"The rig's time is a real carriage's; this mock {pace}.")
    if settings.serves:
        alone = settings.calibration.probes * settings.times_uploads
        probing_s = _probing_s(planner, plan.x_m, alone)
        rig_s, real_s = rig_s + probing_s, real_s + probing_s + train_s
    moves = moves if rig.carriage else []
    warnings = [key.message for key in inputs.unused_keys] + inputs.link_warnings
    if inputs.saved or not rig.measured:
        warnings += late_notes(plan)
    return Forecast(moves, rig_s, train_s, real_s, assumptions, inputs.needs, warnings)


def _probing_s(planner: Planner, x_m: float, alone: int) -> float:
    """Two tasks of every client at once, and some alone. Rates in steps would take more."""
    latency_s = planner.latency_s(x_m, {})
    compute_s = [planner.knowledge.compute_s[name] for name in planner.names]
    together_s = planner.link.round_s(compute_s, latency_s - compute_s)
    return 2 * together_s + alone * float(latency_s.mean())


def check_experiment(settings: ExperimentSettings) -> list[Finding]:
    try:
        inputs = Inputs.of(settings)
        inputs.needs.check(Path.cwd())
    except PinchlabError as error:
        return [Finding("experiment", "error", str(error))]
    clients, layout = settings.rig.names, inputs.task.layout
    load = f"{len(clients)} clients. {inputs.needs.in_words}"
    findings = [Finding("experiment", "ok", load)]
    warnings = [key.message for key in inputs.unused_keys] + inputs.link_warnings
    findings += [Finding("experiment", "warning", warning) for warning in warnings]
    if settings.serves:
        try:
            server = Server(settings.server, clients, layout.digest, layout.size)
        except PinchlabError as error:
            return [*findings, Finding("server", "error", str(error), "check the server's keys")]
        server.close(finished=False)
        findings.append(Finding("server", "ok", f"can listen on {settings.server.bind}"))
    return findings
