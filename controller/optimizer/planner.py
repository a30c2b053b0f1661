"""The planners, which turn what a run knows of its rig and its data into plans."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from pinchlab._arrays import Floats
from pinchlab._settings import Settings
from pinchlab.calibration.link.fit import LatencyFit
from pinchlab.calibration.link.model import Link
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.room import Room
from pinchlab.controller.optimizer import constants
from pinchlab.controller.optimizer.asynchronous import place_for_influence
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.deadline import late_share
from pinchlab.controller.optimizer.fixed_antenna import fixed_antenna_notes
from pinchlab.controller.optimizer.following.arrivals import follow_arrivals
from pinchlab.controller.optimizer.following.curves import UploadCurves
from pinchlab.controller.optimizer.following.rounds import follow_rounds
from pinchlab.controller.optimizer.following.words import with_following, with_its_note
from pinchlab.controller.optimizer.pinned import can_draw
from pinchlab.controller.optimizer.plan import Following, Plan
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.optimizer.reach_notes import reach_notes
from pinchlab.controller.optimizer.solve import (
    gap_notes,
    plan_at,
    solve,
    with_profile,
    with_uncertainty,
)
from pinchlab.controller.settings.experiment import OptimizerSettings
from pinchlab.controller.settings.room import Placement, Sampling
from pinchlab.drivers.carriage.settings import Motion
from pinchlab.fl_runtime.settings import ASYNCHRONOUS, StrategySettings


class Knowledge(Settings):
    """What a run has learned of its clients and its link, apart from the calibration.

    A checkpoint stores it.
    """

    label_counts: dict[str, tuple[int, ...]]
    compute_s: dict[str, float]
    link: LatencyFit = Field(default_factory=LatencyFit)
    slowdown: dict[str, float] = Field(default_factory=dict)
    """How much longer a client's uploads take than its SNR explains."""
    gradient_norms: dict[str, float] = Field(default_factory=dict)
    nu_over_omega: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Planner(ABC):
    """Makes plans for one room, update size and strategy. It is immutable.

    `measured_db`, wherever it appears, holds SNRs just read, which replace the model's.
    """

    room: Room
    bits: int
    knowledge: Knowledge
    strategy: StrategySettings
    settings: OptimizerSettings
    placement: Placement
    seed: int
    follower: Motion | None = field(default=None, kw_only=True)
    """The carriage, if it may follow the uploads. Plans then say whether and how it should."""
    upload_limit_s: float = field(default=math.inf, kw_only=True)
    """The longest upload that the server waits for."""
    irregular: bool = field(default=False, kw_only=True)
    """Whether compute times are exponential about their means."""

    knows_curves: bool = field(default=True, kw_only=True)
    """If not, its SNRs hold at the pinned position alone, and its plans compare no others."""

    @abstractmethod
    def plan(self, *, baselines: bool = True) -> Plan:
        """The best plan on the calibration's map or curves, within what is pinned."""

    @abstractmethod
    def plan_here(self, x_m: float, measured_db: Mapping[str, float]) -> Plan:
        """The plan for this position, with what a report needs to explain it."""

    @abstractmethod
    def cost(self, x_m: float, measured_db: Mapping[str, float]) -> float:
        """The quantity that the scan for the ripple's crest minimises."""

    @abstractmethod
    def _following(self, curves: UploadCurves, motion: Motion) -> Following: ...

    def late_share(self, x_m: float, measured_db: Mapping[str, float]) -> float:
        """The share of the data whose updates would miss the deadline or the time-out here."""
        return float(late_share(self.problem, self.latency_s(x_m, measured_db), self._sampling))

    def gain_of_moving(self, from_m: float, to: Plan) -> float:
        """The share of J that a move to the plan `to` would save.

        No number of rounds makes up for data that never arrives, so regaining some saves all of J.
        Both places are judged by the calibration, and not by the reading here.
        """
        if self.late_share(to.x_m, {}) < self.late_share(from_m, {}):
            return 1.0
        return 1 - to.objective / self.plan_here(from_m, {}).objective

    def with_uncertainty(self, plan: Plan) -> Plan:
        """The plan, with what the calibration's uncertainty may cost it, if that is known."""
        return plan

    def regret(self, calibration: Calibration) -> float:
        """The expected share of J lost by placing the antenna on this calibration's word."""
        return 0.0

    def knowing(self, **changes: Any) -> Self:
        """A copy of the planner with these fields of its `Knowledge` changed."""
        return replace(self, knowledge=self.knowledge.model_copy(update=changes))

    def calibrated(self, calibration: Calibration) -> Self:
        """A copy of the planner whose measured clients follow this calibration."""
        channel = replace(self.room.channel, calibration=calibration)
        return replace(self, room=replace(self.room, channel=channel))

    @property
    def calibration(self) -> Calibration | None:
        return self.room.channel.calibration

    @property
    def names(self) -> list[str]:
        """The clients that have a signal."""
        return self.room.channel.names

    @property
    def link(self) -> Link:
        return replace(self.room.link, law=self.knowledge.link)

    @property
    def deadline_s(self) -> float:
        """When a round is closed. An asynchronous run has no deadline."""
        return math.inf

    @property
    def _sampling(self) -> Sampling:
        return "optimal"

    @cached_property
    def label_counts(self) -> Floats:
        """The clients' label counts, (clients, labels).

        A client that has yet to join is taken to be an average one.
        """
        known = self.knowledge.label_counts
        average = np.mean(list(known.values()), axis=0)
        return np.array([known.get(name, average) for name in self.names], float)

    @cached_property
    def problem(self) -> Problem:
        p, norms = self.label_counts.sum(axis=1), self.knowledge.gradient_norms
        if norms:
            c = constants.c_from_gradients(p / p.sum(), self._each(norms, max(norms.values())))
        else:
            c = constants.c_from_labels(self.label_counts)
        ratio = self.knowledge.nu_over_omega
        return Problem.of(
            replace(self.room, link=self.link),
            self._slowed_bits,
            self._compute_s,
            c=c,
            p=p,
            sample_size=self.strategy.sample_size,
            omega=1.0,
            nu=constants.default_nu_over_omega(c) if ratio is None else ratio,
            coverage=self.settings.coverage,
            deadline_s=self.deadline_s,
            timeout_s=self._compute_s + self.upload_limit_s,
            varying_s=self._compute_s if self.irregular else 0.0,
        )

    def snr_db(self, x_m: float, measured_db: Mapping[str, float]) -> dict[str, float]:
        modelled = zip(self.names, self.room.channel.snr_db(x_m)[0].tolist(), strict=True)
        return {name: measured_db.get(name, snr_db) for name, snr_db in modelled}

    def upload_s(self, snr_db: ArrayLike) -> Floats:
        """The time to upload one update at these SNRs. The clients are along the last axis."""
        return self.link.upload_s(self._slowed_bits, snr_db)

    def latency_s(self, x_m: float, measured_db: Mapping[str, float]) -> Floats:
        snr_db = list(self.snr_db(x_m, measured_db).values())
        return self._compute_s + self.upload_s(snr_db)

    def search_notes(self, smooth: Plan) -> list[str]:
        """The notes on the search that gave this smooth plan, which hold wherever it parks."""
        fixed = fixed_antenna_notes(smooth, self.problem, self.placement, self._sampling)
        return [*fixed, *gap_notes(smooth)]

    def _compared(self, plan: Plan) -> Plan:
        """The smooth plan, set against following the uploads and against a fixed antenna."""
        plan = self._with_following(plan)
        return plan.with_notes(*self.search_notes(plan))

    def _as_far_as_known(self, plan: Plan) -> Plan:
        """The plan without what it says of other positions, if their SNRs were not measured."""
        if self.knows_curves:
            return plan
        unknown: dict[str, Any] = {"baselines": {}, "profile": None, "smooth": None}
        return plan.model_copy(update=unknown | {"knows_curves": False, "on_time_m": []})

    def _with_following(self, plan: Plan) -> Plan:
        """The plan, with what following the uploads would gain, if the carriage may follow."""
        if self.follower is None:
            return plan
        curves = UploadCurves(self.problem, self._compute_s, plan)
        return with_following(plan, self._following(curves, self.follower))

    @property
    def _slowed_bits(self) -> Floats:
        return self.bits * self._each(self.knowledge.slowdown, 1.0)

    @property
    def _compute_s(self) -> Floats:
        return self._each(self.knowledge.compute_s, 0.0)

    def _each(self, values: Mapping[str, float], default: float) -> Floats:
        return np.array([values.get(name, default) for name in self.names])


