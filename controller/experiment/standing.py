"""The plan in force and what it rests on: recorded as revisions, and restored from them."""

from dataclasses import dataclass, replace
from typing import Self

from pinchlab._settings import Settings
from pinchlab.calibration.result import Calibration
from pinchlab.controller.experiment.lab import Lab
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.records.folder import CALIBRATION, PLAN, revision_path
from pinchlab.controller.stages.meter import Levels
from pinchlab.controller.stages.park import Parked
from pinchlab.controller.stages.planner import Knowledge, Planner


class SavedStanding(Settings):
    knowledge: Knowledge
    levels: Levels
    ripple_gain: float | None
    calibration_revision: int | None
    plan_revision: int


@dataclass(frozen=True)
class Standing:
    planner: Planner
    parked: Parked
    calibration_revision: int | None
    plan_revision: int

    @property
    def plan(self) -> Plan:
        return self.parked.plan

    @property
    def latency_s(self) -> dict[str, float]:
        return {name: client.latency_s for name, client in self.plan.clients.items()}

    @classmethod
    def adopt(cls, lab: Lab, planner: Planner, parked: Parked) -> Self:
        calibration = planner.calibration
        revision = lab.writer.revise("calibration", calibration) if calibration else None
        return cls(planner, parked, revision, lab.writer.revise("plan", parked.plan))._enact(lab)

    @classmethod
    def restore(cls, lab: Lab, saved: SavedStanding) -> Self:
        """Any later revision stays in the folder, but is no longer the one in force."""
        folder, planner = lab.writer.folder, lab.planner(saved.knowledge)
        if revision := saved.calibration_revision:
            calibration = Calibration.load(revision_path(folder / CALIBRATION, revision))
            calibration.save(folder / CALIBRATION)
            planner = replace(planner, calibration=calibration)
        plan = Plan.load(revision_path(folder / PLAN, saved.plan_revision))
        plan.save(folder / PLAN)
        parked = Parked(plan, saved.levels, saved.ripple_gain)
        return cls(planner, parked, revision, saved.plan_revision)._enact(lab)

    def saved(self) -> SavedStanding:
        return SavedStanding(
            knowledge=self.planner.knowledge,
            levels=self.parked.levels,
            ripple_gain=self.parked.ripple_gain,
            calibration_revision=self.calibration_revision,
            plan_revision=self.plan_revision,
        )

    def _enact(self, lab: Lab) -> Self:
        plan = self.plan
        lab.emulate(self.planner, plan.x_m, self.parked.levels.snr_db)
        if plan.q:
            lab.federation.set_sampling(plan.q)
        if calibration := self.planner.calibration:
            fields = {"revision": self.calibration_revision, "model": calibration.model}
            lab.writer.emit("calibration", fields)
        lab.writer.emit(
            "plan",
            {
                "revision": self.plan_revision,
                "x_m": plan.x_m,
                "q": plan.q or None,
                "objective": plan.objective,
                "latency_s": self.latency_s,
                "ripple_gain": self.parked.ripple_gain,
                "notes": plan.notes,
            },
        )
        return self
