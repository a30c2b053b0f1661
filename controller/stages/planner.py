"""Everything that a run has learned about its rig and its data, turned into plans."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field

from pinchlab._arrays import Floats, Intervals
from pinchlab._settings import Settings
from pinchlab.calibration.latency import LatencyFit
from pinchlab.calibration.result import Calibration
from pinchlab.controller.optimizer import constants
from pinchlab.controller.optimizer.asynchronous import place_for_influence
from pinchlab.controller.optimizer.latency import LinkLatency
from pinchlab.controller.optimizer.outer import sample
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.optimizer.solve import plan_at, solve, with_profile
from pinchlab.controller.rig.links import Curve
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.stages.uncertainty import DRAWS, with_uncertainty
from pinchlab.fl_runtime.settings import ASYNCHRONOUS


class Knowledge(Settings):
    """What a checkpoint keeps of the planner, beside the calibration."""

    label_counts: dict[str, tuple[int, ...]]
    compute_s: dict[str, float]
    link: LatencyFit = Field(default_factory=LatencyFit)
    slowdown: dict[str, float] = Field(default_factory=dict)
    """How much longer a client's uploads take than its SNR explains."""
    gradient_norms: dict[str, float] = Field(default_factory=dict)
    nu_over_omega: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Planner:
    settings: ExperimentSettings
    allowed: Intervals
    bits: int
    stated: Mapping[str, Curve]
    """The SNR of the clients that have no radio."""
    knowledge: Knowledge
    calibration: Calibration | None = None

    def knowing(self, **changes: Any) -> Self:
        return replace(self, knowledge=self.knowledge.model_copy(update=changes))

    @cached_property
    def names(self) -> list[str]:
        """The clients that have a signal."""
        fits = self.calibration.clients if self.calibration else {}
        return [
            name
            for name in self.settings.rig.names
            if name in self.stated or (name in fits and fits[name].verdict != "no_signal")
        ]

    @cached_property
    def label_counts(self) -> Floats:
        """A client that has yet to join is taken to be an average one."""
        known = self.knowledge.label_counts
        average = np.mean(list(known.values()), axis=0)
        return np.array([known.get(name, average) for name in self.names], float)

    @cached_property
    def latency(self) -> LinkLatency:
        knowledge, rig = self.knowledge, self.settings.rig
        on_radio = [name for name in self.names if name not in self.stated]
        columns = np.array([name not in self.stated for name in self.names])
        fitted = (
            self.calibration.curve(on_radio, rig.link.bandwidth_hz) if self.calibration else None
        )

        def snr_db(x_m: Floats) -> Floats:
            curves = np.empty((len(x_m), len(self.names)))
            if fitted and on_radio:
                curves[:, columns] = fitted(x_m)
            for column in np.flatnonzero(~columns):
                curves[:, column] = self.stated[self.names[column]](x_m)
            return curves

        return LinkLatency(
            snr_db,
            rig.waveguide.length_m,
            upload_bits=self.bits * self._each(knowledge.slowdown, 1.0),
            compute_s=self._each(knowledge.compute_s, 0.0),
            bandwidth_hz=rig.link.bandwidth_hz,
            efficiency=knowledge.link.efficiency,
            overhead_s=knowledge.link.overhead_s,
        )

    @cached_property
    def problem(self) -> Problem:
        p, norms = self.label_counts.sum(axis=1), self.knowledge.gradient_norms
        if norms:
            c = constants.c_from_gradients(p / p.sum(), self._each(norms, max(norms.values())))
        else:
            c = constants.c_from_labels(self.label_counts)
        ratio = self.knowledge.nu_over_omega
        places = {client.name: client.u_m for client in self.settings.rig.clients}
        if self.calibration:
            fits = self.calibration.clients.items()
            places |= {name: fit.u_m for name, fit in fits if name not in self.stated}
        return Problem(
            names=self.names,
            latency=self.latency,
            c=c,
            p=p,
            sample_size=self.settings.strategy.sample_size,
            omega=1.0,
            nu=constants.default_nu_over_omega(c) if ratio is None else ratio,
            coverage=self.settings.optimizer.coverage,
            allowed=self.allowed,
            length_m=self.settings.rig.waveguide.length_m,
            u_m=np.array([places[name] for name in self.names], float),
        )

    def snr_db(self, x_m: float, measured_db: Mapping[str, float]) -> dict[str, float]:
        """Each client's SNR at `x_m`: as measured, or else as modelled."""
        modelled = zip(self.names, self.latency.snr_db(np.array([x_m]))[0].tolist(), strict=True)
        return {name: measured_db.get(name, snr_db) for name, snr_db in modelled}

    def latency_s(self, x_m: float, measured_db: Mapping[str, float]) -> Floats:
        return self.latency.from_snr(np.array(list(self.snr_db(x_m, measured_db).values())))

    def cost(self, x_m: float, measured_db: Mapping[str, float]) -> float:
        """What parking on a crest is to lower: J or, without rounds, the mean task time."""
        t = self.latency_s(x_m, measured_db)
        if not self.settings.strategy.synchronous:
            return float(t.mean())
        return float(sample(self.problem, t[None], self.settings.sampling)[1][0])

    def plan(self, *, baselines: bool = True) -> Plan:
        """The best plan on the smooth curves, within what the settings pin."""
        settings = self.settings
        if settings.strategy.synchronous:
            return solve(
                self.problem,
                placement=settings.placement,
                sampling=settings.sampling,
                baselines=baselines,
            )
        return self._for_influence()

    def plan_here(self, x_m: float, measured_db: Mapping[str, float]) -> Plan:
        """The plan for the SNRs measured at `x_m`, with what a report needs to explain it."""
        t = self.latency_s(x_m, measured_db)
        if not self.settings.strategy.synchronous:
            return self._for_influence((x_m, t))
        plan = with_profile(self.problem, plan_at(self.problem, x_m, t, self.settings.sampling))
        starved = constants.starvation_warnings(
            self.names, list(plan.q.values()), self.problem.p, self.label_counts
        )
        return plan.with_notes(*starved, *self.knowledge.notes)

    def with_uncertainty(self, plan: Plan) -> Plan:
        """Only a synchronous plan whose position rests on a calibration has any."""
        if not self.calibration or plan.mode != "sync" or self.settings.placement != "optimal":
            return plan
        rng = np.random.default_rng(self.settings.seed)
        truths = [replace(self, calibration=self.calibration.draw(rng)) for _ in range(DRAWS)]
        latencies = [truth.latency for truth in truths]
        return with_uncertainty(plan, self.problem, latencies, self.settings.sampling)

    def regret(self, calibration: Calibration) -> float:
        """The expected share of J lost by placing the antenna on this calibration's word."""
        planner = replace(self, calibration=calibration)
        if not (planner.names and self.settings.strategy.synchronous):
            return 0.0
        return planner.with_uncertainty(planner.plan(baselines=False)).expected_regret or 0.0

    def _for_influence(self, measured: tuple[float, Floats] | None = None) -> Plan:
        settings, strategy, notes = self.settings, self.settings.strategy, []
        if strategy.name not in ASYNCHRONOUS:
            strategy = strategy.model_copy(update={"name": "fedfa"})
            notes = ["The strategy is your own, so the plan takes its arrivals to weigh equally."]
        irregular = settings.local.timing != "steady"
        return place_for_influence(
            self.problem,
            self.label_counts,
            strategy,
            placement=settings.placement,
            min_arrival_share=settings.optimizer.min_arrival_share,
            seed=settings.seed,
            compute_s=self._each(self.knowledge.compute_s, 0.0) * irregular,
            measured=measured,
        ).with_notes(*notes)

    def _each(self, values: Mapping[str, float], default: float) -> Floats:
        return np.array([values.get(name, default) for name in self.names])


def step_s(plan: Plan) -> float:
    """The expected time of a round, or between two arrivals."""
    return plan.round_time_s or 1 / (plan.arrivals_per_s or np.inf)