@dataclass(frozen=True)
class RoundPlanner(Planner):
    """For synchronous rounds: the position and the q with the least J."""

    sampling: Sampling

    @property
    def deadline_s(self) -> float:
        return self.strategy.deadline_s or math.inf

    @property
    def _sampling(self) -> Sampling:
        return self.sampling

    def plan(self, *, baselines: bool = True) -> Plan:
        plan = solve(
            self.problem, placement=self.placement, sampling=self.sampling, baselines=baselines
        )
        return self._compared(plan) if baselines else plan

    def plan_here(self, x_m: float, measured_db: Mapping[str, float]) -> Plan:
        t = self.latency_s(x_m, measured_db)
        plan = with_profile(self.problem, plan_at(self.problem, x_m, t, self.sampling))
        starved = constants.starved_label_warnings(
            list(plan.q.values()), self.problem.p, self.label_counts
        )
        plan = with_its_note(self._with_following(self._as_far_as_known(plan)))
        return plan.with_notes(*reach_notes(plan), *starved, *self.knowledge.notes)

    def cost(self, x_m: float, measured_db: Mapping[str, float]) -> float:
        t = self.latency_s(x_m, measured_db)
        return float(band_of(self.problem).sample(t[None], self.sampling)[1][0])

    def with_uncertainty(self, plan: Plan) -> Plan:
        if self.placement != "optimal":
            return plan
        return with_uncertainty(plan, self.problem, self.sampling, self.seed)

    def regret(self, calibration: Calibration) -> float:
        if not can_draw((planner := self.calibrated(calibration)).names, self.sampling):
            return 0.0
        return planner.with_uncertainty(planner.plan(baselines=False)).expected_regret or 0.0

    def _following(self, curves: UploadCurves, motion: Motion) -> Following:
        return follow_rounds(curves, motion, self.seed, self.irregular)


@dataclass(frozen=True)
class ArrivalPlanner(Planner):
    """For asynchronous strategies: the position that serves the least-served label best."""

    def plan(self, *, baselines: bool = True) -> Plan:
        plan = self._for_influence(None, baselines)
        return self._compared(plan) if baselines else plan

    def plan_here(self, x_m: float, measured_db: Mapping[str, float]) -> Plan:
        plan = self._for_influence((x_m, self.latency_s(x_m, measured_db)), True)
        plan = with_its_note(self._with_following(self._as_far_as_known(plan)))
        return plan.with_notes(*reach_notes(plan))

    def cost(self, x_m: float, measured_db: Mapping[str, float]) -> float:
        return float(self.latency_s(x_m, measured_db).mean())

    @property
    def _replayed(self) -> StrategySettings:
        known = self.strategy.name in ASYNCHRONOUS
        return self.strategy if known else self.strategy.model_copy(update={"name": "fedfa"})

    def _following(self, curves: UploadCurves, motion: Motion) -> Following:
        counts = self.label_counts
        return follow_arrivals(curves, motion, self.seed, counts, self._replayed, self.irregular)

    def _for_influence(self, measured: tuple[float, Floats] | None, baselines: bool) -> Plan:
        notes = list(self.knowledge.notes)
        if self.strategy.name not in ASYNCHRONOUS:
            notes += ["The strategy is your own, so the plan takes its arrivals to weigh equally."]
        return place_for_influence(
            self.problem,
            self.label_counts,
            self._replayed,
            placement=self.placement,
            min_arrival_share=self.settings.min_arrival_share,
            seed=self.seed,
            compute_s=self._compute_s if self.irregular else np.zeros(len(self.names)),
            measured=measured,
            baselines=baselines,
        ).with_notes(*notes)
